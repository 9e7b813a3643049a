"""What a file holds beside its functions. It may matter although no code refers to it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from backend.binary.formats.routines import behind_veneer
from backend.binary.image import GapError, Image, Relocatable, Section, Symbol
from backend.binary.lifting.leftovers import Leftovers
from backend.binary.lifting.naming import digest_of

# These describe the layout of the code, and so differ wherever that does.
_OF_THE_LAYOUT = re.compile(
    r"\.(i?plt|i?got|dyn|rela?\.|(gnu\.)?hash|gnu\.version|interp|note|eh_frame|ARM\.ex"
    r"|gcc_except_table|debug|llvm).*"
)
_ORDINARY = re.compile(r"\.(t?data|t?bss|rodata).*")  # which only a symbol or a relocation leads to
_USUAL = re.compile(rf"\.text.*|{_ORDINARY.pattern}")
_USUAL_ALIGNMENT = 16  # up to which compilers align data as they see fit


class Inventory(NamedTuple):
    """Digests and facts, by what to call each thing."""

    optional: dict[str, str]  # to lack one of these is no fault: a compiler or a linker may drop it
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


def _linkage(symbol: Symbol, image: Image) -> str:
    if not symbol.is_global:
        return "local"
    return ("weak" if symbol.name in image.weak else "global") + (
        ", hidden" if symbol.is_hidden else ""
    )


def _of_a_datum(symbol: Symbol, leftovers: Leftovers) -> Iterator[tuple[str, str]]:
    name, section, end = symbol.name, symbol.section, leftovers.namer.end_of(symbol)
    yield name, leftovers.namer.with_the_unnamed(section, symbol.address, end)
    yield f"whether {name} is writable", str(section.is_writable)
    if symbol.size or not section.is_code:
        yield f"the size of {name}", str(end - symbol.address)


def _of_any_symbol(symbol: Symbol, image: Image) -> Iterator[tuple[str, str]]:
    name, section = symbol.name, symbol.section
    yield f"the linkage of {name}", _linkage(symbol, image)
    yield f"the section of {name}", "" if _USUAL.fullmatch(section.name) else section.name
    if symbol.is_global and section.statement_at(symbol.address):
        # Only then does a linker know which state to enter it in.
        yield f"whether {name} is typed as a function", str(symbol.is_typed)


def _of_placing(section: Section, leftovers: Leftovers) -> Iterator[tuple[str, str]]:
    """Where its data lies, as far as a source can ask for that."""
    image, is_usual = leftovers.image, bool(_USUAL.fullmatch(section.name))
    if not is_usual and not _OF_THE_LAYOUT.fullmatch(section.name) and section.size:
        alignment = max(section.alignment, _USUAL_ALIGNMENT)
        kind = section.is_stored, section.is_writable, section.is_code, alignment
        yield f"the kind or the alignment of {section.name}", repr(kind)
    first, end = None, 0
    data = (each for each in section.symbols if _is_datum(each, image) and not section.is_code)
    for each in sorted(data, key=lambda each: (each.address, each.name)):
        offset = each.address - section.start
        alignment = min(section.alignment, offset & -offset or section.alignment)
        yield f"the alignment of {each.name}", str(max(alignment, _USUAL_ALIGNMENT))
        if not first or each.address >= end:
            first = each
        end = max(end, leftovers.namer.end_of(each), each.address + 1)
        shared = first.name, each.address - first.address
        yield f"the place of {each.name}", repr(shared if is_usual else offset)


def _must_stay(symbol: Symbol, image: Image) -> bool:
    """Whether something outside the file may use it, though no code in the file does."""
    is_first = image.is_linked and symbol.address == min(each.start for each in image.sections)
    return is_first or not _USUAL.fullmatch(symbol.section.name)


def _entry_point(leftovers: Leftovers, entry: int) -> str:
    """A number that is no function's address is kept as it is."""
    section = leftovers.image.section_at(entry)
    if section and section.statement_at(entry & ~1):
        with suppress(GapError):
            return repr(leftovers.namer.named_or_label(Relocatable(section, entry))[:2])
    return hex(entry)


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
    optional = {name: str(number) for name, number in image.numbers.items()}
    required = {} if image.hides_data else dict(_aliases(image))
    optional |= {f"the size of {name}": str(size) for name, size in image.commons.items()}
    required |= {
        f"the weak reference to {e}": "" for e in sorted(image.weak - image.symbols.keys())
    }
    if image.template:
        required["the thread-local variables"] = digest_of(image.template)
    if image.byte_order:
        optional["the byte order"] = image.byte_order
    if image.entry is not None:
        optional["the entry point"] = _entry_point(leftovers, image.entry)
    for section in image.sections:
        for symbol in section.symbols:
            is_datum = _is_datum(symbol, image)
            if is_datum:
                is_exported = (
                    symbol.is_global and not image.is_linked and symbol.name not in image.weak
                )
                facts = required if is_exported or _must_stay(symbol, image) else optional
                facts.update(_of_a_datum(symbol, leftovers))
            if image.states_linkage and symbol.is_real and (is_datum or symbol.is_function):
                optional.update(_of_any_symbol(symbol, image))
        if not (section.is_merged or image.hides_data):
            optional.update(_of_placing(section, leftovers))
        if not section.is_merged and (digest := _unnamed(leftovers, section)):
            name = "what lies between functions" if section.is_code else section.name
            required[name] = required.get(name, "") + digest
    return Inventory(optional, required)
