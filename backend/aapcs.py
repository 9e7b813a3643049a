"""Where the ARM procedure call standard (AAPCS32) puts a function's arguments and its result.

Types go in and locations come out. Whoever reads a prototype, from DWARF, from IR or from the
command line, describes its types with the constructors here and calls `lay_out`.

A location is given in terms of the value's bytes as they would lie in memory, so one rule serves
both byte orders: read a piece's bytes as an integer, and its holder has that integer at `shift`.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from isa import registers

WORD = 4
_CORE_REGISTERS = 4
_SINGLE_REGISTERS = 16
_MOST_MEMBERS = 4  # of a homogeneous aggregate


PADDED = 1024  # bytes


class Extension(Enum):
    """What fills the rest of the word that holds a narrow value."""

    UNSPECIFIED = "unspecified"
    ZERO = "zero"
    SIGN = "sign"


class BaseType(NamedTuple):
    """What a floating-point or vector type, or a homogeneous aggregate, is made of."""

    size: int
    is_vector: bool = False


class AbiType(NamedTuple):
    """A type, as far as passing it goes."""

    size: int
    # Its natural alignment: what its members need, whatever an attribute asks of the whole.
    alignment: int
    is_composite: bool = False
    element: BaseType | None = None  # if it holds nothing else, not even padding
    extension: Extension = Extension.UNSPECIFIED
    is_bool: bool = False
    padding: int = 0  # the bits that may hold anything, of the first `PADDED` bytes
    behind: tuple[int, int] = (0, 0)  # the size and the padding of what a pointer points to


def integer(size: int, extension: Extension = Extension.UNSPECIFIED) -> AbiType:
    """C always extends a narrow integer by its sign; IR does so only where an attribute says."""
    if size >= WORD:
        extension = Extension.UNSPECIFIED
    return AbiType(size, min(size, 8), extension=extension)


POINTER = integer(WORD)
BOOL = integer(1, Extension.ZERO)._replace(is_bool=True)


def floating(size: int) -> AbiType:
    return AbiType(size, size, element=BaseType(size))


def vector(size: int) -> AbiType:
    """The standard knows those of 8 and 16 bytes. Any other is passed as its bytes."""
    if size not in (8, 16):
        return composite(size, min(size, 8))
    return AbiType(size, 8, element=BaseType(size, is_vector=True))


def composite(
    size: int, alignment: int, members: Iterable[AbiType] = (), *, is_union: bool = False
) -> AbiType:
    """A structure or a union. With no members it is just bytes, as IR's `byval` is."""
    filled = [each for each in members if each.size]
    elements = {each.element for each in filled}
    element = elements.pop() if len(elements) == 1 else None
    sizes = [each.size for each in filled]
    if element and size != (max(sizes) if is_union else sum(sizes)):  # there is padding
        element = None
    return AbiType(size, alignment, is_composite=True, element=element)


def array(member: AbiType, length: int) -> AbiType:
    starts = range(0, min(member.size * length, PADDED), max(1, member.size))
    padding = sum(member.padding << 8 * start for start in starts)
    size = member.size * length
    return AbiType(
        size, member.alignment, is_composite=True, element=member.element, padding=padding
    )


def complex_of(part: AbiType) -> AbiType:
    return array(part, 2)


class ValuePiece(NamedTuple):
    """Some of a value's bytes, and the register or the bytes of the stack that hold them."""

    offset: int  # into the value
    size: int
    register: str  # `r0`, `s0` or `d0`; empty on the stack
    stack: int  # bytes above `sp` as it is at the call
    width: int  # of the holder, in bytes
    shift: int = 0  # in bits


class Passed(NamedTuple):
    type: AbiType
    pieces: tuple[ValuePiece, ...]

    @property
    def units(self) -> int:
        """Its registers, as a mask."""
        return sum(registers.units(each.register) for each in self.pieces if each.register)


class CallLayout(NamedTuple):
    parameters: tuple[Passed, ...]
    result: Passed | None  # none if there is no result, or if it is returned in memory
    result_address: Passed | None  # the hidden first argument of such a function
    stack_size: int  # bytes of arguments on the stack
    next_core_register: int  # where a further argument would go; 4 if on the stack

    @property
    def argument_units(self) -> int:
        hidden = self.result_address.units if self.result_address else 0
        return hidden | sum(each.units for each in self.parameters)

    @property
    def result_units(self) -> int:
        return self.result.units if self.result else 0


def _rounded(size: int, multiple: int) -> int:
    return size + -size % multiple


class _Allocator:
    """Stage C of the standard's algorithm. The comments give the numbers of its rules."""

    def __init__(self, *, uses_vfp: bool, is_big_endian: bool) -> None:
        self.uses_vfp, self.is_big_endian = uses_vfp, is_big_endian
        self.next_core = self.next_stack = 0
        self.free_singles = (1 << _SINGLE_REGISTERS) - 1

    def vfp_element(self, type_: AbiType) -> BaseType | None:
        """Of a candidate for the floating-point registers."""
        element = type_.element
        if self.uses_vfp and element and 0 < type_.size <= _MOST_MEMBERS * element.size:
            return element
        return None

    def place(self, type_: AbiType) -> Passed:
        if not type_.size:
            return Passed(type_, ())
        if element := self.vfp_element(type_):
            return Passed(type_, self._in_vfp(type_, element) or (self._on_stack(type_, 0),))
        if type_.alignment > WORD:  # C.3
            self.next_core = _rounded(self.next_core, 2)
        room = (_CORE_REGISTERS - self.next_core) * WORD
        if type_.size > room and self.next_stack:  # C.5: only the first on the stack is split
            room, self.next_core = 0, _CORE_REGISTERS
        pieces = [self._in_core(type_, at) for at in range(0, min(type_.size, room), WORD)]
        if type_.size > room:
            pieces.append(self._on_stack(type_, room))
        return Passed(type_, tuple(pieces))

    def _in_vfp(self, type_: AbiType, element: BaseType) -> tuple[ValuePiece, ...]:
        """C.1: the lowest free run, which may fill a gap that an earlier argument left."""
        step = _rounded(element.size, WORD) // WORD
        run = (1 << type_.size // element.size * step) - 1
        starts = range(0, _SINGLE_REGISTERS, step)
        first = next((at for at in starts if not run << at & ~self.free_singles), None)
        if first is None:  # C.2
            self.free_singles = 0
            return ()
        self.free_singles &= ~(run << first)
        size = min(element.size, 8)
        bank, first, width = ("d", first // 2, 8) if size == 8 else ("s", first, WORD)
        return tuple(
            ValuePiece(index * size, size, f"{bank}{first + index}", 0, width)
            for index in range(type_.size // size)
        )

    def _in_core(self, type_: AbiType, offset: int) -> ValuePiece:
        """C.4: a scalar is widened to a word, and a composite lies as `ldm` would load it."""
        size = min(WORD, type_.size - offset)
        shift = 8 * (WORD - size) if type_.is_composite and self.is_big_endian else 0
        self.next_core += 1
        return ValuePiece(offset, size, f"r{self.next_core - 1}", 0, WORD, shift)

    def _on_stack(self, type_: AbiType, offset: int) -> ValuePiece:
        """C.7 and C.8."""
        size = type_.size - offset
        start = _rounded(self.next_stack, 8 if type_.alignment > WORD else WORD)
        self.next_stack = start + _rounded(size, WORD)
        return ValuePiece(offset, size, "", start, size if type_.is_composite else max(size, WORD))


def lay_out(
    result: AbiType | None,
    parameters: Sequence[AbiType],
    *,
    is_hard_float: bool,
    is_variadic: bool = False,
    is_big_endian: bool = False,
) -> CallLayout:
    """For a call of a variadic function, `parameters` has all the arguments, once promoted."""
    uses_vfp = is_hard_float and not is_variadic
    allocator = _Allocator(uses_vfp=uses_vfp, is_big_endian=is_big_endian)
    returned = address = None
    if result:
        room = WORD if result.is_composite else _CORE_REGISTERS * WORD
        if allocator.vfp_element(result) or result.size <= room:
            returned = _Allocator(uses_vfp=uses_vfp, is_big_endian=is_big_endian).place(result)
        else:
            address = allocator.place(POINTER)
    placed = tuple(allocator.place(each) for each in parameters)
    return CallLayout(placed, returned, address, allocator.next_stack, allocator.next_core)
