"""An input file, cut into functions that are read only when and where they are needed."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir import reader
from backend.mir.model import Function, Module
from backend.mir.parse_body import require_complete
from backend.mir.reader import Document
from backend.mir.target import Target
from ifcvt.inputs.collector import collector_paused
from ifcvt.inputs.files import display_name, read_text

if TYPE_CHECKING:
    from backend.mir.dumps import Listing

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_REACH_OF_RUN_LINES = 1 << 16
_RUN_LINE = re.compile(r"^#\s*RUN:(?:.*\\\n)*.*", re.MULTILINE)


@dataclass(frozen=True)
class Pasted:
    """The unread listing of one function in a dump."""

    name: str
    listing: "Listing"
    file: str
    target: Target


Unread = Document | Pasted


def read(unread: Unread, original: Function | None = None) -> Function:
    """Read the result of a pass, which may refer to blocks that are gone."""
    if isinstance(unread, Document):
        return reader.read_function(unread)
    from backend.mir.dumps import read_listing

    return read_listing(unread.listing, unread.file, unread.target, original)


def read_input(unread: Unread) -> Function:
    function = read(unread)
    require_complete(function)
    return function


def size_of(unread: Unread) -> int:
    return len(unread.text) if isinstance(unread, Document) else 80 * len(unread.listing.lines)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def target_of_flags(flags: str) -> Target:
    """What llc's command-line flags say of the target."""

    def setting(name: str) -> str:
        match = re.search(rf"""(?<!\S)--?{name}[= ]+["']?([^\s"']+)""", flags)
        return match[1] if match else ""

    restricts = bool(re.search(r"-arm-restrict-it(?!=(0|false))", flags))
    return Target(setting("mtriple"), setting("mcpu"), setting("mattr"), restrict_it=restricts)


@dataclass
class Source:
    file: str
    preamble: str
    functions: dict[str, Unread]
    results: dict[str, Unread] = field(default_factory=dict)  # the "after" sides of a dump

    @staticmethod
    def of_text(text: str, file: str, options: Target) -> "Source":
        """`options` overrule the file's first `RUN:` line, which overrules its IR module."""
        text = without_colour(text)  # as copied from a terminal
        is_mir = reader.is_mir(text)
        if is_mir and (at := text.find("RUN:", 0, _REACH_OF_RUN_LINES)) >= 0:
            run_line = _RUN_LINE.search(text, text.rfind("\n", 0, at) + 1, _REACH_OF_RUN_LINES)
            options = target_of_flags(run_line[0]).overridden_by(options) if run_line else options
        if not options.is_arm:
            raise InputError(f"the target is {options.triple}, not 32-bit ARM", file, 1)
        if not is_mir and (source := Source._of_dump(text, file, options)):
            return source
        preamble, documents = reader.split_documents(text, file, options)
        return Source(file, preamble, {each.name: each for each in documents})

    @staticmethod
    def _of_dump(text: str, file: str, target: Target) -> "Source | None":
        from backend.mir.dumps import pair_listings, split_listings

        source = Source(file, "", {})
        for before, after in pair_listings(split_listings(text, file)):
            name = before.name or "f"
            source.functions[name] = Pasted(name, before, file, target)
            if after:
                source.results[name] = Pasted(name, after, file, target)
        return source if source.functions else None

    @staticmethod
    def of_file(path: str, options: Target) -> "Source":
        return Source.of_text(read_text(path), display_name(path), options)

    def named(self, name: str | None) -> list[Unread]:
        """All the functions, or only the one with this name."""
        if name is None:
            return list(self.functions.values())
        if name not in self.functions:
            raise InputError(f"there is no function named {name}", self.file)
        return [self.functions[name]]

    def module(self) -> Module:
        with collector_paused():
            return Module([read_input(each) for each in self.functions.values()], self.preamble)
