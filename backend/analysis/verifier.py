"""The verifier: do a function's annotations agree with its instructions?

Checked: successor lists against branches, jump tables and fall-through; the place of terminators;
that registers are defined where they are used, by live-ins, `killed` and `dead`; that predicated
definitions declare the old values that they keep; predicates that cannot be encoded; IT blocks;
tied operands; and, with virtual registers, SSA form.

Not checked: register classes, stack frames and debug information. Whether an operand is in range
is left to the assembler.
"""

from collections.abc import Iterator

from backend.analysis.faults import BAD_LIVENESS, BROKEN_CFG, UNENCODABLE, Fault
from backend.analysis.liveness import defined_after, needed_when_skipped
from backend.analysis.ssa import SsaRules
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function, live_ins
from backend.mir.operands import DEAD, DEF, INTERNAL, RENAMABLE, UNDEF
from isa import it_blocks, registers
from isa.conditions import AL, NAMES
from isa.registers import CALLEE_SAVED, CPSR, EVERY_UNIT, LR, RESERVED
from isa.row import BRANCH, EXITS, NO_CODE, TERMINATORS, Flow, Guard

_UNTRACKED = RESERVED | ~EVERY_UNIT


def verify(function: Function, ssa_rules: type[SsaRules] = SsaRules) -> list[Fault]:
    faults = [*_control_flow_faults(function), *_encoding_faults(function)]
    if function.tracks_liveness:
        faults += _unless_reserved(list(_liveness_faults(function)), function)
    if function.is_ssa and function.has_virtual_registers:
        faults += ssa_rules(function).faults()
    return faults


def introduced_faults(before: Function, after: Function) -> list[Fault]:
    """The faults of `after` of which `before` has no like."""
    faults = _unless_reserved(verify(after), before)
    inherited = {fault.rule for fault in verify(before)} if faults else set()
    if not before.tracks_liveness:
        faults = [fault for fault in faults if fault.kind != BAD_LIVENESS]
    faults = [fault for fault in faults if fault.rule not in inherited]
    if any(fault.op for fault in faults):
        known = {_what_it_keeps(each.op) for each in before.instructions()}
        return [fault for fault in faults if not fault.op or _what_it_keeps(fault.op) not in known]
    return faults


def _what_it_keeps(op: Operation) -> tuple[int, int, int]:
    written = op.defs & ~(RESERVED | CPSR)
    return op.condition, written, op.uses & written


def _control_flow_faults(function: Function) -> Iterator[Fault]:
    blocks = {block.number: block for block in function.blocks}
    numbers, dead_ends = set(blocks), function.dead_ends()
    for position, block in enumerate(function.blocks):
        written = function.written_successors(position)
        runs_off = position + 1 == len(blocks) and block.reaches_its_end
        is_as_listed = written == block.successors or sorted(written) == sorted(block.successors)
        if runs_off or not is_as_listed or not numbers.issuperset(written):
            for rule, message in _edge_faults(function, position, blocks, dead_ends):
                tolerated = rule == "edge of an indirect jump"
                yield Fault(BROKEN_CFG, rule, message, block.number, block.line, tolerated)
        first = None
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            if op.flow in TERMINATORS:
                # Until LLVM 11, a predicated return or jump could stand anywhere in a block.
                first = op if op.condition == AL or op.flow is BRANCH else first
            elif first and op.flow is not NO_CODE and not op.is_terminator:
                message = f"{op.opcode} follows the terminator {first.opcode}"
                yield Fault(BROKEN_CFG, "late code", message, block.number, block.line_of(index))
                break


def _edge_faults(
    function: Function, position: int, blocks: dict[int, Block], dead_ends: set[int]
) -> Iterator[tuple[str, str]]:
    block = function.blocks[position]
    written = function.written_successors(position)
    ops = [each.op for each in block.instructions]
    named = {to for op in ops if op.opcode != "PHI" for to in op.blocks}
    is_last = position + 1 == len(function.blocks)
    falls_to = (
        None if is_last or not block.reaches_its_end else function.blocks[position + 1].number
    )
    # An opcode that we do not know may be one that never comes back.
    may_stop = block.number in dead_ends or (bool(ops) and ops[-1].flow is Flow.OPAQUE)
    if is_last and block.reaches_its_end and not may_stop:
        yield "fall-through", "control falls off the end of the function"
    listed = set(block.successors)
    for target in written:
        if target not in blocks:
            yield "missing block", f"it branches to %bb.{target}, which does not exist"
        elif target not in listed and (target != falls_to or target in named):
            yield "unlisted target", f"it branches to %bb.{target}, which is not a successor"
        elif target not in listed and not may_stop:
            yield "fall-through", f"it falls into %bb.{target}, which is not a successor"
    if len(listed) < len(block.successors):
        twice = next(each for each in listed if block.successors.count(each) > 1)
        yield "repeated successor", f"%bb.{twice} is listed as a successor twice"
    jumps = any(op.flow in (Flow.JUMP, Flow.OPAQUE) for op in ops)
    for target in listed.difference(written):
        if target not in blocks:
            yield "missing block", f"its successor %bb.{target} does not exist"
        elif blocks[target].is_landing_pad:
            continue
        elif not jumps and not any(op.opcode == "INLINEASM_BR" for op in ops):
            yield "stale edge", f"nothing in it leads to its successor %bb.{target}"
        elif not blocks[target].is_address_taken:
            message = f"no jump can reach its successor %bb.{target}, whose address is not taken"
            yield "edge of an indirect jump", message


def _unless_reserved(faults: list[Fault], function: Function) -> list[Fault]:
    reserved = _reserved_here(function) if faults else set()
    return [fault for fault in faults if fault.rule.rpartition(" ")[2] not in reserved]


def _reserved_here(function: Function) -> set[str]:
    """The frame, base and platform registers, where allocation has been kept from using them.

    MIR does not list them, but it marks every register that was allocated as `renamable`.
    """
    operands = [each for instruction in function.instructions() for each in instruction.op.operands]
    allocated = {str(each.value) for each in operands if each.flags & RENAMABLE}
    if not allocated:
        return {"r7"} if "apple" in function.target.triple else set()
    allocated.update(name for block in function.blocks[1:] for name in block.live_ins.names)
    return {"r6", "r7", "r9", "r11"} - allocated


def _undefined_uses(op: Operation, live: int) -> Iterator[str]:
    # As for LLVM, one live lane of a register that the instruction names will do.
    used = [
        each for each in op.operands if each.units and not each.flags & (DEF | UNDEF | INTERNAL)
    ]
    for operand in used:
        if operand.units & ~_UNTRACKED and not any(
            other.units & live for other in used if not operand.units & ~other.units
        ):
            yield str(operand.value)


def _liveness_faults(function: Function) -> Iterator[Fault]:
    blocks = {block.number: block for block in function.blocks}
    always = _UNTRACKED
    if "isCalleeSavedInfoValid: true" in function.header or function.restored_units:
        always |= CALLEE_SAVED & ~function.restored_units  # untouched, so still the caller's

    def live_in(number: int) -> int:
        return blocks[number].live_ins.units if number in blocks else 0

    for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
        live = block.live_ins.units | always
        leaving = LR  # LLVM's tail merging lists it as live wherever a return follows
        has_conditional_defs = False
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            if op.uses & live != op.uses and not instruction.bundled:
                # A bundle's heading also lists registers of which the bundle itself defines a part.
                for name in _undefined_uses(op, live | op.defs * (op.opcode == "BUNDLE")):
                    message = f"{op.opcode} uses ${name}, which holds no live value here"
                    line = block.line_of(index)
                    yield Fault(BAD_LIVENESS, f"undefined {name}", message, block.number, line)
            if op.condition != AL and op.flow is not BRANCH:
                has_conditional_defs = True
                leaving |= live
            if not instruction.bundled:
                if ended := op.kills | op.clobbers | op.dead:
                    live = live & ~ended | always
                live |= _live_defs(op) if op.dead else op.defs
            if op.blocks:
                leaving |= live
        for number in block.successors:
            if live_in(number) & ~(live | leaving) and not blocks[number].is_landing_pad:
                for name in blocks[number].live_ins.names:
                    if not live_ins((name,)).units & (live | leaving):
                        message = f"${name} is live into %bb.{number}, but not out of this block"
                        rule = f"undefined {name}"
                        yield Fault(BAD_LIVENESS, rule, message, block.number, block.line, True)
        if has_conditional_defs:
            falls = following and following.number in block.successors
            at_end = following.live_ins.units if following and falls else 0
            yield from _lost_values(block, needed_when_skipped(block.instructions, at_end, live_in))


def _live_defs(op: Operation) -> int:
    live = 0
    for operand in op.operands:
        if operand.flags & (DEF | DEAD) == DEF:
            live |= operand.units
    return live


def _lost_values(block: Block, needed: dict[int, int]) -> Iterator[Fault]:
    defined = block.live_ins.units
    # LLVM routinely takes a kill under a predicate for the end of the value on both paths, even
    # when it then moves the return that holds the kill down past the other arm.
    excused = RESERVED | CPSR
    for op in (each.op for each in block.instructions):
        excused |= op.kills if op.flow in EXITS and op.condition != AL else 0
    for index, instruction in enumerate(block.instructions):
        op = instruction.op
        declared = 0
        if (
            lost := needed.get(index, 0)
            & defined
            & ~(op.uses | excused | op.clobbers * (op.flow in EXITS))
        ):
            for operand in op.operands:
                declared |= 0 if operand.flags & DEF else operand.units
        for name in registers.names_of(lost & ~declared) if lost else ():
            message = (
                f"{op.opcode} ({NAMES[op.condition]}) must keep ${name} when it is skipped, "
                "but does not declare a use of it"
            )
            line = block.line_of(index)
            yield Fault(
                BAD_LIVENESS, f"lost {name}", message, block.number, line, tolerated=True, op=op
            )
        defined = defined_after(op, defined)
        if op.condition != AL:
            defined &= ~(op.kills & ~op.defs | op.dead)


def _encoding_faults(function: Function) -> Iterator[Fault]:
    is_thumb = function.is_thumb
    is_thumb1 = is_thumb and function.target.lacks_thumb2
    for block in function.blocks:
        pending: list[int] = []  # the conditions that an IT block has yet to apply
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            problem = ""
            if op.opcode == "t2IT":
                unfinished = bool(pending)
                pending = it_blocks.conditions_of(int(op.values[0]), int(op.values[1]))
                problem = "stands in another IT block" if unfinished else ""
                problem = problem if pending else "has an invalid mask"
            elif pending and op.row.size and op.flow is not NO_CODE:
                problem = _problem_in_it_block(op, pending.pop(0), is_last=not pending)
            elif op.condition != AL and op.flow is not BRANCH:
                problem = _predicate_problem(op, is_thumb=is_thumb, is_thumb1=is_thumb1)
            elif op.row.tied:
                problem = _tie_problem(op)
            if problem:
                message, line = f"{op.opcode} {problem}", block.line_of(index)
                yield Fault(UNENCODABLE, message, message, block.number, line)
        if pending:
            message = "an IT block runs past the end of the block"
            yield Fault(UNENCODABLE, message, message, block.number, block.line)


def _tie_problem(op: Operation) -> str:
    for output, source in op.row.tied:
        if op.values[output] != op.values[source] and "v" not in op.kinds:
            return "has different registers for operands that are tied"
    return ""


def _predicate_problem(op: Operation, *, is_thumb: bool, is_thumb1: bool) -> str:
    if op.row.guard is Guard.FORBIDDEN or (op.row.guard is Guard.IT_ONLY and not is_thumb):
        return "cannot be conditional"
    return "cannot be conditional in Thumb-1" if is_thumb1 else _tie_problem(op)


def _problem_in_it_block(op: Operation, condition: int, *, is_last: bool) -> str:
    if op.condition != condition:
        return "has another predicate than its IT block gives it"
    if not is_last and (op.is_terminator or op.flow is Flow.CALL):
        return "changes the flow of control before the end of its IT block"
    return _predicate_problem(op, is_thumb=True, is_thumb1=False)
