"""What a compilation does to each function: in one leap over all passes, or pass by pass.

LLVM prints MIR more slowly than it compiles, and prints it at only one point in each run. So the
forms between the first and the last are asked for only where the leap cannot be proved.
"""

import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from backend.errors import InputError
from backend.mir.reader import Document
from emulator.verdict import Kind, miscompiled, unknown
from ifcvt.compilers import process
from ifcvt.compilers.compilation import Compilation, Form
from ifcvt.compilers.extraction import extracted
from ifcvt.inputs import llvm_passes
from ifcvt.inputs.model import ALL_FUNCTIONS, Histories, Step
from ifcvt.inputs.outlining import called_from
from ifcvt.inputs.sources import Unread

# What changes with the rest of the module: the numbers of metadata, and the names of IR values.
_INCIDENTAL = re.compile(
    r"!\d+|<0x\w+>|%ir(-block)?\.[^\s,)]+|(?<=bb\.)(\d+)[^\s,:]*( \(%ir[^,\n]*\))?"
)


def of_passes(compilation: Compilation, stage: str | None, *, at_once: bool) -> Histories:
    """One step for each function: over the chosen pass, or else a leap over them all."""
    stages = compilation.stages
    last = compilation.index_of(stage) if stage else len(stages) - 1
    first = last - 1 if stage else 0
    passes = tuple(name for each in stages[first + 1 : last + 1] for name in each.passes)
    with ThreadPoolExecutor(2) as threads:
        runs = (threads.map if at_once else map)(compilation.up_to, (first, last))
        if (done := next(runs)).crashed:
            everything = Document(ALL_FUNCTIONS, "", compilation.target, compilation.file, 1)
            crash = miscompiled(Kind.CRASH, f"{compilation.backend} {done.how_it_failed}")
            return {ALL_FUNCTIONS: [Step(everything, crash)]}
        before = compilation.form_in(done, is_input=True)
        done = next(runs)
    if done.status != 0:
        return _of_crash(compilation, before, done, passes)
    after = compilation.form_in(done)
    new = {name: each for name, each in after.items() if name not in before}
    missing = unknown(f"it is missing from the output of {compilation.backend}")
    doubt = llvm_passes.doubt_about(passes) if stage else ""
    return {
        name: [
            Step(each, after[name], passes, doubt, called_from(after[name], new), not stage)
            if name in after
            else Step(each, missing, passes)
        ]
        for name, each in before.items()
    }


def _of_crash(
    compilation: Compilation, before: Form, done: process.Finished, passes: tuple[str, ...]
) -> Histories:
    """As it dies, LLVM says which pass it was running on which function."""
    known = llvm_passes.titled(done.blamed_pass)
    suspects = [each for each in passes if known and llvm_passes.named(each) is known]
    if len(passes) > 1 and suspects:
        fails = (e for e in suspects[:-1] if compilation.up_to(compilation.index_of(e)).status != 0)
        passes = (next(fails, suspects[-1]),)
        before = {each.name: each for each in compilation.inputs_of(passes[0])} or before
    culprit = done.blamed if done.blamed in before else next(iter(before))
    crash = miscompiled(Kind.CRASH, f"{compilation.backend} {done.how_it_failed}")
    others = unknown(f"{compilation.backend} did not get as far as printing it: see {culprit}")
    return {
        name: [Step(each, crash if name == culprit else others, passes)]
        for name, each in before.items()
    }


def pass_by_pass(compilation: Compilation, leaps: Mapping[str, Step]) -> Histories:
    """The steps that make up each of these leaps."""
    last = len(compilation.stages) - 1
    firsts, lasts = ({name: _document(e[side]) for name, e in leaps.items()} for side in (0, 1))
    forms = {0: firsts, last: lasts}
    # What is outlined depends on all of the module, so from there on a part of it will not do.
    end = last
    if any(each.outlined for each in leaps.values()):
        with suppress(InputError):
            end = compilation.index_of(llvm_passes.OUTLINER) - 1
            forms[end] = _form(compilation, end, leaps)
    histories = _from_an_extract(compilation, firsts, forms[end], end)
    if rest := [name for name in leaps if name not in histories]:
        histories |= _steps(compilation, forms, 0, end, rest)
    for name, steps in _steps(compilation, forms, end, last, leaps).items():
        histories[name] += steps
    return {name: [_following(each, leaps[name]) for each in histories[name]] for name in leaps}


def _document(side: object) -> Document:
    assert isinstance(side, Document)
    return side


def _following(step: Step, leap: Step) -> Step:
    """With the last form of each function that has been outlined from it."""
    new: dict[str, Unread] = {each.name: each for each in leap.outlined}
    outlined = called_from(_document(step.after), new)
    return step._replace(outlined=outlined, llc_flags=leap.llc_flags)


def _form(compilation: Compilation, index: int, names: Collection[str]) -> Form:
    form = compilation.form_in(compilation.up_to(index))
    if lacking := [each for each in names if each not in form]:
        raise InputError(f"{lacking[0]} is missing from the output of {compilation.backend}")
    return {name: form[name] for name in names}


def _from_an_extract(compilation: Compilation, firsts: Form, lasts: Form, end: int) -> Histories:
    """Of the functions that begin and end there as they do in the whole module."""
    if not (ir := compilation.backend.ir_text()):
        return {}
    merges_globals = any("_MergedGlobals" in each.text for each in firsts.values())
    part = compilation.backend.on(extracted(ir, firsts, merges_globals=merges_globals))
    compilation = replace(compilation, backend=part)
    try:
        forms = {index: _form(compilation, index, firsts) for index in (0, end)}
        alike = [
            name
            for name in firsts
            if _is_alike(forms[0][name], firsts[name]) and _is_alike(forms[end][name], lasts[name])
        ]
        return _steps(compilation, forms, 0, end, alike)
    except InputError:
        return {}


def _is_alike(one: Document, other: Document) -> bool:
    return _INCIDENTAL.sub(r"\2", one.text) == _INCIDENTAL.sub(r"\2", other.text)


def _steps(
    compilation: Compilation, forms: dict[int, Form], first: int, last: int, names: Collection[str]
) -> Histories:
    """Halving skips the stretches that change nothing. `forms` holds at least both ends."""
    forms = dict(forms)
    stretches = [(first, last)]
    while stretches:
        start, end = stretches.pop()
        if all(forms[start][name].text == forms[end][name].text for name in names):
            forms |= dict.fromkeys(range(start + 1, end), forms[start])
        elif end - start > 1:
            middle = (start + end) // 2
            forms[middle] = _form(compilation, middle, names)
            stretches += [(start, middle), (middle, end)]
    stages = compilation.stages
    return {
        name: [
            Step(forms[at - 1][name], forms[at][name], passes, llvm_passes.doubt_about(passes))
            for at in range(first + 1, last + 1)
            if (passes := stages[at].passes)
        ]
        for name in names
    }
