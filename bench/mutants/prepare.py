"""Make mutants of correct conversions, and store each with qemu's answer."""

import json
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import islice, product
from pathlib import Path
from random import Random

import ifcvt
from backend.mir.model import Function
from backend.mir.writer import body_text
from backend.passes.annotate import recompute_liveness, reconnect
from backend.verify.verifier import introduced_faults
from bench import corpus
from bench.mutants import from_ir, qemu, total_ir
from bench.mutants.damage import DAMAGE
from bench.mutants.judging import CONTROL, INDEX, Mutant
from bench.mutants.late import ISLANDS, LATE_DAMAGE, STRETCH
from bench.mutants.standalone import Subject, UnsuitableError, module_text, subject_of
from emulator.code.outlined import outlined_callee

LARGEST = 150  # instructions
MUTANTS_EACH = 14
MOST_ALIKE = (
    2  # of one function's mutants in which qemu sees no difference; they take long to judge
)
C_FILES = (
    Path(__file__).with_name("functions.c"),
    Path(__file__).parents[2] / "fixtures/firmware.c",
)
BUILDS = {
    "m0-Os": "--target=thumbv6m-none-eabi -mcpu=cortex-m0 -Os",
    "m0-O2": "--target=thumbv6m-none-eabi -mcpu=cortex-m0 -O2",
    "m3-Oz": "--target=thumbv7m-none-eabi -mcpu=cortex-m3 -Oz",
    "m4-O2": "--target=thumbv7em-none-eabihf -mcpu=cortex-m4 -O2",
    "m7-Os": "--target=thumbv7em-none-eabihf -mcpu=cortex-m7 -Os",
    "a7-O2": "--target=armv7a-none-eabihf -mcpu=cortex-a7 -marm -O2",
    "r5-Os": "--target=armv7r-none-eabihf -mcpu=cortex-r5 -marm -Os",
}

_FOR_EACH_PASS = ("m0-Os", "m4-O2", "a7-O2")
_EARLY_STAGES = from_ir.SELECTION, from_ir.ALLOCATION
IF_CONVERTER = "if-converter"
_EARLIER_PASSES = (
    *("stack-slot-coloring", "machine-cp", "machinelicm", "postra-machine-sink", "prologepilog"),
    *("machine-latecleanup", "branch-folder", "tailduplication", "machine-cp,1", "postrapseudos"),
    *("arm-ldst-opt", "arm-execution-domain-fix", "arm-pseudo", "thumb2-reduce-size"),
)
PASSES = (
    *_EARLIER_PASSES,
    IF_CONVERTER,
    "post-RA-sched",
    "block-placement",
    "thumb2-reduce-size,1",
    *("postmisched", ISLANDS),
)

Pair = tuple[str, Function, Function, *tuple[Function, ...]]  # its origin, its sides, new callees


def _compiled(path: Path, flags: str, side: str, stage: str) -> list[Function]:
    command = ["clang-22", *flags.split(), "-w", "-ffreestanding", "-S", path, "-o", "-"]
    command += ["-mllvm", f"-stop-{side}={stage}"]
    return ifcvt.loads(subprocess.check_output(command, text=True)).functions


def _by_llc(path: Path, stage: str) -> Iterator[tuple[Function, ...]]:
    def functions(side: str) -> dict[str, Function]:
        command = ["llc-22", "-O2", path, f"-stop-{side}={stage}", "-o", "-"]
        return {
            e.name: e for e in ifcvt.loads(subprocess.check_output(command, text=True)).functions
        }

    before, after = functions("before"), functions("after")
    for name, each in before.items():
        called = {outlined_callee(one.op) for one in after[name].instructions()} - before.keys()
        yield each, after[name], *(after[callee] for callee in sorted(called) if callee)


def pairs_of(source: str | Path, stage: str = IF_CONVERTER) -> Iterator[Pair]:
    """What LLVM makes of one of `BUILDS`, or of a `before` file or an `ir` file of the corpus."""
    if isinstance(source, Path) and source.suffix == ".ll":
        label, pairs = f"{stage}/{corpus.target_name(source)}-{source.stem}", _by_llc(source, stage)
    elif isinstance(source, Path):
        label, pairs = f"{corpus.target_name(source)}-{source.stem}", corpus.pairs(source)
    else:
        sides = (
            [each for path in C_FILES for each in _compiled(path, BUILDS[source], side, stage)]
            for side in ("before", "after")
        )
        label = source if stage == IF_CONVERTER else f"{stage}/{source}"
        pairs = zip(*sides, strict=True)
    for before, after, *outlined in pairs:
        if 4 <= sum(not each.op.is_debug for each in after.instructions()) <= LARGEST:
            yield f"{label}/{before.name}", before, after, *outlined


def _annotated(function: Function) -> Function:
    """With successors and liveness that fit its code, so that they do not give a mutant away."""
    constants = function.constants  # llc needs them numbered without gaps
    if not any(each.row.is_island_entry for each in function.operations()):
        reconnect(function)  # which would drop an island, since nothing leads to it
    recompute_liveness(function)
    function.constants = constants
    return function


def _subject(pair: Pair, random: Random, stage: str) -> Subject:
    origin, before, after, *outlined = pair
    if stage != IF_CONVERTER:
        if body_text(before) == body_text(after):
            raise UnsuitableError("the pass leaves it as it is")
    elif not (before.is_thumb and before.target.lacks_thumb2):
        if body_text(before) == body_text(after) or random.random() < 0.2:
            after = ifcvt.convert(before, cost="none").function
        if before.is_thumb and random.random() < 0.35:
            before, after = (
                ifcvt.convert(e, passes=["thumb2-it"]).function for e in (before, after)
            )
    subject = subject_of(origin, before, after, *outlined)
    subject.earlier_pass = stage if stage in (*_EARLIER_PASSES, *LATE_DAMAGE) else ""
    if introduced_faults(subject.before, _annotated(subject.after)):
        raise UnsuitableError("its liveness, worked out afresh, would give every mutant away")
    return subject


def _text(subject: Subject, function: Function) -> str:
    return module_text({"f": function, **subject.outlined.get(function, {})})


def _mutants(subject: Subject, random: Random, stage: str) -> Iterator[tuple[str, Function]]:
    """All different, and of as many kinds as apply. Those of a late pass's own come first."""
    seen, own = {_text(subject, subject.after)}, LATE_DAMAGE.get(stage, {})
    bodies, damage = subject.outlined[subject.after], DAMAGE | own
    for _ in range(2):
        for name in (*own, *own, *random.sample(list(DAMAGE), len(DAMAGE))):
            mutant = victim = subject.after.copy()
            subject.outlined[mutant] = {callee: each.copy() for callee, each in bodies.items()}
            if bodies and (name not in own or (name == "lose-lr" and random.random() < 0.5)):
                victim = random.choice(list(subject.outlined[mutant].values()))
            if not damage[name](victim, random):
                continue
            _annotated(victim)
            if (text := _text(subject, mutant)) not in seen:
                seen.add(text)
                yield name + "-outlined" * (victim is not mutant), mutant
            if len(seen) > MUTANTS_EACH:
                return


def store(
    pairs: Iterable[Pair], folder: Path, harness: Path, stage: str = IF_CONVERTER
) -> tuple[list[Mutant], Counter[str]]:
    """The rows of the index, and how often something was left out for each reason."""
    rows, left_out = [], Counter[str]()
    for pair in pairs:
        random = Random(pair[0])
        try:
            subject = _subject(pair, random, stage)
            mutants = [(CONTROL, subject.after.copy()), *_mutants(subject, random, stage)]
            subject.outlined[mutants[0][1]] = subject.outlined[subject.after]
            functions = [each for _, each in mutants]
            answers = qemu.differences(harness, subject, functions, random.getrandbits(32))
            if answers[0]:
                raise UnsuitableError("qemu tells its correct conversion from it")
        except UnsuitableError as error:
            left_out[f"functions: {error}"] += 1
            continue
        (folder / subject.origin).mkdir(parents=True)
        before = f"{subject.origin}/before.mir"
        (folder / before).write_text(module_text({"f": subject.before}))
        alike = 0
        for number, ((name, mutant), answer) in enumerate(zip(mutants, answers, strict=True)):
            if answer is None and name == STRETCH:
                answer = "llc finds it out of reach"
            if answer is None:
                left_out["mutants: llc emits no code"] += 1
                continue
            alike += not answer and name != CONTROL
            if not answer and alike > MOST_ALIKE:
                left_out["mutants: no difference seen, and enough such are kept"] += 1
                continue
            after = f"{subject.origin}/{number}-{name}.mir"
            (folder / after).write_text(_text(subject, mutant))
            rows.append(Mutant(before, after, name, answer))
    return rows, left_out


def _store_source(
    source: tuple[str | Path, str], folder: Path, harness: Path
) -> tuple[list[Mutant], Counter[str]]:
    return store(pairs_of(*source), folder, harness, source[1])


def prepare(
    corpus_folder: str | None, folder: Path, pool: Executor, stages: list[str], match: str
) -> Counter[str]:
    """Counts of what was made and left out. The index grows as each source is finished.

    Without a corpus, the mutants are of what each of LLVM's other passes makes of the C files.
    """
    counts = Counter[str]()
    if corpus_folder and stages:
        sources = [(path, stage) for stage in stages for path in corpus.files(corpus_folder, "ir")]
    elif corpus_folder:
        sources = [(e, IF_CONVERTER) for e in (*BUILDS, *corpus.files(corpus_folder, "before"))]
    else:
        sources = [
            (build, e) for build in _FOR_EACH_PASS for e in stages or PASSES if e != IF_CONVERTER
        ]
    sources = [each for each in sources if re.search(match, str(each[0]))]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(folder / INDEX, "x") as index:
        task = partial(_store_source, folder=folder, harness=qemu.build_harness(Path(scratch)))
        for rows, left_out in pool.map(task, sources):
            index.writelines(json.dumps(each._asdict()) + "\n" for each in rows)
            index.flush()
            counts.update({f"left out, {reason}": count for reason, count in left_out.items()})
            counts.update("functions" if e.mutation == CONTROL else "mutants" for e in rows)
            counts["mutants that differ under qemu"] += sum(bool(e.differs) for e in rows)
    return counts


def _store_family(source: total_ir.Source, stage: str, folder: Path, harness: Path) -> list[Mutant]:
    family, origin = from_ir.family_of(source, stage, harness), f"{stage}/{source.origin}"
    is_selection = stage == from_ir.SELECTION
    before = f"{origin}/before.{'ll' if is_selection else 'mir'}"
    (folder / origin).mkdir(parents=True)
    (folder / before).write_text(total_ir.total(source.ir) if is_selection else family.selected)
    rows = []
    for number, (name, text, answer) in enumerate([(CONTROL, family.right, ""), *family.mutants]):
        if answer or name == CONTROL:
            rows.append(Mutant(before, f"{origin}/{number}-{name}.mir", name, answer))
            (folder / rows[-1].after).write_text(text)
    return rows


def prepare_from_ir(folder: Path, wanted: int) -> Counter[str]:
    """So many that differ: half of each stage, and half from C and half from generated IR."""
    builds = BUILDS | {"m4-O0": BUILDS["m4-O2"].replace("-O2", "-O0")}
    written = [
        each
        for build, flags in builds.items()
        for path in C_FILES
        for each in total_ir.compiled(path, build, [*flags.split(), "-ffreestanding"], wanted / 8e3)
    ]
    Random(0).shuffle(written)
    counts = Counter[str]()
    generated = islice((each for each in total_ir.generated(0) if each.suits_qemu), wanted)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(folder / INDEX, "x") as index:
        harness = qemu.build_harness(Path(scratch))
        for sources, stage in product((iter(written), generated), _EARLY_STAGES):
            count = 0
            while 4 * count < wanted and (source := next(sources, None)):
                try:
                    rows = _store_family(source, stage, folder, harness)
                except UnsuitableError as error:
                    counts[f"left out, functions: {error}"] += 1
                    continue
                index.writelines(json.dumps(each._asdict()) + "\n" for each in rows)
                count += len(rows) - 1
                counts.update({"functions": 1, "mutants that differ under qemu": len(rows) - 1})
    return counts
