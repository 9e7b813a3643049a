"""Find the leftmost match, and of those the longest, as POSIX asks and Python's `re` does not.

A set of positions in the text is one integer, with a bit for each. A node takes a whole set to
the set of positions after it, or before it, so nothing backtracks. Only a variable that is used
on the line that defines it needs trial and error.
"""

import string
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from backend.memo import cached_method
from ifcvt.testing.filecheck.regex_syntax import ANY, Anchor, Node, Nodes, Repeat, leaves

_NEWLINE = frozenset("\n")
_WORD = frozenset(string.ascii_letters + string.digits + "_")
_FIRST_WINDOW = 200


class Subpattern(NamedTuple):
    """A stretch of a pattern."""

    nodes: Nodes
    defines: str = ""  # the variable that takes its text
    repeats: str = ""  # the variable whose text it must be; it then has no nodes


class Match(NamedTuple):
    start: int
    end: int
    captured: dict[str, str]


@lru_cache(maxsize=1024)
def _digits(characters: frozenset[str]) -> bytes:
    return bytes(ord("1" if chr(code) in characters else "0") for code in range(256))


def _descending(positions: int) -> Iterator[int]:
    while positions:
        yield (highest := positions.bit_length() - 1)
        positions ^= 1 << highest


def unrolled(nodes: Nodes) -> Iterator[Node]:
    """Under a count, each repetition in turn takes all that it can."""
    for node in nodes:
        if isinstance(node, Repeat) and node.least and node.most:
            yield from unrolled(node.body * (node.least - 1))
            yield from [Repeat(node.body, 0, 1)] * (node.most - node.least)
            yield from unrolled(node.body)
        elif isinstance(node, Repeat) and node.least:
            yield from unrolled(node.body * (node.least - 1))
            yield Repeat(node.body, 1, None)
        else:
            yield node


class _Window:
    """Whole lines of the text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.everywhere = (2 << len(text)) - 1
        self._reversed = text.encode("latin-1")[::-1]

    @cached_method
    def _before(self, characters: frozenset[str]) -> int:
        return int(b"0" + self._reversed.translate(_digits(characters)), 2)

    def _at(self, anchor: Anchor) -> int:
        if anchor is Anchor.LINE_START:
            return self._before(_NEWLINE) << 1 | 1
        if anchor is Anchor.LINE_END:
            return self._before(_NEWLINE) | 1 << len(self.text)
        word = self._before(_WORD)
        return word & ~(word << 1) if anchor is Anchor.WORD_START else word << 1 & ~word

    def _repeat(self, node: Repeat, positions: int, forward: bool) -> int:
        for _ in range(node.least):
            positions = self.across(node.body, positions, forward)
        new, count = positions, node.least
        while new and count != node.most:
            new = self.across(node.body, new, forward) & ~positions
            positions, count = positions | new, count + 1
        return positions

    def across(self, nodes: Sequence[Node], positions: int, forward: bool) -> int:
        for node in nodes if forward else reversed(nodes):
            if not positions:
                break
            if isinstance(node, frozenset):
                before = self._before(node)
                positions = (positions & before) << 1 if forward else positions >> 1 & before
            elif isinstance(node, Anchor):
                positions &= self._at(node)
            elif isinstance(node, Repeat):
                positions = self._repeat(node, positions, forward)
            else:
                given, positions = positions, 0
                for branch in node.branches:
                    positions |= self.across(branch, given, forward)
        return positions


class Regex:
    def __init__(self, parts: Sequence[Subpattern]) -> None:
        self._spans_lines = any(
            isinstance(each, frozenset) and "\n" in each
            for part in parts
            for each in leaves(part.nodes)
        )
        # Until the variable's text is known, any text may be its repetition.
        anything = (Repeat((ANY | _NEWLINE if self._spans_lines else ANY,), 0, None),)
        self._parts = [each._replace(nodes=anything) if each.repeats else each for each in parts]
        self._nodes = [node for part in self._parts for node in part.nodes]

    def _ends_of(self, window: _Window, nodes: Nodes, at: int, allowed: int) -> Iterator[int]:
        """Where the nodes may end. First is where they do if each in turn takes all that it can."""
        nodes, goals = tuple(unrolled(nodes)), [allowed]
        for node in reversed(nodes[1:]):
            goals.append(window.across((node,), goals[-1], False))
        greedy = 1 << at
        for node, goal in zip(nodes, reversed(goals), strict=False):
            greedy = 1 << (window.across((node,), greedy, True) & goal).bit_length() >> 1
        yield from _descending(greedy & allowed)
        yield from _descending(window.across(nodes, 1 << at, True) & allowed & ~greedy)

    def _divisions(self, window: _Window, start: int, ends: int) -> Iterator[Match]:
        """Each way to divide text from `start` among the parts, the preferred one first."""
        goals = [ends]
        for part in reversed(self._parts[1:]):
            goals.insert(0, window.across(part.nodes, goals[0], False))
        pending = [(0, Match(start, start, {}))]
        while pending:
            index, so_far = pending.pop()
            if index == len(self._parts):
                yield so_far
                continue
            part, (_, at, captured) = self._parts[index], so_far
            if part.repeats:
                text = captured[part.repeats]
                fits = window.text.startswith(text, at) and goals[index] >> at + len(text) & 1
                stops = [at + len(text)] if fits else []
            else:
                stops = list(self._ends_of(window, part.nodes, at, goals[index]))
            for end in reversed(stops):
                new = {part.defines: window.text[at:end]} if part.defines else {}
                pending.append((index + 1, Match(start, end, captured | new)))

    def _first_in(self, window: _Window) -> Match | None:
        starts = window.across(self._nodes, window.everywhere, False)
        while starts:
            start = (starts & -starts).bit_length() - 1
            starts &= starts - 1
            for end in _descending(window.across(self._nodes, 1 << start, True)):
                if not any(part.defines for part in self._parts):
                    return Match(start, end, {})
                if match := next(self._divisions(window, start, 1 << end), None):
                    return match
        return None

    def search(self, text: str, start: int, end: int) -> Match | None:
        """`^` holds at `start` and `$` at `end`, even in the middle of a line."""
        size = end if self._spans_lines else _FIRST_WINDOW
        while start <= end:
            line_end = text.find("\n", start + size, end)
            stop = end if line_end < 0 else line_end
            if match := self._first_in(_Window(text[start:stop])):
                return Match(start + match.start, start + match.end, match.captured)
            start, size = stop + 1, size * 2
        return None
