"""The rest of NEON's arithmetic, as uninterpreted functions.

That is enough to follow them through any pass that only moves them or renames their registers.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from isa.cores import Feature
from isa.families.floating import Calculation
from isa.families.vector_syntax import spelling_of
from isa.processor import Processor
from isa.row import Guard, Row
from isa.terms.term import Term
from isa.words import Words

_WORDS = {"s": 1, "d": 2, "q": 4}
# All others may depend on FPSCR's control bits, or set its cumulative flags.
_PLAIN_INTEGER = re.compile(r"V(?!Q).*v\d+i\d+|V(REV|TRN|ZIP|UZP|SWP|TB|CNT).*")


def _signatures() -> dict[str, str]:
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


def _row(opcode: str, signature: str) -> Row:
    fields = signature.split()
    counts = [_WORDS[field[0]] for field in fields if "=" in field]
    tied = tuple(enumerate(at for at, field in enumerate(fields) if "~" in field))
    registers = [each for each in fields if each not in ("number", "if")]
    syntax = ""
    if spelling := spelling_of(opcode, "".join(each.lstrip("{")[0] for each in registers)):
        shown = ", ".join(f"{{{at}}}" for at, each in enumerate(registers) if "~" not in each)
        syntax = f"{spelling.mnemonic} {shown}" + (", #0" if "zv" in opcode else "")
        if "number" in fields:
            syntax += ("[{{{}}}]" if spelling.is_lane else ", #{{{}}}").format(len(registers))
            limits = f"number:{spelling.number[0]}..{spelling.number[-1]}"
            signature = signature.replace("number", limits)
    real = opcode.removesuffix("Pseudo")
    return Row(
        opcode,
        signature.replace("~", ""),
        syntax if opcode == real else "",
        partial(_function, real, counts),
        guard=Guard.IT_ONLY if "if" in fields else Guard.FORBIDDEN,
        tied=tied,
        extension=Feature.NEON,
    )


def rows() -> Iterator[Row]:
    return (_row(*each) for each in _signatures().items())
