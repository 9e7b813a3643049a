"""What an integer instruction is about to compute, going by its meaning and a probe."""

from typing import NamedTuple

from emulator.code.program import Program
from emulator.run.evaluation import Evaluation, UninterpretedError
from emulator.run.outcome import Outcome, Probe
from emulator.run.virtual import operand_words
from isa.conditions import Z
from isa.registers import FPSCR_FLAGS
from isa.row import NEXT
from isa.terms import operators as op
from isa.terms.term import Term, subterms

POISON_FLAGS = frozenset("nsw nuw nusw exact disjoint nneg samesign inbounds nnan ninf".split())


class Computation(NamedTuple):
    term: Term  # its result; for a comparison, what it tests for zero
    word: Evaluation

    @property
    def variables(self) -> list[Term]:
        found = subterms([self.term], lambda each: each.value is None)
        return [each for each in found if each.operator is op.VARIABLE]


def computation_at(program: Program, probe: Probe) -> Computation | None:
    """None unless the result is an exact function of registers."""
    step = program.steps[probe.position]
    if step.flow is not NEXT or not step.op.row.has_meaning:
        return None
    word = Evaluation(program, probe.position, probe.state, lambda e: operand_words(probe, e))
    terms = [each[0] for each in word.trace.results.values()]
    if not terms and (zero := word.trace.flags.get(Z)) is not None and zero.operator is op.IS_ZERO:
        terms = [zero.arguments[0]]
    try:
        return next((Computation(each, word) for each in terms if word(each) >= 0), None)
    except UninterpretedError:
        return None


def floats_compared(program: Program, outcome: Outcome, probe: Probe) -> list[list[int]]:
    """The words of both operands, if this step takes the flags of a floating-point comparison."""
    if not program.steps[probe.position].reads & FPSCR_FLAGS:
        return []
    for each in reversed(outcome.probes[: outcome.probes.index(probe)]):
        if (step := program.steps[each.position]).writes & FPSCR_FLAGS and step.inputs:
            first, *others = (operand_words(each, one)[:2] for one in step.inputs)
            return [first, others[0] if others else [0] * len(first)]
    return []


def _unbounded(term: Term, word: Evaluation, *, is_signed: bool, subtracts: bool) -> int:
    """The value that sums and products would have, if they did not wrap."""
    parts = [
        _unbounded(each, word, is_signed=is_signed, subtracts=subtracts) for each in term.arguments
    ]
    if term.operator is op.OFFSET:
        offset: int = op.signed(term.data) if is_signed else term.data - (2**32 if subtracts else 0)
        return parts[0] + offset
    if term.operator is op.SUM:
        factors = (each - 2**32 if each > op.SIGN else each for each in term.data)
        return sum(factor * part for factor, part in zip(factors, parts, strict=True))
    if term.operator is op.PRODUCT:
        return parts[0] * parts[1]
    return op.signed(word(term)) if is_signed else word(term)


def breaks_promise(flag: str, found: Computation) -> bool:
    """Whether an instruction with this flag yields poison here."""
    term, word = found
    if flag == "disjoint":
        parts = [
            *map(word, term.arguments),
            *([term.data] if term.operator in (op.OR, op.OFFSET) else []),
        ]
        return (
            term.operator in (op.OR, op.SUM, op.OFFSET)
            and bool(parts[0] & parts[-1])
            and len(parts) > 1
        )
    if flag == "exact":
        shifts = term.operator in (op.LSR, op.ASR)
        return shifts and bool(word(term.arguments[0]) % 2 ** min(word(term.arguments[1]), 32))
    if flag not in ("nsw", "nuw"):
        return False
    subtracts = "SUB" in word.step.op.opcode
    exact = _unbounded(term, word, is_signed=flag == "nsw", subtracts=subtracts)
    return exact != (op.signed(word(term)) if flag == "nsw" else word(term))
