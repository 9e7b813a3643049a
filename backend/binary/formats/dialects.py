"""What a listing may leave unsaid: whether it is Thumb, its syntax, and its core."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_

from backend.binary.formats.attributes import architecture_of
from backend.binary.formats.statements import Clause
from backend.binary.instructions.matching import match
from backend.binary.instructions.spelling import plain_operands, readings
from backend.mir.target import Target
from isa.cores import Feature

_ONLY_IN_THUMB = re.compile(r"it[te]{0,3}|cbn?z|tb[bh]|(add|sub)w.*|orn.*|.*\.[nw](\..*)?")
_SET_FLAGS_UNASKED = frozenset(
    "add sub adc sbc and orr eor bic mvn neg mul lsl lsr asr ror mov".split()
)
_LOW = re.compile(r"r[0-7]|#\d+")


def seems_thumb(instructions: Iterable[tuple[str, str]]) -> bool:
    """Most code means the same either way, so ARM will do where nothing tells."""
    distinct = set(instructions)
    if any(_ONLY_IN_THUMB.fullmatch(mnemonic) for mnemonic, _ in distinct):
        return True
    if any(each[0][:3] == "add" and re.fullmatch(r"\w+, *pc", each[1]) for each in distinct):
        return True
    return any(
        not match(*each, is_thumb=False) and match(*each, is_thumb=True) for each in distinct
    )


def shows_unified_thumb(mnemonic: str) -> bool:
    """Divided syntax has neither Thumb-2 nor a suffix for setting flags."""
    return bool(_ONLY_IN_THUMB.fullmatch(mnemonic)) or any(
        each.name in _SET_FLAGS_UNASKED and each.name != mnemonic for each in readings(mnemonic)
    )


def unified_thumb(mnemonic: str, operands: str) -> tuple[str, str]:
    """In divided syntax, arithmetic on low registers sets the flags without saying so."""
    parts = plain_operands(operands).replace("#-", "#").split(", ")
    if mnemonic not in _SET_FLAGS_UNASKED or not all(map(_LOW.fullmatch, parts)):
        return mnemonic, operands
    if mnemonic == "mov" and parts[-1][0] == "r":
        return "adds", operands + ", #0"
    return mnemonic + "s", operands


def _of_fpu(name: str) -> str:
    """LLVM's features for a `.fpu` directive. Where in doubt, it gives too many."""
    if "neon" in name:
        return "+neon"
    if name in ("none", "softvfp"):
        return ""
    if "sp" in name or "xd" in name:
        return "+fp-armv8d16sp"
    return "+fp-armv8d16" if "d16" in name else "+fp-armv8"


def lacking(everything: Sequence[Clause]) -> Feature:
    """What none of the cores that its directives name has."""
    stated: dict[str, list[str]] = {}
    for each in everything:
        stated.setdefault(each.head, []).append(each.rest.lower())
    tags = dict(
        each.replace(" ", "").partition(",")[::2] for each in stated.get(".eabi_attribute", ())
    )
    cores = [Target(cpu=each) for each in stated.get(".cpu", ()) if each != "generic"]
    cores += [Target(each.replace("-", "")) for each in stated.get(".arch", ())]
    cores = cores or [Target(architecture_of(tags.get("6"), tags.get("7")))]
    if ".arch_extension" in stated:
        return Feature.NONE
    features = ",".join(map(_of_fpu, stated.get(".fpu", ())))
    return reduce(and_, (replace(each, features=features).lacking for each in cores))
