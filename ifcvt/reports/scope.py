"""What a check covers and what it rests on, as every report that is filed states it."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from emulator.verdict import Verdict
from ifcvt.driver.results import BAD_INPUT, FAILED, OK, Result, Summary
from ifcvt.inputs.llvm_passes import Start
from ifcvt.inputs.manifests import Compiler, HashedFile, Manifest
from ifcvt.inputs.model import IMAGE, OBJECT, LeftOut

# Those of docs/verdicts.md, in short.
ASSUMPTIONS = (
    "each instruction does what ifcvt's model of it says",
    "a callee, inline asm or an opcode outside the model reads and changes only memory and the "
    "registers that it declares",
    "the original has no undefined behaviour, its frame table and its aliasing facts are true, "
    "and distinct symbols name distinct memory",
    "a jump table leads to the entry that its operands select",
    "a hardware loop that is entered counts its iterations or elements from a positive number",
    "code neither reads its own instructions nor depends on their addresses",
    "the stack has room, and only a strictfp function's floating-point exceptions matter",
    "timing, unwind directives and debug information are not judged",
)
_BESIDE_THE_BUILD = "code in the image that no entry compiles, such as a library's, is not judged"


def assumptions(start: Start | None) -> list[str]:
    """`start` is that of a whole pipeline, if one was followed."""
    return [start.not_judged, *ASSUMPTIONS] if start else list(ASSUMPTIONS)


def passes_of(results: list[Result]) -> tuple[str, ...]:
    """In the order in which they ran."""
    each_way = dict.fromkeys(tuple(p for step in e.steps for p in step.passes) for e in results)
    longest_first = sorted(each_way, key=len, reverse=True)
    return tuple(dict.fromkeys(name for way in longest_first for name in way))


class Configuration(NamedTuple):
    """What the inputs that are compiled alike have in common."""

    compilers: tuple[Compiler, ...]
    flags: tuple[str, ...]
    passes: tuple[str, ...]


@dataclass
class Input:
    file: str
    manifest: Manifest
    results: list[Result] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    configuration: int = 0  # its number, from 1; none if nothing compiled it or changed it

    @property
    def outcome(self) -> str:
        counts = Counter(each.judgement.verdict for each in self.results)
        words = [f"{counts[each]:,} {each}" for each in Verdict if counts[each]]
        return ", ".join([*words, *dict.fromkeys(each.why for each in self.left_out)])


class Scope:
    def __init__(self, summary: Summary) -> None:
        inputs: dict[Manifest, Input] = {}
        for part in summary.parts:
            if manifest := part.manifest:
                own = inputs.setdefault(manifest, Input(manifest.files[0].path, manifest))
                own.results += [part] if isinstance(part, Result) else []
                own.left_out += [part] if isinstance(part, LeftOut) else []
        self.inputs = sorted(inputs.values(), key=lambda each: each.file)
        numbers: dict[Configuration, int] = {}
        for each in self.inputs:
            key = Configuration(
                each.manifest.compilers, each.manifest.flags, passes_of(each.results)
            )
            if each.results and any(key):
                each.configuration = numbers.setdefault(key, len(numbers) + 1)
        self.configurations = list(numbers)
        # Each input stands beside the first of its files.
        self.files: list[tuple[HashedFile, Input | None]] = [
            (file, None if index else each)
            for each in self.inputs
            for index, file in enumerate(each.manifest.files)
        ]
        self.files += [(file, None) for file in summary.files]
        self.assumptions = assumptions(summary.start)
        self.assumptions += [_BESIDE_THE_BUILD] * ("image" in summary.options)
        self.assumed_for: dict[str, list[str]] = {}  # the functions, by what else they rest on
        for result in summary.results:
            if assumption := result.judgement.assumption:
                self.assumed_for.setdefault(assumption, []).append(result.function)
        self.options = [f"{name}={value}" for name, value in summary.options.items()]
        self.conclusion = conclusion(summary)


def short_path(path: str) -> str:
    """From the working folder, if it lies in that."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def conclusion(summary: Summary) -> str:
    """The one sentence to sign, or why there is none."""
    status, results = summary.status, summary.results
    if status == FAILED:
        wrong = sum(bool(each.judgement.kind) and not each.is_accepted for each in results)
        return f"Failed: {_counted(wrong, 'function')} miscompiled."
    if status == BAD_INPUT:
        return "Failed: some input has errors." if results else "Failed: no function was judged."
    proved = sum(each.judgement.passed for each in results)
    share = f"{proved:,} of {_counted(len(results), 'function')} proved or unchanged"
    if status != OK:
        return f"Not passed: {share}, and something is not proved or was skipped."
    if summary.accepted or proved < len(results):
        exceptions = len(results) - proved + sum(each.is_accepted for each in summary.left_out)
        return f"Passed with exceptions: {share}, and {_counted(exceptions, 'finding')} accepted."
    which = "the function" if proved == 1 else f"any of the {proved:,} functions"
    linked = "" if summary.in_image is None else f" The image holds {summary.in_image:,} of them."
    return f"Passed: {_claim(summary)} did not change the behaviour of {which} checked.{linked}"


def _claim(summary: Summary) -> str:
    ends = {each.steps[-1].passes if each.steps else () for each in summary.results}
    start = (summary.start or Start.ALLOCATED).place
    if ends == {(OBJECT,)}:
        return f"from {start} to these object files, the compiler"
    if ends == {(IMAGE,)}:
        return f"from {start} to this image, the compiler and the linker"
    return "what was compared"
