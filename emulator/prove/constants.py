"""What holds whenever control reaches a place: constants in registers, and comparisons made."""

import re
from functools import lru_cache

from emulator.code.effects import Step, constant_of, formula, is_copy
from emulator.code.program import FLAG_BITS, Program
from isa.conditions import AL, NZCV, flags_after
from isa.registers import PC

_COMPARISON = re.compile(r"(cmp|cmn|tst|teq) _, (?:_|#(\w+))")

Known = dict[int, int]  # by register unit


def _unit(units: int) -> int:
    return units.bit_length() - 1 if units.bit_count() == 1 else -1


def _after(step: Step, known: Known) -> Known:
    new = {unit: word for unit, word in known.items() if not step.writes >> unit & 1}
    if (constant := constant_of(step)) is not None:
        new[_unit(step.writes)] = constant
    elif (
        known
        and is_copy(step)
        and len(step.inputs) == len(step.outputs)
        and not step.undefined_reads
    ):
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
            common = {
                u: word for u, word in values.items() if earlier.get(u) == word and live >> u & 1
            }
            if known.get(target) != common:
                known[target], pending[target] = common, None
    return known


def known_flags(program: Program) -> dict[int, int]:
    """The flag set after each comparison whose outcome is limited."""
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
            elif match[1] == "cmp" and right == 0:
                found[position] = sum(flags_after("cmp", each, 0) for each in (0, 1, 2**31))
    return found


def repeated_comparisons(program: Program) -> set[int]:
    """Comparisons that find in the flags, on every path, their own result."""
    steps = program.steps
    latest: dict[int, Step | None] = {0: None}  # the comparison that the flags stand for
    pending = [0]
    while pending:
        position = pending.pop()
        step, here = steps[position], latest[position]
        executed = (
            here if here and not step.writes & here.reads and not step.flags_written else None
        )
        if (
            step.flags_written == NZCV
            and not step.undefined_reads
            and _COMPARISON.fullmatch(formula(step))
        ):
            executed = None if step.reads & PC else step
        onwards = [(target, executed) for target in program.following(position)]
        for target, known in onwards + [(position + 1, here)] * (step.condition != AL):
            earlier = latest.get(target, known)
            common = earlier if earlier and known and earlier.key == known.key else None
            if target not in latest or common is not earlier:
                latest[target] = common
                pending.append(target)
    return {at for at, known in latest.items() if known and known.key == steps[at].key}
