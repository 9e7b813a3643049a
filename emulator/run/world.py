"""What a running function can see of the world: memory, and the answers to its events.

An event is a call, inline asm, a jump through a table, an ordered instruction or a volatile access.
They are numbered from 1. With a seed, each but the last two kinds changes all memory that the
world can reach, also what the function has just stored; and a volatile load that is repeated gets a
new answer. With the seed 0, the world does only what the inputs spell out.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache

from emulator.code.program import Program
from emulator.code.stack import DEEPEST
from emulator.encode import addresses
from emulator.run.inputs import SP_WORD, STACK, Inputs, seeded_word
from emulator.run.outcome import Access, Outcome
from emulator.run.stack import RunStack

_SALT_OF_A_VERSION, _SALT_OF_AN_ANSWER = 0x1234567, 0x2345679


@lru_cache(maxsize=2)  # the sides take turns
def _constants_of(program: Program) -> dict[int, int]:
    """The bytes of its pool, by address."""
    found: dict[int, int] = {}
    is_thumb, is_big_endian = program.is_thumb, program.function.target.is_big_endian
    for step in {each for each in program.steps if "c" in each.op.kinds}:
        base = step.place_of(step.op.kinds.index("c")).base
        data = addresses.constant_bytes(
            step.referent, is_thumb=is_thumb, is_big_endian=is_big_endian
        )
        found.update(enumerate(data, addresses.base_address(base, is_thumb=is_thumb)))
    return found


class World:
    def __init__(
        self, program: Program, inputs: Inputs, outcome: Outcome, original: Outcome | None
    ) -> None:
        """What the original has loaded as invariant is so, whatever this program says."""
        self.program, self.inputs, self.outcome = program, inputs, outcome
        self.events = 0  # that have ended
        self.is_ordered = self.is_invariant = False  # of the instruction that is running
        self._bytes = dict(inputs.memory)
        self._version = self._exchanges = 0
        self._stored: set[int] = set()
        self._volatile: set[int] = set()
        self._invariant = original.invariant if original else set()

    @cached_property
    def stack(self) -> RunStack:
        return RunStack(self.program, self.outcome.entry_sp)

    def _initial_word(self, address: int, version: int) -> int:
        """At an aligned address, so that accesses of all sizes agree."""
        target = self.program.function.target
        if address in addresses.GOT:
            return addresses.got_entry(address, is_big_endian=target.is_big_endian)
        if address in addresses.TABLES:
            data = (address + addresses.ENTRY_BIAS).to_bytes(4, target.byte_order)
            return int.from_bytes(data, "little")
        return seeded_word(self.inputs.seed, (address >> 2) + version * _SALT_OF_A_VERSION)

    def load(self, address: int, size: int) -> int:
        """The bytes there, the first lowest."""
        if self.is_invariant:
            self.outcome.invariant.add(address)
        # No event changes the stack, but for what the function has stored there.
        lasts = self.is_invariant or address in self._invariant or abs(address - STACK) <= DEEPEST
        first, version = address & ~3, 0 if lasts else self._version
        value = self._initial_word(first, version)
        if (address & 3) + size > 4:
            value |= self._initial_word(first + 4, version) << 32
        value = value >> 8 * (address & 3) & (1 << 8 * size) - 1
        known, is_in_the_got = self._bytes, first in addresses.GOT
        # No input may set these.
        if is_in_the_got or address in addresses.CONSTANTS or address in addresses.TABLES:
            stored = self._stored.intersection(range(address, address + size))
            pool = _constants_of(self.program)
            known = pool | {at: known[at] for at in stored} if stored else pool
        for index in range(size) if known else ():
            if (byte := known.get(address + index)) is not None:
                value = value & ~(0xFF << 8 * index) | byte << 8 * index
        if is_in_the_got:
            return value
        if self.is_ordered:
            value = self.answer(None if address in self._volatile else value, value) % 256**size
            self._volatile.add(address)
        self._note(False, address, size, value)
        return value

    def store(self, address: int, size: int, value: int) -> None:
        value &= (1 << 8 * size) - 1
        self._bytes.update(enumerate(value.to_bytes(size, "little"), address))
        self._stored.update(range(address, address + size))
        self._volatile.discard(address)
        self._exchanges += self.is_ordered
        self._note(True, address, size, value)

    def load_unaligned(self, address: int, size: int) -> int:
        """In the pieces that unicorn would ask for, so that a modelled step makes the same."""
        if not (excess := address % size):
            return self.load(address, size)
        low, high = (self.load((address - excess + by) % 2**32, size) for by in (0, size))
        return (low | high << 8 * size) >> 8 * excess & (1 << 8 * size) - 1

    def store_unaligned(self, address: int, size: int, value: int) -> None:
        if not address % size:
            self.store(address, size, value)
            return
        for index in range(size):
            self.store((address + index) % 2**32, 1, value >> 8 * index)

    def _note(self, is_store: bool, address: int, size: int, value: int) -> None:
        self.outcome.events.append(
            Access(is_store, address, size, value, self.is_ordered, self.is_invariant, self.events)
        )

    def answer(self, with_a_seed: int | None = None, without: int = 0) -> int:
        """To the next question or load of the event that is under way, unless the inputs say."""
        self._exchanges += 1
        key, seed = (self.events + 1, self._exchanges), self.inputs.seed
        if not seed:
            usual = without
        elif with_a_seed is None:
            usual = seeded_word(seed, (key[0] * 64 + key[1]) * _SALT_OF_AN_ANSWER)
        else:
            usual = with_a_seed
        word = self.inputs.answers.get(key, usual)
        if word != without:
            self.outcome.answers[key] = word
        return word

    def end_event(self, *, may_store: bool = True) -> None:
        self.events += 1
        self._exchanges = 0
        if may_store and self.inputs.changes:
            changes = self.inputs.changes.items()
            self._bytes.update((at, byte) for (event, at), byte in changes if event == self.events)

    def change_memory(self, state: list[int], pointers: Iterable[int]) -> None:
        """As a callee may. Of the frame it reaches what it is given, and all below `sp`."""
        self._version += 1
        if self.inputs.seed and self._stored:
            stack = self.stack
            reached = [each for each in map(stack.reached_through, pointers) if each]
            lost = [
                address
                for address in self._stored
                if not stack.is_own(address)
                or stack.is_below(address, state[SP_WORD])
                or any(address in each for each in reached)
            ]
            for address in lost:
                del self._bytes[address]
            self._stored.difference_update(lost)
