"""Many runs from random states at the entry.

A function that is plain integer code without loops is screened by a loop inside the guest, which
is far faster than starting each run from Python. An MMU maps the whole address space onto one
window of seeded memory, so wild pointers cost nothing. Each side works through the same states and
writes out a digest of its registers at the exit (stores are what unicorn is slowest at); then the
digests and the windows are compared. A batch that differs in any way is run again the ordinary way,
and judged there. The screen does not see loads.

It finds what differs on one input in 10,000, behind products that the solver cannot see through.
"""

import ctypes
from array import array
from collections.abc import Iterator
from math import inf
from random import Random
from zlib import crc32

from unicorn import UC_PROT_READ, UC_PROT_WRITE

from emulator.code.program import Program
from emulator.encode import encoder
from emulator.encode.assembler import Trap, assemble
from emulator.run.cpu import OK, Cpu
from emulator.run.inputs import FLAGS_WORD, RETURN_ADDRESS, STACK, Inputs, random_inputs, word_pool
from emulator.run.pair import ENTRY, Pair
from isa.conditions import NE
from isa.registers import CORE, CORE_UNITS, FIRST_FLOAT_UNIT, PC, names_of
from isa.row import EXITS, Flow

_BATCH = 12288
_FEWEST_WORTH_SCREENING = 4096
_SECTION = 1 << 20
_MULTIPLIER = 0x9E3779B1  # odd, so that a difference in one register always shows in the digest

# Physical addresses. The harness's section is also mapped at its own address.
_WINDOW, _PAGE_TABLE, _HARNESS = 0, _SECTION, 0xB3000000
_CODE_SIZE = 0x10000
_FUNCTION, _STATES, _DIGESTS = _HARNESS + 0x100, _HARNESS + _CODE_SIZE, _HARNESS + 2 * _CODE_SIZE

# The harness keeps its state in floating-point registers, which the function leaves alone: s0 walks
# the digests up to s5, and s1 the states, which overlap. s2 and s3 hold the initial sp and lr.
_ENTER = """
    vmov r0, r1, d0
    ldr r2, [r1, #52]
    lsl r2, r2, #28
    msr apsr_nzcvq, r2
    vmov r2, lr, d1
    mov sp, r2
    ldm r1, {r0-r12}
    ldr pc, [pc, #-4]
"""
# In place of an exit. r12 starts the digest, and s4 holds the address to go on at.
_LEAVE = """
    vmov d4, r12, lr
    movw r12, #{}
    vmov lr, s4
    bx lr
"""
_DIGEST_OF = {name: f"mla r12, r12, lr, {name}" for name in CORE[:12]} | {
    name: f"{fetch}\nmla r12, r12, lr, r0"
    for name, fetch in (("r12", "vmov r0, s8"), ("sp", "mov r0, sp"), ("lr", "vmov r0, s9"))
}
_COUNT = """
    vmov r0, r1, d0
    str r12, [r0], #4
    add r1, r1, #4
    vmov d0, r0, r1
    vmov r2, s5
    cmp r0, r2
"""


def _can_screen(program: Program) -> bool:
    steps = program.steps[: program.missing - 1]
    if program.function.target.is_big_endian or len(steps) * 48 > _CODE_SIZE - 0x100:
        return False
    traps = assemble(program).traps.values()
    unlowered = {at for kind, at in traps if kind not in (Trap.LEAVING, Trap.HALT)}
    return (
        bool(steps)
        and not (program.graph.loop_heads or program.awaits_prologue)
        and steps[-1].op.is_barrier
        and all(
            (step.flow in EXITS or step.flow in (Flow.NEXT, Flow.BRANCH, Flow.ZERO_BRANCH))
            and not ((step.reads if step.flow not in EXITS else 0) | step.writes) & ~CORE_UNITS
            and not (
                step.ordered or program.is_volatile(position) or step.op.row.flow is not step.flow
            )
            and position not in unlowered
            for position, step in enumerate(steps)
        )
    )


def can_screen(pair: Pair) -> bool:
    return _can_screen(pair.before) and _can_screen(pair.after)


def _encoded(text: str, *, is_thumb: bool = False) -> bytes:
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    requests = [(line, 2 if is_thumb and line.startswith("bx") else 4) for line in lines]
    known = encoder.encode(requests, is_thumb=is_thumb)
    pieces = [known[each] for each in requests]
    return b"".join(each for each in pieces if isinstance(each, bytes))


def _visible_registers(program: Program) -> list[str]:
    """The exit itself is not executed, so what it reads counts, and what it writes does not."""
    units = 0
    for position, step in enumerate(program.steps):
        if step.flow in EXITS:
            units |= program.seen_at(position) & ~step.writes | step.reads
    return names_of(units & CORE_UNITS & ~PC)


class _Screen:
    """One side, in a guest of its own."""

    def __init__(self, program: Program, visible: list[str]) -> None:
        def leave(position: int) -> bytes:
            identity = crc32(repr(program.steps[position].key).encode()) & 0xFFFF
            return _encoded(_LEAVE.format(identity), is_thumb=program.is_thumb)

        self.cpu = Cpu()
        engine = self.cpu.engine
        self.window = ctypes.create_string_buffer(_SECTION)
        self.tables = ctypes.create_string_buffer(_SECTION - _CODE_SIZE)
        writable = UC_PROT_READ | UC_PROT_WRITE
        engine.mem_map_ptr(_WINDOW, _SECTION, writable, ctypes.addressof(self.window))
        engine.mem_map_ptr(_STATES, len(self.tables), writable, ctypes.addressof(self.tables))

        loop = _encoded(_ENTER) + (_FUNCTION | program.is_thumb).to_bytes(4, "little")
        self.after_the_function = _HARNESS + len(loop)
        loop += _encoded("\n".join(["vmov lr, s6", *map(_DIGEST_OF.__getitem__, visible), _COUNT]))
        loop += encoder.arm_branch(-len(loop), NE)
        self.end = _HARNESS + len(loop)
        self.cpu.map_code(_HARNESS, _CODE_SIZE)
        self.cpu.write_code(_HARNESS, loop)
        self.cpu.write_code(_FUNCTION, assemble(program, instead_of_exit=leave).code)

        full_access_section = 0xC02
        sections = [_WINDOW | full_access_section] * (2**32 // _SECTION)
        sections[_HARNESS // _SECTION] = _HARNESS | full_access_section
        engine.mem_map(_PAGE_TABLE, 4 * len(sections))
        engine.mem_write(_PAGE_TABLE, array("I", sections).tobytes())
        for register, value in ((2, _PAGE_TABLE), (3, 1)):  # TTBR0 and DACR
            engine.cpr_write(15, 0, register, 0, 0, 0, False, value)
        engine.cpr_write(15, 0, 1, 0, 0, 0, False, engine.cpr_read(15, 0, 1, 0, 0, 0, False) | 1)

    def run(self, window: bytes, states: bytes, count: int) -> "tuple[array[int], bytes] | None":
        """The digests and the window afterwards, or None if a run went astray."""
        ctypes.memmove(self.window, window, len(window))
        ctypes.memmove(self.tables, states, len(states))
        floats = [_DIGESTS, _STATES, STACK, RETURN_ADDRESS]
        floats += [self.after_the_function, _DIGESTS + 4 * count, _MULTIPLIER]
        self.cpu.write(Inputs(0, dict(enumerate(floats, FIRST_FLOAT_UNIT))).initial_state)
        if self.cpu.run(_HARNESS, self.end, 0) != OK or self.cpu.pc != self.end:
            return None
        digests = ctypes.string_at(ctypes.addressof(self.tables) + _DIGESTS - _STATES, 4 * count)
        return array("I", digests), self.window.raw


def _inputs(seed: int, words: "array[int]", row: int) -> Inputs:
    state = dict(enumerate(words[row : row + 13]))
    return Inputs(seed, state | {FLAGS_WORD: words[row + 13] % 16 << 28})


def _with_memory_of(pair: Pair, inputs: Inputs, window: bytes) -> Inputs:
    """Give the inputs what the window holds at each address that their runs load from."""
    for _ in range(16):
        runs = pair.run(pair.plain_images(ENTRY), inputs, ENTRY, is_patient=False)
        memory = {
            address: window[address % _SECTION]
            for each in runs.before.accesses + runs.after.accesses
            for address in each.addresses
        }
        if inputs.memory.keys() >= memory.keys():
            break
        inputs = Inputs(inputs.seed, inputs.words, inputs.memory | memory)
    return inputs


def _states_to_run_singly(pair: Pair, count: int, random: Random) -> Iterator[Inputs]:
    if count < _FEWEST_WORTH_SCREENING or not can_screen(pair):
        yield from (random_inputs(random) for _ in range(count))
        return
    visible = _visible_registers(pair.before)
    screens = _Screen(pair.before, visible), _Screen(pair.after, visible)
    memory = array("I", random.choices(word_pool(), k=_SECTION // 2)).tobytes()
    for done in range(0, count, _BATCH):
        size = min(_BATCH, count - done)
        words = array("I", random.choices(word_pool(), k=size + 13))
        window = memory[(at := 4 * random.randrange(_SECTION // 4)) : at + _SECTION]
        first, second = (screen.run(window, words.tobytes(), size) for screen in screens)
        if first and first == second:
            continue
        if first and second and first[0] != second[0]:
            row = next(row for row in range(size) if first[0][row] != second[0][row])
            yield _with_memory_of(pair, _inputs(1, words, row), window)
        yield from (_inputs(done + row + 1, words, row) for row in range(size))


def run_from_random_states(
    pair: Pair, count: int, seed: int, most_work: float = inf
) -> Iterator[Inputs]:
    """Those on which the sides seem to differ."""
    images, limit = pair.plain_images(ENTRY), pair.work + most_work
    for inputs in _states_to_run_singly(pair, count, Random(seed)):
        if pair.work > limit:
            return
        if pair.run(images, inputs, ENTRY, is_patient=False).differences:
            yield inputs
