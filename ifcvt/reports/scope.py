"""What a check covers and what it rests on, as every report that is filed states it."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from emulator.verdict import Verdict
from ifcvt.driver.results import BAD_INPUT, FAILED, OK, Result, Summary
from ifcvt.inputs.llvm_passes import Start
from ifcvt.inputs.manifests import Compiler, HashedFile, Manifest
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.names import counted, some_of
from ifcvt.reports.image import sizes_text

# Those of docs/verdicts.md, in short.
ASSUMPTIONS = (
    "each instruction does what ifcvt's model of it says",
    "a callee, inline asm or an opcode outside the model reads and changes only memory and the "
    "registers that it declares",
    "the original has no undefined behaviour, its frame table and its aliasing facts are true, "
    "and variables that it declares apart lie apart",
    "a jump table leads to the entry that its operands select",
    "a hardware loop that is entered counts its iterations or elements from a positive number",
    "code neither reads its own instructions nor depends on their addresses",
    "the stack has room, and only a strictfp function's floating-point exceptions matter",
    "timing, unwind directives and debug information are not judged",
)
_OF_AN_IMAGE = (
    "the linker script is right: the addresses that it chooses, and the symbols that it defines",
    "foreign and stamped bytes of the image are right, since they are not judged",
)
_FAILURES: dict[str, str] = {
    Verdict.MISCOMPILED: "miscompiled: {}",
    Omission.ERROR: "some input has errors: {}",
    Omission.DIFFERS: "the image differs in {}",
    Omission.ABSENT: "the image lacks {}",
    Verdict.UNKNOWN: "not proved: {}",
    Verdict.TESTED: "only tested: {}",
    Omission.SKIPPED: "skipped: {}",
    Omission.FOREIGN: "{} has foreign bytes that no baseline accepts",
}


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
                if isinstance(part, Result):
                    own.results.append(part)
                else:
                    own.left_out.append(part)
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
        if summary.account:
            self.assumptions += _OF_AN_IMAGE
        self.assumed_for: dict[str, list[str]] = {}  # the functions, by what else they rest on
        for result in summary.results:
            if assumption := result.judgement.assumption:
                self.assumed_for.setdefault(assumption, []).append(result.function)
        self.options = typed(summary.options)
        self.conclusion = conclusion(summary)


def typed(options: Mapping[str, object]) -> str:
    """The options as they would be typed on the command line."""
    words: list[str] = []
    for name, value in sorted(options.items(), key=lambda each: each[0] == "flags"):
        option = "--" + ("signature" if name == "signatures" else name.replace("_", "-"))
        values = list(map(str, value)) if isinstance(value, tuple) else [str(value)]
        if name == "flags":
            words += ["--", *values]
        elif value is True:
            words.append(option)
        else:
            words += [word for each in values for word in (option, each)]
    return shlex.join(words)


def what_failed(summary: Summary) -> list[str]:
    """Each kind of finding that keeps the status from 0, the worst first, with some names."""
    names: dict[str, list[str]] = {each: [] for each in _FAILURES}
    for part in summary.findings:
        if not part.is_accepted:
            outcome = part.why if isinstance(part, LeftOut) else part.judgement.verdict
            names[outcome].append(part.function or os.path.basename(part.file))
    return [
        _FAILURES[outcome].format(some_of(dict.fromkeys(each)))
        for outcome, each in names.items()
        if each
    ]


def conclusion(summary: Summary) -> str:
    """What there is to sign, or why there is nothing."""
    status, results, account = summary.status, summary.results, summary.account
    failures = "; ".join(what_failed(summary))
    proved = sum(each.judgement.passed for each in results)
    share = f"{proved:,} of {counted(len(results), 'function')} proved or unchanged"
    if status == FAILED:
        wrong = sum(bool(each.judgement.kind) and not each.is_accepted for each in results)
        first = f"Failed: {counted(wrong, 'function')} {failures}."
    elif status == BAD_INPUT:
        first = f"Failed: {failures}." if results else "Failed: no function was judged."
    elif status != OK:
        first = f"Not passed: {share}; {failures}."
    elif summary.accepted or proved < len(results):
        exceptions = len(results) - proved + sum(each.is_accepted for each in summary.left_out)
        first = f"Passed with exceptions: {share}, and {counted(exceptions, 'finding')} accepted."
    else:
        which = "the function" if proved == 1 else f"any of the {proved:,} functions"
        opening = "Passed with exceptions" if account and account.stamped else "Passed"
        first = f"{opening}: {_claim(summary)} did not change the behaviour of {which} checked."
    if not account:
        return first
    held = f"The image holds {summary.in_image:,} of the functions"
    if account.is_partial:
        return f"{first} {held}, and the rest of it was not checked."
    return f"{first} {held}, and loads {sizes_text(account)}."


def _claim(summary: Summary) -> str:
    start = (summary.start or Start.ALLOCATED).place
    if not all(each.manifest and each.manifest.is_rebuilt for each in summary.results):
        return "what was compared"
    if summary.account:
        return f"from {start} to this image, the compiler and the linker"
    return f"from {start} to these object files, the compiler"
