"""An object file or a linked image, as bytes with symbols and relocations."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import count
from typing import Literal

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import ElfSymbol, Header, Relocation
from backend.binary.formats.fields import BitField
from backend.errors import InputError

# What neither the linker nor the loader makes a part of the program.
_NOT_SHIPPED = (".debug", ".zdebug", ".comment", ".GCC.command.line", ".strtab", ".shstrtab")
_FIRST_RESERVED_INDEX = 0xFF00
_SAME_ELSEWHERE = (elf.SYMBOL_TABLE, elf.REL, elf.RELA, elf.EXTENDED_INDICES, elf.ADDRESS_TAKEN)


def first_difference(one: bytes | bytearray, other: bytes) -> int:
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


class ObjectFile:
    def __init__(self, data: bytes, file: str) -> None:
        self.file = file
        with elf.reporting_damage(file):
            self.tables = tables = elf.tables_of(elf.open_elf(data, file), data)
            if not (found := tables.of_kind(elf.SYMBOL_TABLE)):
                raise InputError("it has no symbol table, so its functions have no names", file)
            self.symbols = list(tables.symbols(found[0][0]))
            self.sections = {
                index: each
                for index, each in enumerate(tables.headers)
                if each.kind not in _SAME_ELSEWHERE
                and (each.flags & elf.ALLOC or not each.name.startswith(_NOT_SHIPPED))
            }
            self.relocations: dict[int, dict[int, Relocation]] = {at: {} for at in self.sections}
            for _, header in tables.of_kind(elf.REL, elf.RELA):
                if header.info in self.sections and not tables.is_linked:
                    for each in tables.relocations(header):
                        if each.symbol >= len(self.symbols):
                            raise ValueError(each)
                        self.relocations[header.info][each.address] = each
        for index, own in self.sections.items():
            if self.relocations[index]:  # so no linker merges it
                self.sections[index] = own._replace(flags=own.flags & ~elf.MERGE)
        self.is_linked, self.flags = tables.is_linked, tables.flags
        self.order: Literal["little", "big"] = "big" if tables.order == ">" else "little"
        self.code_order: Literal["little", "big"] = "big" if tables.has_swapped_code else "little"

    @cached_property
    def named(self) -> dict[str, ElfSymbol]:
        return {
            each.name: each for each in self.symbols if each.kind not in (elf.FILE, elf.SECTION)
        }

    def symbol_for(self, name: str) -> ElfSymbol | None:
        """By a name of LLVM's."""
        name = name.removeprefix("\1").removeprefix("\\01")  # which asks that it be left as it is
        return self.named.get(name) or self.named.get(".L" + name)

    def is_defined(self, entry: ElfSymbol) -> bool:
        return entry.section != elf.UNDEFINED and entry.section in self.sections

    def word_in(self, data: bytes, field: BitField) -> int:
        if not field.is_code:
            return int.from_bytes(data, self.order)
        word = int.from_bytes(data, self.code_order)
        is_turned = field.is_thumb and field.size == 4 and self.code_order == "little"
        return word >> 16 | (word & 0xFFFF) << 16 if is_turned else word

    @cached_property
    def _section_keys(self) -> dict[int, tuple[str, int]]:
        """Sections may share a name, and then go by their order."""
        counts: dict[str, Iterator[int]] = defaultdict(count)
        return {at: (each.name, next(counts[each.name])) for at, each in self.sections.items()}

    def _symbol(self, entry: ElfSymbol) -> Hashable:
        """Whatever the numbers of symbols and sections."""
        return entry._replace(section=0), self._section_keys.get(entry.section, entry.section)

    def _is_a_fixed_place(self, entry: ElfSymbol) -> bool:
        """A section, or a label in one that is linked whole. An assembler may name either."""
        is_label = entry.name.startswith(".L") and (entry.binding, entry.kind) == (elf.LOCAL, 0)
        is_whole = self.is_defined(entry) and not self.sections[entry.section].flags & elf.MERGE
        return is_whole and (is_label or entry.kind == elf.SECTION)

    def _section(self, index: int, header: Header) -> Hashable:
        relocations, content = [], bytearray(header.data)
        for each in self.relocations[index].values():
            entry, word = self.symbols[each.symbol], slice(each.address, each.address + 4)
            target = self._symbol(entry)
            if (each.kind, each.addend) == ("ABS32", None) and self._is_a_fixed_place(entry):
                offset = entry.value + int.from_bytes(content[word], self.order)
                content[word] = (offset % 2**32).to_bytes(4, self.order)
                target = self._section_keys[entry.section]
            relocations.append((each._replace(symbol=0), target))
        data: Hashable = bytes(content)
        if header.kind == elf.GROUP:
            words = [
                int.from_bytes(header.data[at:][:4], self.order) for at in range(0, header.size, 4)
            ]
            data = words[0], *(self._section_keys[at] for at in words[1:] if at in self.sections)
        return header._replace(link=0, info=0, size=0, data=b""), data, tuple(relocations)

    def _contents(self) -> Iterator[tuple[str, Hashable]]:
        for index, header in self.sections.items():
            size = 0 if header.kind == elf.GROUP else header.size
            yield (
                f"the section {header.name}",
                (self._section_keys[index], size, self._section(index, header)),
            )
        for each in self.symbols:
            if each.name.startswith(".L") and each.binding == elf.LOCAL:
                continue  # an assembler may keep its labels or not, and relocations name those used
            if each.section in self.sections or each.section >= _FIRST_RESERVED_INDEX:
                yield f"the symbol {each.name}".strip(), self._symbol(each)
        yield "its header", (self.flags, self.order, self.is_linked)

    def difference_from(self, other: "ObjectFile") -> str:
        """The first thing that is not the same, debug information aside."""
        own, others = dict.fromkeys(self._contents()), dict.fromkeys(other._contents())
        if changed := [each for each in (*own, *others) if each not in own or each not in others]:
            return self._changed_function(other) or changed[0][0]
        return ""

    def _changed_function(self, other: "ObjectFile") -> str:
        for name, each in self.named.items():
            if each.is_function and self.is_defined(each) and name in other.named:
                own, others = self.bytes_of(each), other.bytes_of(other.named[name])
                if own != others:
                    return f"{name}+{first_difference(own, others):#x}"
        return ""

    def bytes_of(self, entry: ElfSymbol) -> bytes:
        header = self.sections.get(entry.section)
        return header.data[entry.address : entry.address + entry.size] if header else b""
