"""What else an assembler may make of an instruction, in the spellings that the table has."""

import re
from collections.abc import Iterator

from isa.terms.operators import rotated_right, signed

Spelling = tuple[str, str]  # a mnemonic without suffixes, and plain operands

_SHIFTS = ("lsl", "lsr", "asr", "ror")
_COMMUTATIVE = ("add", "adc", "and", "eor", "orr", "mul")
_MAY_OMIT_THE_RESULT = frozenset(
    [*_SHIFTS, *_COMMUTATIVE, *"sub sbc rsb rsc bic orn addw subw sdiv udiv".split()]
) | frozenset("vadd vsub vmul vdiv vand vorr veor vbic vshl vshr".split())
_NEGATED = {"add": "sub", "sub": "add", "cmp": "cmn", "cmn": "cmp", "addw": "subw", "subw": "addw"}
_INVERTED = {"mov": "mvn", "mvn": "mov", "and": "bic", "bic": "and", "adc": "sbc", "sbc": "adc"}
_INVERTED |= {"orr": "orn", "orn": "orr"}
_WITH_MORE_BITS = {"mov": "movw", "add": "addw", "sub": "subw"}
_HINTS = {"nop": 0, "yield": 1, "wfe": 2, "wfi": 3, "sev": 4, "sevl": 5, "csdb": 20}
_BARRIERS = {"": 15, "sy": 15, "st": 14, "ld": 13, "ish": 11, "ishst": 10, "ishld": 9, "nsh": 7}
_BARRIERS |= {"nshst": 6, "nshld": 5, "osh": 3, "oshst": 2, "oshld": 1}
_SHIFTED = re.compile(r"(\w+, \w+), (lsl|lsr|asr|ror|rrx) ?(.*)")
_ROTATED = re.compile(r"(.*)#(\d+), #(\d+)")
_TYPE_IS_A_HINT = re.compile(r"(v(?:ldr|str|push|pop|ldmia|stmia|ldmdb|stmdb))\.[a-z]?(?:32|64)")
_UNTYPED = re.compile(r"(v(?:and|orr|eor|bic|orn|mvn|bsl|bit|bif))\.\w+")
_SIZED = re.compile(r"(v(?:ld1|st1|dup|ext))\.[a-z](\d+)")
_ANY_SIGN = re.compile(r"(v(?:add|sub|mul|mla|mls|mov|shl))\.[su](\d+)")


def spellings(name: str, operands: str, *, is_thumb: bool) -> Iterator[Spelling]:
    """The most literal first."""
    for one in _expanded(name, operands, is_thumb=is_thumb):
        yield one
        yield from _with_another_constant(*one)


def _with_another_constant(name: str, operands: str) -> Iterator[Spelling]:
    head, has_constant, digits = operands.rpartition("#")
    if not has_constant or not head.endswith(", ") or not digits.lstrip("-").isdigit():
        return
    value = signed(int(digits))
    if not -(2**31) <= int(digits) < 2**32:
        return
    negated = f"{head}#{-value}"
    if name in _NEGATED and value:
        yield _NEGATED[name], negated
    if name in _INVERTED:
        yield _INVERTED[name], f"{head}#{~value}"
    if name in _WITH_MORE_BITS:
        yield _WITH_MORE_BITS[name], operands
        if name in _NEGATED:
            yield _WITH_MORE_BITS[_NEGATED[name]], negated


def _expanded(name: str, operands: str, *, is_thumb: bool) -> Iterator[Spelling]:
    if name[0] == "v":
        yield from _floating(name, operands)
        return
    if not is_thumb and (rotated := _ROTATED.fullmatch(operands)) and name[:2] not in "bfsbub":
        # A rotation that is not the usual one may give another carry, so only sums may have it.
        byte, turn = int(rotated[2]), int(rotated[3])
        if name in ("add", "sub", "rsb", "cmp", "cmn") and byte < 256 and turn < 32:
            operands = f"{rotated[1]}#{rotated_right(byte, turn)}"
    operands = operands.replace(", lsl #0", "") if name not in _SHIFTS else operands
    parts = operands.split(", ")
    is_shifted = len(parts) > 2 and parts[-1][:3] in (*_SHIFTS, "rrx")
    if name in _MAY_OMIT_THE_RESULT and len(parts) - is_shifted == 2:
        yield name, operands
        parts = [*parts, parts[0]] if name == "mul" else [parts[0], *parts]
        operands = ", ".join(parts)
    if name in _SHIFTS and len(parts) == 3:
        if parts[2] == "#0":
            yield "mov", ", ".join(parts[:2])
        elif not is_thumb:
            yield "mov", f"{parts[0]}, {parts[1]}, {name} {parts[2]}"
    elif name == "rrx" and not is_thumb:
        yield "mov", operands + ", rrx"
        return
    elif name == "mov" and is_thumb and (shifted := _SHIFTED.fullmatch(operands)):
        yield shifted[2], ", ".join(filter(None, (shifted[1], shifted[3])))
    elif name in ("push", "pop"):
        yield from _on_the_stack(name, operands)
    elif name in ("ldrd", "strd") and len(parts) > 1 and re.fullmatch(r"r\d+", parts[0]):
        if parts[1][:1] == "[":
            operands = ", ".join([parts[0], f"r{int(parts[0][1:]) + 1}", *parts[1:]])
    elif name == "neg":
        yield "rsb", operands + ", #0"
    elif name[:3] in ("mrc", "mcr", "cdp"):
        operands = re.sub(r"^#(\d+)", r"p\1", re.sub(r"\{(#\d)\}", r"\1", operands))
        operands = operands.replace("cr", "c")
        lacks_its_last = len(parts) == 5 and name[:3] != "cdp" and len(name) < 4
        yield name, f"{operands}, #0" if lacks_its_last else operands
    else:
        yield from _system(name, operands, is_thumb=is_thumb)
    yield name, operands
    if is_thumb and name in ("add", "sub") and len(parts) == 3 and parts[0] == parts[1]:
        yield name, ", ".join(parts[1:])
    if is_thumb and name in _COMMUTATIVE and len(parts) == 3 and parts[2][:1] != "#":
        yield name, f"{parts[0]}, {parts[2]}, {parts[1]}"


def _system(name: str, operands: str, *, is_thumb: bool) -> Iterator[Spelling]:
    if name in _HINTS and not operands:
        yield "hint", f"#{_HINTS[name]}"
    elif name in ("dmb", "dsb", "isb") and operands in _BARRIERS:
        yield name, f"#{_BARRIERS[operands]}"
    elif name in ("cpsid", "cpsie"):
        yield "cps", name[3:] + operands
    elif name == "mrs":
        yield name, operands.replace("cpsr", "apsr")
    elif name == "fmstat":
        yield "vmrs", "apsr_nzcv, fpscr"
    elif name in ("trap", "bkpt") and not operands:
        yield ("bkpt", "#0") if name == "bkpt" else ("udf", "#254" if is_thumb else "#65006")


def _on_the_stack(name: str, registers: str) -> Iterator[Spelling]:
    yield name, registers
    if "," not in registers:
        only = registers[1:-1]
        yield ("str", f"{only}, [sp, #-4]!") if name == "push" else ("ldr", f"{only}, [sp], #4")
    yield "stmdb" if name == "push" else "ldm", "sp!, " + registers


def _floating(name: str, operands: str) -> Iterator[Spelling]:
    parts = operands.split(", ")
    if hinted := _TYPE_IS_A_HINT.fullmatch(name):
        name = hinted[1]
    elif sized := _SIZED.fullmatch(name):
        name = f"{sized[1]}.{sized[2]}"
    elif (untyped := _UNTYPED.fullmatch(name)) and "#" not in operands:
        name = untyped[1]
    stem = name.partition(".")[0]
    if stem in _MAY_OMIT_THE_RESULT and len(parts) == 2:
        yield name, f"{parts[0]}, {operands}"
    if name in ("vpush", "vpop"):
        yield "vstmdb" if name == "vpush" else "vldmia", "sp!, " + operands
    elif stem in ("vcmp", "vcmpe"):
        yield name, re.sub(r"#0\.0*(e[-+]?0+)?$", "#0", operands)
    yield name, operands
    if any_sign := _ANY_SIGN.fullmatch(name):
        yield f"{any_sign[1]}.i{any_sign[2]}", operands
    if stem != "vmov":
        return
    banks = "".join(each[:1] for each in parts)
    if "[" in operands:
        yield "vmov.32" if name == "vmov" else re.sub(r"\.[a-z]32", ".32", name), operands
    elif banks in ("dd", "qq"):
        yield "vorr", f"{operands}, {parts[1]}"
    elif banks == "ss" and name == "vmov":
        yield "vmov.f32", operands
    elif name.endswith(("32", "64")):
        yield "vmov", operands
