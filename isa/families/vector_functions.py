"""The rest of NEON's arithmetic, as uninterpreted functions that have no assembly text.

That is enough to follow them through any pass that only moves them or renames their registers.
There are a thousand, so each row is made when it is first asked for.
"""

import re
from functools import cache, partial
from pathlib import Path

from isa.families.floating import Calculation
from isa.processor import Processor
from isa.row import Guard, Row
from isa.terms.term import Term
from isa.words import Words

_WORDS = {"s": 1, "d": 2, "q": 4}
# All others may depend on FPSCR's control bits, or set its cumulative flags.
_PLAIN_INTEGER = re.compile(r"V(?!Q).*v\d+i\d+|V(REV|TRN|ZIP|UZP|SWP|TB|CNT).*")


@cache
def signatures() -> dict[str, str]:
    found: dict[str, str] = {}
    signature = ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        stems, _, endings = line.partition(" * ")
        if line.startswith("["):
            signature = line[1:-1]
        elif not line.startswith("#"):
            found |= {
                stem + ending: signature
                for stem in stems.split()
                for ending in endings.split() or [""]
            }
    return found


def _function(
    opcode: str, counts: list[int], cpu: Processor, *operands: int | Term | Words
) -> Words | list[Words]:
    """`counts` are the words of each output."""
    name, words = opcode, list[Term]()
    for each in operands:
        if isinstance(each, int):
            name += f" {each}"
        else:
            words += [each] if isinstance(each, Term) else each
    if _PLAIN_INTEGER.fullmatch(opcode):
        results: Words = [cpu.terms.apply((name, at), *words) for at in range(sum(counts))]
    else:
        results = Calculation(cpu).of(name, 32 * sum(counts), *words)
    return results if len(counts) == 1 else [results[: counts[0]], results[counts[0] :]]


def row_for(opcode: str) -> Row | None:
    fields = signatures().get(opcode, "").split()
    if not fields:
        return None
    counts = [_WORDS[field[0]] for field in fields if "=" in field]
    return Row(
        opcode,
        " ".join(fields).replace("~", ""),
        meaning=partial(_function, opcode, counts),
        guard=Guard.IT_ONLY if "if" in fields else Guard.FORBIDDEN,
        tied=tuple(enumerate(at for at, field in enumerate(fields) if "~" in field)),
    )
