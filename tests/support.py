import json
import re
from pathlib import Path
from random import Random

import ifcvt
from backend.mir.target import Target
from ifcvt.fuzz.mir.generator import generate
from ifcvt.fuzz.mir.profile import Phase, random_profile

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
GALLERY = FIXTURES / "gallery"
DIAMOND = FIXTURES / "diamond-2017.mir"


def mir(body, header=""):
    """A file of one function. `AL` stands for the predicate that always holds."""
    lines = [line.strip().replace(" AL", " 14, $noreg") for line in body.strip().split("\n")]
    lines = lines if lines[0].startswith("bb.") else ["bb.0:", *lines]
    indented = "".join(f"{'  ' if line.startswith('bb.') else '    '}{line}\n" for line in lines)
    return f"---\nname: f\n{header}body: |\n{indented}...\n"


def function(body, header=""):
    return ifcvt.loads(mir(body, header)).functions[0]


def vector_code(body):
    """With `MVE_` before its opcodes. `ALL`, `THEN` and `ELSE` stand for their predicates."""
    body = re.sub(
        r"\b(V(?!M[RS]+_P0|MOV[DRS]+ )[A-Z]{2}\w*|[DW]LSTP_\d+|LETP|LCTP)", r"MVE_\1", body
    )
    for word, mask in (("ALL", "0, $noreg"), ("THEN", "1, $vpr"), ("ELSE", "2, $vpr")):
        body = re.sub(rf"\b{word}\b", f"{mask}, $noreg", body)
    return "\n".join(line.strip() for line in body.strip().split("\n"))


def generated(count, seed=0, *, ssa=False, triple=""):
    random = Random(seed)
    for index in range(count):
        profile = random_profile(random, Phase.SSA if ssa else Phase.LATE, Target(triple))
        made = generate(profile, random)
        made.name = f"f{index}"
        yield made


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
