"""Small changes to inputs, chosen by what a run did with them."""

from collections.abc import Callable
from functools import partial
from random import Random

from emulator.code.program import Program
from emulator.run.inputs import Inputs, word_pool
from emulator.run.outcome import Access, Outcome, Probe
from emulator.search.arithmetic import sources
from isa.registers import FIRST_FLOAT_UNIT

EXTREMES = (0, 1, 2**31 - 1, 2**31, 2**32 - 1)
_RECENT = 12  # how many inputs back a value most likely came from

_Origin = tuple[int, Callable[[int], Inputs]]


class Mutator:
    def __init__(self, random: Random) -> None:
        self.random = random

    def steer(self, inputs: Inputs, program: Program, outcome: Outcome, probe: Probe) -> Inputs:
        """Change an input so that the step at this probe may decide otherwise."""
        random = self.random
        found = sources(program, probe.position, probe.state)
        if not found or not found.values:
            return self.scramble(inputs, outcome, probe.events)
        values = found.shifted
        index = 0 if random.random() < 0.7 else len(values) - 1
        old, other = found.values[index], values[-1 - index] if len(values) > 1 else 0
        if found.mnemonic in ("cmn", "add"):
            other = -other
        choices = [other, other, other, other + 1, other - 1, random.choice(EXTREMES)]
        if found.mnemonic in ("tst", "and", "bic", "orr", "mov"):
            choices = [old & ~other, old | other, old ^ 1 << random.randrange(32), 0, ~old]
        return self.replace(inputs, outcome, probe.events, old, random.choice(choices) % 2**32)

    def _origins(self, inputs: Inputs, outcome: Outcome, events: int) -> list[_Origin]:
        """Each value that came from outside, the latest last, with a way to change it."""
        state = inputs.initial_state
        origins: list[_Origin] = [
            (state[index], partial(inputs.with_word, index)) for index in reversed(range(13))
        ]
        calls, stored = 0, set()
        for event in outcome.events[:events]:
            if not isinstance(event, Access):
                calls += 1
                origins.append(
                    (inputs.state_after_call(calls)[0], partial(inputs.with_result, calls, 0))
                )
            elif event.is_store:
                stored.add(event.address)
            elif event.address not in stored:
                origins.append(
                    (event.value, partial(inputs.with_memory, event.address, event.size))
                )
        return origins

    def replace(self, inputs: Inputs, outcome: Outcome, events: int, old: int, new: int) -> Inputs:
        random = self.random
        origins = self._origins(inputs, outcome, events)
        exact = [
            each
            for each in origins
            if each[0] in (old, old & 0xFF if old >> 8 == 0xFFFFFF else old)
        ]
        if exact and random.random() < 0.8:
            return (exact[-1] if random.random() < 0.6 else random.choice(exact))[1](new)
        value, change = origins[-1] if random.random() < 0.3 else random.choice(origins[-_RECENT:])
        return change(random.choice((value + new - old, value ^ old ^ new, new)))

    def scramble(self, inputs: Inputs, outcome: Outcome, events: int) -> Inputs:
        random = self.random
        word = random.choice(word_pool())
        if random.random() < 0.1:
            return inputs.with_word(FIRST_FLOAT_UNIT + random.randrange(8), word)
        if random.random() < 0.3:
            return Inputs(random.getrandbits(30) + 1, inputs.words, inputs.memory, inputs.results)
        origins = self._origins(inputs, outcome, events)
        value, change = random.choice(origins[-_RECENT:] if random.random() < 0.5 else origins)
        return change(
            random.choice((word, word, random.choice(EXTREMES), value ^ 1 << random.randrange(32)))
        )
