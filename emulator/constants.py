"""Registers that hold the same number whenever control reaches a place."""

import re
from functools import lru_cache

from emulator.effects import Step, constant_of, formula, is_copy
from emulator.program import FLAG_BITS, Program
from isa.conditions import AL, flags_after

_COMPARISON = re.compile(r"(cmp|cmn|tst|teq) _, (?:_|#(\w+))")

Known = dict[int, int]  # by register unit


def _unit(units: int) -> int:
    return units.bit_length() - 1 if units.bit_count() == 1 else -1


def _after(step: Step, known: Known) -> Known:
    new = {unit: word for unit, word in known.items() if not step.writes >> unit & 1}
    if (constant := constant_of(step)) is not None:
        new[_unit(step.writes)] = constant
    elif known and is_copy(step) and len(step.inputs) == len(step.outputs) and not step.undefined_reads:
        for source, output in zip(step.inputs, step.outputs, strict=True):
            if _unit(source.units) in known and _unit(output.units) >= 0:
                new[_unit(output.units)] = known[_unit(source.units)]
    return new


@lru_cache(maxsize=2)
def known_values(program: Program) -> dict[int, Known]:
    """For each position that control can reach, what is known just before its step."""
    known: dict[int, Known] = {0: {}}
    pending = {0: None}
    while pending:
        position, _ = pending.popitem()
        step, here = program.steps[position], known[position]
        executed = _after(step, here)
        onwards = [(target, executed) for target in program.following(position)]
        for target, values in onwards + [(position + 1, here)] * (step.condition != AL):
            live, earlier = program.live[target] >> FLAG_BITS, known.get(target, values)
            common = {u: word for u, word in values.items() if earlier.get(u) == word and live >> u & 1}
            if known.get(target) != common:
                known[target], pending[target] = common, None
    return known


def known_flags(program: Program) -> dict[int, int]:
    """The flag set after each comparison whose outcome is always the same."""
    found = {}
    for position, known in known_values(program).items():
        step = program.steps[position]
        match = _COMPARISON.fullmatch(formula(step)) if step.flags_written else None
        if match and not step.undefined_reads:
            values = [known.get(_unit(each.units)) for each in step.inputs]
            left, right = values if len(values) == 2 else (values[0], int(match[2], 0))
            if left is not None and right is not None:
                found[position] = flags_after(match[1], left, right)
            elif match[1] == "cmp" and len({each.value for each in step.inputs}) < len(values):
                found[position] = flags_after("cmp", 0, 0)
    return found
