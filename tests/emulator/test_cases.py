"""Claims that are settled by cases, against their values for all small words."""

from itertools import product
from random import Random

import pytest

from emulator.kernel.cases import Cases
from emulator.kernel.facts import Facts
from isa.terms.table import Terms
from isa.terms.term import evaluate

WORDS = (0, 1, 2, 0x80000000, 0xFFFFFFFF)


def follows(claim, truths):
    return Cases(allowance=10_000).follows(claim, truths)


def truth(random, names, depth):
    if depth and random.random() < 0.5:
        one, two = truth(random, names, depth - 1), truth(random, names, depth - 1)
        return random.choice((one & two, one | two, one ^ two, one.negated(), one.choose(two, one)))
    left, right = word(random, names, depth), word(random, names, depth)
    return random.choice((left.equals(right), left.below(right), left.less(right), left.bit(0)))


def word(random, names, depth):
    if not depth or random.random() < 0.5:
        return random.choice((*names, names[0].terms.constant(random.choice(WORDS))))
    one, two, test = (each(random, names, depth - 1) for each in (word, word, truth))
    return random.choice((one + two, one - two, one + test, test.choose(one, two), one & two))


def test_only_what_holds_follows():
    random, settled = Random(0), 0
    for _ in range(400):
        terms = Terms()
        names = [terms.variable(each) for each in "ab"]
        claim, *facts = (truth(random, names, 2) for _ in range(4))
        truths = [(each, random.random() < 0.5) for each in facts if each.value is None]
        if claim.value is None and follows(claim, truths):
            settled += 1
            for values in product(WORDS, repeat=2):
                words = dict(zip(names, values, strict=True))
                if all(evaluate(each, words, None) == holds for each, holds in truths):
                    assert evaluate(claim, words, None)
    assert settled > 20


def test_two_spellings_of_one_choice():
    terms = Terms()
    a, b = terms.variable("a"), terms.variable("b")
    first, second = a.is_zero(), b.below(a)
    assert follows((b + first).equals(first.choose(b + 1, b)), [])
    assert follows(first.choose(second, first) ^ (first & second) ^ 1, [])
    assert follows((a + 2).equals(2), [(first, True)])
    assert not follows((a + 2).equals(2), [(first, False)])


def test_nothing_follows_once_the_allowance_is_spent():
    a = Terms().variable("a")
    claim, truths = (a + 2).equals(2), [(a.is_zero(), True)]
    cases = Cases(allowance=1)
    assert [cases.follows(claim, truths) for _ in range(2)] == [True, False]


def test_a_bit_of_a_word_that_is_zero_is_clear():
    word = Terms().variable("word")
    decided = [Facts({}).assuming((word.equals(0), e)).decide(word & 1) for e in (True, False)]
    assert decided == [False, None]


@pytest.mark.parametrize("offset", range(-3, 4))
@pytest.mark.parametrize("factor", [0, 1, -1])
def test_a_bit_of_a_sum_that_is_equal_to_a_number_is_known(offset, factor):
    terms = Terms()
    word = terms.variable("one") + terms.variable("other") * factor
    for number in (1, 34, 35, -2):
        facts = [Facts({}).assuming((word.equals(number), each)) for each in (True, False)]
        decided = [each.decide(word + offset & 1) for each in facts]
        assert decided == [bool(number + offset & 1), None]
