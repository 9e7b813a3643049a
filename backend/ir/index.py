"""The instructions of one IR function, by the values that they define and use.

A question of aliasing concerns few instructions, so each is read only when it is asked for.
"""

import re
from collections import defaultdict
from functools import cached_property

from backend.ir.model import Attributes, Instruction, Special, Value
from backend.ir.module import Definition
from backend.ir.reader import Reader, outline
from backend.ir.types import NAME, UNREADABLE
from backend.ir.values import ValueReader, name_of
from backend.memo import cached_method

_LOCAL_NAME = re.compile(f"%{NAME}")
_UNREAD = Instruction("unread")


class ValueIndex:
    """It names values `%x` and `@g`, integers in decimal, and other constants by their form."""

    def __init__(self, definition: Definition) -> None:
        self.module, self._reader = definition.module, Reader(definition)
        self._head, blocks = outline(definition.text)
        self._lines = [line for _, lines in blocks for line in lines]
        self._definitions = _by_result(self._lines)
        self.in_the_entry = _by_result(blocks[0][1] if blocks else []).keys()
        self._expressions: dict[str, Instruction] = {}  # by name

    @cached_property
    def arguments(self) -> dict[str, Attributes]:
        try:
            _, prototype = Reader(self._reader.definition).own_head(self._head)
        except UNREADABLE:
            return {}
        return {each.name: each.attributes for each in prototype.parameters}

    def name(self, value: Value) -> str:
        content = value.content
        if isinstance(content, Instruction):
            self._expressions[repr(content)] = content
        if value.number is not None:
            return "null" if value.type.kind == "ptr" else str(value.signed_number)
        return content.value if isinstance(content, Special) else value.name or repr(content)

    def name_in(self, operand: str) -> str:
        """Of one that is given as text, with its type. Empty if that cannot be read."""
        try:
            return self.name(ValueReader(operand, self.module.layout).read_operand())
        except UNREADABLE:
            return ""

    def definition(self, name: str) -> Instruction | None:
        """None for an argument, a symbol or a plain constant."""
        line = self._definitions.get(name)
        return self._read(line) if line else self._expressions.get(name)

    def users(self, name: str) -> list[Instruction]:
        return [self._read(line) for line in self._mentions.get(name, ())]

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for line in self._lines:
            for name in _LOCAL_NAME.findall(line, 1):  # which passes over that of its result
                found[name_of(name)].append(line)
        return found

    @cached_method
    def _read(self, line: str) -> Instruction:
        try:
            made = self._reader.instruction(line)
        except UNREADABLE:
            made = _UNREAD
        # Out of order, we cannot count which number a result without a name has.
        return _UNREAD if made.name and line[0] != "%" else made


def _by_result(lines: list[str]) -> dict[str, str]:
    return {name_of(found[0]): line for line in lines if (found := _LOCAL_NAME.match(line))}
