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
_DEBUG = re.compile(r"^  # DEBUG.*\n", re.M)


class Source(NamedTuple):
    scalars: frozenset[str]  # the expressions that are loaded or stored as one value
    addressed: frozenset[str]  # the variables whose address is taken, up to any dot in the name


def functions_in(stream: BinaryIO) -> Iterator[tuple[str, Source]]:
    for name, section in titled_sections(stream):
        text = _DEBUG.sub("", section.decode("utf-8", "surrogateescape"))
        scalars = frozenset(loaded or stored for loaded, stored in _SCALAR.findall(text))
        yield name, Source(scalars, frozenset(_ADDRESS.findall(text)))
