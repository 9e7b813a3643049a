"""The assignments of one insn, as one step.

Registers, numbers and addresses become its operands. What is left is its shape, and each shape has
one row.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from backend.binary.image import GapError
from backend.mir import operands as operand
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, IMPLICIT, Operand
from backend.rtl.meanings import CONSTANTS, INPUT, InsnEvaluator, unknown
from backend.rtl.modes import is_flags, names_of, size_of
from backend.rtl.syntax import Rtx, assignment, number, plus
from isa.computations import computation
from isa.row import Row

ADDRESSES = ("symbol_ref", "const", "label_ref")
_OUTPUT = "output"
_STEPPING = {"pre_inc": 1, "post_inc": 1, "pre_dec": -1, "post_dec": -1}
_MODIFYING = ("pre_modify", "post_modify")
_LEAVES = ("reg", *CONSTANTS, *ADDRESSES)

Namer = Callable[[Rtx], Operand]  # of an address


def mapped(rtx: Rtx, change: Callable[[Rtx], Rtx]) -> Rtx:
    """With that change to each expression among its operands."""
    return rtx.with_operands(*_changed(rtx.operands, change))


def _changed(operands: tuple[Any, ...], change: Callable[[Rtx], Rtx]) -> list[Any]:
    return [
        change(e) if type(e) is Rtx else tuple(_changed(e, change)) if type(e) is tuple else e
        for e in operands
    ]


def _plain(updates: list[Rtx], rtx: Rtx) -> Rtx:
    if rtx.code in _LEAVES:
        return rtx
    address = rtx.operands[0] if rtx.code == "mem" else None
    if not address or address.code not in (*_STEPPING, *_MODIFYING):
        return mapped(rtx, partial(_plain, updates))
    base = address.operands[0]
    if address.code in _STEPPING:
        moved = plus(base, _STEPPING[address.code] * size_of(rtx.mode))
    else:
        moved = address.operands[1]
    updates.append(assignment(base, moved))
    return rtx.with_operands(moved if "pre" in address.code else base, *rtx.operands[1:])


def without_side_effects(assignments: Sequence[Rtx]) -> list[Rtx]:
    """A change to an address's register becomes an assignment of its own."""
    updates: list[Rtx] = []
    return [*[_plain(updates, each) for each in assignments], *updates]


def _of_whole_register(each: Rtx) -> Rtx:
    """To set some bits of a register is to set all of it, and keep the others."""
    destination, source = each.operands
    if destination.code == "strict_low_part":
        low = destination.operands[0]
        field = low._replace(mode="SI"), number(8 * size_of(low.mode)), number(0)
    elif destination.code == "zero_extract":
        field = destination.operands
    else:
        return each
    return assignment(field[0], Rtx("insert", "SI", (*field, source)))


def _depends_on_the_order_of_lanes(rtx: Rtx) -> bool:
    if rtx.code == "mem":
        return rtx.mode[0] == "V" or size_of(rtx.mode) > 8
    return rtx.code.startswith("vec_")


class _Shaping:
    def __init__(self, name_of: Namer, *, is_big_endian: bool) -> None:
        self.name_of, self.is_big_endian = name_of, is_big_endian
        self.outputs: list[Operand] = []
        self.inputs: dict[Operand, int] = {}

    def _leaf(self, mode: str, operands: Sequence[Operand]) -> Rtx:
        numbers = [self.inputs.setdefault(each, len(self.inputs)) for each in operands]
        return Rtx(INPUT, mode, tuple(numbers))

    def source(self, rtx: Rtx) -> Rtx:
        if self.is_big_endian and _depends_on_the_order_of_lanes(rtx):
            raise GapError(f"we do not know how the mode {rtx.mode} lies in big-endian code")
        if rtx.code == "reg" and not is_flags(rtx):
            return self._leaf(rtx.mode, [*map(operand.register, names_of(rtx, self.is_big_endian))])
        if rtx.code in ADDRESSES:
            return self._leaf("SI", [self.name_of(rtx)])
        if rtx.code in _LEAVES:
            return rtx
        if rtx.code == "mem":
            return Rtx("mem", rtx.mode, (self.source(rtx.operands[0]),))
        if rtx.code in ("plus", "and", "ior", "xor") and rtx.mode == "SI":
            return Rtx(rtx.code, "SI", tuple(map(self._word, rtx.operands)))
        if rtx.code == "compare" and rtx.mode == "CC" and rtx.operands[0].mode == "SI":
            return Rtx(rtx.code, "CC", tuple(map(self._word, rtx.operands)))
        return mapped(rtx._replace(flags=""), self.source)

    def _word(self, rtx: Rtx) -> Rtx:
        """Where a number may be any, it is an operand too. Otherwise there would be many rows."""
        if rtx.code == "const_int":
            return self._leaf("SI", [operand.immediate(rtx.operands[0])])
        return self.source(rtx)

    def assignment(self, each: Rtx) -> Rtx:
        destination, source = each.operands
        value = self._word(source) if destination.mode == "SI" else self.source(source)
        if destination.code == "mem" or is_flags(destination):
            return assignment(self.source(destination), value)
        if destination.code != "reg":
            raise unknown(destination)
        names = names_of(destination, self.is_big_endian)
        numbers = range(len(self.outputs), len(self.outputs) + len(names))
        self.outputs += [operand.register(each, DEF) for each in names]
        return assignment(Rtx(_OUTPUT, destination.mode, tuple(numbers)), value)


class _Shape(NamedTuple):
    assignments: tuple[Rtx, ...]
    outputs: tuple[int, ...]  # the words of each
    inputs: tuple[int, ...]


def _with_placeholders(rtx: Rtx, output_count: int) -> Any:
    if is_flags(rtx):
        return f"cc:{rtx.mode}"
    if rtx.code not in (INPUT, _OUTPUT):
        return mapped(rtx, lambda each: _with_placeholders(each, output_count))
    first = output_count if rtx.code == INPUT else 0
    operands = "_".join(f"{{{first + each}}}" for each in rtx.operands)
    return operands if rtx.mode == "SI" else f"{operands}:{rtx.mode}".removesuffix(":")


@lru_cache(maxsize=1 << 14)
def _row(shape: _Shape) -> Row:
    text = " ".join(str(_with_placeholders(each, len(shape.outputs))) for each in shape.assignments)
    name = f"{text}; RTL {shape.outputs} {shape.inputs}"
    return computation(
        name,
        shape.outputs,
        shape.inputs,
        lambda cpu, *inputs: InsnEvaluator(cpu, inputs).assign(shape.assignments),
        takes_any_address=False,
    )


def _widths(operands: Sequence[Operand]) -> tuple[int, ...]:
    return tuple(each.units.bit_count() or 1 for each in operands)


def operation_of(assignments: Sequence[Rtx], name_of: Namer, *, is_big_endian: bool) -> Operation:
    """Raises `GapError` for what has no meaning here."""
    shaping = _Shaping(name_of, is_big_endian=is_big_endian)
    shapes = tuple(shaping.assignment(_of_whole_register(each)) for each in assignments)
    outputs, inputs = shaping.outputs, [*shaping.inputs]
    row = _row(_Shape(shapes, _widths(outputs), _widths(inputs)))
    effects = row.effects((), True)  # which runs the meaning once, and so finds what it lacks
    flags = [operand.register("cpsr", IMPLICIT)] if effects.flags_read else []
    if effects.flags_written:
        flags.append(operand.register("cpsr", IMPLICIT | DEF))
    return Operation(row, [*outputs, *inputs, *flags], len(outputs))
