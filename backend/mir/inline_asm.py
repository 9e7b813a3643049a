"""The operands of inline asm. Each has a flag word, and then its registers or its value."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from backend.mir.instruction import Operation
from backend.mir.operands import Operand
from isa.registers import CORE_UNITS, FLOAT_UNITS, units_of

_IS_TIED = 1 << 31
_CLASS = re.compile(r"/\* reg[\w-]+:(\w+)")
LOW, HIGH = units_of("r0 r1 r2 r3 r4 r5 r6 r7"), units_of("r8 r9 r10 r11 r12 sp lr pc")
EVEN, ODD = units_of("r0 r2 r4 r6 r8 r10 r12 lr"), units_of("r1 r3 r5 r7 r9 r11")
FIRST_16_FLOATS, FIRST_32_FLOATS = units_of("q0 q1 q2 q3"), units_of("q0 q1 q2 q3 q4 q5 q6 q7")
_CLASSES = {
    r"tgpr": LOW,
    r"hgpr": HIGH,
    r"tgpreven": EVEN,
    r"tgprodd": ODD,
    r"(r|tc)?gpr\w*": CORE_UNITS,
    r"[sdq]pr_8": FIRST_16_FLOATS,
    r"[sh]pr|[dq]pr_vfp2|mqpr": FIRST_32_FLOATS,
    r"[dq]pr": FLOAT_UNITS,
}


class Role(Enum):
    USE = 1
    DEF = 2
    EARLY_DEF = 3
    CLOBBER = 4
    IMMEDIATE = 5
    MEMORY = 6
    FUNCTION = 7


class OperandGroup(NamedTuple):
    role: Role
    operands: tuple[Operand, ...]
    tie: int | None  # the group whose registers it shares
    register_class: str  # LLVM prints it from release 11 on


def units_of_class(name: str) -> int:
    """Where a register of this class may lie: anywhere, if the class is not known."""
    return next((each for key, each in _CLASSES.items() if re.fullmatch(key, name.lower())), -1)


def operand_groups(asm: Operation) -> Iterator[OperandGroup]:
    """Each flag word with the operands that it describes, up to the first that is no number."""
    rest = asm.operands[2:]
    while rest and rest[0].kind == "i" and (flags := int(rest[0].value) % 2**32) & 7:
        end, named = 1 + (flags >> 3 & 0x1FFF), _CLASS.search(rest[0].suffix)
        tie = flags >> 16 & 0x7FFF if flags & _IS_TIED else None
        yield OperandGroup(Role(flags & 7), rest[1:end], tie, named[1] if named else "")
        rest = rest[end:]


def class_problem(asm: Operation) -> str:
    """Worded to follow its opcode. Empty if each register is of the class that is asked for."""
    for group in operand_groups(asm):
        for each in group.operands:
            if each.kind != "v" and each.units & ~units_of_class(group.register_class):
                return f"has {each.value} where it asks for a {group.register_class}"
    return ""
