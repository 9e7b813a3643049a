"""A virtual register is a row of words, of which a sub-register names some."""

import re
from functools import cache

from backend.mir.model import Function

WIDEST = 16  # words in a tuple of four Q registers
_SUB_REGISTER = re.compile(r"([sgdq])sub_(\d+)")
_WIDTHS = {"s": 1, "g": 1, "d": 2, "q": 4}
# LLVM 5 gives those of a `REG_SEQUENCE` by number.
_FIRST_NUMBERS = {"d": (1, 8), "g": (9, 2), "q": (13, 4), "s": (17, 14)}  # and how many there are
_NUMBERED = {
    str(first + at): f"{letter}sub_{at}"
    for letter, (first, count) in _FIRST_NUMBERS.items()
    for at in range(count)
}
_DECLARATION = re.compile(r"\{ *id: (\d+), *class: (\w+)")
# By how the name of a register class begins. The first that fits counts.
_CLASS_WIDTHS = {"gprpair": 2, "dpr": 2, "dpairspc": WIDEST, "dpair": 4, "qpr": 4, "mqpr": 4}
_CLASS_WIDTHS |= dict.fromkeys(("qqpr", "mqqpr"), 8)
_CLASS_WIDTHS |= dict.fromkeys(("gpr", "rgpr", "tgpr", "tcgpr", "hgpr", "spr", "hpr", "vccr"), 1)


def lanes_of(sub_register: str) -> range:
    """All that there may be, for no sub-register."""
    sub_register = _NUMBERED.get(sub_register, sub_register)
    match = _SUB_REGISTER.search(sub_register) if sub_register else None
    if not match:
        return range(WIDEST)
    width = _WIDTHS[match[1]]
    first = int(match[2]) * width % WIDEST
    return range(first, first + width)


def classes_in(function: Function) -> dict[str, str]:
    """Of the virtual registers that have one."""
    classes = {f"%{number}": name for number, name in _DECLARATION.findall(function.header)}
    for op in (each.op for each in function.instructions()):
        for each in op.operands[: op.output_count]:
            if each.kind == "v" and ":" in each.suffix:
                classes[str(each.value)] = each.suffix.partition(":")[2]
    return classes


@cache
def width_of_class(name: str) -> int:
    """In words."""
    return next((n for start, n in _CLASS_WIDTHS.items() if name.startswith(start)), WIDEST)
