"""What a file holds beside its functions. It may matter although no code refers to it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from backend.binary.formats.routines import behind_veneer
from backend.binary.image import Image, Section, Symbol
from backend.binary.lifting.leftovers import Leftovers

# These describe the layout of the code, and so differ wherever that does.
_OF_THE_LAYOUT = re.compile(
    r"\.(i?plt|i?got|dyn|rela?\.|(gnu\.)?hash|gnu\.version|interp|note|eh_frame|ARM\.ex"
    r"|gcc_except_table|debug|llvm).*"
)
_ORDINARY = re.compile(r"\.(t?data|t?bss|rodata).*")  # which only a symbol or a relocation leads to


class Inventory(NamedTuple):
    """Digests, by what to call each thing."""

    optional: dict[str, str]  # to lack one of these is no fault, or one that a linker reports
    required: dict[str, str]


def _is_datum(symbol: Symbol, image: Image) -> bool:
    return (
        bool(symbol.size or not image.is_linked)
        and symbol.is_real
        and not _OF_THE_LAYOUT.fullmatch(symbol.section.name)
        and not symbol.is_function
        and not symbol.section.statement_at(symbol.address)
        and (symbol.is_global or image.is_linked or not symbol.section.is_code)
    )


def _of_symbols(leftovers: Leftovers) -> Iterator[tuple[str, str]]:
    image, namer = leftovers.image, leftovers.namer
    for each in (each for section in image.sections for each in section.symbols):
        if _is_datum(each, image):
            yield each.name, namer.contents(each.section, each.address, namer.end_of(each))[0]
            yield f"whether {each.name} is writable", str(each.section.is_writable)
            if each.size:
                yield f"the size of {each.name}", str(each.size)
        if each.is_global and not (image.is_linked or image.hides_data):
            yield f"whether {each.name} is weak", str(each.name in image.weak)
    yield from ((name, str(number)) for name, number in image.numbers.items())


def _aliases(image: Image) -> Iterator[tuple[str, str]]:
    for each in (each for section in image.sections for each in section.symbols):
        routine = image.routines_by_start.get((each.section, each.address))
        if routine and each.is_global and each.is_typed and each.name != routine.name:
            yield f"the alias {each.name}", routine.name


def _unnamed(leftovers: Leftovers, section: Section) -> str:
    image = leftovers.image
    covered = [image.extent_of(e) for e in image.routines.values() if e.section is section]
    covered += [
        range(each.address, leftovers.namer.end_of(each))
        for each in section.symbols
        if _is_datum(each, image) or behind_veneer(each.name) != each.name
    ]
    is_stored = section.data and not _OF_THE_LAYOUT.fullmatch(section.name)
    if not is_stored or (not image.is_linked and _ORDINARY.fullmatch(section.name)):
        return ""
    return leftovers.digest(section, range(section.start, section.end), covered)


def inventory_of(leftovers: Leftovers) -> Inventory:
    image = leftovers.image
    required = {} if image.hides_data else dict(_aliases(image))
    for section in image.sections:
        if not section.is_merged and (digest := _unnamed(leftovers, section)):
            name = "what lies between functions" if section.is_code else section.name
            required[name] = required.get(name, "") + digest
    return Inventory(dict(_of_symbols(leftovers)), required)
