"""Operands' words in a run. Virtual registers and MVE's predicate live outside the emulated CPU."""

from zlib import crc32

from backend.mir.instruction import Operation
from backend.mir.operands import DEF, UNDEF, Operand
from emulator.code import places
from emulator.code.lanes import WIDEST, lanes_of
from emulator.run.inputs import FLAGS_WORD, seeded_word, words_of
from emulator.run.outcome import Probe
from emulator.run.world import World
from isa.conditions import members
from isa.registers import CPSR

GARBAGE = 0x0BADF00D


class Registers:
    """`garbage` is what undefined registers hold. Without it, physical ones keep their words."""

    def __init__(self, world: World, garbage: int | None) -> None:
        self.values: dict[str, list[int]] = {}
        self.world, self.seed = world, world.inputs.seed
        self.garbage = GARBAGE if garbage is None else garbage
        self.spoils_physical_ones = garbage is not None

    def get(self, operand: Operand, state: list[int]) -> list[int]:
        name = str(operand.value)
        if operand.kind == "f":
            place = self.world.program.stack.place_of(places.place_of(operand, ""))
            return [self.world.stack.address_of(place)]
        if not _is_kept_here(operand):
            return physical_words(operand, state)
        if operand.flags & (UNDEF | DEF) == UNDEF:
            return [self.garbage] * WIDEST
        key = crc32(name.encode())
        whole = self.values.get(name) or [
            seeded_word(self.seed, key + 4 * n) for n in range(WIDEST)
        ]
        return whole[lanes_of(operand.sub_register).start :]

    def put(self, operand: Operand, words: list[int], state: list[int], lane: str = "") -> None:
        if not _is_kept_here(operand):
            for index, word in zip(_indices(operand), words, strict=False):
                state[index] = word
            return
        lane = lane or operand.sub_register
        whole = list(self.values.get(str(operand.value), ())) if lane else []
        whole += [self.garbage if lane else 0] * (WIDEST - len(whole))
        first = lanes_of(lane).start
        words = words[: len(lanes_of(lane))]
        whole[first : first + len(words)] = words
        self.values[str(operand.value)] = whole

    def move(self, op: Operation, state: list[int]) -> None:
        """Carry out a COPY, the PHIs of an edge, or another move of whole values."""
        result, sources = op.operands[0], op.operands[op.output_count :]
        if op.row.is_implicit_def:
            if result.kind == "v" or self.spoils_physical_ones:
                self.put(result, [self.garbage] * WIDEST, state)
        elif op.row.is_copy or op.row.is_phi:
            values = [self.get(each, state) for each in sources[: op.output_count]]
            for output, words in zip(op.operands, values, strict=False):
                self.put(output, words, state)
        else:
            inserts = op.row.inserts
            self.put(result, self.get(sources[0], state) if inserts else [], state)
            for source, lane in zip(sources[inserts::2], sources[inserts + 1 :: 2], strict=False):
                self.put(result, self.get(source, state), state, str(lane.value))

    def borrow(self, borrowed: tuple[tuple[str, Operand], ...], state: list[int]) -> None:
        """Load scratch registers: outputs first, so that a tied input overrules its output."""
        for scratch, operand in sorted(borrowed, key=lambda pair: not pair[1].flags & DEF):
            for index, word in zip(words_of(scratch), self.get(operand, state), strict=False):
                state[index] = word

    def give_back(
        self, borrowed: tuple[tuple[str, Operand], ...], state: list[int], saved: list[int]
    ) -> None:
        for scratch, operand in borrowed:
            if operand.flags & DEF:
                self.put(operand, [state[index] for index in words_of(scratch)], state)
        for scratch, _ in borrowed:
            for index in words_of(scratch):
                state[index] = saved[index]


def _is_kept_here(operand: Operand) -> bool:
    return operand.kind == "v" or operand.value == "vpr"


def physical_words(operand: Operand, state: list[int]) -> list[int]:
    return [state[index] for index in _indices(operand)]


def operand_words(probe: Probe, operand: Operand) -> list[int]:
    return probe.others.get(operand) or physical_words(operand, probe.state)


def _indices(operand: Operand) -> list[int]:
    if operand.units == CPSR:
        return [FLAGS_WORD]
    return [unit for unit in members(operand.units) if unit < FLAGS_WORD]
