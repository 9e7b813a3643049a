"""Secure code must leave nothing of its own in a register when it calls or returns to other code.

From each `bxns` and `blxns`, this walks back to where the registers got their values. A value is
harmless if it is made of numbers, of what the other code is told anyway (its arguments, its results
and its own address), or of what that code itself passed to an entry function.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backend.analysis.dataflow import solve
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function
from backend.verify.faults import LEAKED_SECRET, Fault
from isa.conditions import AL, EQ, NE
from isa.families.security import CONTROL
from isa.registers import CPSR, FLOAT_UNITS, FPSCR_FLAGS, VPR, names_of, units, units_of
from isa.row import BRANCH, CALL, NEXT, NO_CODE, Flow

_FPSCR = FPSCR_FLAGS | units("fpscr_sticky")
_FLOATING = FLOAT_UNITS | _FPSCR | VPR
_GE = units("apsr_ge")
_AT_RETURN = units_of("r0 r1 r2 r3 r12 apsr_q q0 q1 q2 q3") | CPSR | _GE | _FPSCR
_AT_CALL = _AT_RETURN | units_of("r4 r5 r6 r7 r8 r9 r10 r11 q4 q5 q6 q7")
_COPIES = frozenset("tMOVr t2MOVr VMOVS VMOVD VMOVSR VMOVRS VMOVDRR VMOVRRD".split())
_CLEARS = {"VLSTM": _FLOATING, "VLSTM_T2": _FLOATING}
_CLEARS |= dict.fromkeys(("VLDR_FPCXTNS_post", "VSTR_FPCXTS_pre"), _FPSCR)
_FPSCR_FLAG_BITS = 0xF000009F
_IS_FLOATING_ACTIVE = 8  # CONTROL.SFPA. Without it, the floating-point registers hold no secret


class _State(NamedTuple):
    needed: int  # units that must be harmless here
    told: int  # units whose values the other code is told

    def joined(self, other: "_State") -> "_State":
        return _State(self.needed | other.needed, self.told & other.told)


_Place = tuple[int, int]  # a block's number, and an index in it


def _after_test_of_control(block: Block) -> list[bool]:
    """For each instruction, and for the end: whether `eq` says that nothing floating is secret."""
    found, holders = [False], 0
    for op in (each.op for each in block.instructions):
        is_test = op.opcode == "t2TSTri" and op.values[1] == _IS_FLOATING_ACTIVE
        changed = op.defs | op.clobbers
        found.append(is_test and bool(op.uses & holders) if changed & CPSR else found[-1])
        is_read = op.output_count and op.row.special_register(op.values) == CONTROL
        holders = holders | op.defs if is_read else holders & ~changed
    return found


def _cleared_bits(block: Block, index: int) -> int:
    """Of the register that the `vmsr` at this index reads."""
    register, bits = block.instructions[index].op.values[0], 0
    for op in (each.op for each in reversed(block.instructions[:index])):
        if op.defs & units(str(register)):
            if op.opcode != "t2BICri":
                break
            register, bits = op.values[1], bits | int(op.values[2])
    return bits


class _Walk:
    def __init__(self, function: Function) -> None:
        self.function, self.leaked = function, 0

    def _before(self, block: Block, index: int, state: _State, is_tested: bool) -> _State:
        op, (needed, told) = block.instructions[index].op, state
        effects = op.row.effects(op.values, sets_flags=False)
        by_callee = op.clobbers | ((_GE | _FPSCR | units("apsr_q")) if op.flow is CALL else 0)
        written = op.defs | effects.writes | by_callee
        reads = op.uses & ~CPSR | effects.reads
        if op.opcode in _CLEARS:
            return _State(needed & ~_CLEARS[op.opcode], told & ~written)
        if op.opcode == "VMSR" and not _FPSCR_FLAG_BITS & ~_cleared_bits(block, index):
            reads = 0
        if harmed := needed & (written | effects.sticky):
            is_plain = op.flow is NEXT and not op.row.loads and not set(op.kinds) & set("scjf")
            if not is_plain or op.opcode.startswith(("t2MRS", "t2TT")):
                self.leaked |= harmed
            is_sure = op.condition == AL or (op.condition == NE and is_tested)
            keeps_flags = op.opcode not in ("t2MSR_M", "t2CLRM")
            if is_sure:
                needed &= ~(written & ~CPSR if keeps_flags else written)
            needed &= ~(self.leaked & harmed)
            if is_plain:
                needed |= reads
        is_passed_on = op.opcode in _COPIES and op.condition == AL and not written & ~told
        told = told & ~written | (reads if is_passed_on else 0)
        return _State(needed & ~told, told)

    def run(self, block: Block, end: int, state: _State, *, trusts_the_entry: bool) -> None:
        """Backwards, from the instruction before `end`."""
        blocks = self.function.blocks
        numbered = {each.number: each for each in blocks}

        def backwards(place: _Place, state: _State) -> Iterator[tuple[_Place, _State]]:
            block = numbered[place[0]]
            tested = _after_test_of_control(block)
            for index in reversed(range(place[1])):
                if state.needed and block.instructions[index].op.flow not in (NO_CODE, BRANCH):
                    state = self._before(block, index, state, tested[index])
            if block is blocks[0] and not trusts_the_entry:
                self.leaked |= state.needed
            for source in (each for each in blocks if block.number in each.successors):
                needed = state.needed & ~_FLOATING if _skips_floats(source, block) else state.needed
                if needed:
                    yield (source.number, len(source.instructions)), _State(needed, state.told)

        solve({(block.number, end): state}, backwards, _State.joined)


def _skips_floats(source: Block, target: Block) -> bool:
    branch = next((e.op for e in source.instructions if e.op.flow is BRANCH), None)
    if not branch or branch.condition not in (EQ, NE) or len(source.successors) < 2:
        return False
    is_taken = branch.blocks == (target.number,)
    return _after_test_of_control(source)[-1] and is_taken == (branch.condition == EQ)


def _to_clear(function: Function, *, is_call: bool) -> int:
    """Before a call, other secure code may have used an FPU that this was built without."""
    target, used = function.target, 0
    for op in (each.op for each in function.instructions()):
        used |= op.defs | op.row.also_writes if op.row.syntax else 0
    features = target.features.split(",")
    has_floats = used & FLOAT_UNITS or not {"+fpregs", "+vfp2sp", "+mve"}.isdisjoint(features)
    has_floats = has_floats or (is_call and ".main" in target.architecture)
    absent = (0 if has_floats else _FLOATING) | (0 if "+dsp" in features else _GE)
    return (_AT_CALL if is_call else _AT_RETURN) & ~absent


def _leaks(function: Function, declared: int) -> Iterator[Fault]:
    for block in function.blocks:
        for index, op in enumerate(each.op for each in block.instructions):
            if op.row.is_non_secure and op.row.syntax:  # a pseudo stands for its clearing too
                is_call, walk = op.flow is CALL, _Walk(function)
                target = units(str(op.values[op.kinds.index("r")]))
                told = op.uses & declared | target
                state = _State(_to_clear(function, is_call=is_call) & ~told, told)
                walk.run(block, index, state, trusts_the_entry=not is_call)
                for name in names_of(walk.leaked):
                    message = f"{op.opcode} may show ${name} to non-secure code: it is not cleared"
                    yield Fault.at(block, index, LEAKED_SECRET, f"{op.opcode} {name}", message)


def _inlined(function: Function, outlined: Mapping[str, Function]) -> Function:
    def code_for(instruction: Instruction) -> list[Instruction]:
        op = instruction.op
        callee = outlined.get(str(op.values[-1])[1:]) if op.opcode == "tBL" else None
        if not callee:
            return [instruction]
        return [each for each in callee.instructions() if each.op.flow is not Flow.RETURN]

    return function.rewritten(code_for)


def new_leaks(
    before: Function, after: Function, outlined: Mapping[str, Function]
) -> Iterator[Fault]:
    """Only the original says what is an argument or a result."""
    before, after, declared = _inlined(before, outlined), _inlined(after, outlined), 0
    for op in (each.op for each in before.instructions()):
        if op.row.is_non_secure:
            declared |= op.uses
    known = {each.rule for each in _leaks(before, declared)}
    yield from (each for each in _leaks(after, declared) if each.rule not in known)
