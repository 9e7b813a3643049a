"""Signatures from DWARF. GCC describes the functions that a file only calls, too.

DWARF does not say all that decides how a value is passed: not that a structure is packed, nor, from
GCC, that a function has `pcs("aapcs")`. So a prototype may have several readings.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from itertools import islice, product
from operator import and_, or_
from typing import Any

from backend import aapcs
from backend.aapcs import PADDED, Extension
from backend.binary.image import Image
from backend.binary.signatures import Signature, StatedBy, of_types, one_of
from isa.registers import units

_BOOLEAN, _COMPLEX, _FLOAT = 2, 3, 4  # encodings
_EXTENSIONS = {5: Extension.SIGN, 6: Extension.SIGN, 7: Extension.ZERO, 8: Extension.ZERO}
_EXTENSIONS[16] = Extension.ZERO
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_SCOPES = ("DW_TAG_namespace", *_RECORDS)
_DEFINED = ("DW_TAG_subprogram", "DW_TAG_variable")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_PACKS = ("DW_TAG_GNU_formal_parameter_pack", "DW_TAG_formal_parameter_pack")
_C, _C_PLUS_PLUS = (1, 2, 12, 29, 44), (4, 25, 26, 33, 42, 43)
_USUAL, _BY_VALUE = 1, 5  # calling conventions, of a function and of a class
_STATED_VARIANTS = {0xC3: [False], 0xC4: [True]}  # clang's, for `pcs`
_RETURNS_THIS = re.compile(r"_Z.*(CI?[1245]|D[1245]).*")
_PLUS_CONSTANT = 0x23  # the expression by which DWARF 2 places a member
_DEEPEST, _MOST_READINGS = 16, 64


class _UnclearError(Exception):
    """How it is passed does not follow from what DWARF says."""


def _own(die: Any, name: str) -> Any:
    found = die.attributes.get("DW_AT_" + name)
    return found and found.value


def _referred(die: Any, name: str) -> Any:
    name = "DW_AT_" + name
    return die.get_DIE_from_attribute(name) if name in die.attributes else None


def _lineage(die: Any) -> list[Any]:
    """It, and the entries that it leaves the rest of its description to."""
    found = [die]
    while origin := _referred(found[-1], "abstract_origin") or _referred(
        found[-1], "specification"
    ):
        if len(found) > _DEEPEST:
            raise _UnclearError
        found.append(origin)
    return found


def _attribute(die: Any, name: str) -> Any:
    return next(filter(None, (_own(each, name) for each in _lineage(die))), None)


def _type_of(die: Any) -> Any:
    return next(filter(None, (_referred(each, "type") for each in _lineage(die))), None)


def _unaliased(die: Any) -> Any:
    """None for `void`."""
    for _ in range(_DEEPEST):
        if die is not None and die.tag in _ALIASES:
            die = _type_of(die)
    return die


def _language(die: Any) -> Any:
    return _own(_lineage(die)[-1].cu.get_top_DIE(), "language")


def _stated_alignment(die: Any) -> int:
    """Of a member, by an attribute on it or on its type. 0 if there is none."""
    for _ in range(_DEEPEST):
        if die is None or die.tag in _POINTERS:
            break
        if found := _own(die, "alignment"):
            return int(found)
        die = _type_of(die)
    return 0


def _bits_of(field: Any, member: aapcs.AbiType) -> int:
    """Those that hold its value, from the first byte of its structure up."""
    start, width = _own(field, "data_member_location") or 0, _own(field, "bit_size")
    if isinstance(start, list) and start[:1] == [_PLUS_CONSTANT]:
        start = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(start[1:]))
    if not isinstance(start, int) or not 0 <= start < PADDED:
        return 0
    if not width:
        return ((1 << 8 * min(member.size, PADDED)) - 1 & ~member.padding) << 8 * start
    is_little_endian = field.dwarfinfo.config.little_endian
    first = _own(field, "data_bit_offset") or 8 * start
    if (above := _own(field, "bit_offset")) is not None:  # the bits above it, in its container
        container = 8 * (_own(field, "byte_size") or member.size)
        first += container - above - width if is_little_endian else above
    bits = range(max(first, 0), min(first + width, 8 * PADDED))
    return sum(1 << (at if is_little_endian else at ^ 7) for at in bits)


def _padding(fields: list[Any], members: list[aapcs.AbiType], size: int, *, is_union: bool) -> int:
    """A bit counts if only some members of a union cover it."""
    used = reduce(and_ if is_union else or_, map(_bits_of, fields, members))
    return (1 << 8 * min(size, PADDED)) - 1 & ~used


class _Tree:
    """pyelftools follows a damaged link to a sibling backwards, and so for ever."""

    def __init__(self) -> None:
        self._ends: dict[Any, int] = {}

    def _end(self, die: Any) -> int:
        """The offset of what follows its last descendant."""
        offset: int = die.offset + die.size
        if not die.has_children:
            return offset
        if "DW_AT_sibling" in die.attributes and die.cu.cu_offset + _own(die, "sibling") > offset:
            return int(die.cu.cu_offset + _own(die, "sibling"))
        unfinished = [die]
        while die not in self._ends:
            entry = die.cu.get_DIE_from_refaddr(offset)
            offset += entry.size
            if entry.is_null():
                self._ends[unfinished.pop()] = offset
            elif entry.has_children:
                unfinished.append(entry)
        return self._ends[die]

    def children(self, die: Any) -> Iterator[Any]:
        offset = die.offset + die.size
        while die.has_children and not (child := die.cu.get_DIE_from_refaddr(offset)).is_null():
            yield child
            offset = self._end(child)


class _Types:
    """Each type's readings, the usual one first."""

    def __init__(self, tree: _Tree) -> None:
        self._tree = tree
        self._known: dict[Any, list[aapcs.AbiType]] = {}

    def of(self, die: Any, depth: int = 0) -> list[aapcs.AbiType]:
        if die is None or depth > _DEEPEST:
            raise _UnclearError
        if die not in self._known:
            self._known[die] = self._read(die, depth + 1)
        return self._known[die]

    def of_parameter(self, die: Any) -> list[aapcs.AbiType]:
        """Only here is a pointer followed, so that no structure leads to itself."""
        plain = _unaliased(die)
        if plain is not None and plain.tag in _POINTERS:
            with suppress(_UnclearError):
                pointee = self.of(_type_of(plain))[0]
                if pointee.padding or not pointee.is_composite:  # which every file describes alike
                    return [aapcs.POINTER._replace(behind=(pointee.size, pointee.padding))]
        return self.of(die)

    def _read(self, die: Any, depth: int) -> list[aapcs.AbiType]:
        size = _own(die, "byte_size")
        if die.tag in _POINTERS:
            return [aapcs.POINTER]
        if die.tag in _ALIASES:
            return self.of(_type_of(die), depth)
        if die.tag == "DW_TAG_enumeration_type" and size:
            return self.of(_type_of(die), depth) if _type_of(die) else [aapcs.integer(size)]
        if die.tag == "DW_TAG_base_type" and size:
            return [self._scalar(size, _own(die, "encoding"))]
        if die.tag == "DW_TAG_array_type":
            return [self._array(die, self.of(_type_of(die), depth)[0])]
        if die.tag in _RECORDS and size:
            return self._record(die, size, depth)
        raise _UnclearError

    @staticmethod
    def _scalar(size: int, encoding: int) -> aapcs.AbiType:
        if encoding == _BOOLEAN and size == 1:
            return aapcs.BOOL
        if encoding == _FLOAT and size in (2, 4, 8):
            return aapcs.floating(size)
        if encoding == _COMPLEX and size in (8, 16):
            return aapcs.complex_of(aapcs.floating(size // 2))
        if encoding in _EXTENSIONS and size in (1, 2, 4, 8):
            return aapcs.integer(size, _EXTENSIONS[encoding])
        raise _UnclearError

    def _array(self, die: Any, member: aapcs.AbiType) -> aapcs.AbiType:
        length = 1
        for bounds in self._tree.children(die):
            last = _own(bounds, "upper_bound")
            length *= (_own(bounds, "count") or 0) if last is None else last + 1
        if not length:  # compilers disagree on what that does to a structure
            raise _UnclearError
        if not _own(die, "GNU_vector"):
            return aapcs.array(member, length)
        if member.size * length not in (8, 16):
            raise _UnclearError
        return aapcs.vector(member.size * length)

    def _record(self, die: Any, size: int, depth: int) -> list[aapcs.AbiType]:
        children = list(self._tree.children(die))
        tags = {each.tag for each in children}
        # A class that has a constructor or a destructor may be passed by its address.
        may_be_indirect = (
            "DW_TAG_subprogram" in tags and _own(die, "calling_convention") != _BY_VALUE
        )
        fields = [e for e in children if e.tag == "DW_TAG_member" and not _own(e, "declaration")]
        is_virtual = any(_own(each, "artificial") for each in fields)
        if may_be_indirect or is_virtual or "DW_TAG_inheritance" in tags or not fields:
            raise _UnclearError
        members = [self.of(_type_of(each), depth)[0] for each in fields]
        needed = max(
            _stated_alignment(field) or member.alignment
            for field, member in zip(fields, members, strict=True)
        )
        alignments = [4]
        if needed >= 8 and not size % 8:
            alignments = [8, 4]  # unless it is packed
        elif (_own(die, "alignment") or 0) >= 8:
            alignments = [4, 8]  # which a member may have asked for
        is_union = die.tag == "DW_TAG_union_type"
        found = [aapcs.composite(size, each, members, is_union=is_union) for each in alignments]
        padding = _padding(fields, members, size, is_union=is_union)
        found = [each._replace(padding=padding) for each in found]
        if (element := found[0].element) and element.size == 2:
            found += [each._replace(element=None) for each in found]  # as clang passes halves
        return found


def _promoted(type_: aapcs.AbiType) -> aapcs.AbiType:
    """As an argument of a function that has no prototype."""
    if type_.is_composite or (type_.element and type_.element.is_vector):
        return type_
    return aapcs.floating(8) if type_.element else aapcs.integer(max(type_.size, aapcs.WORD))


class DwarfPrototypes:
    """Nothing is read until a signature is asked for."""

    def __init__(self, elf: Any, image: Image) -> None:
        self._elf, self._image = elf, image
        self._tree = _Tree()
        self._types = _Types(self._tree)
        self._known: dict[str, Signature | None] = {}
        self._units_with_types: set[Any] = set()

    @cached_property
    def _entries(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        # Debug information is a help, and damaged information no reason to refuse the code.
        with suppress(Exception):
            # Addends stand in place, and count from the start of a section.
            for unit in self._elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
                scopes = [unit.get_top_DIE()]
                is_c, seen = _own(scopes[0], "language") in _C, set()
                for die in (each for scope in scopes for each in self._tree.children(scope)):
                    if die in seen:
                        raise _UnclearError
                    seen.add(die)
                    if die.tag in _SCOPES and not is_c:
                        scopes.append(die)
                    elif die.tag == "DW_TAG_base_type":
                        self._units_with_types.add(unit)
                    elif die.tag in _DEFINED and (name := self._symbol_of(die)):
                        found.setdefault(name, []).append(die)
        return found

    @staticmethod
    def _symbol_of(die: Any) -> str:
        names = (_attribute(die, each) for each in ("linkage_name", "MIPS_linkage_name", "name"))
        return next(filter(None, names), b"").decode("utf-8", "surrogateescape")

    def _describing(self, name: str) -> list[Any]:
        """A static function of another file may have the same name."""
        plain, image = name.partition(" (")[0], self._image
        entries, symbol = self._entries.get(plain, []), image.symbols.get(name)
        if not symbol or symbol.is_global:
            return [each for each in entries if _attribute(each, "external")]
        if image.is_linked:
            return [e for e in entries if (_own(e, "low_pc") or 0) & ~1 == symbol.address]
        return entries if plain == name else []

    def get(self, name: str, /) -> Signature | None:
        if name not in self._known:
            self._known[name] = None
            with suppress(Exception):
                entries = [e for e in self._describing(name) if e.tag == "DW_TAG_subprogram"]
                defining = [each for each in entries if "DW_AT_low_pc" in each.attributes]
                found = {self._signature(each, name) for each in defining or entries}
                found = {each for each in found if each.arguments is not None} or found
                self._known[name] = found.pop() if len(found) == 1 else None
        return self._known[name]

    def variable(self, name: str, /) -> aapcs.AbiType | None:
        with suppress(Exception):
            return self._types.of(_type_of(self._entries[name.partition(" (")[0]][-1]))[0]
        return None

    def _signature(self, die: Any, name: str) -> Signature:
        returns = not _attribute(die, "noreturn")
        try:
            readings = list(islice(self._readings(die, name), _MOST_READINGS + 1))
        except _UnclearError:
            return Signature(returns=returns)
        found = one_of(readings) if len(readings) <= _MOST_READINGS else Signature()
        return found._replace(returns=returns)

    def _parameters(self, die: Any) -> list[Any]:
        """An instance may leave out those that it does not use, but what it is of has them all."""
        while origin := _referred(die, "abstract_origin"):
            die = origin
        declared = _referred(die, "specification")
        lists = [list(self._tree.children(each)) for each in (die, declared) if each]
        if any(each.tag in _PACKS for children in lists for each in children):
            raise _UnclearError
        tags = ("DW_TAG_formal_parameter", "DW_TAG_unspecified_parameters")
        return max(([each for each in children if each.tag in tags] for children in lists), key=len)

    def _require_types(self, die: Any, parameters: list[Any]) -> None:
        """At `-g1` a function has only its name, as some callees do. That is not `void(void)`."""
        language = _language(die)
        if language in _C and _attribute(die, "prototyped"):
            return
        is_defined = not _own(die, "declaration")
        has_types = _lineage(die)[-1].cu in self._units_with_types
        is_described = is_defined or (language in _C_PLUS_PLUS and bool(parameters))
        if language not in (*_C, *_C_PLUS_PLUS) or not has_types or not is_described:
            raise _UnclearError

    def _readings(self, die: Any, name: str) -> Iterator[Signature]:
        is_c, listed = _language(die) in _C, self._parameters(die)
        self._require_types(die, listed)
        convention = _attribute(die, "calling_convention") or _USUAL
        usual = self._image.is_hard_float
        # A compiler may give a static function a convention of its own, and says so.
        if convention != _USUAL and convention not in _STATED_VARIANTS:
            raise _UnclearError
        named = [each for each in listed if each.tag == "DW_TAG_formal_parameter"]
        choices = [self._types.of_parameter(_type_of(each)) for each in named]
        if is_c and not _attribute(die, "prototyped"):
            choices = [list(map(_promoted, each)) for each in choices]
        returned = _type_of(die)
        results = [None] if _unaliased(returned) is None else self._types.of(returned)
        for is_hard_float in _STATED_VARIANTS.get(convention, [usual, not usual]):
            for result, parameters in ((a, b) for a in results for b in product(*choices)):
                found = of_types(
                    result,
                    parameters,
                    StatedBy.DWARF,
                    is_hard_float=is_hard_float,
                    is_variadic=named != listed,
                    is_big_endian=self._image.target.is_big_endian,
                )
                if not is_c and not result and _RETURNS_THIS.fullmatch(name):
                    # On ARM, constructors and destructors return `this`. Some take a hidden table.
                    found = found._replace(arguments=None, stack=None, narrow_arguments=())
                    yield found._replace(results=units("r0"))
                yield found
