"""Machine code does not say what cannot overlap, nor what its frame holds.

So a difference between two runs is no fault if it may rest on either.
"""

import re

from emulator.code.program import Program
from emulator.encode.listing import described
from emulator.run.outcome import Outcome
from emulator.run.overlap import accesses_by_byte, conflicts, overlap_doubt
from emulator.run.stack import RunStack
from emulator.witness import Difference, OfMemory, OfRegister
from isa.conditions import members
from isa.registers import CORE_UNITS, SP

FRAMES_DIFFER = "the sides differ only in how they lay out or fill their stack frames"
NANS_DIFFER = "the sides are seen to differ only in which NaN they give, which C leaves open"
_INFINITIES = {"s": 0x7F800000, "d": 0x7FF << 52}  # by the kind of register
_ARGUMENTS = 4
_MOST_ON_THE_STACK = 0x400  # bytes of arguments


def is_of_two_nans(difference: Difference) -> bool:
    """A compiler may swap the operands of a product or a sum."""
    if not isinstance(difference, OfRegister) or not re.fullmatch(r"[sd]\d+", difference.register):
        return False
    infinity = _INFINITIES[difference.register[0]]
    return all(each % (1 << infinity.bit_length()) > infinity for each in difference.values)


def _frame_steps(program: Program) -> set[object]:
    uses_sp = (each for each in program.steps if (each.reads | each.writes) & SP)
    return {each.key for each in uses_sp if not each.callee}


def _is_of_own_argument(difference: Difference, before: Outcome) -> bool:
    """A function may overwrite what it was given on the stack, as far up as it takes any."""
    if not isinstance(difference, OfMemory):
        return False
    loads = (each.address for each in before.accesses if not each.is_store)
    taken = [each for each in loads if 0 <= each - before.entry_sp < _MOST_ON_THE_STACK]
    return bool(taken) and before.entry_sp <= difference.address <= max(taken)


def beyond_the_frame(
    programs: tuple[Program, Program], before: Outcome, found: list[Difference]
) -> list[Difference]:
    """Those of the differences that do not come from where each side keeps things in its frame."""
    if programs[0].function.frame.is_laid_out and programs[1].function.frame.is_laid_out:
        return found
    stack = RunStack(programs[0], before.entry_sp)
    found = [each for each in found if not _is_of_own_argument(each, before)]
    if not found or _frame_steps(programs[0]) == _frame_steps(programs[1]):
        return found
    calls = before.calls
    # Once a callee has been given a part of the frame, what it changes depends on the layout.
    earlier = calls[: found[0].call - 1] if found[0].call else calls
    if any(stack.is_own(word) for call in earlier for word in call.state[:_ARGUMENTS]):
        return []
    has_moved = any(
        isinstance(each, OfRegister) and each.register[0] == "r" and stack.is_own(each.values[0])
        for each in found
    )

    def is_of_the_frame(difference: Difference) -> bool:
        if isinstance(difference, OfRegister) and difference.register == "sp":
            return difference.call > 0
        if isinstance(difference, OfMemory) and difference.call:
            call = calls[difference.call - 1]
            passed = programs[0].steps[call.position].declared_reads & CORE_UNITS & ~SP
            is_pointed_at = difference.address in (call.state[unit] for unit in members(passed))
            if stack.is_own(difference.address) and (has_moved or not is_pointed_at):
                return True
        return bool(difference.values) and all(map(stack.is_own, difference.values))

    return [each for each in found if not is_of_the_frame(each)]


def _bases(program: Program, outcome: Outcome, position: int) -> set[tuple[int, int]]:
    """The registers that make up its address, each with a value that it had there."""
    step = program.steps[position]
    address = (
        each
        for field, span in step.op.row.spans
        if field.is_address or (not step.op.row.operand_count and not field.is_list)
        for each in step.explicit[span]
    )
    units = {unit for each in address for unit in members(each.units & CORE_UNITS)}
    states = (each.state for each in outcome.probes if each.position == position)
    return {(unit, state[unit]) for state in states for unit in units}


def overlap_by_chance(programs: tuple[Program, Program], runs: tuple[Outcome, Outcome]) -> str:
    """Of traced runs: why they may differ only since two pointers meet. Empty if none do."""
    sides = [accesses_by_byte(each) for each in runs]
    stack = RunStack(programs[0], runs[0].entry_sp)
    for address in sorted(sides[0].keys() & sides[1].keys()):
        one, two = ([each for _, each in side[address]] for side in sides)
        is_in_order = [each[:3] for each in one] == [each[:3] for each in two]
        values = [[each.value for each in side if each.is_store] for side in (one, two)]
        is_swapped = values[0] != values[1] and sorted(values[0]) == sorted(values[1])
        if (is_in_order and not is_swapped) or stack.is_own(address):
            continue
        for program, outcome, side in zip(programs, runs, sides, strict=True):
            for first, second in conflicts(side[address]):
                if _bases(program, outcome, first) != _bases(program, outcome, second):
                    return overlap_doubt(described(program, first), described(program, second))
    return ""
