"""What the bytes of one function say about where its labels and symbols are."""

from collections.abc import Collection, Hashable, Mapping

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import ElfSymbol
from backend.binary.formats.fields import BitField
from backend.binary.formats.relocations import FIXUPS, WHOLE, Fixup
from backend.mir.constants import parse_constant
from backend.mir.model import Function
from emulator.code import places
from emulator.code.places import Place
from emulator.link.objects import ObjectFile
from emulator.link.spellings import Reference, pic_label
from isa.terms.operators import signed

_Target = tuple[int | str, int]  # a section or a symbol, and an offset from it
_Part = tuple[int, int]  # of a word: its lowest bit, and its width
Mark = tuple[int, int]  # how many claims of each sort have been made

_HOME = "section of"


class MismatchError(Exception):
    """The bytes are not what the function says, or we cannot tell that they are."""


class Labels:
    def __init__(self, function: Function, built: ObjectFile, private: Mapping[str, str]) -> None:
        entry = built.symbol_for(function.name)
        if not entry or not entry.is_function or not built.is_defined(entry):
            raise MismatchError(f"the object has no function {function.name}")
        self.object, self.entry, self.private = built, entry, private
        self.tables = function.jump_tables
        self.is_thumb = bool(entry.value & 1)
        if self.is_thumb != function.is_thumb and entry.size:
            raise MismatchError("its symbol is of the other instruction set")
        self.header = built.sections[entry.section]
        self.relocations = built.relocations[entry.section]
        self.addresses: dict[Hashable, int] = {}  # their addresses, in the order of first mention
        self._counted: list[tuple[Hashable, Hashable, int, _Part]] = []

    @property
    def mark(self) -> Mark:
        return len(self.addresses), len(self._counted)

    def forget_since(self, mark: Mark) -> None:
        while len(self.addresses) > mark[0]:
            self.addresses.popitem()
        del self._counted[mark[1] :]

    def label(self, name: Hashable, address: int) -> None:
        if self.addresses.setdefault(name, address) != address:
            raise MismatchError("a reference misses its label or symbol")

    def counted_from(
        self, base: Hashable, name: Hashable, distance: int, part: _Part = WHOLE
    ) -> None:
        self._counted.append((base, name, distance, part))

    def _lies_near(self, name: Hashable, address: int, part: _Part) -> None:
        """That its distance from there has none of these bits."""
        lowest, width = part
        if name not in self.addresses or (self.addresses[name] - address >> lowest) % 2**width:
            raise MismatchError("a reference misses its label or symbol")

    def finish(self, defined: Collection[Hashable]) -> None:
        """`defined` are the function's own labels."""
        for base, name, distance, part in self._counted:
            if base not in defined:
                raise MismatchError("it counts from a label that the function lacks")
            if part == WHOLE:
                self.label(name, self.addresses[base] + distance)
            else:
                self._lies_near(name, self.addresses[base] + distance, part)
        for name in self.addresses.keys() - defined:
            assert isinstance(name, tuple)
            home = self.addresses.get((_HOME, name))
            if name[0] == places.SYMBOL and home is not None:
                self._holds_initialiser(name[1], home)
            elif name[0] == places.TABLE and home is not None:
                self._holds_table(name[1], home)
            elif (
                name[0] == _HOME
                and name[1] in defined
                and self.addresses[name] != self.entry.section
            ):
                raise MismatchError("it refers to a table in another section")
            elif name[0] not in (places.SYMBOL, _HOME):
                raise MismatchError(f"it refers to a {name[0]} that the function lacks")

    def _holds_table(self, number: int, home: int) -> None:
        """Code that may only be executed keeps its jump tables with the data."""
        if self.addresses[places.TABLE, number] % 4 or self.object.sections[home].alignment < 4:
            raise MismatchError("its jump table may be misaligned")
        for index, block in enumerate(self.tables[number]):
            at = self.addresses[places.TABLE, number] + 4 * index
            each = self.object.relocations[home].get(at)
            held = self.object.word_in(self.object.sections[home].data[at : at + 4], fields.WORD)
            is_address = each and each.kind == "ABS32" and each.addend is None
            symbol = self.object.symbols[each.symbol] if each and is_address else None
            wanted = self.entry.section, self.addresses[places.BLOCK, block]
            if not symbol or self._target(symbol, held & ~self.is_thumb) != wanted:
                raise MismatchError("its jump table has another entry")

    def _holds_initialiser(self, name: str, home: int) -> None:
        """That is all by which a variable without a symbol can be known."""
        header = self.object.sections[home]
        start, order = self.addresses[places.SYMBOL, name], self.object.order
        constant = parse_constant(self.private[name], order == "big")
        held = header.data[start : start + constant.size] or bytes(constant.size)
        for at, word in zip(range(0, constant.size, 4), constant.pieces, strict=False):
            wanted = word.to_bytes(4, order)[: constant.size - at] if isinstance(word, int) else b""
            if not 0 <= start <= header.size or not held.startswith(wanted, at):
                raise MismatchError(f"what it takes for {name} holds something else")

    def _pc(self, address: int) -> int:
        return address + (4 if self.is_thumb else 8)

    def distance(self, name: Hashable, address: int, number: int, *, is_literal: bool) -> None:
        if address in self.relocations:
            raise MismatchError("a relocation changes it")
        self.label(name, (self._pc(address) & -4 if is_literal else self._pc(address)) + number)

    def reference(self, piece: Reference, address: int, number: int) -> None:
        operand, field = piece.operand, piece.field
        is_literal = operand.kind != "b" or field.mask in (
            fields.THUMB_ADR.mask,
            fields.ARM_ADR.mask,
        )
        if operand.prefix and (part := places.part_selected(operand)) != WHOLE:
            place = places.place_of(operand, f"%bb.{operand.value}")
            if piece.less_label is not None:
                place = place.moved(-self._pc(0))._replace(less_label=piece.less_label)
            self.address(place, part, address, number, field)
        elif operand.kind == "s":
            self._call(places.place_of(operand, ""), field, address, number)
        else:
            kind = {"b": places.BLOCK, "c": places.CONSTANT, "j": places.TABLE}[operand.kind]
            offset = places.place_of(operand, "").offset if operand.suffix else 0
            self.distance((kind, operand.value), address, number - offset, is_literal=is_literal)

    def _target(self, entry: ElfSymbol, offset: int) -> _Target:
        """Only its name will do for a symbol that the linker may find elsewhere."""
        if self.object.is_defined(entry) and entry.binding != elf.WEAK:
            return entry.section, (entry.value + offset) % 2**32
        return entry.name, offset % 2**32

    def _call(self, place: Place, field: BitField, address: int, number: int) -> None:
        if relocation := self.relocations.get(address):
            fixup = FIXUPS.get(relocation.kind)
            if not fixup or not fixup.is_branch or fixup.field != field:
                raise MismatchError(f"its relocation is R_ARM_{relocation.kind}")
            addend = number if relocation.addend is None else relocation.addend
            target = self._target(self.object.symbols[relocation.symbol], self._pc(addend))
        else:
            target = self.entry.section, self._pc(address) + number | self.is_thumb
        self._is_at(place, target)

    def address(
        self,
        place: Place,
        part: _Part,
        address: int,
        number: int,
        field: BitField = fields.WORD,
    ) -> None:
        """That this field will hold this part of that address."""
        relocation, label = self.relocations.get(address), place.less_label
        if not relocation:
            # Only the distance between two places in one section needs none.
            if label is None or place.base.modifier:
                raise MismatchError("it has no relocation")
            return self._is_at(place, (self.entry.section, number << part[0]), part)
        fixup = FIXUPS.get(relocation.kind)
        modifier = place.base.modifier.removesuffix(" from here").removesuffix("-entry")
        wanted = Fixup(field, label is not None, modifier, part)
        if not fixup or fixup._replace(modifier=fixup.modifier.lower()) != wanted:
            raise MismatchError(f"its relocation is R_ARM_{relocation.kind}")
        addend = number if relocation.addend is None else relocation.addend
        symbol = self.object.symbols[relocation.symbol]
        return self._is_at(
            place, self._target(symbol, addend - address if wanted.is_relative else addend)
        )

    def _symbol_for(self, name: str) -> ElfSymbol | None:
        """A private variable's plain name may be that of its group."""
        return self.object.symbol_for(f".L{name}" if name in self.private else name)

    def _is_at(self, place: Place, target: _Target, part: _Part = WHOLE) -> None:
        """With a PIC label, the target is that much less than the place."""
        base, (home, offset) = place.base, target
        label = None if place.less_label is None else pic_label(place.less_label)
        offset = signed(offset - place.offset)
        name: Hashable
        wanted_home: int | str = self.entry.section
        if base.kind == places.TABLE and isinstance(home, int):
            name = places.TABLE, int(base.name)
            wanted_home = self.addresses.setdefault((_HOME, name), home)
        elif base.kind != places.SYMBOL or base.name.startswith("%bb."):
            name = places.BLOCK, int(base.name[4:]) if base.name.startswith("%bb.") else base.name
        elif entry := self._symbol_for(base.name):
            name = places.SYMBOL, base.name
            wanted_home, own_offset = self._target(entry, 0)
            self.label(name, own_offset)
        elif base.name in self.private and isinstance(home, int):
            name = places.SYMBOL, base.name
            wanted_home = self.addresses.setdefault((_HOME, name), home)
        else:
            raise MismatchError(f"the object has no symbol {base.name}")
        if home != wanted_home:
            raise MismatchError(f"it does not refer to {base.name}")
        if label is None:
            self.label(name, offset)
        else:
            self.counted_from(label, name, offset, part)
