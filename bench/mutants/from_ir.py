"""Mutants of selection's output and of the allocator's. llc finishes each, and qemu runs it."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import ifcvt
from backend.mir import header as keys
from backend.mir.model import Function
from backend.mir.operands import KILLED
from backend.mir.reader import read_function, split_documents
from backend.mir.target import Target
from backend.mir.writer import function_text
from backend.passes.annotate import recompute_liveness, reconnect
from bench.mutants import qemu
from bench.mutants.damage import DAMAGE
from bench.mutants.ssa_damage import SSA_DAMAGE
from bench.mutants.standalone import UnsuitableError, callees_of, results_of
from bench.mutants.total_ir import Source, total
from emulator.verdict import Judgement, Settings
from ifcvt.driver.from_ir import impossible_instruction, of_selection
from ifcvt.inputs.ir import Ir

SELECTION, ALLOCATION = "finalize-isel", "virtregrewriter"
_MUTANTS_EACH, _TRIES = 16, 80
_UNENCODABLE = ("immediate-out-of-range", "register-out-of-range")
_ALIKE = """
    eq ne slt sle sgt sge ult ule ugt uge; oeq one olt ole ogt oge ord ueq une uno; sext zext;
    shl lshr ashr; sdiv udiv srem urem; add sub mul and or xor; fadd fsub fmul fdiv; sitofp uitofp;
    smin smax umin umax; sadd uadd ssub usub; smul umul; fshl fshr; ctlz cttz; bswap bitreverse;
    floor ceil trunc round; memcpy memmove; scmp ucmp"""
_TWINS = {
    word: [each for each in group.split() if each != word]
    for group in _ALIKE.split(";")
    for word in group.split()
}
_WORD = re.compile(r"(?<=[ .])\w+\b(?<!align \d)")
_DAMAGE = {
    SELECTION: SSA_DAMAGE,
    ALLOCATION: {name: each for name, each in DAMAGE.items() if name not in _UNENCODABLE},
}


class Family(NamedTuple):
    """Each text is a whole `.mir` file."""

    selected: str
    right: str  # as LLVM has it at that stage
    mutants: list[tuple[str, str, str]]  # each mutation, its text, and how it differs under qemu


def _llc(text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = ["llc-22", *flags]
    try:
        return subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=60, env=qemu.QUIET
        )
    except subprocess.TimeoutExpired:
        raise UnsuitableError("llc does not finish") from None


def _stopped(source: Source, stage: str) -> str:
    done = _llc(source.ir, *source.flags, f"-stop-after={stage}", "-o", "-")
    if done.returncode:
        raise UnsuitableError("llc rejects it")
    return done.stdout


def _without_kills(function: Function) -> Function:
    for block in function.blocks:
        block.instructions = [
            one.with_operands([each.flagged(remove=KILLED) for each in one.op.operands])
            for one in block.instructions
        ]
    return function


def _mutants(right: Function, stage: str, random: Random) -> Iterator[tuple[str, Function]]:
    seen = {function_text(right)}
    for name in random.choices(list(_DAMAGE[stage]), k=_TRIES):
        mutant = right.copy()
        if len(seen) > _MUTANTS_EACH or not _DAMAGE[stage][name](mutant, random):
            continue
        if stage == ALLOCATION:  # so that its annotations do not give it away
            reconnect(mutant)
            recompute_liveness(mutant)
            mutant.constants = right.constants
        if (text := function_text(mutant)) not in seen:
            seen.add(text)
            yield name, mutant


def _neighbour(source: Source, module: str, random: Random) -> Function | None:
    """What selection makes of the IR with one word changed, if it names nothing new."""
    start = source.ir.index("{\n")
    words = [e for e in _WORD.finditer(source.ir, start) if e[0].isdigit() or e[0] in _TWINS]
    if not words:
        return None
    word = random.choice(words)
    new = random.choice(_TWINS.get(word[0]) or [str(int(word[0]) ^ 1 << random.randrange(5))])
    other = source._replace(ir=source.ir[: word.start()] + new + source.ir[word.end() :])
    try:
        (function,) = ifcvt.loads(_stopped(other, SELECTION)).functions
    except UnsuitableError:
        return None
    text = function_text(function)
    names = re.findall(r"(?:%ir\.|bb\.\d+\.|%stack\.\d+\.)([\w.]+)", text)
    return function if all(re.search(rf"\b{e}( =|:|,|\))", module) for e in names) else None


def _program(module: str, functions: list[Function], words: list[int], more_keys: str) -> str:
    """Each function gets a copy of the IR's."""
    definition = re.search(r"(?ms)^  define .*?^  }\n", module)[0]
    names = [f"f{at}" for at in range(len(functions))]
    placed = definition.replace(" {\n", ' section "mutants" {\n', 1)
    copies = [placed.replace("@f(", f"@{each}(") for each in names]
    tables = "".join(f"  {each}\n" for each in qemu.tables(words, names).split("\n"))
    documents = [
        re.sub(r"(?m)^name:.*\n", f"name: {name}\n", function_text(each), count=1)
        for name, each in zip(names, functions, strict=True)
    ]
    text = module.replace(definition, "".join(copies) + tables) + "".join(documents)
    return qemu.readable(re.sub(r"(?m)^failedISel:.*", more_keys, text))


def _differences(
    harness: Path, source: Source, stage: str, module: str, functions: list[Function]
) -> dict[Function, str]:
    """The first of the functions is selection's output, and the second is right."""
    selected, right, *kept = functions
    fixed = keys.mappings(selected.header, "fixedStack")
    own = (max([0, *(int(e["offset"]) + int(e["size"]) for e in fixed)]) + 3) // 4
    known = selected.is_thumb, results_of([selected]), callees_of([selected])
    seed = Random(source.origin).getrandbits(32)
    # After allocation that key keeps the verifier away, as in a release build.
    more_keys = f"failedISel: {str(stage != SELECTION).lower()}"
    with tempfile.TemporaryDirectory() as folder:
        code = Path(folder, "code.o")
        while True:
            words = qemu.words_of_subject(
                seed, 2 + len(kept), *known, qemu.constants_in([selected]), min(own, 64)
            )
            text = _program(module, [right, right, *kept], words, more_keys)
            flags = "-x=mir", f"-start-after={stage}", "-filetype=obj", f"-o={code}"
            if not (done := _llc(text, *source.flags, *flags)).returncode:
                return dict(zip(kept, qemu.answers(harness, code, len(kept)), strict=True))
            blamed = re.search(r"function:? +'?@?f(\d+)", done.stderr)
            if not blamed or int(blamed[1]) < 2:
                raise UnsuitableError("llc cannot take it up again")
            del kept[int(blamed[1]) - 2]


def _mutants_at(
    source: Source, stage: str, text: str, neighbours: int
) -> tuple[str, Function, dict[Function, str]]:
    """Of what llc has printed: its module, its function, and the mutation that makes each mutant.

    Up to `neighbours` of them are what selection makes of slightly other IR.
    """
    module, random = text[: text.index("\n...\n") + 5], Random(source.origin)
    (right,) = ifcvt.loads(text).functions
    right = _without_kills(right) if stage == SELECTION else right
    mutants = {each: name for name, each in _mutants(right, stage, random)}
    others = (_neighbour(source, module, random) for _ in range(neighbours))
    return module, right, mutants | dict.fromkeys(filter(None, others), "select-other-ir")


def unrun_family_of(source: Source, neighbours: int) -> Family:
    """Of any IR for any core, since qemu is not asked. Raises `UnsuitableError`."""
    text = _stopped(source, SELECTION)
    module, _, mutants = _mutants_at(source, SELECTION, text, neighbours)
    return Family(
        text, text, [(name, module + function_text(e), "") for e, name in mutants.items()]
    )


def family_of(source: Source, stage: str, harness: Path, neighbours: int = 0) -> Family:
    """Raises `UnsuitableError`."""
    source = source._replace(ir=total(source.ir))
    selected = _stopped(source, SELECTION)
    last = "regallocfast" if stage == ALLOCATION and "-O0" in source.flags else stage
    text = selected if stage == SELECTION else _stopped(source, last)
    if re.search(r"IMPLICIT_DEF|undef |isTargetSpecific: true", selected + text):
        raise UnsuitableError("it leaves a value open, or llc cannot read it back")
    module, right, mutants = _mutants_at(source, stage, text, neighbours)
    functions = [*ifcvt.loads(selected).functions, right, *mutants]
    found = _differences(harness, source, last, module, functions)
    texts = [(mutants[e], module + function_text(e), how) for e, how in found.items()]
    return Family(selected, text, texts)


def against_its_ir(text: str, settings: Settings) -> Judgement:
    """As `check --stage arm-isel` judges selection's output."""
    (document,) = split_documents(text, "selected.mir", Target())[1]
    source, selected = replace(Ir.behind(document, ""), selected=None), read_function(document)
    found = impossible_instruction(source, selected)
    return found or of_selection(source, source.read(), selected, settings)[1]
