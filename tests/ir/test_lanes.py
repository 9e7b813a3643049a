"""The meanings that vector instructions have in a proof from IR are those of the hardware."""

import random
import subprocess
from functools import partial

import pytest

from bench import meanings
from emulator.code.ir.intrinsics import extreme
from emulator.code.ir.lanes import in_lanes
from isa.families import mve
from isa.families.mve import masks
from isa.terms.function import function_of
from isa.terms.integer import Integer
from isa.terms.normal.floats import NormalTerms
from isa.terms.table import Terms
from isa.terms.term import evaluate
from tests.ir.test_from_ir import selected, sides

EDGES = (0, 1, 0x7F, 0x80, 0xFF, 0xFF, 0xF9, 8, 16)


@pytest.mark.parametrize("step", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_neon_on_unicorn(step):
    rows = [row for each in meanings.every_row() if each.syntax and (row := in_lanes(each, 8))]
    ran, found = meanings.check(meanings.OURS, rows[::step], instance_count=1, state_count=3)
    assert found == []
    assert len(ran) >= 480 // step


def test_extremes_in_any_order():
    for seed in range(40):
        terms, choices, results = NormalTerms(), random.Random(seed), set()
        given = choices.choices(range(256), k=5)
        for predicate in ("ugt", "ult", "ugt", "sgt"):
            waiting = [(Integer([terms.variable(at)], 8), each) for at, each in enumerate(given)]
            while len(waiting) > 1:
                choices.shuffle(waiting)
                (a, x), (b, y) = waiting.pop(), waiting.pop()
                pick = min if predicate == "ult" else max
                wanted = pick(x, y, key=lambda e, p=predicate: e ^ 128 if p == "sgt" else e)
                waiting.append((extreme(predicate, a, b), wanted))
                assert evaluate(waiting[-1][0].word, {}, lambda v, g=given: g[v.data[0]]) == wanted
            results.add(waiting[0][0].word)
        assert len(results) == 3


VECTORISED = """
void f(unsigned char *restrict a, const unsigned char *b, const short *c, int n) {
#pragma clang loop vectorize_width(8)
  for (int i = 0; i < n; i++) {
    int sum = b[i] + a[i];
    a[i] = c[i] > sum ? sum : c[i] >> 3;
  }
}"""


@pytest.mark.parametrize(
    ("core", "right", "wrong"),
    [("a7", "VCGTs", "VCGTu"), ("m55", "MVE_VADDi", "MVE_VSUBi")],
)
def test_a_vectorised_loop(llvm, programs, core, right, wrong):
    programs("clang-22")
    flags = f"--target=arm-none-eabi -mcpu=cortex-{core} -mfloat-abi=hard -O2 -fno-unroll-loops"
    command = ["clang-22", *flags.split(), "-S", "-emit-llvm", "-xc", "-", "-o-"]
    text = selected(llvm("22").llc, subprocess.check_output(command, input=VECTORISED, text=True))
    assert right in text
    for each, is_right in ((text, True), (text.replace(right, wrong, 1), False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


class Cpu:
    def __init__(self, terms):
        self.terms = terms

    def register(self, _name):
        return self.terms.zero

    def set_register(self, _name, _word):
        pass


def results(row, terms, seed):
    """Its operands are variables, so that the normal forms are put to the test too."""
    choices, given = random.Random(seed), []

    def word(ones=0xFFFFFFFF):
        data = (choices.choice((*EDGES, choices.randrange(256))) for _ in range(4))
        given.append(int.from_bytes(bytes(data), "little"))
        return terms.variable(len(given) - 1, ones)

    def operand(field):
        if field.startswith("number"):
            if "CMP" in row.name:
                return choices.choice(
                    {"i": (0, 1), "u": (2, 8), "s": (10, 11, 12, 13)}[row.name[8]]
                )
            return choices.randint(*map(int, field[7:].split("..")))
        if field == "mask":
            return word(0xFFFF) if seed % 8 == 0 else terms.constant(0xFFFF)
        words = [word() for _ in range(4)]
        return {"v": words, "kept": partial(list, words)}.get(field, words[0])

    def unknown(term, *arguments):
        return function_of(term).compute(*arguments) if arguments else given[term.data[0]]

    found = row.meaning(Cpu(terms), *(operand(e) for e in row.signature.split() if "=" not in e))
    found = found if isinstance(found, list | tuple) else [found]
    words = [one for each in found for one in (each if isinstance(each, list) else [each])]
    return [evaluate(each, {}, unknown) for each in words]


def test_mve_against_the_meanings_that_qemu_has_checked():
    pairs = [(each, row) for each in mve.rows().values() if (row := in_lanes(each, 16))]
    assert len(pairs) >= 250
    for seed, (own, exact) in enumerate(pairs):
        assert results(exact, NormalTerms(), seed) == results(own, Terms(), seed), own.name


def test_masks_in_terms():
    choices = random.Random(0)
    for width in masks.WIDTHS:
        words = [choices.getrandbits(32) for _ in range(9)]
        found = []
        for terms in (Terms(), NormalTerms()):
            mask, *vectors = (terms.variable(at, 0xFFFFFFFF if at else 0xFFFF) for at in range(9))
            merged = masks.merged(masks.by_lanes(mask, width), vectors[:4], vectors[4:])
            found.append(
                [
                    evaluate(
                        e,
                        {},
                        lambda t, *a, w=words: function_of(t).compute(*a) if a else w[t.data[0]],
                    )
                    for e in merged
                ]
            )
        assert found[0] == found[1]
