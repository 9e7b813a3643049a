"""The number by which a landing pad knows the type that was thrown.

MIR does not show the table that gives those numbers to the unwinder. LLVM counts types from 1 as it
meets them, with its blocks in reverse post-order and each pad's clauses backwards.
"""

import re
from collections.abc import Iterator

from backend.analysis.graphs import post_order
from backend.ir import model as ir
from backend.ir.module import symbols_in

_CLAUSE = re.compile(r"\s(?:catch|filter)\s")


def _type_in(text: str) -> str:
    return next(iter(symbols_in(text)), "null")


def _types_named_by(made: ir.Instruction) -> Iterator[str]:
    if made.opcode == "landingpad":
        for clause in reversed(_CLAUSE.split(made.text)[1:]):
            yield from symbols_in(clause) or ([] if clause.startswith("[") else ["null"])
    elif made.callee.startswith("@llvm.eh.typeid.for"):
        yield _type_in(made.text.partition("llvm.eh.typeid.for")[2])


def type_number(body: ir.Body, call: ir.Instruction) -> int:
    """For `llvm.eh.typeid.for`."""
    numbers = {each.label: at for at, each in enumerate(body.blocks)}
    edges = {at: [numbers[e] for e in block.successors] for at, block in enumerate(body.blocks)}
    blocks = (body.blocks[each] for each in reversed(post_order(edges, [0])))
    met = (one for block in blocks for each in block.instructions for one in _types_named_by(each))
    return list(dict.fromkeys(met)).index(next(_types_named_by(call))) + 1
