"""One batch of IR, through the whole backend. Its final code is run against it, and not proved."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from backend.ir.module import Definition
from backend.ir.types import Type
from backend.mir.ir_function import ir_function
from backend.mir.reader import Document, read_function, split_documents
from emulator.from_ir import FromIr
from emulator.run.ir.latitude import Latitude
from emulator.verdict import Judgement, Kind, Settings, Verdict, internal_error
from ifcvt.compilers.llc import Llc
from ifcvt.driver.options import Options
from ifcvt.driver.steps import cannot_ship
from ifcvt.fuzz import findings
from ifcvt.fuzz.causes import WHOLE_BACKEND, Cause
from ifcvt.fuzz.from_c import results_of
from ifcvt.fuzz.ir.edits import body_of, oddities, size_of, smaller_versions
from ifcvt.fuzz.ir.setups import Setup
from ifcvt.fuzz.ir.sources import random_batch, renamed
from ifcvt.fuzz.known import case_like
from ifcvt.fuzz.recipe import BatchOutcome, Finding, Known, Recipe
from ifcvt.inputs.ir import functions_in
from ifcvt.reduce.source_code import Reproduction, reduced_ir
from ifcvt.reduce.trials import symptom

_TO_THE_END = "-stop-after=arm-low-overhead-loops"
_MOST_FAILED_RUNS = 10  # of llc, on one batch
_RUNS, _RUNS_TO_REDUCE = 12, 24
_WORK = 2_000  # in steps of the IR
_SETTINGS = Settings(shrinks=False)
_AT_ONCE = 16  # smaller versions
_CALLEE = re.compile(r"call [^@%\n]*@(?!llvm\.)([\w.]+)")
_EXPANDED = re.compile("atomicrmw|cmpxchg|vector.reduce|masked")
_INTRINSIC = re.compile(r"@llvm\.(.*?)(?:\.(?:v\d+)?(?:[ifp]|bf)\d+)*")
_NAME = re.compile(r'[@#%!$](?:"[^"]*"|[-\w.$]+)')
_PLUMBING = {"ret", "br", "load", "store", "getelementptr", "extractvalue", "alloca"}
_TELLING_WORDS = re.compile(r"byval|sret|musttail|tail call|cmse_\w+|\.\.\.|volatile")


class _Failure(NamedTuple):
    setup: Setup
    text: str
    judgement: Judgement


def _judgement(given: Definition, compiled: Document, runs: int) -> Judgement:
    """What has no meaning as it was given may have one as the passes on IR leave it."""
    assert compiled.ir
    has_same_calls = _CALLEE.findall(given.text) == _CALLEE.findall(compiled.ir.text)

    def search(ir: Definition, latitude: Latitude) -> Judgement:
        source = ir_function(compiled.name, ir, compiled.target, compiled.file)
        return FromIr(source, _SETTINGS).search(code, latitude, work=_WORK, most_runs=runs)

    try:
        code = read_function(compiled)
        latitude = Latitude.NONE if has_same_calls else Latitude.IR_PASSES
        found = cannot_ship(code) or search(given, latitude)
        if found.kind or found.coverage.runs or not _EXPANDED.search(given.text):
            return found
        return search(compiled.ir, Latitude.NONE)
    except Exception as error:  # one function must not cost the batch
        return internal_error(error)


@dataclass(frozen=True)
class _Judge:
    llc: Llc
    shared: str
    flags: tuple[str, ...]  # the user's

    def _compiled(
        self, setup: Setup, functions: Mapping[str, str]
    ) -> Iterator[tuple[str, Document | Judgement]]:
        """Leaves out what is not valid IR, and gives up if llc hangs."""
        parts, failed_runs = [list(functions)], 0
        while parts and failed_runs < _MOST_FAILED_RUNS:
            if not (names := parts.pop()):
                continue
            module = setup.module(self.shared, {each: functions[each] for each in names})
            flags = [*setup.flags, *self.flags, _TO_THE_END]
            done = self.llc.run(module, flags, ".ll", len(names))
            if done.status == 0:
                documents = split_documents(done.output, "repro.ll", setup.target)[1]
                yield from ((each.name, each) for each in documents if each.name in functions)
                continue
            if done.status is None:
                return
            failed_runs += 1
            blamed = names[0] if len(names) == 1 else done.blamed or _named_in(done.errors, module)
            if blamed not in names:
                parts += [names[len(names) // 2 :], names[: len(names) // 2]]
                continue
            if done.died and (done.crashed or "Cannot select" in done.errors):
                yield blamed, self.llc.crash(done)
            at = names.index(blamed)
            parts += [names[at + 1 :], names[:at]] if done.died else [names[:at] + names[at + 1 :]]

    def judgements(
        self, setup: Setup, functions: Mapping[str, str], runs: int
    ) -> Iterator[tuple[str, Judgement]]:
        given = functions_in(setup.module(self.shared, functions), setup.target)
        for name, compiled in self._compiled(setup, functions):
            if isinstance(compiled, Judgement):
                yield name, compiled
            else:
                yield name, _judgement(given[name][1], compiled, runs)

    def _first_alike(self, failure: _Failure, setup: Setup, texts: list[str]) -> _Failure | None:
        for start in range(0, len(texts), _AT_ONCE):
            some = dict(enumerate(texts[start : start + _AT_ONCE]))
            functions = {f"v{at}": renamed(text, f"v{at}") for at, text in some.items()}
            for name, judgement in self.judgements(setup, functions, _RUNS_TO_REDUCE):
                if symptom(judgement) == symptom(failure.judgement):
                    return _Failure(setup, some[int(name[1:])], judgement)
        return None

    def reduced(self, failure: _Failure, until: float) -> _Failure:
        """`until` is by `time.time`."""
        while time.time() < until:
            texts = smaller_versions(failure.text, self.shared)
            smaller = self._first_alike(failure, failure.setup, texts)
            plainer = (
                self._first_alike(failure, e, [failure.text]) for e in failure.setup.plainer()
            )
            if not (better := smaller or next(filter(None, plainer), None)):
                break
            failure = better
        return failure


def _named_in(errors: str, module: str) -> str:
    """The function that llc refuses."""
    if line := re.search(r"input\.ll:(\d+):", errors):
        before = "\n".join(module.split("\n")[: int(line[1])])
        return "".join(re.findall(r"(?m)^define [^@]*@(\w+)", before)[-1:])
    return "".join(re.findall(r"in function (\w+)", errors)[:1])


def _traits_of(type_: Type) -> Iterator[str]:
    element = type_.element
    if type_.kind == "vector":
        yield "vector of i1" if element.width == 1 else "vector"
    if element.kind in ("half", "bfloat"):
        yield element.kind


def _cause(failure: _Failure, shared: str) -> Cause:
    """By the operations, the types and the choices that it has."""
    traits = {
        *failure.setup.choices,
        *_TELLING_WORDS.findall(failure.text),
        *oddities(failure.text),
    }
    body = body_of(failure.text, shared)
    for each in body.signature.parameters if body else ():
        traits.update(_traits_of(each.type))
    for made in body.instructions() if body else ():
        intrinsic = _INTRINSIC.fullmatch(made.callee)
        traits.add(intrinsic[1] if intrinsic else made.opcode)
        for type_ in (made.type, *(each.type for each in made.operands)):
            traits.update(_traits_of(type_))
    if any(each.startswith("vector") for each in traits):
        traits.update(filter(failure.setup.has, ("neon", "mve")))
    traits = (traits - _PLUMBING) or traits
    return Cause(symptom(failure.judgement), (), tuple(sorted(traits)), WHOLE_BACKEND)


def _files(recipe: Recipe, judge: _Judge, failure: _Failure, cause: Cause) -> dict[str, str]:
    """A full check of the small function names the pass, and writes the report."""
    llc, flags = judge.llc, (*failure.setup.flags, *judge.flags)
    text = failure.setup.module(
        _used(judge.shared, failure.text), {"f": renamed(failure.text, "f")}
    )
    fault = Reproduction(cause.kind, ("repro.ll", "--llc", llc.release.llc, "--", *flags))
    if recipe.seconds_for_c and not case_like(cause, recipe.gallery):
        small = reduced_ir(text, fault, llc.release, recipe.seconds_for_c)
        text = text if small == text else text.partition("\n")[0] + "\n" + small
    options = Options(
        llc=llc.release.llc, flags=flags, timeout=recipe.seconds, runs=_RUNS_TO_REDUCE
    )
    result = next((e for e in results_of(text, options, "repro.ll") if e.judgement.kind), None)
    case = {"llc_args": [*flags], "fails_on": [llc.release.version]}
    if not result:
        return {"repro.ll": text, "case.yaml": findings.case_text(cause, failure.judgement, **case)}
    case["pass"] = list(result.passes_at_fault[:1])
    return {
        "repro.ll": text,
        "case.yaml": findings.case_text(cause, result.judgement, **case),
        "report.md": findings.source_report(result, "repro.ll", fault),
    }


def _used(shared: str, text: str) -> str:
    """Less the variables, declarations, types and attributes that nothing names."""
    lines = shared.splitlines(keepends=True)
    while True:
        mentions = Counter(_NAME.findall("".join(lines) + text))
        names = (_NAME.search(each, each.find("@") if "declare" in each else 0) for each in lines)
        used = [e for e, name in zip(lines, names, strict=True) if name and mentions[name[0]] > 1]
        if used == lines:
            return "".join(lines)
        lines = used


def run_batch(recipe: Recipe, llc: Llc, random: Random, known: Known) -> BatchOutcome:
    setup, unit = random_batch(recipe.ir_sources, recipe.target, llc, random)
    judge = _Judge(replace(llc, seconds=recipe.seconds / 10), unit.shared, recipe.flags)
    report, failures = BatchOutcome(), []
    for name, judgement in judge.judgements(setup, unit.functions, _RUNS):
        has_agreed = not judgement.kind and judgement.coverage.runs
        report.count("agreed" if has_agreed else judgement.verdict)
        if judgement.verdict is Verdict.MISCOMPILED:
            failures.append(_Failure(setup, unit.functions[name], judgement))
    wrong = [each for each in failures if each.judgement.kind is not Kind.CRASH]
    for some in (wrong, failures):
        outlines = [(_cause(each, unit.shared), size_of(each.text)[0]) for each in some]
        if (chosen := findings.most_novel(outlines, known, random)) is not None:
            small = judge.reduced(some[chosen], time.time() + recipe.seconds_to_reduce)
            cause = _cause(small, unit.shared)
            is_new = findings.is_new(cause, known)
            report.finding = Finding(cause, _files(recipe, judge, small, cause) if is_new else {})
            break
    return report
