"""Which registers carry a function's arguments and results, by the AAPCS."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from backend.errors import InputError
from isa import registers
from isa.registers import FIRST_FLOAT_UNIT, names_of

CORE_ARGUMENTS = registers.units_of("r0 r1 r2 r3")
FLOAT_ARGUMENTS = registers.units_of("q0 q1 q2 q3")
ARGUMENTS = CORE_ARGUMENTS | FLOAT_ARGUMENTS


class Signature(NamedTuple):
    """Registers are masks of units. None leaves them to be worked out."""

    arguments: int | None = None
    results: int | None = None
    is_variadic: bool = False  # so that more registers may carry arguments
    returns: bool = True
    source: str = ""


class Prototypes(Protocol):
    def get(self, name: str, /) -> Signature | None: ...


class Passed(NamedTuple):
    """A type, as far as passing it goes."""

    size: int
    alignment: int = 4
    float_size: int = 0  # of its members, if they are all floats of one size, and at most four
    is_composite: bool = False


WORD = Passed(4)


def _in_floats(kind: Passed, free: int) -> int:
    """The lowest free registers that hold it; none if it does not fit."""
    run, step = (1 << kind.size // 4) - 1 << FIRST_FLOAT_UNIT, kind.float_size // 4
    return next((run << at for at in range(0, 16, step) if not run << at & ~free), 0)


def by_the_aapcs(
    result: Passed | None, parameters: Sequence[Passed], *, uses_floats: bool
) -> tuple[int, int]:
    """The registers of the arguments, and those of the result."""
    arguments = results = following = 0
    if result and result.float_size and uses_floats:
        results = _in_floats(result, FLOAT_ARGUMENTS)
    elif result and result.is_composite and result.size > 4:
        arguments = following = 1  # the address to put it at
    elif result:
        results = (1 << -(-result.size // 4)) - 1 & CORE_ARGUMENTS
    free, has_spilled = FLOAT_ARGUMENTS, False
    for each in parameters:
        if each.float_size and uses_floats:
            taken = _in_floats(each, free)
            arguments, free = arguments | taken, free & ~taken if taken else 0
            has_spilled |= not taken
            continue
        first = following + (following % 2 if each.alignment > 4 else 0)
        following = min(first + -(-each.size // 4), 5)
        if following <= 4 or not has_spilled:
            arguments |= (1 << following) - (1 << min(first, following)) & CORE_ARGUMENTS
    return arguments, results


_C_TYPES = (
    (r".*[*&\]]\s*\w*", WORD),
    (r".*\bdouble\b.*", Passed(8, 8, 8)),
    (r".*\bfloat\b.*", Passed(4, 4, 4)),
    (r".*\b(long\s+long|u?int64_t|[ius]64)\b.*", Passed(8, 8)),
    (
        r".*\b(_?[Bb]ool|char|short|int|long|(un)?signed|enum|s?size_t|ptrdiff_t|ptr"
        r"|u?int(8|16|32|ptr)_t|[ius](8|16|32))\b.*",
        WORD,
    ),
)
_IN_REGISTERS = re.compile(r"(?:([^\s(]*)\s*\((.*)\)|([^()]*?))\s*->\s*\(?(.*?)\)?")
_IN_C = re.compile(r"(.*?[\s*&]|\w+(?=\s*\())\s*([\w.$]*)\s*\((.*)\)\s*;?")
_EXAMPLES = "write 'f(r0, r1) -> r0' or 'long long f(int, char *)'"


def _units(text: str) -> int:
    mask = 0
    for word in text.lower().replace(",", " ").replace(":", " ").split():
        first, _, last = word.partition("-")
        if word != "void":
            lowest, highest = registers.units(first), registers.units(last or first)
            mask |= (1 << highest.bit_length()) - (lowest & -lowest)
    return mask


def _c_type(text: str) -> Passed | None:
    if text.strip() in ("", "void", "...") or re.fullmatch(r"[\w\s]*\bvoid\s*", text):
        return None
    return next(kind for pattern, kind in _C_TYPES if re.fullmatch(pattern, text.strip()))


def parse_signature(text: str, *, uses_floats: bool = True) -> tuple[str, Signature]:
    """The function that it names, if any, and its signature. As in C, `()` leaves it open."""
    try:
        if match := _IN_REGISTERS.fullmatch(text.strip()):
            listed = (match[2] or match[3] or "").strip()
            returns = match[4] != "noreturn"
            return match[1] or "", Signature(
                _units(listed) if listed else None,
                _units(match[4]) if returns else 0,
                returns=returns,
                source="--signature",
            )
        if match := _IN_C.fullmatch(text.strip()):
            listed = re.sub(r"\([^()]*\)\s*\([^()]*\)", "*", match[3])  # pointers to functions
            is_variadic = "..." in listed
            parameters = [each for each in map(_c_type, listed.split(",")) if each]
            arguments, results = by_the_aapcs(
                _c_type(match[1]), parameters, uses_floats=uses_floats and not is_variadic
            )
            returns = "noreturn" not in match[1].lower()
            stated = arguments if listed.strip() else None
            return match[2], Signature(stated, results, is_variadic, returns, "--signature")
    except (KeyError, StopIteration):
        pass
    raise InputError(f"cannot read the signature '{text}': {_EXAMPLES}")


def parse_signatures(texts: Iterable[str], *, uses_floats: bool) -> dict[str, Signature]:
    return dict(parse_signature(each, uses_floats=uses_floats) for each in texts)


def spelled(mask: int) -> str:
    return ", ".join(names_of(mask)) or "nothing"
