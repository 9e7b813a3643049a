"""The outliner goes wrong on a function only if others have code in common with it."""

from dataclasses import replace

from backend.mir.model import Function
from ifcvt.compilers.portable import portable, renamed
from ifcvt.inputs.model import PassSpan
from ifcvt.inputs.unread import read_input, size_of
from ifcvt.reduce.trials import CompilerUnderTest, Trial, symptom


def fellow_callers(failing: PassSpan, steps: list[PassSpan]) -> tuple[Function, ...]:
    """The other functions that come to call what this one does, smallest first."""
    callees = {each.name for each in failing.outlined}
    fellows = [
        step.before
        for step in steps
        if step.before.name != failing.before.name
        and any(each.name in callees for each in step.outlined)
    ]
    return tuple(
        renamed(portable(read_input(each), keeps_frame=True), f"other{number}")
        for number, each in enumerate(sorted(fellows, key=size_of), 1)
    )


def with_fewest_others(compiler: CompilerUnderTest, failing: Trial) -> CompilerUnderTest:
    for other in reversed(compiler.others):
        fewer = replace(compiler, others=tuple(e for e in compiler.others if e is not other))
        if symptom(fewer.trial(failing.before).judgement) == symptom(failing.judgement):
            compiler = fewer
    return compiler
