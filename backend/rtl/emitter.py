"""What every kind of insn is turned into steps with."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from backend.binary.image import GapError
from backend.binary.instructions.operations import named
from backend.mir import operands as operand
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, Operand
from backend.mir.target import Target
from backend.rtl.accesses import MemUse, memory_operand, sites_in
from backend.rtl.assignments import mapped, operation_of, without_side_effects
from backend.rtl.blocks import Blocks
from backend.rtl.conditions import INTEGER_TESTS, condition_of
from backend.rtl.frames import FrameSizes
from backend.rtl.gimple import GimpleFacts
from backend.rtl.listing import ListedFunction
from backend.rtl.meanings import unknown
from backend.rtl.modes import FLAGS, is_flags, is_status
from backend.rtl.spellings import instruction, spelled
from backend.rtl.symbols import SectionNamer
from backend.rtl.syntax import Rtx, assignment, register, unspec_name
from isa.conditions import AL, opposite
from isa.cores import Feature

_NO_EFFECT = ("use", "clobber", "prefetch")
_LITERALS = ("UNSPEC_PIC_UNIFIED", "UNSPEC_PIC_SYM")
_MARKERS = ("VUNSPEC_BLOCKAGE", "UNSPEC_PRLG_STK", "UNSPEC_REGISTER_USE", "UNSPEC_STACK_TIE")


@dataclass(frozen=True, eq=False)
class Context:
    """What the functions of one file share."""

    namer: SectionNamer
    clobbers_of: Callable[[str], int]  # of a callee, as its bytes show
    pool: Mapping[str, Rtx]  # what the entries of GCC's constant pool hold
    aliased: frozenset[str]  # the variables that have another name too
    steps: dict[tuple[Rtx, ...], tuple[Operation, list[MemUse]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Interface:
    """What a function is given, and what it owes."""

    listed: ListedFunction
    source: GimpleFacts | None
    target: Target
    layout: FrameSizes
    results: int
    kept: int  # for its caller
    global_registers: int  # variables, which any callee may read and write
    has_prologue: bool


def _is_marker(part: Rtx) -> bool:
    return unspec_name(part.operands[1] if part.code == "set" else part) in _MARKERS


def assignments_in(parts: Sequence[Rtx]) -> list[Rtx]:
    """A register that is clobbered may hold anything, and so may keep what it holds."""
    kept = [each for each in parts if each.code not in _NO_EFFECT and not _is_marker(each)]
    if strange := next((each for each in kept if each.code != "set"), None):
        raise unknown(strange)
    return kept


def undefining(name: str) -> Operation:
    return Operation("IMPLICIT_DEF", [operand.register(name, DEF)], 1)


def label_in(rtx: Rtx) -> int:
    label = next((each for each in rtx.walk() if each.code == "label_ref"), None)
    if not label:
        raise GapError("we do not follow a computed goto")
    if not isinstance(target := label.operands[0], int):
        raise GapError("it refers to a label that has been deleted")
    return target


class Emitter:
    """For one function."""

    def __init__(self, entry: Interface, context: Context) -> None:
        self.entry, self.context, self.blocks = entry, context, Blocks()
        self.is_thumb = entry.target.architecture.startswith("thumb")
        self.is_big_endian = entry.target.is_big_endian
        self.tables: dict[int, int] = {}  # their numbers, by label
        size, saved, _ = entry.layout
        self._outgoing = 0 if entry.has_prologue else size + saved.start - entry.listed.variables

    def name_of(self, address: Rtx) -> Operand:
        parts = [each.code for each in address.walk()]
        if "label_ref" not in parts or (parts[0] != "label_ref" and "unspec" not in parts):
            return self.context.namer.operand(address)
        if (label := label_in(address)) not in self.tables:
            raise GapError("it takes the address of a label")
        return Operand("j", self.tables[label])

    def with_constants(self, rtx: Rtx) -> Rtx:
        """In the place of loads from the constant pool."""
        if rtx.code == "unspec" and rtx.operands[-1] in _LITERALS:
            return Rtx("const", "SI", (rtx,))
        if rtx.code == "unspec" and rtx.operands[-1] == "UNSPEC_PIC_BASE":
            return self.with_constants(rtx.operands[0][0])  # see `symbols`
        if rtx.code == "const":
            return rtx
        if rtx.code != "mem":
            return mapped(rtx, self.with_constants) if rtx.code != "reg" else rtx
        symbol = rtx.operands[0]
        if symbol.code == "unspec":
            return mapped(rtx, self.with_constants)
        if symbol.code != "symbol_ref" or "/u" not in symbol.flags:
            return rtx
        if (value := self.context.pool.get(symbol.operands[0])) is None:
            raise GapError(f"the dump does not say what the constant {symbol.operands[0]} is")
        return value if value.mode else value._replace(mode=rtx.mode)

    def spelled(self, each: Rtx) -> Operation | None:
        return spelled(each, is_thumb=self.is_thumb, is_big_endian=self.is_big_endian)

    def _step(self, assignments: tuple[Rtx, ...]) -> tuple[Operation, list[MemUse]]:
        if step := self.context.steps.get(assignments):
            return step
        is_one = all(is_status(each.operands[0]) for each in assignments[1:])
        if is_one and (op := self.spelled(assignments[0])):
            return op, []
        plain = without_side_effects([*map(self.with_constants, assignments)])
        op = operation_of(plain, self.name_of, is_big_endian=self.is_big_endian)
        step = op, [*sites_in(plain)]
        if "j" not in op.kinds:
            self.context.steps[assignments] = step
        return step

    def assign(self, *assignments: Rtx) -> None:
        """All at once."""
        if assignments:
            op, sites = self._step(assignments)
            source, aliased = self.entry.source, self.context.aliased
            accesses = [memory_operand(each, source, self._outgoing, aliased) for each in sites]
            self.blocks.add(op, ", ".join(accesses))

    def instruction(self, text: str) -> None:
        if not (op := instruction(text, self.is_thumb)):
            raise GapError(f"we have no meaning for '{text}'")
        self.blocks.add(op)

    def barrier(self) -> None:
        if Feature.BARRIERS in self.context.namer.image.lacking:
            raise GapError("we do not know the barrier of a core that lacks dmb")
        self.instruction("dmb ish")

    def branch(self, label: Hashable, condition: int = AL) -> None:
        opcode = ("t2B" if self.is_thumb else "B") + ("cc" if condition != AL else "")
        self.blocks.add(named(opcode, self.blocks.reference(label), condition=condition))

    def test(self, test: Rtx, others: Sequence[Rtx] = ()) -> int:
        """Carry out the other assignments of its insn, and leave its outcome in the flags."""
        if is_flags(test.operands[0]):
            if others:
                raise GapError("we do not know a test of the flags that also sets a register")
            return condition_of(test)
        if test.code not in INTEGER_TESTS:
            raise unknown(test)
        flags = register(FLAGS, "CC")
        self.assign(assignment(flags, Rtx("compare", "CC", test.operands)), *others)
        return INTEGER_TESTS[test.code]

    def only_if(self, condition: int, translate: Callable[[], None]) -> None:
        onwards = object()
        self.branch(onwards, opposite(condition))
        translate()
        self.blocks.place(onwards)
