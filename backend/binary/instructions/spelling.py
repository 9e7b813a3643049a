"""One spelling for the many that assemblers and disassemblers have for a mnemonic or an operand."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from backend.memo import memoised
from isa.conditions import AL, HS, LO, NAMES
from isa.registers import CORE

CONDITIONS = {name: code for code, name in enumerate(NAMES)} | {"cs": HS, "cc": LO, "ul": LO}
REGISTERS = {name: name for name in CORE}
REGISTERS |= {f"a{n + 1}": f"r{n}" for n in range(4)} | {f"v{n + 1}": f"r{n + 4}" for n in range(8)}
REGISTERS |= {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12", "r13": "sp", "r14": "lr"}
REGISTERS |= {"r15": "pc"} | {f"s{n}": f"s{n}" for n in range(32)}
REGISTERS |= {f"d{n}": f"d{n}" for n in range(32)} | {f"q{n}": f"q{n}" for n in range(16)}

_CONDITION = "|".join(CONDITIONS)
_INFIX = re.compile(rf"(ldr|str|swp|ldm|stm|fldm|fstm)({_CONDITION})([a-z]+)")
_STACK_ORDERS = {"ldmia": "ldm", "ldmfd": "ldm", "ldmea": "ldmdb", "ldmfa": "ldmda"}
_STACK_ORDERS |= {"ldmed": "ldmib", "stmia": "stm", "stmea": "stm", "stmfd": "stmdb"}
_STACK_ORDERS |= {"stmfa": "stmib", "stmed": "stmda", "vldm": "vldmia", "vstm": "vstmia"}
_BEFORE_UAL = {"swi": "svc", "asl": "lsl", "cpy": "mov", "fmrs": "vmov", "fmsr": "vmov"}
_BEFORE_UAL |= {"fmrrd": "vmov", "fmdrr": "vmov", "fmrx": "vmrs", "fmxr": "vmsr"}
_BEFORE_UAL |= {"fcvtds": "vcvt.f64.f32", "fcvtsd": "vcvt.f32.f64"}
for _letter, _type in (("s", "f32"), ("d", "f64")):
    _BEFORE_UAL |= {
        f"f{name}{_letter}": f"v{name}.{_type}"
        for name in "add sub mul nmul div neg abs sqrt cmp cmpe".split()
    }
    _BEFORE_UAL |= {
        "f" + old + _letter: new.format(_type)
        for old, new in {
            "ld": "vldr",
            "st": "vstr",
            "cpy": "vmov.{}",
            "mac": "vmla.{}",
            "nmac": "vmls.{}",
            "sito": "vcvt.{}.s32",
            "uito": "vcvt.{}.u32",
            "ldmia": "vldmia",
            "stmia": "vstmia",
            "tosiz": "vcvt.s32.{}",
            "touiz": "vcvt.u32.{}",
            "ldmfd": "vldmia",
            "stmdb": "vstmdb",
            "stmfd": "vstmdb",
        }.items()
    }
_OTHER_NAMES = _STACK_ORDERS | _BEFORE_UAL

_NUMBER = re.compile(r"#?\s*([-+]?)\s*(0x[0-9a-f]+|0b[01]+|\d+)(?![\w.])")
_WORD = re.compile(r"[a-z_][\w]*|#?\s*[-+]?\s*(?:0x[0-9a-f]+|0b[01]+|\d+)(?![\w.])|#[-+\w.]+|\S")
_LIST = re.compile(r"\{([^}]*)\}")
_SHIFTS = frozenset({"lsl", "lsr", "asr", "ror"})


class Mnemonic(NamedTuple):
    name: str  # with its data type, as in `vadd.f32`
    condition: int = AL
    sets_flags: bool = False
    size: int = 0  # that `.w` or `.n` asks for


@memoised(1 << 12)
def readings(mnemonic: str) -> tuple[Mnemonic, ...]:
    """Every way to take suffixes off. `bls` may be `b` with `ls`, or `bl` with `s`."""
    head, *parts = mnemonic.split(".")
    size = 4 if "w" in parts else 2 if "n" in parts else 0
    data_type = "".join("." + each for each in parts if each not in ("w", "n"))
    return tuple(
        Mnemonic(_OTHER_NAMES.get(name, name) + data_type, condition, sets_flags, size)
        for name, condition, sets_flags in _splits(head)
    )


def _splits(head: str) -> Iterator[tuple[str, int, bool]]:
    yield head, AL, False
    if head[-2:] in CONDITIONS:
        yield head[:-2], CONDITIONS[head[-2:]], False
        if head[-3:-2] == "s":
            yield head[:-3], CONDITIONS[head[-2:]], True
    if head.endswith("s"):
        yield head[:-1], AL, True
        if head[-3:-1] in CONDITIONS:  # as divided syntax has it
            yield head[:-3], CONDITIONS[head[-3:-1]], True
    if divided := _INFIX.fullmatch(head):
        yield divided[1] + divided[3], CONDITIONS[divided[2]], False


def number(digits: str) -> int:
    """With a leading zero it is octal."""
    return int(digits, 8) if digits[0] == "0" and digits.isdigit() else int(digits, 0)


def _members(match: re.Match[str]) -> str:
    names: list[str] = []
    for part in match[1].split(", "):
        first, is_range, last = part.partition("-")
        lanes = "[]" if first.endswith("[]") else ""
        first, last = first.removesuffix(lanes), last.removesuffix(lanes)
        bank = CORE if first in CORE else [f"{first[:1]}{n}" for n in range(32)]
        if is_range and first in bank and last in bank:
            names += [each + lanes for each in bank[bank.index(first) : bank.index(last) + 1]]
        else:
            names.append(part)
    if all(each in CORE for each in names):
        names.sort(key=CORE.index)
    return "{" + ", ".join(names) + "}"


@memoised(1 << 16)
def plain_operands(text: str) -> str:
    """Lower case, registers by their plain names, `#` and decimal numbers, and lists in full."""
    out: list[str] = []
    for word in _WORD.findall(" ".join(text.lower().split())):
        previous = out[-1] if out else ""
        if word == ",":
            word = ", "
        elif word in REGISTERS:
            word = REGISTERS[word]
        elif word in _SHIFTS or word == "asl":
            word = word.replace("asl", "lsl") + " "
        elif word == "+":
            continue
        elif digits := _NUMBER.fullmatch(word):
            is_bare = previous in ("[", ":")  # a lane, or an alignment
            try:
                word = ("#" if not is_bare else "") + digits[1].strip("+") + str(number(digits[2]))
            except ValueError:
                return text
        elif word == ":" and previous == ", ":
            out.pop()
        out.append(word)
    plain = "".join(out)
    return _LIST.sub(_members, plain) if "{" in plain else plain
