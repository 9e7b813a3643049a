"""The ELF and program headers are often loaded too. Whether they are as linkers write them."""

import struct

from backend.binary.formats import elf_tables as elf
from emulator.link.image import LOAD, LinkedImage, OutputSection, Segment

_HEADER_SIZE, _SEGMENT_SIZE, _SECTION_SIZE = 52, 32, 40
_EXECUTABLE, _SHARED = 2, 3
_USUAL_FLAGS = (0x5000200, 0x5000400)  # version 5 of the EABI, soft or hard float
_MOST_SPARE_HEADERS = 16
_BE8, _PURE_CODE = 0x800000, 0x20000000
_HEADERS, _STACK, _READ_ONLY_LATER = 6, 0x6474E551, 0x6474E552
# The kind of section that each other kind of segment stands for.
_SECTIONS_OF = {2: (6,), 3: (1,), 4: (7,), 7: (1, 8), 0x6474E550: (1,), 0x70000001: (0x70000001,)}
_EXECUTE, _WRITE, _READ = 1, 2, 4


def size_of_headers(image: LinkedImage) -> int:
    return _HEADER_SIZE + _SEGMENT_SIZE * len(image.segments)


def entry_point(image: LinkedImage) -> int:
    entry: int = struct.unpack_from(image.file.tables.order + "I", image.data, 24)[0]
    return entry


def chosen_by_the_linker(image: LinkedImage) -> bytes:
    """The headers, less what they say of the table of sections, which stripping changes."""
    return image.data[:32] + image.data[36:46] + image.data[_HEADER_SIZE : size_of_headers(image)]


def has_usual_entry(image: LinkedImage) -> bool:
    """A linker takes a symbol, or else the start of the code, or else nothing."""
    starts = {each.value for row in image.symbols.values() for each in row}
    starts |= {0, *(each.address for each in image.outputs if each.flags & elf.CODE)}
    return entry_point(image) in starts


def _has_usual_header(image: LinkedImage) -> bool:
    tables = image.file.tables
    row = struct.unpack_from(tables.order + "6x2B8s2H5I6H", image.data)
    revision, system, reserved, kind, _, version, _, table, _, flags, *sizes, names = row
    count = len(tables.headers)
    if sizes != [_HEADER_SIZE, _SEGMENT_SIZE, len(image.segments), _SECTION_SIZE, count]:
        return False
    if (revision, version, table) != (1, 1, _HEADER_SIZE) or system not in (0, 3) or any(reserved):
        return False
    if flags & ~_BE8 not in _USUAL_FLAGS or (flags & _BE8 and tables.order == "<"):
        return False
    is_dynamic = any(each.kind == 2 for each in image.segments)
    is_of_its_kind = kind == _EXECUTABLE or (kind == _SHARED and is_dynamic)
    return is_of_its_kind and tables.headers[names].name == ".shstrtab"


def _sections_of(image: LinkedImage, segment: Segment) -> list[OutputSection]:
    end = segment.address + segment.size
    return [
        each
        for each in image.outputs
        if each.flags & elf.ALLOC
        and segment.address <= each.address
        and each.end <= end
        and (not each.data or each.offset - segment.offset == each.address - segment.address)
    ]


def _has_usual_sizes(image: LinkedImage, segment: Segment, inside: list[OutputSection]) -> bool:
    """Both end where the headers or a section does, and only sections of zeros are not stored."""
    if segment.size != segment.stored_size and all(each.data for each in inside):
        return False
    ends = {0, *(each.end - segment.address for each in inside)}
    if segment.offset <= _HEADER_SIZE:
        size = size_of_headers(image) - segment.offset
        # lld leaves room for the headers of segments that turn out to be empty.
        ends.update(size + _SEGMENT_SIZE * spare for spare in range(_MOST_SPARE_HEADERS))
    return {segment.size, segment.stored_size} <= ends


def _flags_for(sections: list[OutputSection]) -> int:
    flags = _READ | (_WRITE if any(each.flags & elf.WRITE for each in sections) else 0)
    return flags | (_EXECUTE if any(each.flags & elf.CODE for each in sections) else 0)


def _is_usual_load(segment: Segment, inside: list[OutputSection]) -> bool:
    """Empty sections may have given it flags, or not, and pure code need not be readable."""
    least, most = _flags_for([each for each in inside if each.size]), _flags_for(inside)
    if any(each.flags & _PURE_CODE for each in inside):
        least &= ~_READ
    if segment.flags & least != least or segment.flags & ~most:
        return False
    is_in_place = segment.load_address == segment.address or segment.offset > 0
    is_congruent = (segment.address - segment.offset) % segment.alignment == 0
    return not segment.stored_size or (is_in_place and is_congruent)


def _is_usual(image: LinkedImage, segment: Segment) -> bool:
    if segment.kind == _STACK:
        is_empty = not any(segment[1:6]) and segment.alignment in (0, 16)
        return is_empty and segment.flags & ~_EXECUTE == _READ | _WRITE
    inside = _sections_of(image, segment)
    if segment.alignment.bit_count() != 1:
        return False
    if segment.kind == _READ_ONLY_LATER:  # which need not end with a section
        return segment.flags == _READ
    if not _has_usual_sizes(image, segment, inside):
        return False
    if segment.kind == LOAD:
        return _is_usual_load(segment, inside)
    is_of_its_kind = any(each.kind in _SECTIONS_OF.get(segment.kind, ()) for each in inside)
    if not is_of_its_kind and segment.kind != _HEADERS and segment.size:
        return False
    may_write = _flags_for(inside) & _WRITE
    return segment.flags & ~may_write == _READ and any(
        each.kind == LOAD
        and each.address - each.offset == segment.address - segment.offset
        and each.address - each.load_address == segment.address - segment.load_address
        for each in image.segments
    )


def are_usual(image: LinkedImage) -> bool:
    """If so, they say next to nothing that the sections do not."""
    return _has_usual_header(image) and all(_is_usual(image, each) for each in image.segments)
