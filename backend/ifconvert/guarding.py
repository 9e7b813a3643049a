"""Whether an arm can run under a condition, and what each instruction's condition becomes.

Let the arm be taken when the flags are in a set T. Until something in the arm changes the flags,
an instruction with its own condition p must run for T and p, which has to be a condition code.
Afterwards the flags are arbitrary if the arm was taken, and still outside T if it was not. So an
instruction can then keep p exactly when p never holds outside T.
"""

from collections.abc import Iterable

from backend.graph import Exit, Node
from backend.hooks import Hooks
from backend.ifconvert.plan import Arm, Refusal, Refused
from backend.mir.instruction import Instruction
from isa.conditions import AL, FLAG_SETS, NAMES, condition_for
from isa.row import Flow

# Each level of nesting goes over the inner arms again, which must not take quadratic time.
MOST_NESTED = 64


def _combined(hooks: Hooks, arm: Arm, own: int) -> int | None:
    if own == AL:
        return None if arm.clobbers_flags else arm.condition
    if hooks.subsumes(arm.condition, own):
        return own
    if arm.clobbers_flags:
        return None
    return condition_for(FLAG_SETS[own] & FLAG_SETS[arm.condition])


def _conflict(arm: Arm, what: str, own: int) -> Refused:
    place = f"{what} in bb.{arm.node.number}"
    if arm.clobbers_flags:
        return Refused(Refusal.FLAGS_CLOBBERED, f"{place} comes after the flags have changed")
    names = f"{NAMES[own]} and {NAMES[arm.condition]}"
    return Refused(Refusal.ALREADY_PREDICATED, f"{place} would need both {names}")


def guard(
    hooks: Hooks, node: Node, condition: int, instructions: Iterable[Instruction]
) -> Arm | Refused:
    arm = Arm(node, condition)
    nested = 0
    for instruction in instructions:
        op = instruction.op
        if op.condition != AL and (nested := nested + 1) > MOST_NESTED:
            detail = f"bb.{node.number} holds more than {MOST_NESTED} predicated instructions"
            return Refused(Refusal.ALREADY_PREDICATED, detail)
        if op.is_debug:
            arm.guarded.append((instruction, AL))
            continue
        if not hooks.is_predicable(instruction):
            refusal = Refusal.JUMP_TABLE if op.flow is Flow.TABLE else Refusal.UNPREDICABLE
            return Refused(refusal, f"{op.opcode} in bb.{node.number} cannot be predicated")
        new = _combined(hooks, arm, op.condition)
        if new is None:
            return _conflict(arm, op.opcode, op.condition)
        arm.guarded.append((instruction, new))
        arm.clobbers_flags |= hooks.clobbers_predicate(instruction, predicated=True)
    return arm


def guard_exit(hooks: Hooks, arm: Arm, other: Node) -> Exit | Refused:
    """Where the head goes after the arm's instructions. Skipping the arm must lead to `other`."""
    exit_ = arm.node.exit
    leaving = [(exit_.taken, exit_.condition), (exit_.otherwise, AL)]
    if exit_.taken is other:
        reversed_condition = hooks.reverse_condition(exit_.condition)
        if reversed_condition is None:
            return Refused(Refusal.NO_SHAPE, "the arm's branch cannot be reversed")
        leaving = [(exit_.otherwise, reversed_condition)]
    branches = []
    for target, own in leaving:
        if target and target is not other:
            new = _combined(hooks, arm, own)
            if new is None:
                return _conflict(arm, "the branch", own)
            branches.append((target, new))
    if not branches:
        return Exit(other)
    *arm.branches, (target, condition) = branches
    return Exit(other, condition, target)
