"""Is each function of an object read, and do its assembly and objdump's text read the same?"""

from collections import Counter

from backend.binary.instructions.operations import VECTOR
from backend.binary.provenance import provenance_of
from backend.mir.operands import IMPLICIT
from bench.machine_code.libraries import (
    CLANG_FLAGS,
    CLANG_HEADERS,
    GCC,
    GCC_FLAGS,
    made,
    run,
    source_of,
)
from emulator.encode.round_trip import round_trips
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.inputs.machine_code import MachineFile

_BY_PROOF = Settings(runs_when_proved=False, proof_only=True)


def _builds(work, libraries):
    for library in libraries:
        source = source_of(work, library)
        for target in GCC_FLAGS:
            compilers = {
                "clang": (["clang-22", *CLANG_FLAGS[target]], CLANG_HEADERS, "llvm-objdump-22"),
                "GCC": ([GCC, *GCC_FLAGS[target]], [], "arm-none-eabi-objdump"),
            }
            for name, (compiler, headers, objdump) in compilers.items():
                if (library, target) != ("duktape", "m4"):
                    stem = f"{library}-{name}-{target}"
                    text = made(work / f"{stem}.s", *compiler, *headers, "-S", source)
                    code = made(work / f"{stem}.o", *compiler, "-g0", "-c", text)
                    yield (
                        name,
                        stem,
                        code.read_bytes(),
                        text.read_bytes(),
                        run(objdump, "-dr", code),
                    )


def _shape(function):
    """All but the names of data, which objdump's text gives only as a section and an offset."""

    def value(operand):
        text = function.constants[operand.value] if operand.kind == "c" else ""
        return "an address" if "ptr" in text or operand.prefix else text or operand.value

    steps = [
        [
            (each.op.opcode, *(value(e) for e in each.op.operands if not e.flags & IMPLICIT))
            for each in block.instructions
        ]
        for block in function.blocks
    ]
    return steps, function.jump_tables


def _problem(unread, assembly, listed):
    function = unread.read()
    if gaps := provenance_of(function).gaps + provenance_of(function).doubts:
        return "not read: " + gaps[0]
    for item, theirs, ours in round_trips(unread.lifter.walk(unread.routine)[0]):
        if ours != theirs and item.op:
            return f"not encoded back: {item.statement.shown}"
    if not (judgement := judge(function, assembly.read(function), _BY_PROOF)).passed:
        return "its assembly differs: " + judgement.reason
    if _shape(listed.read()) != _shape(function):
        return "objdump's text differs: " + str(provenance_of(listed.read()).gaps[:1])
    return ""


def measure(work, libraries):
    counts = Counter()
    for compiler, stem, *contents in _builds(work, libraries):
        code, assembly, listed = (MachineFile(each, stem).functions() for each in contents)
        for name, unread in code.items():
            problem = _problem(unread, assembly[name], listed[name])
            is_opaque = any(each.startswith(VECTOR) for each in unread.read().opcodes())
            counts.update({(compiler, "all"): 1, (compiler, "read"): not problem})
            counts[compiler, "opaque"] += is_opaque and not problem
            if problem:
                yield f"  {stem}: {name}", problem
    for compiler in ("clang", "GCC"):
        read, total = counts[compiler, "read"], counts[compiler, "all"]
        yield (
            f"{compiler}: read alike in all three forms",
            f"{read:,} of {total:,} ({read / total:.1%})",
        )
        yield "  of those, with NEON that has no row", counts[compiler, "opaque"]
