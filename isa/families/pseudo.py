"""Instructions that stand for no machine instruction, or for one that is chosen later."""

from collections.abc import Iterator
from functools import partial

from isa.conditions import NZCV
from isa.families.arithmetic import arm, thumb
from isa.row import Flow, Mode, Row

DEBUG_OPCODES = frozenset(
    "DBG_VALUE DBG_VALUE_LIST DBG_LABEL DBG_PHI DBG_INSTR_REF JUMP_TABLE_DEBUG_INFO".split()
)
# Moves of whole values, which the emulator carries out itself.
VALUE_MOVES = frozenset({"COPY", "PHI", "REG_SEQUENCE", "INSERT_SUBREG", "IMPLICIT_DEF"})
# They emit no bytes, but nothing may move across them.
LABELS = frozenset({"EH_LABEL", "GC_LABEL", "ANNOTATION_LABEL", "MEMBARRIER", "CompilerBarrier"})
_ANNOTATIONS = (
    "BUNDLE CFI_INSTRUCTION KILL FAKE_USE LIFETIME_START LIFETIME_END PSEUDO_PROBE "
    "tADJCALLSTACKDOWN tADJCALLSTACKUP"
).split()


def _constants() -> Iterator[Row]:
    for prefix, row in (("", arm), ("t2", thumb), ("t", partial(thumb, size=2))):
        for name in ("LEApcrel", "LEApcrelJT"):
            yield row(prefix + name, "r= value if", "adr {0}, {1}", yields_operand=True)
        for name in ("MOVi32imm", "LDRLIT_ga_abs", "LDRLIT_ga_pcrel", "MOV_ga_pcrel"):
            yield row(prefix + name, "r= value", "ldr {0}, ={1}", yields_operand=True)
    yield thumb("t2LDRpci", "r= value if", "ldr {0}, {1}", loads=True)
    yield thumb("tLDRpci", "r= value if", "ldr {0}, {1}", loads=True, size=2)
    yield arm("PICADD", "r= r label if", "add {0}, {1}, {2}", copyable=False, label_index=2)
    yield thumb("tPICADD", "r= r label", "addw {0}, {1}, {2}", copyable=False, label_index=2)


def _selects() -> Iterator[Row]:
    """Before register allocation, a conditional move names the value that it otherwise keeps."""
    select = partial(Row, flags_read=NZCV, tied=((0, 1),))
    forms = (
        ("MOVCCr", "r", "mov"),
        ("MOVCCi", "imm", "mov"),
        ("MOVCCi16", "imm", "movw"),
        ("MVNCCi", "imm", "mvn"),
        ("MOVCCsi", "shifted", "mov"),
    )
    for name, operand, mnemonic in forms:
        for prefix, mode in (("", Mode.ARM), ("t2", Mode.THUMB)):
            signature, syntax = f"r= r {operand} select", mnemonic + " {0}, {2}"
            yield select(prefix + name, signature, syntax, mode=mode)
    yield select("VMOVScc", "s= s s select", "vmov.f32 {0}, {2}")
    yield select("VMOVDcc", "d= d d select", "vmov.f64 {0}, {2}")


def rows() -> Iterator[Row]:
    for name in (*DEBUG_OPCODES, *_ANNOTATIONS):
        yield Row(name, "*", flow=Flow.NO_CODE, size=0)
    for name in ("ADJCALLSTACKDOWN", "ADJCALLSTACKUP"):
        yield Row(name, "number number if", flow=Flow.NO_CODE, size=0)
    for name in LABELS:
        yield Row(name, "*", size=0, ordered=True, copyable=False)
    for name in VALUE_MOVES:
        yield Row(name, "*", size=0)
    for name in ("INLINEASM", "INLINEASM_BR"):
        yield Row(name, "*", flow=Flow.ASM)
    yield from _constants()
    yield from _selects()
