"""An instruction that was read from bytes must encode back to them.

Most are encoded from their operation. One that names an address has an operation that no longer
says where anything stands, so it is encoded from its condition and its distance, or from its text.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from backend.binary.image import Statement
from backend.binary.instructions.branches import OF_LOOPS, special
from backend.binary.instructions.spelling import CONDITIONS, plain_operands, readings
from backend.binary.lifting.items import UNREAD, Item
from backend.binary.lifting.walk import RoutineWalk
from backend.mir.instruction import Operation
from emulator.code.step import step_for
from emulator.encode.encoder import (
    AssemblerMissingError,
    Request,
    arm_branch,
    encode,
    thumb_branch,
)
from emulator.encode.lowering import lowering_for
from isa import it_blocks
from isa.conditions import AL
from isa.registers import CORE


def _half(word: int) -> bytes:
    return word.to_bytes(2, "little")


def _branch(statement: Statement, name: str, condition: int) -> bytes:
    assert statement.reference
    distance = statement.reference.offset - statement.address
    if not statement.is_thumb:
        if name == "blx":
            return arm_branch(distance, AL + 1, link=bool(distance & 2))
        return arm_branch(distance, condition, link=name == "bl")
    if name == "blx":  # which counts from the word that it stands in
        code = thumb_branch(distance + statement.address % 4, AL, link=True)
        return code[:3] + bytes([code[3] & ~0x10])
    if statement.size == 4:
        return thumb_branch(distance, condition, link=name == "bl")
    halves = distance - 4 >> 1
    if name != "b":
        register = CORE.index(plain_operands(statement.operands.partition(",")[0]))
        offset = (halves & 32) << 4 | (halves & 31) << 3
        return _half((0xB100 if name == "cbz" else 0xB900) | offset | register)
    return _half(
        0xE000 | halves & 0x7FF if condition == AL else 0xD000 | condition << 8 | halves & 0xFF
    )


def _it(statement: Statement) -> bytes:
    first = CONDITIONS[statement.operands.strip().lower()]
    return it_blocks.encode([first ^ (letter == "e") for letter in statement.mnemonic[1:]])


def _thumb_adr(statement: Statement) -> bytes:
    """keystone's depends on where it takes the instruction to stand."""
    name, _, number = plain_operands(statement.operands).partition(", #")
    register, offset = CORE.index(name), abs(int(number))
    if statement.size == 2:
        return _half(0xA000 | register << 8 | offset >> 2 & 0xFF)
    first = (0xF2AF if "-" in number else 0xF20F) | (offset >> 11 & 1) << 10
    return _half(first) + _half((offset >> 8 & 7) << 12 | register << 8 | offset & 0xFF)


def _by_text(statement: Statement, condition: int) -> Request | None:
    """In Thumb, the condition is not in the instruction's own bytes."""
    mnemonic, operands = statement.mnemonic, plain_operands(statement.operands)
    if (operands, statement.size) == ("{pc}", 4):  # as disassemblers show this load
        mnemonic, operands = mnemonic.replace("pop", "ldr"), "pc, [sp], #4"
    if "{" in operands:  # keystone prints a warning for some lists that hold `sp` or `pc`
        return None
    if statement.is_thumb and condition != AL:
        reading = next(each for each in readings(mnemonic) if each.condition == condition)
        mnemonic = reading.name + ("s" if reading.sets_flags else "")
        if reading.size == 4:
            mnemonic += ".w"
    return f"{mnemonic} {operands}", statement.size


def _expected(walk: RoutineWalk, item: Item, statement: Statement) -> bytes | Request | None:
    if statement.mnemonic.startswith("mcr") and ", c7," in statement.operands:
        return None  # keystone prints a warning for the barriers of ARMv6
    if item.is_as_written and item.op:
        return _request(item.op, walk.is_thumb)
    control = special(statement.mnemonic)
    if control and control.name in OF_LOOPS:
        return None
    if control and statement.reference:
        condition = AL if statement.address in walk.inside_it else item.condition
        return _branch(statement, control.name, condition)
    if control and control.name == "it":
        return _it(statement)
    if control and control.name == "adr" and statement.is_thumb:
        return _thumb_adr(statement)
    return _by_text(statement, item.condition) if item.op else None


@lru_cache(maxsize=1 << 16)
def _request(op: Operation, is_thumb: bool) -> Request | None:
    lowered = lowering_for(is_thumb=is_thumb, is_big_endian=False)(step_for(op))
    return lowered and lowered.request


def _encoded(wanted: Sequence[bytes | Request | None], is_thumb: bool) -> list[bytes | None]:
    known = encode([each for each in wanted if isinstance(each, tuple)], is_thumb=is_thumb)
    found = (known[each] if isinstance(each, tuple) else each for each in wanted)
    return [each if isinstance(each, bytes) else None for each in found]


def round_trips(walk: RoutineWalk) -> Iterator[tuple[Item, bytes, bytes | None]]:
    """Each instruction that has bytes: those, and ours if we can encode it."""
    statements = walk.section.statements
    listed = [
        (item, statement)
        for address, item in walk.items.items()
        if item.statement.code
        and item.op is not UNREAD
        and (statement := statements[address].unrelocated or statements[address]).code
    ]
    ours = _encoded([_expected(walk, *each) for each in listed], walk.is_thumb)
    return ((item, each.code, code) for (item, each), code in zip(listed, ours, strict=True))


def mismatches(walk: RoutineWalk) -> list[Item]:
    with suppress(AssemblerMissingError):
        return [item for item, theirs, ours in round_trips(walk) if ours not in (None, theirs)]
    return []
