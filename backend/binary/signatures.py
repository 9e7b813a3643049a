"""What carries a function's arguments and results, as far as anything states it."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from backend import aapcs
from isa import registers
from isa.registers import names_of
from isa.terms.operators import sign_extended

CORE_ARGUMENTS = registers.units_of("r0 r1 r2 r3")
FLOAT_ARGUMENTS = registers.units_of("q0 q1 q2 q3")
# Any of these may also carry a result: a vector in `r0` to `r3`, or four of them in `q0` to `q3`.
ARGUMENTS = CORE_ARGUMENTS | FLOAT_ARGUMENTS
EVERY_FUNCTION, INDIRECT_CALLEE = "", "*"  # what a signature may be given for, beside a name


class StatedBy(Enum):
    NONE = "nothing"
    USER = "--signature"
    DWARF = "DWARF"
    MIR = "MIR"
    LIBRARY = "the standard library"


class Narrow(NamedTuple):
    """A value of fewer than 32 bits, which whoever passes it extends to a word."""

    register: str  # empty on the stack
    stack: int
    bits: int
    is_signed: bool

    def extended(self, word: int) -> int:
        return sign_extended(word, self.bits) % 2**32 if self.is_signed else word % 2**self.bits


class Signature(NamedTuple):
    """Registers are masks of units. None stands for whichever fit the code."""

    arguments: int | None = None
    results: int | None = None
    is_variadic: bool = False  # so that more registers may carry arguments
    returns: bool = True
    source: StatedBy = StatedBy.NONE
    stack: int | None = None  # bytes of arguments there
    narrow_arguments: tuple[Narrow, ...] = ()
    narrow_result: Narrow | None = None
    # Registers that hold a part of a structure, each with the bits of it that may be anything.
    argument_padding: tuple[tuple[str, int], ...] = ()
    result_padding: tuple[tuple[str, int], ...] = ()
    # Registers that point to something, each with the size and the padding of that.
    behind: tuple[tuple[str, int, int], ...] = ()
    # Less usual readings of the same prototype. DWARF does not say that a structure is packed.
    alternatives: tuple["Signature", ...] = ()

    @property
    def readings(self) -> tuple["Signature", ...]:
        return self, *self.alternatives

    def fitting(self, arguments: int, results: int) -> "Signature":
        """Without the alternatives that leave out a register which the code shows to be passed."""
        arguments, results = arguments & self.possible_arguments, results & self.possible_results

        def fits(reading: Signature) -> bool:
            alone = reading._replace(alternatives=())
            return not (arguments & ~alone.possible_arguments or results & ~alone.possible_results)

        if not self.alternatives or not (kept := list(filter(fits, self.readings))):
            return self
        return one_of([each._replace(alternatives=()) for each in (*kept, self)])

    @property
    def certain_stack(self) -> int | None:
        return self.stack if all(each.stack == self.stack for each in self.alternatives) else None

    @property
    def possible_arguments(self) -> int:
        found = CORE_ARGUMENTS if self.is_variadic else 0
        for each in self.readings:
            found |= ARGUMENTS if each.arguments is None else each.arguments
        return found

    @property
    def possible_results(self) -> int:
        found = 0
        for each in self.readings:
            found |= ARGUMENTS if each.results is None else each.results
        return found


class Prototypes(Protocol):
    def get(self, name: str, /) -> Signature | None: ...

    def variable(self, name: str, /) -> aapcs.AbiType | None: ...


def _narrow(location: aapcs.Passed | None) -> Narrow | None:
    if not location or location.type.extension is aapcs.Extension.UNSPECIFIED:
        return None
    (piece,) = location.pieces
    bits = 1 if location.type.is_bool else 8 * piece.size
    return Narrow(
        piece.register, piece.stack, bits, location.type.extension is aapcs.Extension.SIGN
    )


def _padding(locations: Iterable[aapcs.Passed], is_big_endian: bool) -> Iterator[tuple[str, int]]:
    for type_, pieces in locations:
        for each in (each for each in pieces if type_.is_composite and each.register[:1] == "r"):
            bytes_ = (~type_.padding >> 8 * (each.offset + at) & 0xFF for at in range(each.size))
            used = int.from_bytes(bytes(bytes_), "big" if is_big_endian else "little") << each.shift
            if padding := ~used % 2**32:
                yield each.register, padding


def of_types(
    result: aapcs.AbiType | None,
    parameters: Sequence[aapcs.AbiType],
    source: StatedBy,
    *,
    is_hard_float: bool,
    is_variadic: bool = False,
    is_big_endian: bool = False,
) -> Signature:
    layout = aapcs.lay_out(
        result,
        parameters,
        is_hard_float=is_hard_float,
        is_variadic=is_variadic,
        is_big_endian=is_big_endian,
    )
    behind = [(e.pieces[0].register, *e.type.behind) for e in layout.parameters if e.pieces]
    behind += [("r0", result.size, result.padding)] if result and layout.result_address else []
    return Signature(
        layout.argument_units,
        layout.result_units,
        is_variadic,
        source=source,
        stack=None if is_variadic else layout.stack_size,
        narrow_arguments=tuple(filter(None, map(_narrow, layout.parameters))),
        narrow_result=_narrow(layout.result),
        argument_padding=tuple(_padding(layout.parameters, is_big_endian)),
        result_padding=tuple(_padding(filter(None, [layout.result]), is_big_endian)),
        behind=tuple(each for each in behind if all(each[:2])),
    )


def one_of(readings: Sequence[Signature]) -> Signature:
    """The first is the usual one."""
    usual, *others = dict.fromkeys(readings)
    return usual._replace(alternatives=tuple(others))


def spelled(mask: int) -> str:
    return ", ".join(names_of(mask)) or "nothing"
