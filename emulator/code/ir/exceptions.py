"""The number by which a landing pad knows the type that was thrown.

MIR does not show the table that gives those numbers to the unwinder. LLVM counts types from 1 as it
meets them, and reads each pad's clauses backwards.
"""

import re

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.module import symbols_in


def _type_in(text: str) -> str:
    return next(iter(symbols_in(text)), "null")


def _caught_by(pad: ir.Instruction) -> list[str]:
    if re.search(r"\sfilter \[[1-9]", pad.text):
        raise UnsupportedError("the number of a type, beside a filter")
    clauses = re.split(r"\scatch\s", pad.text)[1:]
    return list(dict.fromkeys(map(_type_in, reversed(clauses))))


def type_number(body: ir.Body, call: ir.Instruction) -> int:
    """For `llvm.eh.typeid.for`, where the order in which the pads are met makes no difference."""
    asked = _type_in(call.text.partition("llvm.eh.typeid.for")[2])
    pads = [_caught_by(each) for each in body.instructions() if each.opcode == "landingpad"]
    longest = max(pads, key=len, default=[])
    if asked not in longest or any(each != longest[: len(each)] for each in pads):
        raise UnsupportedError("the number of a type, where landing pads catch different ones")
    return longest.index(asked) + 1
