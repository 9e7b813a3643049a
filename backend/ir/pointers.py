"""Where the pointers of one IR function come from, as far as its text says."""

import re
from collections import Counter
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from backend.ir.integers import IrIntegers
from backend.ir.module import Definition
from backend.ir.types import NAME, UNREADABLE, Tokens, unquoted

_HEAD = re.compile(rf"define [^@]*@{NAME}(\(.*)")
_ASSIGNMENT = re.compile(rf"\n *(%{NAME}) = (?:(?:must|no)?tail )?(\w+) (.*)")
CALLEE = re.compile(rf"(?:[^@%(]|\([^()]*\))*(@{NAME})(\(.*)")  # from after the word `call`
_BRANCH = re.compile(r"\blabel %")
_FRESH_RESULT = re.compile(r"[^@%(]*(?:\(\d+\)[^@%(]*)*\bnoalias ")
_NO_OBJECT = ("undef", "poison")


class ObjectKind(Enum):
    VARIABLE = "global variable"
    CONSTANT = "global constant"
    ALLOCA = "alloca"
    FRESH = "noalias argument or result"
    BY_VALUE = "byval argument"
    ARGUMENT = "argument"
    UNKNOWN = "unknown"


class Pointer(NamedTuple):
    """`base + offset`, plus each variable index times its scale."""

    base: str
    offset: int = 0
    indices: frozenset[tuple[str, int]] = frozenset()
    is_exact: bool = True  # whether the indices cannot wrap round


class _Step(NamedTuple):
    """How a pointer is made of others."""

    sources: tuple[str, ...] = ()
    offset: int | None = None  # from its only source, if that can be told
    indices: tuple[tuple[str, int], ...] = ()
    is_in_bounds: bool = False


class IrPointers:
    """Values are named `%x` and `@g`, without quotes, and a constant expression by its text."""

    def __init__(self, definition: Definition) -> None:
        self._module, self._text = definition.module, definition.text
        self._assignments = {_name(each[1]): each for each in _ASSIGNMENT.finditer(self._text)}
        branch = _BRANCH.search(self._text)
        self._end_of_entry = branch.start() if branch else len(self._text)
        self._steps: dict[str, _Step] = {}
        self._objects: dict[str, frozenset[str]] = {}
        self._decomposed: dict[tuple[str, bool], Pointer] = {}
        self.integers = IrIntegers(self._assignments)

    @cached_property
    def _arguments(self) -> dict[str, ObjectKind]:
        arguments, unnamed = {}, 0
        with suppress(*UNREADABLE):
            head = _HEAD.search(self._text)
            for words in Tokens(head[1]).read_list() if head else ():
                # Until LLVM 10, an argument's number was left out.
                name = words[-1] if len(words) > 1 and words[-1][0] == "%" else f"%{unnamed}"
                unnamed += name[1:].isdigit()
                origin = ObjectKind.FRESH if "noalias" in words else ObjectKind.ARGUMENT
                arguments[_name(name)] = ObjectKind.BY_VALUE if "byval" in words else origin
        return arguments

    def origin(self, value: str) -> ObjectKind:
        if value in self._module.variables:
            return ObjectKind.CONSTANT if self._module.variables[value] else ObjectKind.VARIABLE
        if not (assignment := self._assignments.get(value)):
            return self._arguments.get(value, ObjectKind.UNKNOWN)
        if assignment[2] in ("call", "invoke"):
            callee = CALLEE.match(assignment[3])
            declared = self._module.heads.get(_name(callee[1]), ("",))[0] if callee else ""
            if _FRESH_RESULT.match(assignment[3]) or _FRESH_RESULT.match(declared):
                return ObjectKind.FRESH
        return ObjectKind.ALLOCA if assignment[2] == "alloca" else ObjectKind.UNKNOWN

    def comes_from_outside(self, value: str) -> bool:
        """Whether it can point only at what has escaped: it is loaded, returned or given."""
        if assignment := self._assignments.get(value):
            return assignment[2] in ("load", "call", "invoke", "inttoptr")
        return value in self._arguments or value in self._module.variables

    def is_fixed(self, value: str) -> bool:
        """Whether it has one value throughout a call of the function."""
        if assignment := self._assignments.get(value):
            return assignment.start() < self._end_of_entry
        return value[0] == "@" or value in self._arguments

    def objects(self, value: str) -> frozenset[str]:
        """The values, not themselves made of other pointers, that it may be based on."""
        if value not in self._objects:
            seen, pending = {value}, [value]
            while pending:
                fresh = set(self._step(pending.pop()).sources) - seen
                seen |= fresh
                pending += fresh
            seen.difference_update(_NO_OBJECT, () if self._module.null_is_valid else ("null",))
            roots = frozenset(each for each in seen if not self._step(each).sources)
            self._objects[value] = roots or frozenset((value,))
        return self._objects[value]

    def decomposed(self, value: str, *, keeps_exact: bool = False) -> Pointer:
        if (key := (value, keeps_exact)) not in self._decomposed:
            self._decomposed[key] = self._decompose(value, keeps_exact=keeps_exact)
        return self._decomposed[key]

    def _decompose(self, value: str, *, keeps_exact: bool) -> Pointer:
        offset, indices, seen, is_exact = 0, Counter[str](), set(), True
        while (step := self._step(value)).offset is not None and value not in seen:
            seen.add(value)  # unreachable code may define a value by itself
            value, offset = step.sources[0], offset + step.offset
            for index, size in step.indices:
                linear = self.integers.linear(index, is_exact=keeps_exact)
                offset += linear.offset * size
                is_exact = is_exact and linear.is_exact and step.is_in_bounds
                for name, scale in linear.scales:
                    indices[name] += scale * size
        return Pointer(value, offset, frozenset(e for e in indices.items() if e[1]), is_exact)

    def size_of(self, value: str) -> int | None:
        """Of an `alloca` of one thing."""
        assignment = self._assignments.get(value)
        if assignment and assignment[2] == "alloca":
            with suppress(*UNREADABLE):
                allocated, *rest = Tokens(f"({assignment[3]})").read_list()
                if all(each[0] in ("align", "!") for each in rest):
                    return Tokens(" ".join(allocated), self._module.layout).read_type().size
        return None

    def depth(self, value: str) -> int:
        """How far at least it points into its object, by `inbounds` steps of a constant size."""
        deepest = offset = 0
        seen = set()
        while (step := self._step(value)).is_in_bounds and not step.indices and value not in seen:
            seen.add(value)
            value, offset = step.sources[0], offset + (step.offset or 0)
            deepest = max(deepest, offset)
        return deepest

    def _step(self, value: str) -> _Step:
        if value not in self._steps:
            step = _Step()
            with suppress(*UNREADABLE):
                if assignment := self._assignments.get(value):
                    step = self._read_step(assignment[2], f"({assignment[3]})")
                elif value[0] not in "%@":
                    opcode, _, rest = value.partition(" ")
                    step = self._read_step(opcode, rest[rest.index("(") :])
            self._steps[value] = step
        return self._steps[value]

    def _read_step(self, opcode: str, text: str) -> _Step:
        if opcode not in ("getelementptr", "bitcast", "select", "phi", "call"):
            return _Step()
        operands = [each for each in Tokens(text).read_list() if each[0] != "!"]
        if opcode == "getelementptr":
            return self._element(operands)
        if opcode == "bitcast":
            return _Step((value_in(operands[0][: operands[0].index("to")]),), 0)
        if opcode == "select":
            return _Step((value_in(operands[1]), value_in(operands[2])))
        if opcode == "phi":
            return _Step(tuple(value_in(Tokens(each[-1]).read_list()[0]) for each in operands))
        if any(word.startswith("@llvm.threadlocal.address") for word in operands[0]):
            arguments = next(word for word in reversed(operands[0]) if word[0] == "(")
            return _Step((value_in(Tokens(arguments).read_list()[0]),), 0)
        return _Step()

    def _element(self, operands: list[list[str]]) -> _Step:
        sources = (value_in(operands[1]),)
        offset, indices = 0, []
        try:
            tokens = Tokens(" ".join(operands[0]), self._module.layout)
            indexed = tokens.read_indexed_type()
            for kind, index in (each[-2:] for each in operands[2:]):
                if index[0] == "%" and kind != "i32":
                    return _Step(sources)
                distance, indexed = indexed.member(0 if index[0] == "%" else int(index))
                offset += distance
                if index[0] == "%":
                    indices.append((_name(index), indexed.size))
        except UNREADABLE:
            return _Step(sources)
        return _Step(sources, offset, tuple(indices), "inbounds" in operands[0])


def _name(token: str) -> str:
    return token[0] + unquoted(token[1:])


def value_in(words: list[str]) -> str:
    """The value in an operand such as `ptr %p` or `i8* bitcast (i32* @g to i8*)`."""
    last = words[-1]
    if last[0] in "%@":
        return _name(last)
    if last[0] == "(" and "getelementptr" in words:
        return "getelementptr " + last
    return " ".join(words[-2:]) if last[0] == "(" else last
