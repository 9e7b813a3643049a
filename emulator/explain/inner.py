"""States to start from inside a function. They must be ones that the proof cannot rule out."""

from collections.abc import Collection

from emulator.code.places import ENTRY_SP, Place
from emulator.encode.addresses import address_of
from emulator.explain.knowledge import Knowledge
from emulator.explain.models import field_at
from emulator.run.inputs import FLAGS_WORD, STACK, Inputs
from emulator.run.pair import Pair
from emulator.run.stack import RunStack
from isa.conditions import members
from isa.terms.operators import signed
from isa.terms.term import Term


class InnerStates:
    def __init__(self, pair: Pair, positions: Collection[int]) -> None:
        self.program = pair.before
        self.knowledge = Knowledge(pair.before, positions)

    def _word(self, term: Term) -> int | None:
        """If it is a constant or an address."""
        base = self.knowledge.product.addresses.bases.get(term.base)
        if base is None:
            return term.value
        place = Place(base, signed(term.offset))
        if ENTRY_SP in base.kind or "frame" in base.kind:
            return RunStack(self.program, STACK).address_of(place)
        return address_of(place, is_thumb=self.program.is_thumb)

    def fixed_inputs(self, position: int) -> Inputs | None:
        """What is always the same there. None if inputs cannot say that."""
        inputs = Inputs()
        for location, term in self.knowledge.fixed(position).items():
            if (word := self._word(term)) is None:
                continue
            if isinstance(location, tuple):
                return None
            if isinstance(location, Term):
                inputs = inputs.with_memory(self._word(location) or 0, 4, word)
            elif location < FLAGS_WORD:
                inputs = inputs.with_word(location, word)
        return inputs if self.knowledge.is_complete else None

    def allows(self, position: int, inputs: Inputs) -> bool:
        state, words = inputs.initial_state, {}
        for location in members(self.program.graph.live[position]):
            index, mask, shift = field_at(location)
            if mask and not self._is_untouched(position, location):
                words[location] = (state[index] & mask) >> shift
        return self.knowledge.allows(position, words)

    def _is_untouched(self, position: int, location: int) -> bool:
        term = self.knowledge.fixed(position).get(location)
        return term is not None and self._word(term) is not None and location < FLAGS_WORD
