"""Shorthand for writing MVE's rows."""

from dataclasses import replace
from typing import Any

from isa.cores import Feature
from isa.processor import Processor
from isa.registers import STATUS_BITS
from isa.row import Guard, Meaning, Mode, Row
from isa.terms.term import Term
from isa.words import accumulate

SIGNED, UNSIGNED, INTEGERS, FLOATS = "s8 s16 s32 ", "u8 u16 u32 ", "i8 i16 i32 ", "f16 f32 "
EVEN, ODD = "r:even", "r:odd"


def mve(name: str, signature: str, meaning: Meaning | None, **more: Any) -> Row:
    """A field marked `~N` is tied to output N, and `kept` to the first."""
    words = signature.split()
    fields = [word.partition("~")[0] for word in words]
    guard = Guard.ALLOWED if "if" in fields else Guard.FORBIDDEN

    def row(fields: list[str]) -> Row:
        plain = Row("MVE_" + name, " ".join(fields), "", meaning, mode=Mode.THUMB, guard=guard)
        tied = tuple(
            (int(word.partition("~")[2] or 0), span.start)
            for word, (_, span) in zip(words, plain.spans, strict=True)
            if "~" in word or word == "kept"
        )
        return replace(plain, tied=tied, extension=Feature.MVE, **more)

    if "mask" not in fields:
        return row(fields)
    older = row(["old_mask" if each == "mask" else each for each in fields])
    return replace(row(fields), older=older)


def control_for(cpu: Processor, name: str) -> list[Term]:
    """Of FPSCR's control bits, MVE heeds only those about half precision."""
    return [cpu.register("fpscr_rm")] if "f16" in name else []


def may_set_sticky_flags(name: str) -> bool:
    """By saturating, or by a floating-point exception."""
    return name.startswith("VQ") or "f16" in name or "f32" in name


def set_sticky_flags(cpu: Processor, name: str, *arguments: Term) -> None:
    flags = cpu.terms.apply((name, "sticky flags"), *arguments, ones=STATUS_BITS["fpscr_sticky"])
    accumulate(cpu, "fpscr_sticky", [flags])
