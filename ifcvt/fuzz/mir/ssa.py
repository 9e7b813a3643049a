"""From a generated function to SSA form, with a PHI for each register wherever paths join."""

import re
from itertools import count

from backend.analysis.graphs import post_order, reversed_edges
from backend.mir.model import Function
from backend.mir.parse_instruction import parse_instruction
from backend.mir.writer import instruction_text

_REGISTER = re.compile(r"renamable \$(r\d)")


def into_ssa(function: Function, registers: list[str]) -> None:
    """They are all arguments, and the first is the result."""
    blocks = {each.number: each for each in function.blocks}
    edges = {number: each.successors for number, each in blocks.items()}
    predecessors, numbers = reversed_edges(edges), count()
    of_class = ":rgpr" if function.is_thumb else ":gpr"
    at_end: dict[int, dict[str, str]] = {}
    code: dict[int, list[str]] = {}

    def define(number: int, register: str, rest: str) -> None:
        at_end[number][register] = f"%{next(numbers)}"
        code[number].append(f"{at_end[number][register]}{of_class} = {rest}")

    for number in reversed(post_order(edges, [0])):
        sources = predecessors[number]
        values = at_end[number] = dict(at_end[sources[0]]) if len(sources) == 1 else {}
        code[number] = []
        for each in registers if len(sources) != 1 else ():
            incoming = ", ".join(f"{{at_end[{one}][{each}]}}, %bb.{one}" for one in sources)
            define(number, each, f"PHI {incoming}" if sources else f"COPY ${each}")
        for line in map(instruction_text, blocks[number].instructions):
            output, _, rest = line.rpartition(" = ")
            rest = _REGISTER.sub(r"{\1}", rest).format_map(values)
            if "BX_RET" in rest:
                code[number].append(f"$r0 = COPY {values[registers[0]]}")
            if output:
                define(number, output.rpartition("$")[2], rest)
            else:
                code[number].append(rest)
    for number, lines in code.items():
        blocks[number].instructions = [parse_instruction(e.format(at_end=at_end)) for e in lines]
