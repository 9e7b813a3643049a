"""Many runs from random states at the entry.

A function that is plain integer code without loops is screened by a loop inside the guest, which
is far faster than starting each run from Python. An MMU maps the whole address space onto one
window of seeded memory, so wild pointers cost nothing. Each side works through the same states and
writes out its registers at the exit; then those, and the windows, are compared. A batch that
differs in any way is run again the ordinary way, and judged there. The screen does not see loads.
"""

import ctypes
from array import array
from collections.abc import Iterator
from random import Random
from zlib import crc32

from unicorn import UC_PROT_READ, UC_PROT_WRITE, arm_const

from emulator import encoder
from emulator.assembler import assemble
from emulator.cpu import OK, Cpu
from emulator.inputs import FLAGS_WORD, RETURN_ADDRESS, STACK, Inputs, word_pool
from emulator.outcome import Access
from emulator.pair import ENTRY, Pair, Start
from emulator.program import Program
from isa.conditions import AL
from isa.registers import CORE_UNITS, PC
from isa.row import EXITS, Flow

_BATCH = 12288
_FEWEST_WORTH_SCREENING = 4096
_SECTION = 1 << 20
_ROW_WORDS = 16  # r0 to lr, and which exit was taken

# Physical addresses. The harness's section is also mapped at its own address.
_WINDOW, _PAGE_TABLE, _HARNESS = 0, _SECTION, 0xB3000000
_CODE_SIZE = 0x10000
_FUNCTION, _STATES, _ROWS = _HARNESS + 0x100, _HARNESS + _CODE_SIZE, _HARNESS + 2 * _CODE_SIZE

# The harness keeps its own state in the registers that FIQ mode banks: r8 walks the states, which
# overlap, r9 the rows, r10 counts, r11 holds the status to enter with and sp the two fixed words.
_LOOP = f"""
    ldr r12, [r8, #52]
    orr r12, r11, r12, lsl #28
    msr spsr_fsxc, r12
    ldm r8, {{r0-r12}}^
    ldm sp, {{sp, lr}}^
    add r8, r8, #4
    add lr, pc, #8
    movw r12, #{_FUNCTION & 0xFFFF}
    movt r12, #{_FUNCTION >> 16}
    movs pc, r12
    stm r9, {{r0-r12, sp, lr}}^
    str r12, [r9, #60]
    add r9, r9, #64
    subs r10, r10, #1
    subne pc, pc, #64
"""
_FIQ_MODE, _SYSTEM_MODE, _THUMB_BIT = 0x11, 0x1F, 0x20


def _can_screen(program: Program) -> bool:
    steps = program.steps[: program.missing - 1]
    if program.function.target.is_big_endian or len(steps) * 48 > _CODE_SIZE - 0x100:
        return False
    return (
        bool(steps)
        and steps[-1].op.is_barrier
        and all(
            (step.flow in EXITS or step.flow in (Flow.NEXT, Flow.BRANCH, Flow.ZERO_BRANCH))
            and not (step.reads | step.writes) & ~CORE_UNITS
            and not step.ordered
            and not _loops(program, position)
            for position, step in enumerate(steps)
        )
    )


def _loops(program: Program, position: int) -> bool:
    """Whether a backward branch here can be reached again from its target."""
    back = [to for to in program.targets.get(position, ()) if to <= position]
    seen = set(back)
    while back and position not in seen:
        at = back.pop()
        fresh = {*program.following(at), *[at + 1] * (program.steps[at].condition != AL)} - seen
        seen |= fresh
        back += fresh
    return position in seen


def _encoded(lines: list[tuple[str, int]], *, is_thumb: bool) -> bytes:
    known = encoder.encode(lines, is_thumb=is_thumb)
    pieces = [known[line] for line in lines]
    return b"".join(each for each in pieces if isinstance(each, bytes))


class _Screen:
    """One side, in a guest of its own."""

    def __init__(self, program: Program) -> None:
        def hand_back(position: int) -> bytes:
            identity = crc32(repr(program.steps[position].key).encode()) & 0xFFFF
            lines = [(f"cps #{_FIQ_MODE}", 4), (f"movw r12, #{identity}", 4)]
            return _encoded(
                [*lines, ("bx lr", 4 - 2 * program.is_thumb)], is_thumb=program.is_thumb
            )

        self.is_thumb = program.is_thumb
        self.cpu = Cpu()
        engine = self.cpu.engine
        self.window = ctypes.create_string_buffer(_SECTION)
        self.tables = ctypes.create_string_buffer(_SECTION - _CODE_SIZE)
        writable = UC_PROT_READ | UC_PROT_WRITE
        engine.mem_map_ptr(_WINDOW, _SECTION, writable, ctypes.addressof(self.window))
        engine.mem_map_ptr(_STATES, len(self.tables), writable, ctypes.addressof(self.tables))
        self.cpu.map_code(_HARNESS, _CODE_SIZE)
        loop = _encoded([(line.strip(), 4) for line in _LOOP.strip().split("\n")], is_thumb=False)
        self.end = _HARNESS + len(loop)
        self.cpu.write_code(
            _HARNESS, loop + bytes(4) + array("I", [STACK, RETURN_ADDRESS]).tobytes()
        )
        self.cpu.write_code(_FUNCTION, assemble(program, instead_of_exit=hand_back).code)

        full_access_section = 0xC02
        sections = [_WINDOW | full_access_section] * (2**32 // _SECTION)
        sections[_HARNESS // _SECTION] = _HARNESS | full_access_section
        engine.mem_map(_PAGE_TABLE, 4 * len(sections))
        engine.mem_write(_PAGE_TABLE, array("I", sections).tobytes())
        for register, value in ((2, _PAGE_TABLE), (3, 1)):  # TTBR0 and DACR
            engine.cpr_write(15, 0, register, 0, 0, 0, False, value)
        engine.cpr_write(15, 0, 1, 0, 0, 0, False, engine.cpr_read(15, 0, 1, 0, 0, 0, False) | 1)

    def run(self, window: bytes, states: bytes, count: int) -> tuple[bytes, bytes] | None:
        """The rows and the window afterwards, or None if a run went astray."""
        engine = self.cpu.engine
        ctypes.memmove(self.window, window, len(window))
        ctypes.memmove(self.tables, states, len(states))
        engine.reg_write(arm_const.UC_ARM_REG_CPSR, 0x1C0 | _FIQ_MODE)
        status = 0x1C0 | _SYSTEM_MODE | _THUMB_BIT * self.is_thumb
        for number, value in (
            (8, _STATES),
            (9, _ROWS),
            (10, count),
            (11, status),
            (13, self.end + 4),
        ):
            engine.reg_write(getattr(arm_const, f"UC_ARM_REG_R{number}"), value)
        if self.cpu.run(_HARNESS, self.end, 0) != OK or self.cpu.pc != self.end:
            return None
        rows = ctypes.string_at(
            ctypes.addressof(self.tables) + _ROWS - _STATES, count * 4 * _ROW_WORDS
        )
        return rows, self.window.raw


def _visible_bits(program: Program) -> int:
    """Which bits of a batch's rows must agree. The exit itself is compared, and not executed."""
    units = PC
    for step in program.steps:
        units |= (
            program.visible_after(step) & ~step.writes | step.reads if step.flow in EXITS else 0
        )
    row = array("I", [0xFFFFFFFF * (units >> unit & 1) for unit in range(_ROW_WORDS)])
    return int.from_bytes(row.tobytes() * _BATCH, "little")


def _inputs(seed: int, words: "array[int]", row: int) -> Inputs:
    state = dict(enumerate(words[row : row + 13]))
    return Inputs(seed, state | {FLAGS_WORD: words[row + 13] % 16 << 28})


def _with_memory_of(pair: Pair, inputs: Inputs, window: bytes) -> Inputs:
    """Give the inputs what the window holds at each address that their runs load from."""
    for _ in range(16):
        runs = pair.run(pair.plain_images(ENTRY), inputs, ENTRY)
        loads = [
            each for each in runs.before.events + runs.after.events if isinstance(each, Access)
        ]
        memory = {
            address: window[address % _SECTION]
            for each in loads
            for address in range(each.address, each.address + each.size)
        }
        if inputs.memory.keys() >= memory.keys():
            break
        inputs = Inputs(inputs.seed, inputs.words, inputs.memory | memory)
    return inputs


def _states_to_run_singly(pair: Pair, count: int, random: Random) -> Iterator[Inputs]:
    if count < _FEWEST_WORTH_SCREENING or not (
        _can_screen(pair.before) and _can_screen(pair.after)
    ):
        yield from (Inputs(random.getrandbits(40) + 1) for _ in range(count))
        return
    screens = _Screen(pair.before), _Screen(pair.after)
    visible = _visible_bits(pair.before)
    memory = array("I", random.choices(word_pool(), k=_SECTION // 2)).tobytes()
    for done in range(0, count, _BATCH):
        size = min(_BATCH, count - done)
        words = array("I", random.choices(word_pool(), k=size + 13))
        window = memory[(at := 4 * random.randrange(_SECTION // 4)) : at + _SECTION]
        first, second = (screen.run(window, words.tobytes(), size) for screen in screens)
        if first and second:
            bits = (
                int.from_bytes(first[0], "little") ^ int.from_bytes(second[0], "little")
            ) & visible
            if not bits and first[1] == second[1]:
                continue
            if bits:
                row = ((bits & -bits).bit_length() - 1) // (32 * _ROW_WORDS)
                yield _with_memory_of(pair, _inputs(1, words, row), window)
        yield from (_inputs(done + row + 1, words, row) for row in range(size))


def run_from_random_states(pair: Pair, count: int, seed: int) -> list[tuple[Inputs, Start]]:
    """Runs whose sides differ. It stops at the first that is confirmed."""
    images = pair.plain_images(ENTRY)
    for inputs in _states_to_run_singly(pair, count, Random(seed)):
        if pair.run(images, inputs, ENTRY).differences and pair.confirm(inputs, ENTRY).differences:
            return [(inputs, ENTRY)]
    return []
