"""A linked image: its symbols, and its memory."""

from bisect import bisect_right
from collections import defaultdict

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import Entry
from emulator.link.objects import ObjectFile
from emulator.link.veneers import leads_to


class LinkedImage:
    def __init__(self, linked: ObjectFile) -> None:
        self.file = linked
        loaded = (each for each in linked.sections.values() if each.flags & elf.ALLOC)
        kept = (each for each in loaded if each.data or not each.flags & elf.THREAD_LOCAL)
        self._sections = sorted((e for e in kept if e.size), key=lambda each: each.address)
        self._starts = [each.address for each in self._sections]
        self.globals: dict[str, Entry] = {}
        self.locals: dict[str, list[tuple[str, Entry]]] = defaultdict(list)  # with their files
        source = ""
        for each in linked.symbols:
            if each.kind == elf.FILE:
                source = each.name
            elif each.section != elf.UNDEFINED and each.binding != elf.LOCAL:
                self.globals[each.name] = each
            elif each.section != elf.UNDEFINED and each.kind != elf.SECTION:
                self.locals[each.name].append((source, each))
        self._veneers: dict[tuple[int, int], bool] = {}

    def addresses_of(self, name: str) -> list[int]:
        """Of a global symbol. The linker makes a hidden one local."""
        if name in self.globals:
            return [self.globals[name].value]
        return [each.value for _, each in self.locals.get(name, ()) if each.visibility]

    def bytes_at(self, address: int, size: int) -> bytes | None:
        at = bisect_right(self._starts, address) - 1
        if at < 0 or (start := address - self._starts[at]) + size > self._sections[at].size:
            return None
        return self._sections[at].data[start : start + size] or bytes(size)

    def _page(self, address: int, size: int) -> bytes:
        page = bytearray(size)
        for each in self._sections:
            skipped, at = max(0, address - each.address), max(0, each.address - address)
            piece = each.data[skipped : skipped + max(0, size - at)]
            page[at : at + len(piece)] = piece
        return bytes(page)

    def leads(self, start: int, target: int) -> bool:
        if start != target and (start, target) not in self._veneers:
            is_big = self.file.order == "big"
            self._veneers[start, target] = leads_to(self._page, start, target, is_big=is_big)
        return start == target or self._veneers[start, target]
