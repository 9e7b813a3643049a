"""A function of machine code with no other side: its calling convention, and its instructions."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from backend.binary.convention_check import PC_UNIT, Breach, Certainty, breaches_of
from backend.binary.provenance import Provenance, provenance_of
from backend.mir.constants import symbol_name
from backend.mir.model import Function
from backend.verify.faults import BROKEN_FRAME, UNENCODABLE, Fault
from emulator.code.program import Program
from emulator.encode.assembler import assemble
from emulator.encode.encoder import AssemblerMissingError
from emulator.encode.listing import written_place, written_text
from emulator.run.inputs import LR_WORD, random_inputs
from emulator.run.machine import Machine
from emulator.run.outcome import LEAVES, Call
from emulator.verdict import Judgement, Kind, miscompiled, unknown

_RUNS, _FUEL = 200, 2000
_ONLY_IF = {
    Certainty.SURE: "",
    Certainty.ON_SOME_PATH: ", on a path that may never be taken",
    Certainty.IF_A_CALL_RETURNS: ", if a call before it returns: a --signature can say so",
}


def _seen_in_runs(function: Function, suspects: list[Breach]) -> Iterator[Breach]:
    program, random = Program(function), Random(0)
    returning = (provenance_of(function) or Provenance()).returning_callees
    image = assemble(program, checkpoints=[0])
    for _ in range(_RUNS):
        inputs = random_inputs(random)
        outcome = Machine.for_image(image, 0).run(image, inputs, 0, fuel=_FUEL)
        calls = (each.callee for each in outcome.events if isinstance(each, Call))
        if outcome.end not in LEAVES or any(symbol_name(e)[0] not in returning for e in calls):
            continue
        for each in suspects:
            if each.unit is not None and program.place(outcome.position) == each.site:
                word = LR_WORD if each.unit == PC_UNIT else each.unit
                found = outcome.address if each.unit == PC_UNIT else outcome.state[each.unit]
                if found & ~(each.unit == PC_UNIT) != inputs.initial_state[word]:
                    yield each


def faults_of_listing(function: Function) -> list[Fault]:
    """One that may not be real is `tolerated`."""
    provenance = provenance_of(function) or Provenance()
    faults = [Fault(UNENCODABLE, e.problem, str(e), 0, e.line) for e in provenance.illegal]
    breaches = breaches_of(function, provenance)
    seen: set[Breach] = set()
    if suspects := [each for each in breaches if each.certainty is Certainty.ON_SOME_PATH]:
        with suppress(AssemblerMissingError):
            seen.update(_seen_in_runs(function, suspects) if not provenance.gaps else ())
    blocks = {each.number: each for each in function.blocks}
    for each in breaches:
        block, index = blocks[each.site[0]], each.site[1]
        instruction, doubt = (
            block.instructions[index],
            "" if each in seen else _ONLY_IF[each.certainty],
        )
        shown = f"'{written_text(function, instruction)}' at {written_place(function, instruction)}"
        message = f"{shown} {each.problem}{doubt}"
        line = block.line_of(index)
        faults.append(Fault(BROKEN_FRAME, each.problem, message, block.number, line, bool(doubt)))
    return sorted(faults, key=lambda each: each.tolerated)


def judge_alone(function: Function) -> Judgement:
    faults = faults_of_listing(function)
    if faults and not faults[0].tolerated:
        return miscompiled(Kind(faults[0].kind), faults[0].message)
    if objections := [
        *(provenance_of(function) or Provenance()).gaps,
        *(e.message for e in faults),
    ]:
        return unknown(objections[0])
    return unknown(
        "no fault is seen against the calling convention or its core: to judge what it computes, "
        "add its source or its other side"
    )
