"""Find the legal conversions of a conditional branch. Nothing here changes the function.

    simple        triangle      side exit       diamond       forked diamond

     head           head          head            head            head
     |  \\           |  \\          |  \\           /  \\            /  \\
     |  arm         |  arm        |  arm       arm  arm        arm  arm
     |  (leaves)    |  /          |   |          \\  /          | \\  / |
    other          other        other elsewhere  join          |  ><  |
                                                              one    two

A triangle's arm may have a second, conditional exit. A diamond needs no join: its arms may end in
the same return or jump instead.
"""

from collections.abc import Iterator

from backend.graph import Node
from backend.hooks import Hooks
from backend.ifconvert.guarding import guard, guard_exit
from backend.ifconvert.plan import Arm, Plan, Refusal, Refused, Shape, Twins
from backend.mir.instruction import Instruction
from backend.passes.sharing import shared_length
from isa.row import Flow

LONGEST_COPY = 32


def candidates(hooks: Hooks, head: Node) -> Iterator[Plan | Refused]:
    """An answer for each way of converting the branch that ends `head`."""
    taken, otherwise, condition = head.exit.taken, head.exit.otherwise, head.exit.condition
    if not taken or not otherwise:
        yield Refused(Refusal.UNANALYZABLE_HEAD, "its branches cannot be analysed")
    elif taken is otherwise:
        yield Refused(Refusal.SAME_TARGET, f"both ways lead to bb.{taken.number}")
    elif head in (taken, otherwise):
        yield Refused(Refusal.LOOP, "it branches to itself")
    else:
        yield _one_arm(hooks, head, taken, otherwise, condition)
        if (opposite := hooks.reverse_condition(condition)) is not None:
            yield _one_arm(hooks, head, otherwise, taken, opposite)
            yield _diamond(hooks, head, [(taken, condition), (otherwise, opposite)])


def _entry_refusal(node: Node) -> Refused | None:
    if node.block.is_address_taken or node.block.is_landing_pad:
        return Refused(Refusal.ADDRESS_TAKEN, f"the address of bb.{node.number} is taken")
    return None


def _has_other_ways_in(node: Node) -> bool:
    return len(node.predecessors) > 1 or node.is_pinned


def _one_arm_shape(node: Node, other: Node, *, is_taken: bool) -> Shape:
    if not node.is_analyzable:
        return Shape.SIMPLE if is_taken else Shape.SIMPLE_FALSE
    if node.exit.taken and node.exit.otherwise is other:
        return Shape.TRIANGLE_REVERSED if is_taken else Shape.TRIANGLE_FALSE_REVERSED
    if other in node.exit.targets or not node.exit.targets:
        return Shape.TRIANGLE if is_taken else Shape.TRIANGLE_FALSE
    return Shape.SIDE_EXIT


def _copy_refusal(node: Node, other: Node) -> Refused | None:
    """A copy must remove a conditional branch, or copying might never end."""
    shared = f"bb.{node.number} has other predecessors"
    if any(target is not other for target in node.exit.targets):
        return Refused(Refusal.NEEDS_COPY, f"{shared}, and a copy would still have to branch")
    code = node.code
    if len(code) > LONGEST_COPY:
        return Refused(Refusal.NEEDS_COPY, f"{shared}, and is too long to copy")
    for instruction in code:
        op = instruction.op
        if not op.row.copyable or op.flow is Flow.BRANCH or "instr-" in instruction.trailer:
            return Refused(Refusal.NEEDS_COPY, f"{shared}, and its {op.opcode} cannot be copied")
    return None


def _one_arm(hooks: Hooks, head: Node, node: Node, other: Node, condition: int) -> Plan | Refused:
    if node in node.edges or (node.exit.taken and node.exit.taken is node.exit.otherwise):
        return Refused(Refusal.NO_SHAPE, f"bb.{node.number} loops, or ends in a pointless branch")
    copies = _has_other_ways_in(node)
    if refused := _entry_refusal(node) or (_copy_refusal(node, other) if copies else None):
        return refused
    arm = guard(hooks, node, condition, node.block.instructions)
    if isinstance(arm, Refused):
        return arm
    exit_ = guard_exit(hooks, arm, other)
    if isinstance(exit_, Refused):
        return exit_
    shape = _one_arm_shape(node, other, is_taken=node is head.exit.taken)
    return Plan(shape, head, [arm], exit_, copies)


def _go_the_same_way(hooks: Hooks, first: Node, second: Node) -> bool:
    one, two = first.exit, second.exit
    if first.is_analyzable != second.is_analyzable or (first.is_analyzable and not one.targets):
        return False
    if first in first.edges or second in first.edges or (one.taken and one.taken is one.otherwise):
        return False
    if one == two:
        return True
    swapped = one.taken is two.otherwise and one.otherwise is two.taken
    return swapped and bool(one.taken) and hooks.reverse_condition(one.condition) == two.condition


def _split(node: Node, head_length: int, tail_length: int) -> list[list[Instruction]]:
    """Cut a block in three. The lengths do not count debug instructions."""
    instructions = node.block.instructions
    starts = [index for index, each in enumerate(instructions) if not each.op.is_debug]
    starts.append(len(instructions))
    first, second = starts[head_length] if head_length else 0, starts[-1 - tail_length]
    return [instructions[:first], instructions[first:second], instructions[second:]]


def _twins(kept: list[Instruction], dropped: list[Instruction]) -> Twins:
    others = (each for each in dropped if not each.op.is_debug)
    return [(each, each if each.op.is_debug else next(others)) for each in kept]


def _diamond(hooks: Hooks, head: Node, sides: list[tuple[Node, int]]) -> Plan | Refused:
    (first, _), (second, _) = sides
    if not _go_the_same_way(hooks, first, second):
        return Refused(Refusal.NO_SHAPE, "the arms do not go the same way")
    if refused := _entry_refusal(first) or _entry_refusal(second):
        return refused
    if _has_other_ways_in(first) or _has_other_ways_in(second):
        return Refused(Refusal.NEEDS_COPY, "an arm of the diamond has other predecessors")

    codes = first.code, second.code
    tail_length = shared_length(codes[0][::-1], codes[1][::-1])
    rests = [code[: len(code) - tail_length] for code in codes]
    if any(each.op.is_terminator for rest in rests for each in rest):
        return Refused(Refusal.NO_SHAPE, "the arms end in different branches")
    head_length = shared_length(*rests)
    for index, instruction in enumerate(rests[0][:head_length]):
        if hooks.clobbers_predicate(instruction, predicated=False):
            head_length = index
            break

    parts = {node: _split(node, head_length, tail_length) for node, _ in sides}
    arms: list[Arm] = []
    for node, condition in sides:
        arm = guard(hooks, node, condition, parts[node][1])
        if isinstance(arm, Refused):
            return arm
        arms.append(arm)
    arms.sort(key=lambda arm: (arm.clobbers_flags, len(arm.code) + arm.node.ends_in_jump))
    if arms[0].clobbers_flags:
        return Refused(Refusal.FLAGS_CLOBBERED, "both arms change the flags")
    early, late = parts[arms[0].node], parts[arms[1].node]
    return Plan(
        Shape.FORKED_DIAMOND if first.exit.taken else Shape.DIAMOND,
        head,
        arms,
        first.exit,
        shared_head=_twins(early[0], late[0]),
        shared_tail=_twins(late[2], early[2]),
    )
