"""Branches, calls, returns, traps and system instructions."""

from collections.abc import Iterator
from functools import partial

from isa.families.arithmetic import arm, both, thumb
from isa.registers import LR, SP
from isa.row import Flow, Guard, Mode, Row

narrow = partial(thumb, size=2)


def _branches() -> Iterator[Row]:
    yield arm("B", "block", "b {0}", Flow.BRANCH, conditional_twin="Bcc")
    yield arm("Bcc", "block if", "b {0}", Flow.BRANCH)
    for row, prefix in ((thumb, "t2"), (narrow, "t")):
        yield row(prefix + "B", "block if", "b {0}", Flow.BRANCH, conditional_twin=prefix + "Bcc")
        yield row(prefix + "Bcc", "block if", "b {0}", Flow.BRANCH)
    yield thumb("tBfar", "block if", "b {0}", Flow.BRANCH, guard=Guard.FORBIDDEN)
    for name in ("CBZ", "CBNZ"):
        syntax = name.lower() + " {0}, {1}"
        yield narrow("t" + name, "r block", syntax, Flow.ZERO_BRANCH, guard=Guard.FORBIDDEN)


def _jumps() -> Iterator[Row]:
    yield arm("BX", "r", "bx {0}", Flow.JUMP, conditional_twin="BX_pred")
    yield arm("BX_pred", "r if", "bx {0}", Flow.JUMP)
    yield arm("MOVPCRX", "r", "mov pc, {0}", Flow.JUMP)
    yield narrow("tBX", "r if", "bx {0}", Flow.JUMP)
    yield narrow("tBRIND", "r if", "mov pc, {0}", Flow.JUMP)
    table = partial(arm, flow=Flow.TABLE, copyable=False)
    yield table("BR_JTr", "r table", "mov pc, {0}")
    yield table("BR_JTadd", "r r table", "add pc, {0}, {1}")
    yield table("BR_JTm_i12", "[r+i] table", "ldr pc, {0}", loads=True)
    for name in ("BR_JTm", "BR_JTm_rs"):
        yield table(name, "[mode2] table", "ldr pc, {0}", loads=True)
    table = partial(narrow, flow=Flow.TABLE, copyable=False)
    yield table("tBR_JTr", "r table", "mov pc, {0}")
    yield table("t2BR_JT", "r r table", "mov pc, {0}")
    for name in ("t2TBB_JT", "t2TBH_JT", "tTBB_JT", "tTBH_JT"):
        yield table(name, "r r table label", name[-6:-3].lower() + " [{0}, {1}]", size=4)


def _calls() -> Iterator[Row]:
    call = partial(arm, flow=Flow.CALL, also_reads=SP, also_writes=LR)
    yield call("BL", "symbol", "bl {0}", conditional_twin="BL_pred")
    yield call("BL_pred", "symbol if", "bl {0}")
    for ending in ("", "_noip"):
        yield call("BLX" + ending, "r", "blx {0}", conditional_twin="BLX_pred" + ending)
        yield call("BLX_pred" + ending, "r if", "blx {0}")
    for name in ("BX_CALL", "BMOVPCRX_CALL"):
        yield call(name, "r", "blx {0}")
    call = partial(thumb, flow=Flow.CALL, also_reads=SP, also_writes=LR)
    for name in ("tBL", "tBLXi"):
        yield call(name, "if symbol", "bl {0}")
    for name in ("tBLXr", "tBLXr_noip"):
        yield call(name, "if r", "blx {0}", size=2)
    yield call("tBX_CALL", "r", "blx {0}", size=2)


def _exits() -> Iterator[Row]:
    yield arm("BX_RET", "if", "bx lr", Flow.RETURN, also_reads=LR)
    yield arm("MOVPCLR", "if", "mov pc, lr", Flow.RETURN, also_reads=LR)
    yield narrow("tBX_RET", "if", "bx lr", Flow.RETURN, also_reads=LR)
    pop = partial(Row, flow=Flow.RETURN, loads=True)
    yield from both(pop("LDMIA_RET", "r= r if list", "ldm {1}!, {2}", tied=((0, 1),)))
    yield narrow(
        "tPOP_RET", "if list", "pop {0}", Flow.RETURN, loads=True, also_reads=SP, also_writes=SP
    )
    yield arm("TAILJMPd", "symbol", "b {0}", Flow.TAIL_CALL)
    yield arm("TAILJMPr", "r", "bx {0}", Flow.TAIL_CALL)
    yield arm("TAILJMPr4", "r", "mov pc, {0}", Flow.TAIL_CALL)
    yield narrow("tTAILJMPr", "r", "bx {0}", Flow.TAIL_CALL)
    for name in ("tTAILJMPd", "tTAILJMPdND"):
        yield thumb(name, "symbol if", "b {0}", Flow.TAIL_CALL)
    yield Row("TCRETURNdi", "symbol *", "b {0}", Flow.TAIL_CALL)
    for name in ("TCRETURNri", "TCRETURNrinotr12"):
        yield Row(name, "r *", "bx {0}", Flow.TAIL_CALL)
    # Every register can be seen after a return from an exception or to the non-secure state.
    unrun = partial(Row, flow=Flow.JUMP, guard=Guard.DEPRECATED, also_reads=LR)
    yield from both(unrun("SUBS_PC_LR", "imm if"))
    yield unrun("tBXNS_RET", "", mode=Mode.THUMB)
    yield arm("TRAP", "", "udf #65006", Flow.TRAP)
    yield narrow("tTRAP", "", "udf #254", Flow.TRAP)
    yield narrow("t__brkdiv0", "", "udf #249", Flow.TRAP)
    yield arm("UDF", "imm", "udf {0}", Flow.TRAP)
    yield narrow("tUDF", "imm", "udf {0}", Flow.TRAP)
    yield thumb("t2UDF", "imm", "udf.w {0}", Flow.TRAP)


def _system() -> Iterator[Row]:
    coprocessor = "r= number imm number number imm if"
    yield from both(Row("MRC", coprocessor, "mrc p{1}, {2}, {0}, c{3}, c{4}, {5}", ordered=True))
    yield narrow("t2IT", "number number", "", Flow.NO_CODE)


def rows() -> Iterator[Row]:
    for family in (_branches, _jumps, _calls, _exits, _system):
        yield from family()
