"""Does an instruction's meaning agree with what a processor makes of its bytes?

The meaning is executed once, on variables, and its terms are evaluated on each state. So this also
tests the normal forms of terms. An uninterpreted function is evaluated by running, from a state
that is otherwise zero, an instruction that gives just that function. Where there is none, the
result must at least stay the same when all that the term does not mention changes.
"""

from functools import cache
from random import Random

from bench.one_instruction import FPSCR_COMPARED, NAMES, State, Symbolic, byte_at, unicorn_for
from bench.samples import can_sample, sample_values
from emulator.encode import encoder
from isa.registers import STATUS_BITS
from isa.row import Flow
from isa.table import ROWS
from isa.terms.operators import APPLY, VARIABLE, WORD
from isa.terms.term import evaluate, subterms

_CORNERS = (0, 1, 2, 31, 32, 33, 127, 128, 255, 256, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFFFF, 0x80000000)
_CORNERS += (0x80008000, 0x7FFF7FFF, 0x80808080, 0x7F7F7F7F, 0x3F800000, 0x7F800000, 0x7FF00000)


def random_state(random):
    def word():
        kind, corner = random.random(), random.choice(_CORNERS)
        if kind < 0.5:
            return corner if kind < 0.35 else -corner & WORD
        return random.getrandbits(32) & (WORD if kind < 0.75 else ~7)

    words = {name: word() for name in NAMES}
    words |= {name: random.getrandbits(32) & bits for name, bits in STATUS_BITS.items()}
    words |= {flag: random.getrandbits(1) for flag in "NZCV"}
    words["fpscr_rm"] &= FPSCR_COMPARED
    words["fpscr_sticky"] *= random.getrandbits(1)
    return State(words, random.getrandbits(32))


@cache
def states():
    random = Random(0)
    return [random_state(random) for _ in range(1500)]


def code_for(row, values, sets_flags, is_thumb):
    text = row.text(values, sets_flags=sets_flags, for_assembler=True)
    request = text, row.size if is_thumb else 4
    return encoder.encode([request], is_thumb=is_thumb)[request]


def _is_opaque(term):
    return term.operator is APPLY and term.data[0] != "byte"


def _run_on_zeros(code, words):
    state = State(dict.fromkeys(NAMES, 0) | words, 0)
    return unicorn_for(False).run(code, state, is_thumb=True)


@cache
def _definitions():
    """For an uninterpreted function: code, the registers of its arguments, and of its result."""
    found = {}
    for row in ROWS.values():
        if not (row.syntax.startswith("v") and can_sample(row)) or row.loads or row.ordered:
            continue
        for seed in range(4):
            values = sample_values(row, Random(seed))
            if not isinstance(code := code_for(row, values, False, True), bytes):
                break
            if not _run_on_zeros(code, {}):
                break  # an assembler may know what unicorn does not, such as half precision
            cpu = Symbolic(row, values, known={"fpscr_sticky": 0})
            for name, term in cpu.written.items():
                arguments = [each.data[0] for each in term.arguments if each.operator is VARIABLE]
                if _is_opaque(term) and len(set(arguments)) == len(term.arguments):
                    found.setdefault(term.data, (code, arguments, name))
    return found


def _interpreted(term, arguments):
    code, names, result = _definitions()[term.data]
    return _run_on_zeros(code, dict(zip(names, arguments, strict=True))).words[result]


class Case:
    """One instruction, with its bytes and its terms."""

    def __init__(self, row, values, code, processor, **mode):
        self.row, self.code = row, code
        self.cpu = cpu = Symbolic(row, values, **mode)
        self.processor = processor or unicorn_for(cpu.is_big_endian, row.name.endswith("_M"))
        self.inputs = {}  # of each result that we cannot evaluate
        for name, term in cpu.written.items():
            parts = subterms([term], lambda _: True)
            if any(_is_opaque(each) and each.data not in _definitions() for each in parts):
                variables = (each for each in parts if each.operator is VARIABLE)
                self.inputs[name] = frozenset(each.data[0] for each in variables)

    def run(self, state):
        return self.processor.run(self.code, state, is_thumb=self.cpu.is_thumb)

    def differences(self, state, other):
        """None if it faults. `other` is any second state."""
        if not (seen := self.run(state)):
            return None
        cpu, known = self.cpu, {}

        def unknown(term, *arguments):
            name = term.data[0]
            if term.operator is APPLY:
                is_byte = name == "byte"
                return byte_at(state.seed, *arguments) if is_byte else _interpreted(term, arguments)
            # The world is taken to have answered whatever was seen.
            return seen.words[cpu.answered[name]] if name in cpu.answered else state.words[name]

        def word(term):
            return evaluate(term, known, unknown)

        expected = dict(state.words)
        reruns = {}
        for name, term in cpu.written.items():
            if inputs := self.inputs.get(name):
                words = other.words | {each: state.words[each] for each in inputs}
                reruns[inputs] = reruns.get(inputs) or self.run(State(words, other.seed))
                expected[name] = reruns[inputs].words[name] & term.ones
            else:
                expected[name] = word(term)
        expected["fpscr_rm"] &= FPSCR_COMPARED
        if self.row.flow is Flow.CALL:
            expected["lr"] = seen.words["lr"]
        found = [name for name, value in seen.words.items() if expected[name] != value]
        stored = {word(address): word(byte) for address, byte in cpu.stored}
        for address in stored.keys() | seen.stored.keys():
            old = byte_at(state.seed, address)
            found += ["memory"] * (stored.get(address, old) != seen.stored.get(address, old))
        return found + ["pc"] * (cpu.target is not None and word(cpu.target) ^ seen.pc > 3)
