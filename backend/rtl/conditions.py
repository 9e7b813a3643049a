"""Comparisons, and GCC's register of condition codes.

In RTL, `(set cc (compare a b))` and then `(lt cc 0)` mean `a < b`. We keep in the flags enough to
answer each test that the register's mode allows, and keep it where ARM's instructions would.
"""

from collections.abc import Callable

from backend.binary.image import GapError
from backend.rtl.syntax import Rtx
from isa.conditions import NAMES, C, N, V, Z
from isa.terms.flags import carry_of, condition_term, overflow_of
from isa.terms.term import Term

Flag = Callable[[int], Term]


def _tests(text: str) -> dict[str, int]:
    pairs = (each.split(":") for each in text.split())
    return {code: NAMES.index(condition) for code, condition in pairs}


_EQUALITY = "eq:eq ne:ne "
INTEGER_TESTS = _tests(_EQUALITY + "ge:ge gt:gt le:le lt:lt geu:hs gtu:hi leu:ls ltu:lo")
_FLOAT_TESTS = _tests(
    _EQUALITY + "ge:ge gt:gt le:ls lt:mi unge:pl ungt:hi unle:le unlt:lt ordered:vc unordered:vs"
)
COMPARISONS = frozenset({*INTEGER_TESTS, *_FLOAT_TESTS, "uneq", "ltgt"})
_TESTS_BY_MODE = {
    "CC": INTEGER_TESTS,
    "CC_RSB": INTEGER_TESTS,
    "CC_SWP": _tests(_EQUALITY + "ge:le gt:lt le:ge lt:gt geu:ls gtu:lo leu:hs ltu:hi"),
    "CC_NZ": _tests(_EQUALITY + "ge:pl lt:mi"),
    "CC_NOOV": _tests(_EQUALITY + "ge:pl lt:mi"),  # its name until GCC 10
    "CC_Z": _tests(_EQUALITY),
    "CC_N": _tests("eq:pl ne:mi"),
    "CC_V": _tests("eq:vc ne:vs"),
    "CC_C": _tests("geu:lo ltu:hs"),
    "CC_B": _tests("geu:hs ltu:lo"),
    "CC_ADC": _tests("geu:hs ltu:lo"),
    "CC_NV": _tests("ge:ge lt:lt"),
    "CCFP": _FLOAT_TESTS,
    "CCFPE": _FLOAT_TESTS,
}
# These hold the `and` or the `ior` of two comparisons, which is compared with zero.
CHAINED_MODES = frozenset(f"CC_D{code.upper()}" for code in INTEGER_TESTS)
_TESTS_BY_MODE |= dict.fromkeys(CHAINED_MODES, _tests(_EQUALITY))


def condition_of(test: Rtx) -> int:
    """ARM's condition code for a test of the flags."""
    flags, zero = test.operands
    condition = _TESTS_BY_MODE.get(flags.mode, {}).get(test.code)
    if condition is None or zero.operands != (0,):
        raise GapError(f"we do not know the test {test.code} in the mode {flags.mode}")
    return condition


def flags_of_subtraction(left: Term, right: Term, carry: Term | None = None) -> Flag:
    """Each is worked out only if it is asked for. Without a carry, one more is taken away."""
    carry_in = left.terms.one if carry is None else carry
    result = left - right + (carry_in - 1)

    def flag(which: int) -> Term:
        if which in (N, Z):
            return result >> 31 if which == N else result.is_zero()
        assert which in (C, V)
        return (carry_of if which == C else overflow_of)(result, left, ~right, carry_in)

    return flag


def compared(code: str, left: Term, right: Term) -> Term:
    return condition_term(INTEGER_TESTS[code], flags_of_subtraction(left, right))
