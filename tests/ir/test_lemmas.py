"""What the kernel for IR concludes of terms is true of their values."""

import random

import pytest

from emulator.kernel.memory import initial_contents
from emulator.kernel.selection.facts import RangeFacts
from emulator.kernel.selection.integers import Integers
from emulator.kernel.selection.lemmas import Lemmas
from emulator.kernel.selection.memory import IrTerms
from isa.terms.integer import Integer
from isa.terms.operators import APPLY, WORD
from isa.terms.term import evaluate, subterms
from tests.isa.test_normal_forms import NUMBERS, ONES, formulas


def state(seed):
    """Some formulas, and how to evaluate them on one input."""
    terms, choices = IrTerms(), random.Random(seed)
    given, known = [choices.choice((*NUMBERS, choices.getrandbits(32))) for _ in ONES], {}
    found = [each for each in formulas(terms, seed) if each.value is None]
    return found, lambda term: evaluate(term, known, lambda v: given[v.data[0]])


def facts_that_hold(found, value):
    truths = [each.equals(value(each)) for each in found[-4:]]
    truths += [each for each in found if each.ones == 1]
    return [(each, bool(value(each))) for each in truths if each.value is None]


def test_nothing_that_happens_is_ruled_out():
    """Each word has just one value here, so samples cannot answer in Z3's place."""
    for seed in range(25):
        found, value = state(seed)
        *facts, last = facts_that_hold(found, value)
        assert not Lemmas(400_000).rule_out([last], facts), seed


def test_whole_numbers_allow_what_the_words_are():
    for seed in range(40):
        found, value = state(seed)
        terms = subterms([each.equals(value(each)) for each in found], lambda _: True)
        places, integers = {each: at for at, each in enumerate(terms)}, Integers()
        for each in terms:
            integers.add(each.operator, each.data, [places[e] for e in each.arguments], each.ones)
        truths = [(places[each], bool(value(each))) for each in terms if each.ones == 1]
        assert not integers.rule_out(truths, 100_000)[0], seed


def test_a_product_of_128_bits_in_either_order():
    terms, lemmas = IrTerms(), Lemmas(10**7)
    a, b = (Integer([terms.variable((name, at)) for at in (0, 1)], 128) for name in "ab")
    one, other = (a * b).words[3], (b * a).words[3]
    assert one is not other
    assert lemmas.rule_out([(one.equals(other), False)])
    assert not lemmas.rule_out([(one.equals((b * (a + a.like(1))).words[3]), False)])


def test_only_what_is_equal_is_merged():
    for seed in range(12):
        (found, value), lemmas = state(seed), Lemmas(300_000)
        twin_of = lambda term, found=found, seed=seed: found[(term.number + seed) % len(found)]  # noqa: E731
        assert value(lemmas.merged(found[-1], twin_of)) == value(found[-1]), seed


def test_facts_keep_the_value_of_what_they_resolve():
    for seed in range(150):
        found, value = state(seed)
        facts = RangeFacts({}).assuming(*facts_that_hold(found, value)[seed % 5 :])
        assert [value(facts.resolve(each)) for each in found] == [*map(value, found)], seed


def test_a_lemma_uses_the_facts_and_the_order_of_factors():
    terms = IrTerms()
    x, y, z = map(terms.variable, "xyz")
    differ = (x * y).equals(y * z), False
    assert Lemmas(10**6).rule_out([differ], [(x.equals(z), True)])
    assert not Lemmas(10**6).rule_out([differ], [(x.equals(y), True)])
    quotients = x.quotient(y, is_signed=False).equals(y.quotient(z, is_signed=False)), False
    assert not Lemmas(10**6).rule_out([quotients], [(x.equals(z), True)])


@pytest.mark.parametrize("order", ["little", "big"])
def test_loads_of_any_widths_give_the_same_bytes(order):
    choices = random.Random(0)
    memory = choices.randbytes(16)

    def value(term, *arguments):
        if term.operator is not APPLY:
            return WORD - 3
        start = arguments[1] + 8 & WORD
        return int.from_bytes(memory[start : start + term.data[0][1]], order)

    for _ in range(40):
        terms = IrTerms()
        terms.is_big_endian = order == "big"
        for _ in range(6):
            offset, size = choices.randrange(-4, 6), choices.choice((1, 2, 4))
            word = initial_contents(terms.variable("memory"), terms.variable("p") + offset, size)
            wanted = int.from_bytes(memory[offset + 4 :][:size], order)
            assert evaluate(word, {}, value) == wanted
