"""Signatures from DWARF. GCC describes the functions that a file only calls, too."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from backend.binary.signatures import WORD, Passed, Signature, by_the_aapcs

_FLOAT, _COMPLEX = 4, 3
_SCOPES = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_C_LANGUAGES = (1, 2, 12, 29, 44)
_DEEPEST = 16


class _UnclearError(Exception):
    """How it is passed does not follow from what DWARF says."""


def _attribute(die: Any, name: str) -> Any:
    found = die.attributes.get("DW_AT_" + name)
    return found and found.value


def _referred(die: Any, name: str) -> Any:
    name = "DW_AT_" + name
    return die.get_DIE_from_attribute(name) if name in die.attributes else None


def _is_c(die: Any) -> bool:
    return _attribute(die.cu.get_top_DIE(), "language") in _C_LANGUAGES


def _passed(die: Any, depth: int = 0) -> Passed | None:
    if die is None:
        return None
    if depth > _DEEPEST or _attribute(die, "GNU_vector") or _attribute(die, "alignment"):
        raise _UnclearError
    size = _attribute(die, "byte_size") or 0
    if die.tag in _POINTERS:
        return WORD
    if die.tag.removeprefix("DW_TAG_") in _ALIASES:
        return _passed(_referred(die, "type"), depth + 1)
    if die.tag in ("DW_TAG_base_type", "DW_TAG_enumeration_type") and size:
        encoding = _attribute(die, "encoding")
        if encoding == _COMPLEX or (encoding == _FLOAT and size < 4):
            raise _UnclearError
        return Passed(size, size, size * (encoding == _FLOAT))
    if die.tag == "DW_TAG_array_type" and (element := _passed(_referred(die, "type"), depth + 1)):
        return element
    # In C++, a class may be passed by its address.
    if die.tag not in _RECORDS or not size or not _is_c(die):
        raise _UnclearError
    fields = (each for each in die.iter_children() if each.tag == "DW_TAG_member")
    members = [_passed(_referred(each, "type"), depth + 1) or WORD for each in fields]
    sizes = {each.float_size for each in members}
    float_size = sizes.pop() if len(sizes) == 1 else 0
    alignment = max((each.alignment for each in members), default=1)
    return Passed(size, alignment, float_size * (size <= 4 * float_size), is_composite=True)


class DwarfPrototypes:
    """Nothing is read until a signature is asked for."""

    def __init__(self, elf: Any, *, is_hard_float: bool) -> None:
        self._elf, self._is_hard_float = elf, is_hard_float
        self._known: dict[str, Signature | None] = {}

    @cached_property
    def _subprograms(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        # Debug information is a help, and damaged information no reason to refuse the code.
        with suppress(Exception):
            # Addends stand in place, and count from the start of a section.
            for unit in self._elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
                scopes = [unit.get_top_DIE()]
                is_c = _is_c(scopes[0])
                for die in (each for scope in scopes for each in scope.iter_children()):
                    if die.tag in _SCOPES and not is_c:
                        scopes.append(die)
                    elif die.tag == "DW_TAG_subprogram" and (
                        name := _attribute(die, "linkage_name") or _attribute(die, "name")
                    ):
                        found.setdefault(name.decode("utf-8", "surrogateescape"), []).append(die)
        return found

    def get(self, name: str, /) -> Signature | None:
        if name not in self._known:
            found = set(map(self._signature, self._subprograms.get(name, ())))
            found = {each for each in found if each.arguments is not None} or found
            self._known[name] = found.pop() if len(found) == 1 else None
        return self._known[name]

    def _signature(self, die: Any) -> Signature:
        returns = not _attribute(die, "noreturn")
        with suppress(Exception):
            is_bare = not _attribute(die, "prototyped") and _is_c(die)
            is_bare &= bool(_attribute(die, "declaration"))
            # A compiler may give a static function a convention of its own, and says so.
            if is_bare or _attribute(die, "calling_convention") not in (None, 1):
                raise _UnclearError
            children = list(die.iter_children())
            # Of a callee, GCC may give only the name.
            if _attribute(die, "declaration") and not (children or _attribute(die, "prototyped")):
                raise _UnclearError
            is_variadic = any(each.tag == "DW_TAG_unspecified_parameters" for each in children)
            parameters = [
                _passed(_referred(each, "type")) or WORD
                for each in children
                if each.tag == "DW_TAG_formal_parameter"
            ]
            result = _passed(_referred(die, "type"))
            uses_floats = self._is_hard_float and not is_variadic
            arguments, results = by_the_aapcs(result, parameters, uses_floats=uses_floats)
            return Signature(arguments, results, is_variadic, returns, "DWARF")
        return Signature(returns=returns)
