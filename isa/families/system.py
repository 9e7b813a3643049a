"""Status and system registers, coprocessors, hints and supervisor calls.

The flags and the parts of FPSCR are part of the state. All else is the world's: an ordered row
shows it every number and register that matters, and it may answer anything.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from isa.families.forms import THREE, TWO, arm, both, narrow, thumb
from isa.fields.registers import Listed
from isa.fields.shifters import Shifted, value_of
from isa.processor import Processor
from isa.registers import STATUS_BITS
from isa.row import Guard, Meaning, Mode, Row
from isa.terms.operators import AND
from isa.terms.term import Term
from isa.words import Words, flags_word, set_flags_from

# ARMv8.1-M's hints have opcodes of their own. These are their numbers.
NEWER_HINTS = {"t2PACBTI": 13, "t2BTI": 15, "t2PAC": 29, "t2AUT": 45}
_NZCVQ, _GE = 0xF8000000, 0x000F0000
_MASKS_AND_STATUS = (0, 1, 2, 3, 5, 6, 7, 16, 17, 18, 19)  # of the M profile's special registers
_BLIND_TO_THE_STACK = frozenset(
    "bti clrex cps dmb dsb hint isb mcr mcrr mrc mrrc mrs msr sb vmrs vmsr".split()
)
_FPSCR_PARTS = ("fpscr_nzcv", "fpscr_sticky", "fpscr_rm")


def tell_the_world(cpu: Processor, *shown: Term | int) -> Term:
    return cpu.havoc(*[cpu.terms.zero + each for each in shown])


def _two_answers(cpu: Processor, *shown: Term | int) -> Words:
    return tell_the_world(cpu, *shown), cpu.havoc()


def _apsr(cpu: Processor) -> Term:
    return flags_word(cpu) | cpu.register("apsr_q") << 27 | cpu.register("apsr_ge") << 16


def _set_apsr(cpu: Processor, word: Term, mask: int = _NZCVQ | _GE) -> None:
    if mask & _NZCVQ:
        set_flags_from(cpu, word)
        cpu.set_register("apsr_q", word.bit(27))
    if mask & _GE:
        cpu.set_register("apsr_ge", word.field(16, 4))


def _read_cpsr(cpu: Processor) -> Term:
    return _apsr(cpu) | tell_the_world(cpu, 0) & ~(_NZCVQ | _GE)


def _write_status(cpu: Processor, bytes_and_spsr: int, operand: Term | Shifted) -> None:
    """A bit selects each byte of the register, and a fifth bit SPSR in place of CPSR."""
    word = value_of(operand)
    mask = sum(0xFF << 8 * byte for byte in range(4) if bytes_and_spsr >> byte & 1)
    tell_the_world(cpu, bytes_and_spsr, word & mask)
    if not bytes_and_spsr & 16:
        _set_apsr(cpu, word, mask)


def _read_special(cpu: Processor, packed: int) -> Term:
    """M profile. Registers 0 to 3 are views of the APSR, with or without the exception number."""
    register = packed & 0xFF
    answer = tell_the_world(cpu, register)
    if register not in _MASKS_AND_STATUS:
        cpu.show_sp()
    return answer if register > 3 else _apsr(cpu) | answer & 0x1FF * (register & 1)


def _read_banked(cpu: Processor, register: int) -> Term:
    cpu.show_sp()
    return tell_the_world(cpu, register)


def _write_special(cpu: Processor, packed: int, word: Term) -> None:
    register = packed & 0xFF
    if register > 3:
        tell_the_world(cpu, register, word)
    else:
        _set_apsr(cpu, word, _NZCVQ * (packed >> 11 & 1) | _GE * (packed >> 10 & 1))


def _status() -> Iterator[Row]:
    for row, read, saved in ((arm, "MRS", "MRSsys"), (thumb, "t2MRS_AR", "t2MRSsys_AR")):
        yield row(read, "r= if", "mrs {0}, apsr", _read_cpsr)
        yield row(saved, "r= if", "mrs {0}, spsr", lambda cpu: tell_the_world(cpu, 16))
    yield arm("MSR", "status_mask r if", "msr" + TWO, _write_status)
    yield arm("MSRi", "status_mask arm_const if", "msr" + TWO, _write_status)
    yield thumb("t2MSR_AR", "status_mask r if", "msr" + TWO, _write_status)
    yield thumb("t2MRS_M", "r= special if", "mrs" + TWO, _read_special)
    yield thumb("t2MSR_M", "special_written r if", "msr" + TWO, _write_special)
    yield from both(Row("MRSbanked", "r= number:0..63 if", "", _read_banked))
    yield from both(Row("MSRbanked", "number:0..63 r if", "", tell_the_world))
    change = partial(Row, meaning=tell_the_world, guard=Guard.FORBIDDEN)
    yield from both(change("CPS1p", "imm:0..31", "cps {0}"))
    yield change("CPS2p", "enable interrupts", "cps{0} {1}", mode=Mode.ARM)
    yield change("t2CPS2p", "enable interrupts", "cps{0}.w {1}", mode=Mode.THUMB)
    yield change("tCPS", "enable interrupts", "cps{0} {1}", mode=Mode.THUMB, size=2)
    yield from both(change("CPS3p", "enable interrupts imm:0..31", "cps{0} {1}, {2}"))


def read_fpscr(cpu: Processor) -> Term:
    return sum((cpu.register(part) & STATUS_BITS[part] for part in _FPSCR_PARTS), cpu.terms.zero)


def _bits_of(word: Term, mask: int) -> Term:
    """It finds a part again in a word that was put together from parts, and then masked."""
    if word.operator is AND and len(word.arguments) == 1:
        return word.arguments[0] & (mask & int(word.data))
    return word & mask


def write_fpscr(cpu: Processor, word: Term) -> None:
    for part in _FPSCR_PARTS:
        cpu.set_register(part, _bits_of(word, STATUS_BITS[part]))


def _about(number: int) -> Meaning:
    """For rows that share a mnemonic, and have no operand to tell them apart."""
    return lambda cpu, *shown: tell_the_world(cpu, number, *shown)


def _floating_status() -> Iterator[Row]:
    yield Row("VMRS", "r=:general if", "vmrs {0}, fpscr", read_fpscr)
    yield Row("VMSR", "r:general if", "vmsr fpscr, {0}", write_fpscr)
    numbers = {"FPSID": 0, "MVFR2": 5, "MVFR1": 6, "MVFR0": 7, "FPEXC": 8, "FPINST": 9}
    for name, number in (numbers | {"FPINST2": 10}).items():
        yield Row("VMRS_" + name, "r= if", "vmrs {0}, " + name.lower(), _about(number))
        if name.startswith("FP"):
            yield Row("VMSR_" + name, "r if", f"vmsr {name.lower()}, {{0}}", _about(number))


def _coprocessors() -> Iterator[Row]:
    n, short, long = "number:0..15", "imm:0..7", "imm:0..15"
    for name, signature, operands in (
        ("MRC", f"r= {n} {short} {n} {n} {short}", " p{1}, {2}, {0}, c{3}, c{4}, {5}"),
        ("MCR", f"{n} {short} r {n} {n} {short}", " p{0}, {1}, {2}, c{3}, c{4}, {5}"),
        ("MRRC", f"r= r= {n} {long} {n}", " p{2}, {3}, {0}, {1}, c{4}"),
        ("MCRR", f"{n} {long} r r {n}", " p{0}, {1}, {2}, {3}, c{4}"),
        ("CDP", f"{n} {long} {n} {n} {n} {short}", " p{0}, {1}, c{2}, c{3}, c{4}, {5}"),
    ):
        meaning = _two_answers if name == "MRRC" else tell_the_world
        yield from both(Row(name, signature + " if", name.lower() + operands, meaning))
        second = f"{name.lower()}2{operands}"
        yield arm(name + "2", signature, second, meaning, guard=Guard.FORBIDDEN)
        yield thumb(f"t2{name}2", signature + " if", second, meaning)


def _calling_out(shown: Sequence[str], changed: Sequence[str]) -> Meaning:
    """No operand says what the handler takes and returns, so this allows for the usual ones."""

    def meaning(cpu: Processor, number: Term) -> None:
        cpu.havoc(number, *map(cpu.register, shown))
        for name in changed:
            cpu.set_register(name, cpu.havoc())

    return meaning


def _stop(cpu: Processor, number: int) -> None:
    """Semihosting takes two registers. Compilers use 0 for a plain stop, which takes none."""
    meaning = _calling_out(("r0", "r1"), ("r0",)) if number else _calling_out((), ())
    meaning(cpu, cpu.terms.constant(number))


def _hints_and_exceptions() -> Iterator[Row]:
    yield arm("HINT", "imm:0..239 if", "hint {0}", tell_the_world)
    yield thumb("t2HINT", "imm:0..239 if", "hint.w {0}", tell_the_world)
    yield narrow("tHINT", "imm:0..15 if", "hint {0}", tell_the_world)
    yield from both(Row("DBG", "imm:0..15 if", "dbg {0}", tell_the_world))
    scratch = ("r0", "r1", "r2", "r3", "r12")
    system_call = _calling_out((*scratch, "r4", "r5", "r6", "r7"), scratch)
    yield arm("SVC", "imm:0..16777215 if", "svc {0}", system_call)
    yield narrow("tSVC", "imm:0..255 if", "svc {0}", system_call)
    yield from both(Row("SMC", "imm:0..15 if", "smc {0}", system_call))
    yield from both(Row("HVC", "imm:0..65535", "hvc {0}", system_call, guard=Guard.FORBIDDEN))
    for name, narrow_limit in (("BKPT", 255), ("HLT", 63)):
        syntax, never = name.lower() + " {0}", Guard.FORBIDDEN
        yield arm(name, "breakpoint:0..65535", syntax, _stop, guard=never)
        yield narrow("t" + name, f"breakpoint:0..{narrow_limit}", syntax, _stop, guard=never)


def _sign(cpu: Processor) -> None:
    cpu.set_register("r12", cpu.havoc(cpu.register("lr"), cpu.register("sp")))


def _authenticate(cpu: Processor) -> None:
    cpu.havoc(*map(cpu.register, ("r12", "lr", "sp")))


def _security() -> Iterator[Row]:
    unconditional = partial(thumb, guard=Guard.FORBIDDEN)
    yield unconditional("t2BTI", "", "bti", tell_the_world)
    yield unconditional("t2PAC", "", "pac r12, lr, sp", _sign)
    yield unconditional("t2PACBTI", "", "pacbti r12, lr, sp", _sign)
    yield unconditional("t2AUT", "", "aut r12, lr, sp", _authenticate)
    yield thumb("t2PACG", "r= if nopc nopc", "pacg" + THREE, tell_the_world)
    yield thumb("t2AUTG", "if r nopc nopc", "autg" + THREE, tell_the_world)
    yield thumb("t2SG", "if", "sg", tell_the_world)
    for name in ("TT", "TTT", "TTA", "TTAT"):
        yield thumb("t2" + name, "r= nopc if", name.lower() + TWO, tell_the_world)


def _clear(count: int, cpu: Processor, registers: Sequence[Listed]) -> None:
    for at, name in registers:
        if name == "apsr":
            _set_apsr(cpu, cpu.terms.zero)
        else:
            cpu.write(at, [cpu.terms.zero] * (1 if name == "vpr" else count))


def moves_flags(row: Row, values: Sequence[Any]) -> bool:
    """Whether it is an `mrs` or `msr` of the APSR alone."""
    if row.name in ("MSR", "t2MSR_AR"):
        return bool(values[0] == 8)
    return row.meaning is _read_cpsr or row.special_register(values) == 0


def hint_number(row: Row, values: Sequence[Any]) -> int | None:
    """0 for a `nop`."""
    return int(values[0]) if row.operation == "hint" else NEWER_HINTS.get(row.name)


def switches_registers(row: Row, values: Sequence[Any]) -> bool:
    """By changing mode, or the stack pointer. No meaning says so, and no compiler knows."""
    if row.meaning is _write_status:
        return values[0] & 0b10011 in (1, 2, 3)
    if row.meaning is _write_special:
        return row.special_register(values) in (8, 9, 20)  # msp, psp and control
    return row.name.endswith(("CPS1p", "CPS3p"))


def may_find_the_stack(row: Row, values: Sequence[Any]) -> bool:
    """As a handler can, or a read of the stack pointer by another of its names."""
    if (special := row.special_register(values)) is not None:
        return special not in _MASKS_AND_STATUS
    is_harmless = row.loads or row.stores or row.operation in _BLIND_TO_THE_STACK
    return row.ordered and (not is_harmless or switches_registers(row, values))


def rows() -> Iterator[Row]:
    for family in (_status, _floating_status, _coprocessors, _hints_and_exceptions, _security):
        yield from (replace(row, ordered=True) for row in family())
    yield thumb("t2CLRM", "if list+apsr", "clrm {0}", partial(_clear, 1))
    yield thumb("VSCCLRMS", "if slist+vpr", "vscclrm {0}", partial(_clear, 1))
    yield thumb("VSCCLRMD", "if dlist+vpr", "vscclrm {0}", partial(_clear, 2))
