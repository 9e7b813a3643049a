"""Whether the memory operands of one function promise that two accesses do not overlap.

A true answer rests on a rule of LLVM's, by which a program where they overlap has no meaning. A
false one says only that we found no such rule. An instruction may have several memory operands,
or none: two instructions are apart if both have some, and every pair of them is apart.
"""

from collections import ChainMap, Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache

from backend.analysis import rtl_aliasing as rtl
from backend.ir.alias_metadata import Nodes, scopes_are_apart, types_are_apart
from backend.ir.integers import Linear
from backend.ir.module import metadata_in
from backend.ir.pointers import IrPointers, ObjectKind
from backend.mir import header
from backend.mir.instruction import Instruction
from backend.mir.memory_operands import MemoryOperand
from backend.mir.model import Function

_OUTGOING_ARGUMENTS = "stack"
_LOCAL = {
    ObjectKind.ALLOCA,
    ObjectKind.FRESH,
    ObjectKind.BY_VALUE,
}  # no argument can point to these
_IDENTIFIED = _LOCAL | {ObjectKind.VARIABLE, ObjectKind.CONSTANT}
_WHOLE = (ObjectKind.ALLOCA, ObjectKind.VARIABLE)  # each is the start of its object
_pointers_in = lru_cache(maxsize=2)(IrPointers)  # each attempt at a proof asks again


class Aliasing:
    """It reads the frame and the IR only when a question needs them."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._known_origins: dict[str, set[ObjectKind]] = {}
        self._known_types: dict[tuple[str, str], bool] = {}

    def are_apart(self, a: MemoryOperand, b: MemoryOperand) -> bool:
        """True only if no execution of one overlaps any execution of the other."""
        if a.base.startswith(rtl.PREFIX) and b.base.startswith(rtl.PREFIX):
            return rtl.are_apart(a, b)
        return (
            self._types_are_apart(a, b)
            or self._is_out_of_reach(a, b)
            or self._is_out_of_reach(b, a)
            or self._is_untouched_by(a, b)
            or self._is_untouched_by(b, a)
            or self._in_frame_apart(a, b)
            or self._in_frame_apart(b, a)
            or self._objects_are_apart(a, b)
            or self._offsets_are_apart(a, b, in_one_block=False)
            or self._lies_further_in(a, b)
            or self._lies_further_in(b, a)
        )

    def are_apart_in_one_block(self, a: MemoryOperand, b: MemoryOperand) -> bool:
        """As `are_apart`, and also what holds only within one execution of a block."""
        if a.base.startswith(rtl.PREFIX) and b.base.startswith(rtl.PREFIX):
            return rtl.are_apart_in_one_block(a, b)
        return (
            self.are_apart(a, b)
            or self._offsets_are_apart(a, b, in_one_block=True)
            or scopes_are_apart(self._metadata, a.alias_scopes, b.noalias_scopes)
            or scopes_are_apart(self._metadata, b.alias_scopes, a.noalias_scopes)
        )

    def are_promised_apart(self, a: MemoryOperand, b: MemoryOperand) -> bool:
        """Whether an input on which they overlap may break any promise, in one block or not."""
        return (
            self.are_apart(a, b)
            or (bool(a.tbaa and b.tbaa) and types_are_apart(self._metadata, a.tbaa, b.tbaa))
            or bool(a.alias_scopes and b.noalias_scopes)
            or bool(b.alias_scopes and a.noalias_scopes)
        )

    def operands_of(
        self, instruction: Instruction, offset: int, length: int
    ) -> Sequence[MemoryOperand]:
        """Those that may describe the word at this offset in all that the instruction accesses."""
        operands = instruction.memory_operands
        if len(operands) < 2 or length != 4 * len(operands) or any(e.size != 4 for e in operands):
            return operands
        places = {}
        for each in operands:
            distance = self._distance(operands[0], each, in_one_block=True)
            if distance is None or distance.scales:
                return operands
            places[distance.offset + each.offset] = each
        lowest = min(places)
        covers_all = sorted(places) == list(range(lowest, lowest + length, 4))
        return [places[lowest + offset]] if covers_all and offset % 4 == 0 else operands

    def keeps_apart(
        self, first: Sequence[MemoryOperand], second: Sequence[MemoryOperand], *, in_one_block: bool
    ) -> bool:
        """Whether no access that these describe can overlap any that those do."""
        are_apart = self.are_apart_in_one_block if in_one_block else self.are_apart
        pairs = [(a, b) for a in first for b in second]
        return bool(pairs) and all(are_apart(*each) for each in pairs)

    def avoid_the_frame(self, operands: Sequence[MemoryOperand]) -> bool:
        """Whether all that these describe lies in a global, or where an argument points."""
        if operands and all(each.base.startswith(rtl.PREFIX) for each in operands):
            return all(map(rtl.avoids_the_frame, operands))
        origins = {origin for each in operands for origin in self._origins(each)}
        return bool(origins) and origins <= {
            ObjectKind.ARGUMENT,
            ObjectKind.VARIABLE,
            ObjectKind.CONSTANT,
        }

    @staticmethod
    def is_unread_by(stores: Sequence[MemoryOperand], later: Sequence[MemoryOperand]) -> bool:
        """Whether these are apart because they come in this order, with no store between that
        gives the memory of the later ones its type. Only RTL has such a rule."""
        is_of_rtl = all(each.base.startswith(rtl.PREFIX) for each in (*stores, *later))
        pairs = [(a, b) for a in stores for b in later]
        return is_of_rtl and bool(pairs) and all(rtl.is_unread_by(*each) for each in pairs)

    def may_be_two_locals(
        self, first: Sequence[MemoryOperand], second: Sequence[MemoryOperand]
    ) -> bool:
        """Once two have been given one place, nothing but offsets tells accesses of them apart."""
        return any(
            self._may_be_local(a)
            and self._may_be_local(b)
            and not self._offsets_are_apart(a, b, in_one_block=False)
            for a in first
            for b in second
        )

    def _may_be_local(self, access: MemoryOperand) -> bool:
        if slot := self._function.frame.objects.get(access.base):
            return not (slot.is_fixed or slot.is_spill_slot)
        is_local = not self._origins(access).isdisjoint((ObjectKind.ALLOCA, ObjectKind.UNKNOWN))
        return is_local and access.base != _OUTGOING_ARGUMENTS and not access.is_invariant

    def could_know(self, a: MemoryOperand, b: MemoryOperand) -> bool:
        """Whether LLVM had facts about both, from which it may have derived more than we do."""
        if a.base == b.base != "":
            return False  # then their offsets say all
        return all(x.base or x.tbaa or x.alias_scopes or x.noalias_scopes for x in (a, b))

    @cached_property
    def _pointers(self) -> IrPointers | None:
        return _pointers_in(self._function.ir) if self._function.ir else None

    @cached_property
    def _metadata(self) -> Nodes:
        own = metadata_in(header.section(self._function.header, "machineMetadataNodes"))
        return ChainMap(own, self._function.ir.module.metadata if self._function.ir else {})

    def _ir_value(self, access: MemoryOperand) -> str:
        """Its base as `IrPointers` names it, or nothing if that is no value of the IR."""
        base = access.base
        if base.startswith("%ir."):
            return "%" + base.removeprefix("%ir.")
        if base.startswith("`") and not base.startswith(rtl.PREFIX):
            return self._pointers.index.name_in(base[1:-1]) if self._pointers else ""
        return base if base.startswith("@") else ""

    def _origins(self, access: MemoryOperand) -> set[ObjectKind]:
        if (origins := self._known_origins.get(access.base)) is None:
            origins = {ObjectKind.UNKNOWN}
            if self._pointers and (value := self._ir_value(access)):
                origins = set(map(self._pointers.origin, self._pointers.objects(value)))
            self._known_origins[access.base] = origins
        return origins

    def _is_untouched_by(self, read: MemoryOperand, write: MemoryOperand) -> bool:
        """No store reaches constant memory."""
        if read.stores or not write.stores:
            return False
        if slot := self._function.frame.objects.get(read.base):
            # A tail call does overwrite the arguments, through fixed objects of its own.
            return slot.is_immutable and (
                write.base == _OUTGOING_ARGUMENTS or bool(self._ir_value(write))
            )
        return read.is_invariant or self._origins(read) == {ObjectKind.CONSTANT}

    def _in_frame_apart(self, inside: MemoryOperand, other: MemoryOperand) -> bool:
        objects = self._function.frame.objects
        slot, second = objects.get(inside.base), objects.get(other.base)
        if inside.base == _OUTGOING_ARGUMENTS:
            return bool(self._ir_value(other)) or (second is not None and not second.is_fixed)
        if not slot:
            return False
        if second:
            if slot is second or (slot.is_fixed and second.is_fixed):  # fixed ones can overlap
                return _are_disjoint(inside, other, second.offset - slot.offset)
            return True
        if slot.is_spill_slot:
            return bool(self._ir_value(other))
        # The IR may know this object as an `alloca`, or as an argument that is passed by value.
        return self._origins(other).isdisjoint(
            (ObjectKind.UNKNOWN, ObjectKind.ALLOCA, ObjectKind.BY_VALUE)
        )

    def _objects_are_apart(self, a: MemoryOperand, b: MemoryOperand) -> bool:
        pointers, first, second = self._pointers, self._ir_value(a), self._ir_value(b)
        if not (pointers and first and second):
            return False
        return pointers.objects(first).isdisjoint(pointers.objects(second)) and all(
            _are_distinct(one, other) or _are_distinct(other, one)
            for one in self._origins(a)
            for other in self._origins(b)
        )

    def _lies_further_in(self, deep: MemoryOperand, other: MemoryOperand) -> bool:
        """Were both in the other's object, this one would begin after it, or not fit at all."""
        pointers, first, second = self._pointers, self._ir_value(deep), self._ir_value(other)
        if not (pointers and first and second):
            return False
        start = pointers.depth(first) + deep.offset
        sizes = [*map(pointers.size_of, pointers.objects(second))]
        if deep.size and sizes and all(size and size < start + deep.size for size in sizes):
            return True
        base, offset, indices, _ = pointers.decomposed(second)
        is_placed = other.size and not indices and pointers.origin(base) in _WHOLE
        return bool(is_placed) and 0 < offset + other.offset + (other.size or 0) <= start

    def _is_out_of_reach(self, local: MemoryOperand, other: MemoryOperand) -> bool:
        """No pointer from outside leads to an object whose address never got there."""
        pointers, first, second = self._pointers, self._ir_value(local), self._ir_value(other)
        if not (pointers and first and second and self._origins(local) <= _LOCAL):
            return False
        objects, others = pointers.objects(first), pointers.objects(second)
        return (
            objects.isdisjoint(others)
            and all(map(pointers.comes_from_outside, others))
            and not any(map(pointers.escapes, objects))
        )

    def _lies_above(self, high: MemoryOperand, low: MemoryOperand) -> bool:
        """Of two that come from one value of a pointer."""
        assert self._pointers and low.size
        floor, rise = self._pointers.floor(self._ir_value(high))
        start, other = map(self._pointers.decomposed, (floor, self._ir_value(low)))
        distance = other.offset + low.offset - start.offset
        is_placed = not start.indices and not other.indices
        return is_placed and 0 <= distance <= rise + high.offset - low.size

    def _types_are_apart(self, a: MemoryOperand, b: MemoryOperand) -> bool:
        """As in LLVM, types do not part two accesses that plainly overlap."""
        if (tags := (a.tbaa, b.tbaa)) not in self._known_types:
            self._known_types[tags] = all(tags) and types_are_apart(self._metadata, *tags)
        if not self._known_types[tags]:
            return False
        distance = self._distance(a, b, in_one_block=True)
        return distance is None or bool(distance.scales) or _are_disjoint(a, b, distance.offset)

    def _distance(
        self, a: MemoryOperand, b: MemoryOperand, *, in_one_block: bool, keeps_exact: bool = False
    ) -> Linear | None:
        """From the base of the first to the base of the second, if both come from one pointer.

        Outside one block a value may have changed in between, and is then listed for each.
        """
        pointers, first, second = self._pointers, self._ir_value(a), self._ir_value(b)
        if in_one_block and a.base == b.base != "":
            return Linear(0, ())
        if not (pointers and first and second):
            return None
        one, other = (pointers.decomposed(e, keeps_exact=keeps_exact) for e in (first, second))
        if one.base != other.base or not (in_one_block or pointers.is_fixed(one.base)):
            return None
        scales: Counter[tuple[str, int]] = Counter()
        for sign, pointer in ((-1, one), (1, other)):
            for name, scale in pointer.indices:
                scales[name, 0 if in_one_block or pointers.is_fixed(name) else sign] += sign * scale
        listed = tuple((name, scale) for (name, _), scale in sorted(scales.items()) if scale)
        return Linear(other.offset - one.offset, listed, one.is_exact and other.is_exact)

    def _offsets_are_apart(self, a: MemoryOperand, b: MemoryOperand, *, in_one_block: bool) -> bool:
        distance = self._distance(a, b, in_one_block=in_one_block)
        if distance is None or not distance.scales or not (a.size and b.size):
            return distance is not None and _are_disjoint(a, b, distance.offset)
        if self._lies_above(a, b) or self._lies_above(b, a):
            return True
        assert self._pointers
        span = range(1 - b.size + a.offset - b.offset, a.size + a.offset - b.offset)
        if (is_apart := self._pointers.integers.avoids(distance, span)) or distance.is_exact:
            return is_apart
        exact = self._distance(a, b, in_one_block=in_one_block, keeps_exact=True)
        return bool(exact and exact.scales and self._pointers.integers.avoids(exact, span))


def _are_distinct(one: ObjectKind, other: ObjectKind) -> bool:
    if other is ObjectKind.ARGUMENT:
        return one in _LOCAL
    return one in _IDENTIFIED and other in _IDENTIFIED


def _are_disjoint(a: MemoryOperand, b: MemoryOperand, between_bases: int | None) -> bool:
    if between_bases is None or a.size is None or b.size is None:
        return False
    return a.size <= (between_bases + b.offset - a.offset) % 2**32 <= 2**32 - b.size
