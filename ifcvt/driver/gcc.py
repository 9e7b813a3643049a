"""The steps of each function that GCC compiles: from its RTL after allocation to its bytes."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import ne
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir.target import Target
from backend.rtl.dumps import Dumped
from backend.rtl.listing import UNLISTED
from backend.rtl.syntax import texts_of_insns
from emulator.verdict import unknown
from ifcvt.compilers.gcc import FINAL, Allocation, GccJob, find_gcc, gcc_at, gcc_flags, late_passes
from ifcvt.driver.options import Options
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import Content
from ifcvt.inputs.kinds import BY_SUFFIX, FileKind
from ifcvt.inputs.llvm_passes import Start
from ifcvt.inputs.model import (
    BuiltObject,
    Histories,
    LeftOutError,
    Maker,
    NoCodeError,
    Origin,
    PassSpan,
    UnshippedError,
)
from ifcvt.inputs.readings import Reading

if TYPE_CHECKING:
    from ifcvt.inputs.rtl import Rtl

# In inline asm, these hand registers to a handler, and nothing says which of them it reads.
_CALLS_OUT = re.compile(r'\(asm_\S* \("[^"]*?\b(svc|swi|smc|hvc|bkpt|hlt)\b', re.I)
_LOOKS_AROUND = re.compile(
    r'\(asm_operands:\S* \("[^"]*?\b(v?mrs|mrr?c|v?(?:ld|st)[rma]\w*)\b', re.I
)
_PURE_CALL = re.compile(r"\n\(call_insn\S*/[ui]")
_VOLATILE = re.compile(r"\(mem(?:/[a-z])*/v")
_MADE_UP = re.compile(r"^_ZT|\.")  # the names of thunks, clones and cold parts
_WIDE_VOLATILE = re.compile(r"\(mem(?:/[a-z])*/v[/a-z]*:D[IF] ")


@dataclass(frozen=True)
class _Shown:
    """A way to the object that also shows the RTL."""

    job: GccJob

    @cached_property
    def allocation(self) -> Allocation:
        return self.job.allocation()

    @property
    def reading(self) -> Reading | None:
        return self.job.reading

    def object_code(self) -> bytes:
        return self.allocation.data

    def with_macros(self, options: Sequence[str]) -> "_Shown":
        return _Shown(self.job.with_macros(options))


class GccTimeline:
    """The dump of each pass that runs. One run of the compiler gives them all."""

    def __init__(self, job: GccJob, end_to_end: Mapping[str, PassSpan]) -> None:
        self._job, self._steps = job, end_to_end

    @cached_property
    def _forms(self) -> dict[str, dict[str, str]]:
        return self._job.later_forms(self._steps)

    @property
    def stages(self) -> Sequence[tuple[str, ...]]:
        return [(each,) for each in (*self._forms, FINAL)]

    def _rtl_at(self, function: str, point: int) -> "Rtl":
        from ifcvt.inputs.rtl import Rtl

        first = self._steps[function].before
        assert isinstance(first, Rtl)
        texts = [each[function] for each in [*self._forms.values()][:point] if function in each]
        return replace(first, later=texts[-1]) if texts else first

    def _doubt(self, function: str, first: int, last: int) -> str:
        texts = [self._rtl_at(function, each).text for each in range(first, last + 1)]
        doubts = map(_doubt_of_pass, self.stages[first:last], texts, texts[1:])
        return next(filter(None, doubts), self._steps[function].doubt)

    def step(self, function: str, first: int, last: int) -> PassSpan:
        whole = self._steps[function]
        passes = tuple(name for each in self.stages[first:last] for name in each)
        before = self._rtl_at(function, first)
        after = whole.after if last == len(self.stages) else self._rtl_at(function, last)
        doubt = self._doubt(function, first, last)
        return PassSpan(before, before if after == before else after, passes, doubt)


def _calls_and_volatile_accesses(rtl: str) -> list[int]:
    insns = texts_of_insns(rtl)
    return [number for code, number, text in insns if code == "call_insn" or _VOLATILE.search(text)]


def _doubt_of_pass(stage: tuple[str, ...], before: str, after: str) -> str:
    """What it may do by GCC's rules, and a run would take for a difference."""
    if stage == ("dse2",) and after.count("(set (mem") < before.count("(set (mem"):
        return "RTL does not say which of its variables a callee can read"
    if stage == ("zero_call_used_regs",) and after.count("(asm_") > before.count("(asm_"):
        return "GCC adds a barrier before it clears registers"
    if before is after or not (pure_calls := len(_PURE_CALL.findall(before))):
        return ""
    if len(_PURE_CALL.findall(after)) < pure_calls:
        return "GCC may delete a call of a pure function"
    if stage == ("sched2",) and ne(*map(_calls_and_volatile_accesses, (before, after))):
        return "GCC may move a volatile access past a call of a pure function"
    return ""


def _doubt(rtl: str) -> str:
    """Why a run that shows a difference may show no fault."""
    if "(asm_" in rtl and (handler := _CALLS_OUT.search(rtl)):
        return f"we do not know which registers its {handler[1]} takes"
    if "(asm_operands:" in rtl and (looking := _LOOKS_AROUND.search(rtl)):
        return f"its {looking[1]} is in inline asm that is not volatile, which GCC may move"
    if "UNSPEC_NONSECURE_MEM" in rtl:
        return "RTL does not say with what registers are cleared for non-secure code"
    if "VUNSPEC_ATOMIC" in rtl:
        return "RTL does not say which instructions an atomic operation takes"
    if _WIDE_VOLATILE.search(rtl):
        return "RTL does not say in which order the halves of a volatile access come"
    return ""


def end_to_end(job: GccJob, allocation: Allocation) -> Histories:
    from backend.rtl.accesses import with_scalar_sets
    from backend.rtl.compiled import Allocated, shared_by
    from ifcvt.inputs.rtl import GccOutput, Rtl, ShippedForm, opened

    shared = shared_by(allocation.dumped, job.first_forms)
    output = GccOutput(allocation.data, job.file, str(job.gcc), allocation.fixed, shared)
    passes, histories = late_passes(job.gcc), Histories()
    sources = with_scalar_sets(allocation.sources, {e.name: e.text for e in allocation.dumped})
    for dumped in allocation.dumped:
        listed = allocation.listed.get(dumped.name, UNLISTED)
        allocated = Allocated(dumped, listed, sources.get(dumped.name))
        sides = Rtl(output, allocated), ShippedForm(output, allocated)
        histories[dumped.name] = [PassSpan(*sides, passes, _doubt(dumped.text), is_end_to_end=True)]
    for name in opened(output).routines_besides(histories):
        if not (name in allocation.listed or name in allocation.sources or _MADE_UP.search(name)):
            continue  # it is asm outside any function, which GCC has only copied
        reason = f"{job.gcc} shows no RTL for it" + (", a thunk" if name[:3] == "_ZT" else "")
        nothing = Rtl(output, Allocated(Dumped(name, "", (), None), UNLISTED, None))
        histories[name] = [PassSpan(nothing, unknown(reason))]
    if not histories:
        raise NoCodeError("it holds no function", job.file)
    return histories


def _of_one_pass(job: GccJob, histories: Histories, options: Options) -> Histories:
    known = late_passes(job.gcc)
    if options.stage not in known:
        cause = f"{job.gcc} has no pass {options.stage} after register allocation"
        raise InputError(f"{cause}: it has {', '.join(known)}", job.file)
    wanted = {
        name: step
        for name, (step,) in histories.items()
        if step.is_end_to_end and options.function in (None, name)
    }
    timeline = GccTimeline(job, wanted)
    if wanted and (options.stage,) not in timeline.stages:
        raise LeftOutError(f"at {job.level}, {job.gcc} does not run {options.stage}", job.file)
    at = timeline.stages.index((options.stage,)) if wanted else 0
    return histories | {name: [timeline.step(name, at, at + 1)] for name in wanted}


def _unit(shown: _Shown, options: Options, note: str) -> Unit:
    job = shown.job
    histories = end_to_end(job, shown.allocation)
    passes = options.stage or Start.ALLOCATED.passes
    origin = Origin(Maker.GCC, f"{passes} of {job.gcc} at {job.level}{note}", not options.stage)
    if options.stage:
        return Unit(_of_one_pass(job, histories, options), origin)
    return Unit(histories, origin, partial(GccTimeline, replace(job, reading=None)))


def _down_to_the_object(job: GccJob, options: Options, note: str) -> Unit:
    from ifcvt.compilers.rebuilding import rebuilt

    shown, path = _Shown(job), job.object
    try:
        shown.object_code()
    except InputError:
        if path:
            raise
        # Such as the file from whose "assembly" Linux and U-Boot take the offsets of members.
        raise LeftOutError("its command keeps no object, and we can make none", job.file) from None
    assert job.reading  # which now has the files that it reads
    shown, data, problem = rebuilt(path, [shown], (*job.reading.files, job.gcc.path))
    try:
        unit = _unit(shown, options, f"{note}, down to its objects")
    except NoCodeError:
        if problem:  # its data ships all the same
            raise (UnshippedError if path else LeftOutError)(problem, job.file) from None
        raise
    return replace(unit, built=BuiltObject(path, data, problem=problem))


def _require_rtl(job: GccJob, options: Options) -> None:
    if options.from_ not in (None, Start.ALLOCATED):
        raise LeftOutError(f"GCC's code is proved only from {Start.ALLOCATED.place} on", job.file)
    if job.is_for_lto:
        raise LeftOutError("it is built for LTO, so its code is made only by the link", job.file)


def of_source(content: Content, options: Options) -> Unit:
    assert options.gcc
    if content.kind is not FileKind.C:
        raise LeftOutError(f"it is {content.kind.value}, and --gcc takes C or C++", content.file)
    flags = ["-O2", *gcc_flags(options.target), *options.flags]
    arguments = [*flags, os.path.join(".", content.file)]
    job = GccJob(find_gcc(options.gcc), arguments, content.file, options.seconds)
    _require_rtl(job, options)
    return _unit(_Shown(job), options, "")


def of_entry(command: BuildCommand, options: Options) -> Unit | None:
    """None unless GCC is to compile it."""
    path = command.compiler_path()
    is_assembly = BY_SUFFIX.get(os.path.splitext(command.name)[1]) is FileKind.ASSEMBLY
    seems_clang = "clang" in os.path.basename(command.compiler)
    if options.llc or is_assembly or not (options.gcc or (path and not seems_clang)):
        return None
    if not (gcc := find_gcc(options.gcc) if options.gcc else gcc_at(path or "")):
        return None
    if not Target(gcc.machine).is_arm:
        raise LeftOutError(f"its compiler, {command.compiler}, is for {gcc.machine}", command.name)
    flags = [*gcc_flags(options.target), *options.flags]
    where = command.folder, command.environment, command.reading
    job = GccJob(gcc, [*command.arguments(), *flags], command.name, options.seconds, *where)
    _require_rtl(job, options)
    command.reading.output = job.object
    note = ", in place of the build's own compiler" if options.gcc else ", as the build runs it"
    note += f", but with {shlex.join(flags)}" if flags else ""
    if options.follows_objects:
        return _down_to_the_object(job, options, note)
    return _unit(_Shown(job), options, note)
