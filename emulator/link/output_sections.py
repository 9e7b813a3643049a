"""Whether an input section lies where its name and kind say that it belongs.

We do not read the linker script. But an edit may change no byte, and only the section that a
function or a variable is put in. The image's own sections then speak against where it lies.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import Header
from emulator.link.digests import remark
from emulator.link.image import ImageAddress, OutputSection
from emulator.link.ledger import ForeignPiece
from emulator.link.link import Link
from emulator.link.members import has_usual_name

_CONSTRUCTORS, _DESTRUCTORS, _EARLY_CONSTRUCTORS = ARRAYS = 14, 15, 16  # kinds of sections
_ARRAY_NAMES = {_CONSTRUCTORS: "init", _DESTRUCTORS: "fini", _EARLY_CONSTRUCTORS: "preinit"}
_NO_PRIORITY = 1 << 16
_VARIABLES = re.compile(r"\.(bss|data(?!\.rel\.ro))(\.|$)")


def is_home_of(output: OutputSection, header: Header) -> bool:
    if header.kind in ARRAYS:
        return output.kind == header.kind
    return output.name == header.name and not has_usual_name(header)


def _is_constant(output: OutputSection) -> bool:
    """GNU ld may not mark a section as writable if it holds code that runs from RAM."""
    return not output.flags & elf.WRITE and (not output.flags & elf.CODE or output.name == ".text")


def _array_at(link: Link, place: ImageAddress) -> int:
    """Start-up code goes by the symbols, since a script may put all the arrays into one section."""
    for kind, name in _ARRAY_NAMES.items():
        starts, ends = (link.definitions(f"__{name}_array_{each}") for each in ("start", "end"))
        if starts and ends and starts[0].value <= place.address < ends[0].value:
            return kind
    return place.output.kind if place.output.kind in ARRAYS else 0


def _priority(header: Header) -> int:
    number = header.name.rpartition(".")[2]
    return int(number) if number.isdigit() else _NO_PRIORITY


def out_of_order(placed: Iterable[tuple[Header, ImageAddress]]) -> Iterator[ForeignPiece]:
    """A script must sort constructors and destructors by priority. Any other order is open."""
    arrays = sorted((e for e in placed if e[0].kind in ARRAYS), key=lambda e: e[1].address)
    for (first, _), (second, place) in pairwise(arrays):
        if first.kind == second.kind and _priority(first) > _priority(second):
            reason = f"it follows {first.name}, so the script does not sort them by priority"
            yield remark(f"section {second.name}", place.address, reason)


def why_misplaced(link: Link, header: Header, place: ImageAddress) -> str:
    name = place.output.name
    if not header.size:
        return ""
    if _VARIABLES.match(header.name) and _is_constant(place.output):
        return f"it is variable, and {name} is constant"
    if header.kind in ARRAYS and (kind := _array_at(link, place)):
        if (kind == _DESTRUCTORS) != (header.kind == _DESTRUCTORS):
            return f"it lies among the {'de' if kind == _DESTRUCTORS else 'con'}structors"
    elif header.name != name and header.name in link.section_names and not has_usual_name(header):
        return f"it lies in {name}, and not in {header.name}"
    return ""
