"""A reduced pair as two files: assembly if it came as machine code and that shows it, else MIR."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from backend.binary.image import GapError
from backend.binary.provenance import provenance_of
from backend.binary.signatures import spelled
from backend.binary.writing.standalone import standalone_assembly
from backend.errors import InputError
from backend.mir.instruction import Instruction
from backend.mir.model import Function
from backend.mir.target import Target
from backend.mir.writer import function_text
from emulator.judge import judge
from emulator.verdict import Judgement
from ifcvt.compilers.llc import target_flags
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.machine_code import MachineFile, signatures_in
from ifcvt.reduce.reductions import Sides
from ifcvt.reduce.trials import symptom


def _signatures(function: Function) -> Iterator[str]:
    """What is left of the code may no longer show them."""
    for name, each in signatures_in(function).items():
        if not name:
            yield f"() -> {spelled(each.results) if each.results else 'void'}"
        elif each.arguments and not each.is_variadic:
            yield f"{name}({spelled(each.arguments)}) -> r0"


def _shows(texts: list[str], target: Target, signatures: list[str], judgement: Judgement) -> bool:
    files = (MachineFile(e.encode("utf-8", UNDECODABLE), "", target, (*signatures,)) for e in texts)
    first, second = (next(iter(each.functions().values())) for each in files)
    before = first.read()
    return symptom(judge(before, second.read(before))) == symptom(judgement)


def _as_assembly(sides: Sides, judgement: Judgement) -> dict[str, str] | None:
    with suppress(GapError, InputError):
        texts = [standalone_assembly(each) for each in sides]
        target = Target("armeb") if sides[0].target.is_big_endian else Target()
        for signatures in ([], list(_signatures(sides[0]))):
            if _shows(texts, target, signatures, judgement):
                options = [word for each in signatures for word in ("--signature", each)]
                if target.triple:
                    options += ["--triple", target.triple]
                command = shlex.join(["ifcvt", "check", "before.s", "after.s", *options])
                return {"before.s": f"@ {command}\n{texts[0]}", "after.s": texts[1]}
    return None


def _as_mir(function: Function) -> str:
    if provenance := provenance_of(function):  # less the text of all that is gone
        trimmed = replace(provenance, lines=[], labels=[]).comment()
        header = function.header.replace(provenance.comment(), trimmed)
        function = replace(function.copy(), header=header)
        for block in function.blocks:
            block.instructions = [Instruction(e.op, e.memory) for e in block.instructions]
    flags = shlex.join(target_flags(function.target, is_thumb=function.is_thumb))
    return f"# RUN: llc {flags} -run-pass=none %s -o -\n{function_text(function)}"


def pair_files(sides: Sides, judgement: Judgement) -> dict[str, str]:
    """By name."""
    assembly = all(map(provenance_of, sides)) and _as_assembly(sides, judgement)
    return assembly or {"before.mir": _as_mir(sides[0]), "after.mir": _as_mir(sides[1])}
