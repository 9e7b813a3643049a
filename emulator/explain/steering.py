"""Small changes to inputs, chosen by what a run did with them."""

import dataclasses
from collections.abc import Callable
from functools import partial
from random import Random

from emulator.code.program import Program
from emulator.explain.operands import computation_at, floats_compared, tested_word
from emulator.run.inputs import Inputs, word_pool
from emulator.run.outcome import Access, Outcome, Probe
from isa.registers import FIRST_FLOAT_UNIT
from isa.terms import operators as op

EXTREMES = (0, 1, 2**31 - 1, 2**31, 2**32 - 1)
_RECENT = 12  # how many inputs back a value most likely came from

_Origin = tuple[int, Callable[[int], Inputs]]


class Mutator:
    def __init__(self, random: Random) -> None:
        self.random = random

    def steer(self, inputs: Inputs, program: Program, outcome: Outcome, probe: Probe) -> Inputs:
        """Change an input so that the step at this probe may decide otherwise."""
        random = self.random
        if (tested := tested_word(program, probe)) is not None:
            return self.replace(inputs, outcome, probe.events, tested, int(not tested))
        if compared := floats_compared(program, outcome, probe):
            for old, new in zip(*random.sample(compared, 2), strict=True):
                inputs = self.replace(inputs, outcome, probe.events, old, new, among_floats=True)
            return inputs
        found = computation_at(program, probe)
        if not found or not (variables := found.variables):
            return self.scramble(inputs, outcome, probe.events)
        term, word = found
        variable = variables[0] if random.random() < 0.7 else variables[-1]
        old, sum_ = word(variable), term.base
        if sum_ is variable or (sum_.operator is op.SUM and variable in sum_.arguments):
            is_taken_away = (
                sum_ is not variable and sum_.data[sum_.arguments.index(variable)] > op.SIGN
            )
            tie = old + word(term) if is_taken_away else old - word(term)
            choices = [tie, tie, tie, tie + 1, tie - 1, random.choice(EXTREMES)]
        else:
            others = [word(each) for each in term.arguments if each is not variable]
            mask = others[0] if others else term.data if isinstance(term.data, int) else 1
            choices = [old & ~mask, old | mask, old ^ 1 << random.randrange(32), 0, ~old]
        return self.replace(inputs, outcome, probe.events, old, random.choice(choices) % 2**32)

    def overlap(self, inputs: Inputs, outcome: Outcome) -> Inputs:
        """Move a pointer, so that an access meets a store."""
        random = self.random
        accesses = [
            (at, each) for at, each in enumerate(outcome.events) if isinstance(each, Access)
        ]
        stores = [index for index, (_, each) in enumerate(accesses) if each.is_store]
        if not stores:
            return inputs
        index = random.choice(stores)
        pair = [accesses[index], random.choice(accesses[max(0, index - 4) : index + 5])]
        (events, moved), (_, fixed) = random.sample(pair, 2)
        origins = self._origins(inputs, outcome, events)
        value, change = min(origins, key=lambda each: abs(each[0] - moved.address))
        return change((value + fixed.address - moved.address) % 2**32)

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

    def replace(
        self,
        inputs: Inputs,
        outcome: Outcome,
        events: int,
        old: int,
        new: int,
        *,
        among_floats: bool = False,
    ) -> Inputs:
        random = self.random
        origins = self._origins(inputs, outcome, events)
        if among_floats:
            arguments = reversed(range(FIRST_FLOAT_UNIT, FIRST_FLOAT_UNIT + 16))
            origins += [
                (inputs.initial_state[at], partial(inputs.with_word, at)) for at in arguments
            ]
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
            return dataclasses.replace(inputs, seed=random.getrandbits(30) + 1)
        origins = self._origins(inputs, outcome, events)
        value, change = random.choice(origins[-_RECENT:] if random.random() < 0.5 else origins)
        return change(
            random.choice((word, word, random.choice(EXTREMES), value ^ 1 << random.randrange(32)))
        )
