"""Cost models: is a legal conversion worth making?

They aim to decide as LLVM does. The timings were measured from `llc` as a black box, by
`bench/calibrate.py`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import CERTAIN
from backend.mir.target import Target
from isa.conditions import AL
from isa.registers import CPSR, units, units_of
from isa.row import Flow

TIMINGS_FILE = Path(__file__).with_name("timings.json")
LONGEST_LIST = 10  # longer register lists are timed as this
_SCALE = 1024
_LOW_REGISTERS = units_of("r0 r1 r2 r3 r4 r5 r6 r7")


class CostModel(Enum):
    AUTO = "auto"  # by the function's own attributes
    SPEED = "speed"
    SIZE = "size"
    NONE = "none"

    def applied_to(self, target: Target) -> tuple[bool, bool]:
        """Whether to optimise for size, and whether to minimise it."""
        if self is CostModel.AUTO:
            return target.optimise_for_size, target.minimise_size
        return self is CostModel.SIZE, self is CostModel.SIZE


@dataclass(frozen=True)
class Timing:
    mispredict_penalty: int
    has_predictor: bool
    costs: dict[str, tuple[int, int]]  # (latency, extra cycles when predicated), if not (1, 0)

    def of(self, op: Operation) -> tuple[int, int]:
        return self.costs.get(timing_key(op), (1, 0))


def timing_key(op: Operation) -> str:
    if op.row.fields and op.row.fields[-1].is_list:
        # LLVM counts the implicit operands as part of the list.
        return f"{op.opcode}/{min(len(op.operands) - op.row.spans[-1][1].start, LONGEST_LIST)}"
    return op.opcode


@cache
def _timings() -> dict[str, Timing]:
    timings: dict[str, Timing] = {}
    for cpus, entry in json.loads(TIMINGS_FILE.read_text()).items():
        costs: dict[str, tuple[int, int]] = {}
        for cost, keys in entry["costs"].items():
            latency, extra = map(int, cost.split("+"))
            costs |= dict.fromkeys(keys.split(), (latency, extra))
        timing = Timing(entry["mispredict_penalty"], entry["has_predictor"], costs)
        timings |= dict.fromkeys(cpus.split(), timing)
    return timings


def timing_of(cpu: str) -> Timing:
    """A CPU that was not measured is timed as one that LLVM has no model for."""
    return _timings().get(cpu or "generic") or Timing(10, has_predictor=True, costs={})


@dataclass(frozen=True)
class Candidate:
    """A legal conversion, as a cost model sees it."""

    head: Sequence[Instruction]  # the first arm's first predecessor, if that ends in a test
    head_branches: int
    arms: tuple[Sequence[Instruction], ...]  # what would be predicated: one arm or two
    jumps: tuple[bool, ...]  # whether each arm ends in an unconditional branch
    shared: Sequence[Instruction]
    probability: int  # of the first arm, out of `CERTAIN`
    copies: bool
    is_forked: bool
    is_thumb: bool
    restrict_it: bool
    optimise_for_size: bool
    minimise_size: bool


def cycles_favour_predication(
    cycles: Sequence[int], extra: int, probability: int, timing: Timing, *, is_thumb: bool
) -> bool:
    first, second = (*cycles, 0)[:2]
    predicated = (first + second + extra) * _SCALE
    penalty = timing.mispredict_penalty
    if timing.has_predictor:
        if_first, if_second, branch = first, second, _SCALE + penalty * _SCALE // 10
    else:
        branch = 0
        if second:
            if_first, if_second = first + penalty, second + 1
            predicated -= _SCALE
        else:
            if_first, if_second = first + 1, penalty
        if is_thumb and first + second > 4:
            predicated += (first + second - 4) // 4 * _SCALE
    branching = (
        if_first * _SCALE * probability // CERTAIN
        + if_second * _SCALE * (CERTAIN - probability) // CERTAIN
    )
    return predicated <= branching + branch


def _could_become_cbz(head: Sequence[Instruction]) -> bool:
    """Whether the flags come from comparing with zero a low register that is then left alone."""
    written = 0
    for instruction in reversed(head):
        op = instruction.op
        if (op.uses | op.defs | op.clobbers) & CPSR:
            if op.row.operation != "cmp" or op.condition != AL or op.values[1] != 0:
                return False
            return bool(units(str(op.values[0])) & _LOW_REGISTERS & ~written)
        written |= op.defs
    return False


def _diamond_saves_bytes(candidate: Candidate) -> bool:
    branch_size = 2 if candidate.is_thumb else 4
    branches = candidate.head_branches + (0 if candidate.is_forked else sum(candidate.jumps))
    branches -= candidate.is_thumb and _could_become_cbz(candidate.head)
    saved = branches * branch_size + sum(each.op.row.size for each in candidate.shared)
    saved += (2 + sum(candidate.jumps)) * 2 if candidate.is_forked else 0
    count = sum(map(len, candidate.arms))
    it_blocks = -(-count // (1 if candidate.restrict_it else 4)) if candidate.is_thumb else 0
    return count <= 15 and saved > 2 * it_blocks


def is_profitable(candidate: Candidate, timing: Timing) -> bool:
    if len(candidate.arms) == 2 and candidate.minimise_size:
        return _diamond_saves_bytes(candidate)
    if len(candidate.arms) == 1 and candidate.is_thumb:
        if candidate.optimise_for_size and _could_become_cbz(candidate.head):
            return False
        if candidate.minimise_size and candidate.copies:
            return False
    cycles, extra = [], 0
    shared_jumps = sum(each.op.flow is Flow.JUMP for each in candidate.shared)
    for arm, jumps in zip(candidate.arms, candidate.jumps, strict=True):
        costs = [timing.of(each.op) for each in arm if each.op.condition == AL]
        cycles.append(sum(latency for latency, _ in costs) + jumps + shared_jumps)
        extra += sum(cost for _, cost in costs)
    return all(cycles) and cycles_favour_predication(
        cycles, extra, candidate.probability, timing, is_thumb=candidate.is_thumb
    )
