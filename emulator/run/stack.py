"""A function's frame, at the addresses that one run gives it."""

from functools import cached_property
from itertools import takewhile
from zlib import crc32

from backend.binary.provenance import provenance_of
from emulator.code import places
from emulator.code.places import Place
from emulator.code.program import Program
from emulator.code.stack import DEEPEST, OUTGOING, Span, realignment

# Until the frame is laid out, `sp` and the objects lie well below the `sp` of the entry.
_OUTGOING, _LISTED, _UNLISTED = 0x7F000000, 0x7F100000, 0x7F800000
_GAP, _MOST_UNLISTED = 0x400, 0x1800


class RunStack:
    """Both sides of a pair get the same addresses, since a program knows the other's frame too."""

    def __init__(self, program: Program, entry_sp: int) -> None:
        self.program, self.entry_sp = program, entry_sp

    @cached_property
    def _objects(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for stack in self.program.stacks:
            for name, (start, size) in stack.objects.items():
                if start.base.kind == places.OBJECT:
                    name, size = start.base.name, start.offset + size
                sizes[name] = max(size, sizes.get(name, 0))
        addresses, free = {OUTGOING.base.name: _OUTGOING}, _LISTED
        for name, size in sizes.items():
            addresses[name], free = free, free + (size // _GAP + 2) * _GAP
        return addresses

    def address_of(self, place: Place) -> int:
        base = place.base
        if base.kind == places.ENTRY_SP:
            address = self.entry_sp
        elif base.kind == places.ALIGNED_SP:
            size, alignment = realignment(base)
            address = self.entry_sp - size & -alignment
        else:
            kind, _, number = base.name.partition(".")
            index = (
                2 * int(number) + (kind != "%stack") if number.isdigit() else crc32(kind.encode())
            )
            address = self._objects.get(base.name, _UNLISTED + index % _MOST_UNLISTED * _GAP)
        return (address + place.offset) % 2**32

    def _range(self, span: Span) -> range:
        start = self.address_of(span.start)
        return range(start, start + span.size)

    def is_own(self, address: int) -> bool:
        return self.entry_sp - DEEPEST <= address < self.entry_sp

    def has_room(self, sp: int) -> bool:
        """An `alloca` of a wild size takes `sp` beyond the stack, or up into the frame."""
        frame = self.program.function.frame
        if not any(each.is_variable_sized for each in frame.objects.values()):
            return True
        highest = self.address_of(self.program.stack.entry)
        return self.is_own(sp) and sp <= (
            highest if self.program.awaits_prologue else highest - frame.size
        )

    @cached_property
    def _private(self) -> list[range]:
        if self.program.stack.seems_all_private:
            return [range(self.entry_sp - DEEPEST, self.entry_sp)]
        return list(
            {
                self._range(span)
                for stack in self.program.stacks
                for span in (*stack.private, *stack.slots)
            }
        )

    def is_private(self, address: int) -> bool:
        """On either side."""
        return any(address in each for each in self._private)

    @cached_property
    def _original_objects(self) -> list[range]:
        return [self._range(each) for each in self.program.stacks[0].objects.values()]

    def is_below(self, address: int, sp: int) -> bool:
        """An object that has no place in the frame yet never is."""
        return address < sp and not _LISTED <= address < _UNLISTED + _MOST_UNLISTED * _GAP

    def is_the_results_alone(self, address: int) -> bool:
        """Whether only the result keeps something there, such as the registers that it saves."""
        before, after = (
            any(address in self._range(span) for span in each.private)
            for each in self.program.stacks
        )
        return after and not before and self.program.awaits_prologue

    def is_in_use(self, address: int) -> bool:
        """Whether it lies in or near the function's own frame, as no input can."""
        is_near = 0 < self.entry_sp - address <= self.program.function.frame.size + _GAP
        is_near |= self.program.awaits_prologue  # whose objects may lie anywhere
        return is_near or any(address in each for each in self._original_objects)

    def is_mapped(self, address: int) -> bool:
        """Whether a load from there can never fault."""
        if provenance_of(self.program.function) and 0 <= address - self.entry_sp < _GAP:
            return True  # machine code does not say how many arguments lie on the stack
        return self.is_own(address) or any(address in each for each in self._original_objects)

    def reached_through(self, pointer: int) -> range:
        """What in the frame a callee may write, if it is given this pointer."""
        if not self.is_own(pointer) or self.is_private(pointer):
            return range(0)
        objects = (each for each in self._original_objects if pointer in each)
        word = takewhile(lambda each: not self.is_private(each), range(pointer, pointer + 4))
        return next(objects, range(pointer, pointer + len(list(word))))
