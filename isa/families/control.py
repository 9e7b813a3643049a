"""Branches, calls, returns and traps.

A direct branch needs no meaning. That of a call is only where it goes: what the callee does, and
so what becomes of `lr`, is for whoever executes it.
"""

from collections.abc import Iterator
from functools import partial

from isa.families.forms import TWO, arm, both, narrow, thumb
from isa.families.system import tell_the_world
from isa.processor import Processor
from isa.row import Flow, Guard, Row
from isa.terms.term import Term

READ_THREAD_POINTER = "__aeabi_read_tp"


def _jump(cpu: Processor, target: Term, *_others: Term) -> None:
    cpu.jump(target)


def _return(cpu: Processor) -> None:
    cpu.jump(cpu.register("lr"))


def _jump_non_secure(cpu: Processor, target: Term) -> None:
    """It also changes state, so no plain jump may pass for it."""
    cpu.jump(cpu.terms.apply("non-secure", target))


def _call_non_secure(cpu: Processor, target: Term) -> None:
    """`blxns` stays secure unless the lowest bit is clear."""
    _jump_non_secure(cpu, target & ~1)


def _return_non_secure(cpu: Processor) -> None:
    _jump_non_secure(cpu, cpu.register("lr"))


def _return_from_exception(cpu: Processor, offset: Term) -> None:
    cpu.jump(cpu.terms.apply("exception return", cpu.register("lr") - offset))


def _branches() -> Iterator[Row]:
    for row, prefix in ((arm, ""), (thumb, "t2"), (narrow, "t")):
        branch = partial(row, syntax="b {0}", flow=Flow.BRANCH)
        yield branch(
            prefix + "B", "block if" if prefix else "block", conditional_twin=prefix + "Bcc"
        )
        yield branch(prefix + "Bcc", "block if", has_own_condition=True)
    yield thumb("tBfar", "block if", "b {0}", None, Flow.BRANCH, guard=Guard.FORBIDDEN)
    on_zero = partial(narrow, flow=Flow.ZERO_BRANCH, guard=Guard.FORBIDDEN)
    yield on_zero("tCBZ", "r block", "cbz" + TWO)
    yield on_zero("tCBNZ", "r block", "cbnz" + TWO, branches_if_nonzero=True)
    # LLVM has no opcode for this. It stands for the test that ends a tail-predicated loop.
    yield thumb("BRANCH_UNLESS_ABOVE", "r imm block", flow=Flow.ZERO_BRANCH, guard=Guard.FORBIDDEN)
    # Nor for these, on which the branches of other languages are built.
    on_zero = partial(Row, flow=Flow.ZERO_BRANCH, guard=Guard.FORBIDDEN)
    yield on_zero("BRANCH_IF_ZERO", "r block")
    yield on_zero("BRANCH_IF_NONZERO", "r block", branches_if_nonzero=True)
    yield narrow("t2IT", "number number", flow=Flow.NO_CODE, is_it=True)


def _jumps() -> Iterator[Row]:
    yield arm("BX", "any", "bx {0}", _jump, Flow.JUMP, conditional_twin="BX_pred")
    yield arm("BX_pred", "any if", "bx {0}", _jump, Flow.JUMP)
    yield arm("MOVPCRX", "any", "mov pc, {0}", _jump, Flow.JUMP)
    yield narrow("tBX", "any if", "bx {0}", _jump, Flow.JUMP)
    yield narrow("tBRIND", "any if", "mov pc, {0}", _jump, Flow.JUMP, stays_in_thumb=True)
    yield narrow("tBXNS", "nopc if", "bxns {0}", _jump_non_secure, Flow.JUMP, is_non_secure=True)


def _jump_through(cpu: Processor, address: Term, _table: Term) -> None:
    cpu.jump(cpu.load(address, 4))


def _jump_to_entry(cpu: Processor, _base: Term, index: Term, table: Term, _label: int) -> None:
    """As if it were still the table of branches that it was made from."""
    cpu.jump(table + index * 4)


def _tables() -> Iterator[Row]:
    table = partial(arm, flow=Flow.TABLE, copyable=False)
    yield table("BR_JTr", "r table", "mov pc, {0}", _jump)
    yield table("BR_JTadd", "r r table", "add pc, {0}, {1}", lambda cpu, a, b, _: cpu.jump(a + b))
    yield table("BR_JTm_i12", "[r+i]:any,-4095..4095 table", "ldr pc, {0}", _jump_through)
    yield table("BR_JTm_rs", "[mode2] table", "ldr pc, {0}", _jump_through)
    yield table("BR_JTm", "[mode2]:any,optional table", "ldr pc, {0}", _jump_through)
    table = partial(narrow, flow=Flow.TABLE, copyable=False)
    yield table("tBR_JTr", "r table", "mov pc, {0}", _jump)
    yield table("t2BR_JT", "nopc nopc table", "mov pc, {0}", _jump, enters_its_table=True)
    for name in ("t2TBB_JT", "t2TBH_JT", "tTBB_JT", "tTBH_JT"):
        syntax = name[-6:-3].lower() + " [{0}, {1}]"
        yield table(
            name, "any r table number", syntax, _jump_to_entry, size=4, enters_its_table=True
        )
    # LLVM has no opcodes for these. They stand for the jumps that machine code is found to make.
    found = partial(Row, flow=Flow.TABLE, copyable=False)
    yield found(
        "JUMP_TO_ENTRY",
        "r table",
        "",
        lambda cpu, index, at: cpu.jump(at + index * 4),
        enters_its_table=True,
    )
    yield found("JUMP_THROUGH_ENTRY", "[r+r<<i] table", "ldr pc, {0}", _jump_through)


def _read_thread_pointer(cpu: Processor) -> None:
    cpu.jump(cpu.address_of(READ_THREAD_POINTER))


def _calls() -> Iterator[Row]:
    call = partial(arm, meaning=_jump, flow=Flow.CALL)
    yield call("BL", "symbol", "bl {0}", conditional_twin="BL_pred")
    yield call("BL_pred", "symbol if", "bl {0}")
    for name in ("BLXi", "BMOVPCB_CALL"):
        yield call(name, "symbol", "bl {0}")
    yield call("BLX", "r", "blx {0}", conditional_twin="BLX_pred")
    yield call("BLX_pred", "r if", "blx {0}")
    for name in ("BLX_noip", "BLX_pred_noip", "BX_CALL", "BMOVPCRX_CALL"):
        yield call(name, "r", "blx {0}")
    yield call("TPsoft", "", meaning=_read_thread_pointer, callee=READ_THREAD_POINTER)
    call = partial(thumb, meaning=_jump, flow=Flow.CALL)
    for name in ("tBL", "tBLXi"):
        yield call(name, "if symbol", "bl {0}")
    yield call("t2CALL_BTI", "if symbol", guard=Guard.FORBIDDEN)  # and a `bti`, for `longjmp`
    for name in ("tBLXr", "tBLXr_noip"):
        yield call(name, "if nopc", "blx {0}", size=2)
    yield call("tBX_CALL", "r", "blx {0}", size=2)
    yield call("tTPsoft", "", meaning=_read_thread_pointer, callee=READ_THREAD_POINTER)
    call = partial(call, is_non_secure=True)
    yield call("tBLXNSr", "if nopc", "blxns {0}", meaning=_jump_non_secure, size=2)
    yield call("tBLXNS_CALL", "nopc", meaning=_call_non_secure)


def _exits() -> Iterator[Row]:
    yield arm("BX_RET", "if", "bx lr", _return, Flow.RETURN)
    yield arm("MOVPCLR", "if", "mov pc, lr", _return, Flow.RETURN)
    yield narrow("tBX_RET", "if", "bx lr", _return, Flow.RETURN)
    yield arm("TAILJMPd", "symbol", "b {0}", _jump, Flow.TAIL_CALL)
    yield arm("TAILJMPr", "r", "bx {0}", _jump, Flow.TAIL_CALL)
    yield arm("TAILJMPr4", "r", "mov pc, {0}", _jump, Flow.TAIL_CALL)
    yield narrow("tTAILJMPr", "nopc", "bx {0}", _jump, Flow.TAIL_CALL)
    for name in ("tTAILJMPd", "tTAILJMPdND"):
        yield thumb(name, "symbol if", "b {0}", _jump, Flow.TAIL_CALL)
    yield Row("TCRETURNdi", "symbol *", "b {0}", _jump, Flow.TAIL_CALL, pops_arguments=True)
    for name in ("TCRETURNri", "TCRETURNrinotr12"):
        yield Row(name, "r *", "bx {0}", _jump, Flow.TAIL_CALL, pops_arguments=True)
    # Every register can be seen after a return from an exception.
    seen = partial(Row, flow=Flow.JUMP, guard=Guard.DEPRECATED, returns_from_exception=True)
    yield from both(seen("SUBS_PC_LR", "imm:0..255 if", "", _return_from_exception))
    yield thumb("tBXNS_RET", "", "", _return_non_secure, Flow.RETURN, is_non_secure=True)


def _traps() -> Iterator[Row]:
    for row, name, code in (
        (arm, "TRAP", 65006),
        (narrow, "tTRAP", 254),
        (narrow, "t__brkdiv0", 249),
    ):
        yield row(
            name, "", f"udf #{code}", lambda cpu, code=code: tell_the_world(cpu, code), Flow.TRAP
        )
    yield arm("UDF", "imm:0..65535", "udf {0}", tell_the_world, Flow.TRAP)
    yield narrow("tUDF", "imm:0..255", "udf {0}", tell_the_world, Flow.TRAP)
    yield thumb("t2UDF", "imm:0..65535", "udf.w {0}", tell_the_world, Flow.TRAP)


def rows() -> Iterator[Row]:
    for family in (_branches, _jumps, _tables, _calls, _exits, _traps):
        yield from family()
