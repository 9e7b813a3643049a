"""What a function that did not pass gets beyond its verdict: a fingerprint, and a source line.

The fingerprint stands for the code on both sides of every step that did not pass, less all that
an edit elsewhere can change. So a baseline goes on accepting this finding, and no other.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from backend.binary.provenance import provenance_of
from backend.errors import InputError
from backend.mir.model import Function
from backend.mir.writer import instruction_text
from emulator.verdict import Judgement
from ifcvt.driver.baseline import fingerprint_of, without_paths
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.driver.steps import other_side
from ifcvt.inputs.files import path_from
from ifcvt.inputs.model import OBJECT, Maker, PassSpan, SourceLocation, Subject
from ifcvt.inputs.source_lines import definition_by_name, source_of
from ifcvt.inputs.unread import read, read_input
from isa.row import Flow

_COMPILED = (Maker.CLANG, Maker.GCC, Maker.LLC)
_METADATA = re.compile(r"!\d+|<0x\w+>|%ir(-block)?\.[^\s,)]+")
# Names that are numbered through the whole file.
_NUMBERED = re.compile(
    r"\.str(?:\.\d+)?\b|OUTLINED_FUNCTION_\d+|\.L[A-Za-z]*\d+(?:_\d+)?\b"
    r"|_MergedGlobals(?:\.\d+)?(?: \+ \d+)?"
)
_FRAME = re.compile(r"\b(?:offset|size|alignment|stackSize): +-?\d+")
_CONSTANT = re.compile(r"\b(?:t2)?MOVi(?:16|32imm)? (\d+)|\btMOVi8 (\d+)|\bconstant i32 (\d+)")


def _code(function: Function) -> str:
    lines = [f"constant {each}" for each in function.constants.values()]
    lines += [repr(function.jump_tables), *_FRAME.findall(function.header)]
    for block in function.blocks:
        lines.append(f"bb.{block.number}: {block.successors} {sorted(block.live_ins.names)}")
        kept = (each for each in block.instructions if not each.op.is_debug)
        lines += (instruction_text(replace(each, trailer="")) for each in kept)
    return _METADATA.sub("", "\n".join(lines))


def _differing_data(functions: Sequence[Function]) -> list[str]:
    """Of machine code: the digests of what it relies on, where the sides do not agree."""
    digests = [set(each.data.values()) for each in map(provenance_of, functions) if each]
    return sorted(set.union(*digests) - set.intersection(*digests)) if digests else []


def _without_incidentals(before: Function, *after: Function) -> str:
    """Numbered names, and constants that both sides load, are told only by their first use.

    In a function that calls another, such a constant may be `__LINE__`. One that a side lacks may
    be the fault, and so it stays.
    """
    sides = [_code(before), "\n".join(map(_code, after))]
    calls = any(each.op.flow in (Flow.CALL, Flow.TAIL_CALL) for each in before.instructions())
    loaded = [{each[each.lastindex or 0] for each in _CONSTANT.finditer(e)} for e in sides]
    order: dict[str, int] = {}

    def ordinal(name: str) -> str:
        return f"<{order.setdefault(name, len(order))}>"

    def constant(match: re.Match[str]) -> str:
        value = match[match.lastindex or 0]
        return ordinal(value) if calls and all(value in e for e in loaded) else match[0]

    named = _NUMBERED.sub(lambda match: ordinal(match[0]), "\n\n".join(sides))
    return "\n".join([_CONSTANT.sub(constant, named), *_differing_data([before, *after])])


def _evidence(step: PassSpan, judgement: Judgement, options: Options) -> str:
    try:
        before = read_input(step.before)
        after = other_side(before, step, options)
        outlined = [read(each) for each in step.outlined]
    except InputError:
        return without_paths(judgement.reason)
    if isinstance(after, Judgement):
        return _without_incidentals(before) + without_paths(after.reason)
    return _without_incidentals(before, after, *outlined)


def _of_each_step(subject: Subject, result: Result, options: Options) -> Iterator[str]:
    for index, (passes, judgement, _) in enumerate(result.steps):
        if judgement.passed:
            continue
        yield f"{passes} {judgement.kind}"
        if passes != (OBJECT,):
            yield _evidence(subject.steps[index], judgement, options)
        elif index == result.deciding_step and judgement.kind:
            yield _without_incidentals(*result.functions())
        else:
            yield _evidence(subject.end_to_end or subject.steps[0], judgement, options)


def _candidates(subject: Subject, result: Result) -> Iterator[SourceLocation | None]:
    """The most exact first."""
    witness = result.judgement.witness
    paths = (witness.before, witness.after) if witness else ()
    sides = list(zip(result.functions(), paths, result.source_lines, strict=False))
    for function, path, sources in reversed(sides):
        if culprit := path.culprit_in(function):
            yield source_of(culprit, sources)
    yield subject.definition
    if subject.origin.maker in _COMPILED:
        yield definition_by_name(subject.file, subject.function)


def _location(subject: Subject, result: Result) -> SourceLocation:
    for each in filter(None, _candidates(subject, result)):
        # Debug information may name the file by a mapped path, or by one on another machine.
        if os.path.basename(each.file) == os.path.basename(subject.file):
            return SourceLocation(subject.file, each.line)
        if os.path.isfile(each.file):
            return SourceLocation(path_from("", each.file), each.line)
    return SourceLocation(subject.file, _line_in_its_file(subject))


def _line_in_its_file(subject: Subject) -> int:
    """The line at which it begins in MIR, a dump or a listing. 0 for a compiled source."""
    if subject.origin.maker in _COMPILED and not subject.file.endswith(".mir"):
        return 0
    try:
        function = read(subject.steps[0].before)
    except InputError:
        return 0
    if provenance := provenance_of(function):
        return next((each.number for each in provenance.lines), 0)
    return function.line


def as_finding(subject: Subject, result: Result, options: Options) -> Result:
    built = subject.built
    result = replace(result, is_unshipped=bool(built and built.path and built.problem))
    # If this fails, the verdict has reported why. It stands, and no baseline will accept it.
    with suppress(Exception):
        result.location = _location(subject, result)
        result.fingerprint = fingerprint_of(_of_each_step(subject, result, options))
    return result
