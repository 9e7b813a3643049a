"""Whether the address of a local object can become known outside the function that made it."""

import re
from collections import defaultdict

from backend.ir.module import Definition
from backend.ir.pointers import CALLEE
from backend.ir.types import NAME, UNREADABLE, Tokens, unquoted

_INSTRUCTION = re.compile(rf"\n +(?:(%{NAME}) = )?(?:(?:must|no)?tail )?([#\w]+)[ (](.*)")
_LOCAL_NAME = re.compile(rf"%{NAME}")
_DERIVING = ("getelementptr", "bitcast", "phi", "select")
_HARMLESS = ("load", "icmp", "define", "ret")
_KEEPS_NO_COPY = re.compile(r"\bnocapture\b|\bcaptures ?\( ?(?:none|address(?:_is_null)?) ?\)")


class Captures:
    """Values are named as in the IR's text. Any use that we do not know is a capture."""

    def __init__(self, definition: Definition) -> None:
        self._heads = definition.module.heads
        self._uses: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        self._escapes: dict[str, bool] = {}
        for result, opcode, rest in _INSTRUCTION.findall(definition.text):
            for name in set(_LOCAL_NAME.findall(rest)):
                self._uses["%" + unquoted(name[1:])].append((result, opcode, rest))

    def escapes(self, value: str) -> bool:
        if value not in self._escapes:
            self._escapes[value] = self._follow(value)
        return self._escapes[value]

    def _follow(self, value: str) -> bool:
        derived = [value]
        seen = {value}
        for pointer in derived:
            for result, opcode, rest in self._uses[pointer]:
                if opcode in _DERIVING and result:
                    name = "%" + unquoted(result[1:])
                    if name not in seen:
                        derived.append(name)
                    seen.add(name)
                elif not self._is_harmless(pointer, opcode, rest):
                    return True
        return False

    def _is_harmless(self, pointer: str, opcode: str, rest: str) -> bool:
        if opcode in _HARMLESS or opcode.startswith("#dbg_"):
            return True
        try:
            if opcode == "store":
                return not _names(Tokens(f"({rest})").read_list()[0], pointer)
            call = CALLEE.match(rest) if opcode == "call" else None
            if not call or "[" in call[2].rpartition(")")[2]:  # which is an operand bundle
                return False
            callee = "@" + unquoted(call[1][1:])
            if callee.startswith(("@llvm.lifetime.", "@llvm.dbg.")):
                return True
            parameters = Tokens(self._heads[callee][1]).read_list()
            return all(
                _KEEPS_NO_COPY.search(" ".join(parameters[index]))
                for index, words in enumerate(Tokens(call[2]).read_list())
                if _names(words, pointer)
            )
        except (*UNREADABLE, KeyError, IndexError):
            return False


def _names(words: list[str], pointer: str) -> bool:
    return any("%" + unquoted(each[1:]) == pointer for each in _LOCAL_NAME.findall(" ".join(words)))
