"""What an operand refers to, by name and content and never by layout, so that both sides agree.

A proof takes each `Base` for an unknown address, and a run gives it one.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from backend.mir.constants import BLOCK_PREFIX, Address, parse_constant, symbol_name
from backend.mir.operands import Operand

SYMBOL, CONSTANT, TABLE, BLOCK, LABEL = "symbol", "constant", "table", "block", "label"
OBJECT = "frame object"  # that has no offset yet
ENTRY_SP, ALIGNED_SP = "sp", "aligned sp"

# The target flags that select part of an address: its lowest bit, and its width.
_PARTS = {"lo16": (0, 16), "hi16": (16, 16), "lo-0-7": (0, 8), "lo-8-15": (8, 8)}
_PARTS |= {"hi-0-7": (16, 8), "hi-8-15": (24, 8)}
# The relocations that give the distance to an entry of the global offset table, and what it holds.
_ENTRIES = {"got_prel": "got", "gottpoff": "gottpoff-entry", "tlsgd": "tlsgd-entry"}
_HELD_IN_THE_GOT = {"got": "", "gottpoff-entry": "tpoff"}
_OFFSET = re.compile(r" ([+-]) (\d+)$")


class Base(NamedTuple):
    kind: str
    name: str = ""
    modifier: str = ""  # such as `got`, for the address of the symbol's entry there


def held_by(entry: Base) -> Base | None:
    """The symbol whose address is in this entry of the global offset table, if it is one."""
    held = _HELD_IN_THE_GOT.get(entry.modifier)
    return None if held is None else entry._replace(modifier=held)


class Place(NamedTuple):
    base: Base
    offset: int = 0
    less_label: int | None = None  # a PIC label, whose address is taken away

    def moved(self, distance: int) -> "Place":
        return self._replace(offset=self.offset + distance)


def _target_flags(operand: Operand) -> list[str]:
    return re.findall(r"[( ](?:arm-)?([^\s,()]+)", operand.prefix)


def part_selected(operand: Operand) -> tuple[int, int]:
    return next((_PARTS[each] for each in _target_flags(operand) if each in _PARTS), (0, 32))


def block_name(text: str) -> str:
    """Of a `blockaddress(...)`; empty for any other symbol."""
    base = _symbol(symbol_name(text)[0], "")
    return base.name if base.kind == BLOCK else ""


def _symbol(name: str, modifier: str) -> Base:
    if name.startswith(BLOCK_PREFIX):
        return Base(BLOCK, name.removeprefix(BLOCK_PREFIX))
    return Base(SYMBOL, name, modifier)


@lru_cache(maxsize=1 << 14)
def place_of(operand: Operand, referent: str) -> Place:
    """`referent` is a pool entry's content, or the lasting name of a block."""
    modifier = ",".join(each for each in _target_flags(operand) if each not in _PARTS)
    if operand.kind == "s":
        name, offset = symbol_name(str(operand.value))
        return Place(_symbol(name, modifier), offset)
    kind = {"c": CONSTANT, "b": BLOCK, "j": TABLE, "f": OBJECT}.get(operand.kind, SYMBOL)
    match = _OFFSET.search(operand.suffix)
    name = referent if operand.kind in "bc" else str(operand.value)
    return Place(Base(kind, name, modifier), int(match[1] + match[2]) if match else 0)


def _word_of(address: Address, own_place: Place) -> Place:
    modifier = address.modifier.lower()
    if address.adds_own_address:
        # What the relocation takes away, the constant adds back.
        modifier = _ENTRIES.get(modifier, f"{modifier} from here")
    elif modifier == "got_prel":
        modifier = f"got from {own_place}"
    base = _symbol(address.symbol, modifier)
    return Place(base, address.offset - address.pc_adjust, address.pc_label)


def by_content(place: Place) -> Place:
    """With one spelling for pool entries that hold the same."""
    base = place.base
    if base.kind != CONSTANT:
        return place
    content = f"{base.name.partition(' ')[0]} {parse_constant(base.name)}"
    return place._replace(base=base._replace(name=content))


@lru_cache(maxsize=1 << 12)
def words_of_constant(content: str, *, is_big_endian: bool) -> list[int | Place]:
    """As word loads from the pool entry give them."""
    pieces = parse_constant(content, is_big_endian).pieces
    return [
        each if isinstance(each, int) else _word_of(each, Place(Base(CONSTANT, content), 4 * index))
        for index, each in enumerate(pieces)
    ]
