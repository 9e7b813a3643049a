"""Where the pointers of one IR function come from."""

from collections import Counter
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from typing import NamedTuple

from backend.ir.captures import escapes
from backend.ir.index import ValueIndex
from backend.ir.integers import IrIntegers
from backend.ir.module import Definition
from backend.ir.types import POINTER, UNREADABLE
from backend.ir.values import steps_of
from backend.memo import cached_method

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
    never_wraps: bool = False  # so that it only goes up


class IrPointers:
    """Values go by their names in `index`."""

    def __init__(self, definition: Definition) -> None:
        self.index, self._module = ValueIndex(definition), definition.module
        self.integers = IrIntegers(self.index)
        self.escapes = cache(partial(escapes, self.index))

    def origin(self, value: str) -> ObjectKind:
        if value in self._module.variables:
            return ObjectKind.CONSTANT if self._module.variables[value] else ObjectKind.VARIABLE
        if made := self.index.definition(value):
            if made.signature and "noalias" in made.signature.result.attributes:
                return ObjectKind.FRESH
            return ObjectKind.ALLOCA if made.opcode == "alloca" else ObjectKind.UNKNOWN
        if (attributes := self.index.arguments.get(value)) is None:
            return ObjectKind.UNKNOWN
        if "byval" in attributes:
            return ObjectKind.BY_VALUE
        return ObjectKind.FRESH if "noalias" in attributes else ObjectKind.ARGUMENT

    def comes_from_outside(self, value: str) -> bool:
        """Whether it can point only at what has escaped: it is loaded, returned or given."""
        if made := self.index.definition(value):
            return made.opcode in ("load", "call", "invoke", "inttoptr")
        return value in self.index.arguments or value in self._module.variables

    def is_fixed(self, value: str) -> bool:
        """Whether it has one value throughout a call of the function."""
        return value[0] == "@" or value in self.index.in_the_entry or value in self.index.arguments

    @cached_method
    def objects(self, value: str) -> frozenset[str]:
        """The values, not themselves made of other pointers, that it may be based on."""
        seen, pending = {value}, [value]
        while pending:
            fresh = set(self._step(pending.pop()).sources) - seen
            seen |= fresh
            pending += fresh
        seen.difference_update(_NO_OBJECT, () if self._module.null_is_valid else ("null",))
        roots = frozenset(each for each in seen if not self._step(each).sources)
        return roots or frozenset((value,))

    @cached_method
    def decomposed(self, value: str, *, keeps_exact: bool = False) -> Pointer:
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
        made = self.index.definition(value)
        return made.subject.size if made and made.opcode == "alloca" and not made.operands else None

    def depth(self, value: str) -> int:
        """How far at least it points into its object, by `inbounds` steps of a constant size."""
        deepest = offset = 0
        seen = set()
        while (step := self._step(value)).is_in_bounds and not step.indices and value not in seen:
            seen.add(value)
            value, offset = step.sources[0], offset + (step.offset or 0)
            deepest = max(deepest, offset)
        return deepest

    def floor(self, value: str) -> tuple[str, int]:
        """A pointer from which its steps only go up, and how far they go at least."""
        rise, seen = 0, set()
        while (step := self._step(value)).never_wraps and value not in seen:
            seen.add(value)
            value, rise = step.sources[0], rise + (step.offset or 0) % 2**32
        return value, rise

    @cached_method
    def _step(self, value: str) -> _Step:
        made = self.index.definition(value)
        if not made or made.type != POINTER:
            return _Step()
        names = tuple(map(self.index.name, made.operands))
        if made.opcode == "bitcast" or made.callee.startswith("@llvm.threadlocal.address"):
            return _Step(names[:1], 0)
        if made.opcode in ("phi", "select"):
            return _Step(names if made.opcode == "phi" else names[1:])
        if made.opcode != "getelementptr":
            return _Step()
        with suppress(*UNREADABLE):
            offset, scaled = steps_of(made)
            if all(index.type.width == 32 and index.name for index, _ in scaled):
                indices = tuple((index.name, size) for index, size in scaled)
                return _Step(
                    names[:1], offset, indices, "inbounds" in made.flags, "nuw" in made.flags
                )
        return _Step(names[:1])
