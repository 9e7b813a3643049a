"""What RTL's accesses leave unsaid of the source, from the GIMPLE that they were made of.

Both dumps spell an expression such as `file_3->position` alike.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from backend.rtl.dumps import titled_sections

_VALUE = r"[\w.$]*_\d+(?:\(D\))?|-?\d[\w.+-]*"  # a name of SSA form, or a number
_PLACE = r"[^\n;=]*?(?:->|[.*\[])[^\n;=]*?"
_SCALAR = re.compile(
    rf"^  (?:(?:{_VALUE}) =(?:\{{v\}})? ({_PLACE})|({_PLACE}) =(?:\{{v\}})? (?:{_VALUE}));$", re.M
)
_ADDRESS = re.compile(r"&([\w$]+)")
# A variable or a parameter that is a struct or a union, or points to one.
_DECLARATION = re.compile(r"\b(?:struct|union)\b[^\n;()]*? ([\w.$]+)(?:\[\w*\])*(?=[;,)])")
_FIELD = re.compile(
    r"(?:(?P<pointer>(?P<name>[\w.$]*)_\d+)(?:\(D\))?->|MEM\[\((?:const )?struct [^][]*\]\.)"
    r"[A-Za-z_][\w$]*(?:\[[^][]*\])*"
)
_DEBUG = re.compile(r"^  # DEBUG.*\n", re.M)


class GimpleFacts(NamedTuple):
    scalars: frozenset[str]  # the expressions that are loaded or stored as one value
    addressed: frozenset[str]  # the variables whose address is taken, up to any dot in the name
    of_structs: frozenset[str]  # the names that are declared with a struct, and never with a union
    scalar_sets: frozenset[int] = frozenset()  # alias sets that are surely no union's

    def is_field(self, expression: str) -> bool:
        """Whether it is plainly a member of a struct, with no union on the way to it."""
        if not (found := _FIELD.fullmatch(expression)):
            return False
        return not found["pointer"] or not self.of_structs.isdisjoint(found.groups())


def _of_structs(text: str) -> frozenset[str]:
    declared = [(each[1], "union" in each[0]) for each in _DECLARATION.finditer(text)]
    return frozenset(dict(declared)) - {name for name, has_union in declared if has_union}


def functions_in(stream: BinaryIO) -> Iterator[tuple[str, GimpleFacts]]:
    for name, section in titled_sections(stream):
        text = _DEBUG.sub("", section.decode("utf-8", "surrogateescape"))
        scalars = frozenset(loaded or stored for loaded, stored in _SCALAR.findall(text))
        yield name, GimpleFacts(scalars, frozenset(_ADDRESS.findall(text)), _of_structs(text))
