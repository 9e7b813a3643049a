"""Whether the variables lie where the code looks for them.

GCC lays out a section's variables as one block, and RTL reaches them by offsets from an anchor. It
prints the block last, and no dump lists those offsets. So two things hold the object to them: the
rules by which anchors and variables are placed, and each access that names its variable.
"""

import re
from collections.abc import Container, Iterable
from itertools import pairwise
from math import gcd

from backend.binary.image import GapError, Relocatable, Section, Symbol
from backend.binary.lifting.naming import Namer
from backend.rtl.accesses import sites_in
from backend.rtl.assignments import without_side_effects
from backend.rtl.emitter import Emitter
from backend.rtl.gimple import variable_in
from backend.rtl.modes import base_and_offset, units_in
from backend.rtl.syntax import Insn

_SPACINGS = (128, 4344, 8184)  # from the start of the block, in Thumb-1, Thumb-2 and ARM code


def _block_at(section: Section, anchor: int, name: str, unanchored: Container[str]) -> list[Symbol]:
    """Only data that RTL reaches by its own name, as at -O0, may come before the block."""
    data = [each for each in section.symbols if each.size or each.name.startswith(".LC")]
    for at, each in enumerate(data):
        distance = anchor - each.address
        if distance >= 0 and any(distance % spacing == 0 for spacing in _SPACINGS):
            return data[at:]
        if each.name not in unanchored:
            break
    raise GapError(f"{name} is not where the variables of {section.name} begin")


def _require_packed(block: list[Symbol]) -> None:
    """Each follows the last, as closely as its alignment allows."""
    for last, each in pairwise(block):
        gap, alignment = each.address - last.address - last.size, each.section.alignment
        is_alias = each.address == last.address
        if last.size and not is_alias and gap not in range(gcd(each.address, alignment or 1)):
            raise GapError(f"{each.name} does not begin where {last.name} ends")


def _require_inside(namer: Namer, section: Section, address: int, variable: str) -> None:
    """A static variable of a function, or one of C++, has more to its symbol than its name."""
    symbol = re.compile(rf"(?:_Z.*\d)?{re.escape(variable)}(?:\.\d+|E|_\d+)?")
    if (found := namer.covering(section, address)) and symbol.fullmatch(found.name):
        return
    own = [each for each in section.symbols if symbol.fullmatch(each.name)]
    if own and not any(0 <= address - each.address < each.size for each in own):
        raise GapError(f"it looks for {variable} where the object does not have it")


def require_anchored(insns: Iterable[Insn], emitter: Emitter, unanchored: Container[str]) -> None:
    """Follows addresses in registers for as long as control falls through. Raises `GapError`."""
    namer = emitter.context.namer
    held: dict[int, tuple[Section, int]] = {}  # by the register's unit
    anchors: set[str] = set()
    for insn in insns:
        if insn.code == "barrier":
            held = {}
        sets = [emitter.with_constants(each) for each in insn.pattern.walk() if each.code == "set"]
        sets = without_side_effects(sets)
        for site in sites_in(sets):
            base, offset = base_and_offset(site.mem.operands[0])
            variable = variable_in(site.mem.operands[1].expression)[0]
            if variable and base.code == "reg" and (place := held.get(units_in(base))):
                _require_inside(namer, place[0], place[1] + offset, variable)
        for destination, source in (each.operands for each in sets):
            written = 0 if destination.code == "mem" else units_in(destination)
            held = {unit: place for unit, place in held.items() if not unit & written}
            names = (each.operands[0] for each in source.walk() if each.code == "symbol_ref")
            for name in (each for each in names if each.startswith(".LANCHOR")):
                if name not in anchors and (place := namer.image.locate(Relocatable(name))):
                    anchors.add(name)
                    _require_packed(_block_at(*place, name, unanchored))
                if source.code in ("symbol_ref", "const") and (place := namer.place_of(source)):
                    held[written] = place
