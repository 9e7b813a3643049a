"""What ARM's relocations make of the instruction or the word that they apply to."""

from typing import NamedTuple

from backend.binary.formats import fields
from backend.binary.formats.fields import BitField
from backend.binary.image import PLACE, Relocatable, Section, Statement
from isa.terms.operators import sign_extended

WHOLE = 0, 32


class Fixup(NamedTuple):
    """What a kind of relocation puts in its field."""

    field: BitField
    is_relative: bool = False  # to the address of the field's instruction or word
    modifier: str = ""  # as an assembler spells it after the symbol
    part: tuple[int, int] = WHOLE  # the lowest bit, and the width
    is_branch: bool = False


def _branch(field: BitField) -> Fixup:
    return Fixup(field, is_relative=True, is_branch=True)


def _halves() -> dict[str, Fixup]:
    return {
        f"{prefix}{name}_{base}{unchecked}": Fixup(field, base == "PREL", modifier, (lowest, 16))
        for prefix, field in (("", fields.ARM_HALF), ("THM_", fields.THUMB_HALF))
        for name, unchecked, lowest in (("MOVW", "_NC", 0), ("MOVT", "", 16))
        for base, modifier in (("ABS", ""), ("PREL", ""), ("BREL", "sbrel"))
    }


# By their names less `R_ARM_`. Some have two.
FIXUPS = {
    **dict.fromkeys(("ABS32", "TARGET1"), Fixup(fields.WORD)),
    **dict.fromkeys(("REL32", "BASE_PREL", "GOTPC"), Fixup(fields.WORD, is_relative=True)),
    "PREL31": Fixup(fields.WORD_OF_31_BITS, is_relative=True),
    "ABS16": Fixup(fields.HALFWORD, part=(0, 16)),
    "ABS8": Fixup(fields.BYTE, part=(0, 8)),
    "GOT_PREL": Fixup(fields.WORD, True, "got"),
    **dict.fromkeys(("GOT_BREL", "GOT32"), Fixup(fields.WORD, False, "GOT")),
    **dict.fromkeys(("GOTOFF32", "GOTOFF"), Fixup(fields.WORD, False, "GOTOFF")),
    "SBREL32": Fixup(fields.WORD, False, "sbrel"),
    "TLS_LE32": Fixup(fields.WORD, False, "tpoff"),
    "TLS_LDO32": Fixup(fields.WORD, False, "tlsldo"),
    "TLS_IE32": Fixup(fields.WORD, True, "gottpoff"),
    "TLS_GD32": Fixup(fields.WORD, True, "tlsgd"),
    "TLS_LDM32": Fixup(fields.WORD, True, "tlsldm"),
    "TARGET2": Fixup(fields.WORD, False, "target2"),
    **dict.fromkeys(("CALL", "JUMP24", "PC24", "PLT32"), _branch(fields.ARM_BRANCH)),
    **dict.fromkeys(("THM_CALL", "THM_PC22", "THM_JUMP24"), _branch(fields.FAR_BRANCH)),
    "THM_JUMP19": _branch(fields.CONDITIONAL_BRANCH),
    "THM_JUMP11": _branch(fields.SHORT_BRANCH),
    "THM_JUMP8": _branch(fields.SHORT_CONDITIONAL_BRANCH),
    **_halves(),
    **{f"THM_ALU_ABS_G{n}": Fixup(fields.THUMB_BYTE, part=(8 * n, 8)) for n in range(4)},
}
BRANCHES = frozenset(kind for kind, each in FIXUPS.items() if each.is_branch)
_HALVES = {"MOVW_ABS_NC": ":lower16:", "MOVT_ABS": ":upper16:"}
_BYTES = {"G0": ":lower0_7:", "G1": ":lower8_15:", "G2": ":upper0_7:", "G3": ":upper8_15:"}
_PARTS = _HALVES | {f"ALU_ABS_{name}": part for name, part in _BYTES.items()}
# These name an entry of the global offset table. An addend counts from that, not from the symbol.
OF_AN_ENTRY = ("GOT", "tlsgd", "tlsldm", "gottpoff")
MARKERS = frozenset({"NONE", "V4BX"})  # they change nothing


def _not_followed(kind: str) -> str:
    return f"we do not follow its relocation, R_ARM_{kind}"


def names_an_entry(kind: str) -> bool:
    return kind in FIXUPS and FIXUPS[kind].modifier in OF_AN_ENTRY


def relocated_word(
    kind: str, value: Relocatable, section: Section, address: int
) -> Relocatable | str:
    """`value` is the symbol with its addend. Returns why not, for a kind that we do not know."""
    fixup = FIXUPS.get(kind)
    if not fixup or fixup.field.is_code or fixup.part != WHOLE:
        return _not_followed(kind)
    value = value._replace(modifier=fixup.modifier)
    return value._replace(less=section).moved(-address) if fixup.is_relative else value


def _fits(field: BitField, statement: Statement) -> bool:
    return (field.is_thumb, field.size) == (statement.is_thumb, statement.size)


def relocated(
    statement: Statement, kind: str, symbol: Relocatable, addend: int | None
) -> Statement:
    """With no `addend`, it is what the instruction holds."""
    target, statement = statement.reference, statement._replace(unrelocated=statement)
    if kind in FIXUPS and statement.code and not _fits(FIXUPS[kind].field, statement):
        return statement._replace(problem=f"R_ARM_{kind} is for another kind of instruction")
    if kind in BRANCHES and target:
        # `blx` from Thumb counts from the word that it stands in.
        is_exchange = statement.is_thumb and statement.mnemonic.startswith("blx")
        held = target.offset - (statement.address & ~3 if is_exchange else statement.address)
        ahead = statement.pc - statement.address
        symbol = symbol._replace(offset=symbol.offset & ~1)  # which says that it is Thumb
        return statement._replace(
            reference=symbol.moved(held if addend is None else addend + ahead)
        )
    register, has_number, digits = statement.operands.partition(", #")
    if (part := _PARTS.get(kind.removeprefix("THM_"))) and has_number:
        held = sign_extended(int(digits, 0), 16)
        reference = symbol.moved(held if addend is None else addend)
        return statement._replace(operands=f"{register}, {part}{PLACE}", reference=reference)
    return statement._replace(problem=_not_followed(kind))
