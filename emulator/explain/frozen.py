"""Runs IR that freezes poison. The result may be any value, so it is a variable.

What is computed from it becomes a number again where the solver shows that it can be no other.
"""

from collections.abc import Sequence
from itertools import count

from emulator.code.step import step_for
from emulator.kernel.selection.lemmas import Lemmas
from emulator.run.ir.concrete import UnusableInputError
from emulator.run.ir.interpreter import Interpreter
from isa.registers import SP
from isa.terms.term import Term, evaluate

_ALLOWANCE = 200_000  # for one word
_numbers = count()


class FreezingInterpreter(Interpreter):
    def frozen(self, word: Term, poison: Term) -> Term:
        if poison.value == 0:
            return word
        return self.terms.variable(("frozen", next(_numbers)))

    def _only_computes(self) -> bool:
        """Every step has one output for its poison."""
        step = step_for(self._instruction.op)
        has_effects = step.loads or step.stores or step.ordered or step.writes & SP
        return step.op.output_count > 1 and not has_effects

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        words = super().read(index, count)
        if words[0].value is None and not self._only_computes():
            raise UnusableInputError("it freezes poison, which may give any value")
        return words

    def write(self, index: int, words: Sequence[Term]) -> None:
        (word,) = words
        if word.value is None:
            number = self.terms.constant(evaluate(word, {}, lambda *_: 0))
            if Lemmas(_ALLOWANCE).rule_out([(word.equals(number), False)]):
                word = number
        super().write(index, [word])
