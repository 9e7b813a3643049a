"""The tokens and types of LLVM IR, and how ARM lays those types out in memory."""

import re
from typing import NamedTuple

NAME = r'(?:"[^"]*"|[-\w.$]+)'  # what follows `@` or `%`
UNREADABLE = (ValueError, LookupError, OverflowError, RecursionError)  # what `Tokens` may raise

_TOKEN = re.compile(rf'[@%]{NAME}|c?"[^"]*"|[-+\w.]+|\S')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_SIZES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "half": 2, "bfloat": 2, "float": 4, "double": 8}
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
    kind: str  # `integer`, `ptr`, `array`, `vector`, `struct`, or the name of a floating-point type
    size: int  # in bytes, with padding
    alignment: int
    members: tuple[tuple[int, "Type"], ...] = ()  # offsets and types; an array lists only its first
    length: int = 0  # in members

    def member(self, index: int) -> tuple[int, "Type"]:
        if self.kind == "struct":
            return self.members[index]
        element = self.members[0][1]
        return index * element.size, element


POINTER = Type("ptr", 4, 4)


class Layout:
    """A module's named types, and what its `target datalayout` says of alignment."""

    def __init__(self, data_layout: str = "", definitions: dict[str, str] | None = None) -> None:
        is_apcs, is_watchos = "f64:32" in data_layout, "S128" in data_layout
        self.scalar_alignment = 4 if is_apcs else 8  # at most
        self.vector_alignment = 16 if is_watchos else self.scalar_alignment
        self._definitions = definitions or {}
        self._types: dict[str, Type] = {}

    def named(self, name: str) -> Type:
        if name not in self._types:
            self._types[name] = Tokens(self._definitions[name], self).read_type()
        return self._types[name]


class Tokens:
    """A cursor over IR text."""

    def __init__(self, text: str, layout: Layout | None = None) -> None:
        self._layout = layout or Layout()
        self._tokens: list[str] = _TOKEN.findall(text)
        self._at = 0

    def peek(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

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

    def read_list(self) -> list[list[str]]:
        """The items between two brackets, each as words. A bracketed group is one word."""
        closing = _CLOSING[self.take()]
        items: list[list[str]] = [[]]
        while not self.accept(closing):
            if self.accept(","):
                items.append([])
            else:
                start = self._at
                self.skip_group()
                items[-1].append(" ".join(self._tokens[start : self._at]))
        return items

    def read_indexed_type(self) -> Type:
        """What the first index of a `getelementptr` selects from: an array of the stated type."""
        while self.accept("inbounds", "nuw", "nusw", "("):
            if self.accept("inrange"):
                self.skip_group()
        return Type("array", 0, 1, ((0, self.read_type()),))

    def read_type(self) -> Type:
        if self._accept_typed_pointer():
            return POINTER
        word = self.take()
        if word == "ptr":
            return POINTER
        if word[0] == "%":
            return self._layout.named(word)
        if size := _SIZES.get(word):
            kind = "integer" if word[0] == "i" else word
            return Type(kind, size, min(size, self._layout.scalar_alignment))
        if word == "{" or (word == "<" and self.accept("{")):
            return self._struct(is_packed=word == "<")
        if word not in ("[", "<"):
            raise ValueError(word)
        length = int(self.take())
        self.expect("x")
        element = self.read_type()
        self.expect(_CLOSING[word])
        size = length * element.size
        if word == "[":
            return Type("array", size, element.alignment, ((0, element),), length)
        size = 1 << (size - 1).bit_length()
        return Type(
            "vector", size, min(size, self._layout.vector_alignment), ((0, element),), length
        )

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
        members: list[tuple[int, Type]] = []
        size, alignment = 0, 1
        while not self.accept("}"):
            member = self.read_type()
            self.accept(",")
            if not is_packed:
                size += -size % member.alignment
                alignment = max(alignment, member.alignment)
            members.append((size, member))
            size += member.size
        if is_packed:
            self.expect(">")
        return Type("struct", size + -size % alignment, alignment, tuple(members), len(members))
