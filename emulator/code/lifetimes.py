"""Which frame objects may share their memory, by the original's `LIFETIME` markers.

An object is in use from the first instruction that names it after its start, until its end. That is
LLVM's own rule. If it is also named where it has not started, or has several starts or ends, a
pointer to it may be older than its start, and then it is in use from there.
"""

from collections import Counter
from collections.abc import Callable
from operator import or_

from backend.analysis.dataflow import solve
from backend.mir.model import Block, Function
from isa.row import Row

_Mention = tuple[Row, str]  # an opcode, and the object that it names


def mentions_in(block: Block) -> list[_Mention]:
    ops = (e.op for e in block.instructions if "f" in e.op.kinds and not e.op.is_debug)
    return [(op.row, str(each.value)) for op in ops for each in op.operands if each.kind == "f"]


class Lifetimes:
    def __init__(self, function: Function) -> None:
        self._blocks = {block.number: block for block in function.blocks}
        self._mentions = {block.number: mentions_in(block) for block in function.blocks}
        self._counts = Counter(each for some in self._mentions.values() for each in some)
        self.marked = {name for row, name in self._counts if row.begins_lifetime}

    def _walk(self, begins: Callable[[_Mention], bool]) -> list[tuple[_Mention, frozenset[str]]]:
        """Each mention, with the objects that may have begun and not ended before it."""
        found: dict[int, list[tuple[_Mention, frozenset[str]]]] = {}

        def onward(number: int, begun: frozenset[str]) -> list[tuple[int, frozenset[str]]]:
            found[number] = []
            for mention in self._mentions[number]:
                found[number].append((mention, begun))
                if mention[0].ends_lifetime:
                    begun -= {mention[1]}
                elif begins(mention):
                    begun |= {mention[1]}
            return [(e, begun) for e in self._blocks[number].successors if e in self._blocks]

        solve(dict.fromkeys(self._blocks, frozenset[str]()), onward, or_)
        return [each for some in found.values() for each in some]

    def conflicts(self) -> set[frozenset[str]]:
        """The pairs of marked objects that may be in use at once."""
        walk = self._walk(lambda each: each[0].begins_lifetime)
        early = {
            name for (row, name), begun in walk if not row.marks_lifetime and name not in begun
        }
        early |= {name for (row, name), n in self._counts.items() if row.marks_lifetime and n > 1}

        def begins(mention: _Mention) -> bool:
            row, name = mention
            is_start = row.begins_lifetime if name in early else not row.marks_lifetime
            return is_start and name in self.marked

        return {
            frozenset((mention[1], other))
            for mention, begun in self._walk(begins)
            if begins(mention)
            for other in begun
        }
