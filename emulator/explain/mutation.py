"""Small changes to inputs, chosen by what a run did with them."""

from dataclasses import replace
from random import Random

from emulator.explain.operands import computation_at, floats_compared
from emulator.explain.taint import Loaded, Trail
from emulator.run.inputs import Inputs, any_pointer, word_pool
from emulator.run.virtual import operand_words
from isa.conditions import AL
from isa.row import Flow
from isa.terms import operators as op

_EXTREMES = (0, 1, 2**31 - 1, 2**31, 2**32 - 1)
_RECENT = 12  # how many inputs back a value most likely came from
_NULL_PAGE = 0x10000


class Mutator:
    """`index` is always that of a probe in the trail."""

    def __init__(self, random: Random) -> None:
        self.random = random

    def steer(self, trail: Trail, index: int) -> Inputs:
        """Change an input so that this step may decide otherwise."""
        random, sources = self.random, trail.sources[index]
        if not sources:
            return self.scramble(trail, index)
        numbers = sources & ~trail.pointers
        if numbers.bit_count() > 1 and random.random() < 0.25:
            return self._simplified(trail, numbers)
        index = self._comparison_behind(trail, index)
        inputs, sources = trail.inputs, trail.sources[index]
        for old, new in self._wishes(trail, index):
            inputs = self._replace(inputs, trail, sources, old, new % 2**32)
        return self.scramble(trail, index) if inputs is trail.inputs else inputs

    def _simplified(self, trail: Trail, numbers: int) -> Inputs:
        """Few bits, at the bottom or the top, make products small and loops short."""
        inputs, random = trail.inputs, self.random
        shift, most = random.choice(((0, 2), (0, 3), (0, 8), (29, 8)))
        for origin in trail.among(numbers):
            if random.random() < 0.8:
                inputs = origin.set_in(inputs, random.randrange(most) << shift)
        return inputs

    def _comparison_behind(self, trail: Trail, index: int) -> int:
        """At times an earlier step, since what is compared may be the outcome of a comparison."""
        steps, sources = trail.program.steps, trail.sources[index]
        step = steps[trail.probes[index].position]
        if step.condition != AL:
            earlier = reversed(range(index))
            index = next(
                (n for n in earlier if steps[trail.probes[n].position].flags_written), index
            )
        if self.random.random() < (0.5 if step.op.refers and step.condition == AL else 0.15):
            feeding = [
                n for n in range(max(0, index - _RECENT), index) if trail.sources[n] & sources
            ]
            return self.random.choice(feeding[-4:] or [index])
        return index

    def _wishes(self, trail: Trail, index: int) -> list[tuple[int, int]]:
        """Words that the step works on, each with one that might change its outcome."""
        random, program, probe = self.random, trail.program, trail.probes[index]
        step = program.steps[probe.position]
        if step.flow is Flow.ZERO_BRANCH:
            tested, (bound, _) = operand_words(probe, step.explicit[0])[0], step.bound
            above = random.choice((bound + 1, any_pointer(random)))
            return [(tested, bound if tested > bound else above)]
        if step.flow is Flow.TABLE:
            entry = random.randrange(len(program.targets[probe.position]))
            return [(each.value, entry) for each in trail.among(trail.sources[index])][-1:]
        if compared := floats_compared(program, trail.outcome, probe):
            return list(zip(*random.sample(compared, 2), strict=True))
        found = computation_at(program, probe)
        if not found or not (variables := found.variables):
            return []
        term, word = found
        variable = random.choice(variables)
        old, sum_ = word(variable), term.base
        if sum_ is variable or (sum_.operator is op.SUM and variable in sum_.arguments):
            is_taken_away = (
                sum_ is not variable and sum_.data[sum_.arguments.index(variable)] > op.SIGN
            )
            tie = old + word(term) if is_taken_away else old - word(term)
            choices = [tie + 1, tie - 1, tie + random.randint(-16, 16), random.choice(_EXTREMES)]
            choices += [any_pointer(random)] if tie == old else [tie, tie, tie]
        else:
            others = [word(each) for each in term.arguments if each is not variable]
            mask = others[0] if others else term.data if isinstance(term.data, int) else 1
            choices = [old & ~mask, old | mask, old ^ 1 << random.randrange(32), 0, ~old]
            if term.ones == 1:
                choices += [mask, mask + 1, mask - 1]
        return [(old, random.choice(choices))]

    def _replace(self, inputs: Inputs, trail: Trail, sources: int, old: int, new: int) -> Inputs:
        """So that a word that came from these sources may become another."""
        random, origins = self.random, list(trail.among(sources))
        exact = [each for each in origins if each.value == old % 256**each.size]
        if exact and random.random() < 0.85:
            return random.choice(exact).set_in(inputs, new)
        if not origins:
            return inputs
        origin = random.choice(origins[-_RECENT:])
        value, step = origin.value, op.signed((new - old) % 2**32)
        shift = random.choice((1, 2, 3, 8, 16, 24))
        scaled = random.choice((step >> shift, step << shift))
        choices = (value + step, value + step, value - step, value + scaled, value ^ old ^ new, new)
        return origin.set_in(inputs, random.choice(choices) % 2**32)

    def to_extremes(self, trail: Trail, index: int) -> Inputs:
        """Inputs that push this step's operands to extreme values."""
        inputs, found = trail.inputs, computation_at(trail.program, trail.probes[index])
        for old in map(found.word, found.variables) if found else ():
            new = self.random.choice(_EXTREMES)
            inputs = self._replace(inputs, trail, trail.sources[index], old, new)
        return inputs

    def separate(self, trail: Trail) -> Inputs:
        """Align the pointers, and give places of their own to some that are null or another's.

        What the run found behind a pointer moves with it.
        """
        inputs, taken, moves = trail.inputs, set(), {}
        for index, origin in enumerate(trail.origins):
            value = origin.value
            if trail.pointers >> index & 1:
                is_astray = not _NULL_PAGE <= value < 2**32 - _NULL_PAGE or value >> 8 in taken
                value = (
                    any_pointer(self.random)
                    if is_astray and self.random.random() < 0.8
                    else value & ~3
                )
                moves[index] = value - origin.value
                taken.add(value >> 8)
            if isinstance(origin, Loaded) and origin.pointer is not None and moves[origin.pointer]:
                moved = replace(origin, address=(origin.address + moves[origin.pointer]) % 2**32)
                inputs = moved.set_in(inputs, value)
            elif value != origin.value:
                inputs = origin.set_in(inputs, value)
        return inputs

    def overlap(self, trail: Trail) -> Inputs:
        """Move a pointer, so that an access meets a store."""
        random = self.random
        accesses = trail.outcome.accesses
        stores = [index for index, each in enumerate(accesses) if each.is_store]
        if not (stores and trail.pointers):
            return trail.inputs
        index = random.choice(stores)
        near = random.choice(accesses[max(0, index - 4) : index + 5])
        moved, fixed = (each.address for each in random.sample([accesses[index], near], 2))
        pointer = min(trail.among(trail.pointers), key=lambda e: abs(e.value - moved))
        return pointer.set_in(trail.inputs, (pointer.value + fixed - moved) % 2**32)

    def scramble(self, trail: Trail, index: int) -> Inputs:
        """Change an input that this step or one shortly before it has used."""
        random, inputs, sources = self.random, trail.inputs, 0
        for each in trail.sources[max(0, index - random.choice((4, 16, 200))) : index + 1]:
            sources |= each
        origins = list(trail.among(sources))
        if not origins or random.random() < 0.2:
            return replace(inputs, seed=random.getrandbits(30) + 1)
        for origin in random.choices(origins, k=random.randint(1, 2)):
            word, flipped = random.choice(word_pool()), origin.value ^ 1 << random.randrange(32)
            inputs = origin.set_in(
                inputs, random.choice((word, word, random.choice(_EXTREMES), flipped))
            )
        return inputs
