"""Mutants of GCC's conditional execution. GNU as builds them, and qemu-arm says which differ.

Each is judged twice: with the signatures that DWARF gives, and with none.
"""

import re
import subprocess
from collections import Counter
from random import Random

from backend.binary.signatures import CORE_ARGUMENTS, FLOAT_ARGUMENTS, spelled
from bench.machine_code.libraries import GCC, SWITCHED_OFF, WITH, WITHOUT, made, source_of
from bench.mutants import qemu
from bench.mutants.prepare import C_FILES, LARGEST
from bench.mutants.standalone import SYMBOLS, Callee, UnsuitableError
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.inputs.machine_code import MachineFile
from isa.conditions import NAMES
from isa.registers import FIRST_FLOAT_UNIT

_BUILDS = {
    "ARM": "-mcpu=cortex-a7 -mfloat-abi=hard -marm -O2",
    "Thumb-2": "-mcpu=cortex-a7 -mfloat-abi=hard -mthumb -O2",
}
SHIMS = ("-fno-section-anchors", '-D__builtin_arm_dmb(x)=asm volatile("dmb":::"memory")')
_MUTANTS_EACH = 10
_PREDICATED = re.compile(
    r"\t(?!b[a-z]{2}\t|it|teq\t|v?mls[.\t]|lsls\t|movs\t|[as][db]cs\t|bics\t|muls\t)"
    r"\w+?(eq|ne|c[sc]|mi|pl|hi|ls|[gl][et])(\.[\w.]+)?\t"
)
FUNCTION = re.compile(r"(?ms)^([\w.]+):\n(.*?)^\t\.size\t\1,")
_SYMBOL = re.compile(r"(?m)(^\tbl?x?(?:[a-z]{2})?\t|\.word\t|:(?:lower|upper)16:)([A-Za-z_][\w.]*)")
_REGISTER = re.compile(r"r\d+|ip|lr|fp")


def _mutated(line, random, is_thumb):
    """With another number, register, operation or condition; or with no effect."""
    found = _PREDICATED.match(line)
    head, operands = line[: found.end()], line[found.end() :].partition("@")[0]
    changes = [
        head + re.sub(r"#(\d+)", lambda each: f"#{int(each[1]) + 1}", operands, count=1),
        head + re.sub(r"(.*)\br([0-7])\b", lambda e: f"{e[1]}r{int(e[2]) ^ 1}", operands, count=1),
        head + re.sub(r"^r([0-7])\b", lambda each: f"r{int(each[1]) ^ 1}", operands),
        re.sub(r"^\t(add|orr|and)", "\teor", head) + operands,
        f"\tmov{found[1]}\tr8, r8",
    ]
    if not is_thumb:
        for condition in (random.choice(NAMES), ""):
            changes.append(head[: found.start(1)] + condition + head[found.end(1) :] + operands)
    return random.choice([each for each in changes if each != head + operands])


def _mutants(body, random, is_thumb):
    lines = body.split("\n")
    sites = [at for at, line in enumerate(lines) if _PREDICATED.match(line)]
    chosen = random.choices(sites, k=min(_MUTANTS_EACH, 4 * len(sites))) if sites else ()
    texts = (
        "\n".join([*lines[:at], _mutated(lines[at], random, is_thumb), *lines[at + 1 :]])
        for at in chosen
    )
    return list(dict.fromkeys(texts))


def _split(mask):
    return mask & CORE_ARGUMENTS, (mask & FLOAT_ARGUMENTS) >> FIRST_FLOAT_UNIT


class Subject:
    """One function, with the harness's names for what it refers to."""

    def __init__(self, is_thumb, signatures):
        self.is_thumb, self.signatures = is_thumb, signatures
        self.callees, self.globals = {}, {}

    def _renamed(self, found):
        if _REGISTER.fullmatch(found[2]) or found[2] == "device":
            return found[0]
        is_called = found[1].startswith("\tb")
        known = self.callees if is_called else self.globals
        number = known.setdefault(found[2], len(known))
        if number >= SYMBOLS:
            raise UnsuitableError("too many symbols")
        return f"{found[1]}{'callee' if is_called else 'global'}{number}"

    def text(self, name, body):
        body = re.sub(r"\.LC\d+", lambda each: "string" + each[0][3:], body)
        body = _SYMBOL.sub(self._renamed, body).replace(".L", f".L{name}_")
        mode = ".thumb" if self.is_thumb else ".arm"
        heading = f".syntax unified\n.cpu cortex-a7\n.fpu neon-vfpv4\n{mode}\n.p2align 3\n"
        return (
            f"{heading}.type {name}, %function\n{name}:\n{body}\tudf #1\n.size {name}, .-{name}\n"
        )

    def _callee(self, name):
        found = self.signatures.get(name)
        if not found or found.arguments is None:
            return Callee()
        return Callee(*_split(found.arguments), never_returns=not found.returns)

    def object_text(self, bodies, seed):
        texts = [self.text(f"f{index}", each) for index, each in enumerate(bodies)]
        callees = [*map(self._callee, self.callees), *[Callee()] * (SYMBOLS + 1)][: SYMBOLS + 1]
        numbers = sorted({0, *map(int, re.findall(r"#(-?\d+)\b(?!\.)", bodies[0]))})
        results = _split(self.signatures[""].results)
        words = qemu.words_of_subject(seed, len(bodies), self.is_thumb, results, callees, numbers)
        return (
            '.section mutants, "ax"\n' + "".join(texts) + ".section .rodata\n.p2align 2\n"
            f".global subject, functions\nsubject: .word {', '.join(map(str, map(int, words)))}\n"
            f"functions: .word {', '.join(f'f{index}' for index in range(len(bodies)))}\n"
        )

    def stated(self):
        yield f"() -> {spelled(self.signatures[''].results).replace('nothing', 'void')}"
        for name, number in self.callees.items():
            if (found := self.signatures.get(name)) and found.arguments is not None:
                listed = spelled(found.arguments).replace("nothing", "void")
                yield f"callee{number}({listed}) -> {'r0' if found.returns else 'noreturn'}"


def assembles(text, output):
    command = ["arm-none-eabi-as", "-mfloat-abi=hard", "-o", output]
    return subprocess.run(command, input=text.encode(), capture_output=True).returncode == 0


def _verdict(texts, signatures):
    first, second = (MachineFile(e.encode(), "f", signatures=signatures).functions() for e in texts)
    before = first["f"].read()
    return judge(before, second["f"].read(before), Settings(shrinks=False))


def _functions(work, libraries):
    for mode, flags in _BUILDS.items():
        for source in (*C_FILES, *(source_of(work, each) for each in libraries)):
            command = [GCC, *flags.split(), *SWITCHED_OFF, *SHIMS, source]
            stem = work / f"mutants-{source.stem}-{mode}"
            try:
                code = made(stem.with_suffix(".o"), *command, "-g", "-c")
            except subprocess.CalledProcessError:
                continue  # it is written for clang
            described = MachineFile(code.read_bytes(), "f").functions()
            before, after = (
                dict(FUNCTION.findall(made(work / f"{stem}{e}.s", *command, e, "-S").read_text()))
                for e in (WITHOUT, WITH)
            )
            for name in sorted(before.keys() & after.keys() & described.keys()):
                if len(re.findall(r"(?m)^\t[a-z]", after[name])) <= LARGEST:
                    signatures = described[name].stated_signatures()
                    if "" in signatures and signatures[""].results is not None:
                        yield mode, name, before[name], after[name], signatures


def measure(work, libraries):
    harness, code, counts = qemu.build_harness(work), work / "mutants" / "code.o", Counter()
    code.parent.mkdir(exist_ok=True)
    for mode, name, before, after, signatures in _functions(work, libraries):
        random, subject = Random(name), Subject(mode != "ARM", signatures)
        try:
            mutants = _mutants(after, random, subject.is_thumb)
            mutants = [each for each in mutants if assembles(subject.text("f", each), code)]
            text = subject.object_text([before, after, *mutants], random.getrandbits(32))
            answers = (
                mutants and assembles(text, code) and qemu.answers(harness, code, len(mutants))
            )
        except UnsuitableError:
            continue
        for mutant in (
            each for each, answer in zip(mutants, answers or (), strict=False) if answer
        ):
            texts = [subject.text("f", each) for each in (before, mutant)]
            for way, stated in (("with signatures", (*subject.stated(),)), ("with none", ())):
                judgement = _verdict(texts, stated)
                counts[way, str(judgement.verdict)] += 1
                if judgement.passed or judgement.verdict == "tested":
                    changed = set(mutant.split("\n")) - set(after.split("\n"))
                    yield f"  {mode}, {name}, {way}: {changed}", judgement.verdict
    yield from (
        (f"mutants that differ, {way}: {verdict}", n) for (way, verdict), n in counts.items()
    )
