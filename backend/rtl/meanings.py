"""What the assignments of an insn compute, as terms.

A value is its words, the least significant first. In a mode that is narrower than a word, RTL does
not say what the upper bits are: whatever uses such a value extends it first. Where one value can be
spelled in several ways, it is spelled as ARM's instructions are, so that a proof needs no solver.
"""

from collections.abc import Callable, Sequence
from operator import add, and_, mul, or_, sub, xor

from backend.binary.image import GapError
from backend.rtl import conditions
from backend.rtl.conditions import CHAINED_MODES, COMPARISONS, INTEGER_TESTS, condition_of
from backend.rtl.modes import INTEGER_SIZES, bits_of, is_flags, size_of, words_in
from backend.rtl.syntax import Rtx, number
from isa.conditions import LO, C, N, V, Z
from isa.families.bits import BYTE_ORDERS, reverse_bits
from isa.processor import Processor
from isa.terms.flags import carry_of, condition_term, overflow_of
from isa.terms.operators import SIGN, WORD
from isa.terms.term import Term
from isa.words import (
    Words,
    clamped,
    inserted,
    lane,
    lanes,
    long_product,
    long_sum,
    packed,
    set_sign_and_zero,
    sign_extended,
)

INPUT = "input"  # a leaf that stands for some operands of the step, by their numbers
CONSTANTS = ("const_int", "const_double", "const_vector")

_BITWISE = {"and": and_, "ior": or_, "xor": xor}
_ARITHMETIC = {"plus": add, "minus": sub, "mult": mul}
_CONDITIONAL = _BITWISE | {"plus": add, "minus": sub}
_ZERO = number(0)
_SHIFTS: dict[str, Callable[[Term, Term], Term]] = {
    "ashift": Term.__lshift__,
    "lshiftrt": Term.__rshift__,
    "ashiftrt": Term.asr,
    "rotatert": Term.ror,
    "rotate": lambda word, amount: word.ror(-amount),
}
_EXTREMES = {"smin": "lt", "smax": "ge", "umin": "ltu", "umax": "geu"}
_EXTENSIONS = {"zero_extend": False, "sign_extend": True}  # whether each is signed
_PLAIN_MOVES = (
    "UNSPEC_UNALIGNED_LOAD",
    "UNSPEC_UNALIGNED_STORE",
    "UNSPEC_MISALIGNED_ACCESS",
    "UNSPEC_DLS",
)
_WIDE_AND_NARROW = ("plus", "DI", "sign_extend"), ("minus", "DI", "sign_extend")
_SHIFT_MASK = 0xFF  # as the ARM backend declares


def unknown(rtx: Rtx) -> GapError:
    name = rtx.operands[-1] if rtx.code.startswith("unspec") else f"the code {rtx.code}"
    return GapError(f"we do not know {name}" + (f" in the mode {rtx.mode}" if rtx.mode else ""))


def _bounds_of(rtx: Rtx) -> tuple[int, int] | None:
    """If it clamps a word between two numbers, as `ssat` and `usat` do."""
    inner = rtx.operands[0]
    if rtx.code not in ("smin", "smax") or {rtx.code, inner.code} != {"smin", "smax"}:
        return None
    limits = {each.code: each.operands[1] for each in (rtx, inner)}
    if any(each.code != "const_int" for each in limits.values()):
        return None
    lowest, highest = (limits[each].operands[0] for each in ("smax", "smin"))
    return (lowest, highest) if lowest <= highest else None


class InsnEvaluator:
    """For one insn. Everything is read before anything is written."""

    def __init__(self, cpu: Processor, inputs: Sequence[Words]) -> None:
        self.cpu, self.inputs = cpu, inputs

    def assign(self, assignments: Sequence[Rtx]) -> list[Words]:
        """Gives what goes to registers, other than the flags."""
        results: list[Words] = []
        stores: list[tuple[Term, str, Words]] = []
        flags: list[Callable[[], None]] = []
        for destination, source in (each.operands for each in assignments):
            if is_flags(destination):
                flags.append(self._comparison(destination.mode, source))
            elif destination.code == "mem":
                value = self.value(source, destination.mode)
                stores.append((self.word(destination.operands[0]), destination.mode, value))
            else:
                value = self.value(source, destination.mode)
                width = len(value) // len(destination.operands)
                results += [value[at : at + width] for at in range(0, len(value), width)]
        for address, mode, value in stores:
            for at, word in enumerate(self._in_memory_order(value)):
                self.cpu.store(address + 4 * at, min(size_of(mode), 4), word)
        for set_flags in flags:
            set_flags()
        return results

    def _in_memory_order(self, words: Words) -> Words:
        return words[::-1] if self.cpu.is_big_endian else words

    def word(self, rtx: Rtx) -> Term:
        return self.value(rtx, "SI")[0]

    def value(self, rtx: Rtx, mode: str) -> Words:
        """`mode` is for an expression that has none of its own."""
        code, operands, mode = rtx.code, rtx.operands, rtx.mode or mode
        if code == INPUT:
            return [word for each in operands for word in self.inputs[each]]
        if code in CONSTANTS:
            bits = bits_of(rtx, mode)
            return [self.cpu.terms.constant(bits >> 32 * at) for at in range(words_in(mode))]
        if code == "mem":
            address, size = self.word(operands[0]), min(size_of(mode), 4)
            words = [self.cpu.load(address + 4 * at, size) for at in range(words_in(mode))]
            return self._in_memory_order(words)
        if code == "unspec" and operands[-1] in _PLAIN_MOVES:
            return self.value(operands[0][0], mode)
        if code == "if_then_else":
            if any(each.code == "mem" for each in rtx.walk()):
                raise GapError("we do not know a choice between loads")
            truth = self.truth(operands[0])
            return [*map(truth.choose, *(self.value(each, mode) for each in operands[1:]))]
        if code in _CONDITIONAL and mode == "SI" and (word := self._by_cases(rtx)) is not None:
            return [word]
        if code in _BITWISE:
            return [*map(_BITWISE[code], *(self.value(each, mode) for each in operands))]
        if code in ("vec_duplicate", "vec_select", "vec_merge", "vec_concat"):
            return self._of_lanes(rtx)
        if code == "not":
            return [~each for each in self.value(operands[0], mode)]
        if code in ("neg", "abs") and mode in ("SF", "DF"):
            *rest, top = self.value(operands[0], mode)
            return [*rest, top ^ SIGN if code == "neg" else top & ~SIGN]
        if mode == "DI":
            return self._long(rtx)
        if mode not in INTEGER_SIZES:
            raise unknown(rtx)
        return [self._integer(rtx, mode) if mode == "SI" else self._narrow(rtx, mode)]

    def _lanes(self, rtx: Rtx, lane_mode: str) -> Words:
        """Of a vector, or of one scalar."""
        bits, words = 8 * size_of(lane_mode), self.value(rtx, lane_mode)
        count = size_of(rtx.mode or lane_mode) // size_of(lane_mode)
        return words if bits >= 32 else [e for word in words for e in lanes(word, bits)][:count]

    def _of_lanes(self, rtx: Rtx) -> Words:
        """What only moves them. A lane of 64 bits counts as two."""
        lane_mode, operands = rtx.mode.lstrip("V0123456789"), rtx.operands
        width, count = words_in(lane_mode), size_of(rtx.mode) // size_of(lane_mode)
        first = self._lanes(operands[0], lane_mode)
        if rtx.code == "vec_duplicate":
            chosen = [*first] * (count * width // len(first))
        elif rtx.code == "vec_concat":
            chosen = [*first, *self._lanes(operands[1], lane_mode)]
        elif rtx.code == "vec_select":
            places = (each.operands[0] * width for each in operands[1].operands[0])
            chosen = [each for at in places for each in first[at : at + width]]
        else:
            pairs = enumerate(zip(self._lanes(operands[1], lane_mode), first, strict=True))
            chosen = [pair[operands[2].operands[0] >> at // width & 1] for at, pair in pairs]
        each_word = max(1, 4 // size_of(lane_mode))
        groups = (chosen[at : at + each_word] for at in range(0, len(chosen), each_word))
        return [packed(each, 32 // each_word) for each in groups]

    def _cases(self, rtx: Rtx) -> tuple[Term, Term, Term] | None:
        """A truth value, and what this is with it and without it."""
        terms = self.cpu.terms
        if rtx.code in _EXTREMES and rtx.operands[0].code == INPUT:
            left, right = map(self.word, rtx.operands)
            return conditions.compared(_EXTREMES[rtx.code], left, right), left, right
        if rtx.code not in COMPARISONS or (rtx.code, rtx.operands[1]) == ("lt", _ZERO):
            return None
        is_carry = is_flags(rtx.operands[0]) and rtx.code in ("ltu", "geu")
        return None if is_carry else (self.truth(rtx), terms.one, terms.zero)

    def _by_cases(self, rtx: Rtx) -> Term | None:
        """A register and a comparison or an extreme, which become conditional instructions."""
        operate, (left, right) = _CONDITIONAL[rtx.code], rtx.operands
        if right.code == INPUT and (cases := self._cases(left)):
            return cases[0].choose(*(operate(each, self.word(right)) for each in cases[1:]))
        if left.code == INPUT and (cases := self._cases(right)):
            return cases[0].choose(*(operate(self.word(left), each) for each in cases[1:]))
        return None

    def _extended(self, rtx: Rtx, mode: str, *, is_signed: bool) -> Term:
        mode = rtx.mode or mode
        if INTEGER_SIZES.get(mode, 8) > 4:
            raise unknown(rtx)
        return lane(self.value(rtx, mode)[0], 0, 8 * size_of(mode), is_signed=is_signed)

    def _narrow(self, rtx: Rtx, mode: str) -> Term:
        """Only what leaves the low bits as they would be in a whole word."""
        if rtx.code == "bswap" and mode == "HI":
            swapped: Term = BYTE_ORDERS["REV16"](self.cpu, self.value(rtx.operands[0], mode)[0])
            return swapped
        if rtx.code in (*_ARITHMETIC, *_EXTENSIONS, "neg", "truncate"):
            return self._integer(rtx, mode)
        raise unknown(rtx)

    def _addend(self, rtx: Rtx, mode: str) -> Words:
        if self._is_borrow(rtx):
            return [1 - self.cpu.flag(C), self.cpu.terms.zero][: words_in(mode)]
        return self.value(rtx, mode)

    @staticmethod
    def _is_borrow(rtx: Rtx) -> bool:
        return rtx.code in COMPARISONS and is_flags(rtx.operands[0]) and condition_of(rtx) == LO

    def _integer(self, rtx: Rtx, mode: str) -> Term:
        code, operands = rtx.code, rtx.operands
        if code in _ARITHMETIC:
            result: Term = _ARITHMETIC[code](*(self._addend(each, mode)[0] for each in operands))
            return result
        if code in _EXTENSIONS:
            return self._extended(operands[0], "", is_signed=_EXTENSIONS[code])
        if code == "ge" and operands[0].mode == "SI" and operands[1] == _ZERO:
            return ~self.word(operands[0]) >> 31
        if code in COMPARISONS:
            return self.truth(rtx)
        if bounds := _bounds_of(rtx):
            return clamped(self.word(operands[0].operands[0]), *bounds)[0]
        if code.startswith("unspec") and operands[-1] != "UNSPEC_RBIT":
            raise unknown(rtx)
        first = self.word(operands[0][0] if code == "unspec" else operands[0])
        if code in _SHIFTS:
            return _SHIFTS[code](first, self.word(operands[1]) & _SHIFT_MASK)
        if code in _EXTREMES:
            return self._extreme(code, first, self.word(operands[1]))
        if code in ("zero_extract", "sign_extract"):
            width, lowest = self._field(rtx)
            return lane(first, lowest, width, is_signed=code == "sign_extract")
        if code == "insert":
            width, lowest = self._field(rtx)
            return inserted(first, self.word(operands[3]), lowest, width)
        if code == "lo_sum":  # ARM's `high` is the half that is set first, which is the lower
            return inserted(first, self.word(operands[1]) >> 16, 16, 16)
        return self._unary(rtx, first)

    def _unary(self, rtx: Rtx, word: Term) -> Term:
        match rtx.code:
            case "truncate":
                return word
            case "high":
                return word & 0xFFFF
            case "neg":
                return -self._addend(rtx.operands[0], "SI")[0]
            case "abs":
                return word.less(0).choose(-word, word)
            case "clz":
                return word.leading_zeros()
            case "ctz":
                return reverse_bits(self.cpu, word).leading_zeros()
            case "bitreverse" | "unspec":
                return reverse_bits(self.cpu, word)
            case "bswap":
                swapped: Term = BYTE_ORDERS["REV"](self.cpu, word)
                return swapped
        raise unknown(rtx)

    @staticmethod
    def _field(rtx: Rtx) -> tuple[int, int]:
        whole, width, lowest = rtx.operands[:3]
        if whole.code == "mem" or {width.code, lowest.code} != {"const_int"}:
            raise unknown(rtx)
        return width.operands[0], lowest.operands[0]

    @staticmethod
    def _extreme(code: str, left: Term, right: Term) -> Term:
        if code[0] == "s" and right.value == 0:
            return left & (left.asr(31) if code == "smin" else ~left.asr(31))
        if code == "smax" and right.value == WORD:
            return left | left.asr(31)
        return conditions.compared(_EXTREMES[code], left, right).choose(left, right)

    def _long(self, rtx: Rtx) -> Words:
        code, operands, zero = rtx.code, rtx.operands, self.cpu.terms.zero
        if code in _EXTENSIONS:
            low = self._extended(operands[0], "SI", is_signed=_EXTENSIONS[code])
            return low, low.asr(31) if _EXTENSIONS[code] else zero
        if code in COMPARISONS:
            return self.truth(rtx), zero
        if code == "mult" and operands[0].code == operands[1].code in _EXTENSIONS:
            left, right = (self.value(each, "DI")[0] for each in operands)
            if (
                all(each.operands[0].mode == "HI" for each in operands)
                and _EXTENSIONS[operands[0].code]
            ):
                return sign_extended(left * right)
            return long_product(left, right, is_signed=_EXTENSIONS[operands[0].code])
        if code == "plus":
            return long_sum(*(self._addend(each, "DI") for each in operands))
        if code in ("minus", "neg"):
            first = self.value(operands[0], "DI") if code == "minus" else (zero, zero)
            second = self._addend(operands[-1], "DI")
            carry = conditions.compared("geu", first[0], second[0])
            return first[0] - second[0], first[1] - second[1] + carry - 1
        if code in ("lshiftrt", "ashiftrt") and operands[1] == number(32):
            high = self.value(operands[0], "DI")[1]
            return high, high.asr(31) if code == "ashiftrt" else zero
        raise unknown(rtx)

    def truth(self, test: Rtx) -> Term:
        if test.code in ("and", "ior"):
            result: Term = _BITWISE[test.code](*map(self.truth, test.operands))
            return result
        if test.code in ("uneq", "ltgt") and is_flags(test.operands[0]):
            either = (self.truth(test._replace(code=each)) for each in ("eq", "unordered"))
            return or_(*either) ^ (test.code == "ltgt")  # type: ignore[no-any-return]
        if test.code in COMPARISONS and is_flags(test.operands[0]):
            return condition_term(condition_of(test), self.cpu.flag)
        if test.code not in INTEGER_TESTS:
            raise unknown(test)
        return conditions.compared(test.code, *self._compared_words(test))

    def _compared_words(self, test: Rtx) -> tuple[Term, Term]:
        left, right = test.operands
        if {left.mode, right.mode} - {"", "SI"}:
            raise GapError(f"we do not know a comparison in the mode {left.mode or right.mode}")
        return self.word(left), self.word(right)

    def _comparison(self, mode: str, compare: Rtx) -> Callable[[], None]:
        """What sets the flags that the tests of this mode read."""
        if compare.code != "compare":
            raise unknown(compare)
        left, right = compare.operands
        is_with_zero = right == _ZERO
        if mode in ("CC_NZ", "CC_NOOV") and is_with_zero:
            word = self._extended(left, "SI", is_signed=True)
            return lambda: set_sign_and_zero(self.cpu, word)
        flags = self._flags(mode, compare, is_with_zero=is_with_zero)

        def set_flags() -> None:
            for flag, truth in flags.items():
                self.cpu.set_flag(flag, truth)

        return set_flags

    def _flags(self, mode: str, compare: Rtx, *, is_with_zero: bool) -> dict[int, Term]:
        left, right = compare.operands
        if mode in ("CC", "CC_SWP", "CC_RSB"):
            one, two = self._compared_words(compare)
            pair = {"CC": (one, two), "CC_SWP": (two, one), "CC_RSB": (~two, ~one)}[mode]
            flag = conditions.flags_of_subtraction(*pair)
            return {each: flag(each) for each in (N, Z, C, V)}
        if mode in CHAINED_MODES and is_with_zero:
            return {Z: self.truth(left).negated()}
        if mode == "CC_V" and (overflow := self._overflow(left, right)) is not None:
            return {V: overflow}
        if mode in ("CC_Z", "CC_N", "CC_V"):
            are_equal = self._are_equal(left, right)
            return {Z: are_equal} if mode == "CC_Z" else {N if mode == "CC_N" else V: are_equal ^ 1}
        if mode == "CC_C":
            total, addend = self._compared_words(compare)
            if left.code == "plus" and right in left.operands:
                addends = map(self.word, left.operands)
                return {C: carry_of(total, *addends, self.cpu.terms.zero)}
            return {C: total.below(addend)}
        if mode in ("CC_B", "CC_ADC", "CC_NV"):
            flag = self._long_subtraction(left, right, is_signed=mode == "CC_NV")
            return {each: flag(each) for each in ((N, V) if mode == "CC_NV" else (C,))}
        raise GapError(f"we do not know this comparison in the mode {mode}")

    def _overflow(self, wide: Rtx, narrow: Rtx) -> Term | None:
        """If these are one sum or difference of words, in 64 bits and in 32."""
        if (wide.code, wide.mode, narrow.code) not in _WIDE_AND_NARROW:
            return None
        (left, left_high), (right, right_high) = (self.value(e, "DI") for e in wide.operands)
        total, subtracts = self.word(narrow.operands[0]), wide.code == "minus"
        are_words = left_high is left.asr(31) and right_high is right.asr(31)
        if not are_words or total is not (left - right if subtracts else left + right):
            return None
        carry = self.cpu.terms.constant(subtracts)
        return overflow_of(total, left, ~right if subtracts else right, carry)

    def _are_equal(self, left: Rtx, right: Rtx) -> Term:
        mode = left.mode or right.mode
        if mode != "DI":
            one, two = (self._extended(each, mode, is_signed=False) for each in (left, right))
            return one.equals(two)
        low, high = map(Term.equals, self.value(left, mode), self.value(right, mode))
        return low & high

    def _long_subtraction(self, left: Rtx, right: Rtx, *, is_signed: bool) -> conditions.Flag:
        """Where both are extended words, less a borrow, `sbcs` of those words says it all."""

        def word_in(rtx: Rtx) -> Term | None:
            lowest = -SIGN if is_signed else 0
            is_extended = _EXTENSIONS.get(rtx.code) is is_signed
            fits = rtx.code == "const_int" and lowest <= rtx.operands[0] < lowest + 2**32
            return self.value(rtx, "DI")[0] if is_extended or fits else None

        borrow, rest = right.operands if right.code == "plus" else (right, None)
        if self._is_borrow(borrow):
            first, second = word_in(left), word_in(rest) if rest else self.cpu.terms.zero
            if first is not None and second is not None:
                return conditions.flags_of_subtraction(first, second, self.cpu.flag(C))
        one, two = self.value(left, "DI"), self.value(right, "DI")
        carry = conditions.compared("geu", one[0], two[0])
        return conditions.flags_of_subtraction(one[1], two[1], carry)
