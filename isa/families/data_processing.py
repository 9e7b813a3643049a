"""Moves, shifts, additions, logical instructions and comparisons, in all three encodings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import and_, or_, xor

from isa.conditions import C, V
from isa.families.forms import IN_PLACE, THREE, TWO, arm, narrow, thumb
from isa.fields.shifters import ASR, LSL, LSR, ROR, RRX, Shifted, shift, value_of
from isa.processor import Processor
from isa.registers import LOW
from isa.row import Guard, Meaning, Row, Value
from isa.terms.flags import carry_of, overflow_of
from isa.terms.term import Term
from isa.words import set_sign_and_zero

ShifterOperand = Term | Shifted


def _logical(operate: Callable[..., Term], *, always_sets_flags: bool = False) -> Meaning:
    """Its last operand is the one that passes through the shifter."""

    def meaning(cpu: Processor, *operands: ShifterOperand) -> Term:
        result = operate(*map(value_of, operands))
        if always_sets_flags or cpu.sets_flags:
            set_sign_and_zero(cpu, result)
            if isinstance(operands[-1], Shifted):
                cpu.set_flag(C, operands[-1].carry())
        return result

    return meaning


def _additive(
    *,
    subtracts: bool = False,
    is_reversed: bool = False,
    with_carry: bool = False,
    always_sets_flags: bool = False,
) -> Meaning:
    def meaning(cpu: Processor, left: Term, operand: ShifterOperand) -> Term:
        right = value_of(operand)
        if is_reversed:
            left, right = right, left
        result = left - right if subtracts else left + right
        carry = cpu.terms.one if subtracts else cpu.terms.zero
        if with_carry:
            carry = cpu.flag(C)
            result += carry - subtracts
        if always_sets_flags or cpu.sets_flags:
            set_sign_and_zero(cpu, result)
            for flag, flag_of in ((C, carry_of), (V, overflow_of)):
                if cpu.flags_needed & flag:
                    cpu.set_flag(flag, flag_of(result, left, ~right if subtracts else right, carry))
        return result

    return meaning


move = _logical(lambda word: word)
_move_and_test = _logical(lambda word: word, always_sets_flags=True)
_move_not = _logical(lambda word: ~word)
_BINARY = {
    "ADD": _additive(),
    "ADC": _additive(with_carry=True),
    "SUB": _additive(subtracts=True),
    "SBC": _additive(subtracts=True, with_carry=True),
    "RSB": _additive(subtracts=True, is_reversed=True),
    "RSC": _additive(subtracts=True, is_reversed=True, with_carry=True),
    "AND": _logical(and_),
    "EOR": _logical(xor),
    "ORR": _logical(or_),
    "BIC": _logical(lambda left, right: left & ~right),
    "ORN": _logical(lambda left, right: left | ~right),
}
compare = _additive(subtracts=True, always_sets_flags=True)
_TESTS = {
    "CMP": compare,
    "CMN": _additive(always_sets_flags=True),
    "TST": _logical(and_, always_sets_flags=True),
    "TEQ": _logical(xor, always_sets_flags=True),
}
SHIFTS = {"LSL": (LSL, "left"), "LSR": (LSR, "right"), "ASR": (ASR, "right")}
SHIFTS |= {"ROR": (ROR, "right:1..31")}
_KEEPING_FLAGS: dict[str, Meaning] = {
    "ADD": lambda _cpu, left, right: left + right,
    "SUB": lambda _cpu, left, right: left - right,
}


def _shifting(kind: int) -> Meaning:
    return lambda cpu, word, amount: move(cpu, shift(cpu, kind, word, amount))


def _by_one(kind: int, then: Meaning) -> Meaning:
    return lambda cpu, word: then(cpu, shift(cpu, kind, word, cpu.terms.one))


def _arm() -> Iterator[Row]:
    forms = {"i": "arm_const", "r": "any", "si": "shifted:any", "sr": "shifted_by"}
    for form, operand in forms.items():
        r = "nopc" if form == "sr" else "any"
        for name, meaning in _BINARY.items():
            if name != "ORN":
                signature = f"{r}= r|stack:{r} {operand} if set"
                yield arm(f"{name}r{form}", signature, name.lower() + THREE, meaning)
        for name, meaning in _TESTS.items():
            yield arm(_test_name(name, form), f"{r} {operand} if", name.lower() + TWO, meaning)
        yield arm("MOV" + form, f"{r}= {operand} if set", "mov" + TWO, move)
        yield arm("MVN" + form, f"{r}= {operand} if set", "mvn" + TWO, _move_not)
    yield arm("MOVr_TC", "r=:scratch r:scratch if set", "mov" + TWO, move)
    yield arm("RRX", "r= r", "rrx" + TWO, _by_one(RRX, lambda _cpu, shifted: shifted.value))


def _test_name(name: str, form: str) -> str:
    return name + ("z" if name == "CMN" and form != "i" else "") + "r" + form


def _sp_only_from_sp(values: Sequence[Value]) -> str:
    is_from_other = values[0] == "sp" != values[1] and str(values[1])[0] != "%"
    return "can write sp only from sp" if is_from_other else ""


def _wide() -> Iterator[Row]:
    may_use_sp = partial(thumb, rules=(_sp_only_from_sp,))
    for form, operand in {"i": "t2_const", "r": "r", "s": "shifted"}.items():
        for name, meaning in _BINARY.items():
            if name != "RSC":
                row, r = (may_use_sp, "nopc") if name in _KEEPING_FLAGS else (thumb, "general")
                signature = f"r=:{r} r|stack:{r} {operand} if set"
                yield row(f"t2{name}r{form}", signature, name.lower() + THREE, meaning)
        for name, meaning in _TESTS.items():
            signature = f"{'nopc' if name in ('CMP', 'CMN') else 'r'} {operand} if"
            yield thumb("t2" + _test_name(name, form), signature, name.lower() + TWO, meaning)
        yield thumb("t2MVN" + form, f"r= {operand} if set", "mvn" + TWO, _move_not)
    yield thumb("t2MOVi", "r= t2_const if set", "mov" + TWO, move)
    yield thumb("t2MOVr", "nopc= nopc if set", "mov" + TWO, move)
    for name, meaning in _KEEPING_FLAGS.items():
        yield thumb(f"t2{name}spImm", "sp= sp t2_const if set", name.lower() + THREE, _BINARY[name])
        syntax = name.lower() + "w" + THREE
        yield may_use_sp(f"t2{name}ri12", "nopc= r|stack:any imm:0..4095 if", syntax, meaning)
        yield thumb(f"t2{name}spImm12", "sp= r|stack:sp imm:0..4095 if", syntax, meaning)
    for name, (kind, amount) in SHIFTS.items():
        yield thumb(f"t2{name}ri", f"r= r {amount} if set", name.lower() + THREE, _shifting(kind))
        yield thumb(f"t2{name}rr", "r= r by if set", name.lower() + THREE, _shifting(kind))
    yield thumb("t2RRX", "r= r if set", "rrx" + TWO, _by_one(RRX, move))


def _halving() -> Iterator[Row]:
    """The upper word of a 64-bit shift by one, under the names that releases have given it."""
    for mnemonic, kind, old_name in (("lsr", LSR, "srl"), ("asr", ASR, "sra")):
        meaning = _by_one(kind, _move_and_test)
        for name in (f"{mnemonic.upper()}s1", f"MOV{old_name}_flag", f"MOV{old_name}_glue"):
            yield arm(name, "r= r", mnemonic + "s {0}, {1}, #1", meaning)
            yield thumb("t2" + name, "r= r if", mnemonic + "s.w {0}, {1}, #1", meaning)


def _narrow_setting_flags() -> Iterator[Row]:
    in_place = partial(narrow, tied=((0, 2),))
    for name in ("ADD", "SUB"):
        syntax, meaning = name.lower() + THREE, _BINARY[name]
        yield narrow(f"t{name}i3", "r= set r imm:0..7 if", syntax, meaning)
        # With three operands, an assembler would pick the form above wherever that fits.
        yield in_place(f"t{name}i8", "r= set r imm8 if", name.lower() + " {0}, {2}", meaning)
        yield narrow(f"t{name}rr", "r= set r r if", syntax, meaning)
    for name in ("ADC", "SBC", "AND", "BIC", "EOR", "ORR"):
        yield in_place("t" + name, "r= set r r if", name.lower() + THREE, _BINARY[name])
    for name, (kind, amount) in SHIFTS.items():
        syntax, meaning = name.lower() + THREE, _shifting(kind)
        yield in_place("tROR" if kind == ROR else f"t{name}rr", "r= set r by if", syntax, meaning)
        if kind != ROR:
            yield narrow(f"t{name}ri", f"r= set r {amount} if", syntax, meaning)
    yield narrow("tRSB", "r= set r if", "rsb {0}, {1}, #0", _negate)
    yield narrow("tMOVi8", "r= set imm8 if", "mov" + TWO, move)
    yield narrow("tMVN", "r= set r if", "mvn" + TWO, _move_not)
    yield narrow("tMOVSr", "r= r", "movs" + TWO, _move_and_test, guard=Guard.FORBIDDEN)
    yield narrow("tTST", "r r if", "tst" + TWO, _TESTS["TST"])
    yield narrow("tCMNz", "r r if", "cmn" + TWO, _TESTS["CMN"])
    yield narrow("tCMPi8", "r imm:0..255 if", "cmp" + TWO, compare)
    yield narrow("tCMPr", "r r if", "cmp" + TWO, compare)
    yield narrow("tCMPhir", "nopc nopc if", "cmp" + TWO, compare, rules=(_one_high_register,))


def _negate(cpu: Processor, word: Term) -> Term:
    result: Term = _BINARY["SUB"](cpu, cpu.terms.zero, word)
    return result


def _one_high_register(values: Sequence[Value]) -> str:
    return "needs a high register" if LOW.issuperset(values[:2]) else ""


def _narrow_keeping_flags() -> Iterator[Row]:
    add, subtract = _KEEPING_FLAGS["ADD"], _KEEPING_FLAGS["SUB"]
    yield narrow("tMOVr", "any= any if", "mov" + TWO, lambda _cpu, word: word)
    yield narrow("tADDhirr", "any= any any if", "add" + THREE, add, tied=IN_PLACE)
    yield narrow("tADDspr", "sp= sp any if", "add" + THREE, add, tied=IN_PLACE)
    yield narrow("tADDrSP", "any= sp any if", "add" + THREE, add, tied=((0, 2),))
    yield narrow("tADDrSPi", "r= r|stack:sp imm*4:0..255 if", "add" + THREE, add)
    yield narrow("tADDspi", "sp= sp imm*4:0..127 if", "add" + THREE, add, tied=IN_PLACE)
    yield narrow("tSUBspi", "sp= sp imm*4:0..127 if", "sub" + THREE, subtract, tied=IN_PLACE)


def _conditional_selects() -> Iterator[Row]:
    def select(change: Callable[[Term], Term]) -> Meaning:
        return lambda _cpu, first, second, holds: holds.choose(first, change(second))

    changes = {"CSEL": lambda x: x, "CSINC": lambda x: x + 1, "CSINV": lambda x: ~x}
    for name, change in (changes | {"CSNEG": lambda x: -x}).items():
        syntax = name.lower() + " {0}, {1}, {2}, {3}"
        yield thumb(
            "t2" + name, "r= r|zr r|zr condition", syntax, select(change), guard=Guard.FORBIDDEN
        )


def rows() -> Iterator[Row]:
    narrow_families = (_narrow_setting_flags, _narrow_keeping_flags)
    for family in (_arm, _wide, _halving, *narrow_families, _conditional_selects):
        yield from family()
