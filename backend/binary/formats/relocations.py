"""What ARM's relocations make of the instruction or the word that they apply to."""

from backend.binary.image import PLACE, Section, Statement, Value

# For a word: the modifier, and whether the word's own address is taken away.
WORDS = {
    "ABS32": ("", False),
    "TARGET1": ("", False),
    "REL32": ("", True),
    "PREL31": ("", True),
    "BASE_PREL": ("", True),
    "GOTPC": ("", True),
    "GOT_PREL": ("got", True),
    "GOT_BREL": ("GOT", False),
    "GOT32": ("GOT", False),
    "GOTOFF32": ("GOTOFF", False),
    "GOTOFF": ("GOTOFF", False),
    "SBREL32": ("sbrel", False),
    "TLS_LE32": ("tpoff", False),
    "TLS_LDO32": ("tlsldo", False),
    "TLS_IE32": ("gottpoff", True),
    "TLS_GD32": ("tlsgd", True),
    "TLS_LDM32": ("tlsldm", True),
    "TARGET2": ("target2", False),
}
BRANCHES = frozenset(
    "PC24 PLT32 CALL JUMP24 THM_CALL THM_PC22 THM_JUMP24 THM_JUMP19 THM_JUMP11 THM_JUMP8".split()
)
_HALVES = {"MOVW_ABS_NC": ":lower16:", "MOVT_ABS": ":upper16:"}
MARKERS = frozenset({"NONE", "V4BX"})  # they change nothing


def _not_followed(kind: str) -> str:
    return f"we do not follow its relocation, R_ARM_{kind}"


def relocated_word(kind: str, value: Value, section: Section, address: int) -> Value | str:
    """`value` is the symbol with its addend. Returns why not, for a kind that we do not know."""
    if kind not in WORDS:
        return _not_followed(kind)
    modifier, is_relative = WORDS[kind]
    value = value._replace(modifier=modifier)
    return value._replace(less=section).moved(-address) if is_relative else value


def relocated(statement: Statement, kind: str, symbol: Value, addend: int | None) -> Statement:
    """With no `addend`, it is what the instruction holds."""
    target, statement = statement.reference, statement._replace(unrelocated=statement)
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
    if (half := _HALVES.get(kind.removeprefix("THM_"))) and has_number:
        held = (int(digits, 0) ^ 0x8000) - 0x8000
        reference = symbol.moved(held if addend is None else addend)
        return statement._replace(operands=f"{register}, {half}{PLACE}", reference=reference)
    return statement._replace(problem=_not_followed(kind))
