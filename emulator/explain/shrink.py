"""Make a witness small: few inputs that are not zero, and friendly values for those."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from emulator.code.program import Program
from emulator.run.inputs import FLAGS_WORD, FPSCR_WORD, LR_WORD, PC_WORD, SP_WORD, Inputs
from emulator.run.outcome import End, Outcome
from isa.conditions import members

_BUDGET = 60_000  # in events, as for the search
_COST_OF_A_TRY = 150
_MOST_LOADS = 8
_NUDGES = (0, 0x100, 0x200, 0x400, 0x800)  # other seeded memory lies behind another pointer
_NULL_PAGE = 0x1000

# Runs the inputs. Returns the runs' outcomes if they are still a witness, and otherwise none.
Replay = Callable[[Inputs], list[Outcome]]


def _null_pointers(outcomes: list[Outcome]) -> int:
    addresses = [each.address for run in outcomes for each in run.accesses]
    addresses += [run.address for run in outcomes if run.end is End.JUMP]
    return sum(not _NULL_PAGE <= address < 2**32 - _NULL_PAGE for address in addresses)


def _group(part: str, key: Any) -> Hashable:
    """The bytes of a word are dropped together."""
    return key & ~3 if part == "memory" else (key[0], key[1] & ~3) if part == "changes" else key


def _as_loaded(outcomes: list[Outcome]) -> tuple[dict[int, int], dict[tuple[int, int], int]]:
    """The first memory, and the changes by events, that give these runs what they loaded."""
    memory: dict[int, int] = {}
    changes: dict[tuple[int, int], int] = {}
    for outcome in outcomes:
        known: dict[int, int] = {}
        for access in outcome.accesses:
            is_answered = access.is_ordered and (access.after_event + 1, 1) in outcome.answers
            for address, byte in access.bytes_by_address():
                if not access.is_store:
                    expected = known.get(address, memory.setdefault(address, byte))
                    if is_answered:
                        continue
                    if byte != expected:
                        changes.setdefault((access.after_event, address), byte)
                known[address] = byte
    return memory, changes


class _Shrinker:
    def __init__(self, inputs: Inputs, replay: Replay) -> None:
        self.best, self.replay = inputs, replay
        self.outcomes = replay(inputs)
        self.budget = _BUDGET

    def accepts(self, candidate: Inputs) -> bool:
        if self.budget <= 0 or candidate == self.best:
            return False
        outcomes = self.replay(candidate)
        self.budget -= _COST_OF_A_TRY + sum(len(each.events) for each in outcomes or self.outcomes)
        # A witness that uses a null pointer would crash on real hardware before showing anything.
        if not outcomes or _null_pointers(outcomes) > _null_pointers(self.outcomes):
            return False
        self.best, self.outcomes = candidate, outcomes
        return True

    def simplify_registers(self, indices: list[int]) -> None:
        for index in indices:
            for offset in _NUDGES if _null_pointers(self.outcomes) else ():
                if self.accepts(self.best.with_word(index, _NULL_PAGE * (index + 1) + offset)):
                    break
        for index in indices:
            now = self.best.initial_state[index]
            for word in (0, 1, _NULL_PAGE * (index + 1), 2**32 - 1, 2, now & 0xFF):
                if word == now or self.accepts(self.best.with_word(index, word)):
                    break

    def spell_out(self, program: Program, indices: list[int]) -> None:
        """Name everything that the runs took from the seed, so that the seed can go."""
        inputs = self.best
        state = inputs.initial_state
        results: dict[tuple[int, int], int] = {}
        calls = [each for outcome in self.outcomes[:1] for each in outcome.calls]
        for number, call in enumerate(calls, 1):
            op, after = program.steps[call.position].op, inputs.state_after_call(number)
            kept = [index for index in members(op.defs & ~op.dead | 1) if index < FLAGS_WORD]
            results |= {(number, index): after[index] for index in kept if index != SP_WORD}
        words = {index: state[index] for index in (*indices, FLAGS_WORD, FPSCR_WORD)}
        words |= {at: word for at, word in inputs.words.items() if at in (SP_WORD, LR_WORD)}
        memory, changes = _as_loaded(self.outcomes)
        self.accepts(Inputs(0, words, memory, results, changes, self.outcomes[0].answers))

    def drop(self, part: str) -> None:
        """Delete the settings in one field of the inputs, in ever smaller groups."""
        groups = list(dict.fromkeys(_group(part, key) for key in getattr(self.best, part)))
        pending = [groups] if groups else []
        while pending:
            chosen = pending.pop()
            gone, settings = set(chosen), getattr(self.best, part).items()
            kept: Any = {at: each for at, each in settings if _group(part, at) not in gone}
            if not self.accepts(replace(self.best, **{part: kept})) and len(chosen) > 1:
                pending += [chosen[len(chosen) // 2 :], chosen[: len(chosen) // 2]]

    def simplify_loads(self) -> None:
        """In order, while the seed still fills in whatever a changed pointer then leads to."""
        for index in range(_MOST_LOADS):
            accesses = (each for outcome in self.outcomes for each in outcome.accesses)
            loads = list({each.address: each for each in accesses if not each.is_store}.values())
            if index >= len(loads):
                return
            load = loads[index]
            pointers = [0x10000 * (index + 1) + offset for offset in _NUDGES if load.size == 4]
            for word in (0, 1, *pointers):
                if word == load.value or self.accepts(
                    self.best.with_memory(load.address, load.size, word)
                ):
                    break

    def simplify_results(self) -> None:
        for call, index in list(self.best.results):
            self.accepts(self.best.with_result(call, index, 1))
        for event, address in {(event, at & ~3) for event, at in self.best.changes}:
            self.accepts(self.best.with_memory(address, 4, 1, event))


def shrink(
    inputs: Inputs, replay: Replay, programs: tuple[Program, Program], start: tuple[int, int]
) -> Inputs:
    live = programs[0].graph.live[start[0]] | programs[1].graph.live[start[1]]
    indices = [
        each
        for each in members(live)
        if each < FLAGS_WORD and each not in (SP_WORD, LR_WORD, PC_WORD)
    ]
    shrinker = _Shrinker(inputs, replay)
    may_change_registers = start == (0, 0)  # at an inner start, not every state is possible
    if may_change_registers:
        shrinker.simplify_registers([index for index in indices if index < SP_WORD])
    shrinker.simplify_loads()
    shrinker.spell_out(programs[0], indices)
    if may_change_registers:
        shrinker.drop("words")
    for part in ("results", "memory", "changes", "answers"):
        shrinker.drop(part)
    shrinker.simplify_results()
    return shrinker.best


def shrink_spelled_out(inputs: Inputs, replay: Replay) -> Inputs:
    """Of inputs that name what their run took, as those of a run of IR do."""
    shrinker = _Shrinker(inputs, replay)
    shrinker.accepts(replace(inputs, seed=0))
    for part in ("memory", "words", "results"):
        shrinker.drop(part)
    shrinker.simplify_registers(list(shrinker.best.words))
    return shrinker.best
