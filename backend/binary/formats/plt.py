"""The stubs through which a dynamically linked image calls other libraries have no symbols."""

from backend.binary.formats.fields import arm_constant
from backend.binary.image import Image, Relocatable, Section, Symbol

_FROM_PC, _FROM_IP, _JUMP = 0xE28FC, 0xE28CC, 0xE5BCF  # `add ip, pc`, `add ip, ip` and `ldr pc`
_FROM_THUMB = 0x4778  # `bx pc`, in the word before


def name_stubs(image: Image, section: Section) -> None:
    """Each is named for the symbol that the loader puts in the word that it jumps through."""
    addresses = range(section.start, section.end - 3, 4)
    words = {at: int.from_bytes(section.bytes_at(at, 4), "little") for at in addresses}
    start = slot = 0
    for at, word in words.items():
        if word >> 12 == _FROM_PC:
            start, slot = at, at + 8 + arm_constant(word)
        elif word >> 12 == _FROM_IP:
            slot += arm_constant(word)
        elif word >> 12 == _JUMP and (table := image.section_at(slot := slot + (word & 0xFFF))):
            bound = table.values.get(slot, (4, ""))[1]
            has_thumb_entry = words.get(start - 4, 0) & 0xFFFF == _FROM_THUMB
            entries = [start, start - 4] if has_thumb_entry else [start]
            if isinstance(bound, Relocatable) and isinstance(bound.base, str):
                name = f"{bound.base}@plt"
                section.symbols += [Symbol(name, section, e, is_function=True) for e in entries]
