"""What an instruction really does, whatever its liveness annotations say."""

import re
from functools import lru_cache

from backend.memo import memoised
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, IMPLICIT, UNDEF, Operand
from emulator.code import symbols
from isa.conditions import AL, NZCV
from isa.registers import CPSR, PC, clobbered_by, units_of
from isa.row import BRANCH, CALL, DECLARED, EXITS, NEXT, OPAQUE, Flow, Value
from isa.table import ROWS

_ALL_BUT_FLAGS = ~CPSR
_ROUNDING_MODE = units_of("fpscr_rm")
_UNCONDITIONAL_NAME = {
    row.conditional_twin: name for name, row in ROWS.items() if row.conditional_twin
}
_COPY = re.compile(r"(mov|movs|vmov|vmov\.f32|vmov\.f64) _, _|COPY _ _|PHI( _)+")
_CONSTANT = re.compile(r"(mov|movw|mvn) _, #(\w+)")
_SAME_BYTES_OTHER_NAME = {
    "push ": "stmdb sp!, ",
    "pop ": "ldm sp!, ",
    "addw ": "add ",
    "subw ": "sub ",
}


class Step:
    """An operation, as it acts when its condition holds.

    Two steps with one `key` compute the same function of the same registers. `reads` and `writes`
    are register units other than the flags, which are told apart one by one.
    """

    __slots__ = (
        *("condition", "flags_maybe", "flags_read", "flags_written", "flow", "is_plain"),
        *("loads", "op", "ordered", "reads", "stores", "undefined_reads", "writes", "executes"),
        *("constant", "_key"),
    )

    def __init__(self, op: Operation, constant: str = "", it_condition: int | None = None) -> None:
        row = op.row
        self.op = op
        self.flow = flow = op.flow
        self.condition = op.condition if it_condition is None else it_condition
        self.ordered = row.ordered
        self.loads = row.loads and not constant
        self.stores = row.stores
        self.constant = constant
        self._key: tuple[Value, ...] = ()

        declared = flow in DECLARED
        reads, writes, undefined = row.also_reads & ~_ROUNDING_MODE, row.also_writes, 0
        sets_flags = row.set_flags_index is None
        for index, (kind, _, marks, _, suffix, units) in enumerate(op.operands):
            if not units:
                continue
            if marks & IMPLICIT:
                if not declared or (marks & DEF and flow in EXITS):
                    continue
            elif kind == "F" and index == row.set_flags_index:
                sets_flags = True
                continue
            elif index - 1 == op.predicate_index:
                continue
            if marks & DEF:
                writes |= units
                if kind == "v" and suffix.startswith("."):
                    reads |= units
            elif marks & UNDEF:
                undefined |= units
            else:
                reads |= units
        writes |= op.clobbers if flow is CALL else 0
        self.reads = reads & _ALL_BUT_FLAGS
        self.undefined_reads = undefined and undefined & ~reads
        self.writes = writes & _ALL_BUT_FLAGS

        if row.sets_flags_outside_it:
            sets_flags = op.condition == AL and it_condition is None
        effects = row.effects(op.values, sets_flags)
        self.flags_read = NZCV if reads != self.reads else effects.flags_read
        self.flags_maybe = effects.flags_maybe
        self.flags_written = NZCV if writes != self.writes else effects.flags_written
        self.executes = self.condition == AL and flow is not BRANCH  # whatever the flags
        self.is_plain = (
            flow is NEXT
            and self.executes
            and not (self.flags_written or self.flags_read or reads & PC)
        )

    @property
    def key(self) -> tuple[Value, ...]:
        """Worked out late, since most steps are only ever compared with themselves."""
        self._key = self._key or _key_of(self.op, self.constant)
        return self._key

    @property
    def is_direct(self) -> bool:
        """Whether it is a call or tail call of a symbol."""
        return self.flow in (CALL, Flow.TAIL_CALL) and "symbol" in self.op.row.signature

    @property
    def may_leave(self) -> bool:
        """An opcode outside the table, with no result, may be a return or a system call."""
        if self.flow is not OPAQUE:
            return self.flow in EXITS
        has_result = self.op.output_count and not self.op.defs & PC
        return not has_result and not self.op.opcode.startswith(("V", "MVE_"))

    @property
    def is_fence(self) -> bool:
        """Whether it has an effect that shows in neither registers nor memory."""
        has_only_a_result = self.op.output_count and not (self.loads or self.stores)
        return self.ordered and self.flow is NEXT and not has_only_a_result

    @property
    def declared_reads(self) -> int:
        """What its implicit operands read: the arguments of a call, or the results at a return."""
        reads = 0
        for each in self.op.operands:
            reads |= each.units if each.flags & (IMPLICIT | DEF | UNDEF) == IMPLICIT else 0
        return reads & ~CPSR

    @property
    def is_understood(self) -> bool:
        """False for a call with a register mask that we do not know."""
        return _has_known_masks(self.op)

    @property
    def inputs(self) -> list[Operand]:
        """The registers that its explicit operands read, in order."""
        return [
            each
            for each in self.op.operands
            if each.units & ~CPSR and not each.flags & (DEF | IMPLICIT)
        ]

    @property
    def outputs(self) -> list[Operand]:
        return [
            each
            for each in self.op.operands
            if each.units & ~CPSR and each.flags & (DEF | IMPLICIT) == DEF
        ]


def _key_of(op: Operation, constant: str) -> tuple[Value, ...]:
    """The opcode and the explicit operands, less the predicate and where it branches to."""
    key: list[Value] = [_UNCONDITIONAL_NAME.get(op.opcode, op.opcode)]
    at = op.predicate_index
    left_out = (op.row.set_flags_index, at, None if at is None else at + 1)
    for index, each in enumerate(op.operands):
        kind, value, marks, prefix, suffix, _ = each
        if index == at and op.flow is OPAQUE:
            key.append("if")  # since no row says where its predicate stands
        if marks & IMPLICIT or index in left_out or (kind == "b" and op.flow is not NEXT):
            continue
        if kind in "bc":
            key.append(f"{prefix}{constant}{suffix}")
        elif kind == "v":
            key.append(f"{value}.{each.sub_register}".removesuffix("."))
        elif kind == "s":
            key += [] if is_label(op, each) else [prefix + symbols.canonical(str(value))]
        else:
            key.append(f"{prefix}{value}{suffix}" if prefix or (suffix and kind == "j") else value)
    return tuple(key)


@lru_cache(maxsize=1 << 14)
def _has_known_masks(op: Operation) -> bool:
    return all(
        clobbered_by(str(each.value)) is not None for each in op.operands if each.kind == "m"
    )


def is_label(op: Operation, each: Operand) -> bool:
    """Whether it is a target of `asm goto`, which releases spell in two ways."""
    is_block = each.kind == "b" or str(each.value).startswith("blockaddress(")
    return is_block and op.opcode == "INLINEASM_BR"


@memoised(1 << 18)
def step_for(op: Operation) -> Step:
    return Step(op)


@lru_cache(maxsize=1 << 16)
def step_in_context(op: Operation, constant: str, it_condition: int | None = None) -> Step:
    """With the value of the constant or block that it names, and the condition of its IT block."""
    return Step(op, constant, it_condition)


@lru_cache(maxsize=1 << 14)
def formula(step: Step) -> str:
    """What it computes, with `_` for each register, spelled alike for all encodings of it."""
    op, row = step.op, step.op.row
    names_a_place = row.yields_operand or set(op.kinds) & set("bcjfsx") or "label" in row.signature
    if not row.syntax or names_a_place or "." in str(step.key):
        registers = {f"{each.value}" for each in step.inputs + step.outputs}
        return " ".join("_" if str(each) in registers else str(each) for each in step.key)
    has_list = any(field.is_list for field in row.fields)
    hidden = "" if has_list else "rSDQv"
    values = [
        "_" if kind in hidden else value for kind, value in zip(op.kinds, op.values, strict=True)
    ]
    try:
        text = row.text(values)
    except (KeyError, ValueError):
        return repr(step.key)
    for name, usual in _SAME_BYTES_OTHER_NAME.items():
        text = usual + text[len(name) :] if text.startswith(name) else text
    selects = [str(op.values[span.start]) for field, span in row.spans if field.name == "select"]
    return " ".join([text, *selects])


def is_copy(step: Step) -> bool:
    return bool(_COPY.fullmatch(formula(step)))


def constant_of(step: Step) -> int | None:
    """The word that it puts in a register, if it is a move of a number."""
    match = _CONSTANT.fullmatch(formula(step))
    return (int(match[2], 0) ^ -(match[1] == "mvn")) % 2**32 if match else None


def is_same(first: Step, second: Step) -> bool:
    """Whether they do the same to the same registers, the flags that they write apart."""
    if first.key == second.key:
        return first.writes == second.writes
    return (
        first.flow is second.flow
        and (first.reads, first.writes) == (second.reads, second.writes)
        and first.flow not in (Flow.CALL, Flow.ASM, Flow.OPAQUE)
        and _registers_of(first) == _registers_of(second)
        and formula(first) == formula(second)
    )


def _registers_of(step: Step) -> tuple[list[int], list[int]]:
    return input_units(step), output_units(step)


def input_units(step: Step) -> list[int]:
    also = step.op.row.also_reads & ~_ROUNDING_MODE
    return [also] * bool(also) + [each.units for each in step.inputs]


def output_units(step: Step) -> list[int]:
    also = step.op.row.also_writes
    return [also] * bool(also) + [each.units for each in step.outputs]
