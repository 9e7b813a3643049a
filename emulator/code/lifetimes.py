"""Which frame objects may share their memory, by the original's `LIFETIME` markers.

An object is in use from the first instruction that names it after its start, until its end. That is
LLVM's own rule. If it is also named where it has not started, a pointer to it may be older than its
start, and then it is in use from there.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from backend.mir.model import Function

START, END = "LIFETIME_START", "LIFETIME_END"
_Mention = tuple[str, str]  # an opcode, and the object that it names


class Lifetimes:
    def __init__(self, function: Function) -> None:
        self._blocks = {block.number: block for block in function.blocks}
        self._mentions = {
            block.number: [
                (each.op.opcode, str(operand.value))
                for each in block.instructions
                if "f" in each.op.kinds and not each.op.is_debug
                for operand in each.op.operands
                if operand.kind == "f"
            ]
            for block in function.blocks
        }
        self._counts = Counter(each for some in self._mentions.values() for each in some)
        self.marked = {name for opcode, name in self._counts if opcode == START}

    def _walk(self, begins: Callable[[_Mention], bool]) -> Iterator[tuple[_Mention, set[str]]]:
        """Each mention, with the objects that may have begun and not ended before it."""
        entering: dict[int, set[str]] = {number: set() for number in self._blocks}
        pending = dict.fromkeys(reversed(self._blocks))
        while pending:
            number, _ = pending.popitem()
            begun = entering[number].copy()
            for mention in self._mentions[number]:
                yield mention, begun
                if mention[0] == END:
                    begun.discard(mention[1])
                elif begins(mention):
                    begun.add(mention[1])
            for successor in self._blocks[number].successors:
                if successor in entering and not begun <= entering[successor]:
                    entering[successor] |= begun
                    pending[successor] = None

    def _named_early(self) -> set[str]:
        started: dict[int, bool] = {}
        names: dict[int, str] = {}
        for mention, begun in self._walk(lambda each: each[0] == START):
            if mention[0] not in (START, END):  # the last visit of a mention knows the most
                started[id(mention)], names[id(mention)] = mention[1] in begun, mention[1]
        return {names[each] for each, has_started in started.items() if not has_started}

    def restarted(self) -> set[str]:
        """Those with several starts or ends, which LLVM takes to be in use from each start."""
        return {
            name for (opcode, name), n in self._counts.items() if opcode in (START, END) and n > 1
        }

    def conflicts(self, from_their_starts: frozenset[str] = frozenset()) -> set[frozenset[str]]:
        """The pairs of marked objects that may be in use at once."""
        early = self._named_early() | from_their_starts

        def begins(mention: _Mention) -> bool:
            opcode, name = mention
            return name in self.marked and opcode != END and (opcode == START) == (name in early)

        return {
            frozenset((mention[1], other))
            for mention, begun in self._walk(begins)
            if begins(mention)
            for other in begun
        }
