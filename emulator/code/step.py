"""What an instruction really reads and writes, whatever its liveness annotations say."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from backend.memo import memoised
from backend.mir.instruction import READS_ONLY, Operation
from backend.mir.operands import DEBUG_USE, DEF, IMPLICIT, UNDEF, Operand, register
from emulator.code import places
from isa.conditions import AL, NZCV
from isa.effects import only_moves
from isa.registers import CPSR, EVERY_UNIT, LR, PC, SP, clobbered_by, units_of
from isa.row import BRANCH, CALL, DECLARED, EXITS, NEXT, OPAQUE, Flow, Mode
from isa.table import ROWS

_REGISTERS = EVERY_UNIT & ~CPSR
_GE = units_of("apsr_ge")  # which no register mask names, and no callee need keep
_KINDS_OF_USE = IMPLICIT | DEF | UNDEF | DEBUG_USE
_UNCONDITIONAL_NAME = {
    row.conditional_twin: name for name, row in ROWS.items() if row.conditional_twin
}


def _operands_meant(op: Operation) -> Sequence[Operand]:
    if not op.row.has_inexact_operands:
        return op.operands
    meant = op.row.registers_meant(op.values)
    return [
        register(meant[at], each.flags) if at in meant else each
        for at, each in enumerate(op.operands)
    ]


class Step:
    """An operation, as it acts when its condition holds.

    Two steps with one `key` compute the same function of the same registers. `reads` and `writes`
    are physical register units other than the flags, which are told apart one by one.
    """

    __slots__ = (
        *("condition", "flags_maybe", "flags_read", "flags_written", "flow", "is_plain"),
        *("loads", "op", "ordered", "reads", "stores", "undefined_reads", "writes", "executes"),
        *("referent", "sets_flags", "_key", "_explicit"),
    )

    def __init__(self, op: Operation, referent: str = "", it_condition: int | None = None) -> None:
        row = op.row
        self.op = op
        self.flow = flow = op.flow
        self.condition = op.condition if it_condition is None else it_condition
        self.ordered = row.ordered
        self.referent = referent  # the content of the constant that it names, or a block's name
        self._key: tuple[Hashable, ...] = ()
        self._explicit: tuple[Operand, ...] | None = None

        is_declared = flow in DECLARED
        reads = writes = undefined = 0
        sets_flags = row.set_flags_index is None
        for index, (kind, _, marks, _, _, units) in enumerate(_operands_meant(op)):
            if not units:
                continue
            if marks & IMPLICIT:
                # A predicate adds a use of each result, which says only that the old value stays.
                is_kept = flow is OPAQUE and op.condition != AL and not units & ~writes
                if not is_declared or (flow in EXITS if marks & DEF else is_kept):
                    continue
            elif kind == "F" and index == row.set_flags_index:
                sets_flags = True
                continue
            elif index - 1 == op.predicate_index:
                continue
            if marks & DEF:
                writes |= units
            elif marks & UNDEF:
                undefined |= units
            else:
                reads |= units
        if row.sets_flags_outside_it:
            sets_flags = op.condition == AL and it_condition is None
        self.sets_flags = sets_flags
        effects = row.effects(op.values, sets_flags)
        # An operand marked undefined may still be read, as one lane of several.
        reads |= effects.reads | effects.sticky | undefined & op.uses
        writes |= effects.writes | effects.sticky | (0 if flow in EXITS else op.clobbers)
        if flow is CALL:
            reads, writes = reads | SP, writes & ~SP | LR | _GE
        self.loads, self.stores = effects.loads and not referent, effects.stores
        self.reads = reads & _REGISTERS
        self.undefined_reads = undefined and undefined & _REGISTERS & ~reads
        self.writes = writes & _REGISTERS
        self.flags_read = NZCV if reads & CPSR else effects.flags_read
        self.flags_written = NZCV if writes & CPSR else effects.flags_written
        self.flags_maybe = effects.flags_maybe  # written or kept, depending on the operands' values
        self.executes = self.condition == AL and flow is not BRANCH  # whatever the flags
        self.is_plain = (
            flow is NEXT
            and self.executes
            and not (self.flags_written or self.flags_read or reads & PC)
        )

    @property
    def key(self) -> tuple[Hashable, ...]:
        """Worked out late, since most steps are only ever compared with themselves."""
        self._key = self._key or self._spelled(names_registers=True)
        return self._key

    @property
    def action(self) -> tuple[Hashable, ...]:
        """What it does, whichever registers it does it to, and in whichever encoding."""
        row = self.op.row
        if row.has_meaning and (row.ordered or self.flow is Flow.TRAP):
            return (row.operation,)  # it shows the rest to the world
        return row.operation, *self._spelled(names_registers=False)[1:]

    def _spelled(self, *, names_registers: bool) -> tuple[Hashable, ...]:
        """The opcode and the explicit operands, less the predicate and where it branches to."""
        op = self.op
        key: list[Hashable] = [_UNCONDITIONAL_NAME.get(op.opcode, op.opcode)]
        at = op.predicate_index
        left_out = (op.row.set_flags_index, at, None if at is None else at + 1)
        for index, each in enumerate(self.explicit):
            if index == at and op.flow is OPAQUE:
                key.append("if")  # since no row says where its predicate stands
            if index in left_out or is_label(op, each) or _is_metadata(each):
                continue
            if each.kind == "f" and not names_registers:
                key.append(("use", 1))
            elif each.kind in "scbjf":
                key.append((places.by_content(self.place_of(index)), places.part_selected(each)))
            elif not each.units:
                key.append(f"{each.prefix}{each.value}" if each.prefix else each.value)
            elif names_registers:
                key.append(f"{each.value}.{each.sub_register}" if each.kind == "v" else each.value)
            else:
                # The flag word before an operand of inline asm says how wide it is.
                width = 0 if op.flow is Flow.ASM else (each.units & EVERY_UNIT).bit_count()
                key.append(("def" if each.flags & DEF else "use", width or 1))
        return tuple(key)

    @property
    def explicit(self) -> tuple[Operand, ...]:
        """The operands that `op.values` are the values of."""
        if self._explicit is None:
            found = _operands_meant(self.op)
            if len(found) > len(self.op.values):
                found = [e for e in found if e.kind != "m" and not (e.units and e.flags & IMPLICIT)]
            self._explicit = tuple(found)
        return self._explicit

    def place_of(self, index: int) -> places.Place:
        return places.place_of(self.explicit[index], self.referent)

    @property
    def only_reads_memory(self) -> bool:
        return self.flow is CALL and READS_ONLY in self.op.flags

    @property
    def callee(self) -> Operand | None:
        """The symbol that it calls or tail-calls, if it names one."""
        if self.flow not in (CALL, Flow.TAIL_CALL) or "symbol" not in self.op.row.signature:
            return None
        return next((each for each in self.explicit if each.kind in "sx"), self.explicit[0])

    @property
    def bound(self) -> tuple[int, bool]:
        """Of `cbz` and its kin: what it compares with, and whether it branches if above that."""
        op = self.op
        bound = int(op.values[1]) if op.kinds[1] == "i" else 0
        return bound, op.row.branches_if_nonzero

    @property
    def is_transfer(self) -> bool:
        """Whether it is a call, an exit or a branch through a jump table."""
        return self.flow in EXITS or self.flow in (CALL, Flow.TABLE)

    @property
    def popped_arguments(self) -> int:
        """How far a tail call asks the epilogue to leave `sp` above where it was at the entry."""
        return sum(map(int, self.op.values[1:2])) if self.op.row.pops_arguments else 0

    @property
    def may_leave(self) -> bool:
        """An opcode outside the table, with no result, may be a return or a system call."""
        if self.flow is not OPAQUE:
            return self.flow in EXITS
        has_result = self.op.output_count and not self.op.defs & PC
        return not has_result and not self.op.row.is_vector

    @property
    def declared_reads(self) -> int:
        """What its implicit operands read: the arguments of a call, or the results at a return."""
        reads = 0
        for each in self.op.operands:
            reads |= each.units if each.flags & _KINDS_OF_USE == IMPLICIT else 0
        return reads & _REGISTERS

    @property
    def doubtful_reads(self) -> int:
        """What the reader of machine code could not tell to be an argument or a result."""
        return sum(each.units for each in self.op.operands if each.flags & DEBUG_USE)

    @property
    def only_moves(self) -> bool:
        """Whether each word that it gives is one that it was given, or that plus a constant."""
        return _only_moves(self.op)

    @property
    def kept_as_undefined(self) -> int:
        """The results whose old values a predicated instruction calls `undef`."""
        uses = (e for e in self.op.operands if e.flags & _KINDS_OF_USE == IMPLICIT | UNDEF)
        is_kept = self.condition != AL and self.flow is NEXT
        return sum({each.units for each in uses}) & self.writes & ~self.op.uses if is_kept else 0

    @property
    def is_understood(self) -> bool:
        """False for a call with a register mask that we do not know."""
        return not self.op.clobbers or _has_known_masks(self.op)

    @property
    def inputs(self) -> list[Operand]:
        """The registers that its explicit operands read, in order."""
        return [each for each in self.explicit if each.units & ~CPSR and not each.flags & DEF]

    @property
    def outputs(self) -> list[Operand]:
        return [each for each in self.explicit if each.units & ~CPSR and each.flags & DEF]


@lru_cache(maxsize=1 << 14)
def _has_known_masks(op: Operation) -> bool:
    return all(
        clobbered_by(str(each.value)) is not None for each in op.operands if each.kind == "m"
    )


@lru_cache(maxsize=1 << 14)
def _only_moves(op: Operation) -> bool:
    if not op.row.has_meaning:
        return op.row.moves_value
    return only_moves(lambda cpu: op.row.execute(cpu, op.values))


def _is_metadata(each: Operand) -> bool:
    """Such as where an asm stands in the source. Each dump numbers it anew."""
    return each.kind == "x" and str(each.value).startswith(("!", "<0x"))


def is_label(op: Operation, each: Operand) -> bool:
    """Whether it is somewhere to branch to. Releases spell those of `asm goto` in two ways."""
    if each.kind == "b":
        return op.flow is not NEXT
    return op.row.is_asm_goto and str(each.value).startswith("blockaddress(")


@memoised(1 << 18)
def step_for(op: Operation) -> Step:
    return Step(op)


@lru_cache(maxsize=1 << 16)
def step_in_context(op: Operation, referent: str, it_condition: int | None = None) -> Step:
    """With the constant or block that it names, and the condition of its IT block."""
    return Step(op, referent, it_condition)


def is_same(first: Step, second: Step) -> bool:
    """Whether they do the same to the same registers, the flags that they write apart."""
    return first.key == second.key and first.writes == second.writes


def _as_a_sum(step: Step) -> tuple[Hashable, ...] | None:
    """Its result and its addends. Thumb spells those differently within an IT block."""
    row = step.op.row
    if not row.sign or row.mode is not Mode.THUMB or not row.copyable:
        return None
    result, *addends = (each for each in step.key[1:] if each not in ("", "cpsr"))
    if row.sign < 0:
        return (result, addends[0], -addends[1] % 2**32) if isinstance(addends[1], int) else None
    return result, *(each % 2**32 if isinstance(each, int) else each for each in addends)


def is_same_sum(first: Step, second: Step) -> bool:
    """As `is_same`. Equal sums need not give equal flags, so only one may set them."""
    one = not (first.flags_written and second.flags_written) and _as_a_sum(first)
    return bool(one) and one == _as_a_sum(second)
