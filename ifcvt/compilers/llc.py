"""Run one of LLVM's passes on MIR."""

import re
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from backend.errors import InputError
from backend.mir.model import Function, Module
from backend.mir.reader import Document, split_documents
from backend.mir.target import Target
from backend.mir.writer import module_text
from emulator.verdict import Judgement, Kind, miscompiled, unknown
from ifcvt.compilers import process
from ifcvt.compilers.portable import file_text, pool_numbers, portable_for, respelled
from ifcvt.compilers.releases import Release
from ifcvt.compilers.stages import LIST_PASSES, names_in
from ifcvt.inputs import llvm_passes
from ifcvt.inputs.files import LARGEST_FILE, UNDECODABLE
from ifcvt.inputs.llvm_passes import OUTLINER
from ifcvt.inputs.model import DEFAULT_SECONDS, LeftOutError, PassSpan
from ifcvt.inputs.outlining import called_from, is_outlined
from ifcvt.inputs.sources import Source
from ifcvt.inputs.unread import Unread, read_input

_IN_THE_PIPELINE = {
    "-run-pass=if-converter": ("-start-before=if-converter", "-stop-after=if-converter")
}
# IT-block formation cannot be run by name, so the passes around it are switched off instead.
_IT_BLOCKS = (
    *("-start-after=if-converter", "-stop-before=unpack-mi-bundles"),
    *("-disable-post-ra", "-enable-post-misched=false", "-disable-block-placement"),
    *(f"-t2-reduce-limit{each}=0" for each in ("", "2", "3")),
)
_SECONDS_TO_START = 10
_MOST_OUTPUT, _MOST_GROWTH = 32 << 20, 200  # bytes, and more for each byte of input

Converted = dict[str, Document | Judgement]  # by function name
Writer = Callable[[list[Function]], str]


class RejectedError(InputError):
    """llc will not read the input."""


def target_flags(target: Target, *, is_thumb: bool) -> list[str]:
    """For a portable function, which has no attributes to say these."""
    architecture, _, rest = (target.triple or "armv7-linux-gnueabihf").partition("-")
    architecture = re.sub("^(arm|thumb)", "thumb" if is_thumb else "arm", architecture)
    flags = [f"-mtriple={architecture}{rest and '-' + rest}"]
    if target.cpu not in ("", "generic"):
        flags.append(f"-mcpu={target.cpu}")
    features = [
        each for each in target.features.split(",") if each[:1] == "+" and each != "+thumb-mode"
    ]
    if features:
        flags.append(f"-mattr={','.join(features)}")
    return flags + (["-arm-restrict-it"] if target.restrict_it else [])


def by_target(functions: Iterable[Function]) -> list[list[Function]]:
    """Portable functions, in groups that one run of llc can take."""
    groups: dict[tuple[str, ...], list[Function]] = {}
    for each in functions:
        flags = target_flags(each.target, is_thumb=each.is_thumb)
        groups.setdefault(tuple(flags), []).append(each)
    return list(groups.values())


@dataclass(frozen=True)
class Llc:
    release: Release
    stage: str = "if-converter"
    extra: tuple[str, ...] = ()  # the user's own flags
    seconds: float = DEFAULT_SECONDS
    seconds_each: float = 0  # more time for each function in a batch
    most_crashes: int | None = None  # after so many in a batch, the rest of it is given up
    earlier: tuple[str, ...] = ()  # passes to run before the stage

    def __str__(self) -> str:
        return f"llc {self.release.version}"

    def flags(self, target_flags: list[str]) -> list[str]:
        """All that it is given for MIR. The user's flags overrule those for the target."""
        given = {each.lstrip("-").partition("=")[0] for each in self.extra}
        kept = [each for each in target_flags if each[1:].partition("=")[0] not in given]
        if self.stage == llvm_passes.THUMB2_IT:
            return [*kept, *_IT_BLOCKS, *self.extra]
        names = (_name_in(self.release, each) for each in (*self.earlier, self.stage))
        return [*kept, f"-run-pass={','.join(names)}", *self.extra]

    def run(
        self, text: str, flags: list[str], suffix: str = ".mir", count: int = 1
    ) -> process.Finished:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            path = Path(folder, "input" + suffix)
            path.write_text(text, "utf-8", UNDECODABLE, newline="")
            done = process.run(
                [self.release.llc, *flags, "-o", "-", str(path)],
                self.seconds + count * self.seconds_each,
                most_output=min(LARGEST_FILE, _MOST_OUTPUT + _MOST_GROWTH * len(text)),
            )
        return replace(done, errors=done.errors.replace(folder + "/", ""))

    def impatient(self) -> "Llc":
        """For many small functions: time limits in proportion to how fast this build starts."""
        began = time.monotonic()
        done = replace(self, seconds=_SECONDS_TO_START).run("", ["-mtriple=armv7"], ".ll")
        if done.status is None:
            raise InputError(f"even on an empty file, {self} {done.how_it_failed}")
        start_up = time.monotonic() - began
        return replace(self, seconds=0.15 + 5 * start_up, seconds_each=start_up / 20)

    def crash(self, done: process.Finished) -> Judgement:
        return miscompiled(Kind.CRASH, f"{self} {done.how_it_failed}")

    def documents(self, output: str, target: Target) -> Converted:
        try:
            found = split_documents(output, f"<output of {self}>", target)[1]
        except InputError as error:
            raise InputError(f"llc printed no MIR ({error.cause})") from None
        return {each.name: each for each in found}

    def convert(self, functions: list[Function], text_of: Writer, flags: list[str]) -> Converted:
        """Send the functions in one batch, and if llc fails, find those that are to blame."""
        flags = self.flags(flags)
        if functions[0].is_thumb and functions[0].target.lacks_thumb2:
            # Run by name, the pass would not know that it must leave Thumb-1 alone.
            flags = [word for each in flags for word in _IN_THE_PIPELINE.get(each, (each,))]
        text = text_of(functions)
        done = self.run(text, flags, count=len(functions))
        if done.status == 0:
            return self.documents(done.output, Target())
        lacks_outliner = self.stage == OUTLINER and OUTLINER not in _pass_names(self.release)
        if lacks_outliner or "is not registered" in done.errors:
            raise LeftOutError(f"{self} cannot run {self.stage} by itself")
        only_reading = [each for each in flags if not re.match("-+(run-pass|start-|stop-)", each)]
        if not done.blamed:
            reading = self.run(text, [*only_reading, "-run-pass=none"], count=len(functions))
            if reading.status != 0:
                raise RejectedError(f"{self} rejects it: {reading.complaint}")
        converted: Converted = {}
        crashes = 0
        pending: list[tuple[list[Function], process.Finished | None]] = [(functions, done)]
        while pending and crashes != self.most_crashes:
            some, earlier = pending.pop()
            done = earlier or self.run(text_of(some), flags, count=len(some))
            names = [each.name for each in some]
            if done.status == 0:
                found = self.documents(done.output, Target())
                converted |= {name: found[name] for name in names if name in found}
            elif len(some) == 1 or done.blamed in names:
                culprit = done.blamed if len(some) > 1 else names[0]
                converted[culprit] = self.crash(done)
                crashes += 1
                if rest := [each for each in some if each.name != culprit]:
                    pending.append((rest, None))
            else:
                pending += [(some[len(some) // 2 :], None), (some[: len(some) // 2], None)]
        return converted

    def convert_respelled(self, functions: list[Function]) -> Converted:
        """Functions for one target, as `respelled` gives them for this release."""
        flags = target_flags(functions[0].target, is_thumb=functions[0].is_thumb)
        return self.convert(functions, lambda some: file_text(some, self.release.major), flags)

    def on_mir(self, source: Source, name: str | None) -> list[PassSpan]:
        """Each function as llc was given it, and what became of it.

        The file is respelled only if llc cannot read it as it is.
        """
        read = [(each, read_input(each)) for each in source.named(name)]
        reason = "it has virtual registers, and LLVM runs this pass after allocating them"
        left_out = []
        if not llvm_passes.is_early(self.stage):
            left_out = [
                PassSpan(e, unknown(reason)) for e, one in read if one.has_virtual_registers
            ]
            read = [(each, one) for each, one in read if not one.has_virtual_registers]
        return left_out + (self._on_functions(source, *zip(*read, strict=True)) if read else [])

    def _on_functions(
        self, source: Source, unread: Sequence[Unread], read: Sequence[Function]
    ) -> list[PassSpan]:
        functions, first = list(read), read[0]
        are_mir = all(isinstance(each, Document) for each in unread)
        if are_mir and all(_is_read_as_meant(each, self.release.major) for each in functions):
            flags = target_flags(first.target, is_thumb=first.is_thumb)
            if '"target-features"' in source.preamble:  # each function then has its own
                flags = [each for each in flags if not each.startswith("-mattr")]
            try:
                converted = self.convert(
                    functions, lambda some: module_text(Module(some, source.preamble)), flags
                )
                return self._steps(unread, converted)
            except RejectedError:
                pass
        spelled = [
            respelled(portable_for(each, *self.earlier, self.stage), self.release.major)
            for each in functions
        ]
        steps = []
        for group in by_target(spelled):
            try:
                converted = self.convert_respelled(group)
            except RejectedError as error:
                raise RejectedError(error.cause, source.file) from None
            given = split_documents(
                file_text(group, self.release.major), source.file, group[0].target
            )[1]
            steps += self._steps(given, converted)
        return steps

    def _steps(self, given: Iterable[Unread], converted: Converted) -> list[PassSpan]:
        missing, passes = unknown("it is missing from llc's output"), (self.stage,)
        doubt, new = llvm_passes.doubt_about(passes), outlined_in(converted)
        steps = []
        for before in given:
            after = converted.get(before.name, missing)
            outlined = called_from(after, new) if isinstance(after, Document) else ()
            steps.append(PassSpan(before, after, passes, doubt, outlined, llc_flags=self.extra))
        return steps


@cache
def _pass_names(release: Release) -> list[str]:
    return names_in(Llc(release).run("", ["-mtriple=thumbv7", LIST_PASSES], ".ll").errors)


def _name_in(release: Release, stage: str) -> str:
    known = llvm_passes.named(stage)
    if not known or not known.former_names:
        return stage.partition(",")[0]
    names = (known.name, *known.former_names)
    return next((each for each in names if each in _pass_names(release)), known.name)


def _is_read_as_meant(function: Function, major: int) -> bool:
    """Not what this release would accept and take to mean something else."""
    masks = [each.op.values[1] for each in function.instructions() if each.op.row.is_it]
    are_old = function.dialect.old_it_masks or any(int(each) > 15 for each in masks)
    is_renumbered = any(old != new for old, new in pool_numbers(function).items())
    return not (masks and (are_old or major < 9)) and not is_renumbered


def outlined_in(converted: Converted) -> dict[str, Document]:
    return {
        name: each
        for name, each in converted.items()
        if is_outlined(name) and isinstance(each, Document)
    }
