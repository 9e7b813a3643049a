"""Sets of words, each as the sorted bounds of its intervals: `(1, 3, 8, 9)` holds 1, 2 and 8."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

Intervals = tuple[int, ...]
END = 1 << 32


def pairs(bounds: Intervals) -> Iterator[tuple[int, int]]:
    return zip(bounds[::2], bounds[1::2], strict=True)


def holds(bounds: Intervals, word: int) -> bool:
    return bisect_right(bounds, word) % 2 == 1


def union_of(spans: Iterable[tuple[int, int]]) -> Intervals:
    bounds: list[int] = []
    for low, high in sorted(each for each in spans if each[0] < each[1]):
        if bounds and low <= bounds[-1]:
            bounds[-1] = max(bounds[-1], high)
        else:
            bounds += low, high
    return tuple(bounds)


def combined(
    operate: Callable[[bool, bool], bool], first: Intervals, second: Intervals
) -> Intervals:
    """`operate` must leave out what is in neither."""
    bounds: list[int] = []
    for word in sorted({*first, *second}):
        if operate(holds(first, word), holds(second, word)) != len(bounds) % 2:
            bounds.append(word)
    return tuple(bounds)


def complement(bounds: Intervals, end: int = END) -> Intervals:
    """The words below `end` that are not in the set, which must lie below `end` too."""
    return tuple(sorted({0, end}.symmetric_difference(bounds)))


def within(bounds: Intervals, low: int, high: int) -> Intervals:
    if not bounds or (low <= bounds[0] and bounds[-1] <= high):
        return bounds
    return union_of((max(low, first), min(high, last)) for first, last in pairs(bounds))


def moved(bounds: Intervals, distance: int, end: int = END) -> Intervals:
    """Round a circle of this size."""
    spans: list[tuple[int, int]] = []
    for low, high in pairs(bounds):
        start = (low + distance) % end
        spans += (start, min(end, start + high - low)), (0, start + high - low - end)
    return union_of(spans)


def negatives(bounds: Intervals) -> Intervals:
    return moved(tuple([END - each for each in reversed(bounds)]), 1)


def size(bounds: Intervals) -> int:
    return sum(bounds[1::2]) - sum(bounds[::2])
