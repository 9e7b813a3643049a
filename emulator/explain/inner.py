"""States to start from inside a function. They must be ones that the proof cannot rule out."""

from collections import Counter
from collections.abc import Collection, Hashable

from emulator.code.flow import FLAG_SHIFT
from emulator.code.places import ENTRY_SP, Place
from emulator.code.program import Program
from emulator.encode.addresses import address_of
from emulator.explain.invariants import Invariants
from emulator.explain.models import field_at, with_field
from emulator.kernel import relation as flags
from emulator.kernel.walk import Walk, Waypoint
from emulator.run.inputs import FLAGS_WORD, STACK, Inputs
from emulator.run.pair import Pair
from emulator.run.stack import RunStack
from isa.conditions import members
from isa.row import Flow
from isa.terms.operators import signed
from isa.terms.term import Term

_MEMORY = 2  # how many waypoints apart two comparisons are taken to bear on each other
_DECIDING = (Flow.NEXT, Flow.ZERO_BRANCH)


def _is_about_to_compute_flags(program: Program, waypoint: Waypoint) -> bool:
    position = waypoint.before
    computes = (
        program.steps[position].flags_written or not program.graph.live[position] >> FLAG_SHIFT
    )
    return bool(computes and flags.equal_values(waypoint.relation))


def _compares_again(pair: Pair, route: list[Waypoint], index: int) -> bool:
    """Whether what was just compared is about to be compared again."""
    steps, others = pair.before.steps, pair.after.steps
    compared = 0
    for each in route[max(0, index - _MEMORY) : index]:
        step = steps[each.before]
        compared = compared & ~step.writes | (
            step.reads & ~step.writes if step.flow in _DECIDING else 0
        )
    for each in route[index : index + _MEMORY]:
        if compared & (steps[each.before].reads | others[each.after].reads):
            return True
        compared &= pair.before.graph.live[each.before] & ~steps[each.before].writes
    return False


def _operations(program: Program) -> set[Hashable]:
    reached = (each for at, each in enumerate(program.steps) if program.graph.is_reached(at))
    return {each.key for each in reached if each.flow in (Flow.NEXT, Flow.CALL)}


def has_same_instructions(pair: Pair) -> bool:
    """As after if-conversion, when only their order and their conditions differ."""
    return _operations(pair.before) == _operations(pair.after)


def inner_starts(pair: Pair, walk: Walk, place: Waypoint) -> list[Waypoint]:
    """On the way to the place, each half as far from it as the last.

    There are none if the sides have other instructions, since a pass that replaces one may rely on
    anything that came before. Nor is there one where the original has taken a branch that the
    result has yet to take, or where a comparison is repeated.
    """
    if not has_same_instructions(pair):
        return []
    route: list[Waypoint] = [place]
    while previous := route[-1].previous:
        route.append(previous)
    route.reverse()
    partners = Counter(after for _, after in {e[:2] for e in (*walk.waypoints, *walk.divergences)})
    left = [
        each
        for index, each in enumerate(route[:-1])
        if _is_about_to_compute_flags(pair.before, each)
        and partners[each.after] <= 1
        and not _compares_again(pair, route, index)
    ]
    starts = []
    while left:
        left = left[len(left) // 2 :]
        starts.append(left.pop(0))
    return starts


class InnerStates:
    def __init__(self, pair: Pair, positions: Collection[int]) -> None:
        self.program = pair.before
        self.invariants = Invariants(pair.before, positions)

    def _word(self, term: Term) -> int | None:
        """If it is a constant or an address."""
        base = self.invariants.product.addresses.bases.get(term.base)
        if base is None:
            return term.value
        place = Place(base, signed(term.offset))
        if ENTRY_SP in base.kind or "frame" in base.kind:
            return RunStack(self.program, STACK).address_of(place)
        return address_of(place, is_thumb=self.program.is_thumb)

    def fixed_inputs(self, position: int) -> Inputs | None:
        """What is always the same there. None if inputs cannot say that."""
        inputs = Inputs()
        for location, term in self.invariants.fixed(position).items():
            if (word := self._word(term)) is None:
                continue
            if isinstance(location, tuple):
                return None
            if isinstance(location, Term):
                inputs = inputs.with_memory(self._word(location) or 0, 4, word)
            elif location < FLAGS_WORD:
                inputs = inputs.with_word(location, word)
        return inputs if self.invariants.is_complete else None

    def nearest(self, position: int, inputs: Inputs) -> Inputs | None:
        """These very inputs, if the function may have that state there."""
        state, fixed, words = inputs.initial_state, self.invariants.fixed(position), {}
        for location in members(self.program.graph.live[position]):
            index, mask, shift = field_at(location)
            term = fixed.get(location) if location < FLAGS_WORD else None
            if mask and (term is None or self._word(term) is None):
                words[location] = (state[index] & mask) >> shift
        if (allowed := self.invariants.nearest(position, words)) is None:
            return None
        for location, word in allowed.items() - words.items():
            index = field_at(location)[0]
            inputs = inputs.with_word(
                index, with_field(inputs.initial_state[index], location, word)
            )
        return inputs
