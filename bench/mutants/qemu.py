"""Ask qemu-arm which mutants differ, on code from llc and lld. Nothing here uses our emulator."""

import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from backend.mir import header as keys
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from bench.mutants.late import renaming_outlined
from bench.mutants.standalone import Callee, Subject, UnsuitableError, module_text

TOOLS = ("clang-22", "llc-22", "ld.lld-22", "qemu-arm")
QUIET = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}  # which is slow
INPUTS = 400
FEWEST_DECIDING = 10
# In the order of main.c.
DIFFERENCES = ("", "crashes", "never ends", "events", "memory", "results", "saved registers")
_MOST_OBJECTS = 32
_CALLER_WORDS = 64
# llc must make IT blocks where there are none yet, and do nothing else that it can leave out.
_WITH_IT_PASS = (
    *("-disable-post-ra", "-enable-post-misched=false"),
    *("-disable-block-placement", *(f"-t2-reduce-limit{each}=0" for each in ("", "2", "3"))),
)
_AS_IT_STANDS = ("-start-before=arm-cp-islands",)


def build_harness(folder: Path) -> Path:
    sources = [Path(__file__).with_name(e) for e in ("entry.s", "main.c", "signals.c", "world.c")]
    flags = "--target=thumbv7a-linux-gnueabi -mfloat-abi=soft -O2 -w -ffreestanding -fno-pic"
    linking = ["-nostdlib", "-r", "--ld-path=ld.lld-22", "-o", folder / "harness.o"]
    subprocess.run(["clang-22", *flags.split(), *sources, *linking], check=True)
    return folder / "harness.o"


def constants_in(functions: list[Function]) -> list[int]:
    """Numbers in the code, which inputs should often be equal to."""
    found = {0}
    for function in functions:
        found.update(map(int, re.findall(r"i32 (-?\d+)", " ".join(function.constants.values()))))
        low_halves = {}
        for op in (each.op for each in function.instructions()):
            numbers = [each for each in op.values if isinstance(each, int)]
            if numbers and re.match(r"(t|t2)?(CM[PN]|TST|TEQ|MOV|MVN|SUB)", op.opcode):
                number = -numbers[0] if "CMN" in op.opcode else numbers[0]
                if "MOVTi16" in op.opcode:
                    number = number << 16 | low_halves.get(op.values[0], 0)
                low_halves[op.values[0]] = number
                found.add(number)
    return sorted(found)


def words_of_subject(
    seed: int,
    count: int,
    is_thumb: bool,
    results: tuple[int, int],
    callees: list[Callee],
    constants: list[int],
    argument_words: int = 0,
    objects: Sequence[tuple[int, int]] = (),
) -> list[int]:
    """Those of `subject` in harness.h."""
    padded = [*objects, *[(0, 0)] * (_MOST_OBJECTS - len(objects))]
    return [
        *(seed, INPUTS, count, is_thumb, *results, argument_words),
        *(word for callee in callees for word in callee),
        *(len(objects), *(word for each in padded for word in each)),
        *(len(constants), *constants),
    ]


def _description(subject: Subject, functions: list[Function], seed: int) -> list[int]:
    header = subject.before.header
    objects = [
        (int(each["offset"]), int(each["size"]))
        for each in keys.mappings(header, "stack")
        if each["type"] == "default"
    ][:_MOST_OBJECTS]
    ends = [int(each["offset"]) + int(each["size"]) for each in keys.mappings(header, "fixedStack")]
    argument_words = min((max([0, *ends]) + 3) // 4, _CALLER_WORDS)
    known = subject.before.is_thumb, subject.results, subject.callees, constants_in(functions)
    return words_of_subject(seed, len(functions), *known, argument_words, objects)


def _fenced(function: Function) -> Function:
    """With a trap at its end, so that no mutant runs on into data or into another."""
    trap = parse_instruction("tUDF 1" if function.is_thumb else "UDF 1")
    number = max(block.number for block in function.blocks) + 1
    return replace(function, blocks=[*function.blocks, Block(number, [trap])])


def readable(text: str) -> str:
    """llc cannot read two things that it prints: a bare symbol as a constant, and ADC or SBC."""
    text = re.sub(r"'(ptr @\w+)'", r"'ptr getelementptr (i8, \1, i32 0)'", text)
    return re.sub(r" (t2)?(ADC|SBC|RSC)r.*", r"\g<0>, implicit-def $cpsr", text)


def tables(words: list[int], names: list[str]) -> str:
    """In IR, what the harness is told of a subject, and which functions it runs."""
    return (
        f"@subject = constant [{len(words)} x i32] "
        f"[{', '.join(f'i32 {each % 2**32}' for each in words)}]\n"
        f"@functions = constant [{len(names)} x ptr] [{', '.join(f'ptr @{e}' for e in names)}]"
    )


def _compiles(subject: Subject, functions: list[Function], seed: int, output: Path) -> bool:
    named, outlined = {}, {}
    for index, each in enumerate(functions):
        named[f"f{index}"] = _fenced(renaming_outlined(each, f"_{index}"))
        for name, body in subject.outlined.get(each, {}).items():
            outlined[f"{name}_{index}"] = _fenced(renaming_outlined(body, f"_{index}"))
    more_ir = tables(_description(subject, functions, seed), list(named))
    # That key keeps llc's verifier away, as in a release build.
    text = readable(module_text(named | outlined, more_ir=more_ir, more_keys="failedISel: true\n"))
    after = subject.after
    needs_it = after.is_thumb and not after.target.lacks_thumb2 and not after.has_it_blocks
    start = subject.earlier_pass or "if-converter" * needs_it
    flags = [f"-start-after={start}", *_WITH_IT_PASS] if start else [*_AS_IT_STANDS]
    flags += ["-filetype=obj", "-o", output]
    try:
        command = ["llc-22", "-x=mir", *flags]
        done = subprocess.run(
            command, input=text.encode(), capture_output=True, env=QUIET, timeout=20
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


@cache
def _libraries() -> list[str]:
    """GCC's, if it is there, for what a backend calls in place of an operation."""
    if not shutil.which("arm-none-eabi-gcc"):
        return []
    words = ["arm-none-eabi-gcc", "-march=armv7-a", "-mthumb"]
    asked = (f"-print-file-name={each}.a" for each in ("libgcc", "libc"))
    found = (subprocess.check_output([*words, each], text=True).strip() for each in asked)
    return list(filter(os.path.isabs, found))


def _run(harness: Path, code: Path) -> bytes:
    program = code.with_name("program")
    linking = ["ld.lld-22", "--threads=1", "--image-base=0x58000000", "-z", "separate-code"]
    if subprocess.run(
        [*linking, harness, code, *_libraries(), "-o", program], capture_output=True
    ).returncode:
        raise UnsuitableError("lld rejects it")
    # A mutant may jump anywhere, even to a system call, so it does not get root's rights.
    code.parent.chmod(0o755)
    user = "nobody" if os.geteuid() == 0 else None
    command = ["qemu-arm", "-cpu", "cortex-a15", program]
    try:
        done = subprocess.run(
            command, input=b"", capture_output=True, timeout=120, user=user, cwd=code.parent
        )
        return done.stdout
    except subprocess.TimeoutExpired:
        return b""


def answers(harness: Path, code: Path, count: int) -> list[str]:
    """For each of the mutants in this object: how it differs."""
    report = _run(harness, code)
    if len(report) != 4 + count:
        raise UnsuitableError("the harness did not finish")
    if struct.unpack_from("<I", report)[0] < FEWEST_DECIDING:
        raise UnsuitableError("too few inputs decide anything")
    return [DIFFERENCES[byte] for byte in report[4:]]


def differences(
    harness: Path, subject: Subject, mutants: list[Function], seed: int
) -> list[str | None]:
    """For each mutant: how it differs, "" if no input shows that, or None if llc emits no code."""
    if subject.earlier_pass:  # whose input llc cannot take up from the same point
        subject = replace(subject, before=subject.after)
    sides = [subject.before, subject.after]
    with tempfile.TemporaryDirectory() as folder:
        code, kept = Path(folder, "code.o"), mutants
        if not _compiles(subject, sides + mutants, seed, code):
            if not _compiles(subject, sides, seed, code):
                raise UnsuitableError("llc rejects it")
            kept = [each for each in mutants if _compiles(subject, [each], seed, code)]
            if not _compiles(subject, sides + kept, seed, code):
                raise UnsuitableError("llc rejects its mutants together")
        found = dict(zip(kept, answers(harness, code, len(kept)), strict=True))
    return [found.get(each) for each in mutants]
