"""A virtual register is a row of words, of which a sub-register names some."""

import re

WIDEST = 16  # words in a tuple of four Q registers
_SUB_REGISTER = re.compile(r"([sgdq])sub_(\d+)")
_WIDTHS = {"s": 1, "g": 1, "d": 2, "q": 4}


def lanes_of(sub_register: str) -> range:
    """All that there may be, for no sub-register."""
    match = _SUB_REGISTER.search(sub_register) if sub_register else None
    if not match:
        return range(WIDEST)
    width = _WIDTHS[match[1]]
    first = int(match[2]) * width % WIDEST
    return range(first, first + width)
