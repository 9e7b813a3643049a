from argparse import Namespace
from collections.abc import Iterator
from typing import TypeVar

from backend.binary.provenance import require_understood
from backend.errors import InputError
from backend.mir.model import Function
from emulator.code.program import Program, programs_of
from emulator.encode.listing import written_place, written_text
from emulator.run.compare import register_value, word_text
from emulator.run.input_syntax import number_text, parse_settings
from emulator.run.inputs import FLAGS_WORD, PC_WORD, Inputs
from emulator.run.outcome import Access
from emulator.run.pair import Pair
from emulator.run.single import Run, run_program
from emulator.verdict import Judgement
from emulator.witness import place_text, position_of
from ifcvt.cli.commands.common import options_of
from ifcvt.driver.results import FAILED, OK, UNSURE
from ifcvt.driver.steps import original_of, other_side
from ifcvt.driver.subjects import single_sided, subjects_of
from ifcvt.inputs.given import File
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.model import PassSpan
from ifcvt.inputs.unread import read, read_input
from ifcvt.reports import text
from isa import registers
from isa.conditions import members, spell_flags

Thing = TypeVar("Thing")


def _only(things: list[Thing], what: str, option: str, file: str) -> Thing:
    if len(things) != 1:
        raise InputError(f"choose one of its {len(things)} {what} with {option}", file)
    return things[0]


def _sides(arguments: Namespace) -> list[Program] | tuple[PassSpan, Function]:
    """The programs to run, or a step that starts from IR with its machine code."""
    options = options_of(arguments)
    options.validate()
    everything = options.given(arguments.input, arguments.after)
    given = _only(everything, "files", "its path, or --entry", arguments.input)
    compares = options.has_compiler or arguments.converted or arguments.fault
    if not compares and isinstance(given, File) and (source := single_sided(given.read(), options)):
        functions = source.named(options.function)
        return [Program(read_input(_only(functions, "functions", "--function", arguments.input)))]
    subject = _only(subjects_of(given, options), "functions", "--function", arguments.input)
    steps = subject.steps[arguments.step - 1 : arguments.step] if arguments.step else subject.steps
    if not steps:
        raise InputError(f"it has no step {arguments.step}", arguments.input)
    step = _only(list(steps), "steps", "--step or --stage", arguments.input)
    before = original_of(step)
    after = other_side(before, step, options)
    if isinstance(after, Judgement):
        raise InputError(f"there is nothing to compare it with: {after.reason}", arguments.input)
    if isinstance(step.before, Ir):
        return step, after
    return [*programs_of(before, after, {each.name: read(each) for each in step.outlined})]


def _trace_lines(run: Run) -> Iterator[str]:
    states = [*(each.state for each in run.outcome.probes[1:]), run.outcome.state]
    steps = zip(run.path, run.outcome.events_by_probe(), states, strict=False)
    for (position, executed), (_, events), state in steps:
        step = run.program.steps[position]
        effects = [] if executed else ["skipped"]
        for name in (
            registers.names_of(step.writes & ~step.op.clobbers & ~registers.PC) if executed else ()
        ):
            if registers.unit_of(name) < FLAGS_WORD:
                effects.append(f"{name}={number_text(register_value(state, name))}")
        if executed and step.flags_written:
            effects.append(spell_flags(state[FLAGS_WORD] >> 28))
        for event in events:
            if isinstance(event, Access) and event.is_store:
                effects.append(f"[{event.address:#x}]={number_text(event.value)}")
        function, instruction = run.program.function, run.program.instructions[position]
        place = written_place(function, instruction) or place_text(run.program.place(position))
        assembly = written_text(function, instruction)
        yield f"{place:9} {assembly:36} {' '.join(effects)}"


def _summary_lines(run: Run) -> Iterator[str]:
    for call in run.outcome.calls:
        passed = (
            run.program.steps[call.position].declared_reads & registers.CORE_UNITS & ~registers.SP
        )
        values = (
            f"{registers.CORE[unit]}={number_text(call.state[unit])}" for unit in members(passed)
        )
        yield f"calls {call.callee}({', '.join(values)})"
    yield f"{run.program.function.name} {run.ending}"
    initial, state = run.inputs.initial_state, run.outcome.state
    changed = sum(
        (initial[unit] != state[unit]) << unit for unit in range(FLAGS_WORD) if unit != PC_WORD
    )
    for name in registers.names_of(changed | registers.units("r0")):
        yield f"  {name} = {number_text(run.register(name))}"
    for address in sorted({address & ~3 for address in run.written}):
        yield f"  [{address:#x}] = {word_text(run.written, address)}"


def _show_runs(programs: list[Program], inputs: Inputs, arguments: Namespace) -> int:
    names = (arguments.start.split(",") * 2)[: len(programs)] if arguments.start else ["", ""]
    starts = [
        position_of(program, name) if name else 0
        for program, name in zip(programs, names, strict=False)
    ]
    status = OK
    for title, program, start in zip(("before", "after"), programs, starts, strict=False):
        run = run_program(program, inputs, start, trace=arguments.trace)
        lines = [*_trace_lines(run), *_summary_lines(run)]
        titled = len(programs) == 2
        text.show(
            ([[(title + ":", "bold")]] if titled else [])
            + [[(("  " if titled else "") + line, "")] for line in lines]
        )
        status = status if run.finished else UNSURE
    if len(programs) == 1:
        return status
    pair = Pair(*programs)
    pair.minds_faults = True
    differences = pair.confirm(inputs, (starts[0], starts[1])).differences
    text.show(
        [[], *text.difference_lines(differences)]
        if differences
        else [[], [("no difference", "green")]]
    )
    return FAILED if differences else status


def main(arguments: Namespace) -> int:
    inputs = parse_settings(arguments.set, arguments.seed)
    programs = _sides(arguments)
    if isinstance(programs, tuple):
        from ifcvt.cli.commands.run_ir import show_runs

        return show_runs(*programs, inputs, arguments)
    for each in programs:
        require_understood(each.function)
    return _show_runs(programs, inputs, arguments)
