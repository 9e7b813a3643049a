"""Where one side's spill slots are live, so that a cut need not keep, or wait for, the others.

The original names a slot in an operand until its frame is laid out. Of the result we go by the
memory operands.
"""

import re
from functools import cached_property, reduce
from operator import or_

from emulator.code.program import Program
from emulator.kernel.addresses import Addresses
from isa.conditions import AL
from isa.terms.term import Term

_ACCESS = re.compile(r"\((?:\w+ )*(load|store) \((?:s(\d+))?[^%]*(%stack\.\d+)")
_LARGEST = 64  # in bytes, of a vector tuple


class Slots:
    def __init__(self, program: Program, addresses: Addresses) -> None:
        self.program, self._addresses = program, addresses
        self._dead: dict[int, frozenset[Term]] = {}  # by the slots that are live

    @cached_property
    def has_shared_locals(self) -> bool:
        """Such as a loop may hand to a callee."""
        objects, private = self.program.stack.objects, set(self.program.stack.private)
        return any(e not in private for name, e in objects.items() if name.startswith("%stack"))

    @cached_property
    def _bits(self) -> dict[str, int]:
        stack = self.program.stack
        if not self.program.is_result and not self.program.awaits_prologue:
            return {}
        private = set(stack.private)
        names = (
            n for n, span in stack.objects.items() if span in private and span.size <= _LARGEST
        )
        return {name: 1 << index for index, name in enumerate(names) if name.startswith("%stack")}

    @cached_property
    def _words(self) -> dict[Term, int]:
        """For each address, the slots that hold it."""
        words: dict[Term, int] = {}
        written = reduce(or_, self._accesses[2]) if self._bits else 0  # pushes name no slot
        for name, bit in self._bits.items():
            span = self.program.stack.objects[name]
            for offset in range(0, span.size if bit & written else 0, 4):
                address = self._addresses.of(span.start.moved(offset))
                words[address] = words.get(address, 0) | bit
        return words

    @cached_property
    def _accesses(self) -> tuple[list[int], list[int], list[int]]:
        """Of each step: what it may read, what it leaves of the old values, and what it writes."""
        program, bits = self.program, self._bits
        reads, kept, writes = ([each] * len(program.steps) for each in (0, -1, 0))
        escaped = 0
        for at, (step, each) in enumerate(zip(program.steps, program.instructions, strict=True)):
            found = []
            if program.is_result and "%stack" in each.memory:
                accesses = _ACCESS.findall(each.memory)
                found = [
                    (kind == "store", int(width or 0) // 8, name) for kind, width, name in accesses
                ]
            elif "f" in step.op.kinds:
                names = [str(one.value) for one in step.explicit if one.kind == "f"]
                size = step.op.row.access_size if step.op.row.offset(step.op.values) == 0 else 0
                found = [(step.stores and not step.loads, size, name) for name in names]
                if not step.op.row.has_meaning or step.loads == step.stores:
                    escaped |= sum(bits.get(name, 0) for name in set(names))
            for is_store, size, name in found:
                bit = bits.get(name, 0)
                (writes if is_store else reads)[at] |= bit
                if bit and is_store and step.condition == AL:
                    kept[at] &= ~bit if size == program.stack.objects[name].size else -1
        return [each | escaped for each in reads], kept, writes

    @cached_property
    def _live(self) -> list[int]:
        return self.program.graph.liveness(*self._accesses[:2])

    @cached_property
    def _written(self) -> dict[int, int]:
        return self.program.graph.in_loops(self._accesses[2])

    def written_in_loop(self, head: int) -> list[Term]:
        return [address for address, bits in self._words.items() if bits & self._written[head]]

    def dead_at(self, position: int) -> frozenset[Term]:
        live = self._live[position] if self._words else 0
        if live not in self._dead:
            self._dead[live] = frozenset(e for e, bits in self._words.items() if not bits & live)
        return self._dead[live]
