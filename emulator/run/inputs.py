"""The state that a run starts from, and what the world does during it.

Whatever is not set explicitly comes from the seed: registers, memory, and what events do.
With the seed 0 all of that is zero.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from random import Random

from isa.conditions import members
from isa.registers import FIRST_STATUS_UNIT, unit_of, units

STACK = 0x7FF00000
RETURN_ADDRESS = 0x0000F00C
SP_WORD, LR_WORD, PC_WORD = 13, 14, 15
# A machine state is a list of words, one for each register unit, and then these two.
FLAGS_WORD, FPSCR_WORD = FIRST_STATUS_UNIT, FIRST_STATUS_UNIT + 1
STATE_WORDS = FIRST_STATUS_UNIT + 2

# For each part of those two: its word, its bits there, and how far up its own value lies.
_FIELDS = {
    "apsr_q": (FLAGS_WORD, 1 << 27, 27),
    "apsr_ge": (FLAGS_WORD, 0xF << 16, 16),
    "fpscr_nzcv": (FPSCR_WORD, 0xF0000000, 0),
    "fpscr_rm": (FPSCR_WORD, 0x07C80000, 0),
    "fpscr_sticky": (FPSCR_WORD, 0x0800009F, 0),
}

_POOL_SIZE = 4096
_FLOAT_COMPARISONS = (0b0110, 0b1000, 0b0010, 0b0011)  # the only flags that `vcmp` can leave
_EDGES = (0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0xFF, 0x100, 0xFFFF, 0x3F800000, 0x3FF00000)


def any_pointer(random: Random) -> int:
    return 0x10000000 + 8 * random.getrandbits(20)


@cache
def word_pool() -> list[int]:
    """Words of the kinds that programs hold: small numbers, edge cases, pointers, and noise."""
    random = Random(0)
    kinds = (
        lambda: random.randrange(4),
        lambda: random.randrange(64),
        lambda: random.choice(_EDGES) if random.random() < 0.7 else 2**32 - random.randint(1, 64),
        lambda: any_pointer(random),
        lambda: any_pointer(random),
        lambda: random.getrandbits(32),
        lambda: random.getrandbits(32),
    )
    return [kinds[int(random.random() * len(kinds))]() for _ in range(_POOL_SIZE + STATE_WORDS)]


def seeded_word(seed: int, key: int) -> int:
    if not seed:
        return 0
    mixed = (key + seed * 0x632BE5AB) * 0x9E3779B1 & 0xFFFFFFFF
    return word_pool()[(mixed ^ mixed >> 15) * 0x85EBCA6B >> 20 & _POOL_SIZE - 1]


def seeded_state(seed: int, salt: int) -> list[int]:
    if not seed:
        return [0] * STATE_WORDS
    pool = word_pool()
    mixed = (seed * 0x9E3779B97F4A7C15 + salt * 0xD1B54A32D192ED03) % 2**64
    mixed = (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 24
    first, second = mixed % _POOL_SIZE, (mixed >> 12) % _POOL_SIZE
    state = pool[first : first + 2] + pool[second : second + STATE_WORDS - 2]
    state[FLAGS_WORD] = (mixed >> 24 & 15) << 28
    state[FPSCR_WORD] = _FLOAT_COMPARISONS[mixed >> 28 & 3] << 28
    return state


def field_of(register: str) -> tuple[int, int, int]:
    """Of a one-word register. One that runs do not have gets no bits."""
    unit = unit_of(register)
    return (unit, 0xFFFFFFFF, 0) if unit < FLAGS_WORD else _FIELDS.get(register, (FLAGS_WORD, 0, 0))


def words_of(register: str) -> list[int]:
    return list(members(units(register)))


@dataclass(frozen=True)
class Inputs:
    seed: int = 0
    words: dict[int, int] = field(default_factory=dict)  # of the initial state, by index
    memory: dict[int, int] = field(default_factory=dict)  # bytes, by address
    results: dict[tuple[int, int], int] = field(default_factory=dict)  # by (call number, index)
    changes: dict[tuple[int, int], int] = field(default_factory=dict)  # bytes, by (event, address)
    answers: dict[tuple[int, int], int] = field(default_factory=dict)  # by (event, question)

    @cached_property
    def initial_state(self) -> Sequence[int]:
        state = seeded_state(self.seed, 0)
        state[SP_WORD], state[LR_WORD] = STACK, RETURN_ADDRESS
        for index, word in self.words.items():
            state[index] = word
        return array("I", state)

    def state_after_call(self, number: int) -> list[int]:
        """What the registers that a call changes will hold. Calls are numbered from 1."""
        state = seeded_state(self.seed, number)
        for (call, index), word in self.results.items():
            if call == number:
                state[index] = word
        return state

    def with_word(self, index: int, word: int) -> "Inputs":
        return replace(self, words=self.words | {index: word % 2**32})

    def with_result(self, call: int, index: int, word: int) -> "Inputs":
        return replace(self, results=self.results | {(call, index): word % 2**32})

    def with_memory(self, address: int, size: int, value: int, event: int = 0) -> "Inputs":
        """From the start, or as an event leaves it."""
        data = (value % 256**size).to_bytes(size, "little")
        changed = {(address + offset) % 2**32: byte for offset, byte in enumerate(data)}
        if not event:
            return replace(self, memory=self.memory | changed)
        return replace(self, changes=self.changes | {(event, at): e for at, e in changed.items()})


def random_inputs(random: Random) -> Inputs:
    """Often with another `sp`, and with arguments that point near each other."""
    words = {}
    if random.random() < 0.5:
        words[SP_WORD] = STACK + 8 * random.randrange(16)
    if random.random() < 0.3:
        pointer, spread = any_pointer(random), random.choice((1, 1, 4))
        words |= {
            at: pointer + 4 * random.randrange(spread) for at in random.choices(range(4), k=4)
        }
    return Inputs(random.getrandbits(40) + 1, words)
