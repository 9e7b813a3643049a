"""`ifcvt run`, where the "before" side is LLVM IR."""

from argparse import Namespace
from collections.abc import Iterator

from backend.errors import InputError
from backend.ir.model import UnsupportedError
from backend.mir.model import Function
from emulator.explain.from_ir import IrRun, IrRunner
from emulator.from_ir import FromIr
from emulator.run.input_syntax import number_text
from emulator.run.inputs import Inputs
from emulator.run.ir.concrete import UnusableInputError
from emulator.run.ir.latitude import Latitude
from emulator.verdict import Settings
from ifcvt.driver.from_ir import function_of
from ifcvt.driver.results import FAILED, OK, UNSURE
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.model import PassSpan
from ifcvt.inputs.unread import read
from ifcvt.reports import text


def _trace_lines(runs: IrRunner, run: IrRun) -> Iterator[str]:
    """Each line of the IR as it ran, with the words of its result."""
    lines: list[tuple[str, list[int]]] = []
    for step in run.trace.steps:
        if made := runs.translation.line_of(step.instruction):
            shown = made.text.partition(", !")[0]
            if not lines or lines[-1][0] != shown:
                lines.append((shown, []))
            lines[-1][1].extend(step.words if made.name else ())
    for shown, words in lines:
        yield f"  {shown:60} {' '.join(map(number_text, words))}".rstrip()


def show_runs(step: PassSpan, code: Function, inputs: Inputs, arguments: Namespace) -> int:
    """Of the IR that selection read and then, if that shows nothing, of the backend's input."""
    source = step.before
    assert isinstance(source, Ir)
    if arguments.start:
        raise InputError("IR can be run only from its entry", source.file)
    outlined = {each.name: read(each) for each in step.outlined}
    versions = [(source.ir, Latitude.NONE if source.selected else Latitude.ANY_COMPILER)]
    if source.given:
        versions.append((source.given, Latitude.IR_PASSES))
    found: list[tuple[IrRunner, IrRun]] = []
    problem = "the machine code does something that cannot be compared with the IR"
    for definition, latitude in versions:
        try:
            runs = FromIr(function_of(source, definition), Settings()).runs(
                code, latitude, outlined
            )
            found.append((runs, runs.follow(runs.trace(inputs))))
        except UnsupportedError as error:
            problem = f"we have no meaning for {error}"
        except UnusableInputError as error:
            problem = f"this input shows nothing: {error}"
    runs_that_tell = [e for e in found if e[1].faults] or [e for e in found if e[1].has_agreed]
    if not runs_that_tell:
        text.show([[(problem, "")]])
        return UNSURE
    runs, run = runs_that_tell[0]
    if arguments.trace:
        text.show([[("the IR:", "bold")], *([(each, "")] for each in _trace_lines(runs, run)), []])
    if not run.faults:
        text.show([[("no difference", "green")]])
        return OK
    text.show(text.difference_lines([each.difference for each in run.faults]))
    return FAILED
