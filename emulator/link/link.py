"""What the following of all objects into one image has in common."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from backend.binary.formats import elf_tables as elf
from backend.memo import cached_method
from emulator.link.image import ImageSymbol, LinkedImage
from emulator.link.members import Member
from emulator.link.unwinding import UnwindIndex


class Link:
    def __init__(
        self, image: LinkedImage, members: Sequence[Member], stamped: Collection[str]
    ) -> None:
        self.image, self.stamped = image, stamped
        self.index = UnwindIndex(image)
        self.section_names = {each.name for each in image.outputs}
        self.definers = Counter(name for each in members for name in each.strong_names)
        # If it names no object's source, it has been stripped of such names.
        self.lists_sources = any(image.sources[name] for e in members for name in e.sources)
        self._statics = {
            (source, each.name)
            for member in members
            for symbols in member.symbols.values()
            for each in symbols
            if each.binding == elf.LOCAL
            for source in member.listed_as
        }
        self._by_source: dict[tuple[str, str], list[ImageSymbol]] = defaultdict(list)
        for symbols in image.locals.values():
            for symbol in symbols:
                self._by_source[symbol.source, symbol.name].append(symbol)

    @cached_method
    def definitions(self, name: str) -> list[ImageSymbol]:
        """Of a global symbol. If the linker has made it local, it looks like a static."""
        if symbol := self.image.globals.get(name):
            return [symbol]
        local = self.image.locals.get(name, [])
        return [each for each in local if is_surely_global(each)] or [
            each for each in local if (each.source, name) not in self._statics
        ]

    def listed_under(self, source: str, name: str) -> list[ImageSymbol]:
        return self._by_source.get((source, name), [])

    def statics(self, member: Member, name: str) -> list[ImageSymbol]:
        """Those that may be this local symbol. Several files may have one name."""
        found = [each for e in sorted(member.listed_as) for each in self.listed_under(e, name)]
        return found if found or member.sources else self.image.locals.get(name, [])


def is_surely_global(symbol: ImageSymbol) -> bool:
    """GNU ld lists those that it has made local under no file, and lld leaves them hidden."""
    return symbol.binding != elf.LOCAL or symbol.is_hidden or not symbol.source
