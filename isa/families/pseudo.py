"""Instructions that stand for no machine instruction, or for one that is chosen later."""

from collections.abc import Iterator
from functools import partial

from isa.families.data_processing import SHIFTS, compare
from isa.families.forms import IN_PLACE, THREE, TWO, arm, both, copy, narrow, thumb
from isa.fields.shifters import shift, value_of
from isa.processor import Processor
from isa.row import Flow, Guard, Meaning, Mode, Row
from isa.terms.operators import SIGN, WORD
from isa.terms.term import Term
from isa.words import Words, set_flags_from

_DEBUG = "DBG_VALUE DBG_VALUE_LIST DBG_LABEL DBG_PHI DBG_INSTR_REF JUMP_TABLE_DEBUG_INFO"
_ANNOTATIONS = "CFI_INSTRUCTION KILL FAKE_USE PSEUDO_PROBE"


def _load_word(cpu: Processor, address: Term) -> Term:
    return cpu.load(address, 4)


def _spoil_flags(cpu: Processor, result: Term) -> Term:
    """For a pseudo that becomes 16-bit moves, shifts and additions, of which none carries."""
    set_flags_from(cpu, result & SIGN | result.is_zero() << 30)
    return result


def _constants() -> Iterator[Row]:
    for prefix, row in (("", arm), ("t2", thumb), ("t", narrow)):
        address = partial(row, meaning=copy, yields_operand=True)
        for name in ("LEApcrel", "LEApcrelJT"):
            yield address(prefix + name, "r= value if", "adr {0}, {1}")
        for name in ("LDRLIT_ga_abs", "LDRLIT_ga_pcrel", "MOV_ga_pcrel"):
            yield address(prefix + name, "r= value", "ldr {0}, ={1}")
        meaning = _spoil_flags if prefix == "t" else copy
        yield address(prefix + "MOVi32imm", "nopc= value", "ldr {0}, ={1}", meaning=meaning)
    yield thumb("tADDframe", "low= r|stack imm", "", lambda cpu, at, by: _spoil_flags(cpu, at + by))
    yield Row(
        "LOAD_STACK_GUARD", "r=", "", lambda cpu: cpu.load(cpu.address_of("__stack_chk_guard"), 4)
    )


def _position_independent() -> Iterator[Row]:
    def add(_cpu: Processor, offset: Term, pc: Term) -> Term:
        return offset + pc

    def load_and_add(cpu: Processor, entry: Term, pc: Term) -> Term:
        return cpu.load(entry, 4) + pc

    labelled = partial(Row, mode=Mode.THUMB, copyable=False, label_index=2)
    yield labelled("PICADD", "r= r label if", "add" + THREE, add, mode=Mode.ARM)
    yield labelled("tPICADD", "r= r label", "addw" + THREE, add, tied=IN_PLACE)
    yield labelled("t2LDRpci_pic", "r= value label", "", load_and_add)
    yield labelled("tLDRpci_pic", "low= value label", "", load_and_add)
    yield arm("LDRLIT_ga_pcrel_ldr", "r= value", "", _load_word, loads_by_label=True)
    yield arm("MOV_ga_pcrel_ldr", "r= value", "", _load_word)


def _select(new_value: Meaning) -> Meaning:
    def meaning(cpu: Processor, old: Term, *operands: Term) -> Term:
        return operands[-1].choose(value_of(new_value(cpu, *operands[:-1])), old)

    return meaning


def _select_double(_cpu: Processor, old: Words, new: Words, holds: Term) -> Words:
    return list(map(holds.choose, new, old))


def _selects() -> Iterator[Row]:
    """Until pseudos are expanded, a conditional move names the value that it otherwise keeps."""
    move, move_not = _select(copy), _select(lambda _cpu, operand: ~value_of(operand))
    for prefix, row, constant in (("", arm, "arm_const"), ("t2", thumb, "t2_const")):
        select = partial(row, syntax="mov {0}, {2}", meaning=move, tied=IN_PLACE)
        yield select(prefix + "MOVCCr", "nopc= nopc nopc select")
        yield select(prefix + "MOVCCi", f"r= r {constant} select")
        yield select(prefix + "MOVCCi16", "r= r imm16 select", syntax="movw {0}, {2}")
        yield select(prefix + "MOVCCi32imm", "r= r value select", syntax="")
        signature = f"r= r {constant} select"
        yield select(prefix + "MVNCCi", signature, syntax="mvn {0}, {2}", meaning=move_not)
    yield arm("MOVCCsi", "r= r shifted select", "mov {0}, {2}", move, tied=IN_PLACE)
    yield arm("MOVCCsr", "r= r shifted_by select", "mov {0}, {2}", move, tied=IN_PLACE)
    for name, (kind, amount) in SHIFTS.items():
        signature, syntax = f"r= r r {amount} select", name.lower() + " {0}, {2}, {3}"
        meaning = _select(lambda cpu, word, by, kind=kind: shift(cpu, kind, word, by))
        yield thumb("t2MOVCC" + name.lower(), signature, syntax, meaning, tied=IN_PLACE)
    yield narrow("tMOVCCr_pseudo", "r= r r select", "", move)
    for name in ("VMOVScc", "VMOVHcc"):
        yield Row(name, "s= s s select", "vmov.f32 {0}, {2}", move, tied=IN_PLACE)
    yield Row("VMOVDcc", "d= d d select", "vmov.f64 {0}, {2}", _select_double, tied=IN_PLACE)


def _absolute(cpu: Processor, word: Term) -> Term:
    compare(cpu, word, cpu.terms.zero)
    return word.bit(31).choose(-word, word)


def _elements_in_iterations(
    cpu: Processor, iterations: Term, elements: Term, lanes: int, fewest: int
) -> Term:
    """A count of elements that makes a loop go round `iterations` times: `elements`, if that does.

    It is also `elements` if that is negative, or if either is below the `fewest` that there may be.
    """
    needed = elements + (lanes - 1) >> lanes.bit_length() - 1
    agree = iterations.equals(needed) | elements.less(fewest) | iterations.below(fewest)
    doubt = "a tail-predicated loop may not go round as often as the original"
    # More than any run gets through.
    other = iterations.below(1 << 24).choose(iterations * lanes, WORD)
    return cpu.expects(agree, doubt).choose(elements, other)


def _loop_counters() -> Iterator[Row]:
    """Of low-overhead loops. The branches that go with them are outside the table."""
    for name in ("t2DoLoopStart", "t2WhileLoopSetup"):
        yield thumb(name, "lr= r", "mov" + TWO, copy, copyable=False)
    yield thumb("t2DLS", "lr= r", "dls" + TWO, copy, copyable=False, guard=Guard.FORBIDDEN)
    # LLVM has no opcode for this one.
    yield thumb(
        "ELEMENTS_IN_ITERATIONS", "r= r r number:2..16 number:0..1", "", _elements_in_iterations
    )
    yield thumb("t2LoopDec", "lr= lr imm", "subw" + THREE, lambda _, a, b: a - b, copyable=False)


def _restore_fpexc(cpu: Processor, word: Term) -> None:
    cpu.expects(word.equals(cpu.address_of("fpexc")), "FPEXC may not be restored")


def rows() -> Iterator[Row]:
    no_code = partial(Row, flow=Flow.NO_CODE, size=0)
    yield from (no_code(name, "*", is_debug=True) for name in _DEBUG.split())
    yield from (no_code(name, "*") for name in _ANNOTATIONS.split())
    for prefix, signature in (("", "number number if"), ("t", "*")):
        yield no_code(prefix + "ADJCALLSTACKDOWN", signature, begins_call=True)
        yield no_code(prefix + "ADJCALLSTACKUP", signature, ends_call=True)
    yield no_code("LIFETIME_START", "*", begins_lifetime=True)
    yield no_code("LIFETIME_END", "*", ends_lifetime=True)
    label = partial(Row, signature="*", size=0, ordered=True, copyable=False, is_label=True)
    yield label("EH_LABEL", is_eh_label=True)
    yield from map(label, ("GC_LABEL", "ANNOTATION_LABEL", "MEMBARRIER", "CompilerBarrier"))
    yield no_code("BUNDLE", "*", is_bundle=True)
    move = partial(Row, signature="*", size=0, moves_value=True)
    yield move("COPY", is_copy=True)
    yield move("PHI", is_phi=True)
    yield move("IMPLICIT_DEF", is_implicit_def=True)
    yield move("REG_SEQUENCE")
    yield move("INSERT_SUBREG", inserts=True)
    yield Row("INLINEASM", "*", flow=Flow.ASM)
    yield Row("INLINEASM_BR", "*", flow=Flow.ASM, is_asm_goto=True)
    yield Row("RESTORE_FPEXC", "r", "", _restore_fpexc)  # which LLVM has no opcode for
    yield from both(Row("ABS", "r= r", "", _absolute))
    for family in (_constants, _position_independent, _selects, _loop_counters):
        yield from family()
