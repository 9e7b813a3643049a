"""Each rule of the stronger normal forms keeps a term's value, and equal values get one term."""

import itertools
import random

import pytest

from isa.terms.integer import Integer
from isa.terms.normal.arithmetic import divisor_for
from isa.terms.normal.floats import NormalTerms
from isa.terms.operators import LEADING_ZEROS, SIGN, WORD, signed
from isa.terms.table import Terms
from isa.terms.term import evaluate

NUMBERS = (0, 1, 2, 3, 5, 7, 8, 10, 16, 24, 31, 127, 128, 255, 256, 0xFF00, 0xFFFF, 0x8000, 0x12345)
NUMBERS += (SIGN - 1, SIGN, WORD, WORD - 1, WORD - 6, WORD - 255, 0xCCCCCCCD, 0x24924925, 0xFF00FF)
ONES = (WORD, WORD, 0xFF, 0xFFFF, WORD - 3, 1)


def clamp(x, low, high, *, is_low_first):
    def at_least(word):
        return word.less(low).choose(low, word)

    def at_most(word):
        return word.less(high).choose(word, high)

    return at_most(at_least(x)) if is_low_first else at_least(at_most(x))


# Each is given two words, a truth value, a constant, and two counts that add up to at most 32.
WORDS = (
    lambda a, b, c, k, n, m: a + b,
    lambda a, b, c, k, n, m: a - b,
    lambda a, b, c, k, n, m: a + k,
    lambda a, b, c, k, n, m: k - a,
    lambda a, b, c, k, n, m: a * k,
    lambda a, b, c, k, n, m: a * b,
    lambda a, b, c, k, n, m: a & b,
    lambda a, b, c, k, n, m: a | b,
    lambda a, b, c, k, n, m: a ^ b,
    lambda a, b, c, k, n, m: a & k,
    lambda a, b, c, k, n, m: a | k,
    lambda a, b, c, k, n, m: a ^ k,
    lambda a, b, c, k, n, m: ~a,
    lambda a, b, c, k, n, m: a << n,
    lambda a, b, c, k, n, m: a >> n,
    lambda a, b, c, k, n, m: a.asr(n),
    lambda a, b, c, k, n, m: a.ror(n),
    lambda a, b, c, k, n, m: a >> (b & 0xFF),
    lambda a, b, c, k, n, m: a.terms.one << (b & 0xFF) & k,
    lambda a, b, c, k, n, m: a.field(n, m),
    lambda a, b, c, k, n, m: a.field(0, m),
    lambda a, b, c, k, n, m: a.signed_field(n, m),
    lambda a, b, c, k, n, m: a.signed_field(0, m),
    lambda a, b, c, k, n, m: a.field(0, m) | b << m,
    lambda a, b, c, k, n, m: c.choose(a, b),
    lambda a, b, c, k, n, m: c.choose(a, k),
    lambda a, b, c, k, n, m: c.choose(n, k),
    lambda a, b, c, k, n, m: c.choose(a + b, a),
    lambda a, b, c, k, n, m: a.less(b).choose(a, b),
    lambda a, b, c, k, n, m: a.below(k).choose(a, k - n % 2),
    lambda a, b, c, k, n, m: a.less(k).choose(k, a),
    lambda a, b, c, k, n, m: a.equals(k).choose(a, b),
    lambda a, b, c, k, n, m: -c & a,
    lambda a, b, c, k, n, m: c + a,
    lambda a, b, c, k, n, m: a.leading_zeros(),
    lambda a, b, c, k, n, m: a.high_product(b, is_signed=n % 2 == 0),
    lambda a, b, c, k, n, m: a.high_product(a.terms.constant(k), is_signed=False) >> n % 5,
    lambda a, b, c, k, n, m: a.quotient(a.terms.constant(k), is_signed=n % 2 == 0),
    lambda a, b, c, k, n, m: a.quotient(b, is_signed=n % 2 == 0),
    lambda a, b, c, k, n, m: a * a,
    lambda a, b, c, k, n, m: a.terms.packed([a * 3, b * 3, c, a][: 32 // m], m),
    lambda a, b, c, k, n, m: c.choose(k, n) & a.field(0, m),
    lambda a, b, c, k, n, m: c.choose(a, 0) | c.choose(n % 2, b),
    lambda a, b, c, k, n, m: ((a & 0xFF) * 205).field(11, m),
    lambda a, b, c, k, n, m: a.signed_field(n, m) * a.signed_field(n, m),
    lambda a, b, c, k, n, m: a.signed_field(0, 16).high_product(b.asr(n), is_signed=True),
    lambda a, b, c, k, n, m: a.field(n, m).quotient(a.terms.constant(k), is_signed=False),
    lambda a, b, c, k, n, m: (a & 0xFF) * 205 >> 10 + n % 3,
    lambda a, b, c, k, n, m: ((a & 0xFFFF) * 0xCCCD).asr(18 + n % 3),
    lambda a, b, c, k, n, m: a.high_product(a, is_signed=True),
    lambda a, b, c, k, n, m: (a ^ b) & b.ror(m) ^ a,
    lambda a, b, c, k, n, m: a & b | a.ror(m) & ~b,
    lambda a, b, c, k, n, m: a & b ^ a.ror(m) & ~b,
    lambda a, b, c, k, n, m: c.choose(c, a) + c.choose(b, c),
    lambda a, b, c, k, n, m: a.less(k).choose(k + m % 2, a.less(n).choose(a + m // 8, n)),
    lambda a, b, c, k, n, m: a.below(k).choose(a.equals(n).choose(b, a), a.less(m).choose(k, b)),
    lambda a, b, c, k, n, m: clamp(a, -n, k, is_low_first=m > 3),
)
TRUTHS = (
    lambda a, b, c, d, k, m: a.equals(b),
    lambda a, b, c, d, k, m: a.equals(k),
    lambda a, b, c, d, k, m: a.is_zero(),
    lambda a, b, c, d, k, m: a.below(b),
    lambda a, b, c, d, k, m: (a + b).below(a),
    lambda a, b, c, d, k, m: a.below(k),
    lambda a, b, c, d, k, m: a.terms.constant(k).below(a),
    lambda a, b, c, d, k, m: a.less(b),
    lambda a, b, c, d, k, m: a.less(k),
    lambda a, b, c, d, k, m: a.terms.constant(k).less(a),
    lambda a, b, c, d, k, m: a.signed_field(0, m).equals(b.signed_field(0, m)),
    lambda a, b, c, d, k, m: a.signed_field(0, m).below(b.signed_field(0, m)),
    lambda a, b, c, d, k, m: a.less(b).negated() & a.equals(b).negated(),
    lambda a, b, c, d, k, m: a.less(k) ^ (a - k) >> 31,
    lambda a, b, c, d, k, m: a.below(k) | a.equals(m),
    lambda a, b, c, d, k, m: a >> 31,
    lambda a, b, c, d, k, m: a.bit(m - 1),
    lambda a, b, c, d, k, m: c & d,
    lambda a, b, c, d, k, m: c | d,
    lambda a, b, c, d, k, m: c ^ d,
    lambda a, b, c, d, k, m: c.negated(),
)


def formulas(terms, seed):
    """The same for any table. Recent results are the likeliest operands."""
    choices = random.Random(seed)
    words = [terms.variable(at, ones) for at, ones in enumerate(ONES)]
    truths = [words[-1]]

    def pick(known):
        return choices.choice(known[-3:] if choices.random() < 0.7 else known)

    for _ in range(14):
        count = choices.choice((0, 1, 2, 4, 8, 16, 24, 31))
        width = min(choices.choice((1, 3, 8, 8, 16)), 32 - count)
        a, b, c, k = pick(words), pick(words), pick(truths), choices.choice(NUMBERS)
        if choices.random() < 0.3:
            truths.append(choices.choice(TRUTHS)(a, b, c, pick(truths), k, width))
        else:
            words.append(choices.choice(WORDS)(a, b, c, k, count, width))
    return words + truths


def check(seed):
    pairs = list(zip(formulas(Terms(), seed), formulas(NormalTerms(), seed), strict=True))
    choices = random.Random(seed)
    for _ in range(8):
        given = [choices.choice((*NUMBERS, *choices.choices(range(WORD), k=9))) for _ in ONES]
        known = {}
        for index, pair in enumerate(pairs):
            plain, normal = (
                evaluate(e, known, lambda v, given=given: given[v.data[0]]) for e in pair
            )
            assert (plain, normal & ~pair[1].ones) == (normal, 0), (seed, index)


def test_the_rules_keep_values_and_known_bits():
    for seed in range(500):
        check(seed)


def test_a_multiplier_divides_exactly_when_it_is_said_to():
    choices = random.Random(0)
    for _ in range(600):
        shift, largest = choices.randrange(4, 14), choices.choice((15, 63, 255))
        multiplier = (1 << shift) // choices.randrange(3, 15) + choices.randrange(1, 3)
        results = [x * multiplier >> shift for x in range(largest + 1)]
        fitting = [
            d for d in range(3, largest + 1) if results == [x // d for x in range(largest + 1)]
        ]
        assert fitting == list(filter(None, [divisor_for(multiplier, shift, largest)]))


def test_signed_division_by_any_constant():
    terms, choices = NormalTerms(), random.Random(0)
    for divisor in [
        *range(1, 70),
        641,
        715827883,
        SIGN - 1,
        *choices.choices(range(1, SIGN), k=30),
    ]:
        for each in (divisor, -divisor):
            term = terms.variable("x").quotient(terms.constant(each), is_signed=True)
            edge = SIGN - SIGN % divisor
            for x in (
                0,
                -1,
                SIGN - 1,
                SIGN,
                SIGN + 1,
                edge - 1,
                1 - edge,
                -edge,
                divisor,
                -divisor,
            ):
                size = abs(signed(x)) // divisor
                wanted = size if (signed(x) < 0) == (each < 0) else -size
                assert evaluate(term, {}, lambda _, x=x: x) == wanted & WORD, (each, x)


def test_a_long_sum_has_one_term_however_it_is_grouped():
    terms, choices = NormalTerms(), random.Random(0)
    parts = [terms.variable(at) * choices.choice((1, -1, 3, SIGN)) for at in range(50)]
    sums = []
    for _ in range(12):
        waiting = parts.copy()
        while len(waiting) > 1:
            choices.shuffle(waiting)
            waiting.append(waiting.pop() + waiting.pop())
        sums += waiting
    assert len(set(sums)) == 1
    for total in (sums[0], sums[0] + parts[0] * SIGN, sums[0] - parts[7]):
        given = choices.choices(range(WORD), k=len(parts))
        words = [evaluate(e, {}, lambda v, given=given: given[v.data[0]]) for e in (total, *parts)]
        wanted = sum(words[1:]), sum(words[1:]) + words[1] * SIGN, sum(words[1:]) - words[8]
        assert words[0] in [each & WORD for each in wanted]


@pytest.mark.parametrize("spoilt", [None, 0, 13, 31])
@pytest.mark.parametrize("mask", [WORD, 0xFFFF, 0xFF])
def test_a_table_of_trailing_zeros_gives_what_it_holds(spoilt, mask):
    terms, multiplier, table = NormalTerms(), 0x077CB531, [0] * 32
    for count in range(32):
        table[(multiplier << count & WORD) >> 27] = 40 if count == spoilt else count
    x = terms.variable("x") & mask
    entry = terms.entry([*map(terms.constant, table)], (x & -x) * multiplier >> 27)
    assert (entry.arguments[-1].operator is LEADING_ZEROS) == (spoilt is None or not mask >> spoilt)
    for word in (0, *(k << count & WORD for count in range(32) for k in (1, 5, WORD))):
        wanted = table[((word & -word & mask) * multiplier & WORD) >> 27]
        assert evaluate(entry, {}, lambda _, word=word: word) == wanted


def test_a_variable_can_be_whatever_it_stands_for():
    for seed in range(60):
        terms, choices = NormalTerms(), random.Random(seed)
        narrow = [
            each.signed_field(0, choices.choice((1, 8, 16, 17))) for each in formulas(terms, seed)
        ]
        instances = choices.sample(choices.choice((narrow, formulas(terms, seed))), 2)
        general = terms.variable_for("general", instances, WORD)
        for each in instances:
            word = evaluate(each, {}, lambda _, choices=choices: choices.choice(NUMBERS))
            assert evaluate(general, {}, lambda _, word=word: word) == word


def test_a_wide_sum_keeps_its_value_and_its_term_however_it_is_grouped():
    for seed in range(100):
        choices, sums = random.Random(seed), []
        names = choices.choices([*"abcd", choices.choice(NUMBERS)], k=4)
        given = {each: choices.choice(NUMBERS) << 32 | choices.choice(NUMBERS) for each in "abcd"}
        terms = NormalTerms()
        for _ in range(4):
            choices.shuffle(names)
            waiting = [(wide(terms, each), given.get(each, each)) for each in names]
            while len(waiting) > 1:
                (one, x), (other, y) = waiting.pop(choices.randrange(len(waiting))), waiting.pop()
                subtracts = seed % 2 and choices.random() < 0.4
                waiting.append((one - other, x - y) if subtracts else (one + other, x + y))
            ((total, wanted),) = waiting
            high = evaluate(total.words[1], {}, lambda v, g=given: g[v.data[0][0]] >> v.data[0][1])
            assert high == wanted >> 32 & WORD, seed
            sums.append(total.words[1])
        assert seed % 2 or not given.keys() >= set(names) or len(set(sums)) == 1, seed


@pytest.mark.parametrize("divisor", [3, 7, 10, 100, 1000, 40000])
def test_a_product_with_the_inverse_tests_a_remainder(divisor):
    twos = (divisor & -divisor).bit_length() - 1
    inverse, half = pow(divisor >> twos, -1, 1 << 32), SIGN // divisor
    cases = [(0, False), (2, False), (divisor - 1, False), (0, True)]
    for (remainder, is_signed), error in itertools.product(cases, (0, 1, -1)):
        terms = NormalTerms()
        x, by = terms.variable("x"), terms.constant(divisor)
        start = -half * divisor if is_signed else remainder
        count = (2 * half if is_signed else (WORD - remainder) // divisor) + 1 + error
        truth = ((x - start) * inverse).ror(twos).below(count)
        plain = (x - x.quotient(by, is_signed=is_signed) * by).equals(remainder)
        assert (truth is plain) == (not error), (remainder, is_signed)
        edges = (start + divisor * at + e for at in (-1, 0, count - 1, count) for e in (-1, 0, 1))
        for word in (each & WORD for each in edges):
            product = (word - start) * inverse & WORD
            wanted = (product >> twos | product << 32 - twos & WORD) < count
            assert evaluate(truth, {}, lambda _, word=word: word) == wanted


def wide(terms, name):
    if isinstance(name, int):
        return Integer.of(terms, name, 64)
    return Integer([terms.variable((name, at)) for at in (0, 32)], 64)


def by_seven(x):
    high = x.high_product(x.terms.constant(0x24924925), is_signed=False)
    return ((x - high >> 1) + high) >> 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda x, y: (x & 0xFF) + (y & 0xFF) & 0xFF, lambda x, y: x + y & 0xFF),
        (lambda x, y: (x & 0xFF) ^ (y & 0xFF), lambda x, y: (x ^ y) & 0xFF),
        (lambda x, y: (x >> 4 & 0xFF) << 2, lambda x, y: x >> 2 & 0x3FC),
        (lambda x, y: (x + y << 2) >> 2, lambda x, y: x + y & 0x3FFFFFFF),
        (lambda x, y: x & 0xFF | x & 0xFF00, lambda x, y: x.field(0, 16)),
        (lambda x, y: (x << 24).less(0), lambda x, y: x.bit(7)),
        (lambda x, y: x.less(5), lambda x, y: x.terms.constant(4).less(x).negated()),
        (lambda x, y: (x >> 8).is_zero(), lambda x, y: x.below(256)),
        (lambda x, y: x.signed_field(0, 8).equals(-1), lambda x, y: (x & 0xFF).equals(255)),
        (lambda x, y: (x - y).leading_zeros() >> 5, lambda x, y: x.equals(y)),
        (lambda x, y: x.less(y).choose(x, y), lambda x, y: y.less(x).choose(y, x)),
        (lambda x, y: y.is_zero().choose(x + 1, x), lambda x, y: x + y.is_zero()),
        (lambda x, y: (x ^ y) & x * y ^ y, lambda x, y: x & x * y | y & ~(x * y)),
        (
            lambda x, y: clamp(x, -128, 127, is_low_first=True),
            lambda x, y: clamp(x, -128, 127, is_low_first=False),
        ),
        (lambda x, y: by_seven(x), lambda x, y: x.quotient(x.terms.constant(7), is_signed=False)),
        (
            lambda x, y: x.high_product(x.terms.constant(0xCCCCCCCD), is_signed=False) >> 3,
            lambda x, y: x.quotient(x.terms.constant(10), is_signed=False),
        ),
    ],
)
def test_equal_values_get_one_term(one, other):
    terms = NormalTerms()
    x, y = terms.variable("x"), terms.variable("y")
    assert one(x, y) is other(x, y)


def test_wide_and_narrow_division_by_a_constant():
    terms, choices = Terms(), random.Random(0)
    for divisor in (3, 5, 6, 7, 10, 60, 100, 127, 255 << 7, 65537, WORD):
        for x in (0, divisor - 1, 2**64 - 1, WORD << 32, choices.getrandbits(64)):
            a, b = (Integer.of(terms, each, 64) for each in (x, divisor))
            words = [*a.quotient(b, is_signed=False).words, *a.remainder(b, is_signed=False).words]
            found = [evaluate(e, {}, lambda t, *all: t.data[0].compute(*all)) for e in words]
            assert found == [e >> at & WORD for e in divmod(x, divisor) for at in (0, 32)]
    for width, divisor in [*((8, e) for e in range(3, 128)), (16, 7), (16, 10), (16, 32767)]:
        half = 1 << width - 1
        edge = half - half % divisor
        for x in (0, -1, -half, half - 1, edge - 1, 1 - edge, -edge, -divisor, divisor - 1):
            a, b = (Integer.of(terms, each, width) for each in (x, divisor))
            assert a.quotient(b, is_signed=True).number == int(x / divisor) % (2 * half)
