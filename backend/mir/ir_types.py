"""The tokens and types of LLVM IR, and how ARM lays those types out in memory."""

import re
from typing import NamedTuple

NAME = r'(?:"[^"]*"|[-\w.$]+)'  # what follows `@` or `%`

_TOKEN = re.compile(rf'[@%]{NAME}|c"[^"]*"|[-+\w.]+|\S')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_FLOAT_SIZES = {"half": 2, "bfloat": 2, "float": 4, "double": 8}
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


class Tokens:
    """A cursor over IR text. What it cannot read raises ValueError or IndexError."""

    def __init__(self, text: str) -> None:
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

    def read_type(self) -> Type:
        if self._accept_typed_pointer():
            return POINTER
        word = self.take()
        if word == "ptr":
            return POINTER
        if word in _FLOAT_SIZES:
            return Type(word, _FLOAT_SIZES[word], _FLOAT_SIZES[word])
        if word in ("i8", "i16", "i32", "i64", "i128"):
            size = int(word[1:]) // 8
            return Type("integer", size, min(size, 8))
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
        return Type("vector", size, min(size, 8), ((0, element),), length)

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
