"""What lies around the data that a function names.

Code may reach one variable through the address of another. GCC's section anchors and LLVM's merged
globals do so by design, and two names may stand for one address. So a name stands for its own
object alone only where the function is shown to stay inside that. Otherwise it *strays*, and the
function relies on the layout and the contents of the whole *area* that the object is in.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from backend.binary.image import Section
from backend.binary.lifting.naming import Named, Namer, digest_of
from backend.binary.pointers import uses_of_pointers
from backend.binary.provenance import Placement, Provenance
from backend.binary.values import Exact
from backend.memo import cached_method
from backend.mir.model import Function


class Area(NamedTuple):
    """A section of data, or the data between two functions."""

    name: str  # of the first thing in it
    addresses: range
    layout: str  # a digest of its names, with their places and sizes
    shared: frozenset[int]  # the addresses that several objects begin at


class Neighbours:
    def __init__(self, namer: Namer) -> None:
        self.namer, self.image = namer, namer.image
        self._areas: dict[tuple[Section, range], Area] = {}
        self._code: dict[Section, list[tuple[int, int]]] = {}
        for each in sorted(self.image.routines.values(), key=lambda each: each.start):
            self._code.setdefault(each.section, []).append((each.start, each.end))

    def _addresses_around(self, section: Section, own: range) -> range:
        code = self._code.get(section, [])
        index = bisect_right(code, (own.start, section.end))
        start = code[index - 1][1] if index else section.start
        end = code[index][0] if index < len(code) else section.end
        return range(start, end) if start <= own.start else own

    def area_of(self, named: Named) -> Area | None:
        """None for what is not defined here, or what a linker may move on its own."""
        if not (section := named.section) or section.is_merged:
            return None
        addresses = self._addresses_around(section, named.own)
        if (section, addresses) not in self._areas:
            symbols = [e for e in section.symbols if e.is_real and e.address in addresses]
            places = sorted((e.address - addresses.start, e.name, e.size) for e in symbols)
            name = places[0][1] if places and not places[0][0] else section.name
            # A linker's marks, such as `__data_start`, have no size.
            starts = Counter(e.address for e in symbols if e.size or not self.image.is_linked)
            shared = frozenset(address for address, count in starts.items() if count > 1)
            layout = digest_of(repr((name, places)).encode())
            self._areas[section, addresses] = Area(name, addresses, layout, shared)
        return self._areas[section, addresses]

    def from_the_start(self, named: Named, layouts: Iterable[str]) -> Named:
        """Where two files lay an area out alike, one name serves for all of it."""
        area = self.area_of(named)
        if not area or named.modifier or area.layout not in layouts:
            return named
        whole = area.addresses
        offset = named.own.start + named.offset - whole.start
        return Named(area.name, offset, "", named.section, whole.start, whole.stop, own=whole)

    @cached_method
    def _contents_of(self, section: Section, addresses: range) -> str:
        """A digest of these bytes and of all that they point to."""
        reached = Provenance()
        self.namer.record(Named("", 0, "", section, addresses.start, addresses.stop), reached)
        return digest_of(repr(sorted(reached.data.items())).encode())

    def rely_on_area(self, named: Named, provenance: Provenance) -> None:
        if named.section and (area := self.area_of(named)):
            offset = named.own.start - area.addresses.start
            facts = area.layout, offset, self._contents_of(named.section, area.addresses)
            provenance.data[f"what lies around {named.name}"] = digest_of(repr(facts).encode())

    def note(self, function: Function, used: Mapping[str, Named], provenance: Provenance) -> None:
        """`used` is all the data that the function names."""
        provenance.extents, provenance.placements = _extents(used), {}
        areas = {name: area for name, each in used.items() if (area := self.area_of(each))}
        has_neighbours = any(area.addresses != used[name].own for name, area in areas.items())
        strays = _strays(function, used) if has_neighbours else set()
        for name, area in areas.items():
            named = used[name]
            is_alone = not (name in strays or named.modifier or named.own.start in area.shared)
            offset = named.own.start - area.addresses.start
            provenance.placements[name] = Placement(area.layout, offset, not is_alone)
            if not (is_alone and named.is_sized):  # or else a callee may go on past the next label
                self.rely_on_area(named, provenance)


def _extents(used: Mapping[str, Named]) -> dict[str, int]:
    """The sizes of those that overlap no other."""
    found = {name: len(each.own) for name, each in used.items() if each.own}
    reach: dict[Section | None, tuple[int, str]] = {}
    for name in sorted(found, key=lambda name: used[name].own.start):
        section, own = used[name].section, used[name].own
        end, earlier = reach.get(section, (0, ""))
        if own.start < end:
            found.pop(name, None)
            found.pop(earlier, None)
        reach[section] = max((end, earlier), (own.stop, name))
    return found


def _strays(function: Function, used: Mapping[str, Named]) -> set[str]:
    found: set[str] = set()
    for _, pointer, size, is_stored in uses_of_pointers(function):
        if not isinstance(pointer, Exact):
            found |= pointer
        elif named := used.get(pointer.base):
            is_inside = pointer.offset % 2**32 + max(size, 1) <= len(named.own)
            if is_stored or not is_inside:
                found.add(pointer.base)
    return found
