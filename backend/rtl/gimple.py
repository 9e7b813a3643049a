"""What RTL's accesses leave unsaid of the source, from the GIMPLE that they were made of.

Both dumps spell an expression such as `file_3->position` alike. Each declared name in them ends in
a number of its own, as in `countD.1234`, and points-to sets list those numbers.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from backend.analysis.rtl_aliasing import ESCAPED, GLOBAL, PointsTo
from backend.rtl.dumps import titled_sections

_SSA_NAME = r"[\w.$]*_\d+(?:\(D\))?"
_ANONYMOUS = re.compile(r"(?<![\w.$])_\d+\b")
_UID = r"D\.(?:\d+ptD\.)?(\d+)"  # the last is the one that points-to sets have
_ANNOTATION = re.compile(r"(?<=[\w$])D\.\d+(?:ptD\.\d+)?\b| clique \d+ base \d+")
_VALUE = rf"{_SSA_NAME}|-?\d[\w.+-]*|&[^\n;]+"  # a bare name may be that of a struct
_LOAD = re.compile(rf"^  {_SSA_NAME} =(?:\{{v\}})? ([\w$*][^\n;=]*);$", re.M)
_STORE = re.compile(rf"^  ([\w$*][^\n;=]*?) =(?:\{{v\}})? (?:{_VALUE});$", re.M)
_ADDRESS = re.compile(rf"&(?:MEM[^&\n]*&)?[\w.$]*?{_UID}")
# A variable or a parameter that is a struct or a union, or points to one.
_DECLARATION = re.compile(r"\b(?:struct|union)\b[^\n;()]*? ([\w.$]+)(?:\[\w*\])*(?=[;,)])")
_FIELD = re.compile(
    r"(?:(?P<pointer>(?P<name>[\w.$]*)_\d+)(?:\(D\))?->|MEM\[\((?:const )?struct [^][{]*\]\.)"
    r"(?:_vptr\.)?[A-Za-z_][\w$]*(?:\[[^][]*\])*"
)
_DEBUG = re.compile(r"^  # DEBUG.*\n", re.M)
_LOCAL = re.compile(rf"^  (?!static |extern )[^\n=]*{_UID}(?:\[\w*\])*;$", re.M)
_AGGREGATE = re.compile(r"\b(?:struct|union)\b")
_PARAMETER = re.compile(rf"{_UID}(?=,|\)$)")
_POINTER = re.compile(
    rf"^  # PT = (.*)\n(?:  # (?:ALIGN|USE|CLB) .*\n)*  (?:[^\n=]* )?({_SSA_NAME}) =", re.M
)
_SET = re.compile(
    r"(?P<wide>(?:(?:nonlocal|escaped|null|const-pool) )*)"
    r"(?:\{(?P<objects>(?: D\.\d+)*) \}(?: \((?P<marks>[a-z, ]*)\))?)?\s*"
)
_WITHOUT_ESCAPED = re.compile(r"\{((?: D\.\d+)+) \}(?! \([^)]*escaped)")
_OF_A_VTABLE = re.compile(rf"^  ({_SSA_NAME}) = .*[.>]_vptr\.\w+;$", re.M)
_PARTITION = re.compile(rb"^Partition \d+: .*\n(\t.*\t.*)", re.M)
_INTO_MEM = r"MEM(?: <.*?>)? ?\[\(.*?[*&][\w {}-]*\)"
_THROUGH = re.compile(rf"(?:\(?\*|{_INTO_MEM})({_SSA_NAME})(?![\w.$])|({_SSA_NAME})->")
_VARIABLE = re.compile(rf"(?:{_INTO_MEM}&)?([\w.$]*?){_UID}(?![\w$])")
_RETURNS_AN_AGGREGATE = re.compile(r"^(?:\w+ )*?(?:struct|union) \S+ [\w$][^\n]*\n\{", re.M)
_INDIRECT_CALL = re.compile(rf"^  (?:[^\n=]* = )?{_SSA_NAME} \((.+)\);", re.M)
_ANY_LOCAL = "local"


@lru_cache(maxsize=1 << 12)
def plain(text: str) -> str:
    """As the source has it."""
    return _ANNOTATION.sub("", text)


@lru_cache(maxsize=1 << 12)
def variable_in(expression: str) -> tuple[str, str]:
    """The name and the number of what it is a part of; empty if it is reached through a pointer."""
    found = None if _THROUGH.match(expression) else _VARIABLE.match(expression)
    return (found[1], found[2]) if found else ("", "")


class GimpleFacts(NamedTuple):
    scalars: frozenset[str]  # the expressions that are loaded or stored as one value
    # The names that are declared with a struct, which is never `may_alias`.
    of_structs: frozenset[str]
    pointers: Mapping[str, str]  # the points-to set of each name of SSA form, as it is printed
    homes: Mapping[str, str]  # of each local variable
    shared: frozenset[str]  # the homes that several variables take turns in
    addressed: frozenset[str]  # the homes whose address is taken
    unescaped: frozenset[str]  # those of them that no other function can reach
    without_structs: frozenset[str]  # the local variables that are scalars, or arrays of them
    vtables: frozenset[str]  # the names of SSA form that point to one
    is_c: bool  # and not C++
    returns_an_aggregate: bool
    passes_an_aggregate: bool  # by value, in an indirect call
    scalar_sets: frozenset[int] = frozenset()  # alias sets that are surely no union's
    has_strict_aliasing: bool = False

    def is_field(self, expression: str) -> bool:
        """Whether it is plainly a member of a struct, with no union on the way to it."""
        if not (found := _FIELD.fullmatch(expression)):
            return False
        return not found["pointer"] or not self.of_structs.isdisjoint(found.groups())

    def is_in_a_vtable(self, expression: str) -> bool:
        pointer = _THROUGH.match(expression) if self.vtables else None
        return pointer is not None and pointer[1] in self.vtables

    def reach_of(self, expression: str) -> PointsTo | None:
        """The objects that it may lie in. None if that may be any."""
        if pointer := _THROUGH.match(expression):
            name = pointer[1] or pointer[2]
            if self.shared and name not in self.pointers and _ANONYMOUS.fullmatch(name):
                return PointsTo(self.shared, "", ESCAPED)  # `expand` has made it up for them
            return self._parsed(self.pointers.get(name, "anything"))
        name, uid = variable_in(expression)
        if home := self.homes.get(uid):
            has_escaped = home in self.addressed and home not in self.unescaped
            return PointsTo(frozenset([home]), "", ESCAPED if has_escaped else "")
        # One global may be declared twice.
        return PointsTo(frozenset([uid, name or uid]), "", GLOBAL + ESCAPED) if uid else None

    def _parsed(self, text: str) -> PointsTo | None:
        if not (found := _SET.fullmatch(text)):
            return None
        wide, marks = found["wide"], found["marks"] or ""
        objects = frozenset(self.homes.get(e, e) for e in _uids_in(found["objects"] or ""))
        all_of = GLOBAL + ESCAPED if "escaped" in wide else GLOBAL if "nonlocal" in wide else ""
        some_of = (GLOBAL if "nonlocal" in marks else "") + (ESCAPED if "escaped" in marks else "")
        return PointsTo(objects, all_of, some_of) if objects or all_of else None


def _uids_in(text: str) -> list[str]:
    return re.findall(_UID, text)


def _of_structs(declarations: str) -> frozenset[str]:
    declared = [
        (e[1], "union" in e[0] or "ref-all" in e[0]) for e in _DECLARATION.finditer(declarations)
    ]
    return frozenset(dict(declared)) - {name for name, may_pun in declared if may_pun}


def _homes(declarations: str, partitions: list[list[str]] | None) -> dict[str, str]:
    heading, _, body = declarations.partition("\n{\n")
    homes = {uid: uid for uid in _PARAMETER.findall(heading.rpartition("\n")[2])}
    homes |= {uid: _ANY_LOCAL if partitions is None else uid for uid in _LOCAL.findall(body)}
    return homes | {uid: each[0] for each in partitions or () for uid in each}


def _facts(text: str, partitions: list[list[str]] | None, *, is_c: bool) -> GimpleFacts:
    declarations, _, body = text.partition("\n  <bb ")
    homes, statements = _homes(declarations, partitions), _ANNOTATION.sub("", body)

    def homes_in(uids: list[str]) -> frozenset[str]:
        return frozenset(homes[each] for each in uids if each in homes)

    unescaped = _uids_in("".join(_WITHOUT_ESCAPED.findall(text)))
    shared = homes_in([uid for each in partitions or () for uid in each])
    pointers = dict.fromkeys(_ANONYMOUS.findall(text), "anything") if partitions else {}
    # Arrays of variable length take each other's place, and no dump says which.
    if "__builtin_stack_restore" not in text:
        pointers |= {name: points_to for points_to, name in _POINTER.findall(text)}
    arguments = (one for each in _INDIRECT_CALL.findall(statements) for one in each.split(", "))
    return GimpleFacts(
        frozenset([*_LOAD.findall(statements), *_STORE.findall(statements)]),
        _of_structs(_ANNOTATION.sub("", declarations)),
        pointers,
        homes,
        shared,
        homes_in(_ADDRESS.findall(text)) | shared | {_ANY_LOCAL},
        homes_in(unescaped) - shared - {_ANY_LOCAL},
        frozenset(
            each[1] for each in _LOCAL.finditer(declarations) if not _AGGREGATE.search(each[0])
        ),
        frozenset(_OF_A_VTABLE.findall(statements) if "_vptr." in statements else ()),
        is_c,
        bool(_RETURNS_AN_AGGREGATE.search(declarations)),
        not all(re.fullmatch(_VALUE, each) for each in arguments),
    )


def partitions_in(stream: BinaryIO) -> Iterator[tuple[str, list[list[str]]]]:
    """From the dump of `expand`: the variables of each function that are given one place."""
    for name, section in titled_sections(stream):
        yield name, [_uids_in(each.decode("latin-1")) for each in _PARTITION.findall(section)]


def functions_in(
    stream: BinaryIO, partitions: Mapping[str, list[list[str]]], *, is_c: bool
) -> Iterator[tuple[str, GimpleFacts]]:
    for name, section in titled_sections(stream):
        text = _DEBUG.sub("", section.decode("utf-8", "surrogateescape"))
        yield name, _facts(text, partitions.get(name), is_c=is_c)
