"""Convert and judge many portable functions at once: by our passes, or by one run of llc."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

from backend.errors import InputError
from backend.mir.model import Function
from backend.mir.reader import read_function
from backend.pipeline import Pipeline
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, miscompiled, unknown
from ifcvt.compilers.llc import (
    Converted,
    Llc,
    RejectedError,
    by_target,
    outlined_in,
)
from ifcvt.compilers.portable import NEWEST, renamed, respelled, with_globals
from ifcvt.driver.steps import as_input_of, invalid_result, run_passes
from ifcvt.inputs.llvm_passes import OUTLINER
from isa.conditions import AL, opposite
from isa.row import Flow

# A proof is enough while searching, and a witness need not be pretty until the end.
QUICKLY = Settings(runs_when_proved=False, shrinks=False, glance=0.04)

_PARTICULARS = re.compile(
    r": it timed out.*|<output of [^>]*>:\d+: |^bb\.\d+: "
    r"|^llc [\d.]+ | ?'[^']*'| \(\w\w\)| at bb\.[\d+]+"
    r"|(?<=Cannot select: )0x\w+: \S+ = | 0x\w+.*"
)
_OPCODE = re.compile(r"\b(t2?)?[A-Z]\w*[A-Za-z]\w*")


class Trial(NamedTuple):
    before: Function
    after: Function | None
    judgement: Judgement
    shapes: tuple[str, ...] = ()  # that our pass converted, or that llc's output suggests


def symptom(judgement: Judgement) -> str:
    """How it fails, less the particulars. A reduction must keep this."""
    if judgement.kind in (None, Kind.WRONG_CODE):
        return str(judgement.kind or judgement.verdict)
    general = _PARTICULARS.sub("", judgement.reason)
    general = general if judgement.kind is Kind.CRASH else _OPCODE.sub("X", general)
    return f"{judgement.kind}: " + re.sub(r"%?bb\.-?\d+|[$%]\w+|\d+", "_", general)


def _shapes_seen(before: Function, after: Function) -> tuple[str, ...]:
    """llc does not say what it did, so tell it from the predicates that are new."""
    known = {(each.op.opcode, each.op.condition) for each in before.instructions()}
    shapes = set()
    for block in after.blocks:
        new = [
            each.op
            for each in block.instructions
            if each.op.condition != AL
            and each.op.flow is not Flow.BRANCH
            and (each.op.opcode, each.op.condition) not in known
        ]
        conditions = {op.condition for op in new}
        if any(opposite(each) in conditions for each in conditions):
            shapes.add("forked-diamond" if len(block.successors) > 1 else "diamond")
        elif new:
            shapes.add("simple" if new[-1].is_terminator else "triangle")
    return tuple(shapes)


@dataclass(frozen=True)
class CompilerUnderTest:
    llc: Llc | None = None
    pipeline: Pipeline = Pipeline()
    others: tuple[Function, ...] = ()  # that the outliner is given beside each function

    @property
    def outlines(self) -> bool:
        return bool(self.llc and self.llc.stage == OUTLINER)

    def spelled(self, function: Function) -> Function:
        """As llc is given it."""
        function = with_globals(function) if self.outlines else function
        return respelled(function, self.llc.release.major if self.llc else NEWEST)

    def _theirs(self, llc: Llc, functions: list[Function]) -> Converted:
        try:
            return llc.convert_respelled(functions)
        except RejectedError as error:
            if len(functions) == 1:
                return {functions[0].name: unknown(error.cause)}
        half = len(functions) // 2
        return self._theirs(llc, functions[:half]) | self._theirs(llc, functions[half:])

    def _outputs(self, llc: Llc, spelled: list[Function]) -> Iterator[Converted]:
        """For each function: what has become of it, among any that were outlined from it."""
        if self.outlines:  # which would mix the functions of a batch
            others = [*map(self.spelled, self.others)]
            return (self._theirs(llc, [each, *others]) for each in spelled)
        converted: Converted = {}
        for group in by_target(spelled):
            converted |= self._theirs(llc, group)
        return ({e.name: converted[e.name]} if e.name in converted else {} for e in spelled)

    def _our_trial(self, function: Function, settings: Settings) -> Trial:
        try:
            conversion = run_passes(self.pipeline, function)
        except Exception as error:
            conversion = miscompiled(Kind.CRASH, f"our pass raises {type(error).__name__}")
        if isinstance(conversion, Judgement):
            return Trial(function, None, conversion)
        shapes = tuple(each.outcome.value for each in conversion.decisions)
        return Trial(
            function, conversion.function, judge(function, conversion.function, settings), shapes
        )

    def _their_trials(
        self, llc: Llc, functions: list[Function], settings: Iterable[Settings]
    ) -> Iterator[Trial]:
        given = [renamed(each, f"f{index}") for index, each in enumerate(functions)]
        spelled = [*map(self.spelled, given)]
        outputs = self._outputs(llc, spelled)
        for function, before, converted, how in zip(
            given, spelled, outputs, settings, strict=False
        ):
            output = converted.get(function.name) or unknown("llc did not get to it")
            if isinstance(output, Judgement):
                yield Trial(function, None, output)
                continue
            try:
                after, *new = (
                    read_function(replace(each, target=function.target))
                    for each in (output, *outlined_in(converted).values())
                )
            except InputError as error:
                yield Trial(function, None, invalid_result(error))
                continue
            before = as_input_of((llc.stage,), before)
            judgement = judge(before, after, how, {each.name: each for each in new})
            yield Trial(function, after, judgement, _shapes_seen(before, after))

    def trials(
        self, functions: list[Function], settings: Iterable[Settings] | None = None
    ) -> Iterator[Trial]:
        """In order. llc converts them all at once, but each is judged only when it is asked for."""
        settings = settings or repeat(QUICKLY)
        if self.llc:
            return self._their_trials(self.llc, functions, settings)
        return map(self._our_trial, functions, settings)

    def trial(self, function: Function, settings: Settings = QUICKLY) -> Trial:
        return next(self.trials([function], [settings]))
