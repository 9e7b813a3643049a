"""The tokens and types of LLVM IR, and how ARM lays those types out in memory."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backend.memo import cached_method

NAME = r'(?:"[^"]*"|[-\w.$]+)'  # what follows `@` or `%`
UNREADABLE = (ValueError, LookupError, OverflowError, RecursionError)  # what `Tokens` may raise

_TOKEN = re.compile(rf'[@%]{NAME}|c?"[^"]*"|[-+\w.]+|\S')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_FLOAT_WIDTHS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "fp128": 128}
_WITHOUT_VALUES = ("void", "label", "metadata", "token")
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}


def unescaped(text: str) -> bytes:
    """The bytes of a string that stood between quotes."""
    return _ESCAPE.sub(
        lambda at: b"\\" if at[1] == b"\\" else bytes.fromhex(at[1].decode()),
        text.encode(errors="surrogateescape"),
    )


def unquoted(name: str) -> str:
    return unescaped(name[1:-1]).decode(errors="surrogateescape") if name[:1] == '"' else name


class Type(NamedTuple):
    kind: str  # `integer`, `array`, `vector`, `struct`, or else the type's own name
    size: int  # in bytes, with padding
    alignment: int
    members: tuple[tuple[int, "Type"], ...] = ()  # offsets and types; an array lists only its first
    length: int = 0  # in members
    width: int = 0  # in bits, of a scalar

    @property
    def is_float(self) -> bool:
        return self.kind in _FLOAT_WIDTHS

    @property
    def element(self) -> "Type":
        """Of a vector. Any other type is its own."""
        return self.members[0][1] if self.kind == "vector" else self

    def scalars(self, offset: int = 0) -> Iterator[tuple[int, "Type"]]:
        """All that it is made of, with their offsets."""
        if self.width:
            yield offset, self
        for index in range(self.length):
            distance, member = self.member(index)
            yield from member.scalars(offset + distance)

    def with_element(self, element: "Type") -> "Type":
        return vector_of(element, self.length) if self.kind == "vector" else element

    def member(self, index: int) -> tuple[int, "Type"]:
        if self.kind == "struct":
            return self.members[index]
        element = self.members[0][1]
        return index * element.size, element


POINTER = Type("ptr", 4, 4, width=32)
VOID = Type("void", 0, 1)


def integer(width: int, most_aligned: int = 8) -> Type:
    size = (width + 7) // 8
    alignment = min(1 << (size - 1).bit_length(), most_aligned)
    return Type("integer", size + -size % alignment, alignment, width=width)


def vector_of(element: Type, length: int, most_aligned: int = 8) -> Type:
    size = 1 << ((length * element.width + 7) // 8 - 1).bit_length()
    return Type("vector", size, min(size, most_aligned), ((0, element),), length)


def struct_of(types: Iterable[Type], *, is_packed: bool = False) -> Type:
    members: list[tuple[int, Type]] = []
    size, alignment = 0, 1
    for member in types:
        if not is_packed:
            size += -size % member.alignment
            alignment = max(alignment, member.alignment)
        members.append((size, member))
        size += member.size
    return Type("struct", size + -size % alignment, alignment, tuple(members), len(members))


class DataLayout:
    """A module's named types, and what its `target datalayout` says of alignment."""

    def __init__(self, data_layout: str = "", definitions: dict[str, str] | None = None) -> None:
        is_apcs, is_watchos = "f64:32" in data_layout, "S128" in data_layout
        self.scalar_alignment = 4 if is_apcs else 8  # at most
        self.vector_alignment = 16 if is_watchos else self.scalar_alignment
        self._definitions = definitions or {}

    @cached_method
    def named(self, name: str) -> Type:
        """A type that is written as one word."""
        if name[0] == "%":
            return Tokens(self._definitions[name], self).read_type()
        if name == "ptr":
            return POINTER
        if name in _WITHOUT_VALUES or name == "opaque":
            return Type(name, 0, 1)
        if width := _FLOAT_WIDTHS.get(name):
            return integer(width, self.scalar_alignment)._replace(kind=name)
        if name[0] != "i" or not name[1:].isdigit() or not int(name[1:]):
            raise ValueError(name)
        return integer(int(name[1:]), self.scalar_alignment)


class Tokens:
    """A cursor over IR text."""

    def __init__(self, text: str, layout: DataLayout | None = None) -> None:
        self._layout = layout or DataLayout()
        self._tokens: list[str] = _TOKEN.findall(text)
        self._at = 0

    def __contains__(self, token: str) -> bool:
        return token in self._tokens

    def peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else ""

    def take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, *choices: str) -> bool:
        return self.peek() in choices and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ValueError(token)

    def skip_group(self) -> None:
        """Skip one token and, if it is a bracket, all up to the one that closes it."""
        if closing := _CLOSING.get(self.take()):
            while not self.accept(closing):
                self.skip_group()

    def read_group(self) -> str:
        """What `skip_group` skips."""
        start = self._at
        self.skip_group()
        return " ".join(self._tokens[start : self._at])

    def read_type(self) -> Type:
        if self._accept_typed_pointer():
            return POINTER
        word = self.take()
        if word == "{" or (word == "<" and self.accept("{")):
            return self._struct(is_packed=word == "<")
        if word not in ("[", "<"):
            return self._layout.named(word)
        length = int(self.take())
        self.expect("x")
        element = self.read_type()
        self.expect(_CLOSING[word])
        if word == "[":
            return Type("array", length * element.size, element.alignment, ((0, element),), length)
        return vector_of(element, length, self._layout.vector_alignment)

    def _accept_typed_pointer(self) -> bool:
        """Until LLVM 15, a pointer's type named what it points to: `i8*`, `void (i32)*`."""
        start = self._at
        self.skip_group()
        while self.peek() in ("*", "("):
            self.skip_group()
        if self._tokens[self._at - 1] != "*":
            self._at = start
        return self._at != start

    def _struct(self, *, is_packed: bool) -> Type:
        members = []
        while not self.accept("}"):
            members.append(self.read_type())
            self.accept(",")
        if is_packed:
            self.expect(">")
        return struct_of(members, is_packed=is_packed)
