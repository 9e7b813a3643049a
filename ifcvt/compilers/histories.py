"""What a compilation does to each function: end to end, or between any two of its passes.

LLVM prints MIR more slowly than it compiles, and prints it at only one point in each run. So a form
between the two ends is asked for only when it is needed.
"""

import re
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from backend.errors import InputError
from backend.mir.reader import Document
from emulator.verdict import Kind, accident, miscompiled, unknown
from ifcvt.compilers import process
from ifcvt.compilers.compilation import Compilation, Form
from ifcvt.compilers.extraction import defined_in, extracted, functions_in
from ifcvt.compilers.ir_passes import ir_behind
from ifcvt.inputs import llvm_passes
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.llvm_passes import Start, starts_in
from ifcvt.inputs.model import ALL_FUNCTIONS, Histories, PassSpan
from ifcvt.inputs.outlining import called_from
from ifcvt.inputs.unread import Unread

# What changes with the rest of the module: the numbers of metadata, and the names of IR values.
_INCIDENTAL = re.compile(
    r"!\d+|<0x\w+>|%ir(-block)?\.[^\s,)]+|(?<=bb\.)(\d+)[^\s,:]*( \(%ir[^,\n]*\))?"
)
_PRINTER = "MIR Printing Pass"
_MOST_SPLITS = 32
_INSTRUCTION = "\n  "  # begins each one in IR
_WORTH_EXTRACTING = 0.5  # of the module, since it takes two runs to see that an extract will do


def of_passes(
    compilation: Compilation, stage: str | None, *, at_once: bool, runs: int = 0
) -> Histories:
    """One step for each function: over the chosen pass, or else end to end.

    `runs` is how many the user has asked for.
    """
    compilation = compilation.starting_before(stage) if stage else compilation
    printed = partial(_printed, stage=stage, at_once=at_once, runs=runs)
    try:
        return printed(compilation)
    except _CannotPrintError as error:
        return _in_parts(compilation, printed, error)


class _CannotPrintError(Exception):
    """The compiler dies or hangs as it prints MIR, which says nothing of the code that it makes."""

    def __init__(self, printing: process.Finished, assembly: str, before: Form) -> None:
        self.printing, self.assembly, self.before = printing, functions_in(assembly), before


def _require_a_real_crash(compilation: Compilation, done: process.Finished, before: Form) -> None:
    if done.crashed:
        compiling = compilation.backend.run([])
        if not compiling.died or done.blamed_pass == _PRINTER:
            raise _CannotPrintError(done, compiling.output, before)


def _in_parts(
    compilation: Compilation, printed: Callable[[Compilation], Histories], error: _CannotPrintError
) -> Histories:
    """From ever smaller extracts, for the functions whose assembly is there as in the module."""
    backend, whole, before = compilation.backend, error.assembly, error.before
    ir, found = backend.ir_text(), Histories()
    names = defined_in(ir) or [ALL_FUNCTIONS]
    merges_globals = any("_MergedGlobals" in each for each in whole.values())
    # Each try of a compiler that hangs would take the whole time limit.
    failed = [names] if whole and error.printing.status is not None else []
    for some in islice(failed, _MOST_SPLITS):
        for half in (some[: len(some) // 2], some[len(some) // 2 :]) if some[1:] else ():
            part = backend.on(extracted(ir, half, merges_globals=merges_globals))
            try:
                histories = printed(replace(compilation, backend=part))
            except (_CannotPrintError, InputError):
                failed.append(half)
                continue
            assembly = functions_in(part.run([]).output)
            for name in (each for each in half if each in histories and each in assembly):
                if assembly[name] == whole.get(name) and not histories[name][0].outlined:
                    found[name] = histories[name]
    failure = error.printing.how_it_failed
    unprinted = accident(f"its MIR could not be had: when asked to print that, {backend} {failure}")
    return {
        name: found.get(name)
        or [PassSpan(before.get(name) or _empty(compilation, name), unprinted)]
        for name in names
    }


def _empty(compilation: Compilation, name: str) -> Document:
    """To stand for a function of which no MIR was printed."""
    return Document(name, "name: f\nbody: |\n  bb.0:\n", compilation.target, compilation.file, 1)


def _printed(compilation: Compilation, stage: str | None, at_once: bool, runs: int) -> Histories:
    stages = compilation.stages
    last = compilation.index_of(stage) if stage else len(stages) - 1
    first = last - 1 if stage else 0
    passes = tuple(name for each in stages[first + 1 : last + 1] for name in each.passes)
    with ThreadPoolExecutor(2) as threads:
        outputs = (threads.map if at_once else map)(compilation.up_to, (first, last))
        if (done := next(outputs)).crashed:
            _require_a_real_crash(compilation, done, {})
            everything = Document(ALL_FUNCTIONS, "", compilation.target, compilation.file, 1)
            crash = miscompiled(Kind.CRASH, f"{compilation.backend} {done.how_it_failed}")
            return {ALL_FUNCTIONS: [PassSpan(everything, crash)]}
        before = compilation.form_in(done, is_input=True)
        done = next(outputs)
    if done.status != 0:
        _require_a_real_crash(compilation, done, before)
        return _of_crash(compilation, before, done, passes)
    after = compilation.form_in(done)
    new = {name: each for name, each in after.items() if name not in before}
    missing = unknown(f"it is missing from the output of {compilation.backend}")
    doubt = llvm_passes.doubt_about(passes) if stage else ""
    originals: Mapping[str, Unread] = before
    if compilation.start is Start.IR:
        originals = ir_behind(before, compilation, is_wanted=runs > 0)
    return {
        name: [
            PassSpan(each, after[name], passes, doubt, called_from(after[name], new), not stage)
            if name in after
            else PassSpan(each, missing, passes)
        ]
        for name, each in originals.items()
    }


def _of_crash(
    compilation: Compilation, before: Form, done: process.Finished, passes: tuple[str, ...]
) -> Histories:
    """As it dies, LLVM says which pass it was running on which function."""
    if not done.crashed and any(map(llvm_passes.is_early, passes)):
        # The allocator refuses some input, such as inline asm that needs too many registers.
        allocating = replace(compilation, start=Start.ALLOCATED)
        allocating.form_in(allocating.up_to(0))
    known = {llvm_passes.titled(done.blamed_pass, is_early=e) for e in (True, False)} - {None}
    suspects = [each for each in passes if llvm_passes.named(each) in known]
    if len(passes) > 1 and suspects:
        fails = (e for e in suspects[:-1] if compilation.up_to(compilation.index_of(e)).status != 0)
        passes = (next(fails, suspects[-1]),)
        before = {each.name: each for each in compilation.inputs_of(passes[0])} or before
    culprit = done.blamed if done.blamed in before else next(iter(before))
    crash = miscompiled(Kind.CRASH, f"{compilation.backend} {done.how_it_failed}")
    others = unknown(f"{compilation.backend} did not get as far as printing it: see {culprit}")
    return {
        name: [PassSpan(each, crash if name == culprit else others, passes)]
        for name, each in before.items()
    }


def _document(side: object) -> Document:
    side = side.selected if isinstance(side, Ir) else side
    assert isinstance(side, Document)
    return side


def _is_alike(one: Document, other: Document) -> bool:
    return _INCIDENTAL.sub(r"\2", one.text) == _INCIDENTAL.sub(r"\2", other.text)


class _Forms:
    """Of some functions at each point of one compilation, which is run once for each point."""

    def __init__(self, compilation: Compilation, names: Collection[str]) -> None:
        self._compilation, self._names = compilation, names
        self.known: dict[int, Form] = {}

    def at(self, index: int) -> Form:
        if index not in self.known:
            compilation = self._compilation
            form = compilation.form_in(compilation.up_to(index))
            if lacking := [each for each in self._names if each not in form]:
                cause = f"{lacking[0]} is missing from the output of {compilation.backend}"
                raise InputError(cause)
            self.known[index] = {name: form[name] for name in self._names}
        return self.known[index]


class PassTimeline:
    """The forms of a few functions between the passes, from a module that holds only them.

    That module stands for the whole one only for functions that are alike in both wherever a
    step from one module may meet a step from the other.
    """

    def __init__(self, compilation: Compilation, ends: Mapping[str, PassSpan]) -> None:
        self.compilation, self._ends = compilation, ends

    @cached_property
    def stages(self) -> list[tuple[str, ...]]:
        return [each.passes for each in self.compilation.stages[1:]]

    @cached_property
    def _joints(self) -> tuple[int, ...]:
        """The points between which a proof is tried first, and on the whole module."""
        return 0, *starts_in(self.stages), len(self.stages)

    @cached_property
    def _whole(self) -> _Forms:
        forms = _Forms(self.compilation, self._ends)
        forms.known[0] = {name: _document(each.before) for name, each in self._ends.items()}
        if self.compilation.start is Start.IR:
            forms.known[1] = forms.known[0]
        finals = {name: _document(each.after) for name, each in self._ends.items()}
        forms.known[len(self.stages)] = finals
        return forms

    @cached_property
    def _end_of_extract(self) -> int:
        """What is outlined depends on all of the module, so from there on a part will not do."""
        if any(each.outlined for each in self._ends.values()):
            with suppress(InputError):
                return self.compilation.index_of(llvm_passes.OUTLINER) - 1
        return len(self.stages)

    @cached_property
    def _forms(self) -> dict[str, _Forms]:
        """Where each function's forms come from, up to the end of the extract."""
        whole, end, backend = self._whole, self._end_of_extract, self.compilation.backend
        forms = dict.fromkeys(self._ends, whole)
        if not (ir := backend.ir_text()):
            return forms
        merges_globals = any("_MergedGlobals" in each.text for each in whole.at(0).values())
        part = extracted(ir, self._ends, merges_globals=merges_globals)
        if part.count(_INSTRUCTION) > _WORTH_EXTRACTING * ir.count(_INSTRUCTION):
            return forms
        extract = _Forms(replace(self.compilation, backend=backend.on(part)), self._ends)
        joints = [each for each in (*self._joints, end) if each <= end]
        with suppress(InputError):
            for name in self._ends:
                if all(_is_alike(extract.at(e)[name], whole.at(e)[name]) for e in joints):
                    forms[name] = extract
        return forms

    def step(self, function: str, first: int, last: int) -> PassSpan:
        passes = tuple(name for each in self.stages[first:last] for name in each)
        if first >= self._end_of_extract or {first, last} <= set(self._joints):
            forms = self._whole
        else:
            forms = self._forms[function]
        is_from_ir = first == 0 and self.compilation.start is Start.IR
        before = self._ends[function].before if is_from_ir else forms.at(first)[function]
        if last > self._end_of_extract and forms is not self._whole:
            return PassSpan(before, unknown("the outliner needs the whole module"), passes)
        after = forms.at(last)[function]
        end_to_end = self._ends[function]
        # The final MIR of each, so that what later passes do to it is judged too.
        outlined = called_from(after, {each.name: each for each in end_to_end.outlined})
        doubt = llvm_passes.doubt_about(passes)
        return PassSpan(before, after, passes, doubt, outlined, llc_flags=end_to_end.llc_flags)
