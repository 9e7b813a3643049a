"""Names in messages: a few of many, and help with one that matches nothing."""

import re
from collections.abc import Iterable

from backend.errors import InputError

_MOST_SUGGESTIONS = 5


def source_name(symbol: str) -> str:
    """`ns::f` for the C++ symbol `_ZN2ns1fEi`: its qualified name, without types."""
    start = re.match(r"_?_Z(N[rVKRO]*)?L?(St)?", symbol)
    if not start:
        return symbol
    parts, rest = (["std"] if start[2] else []), symbol[start.end() :]
    while length := re.match(r"L?(\d{1,4})", rest):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:] if start[1] else ""
    return "::".join(parts) or symbol


def no_such_function(wanted: str, names: Iterable[str], file: str = "") -> InputError:
    from difflib import SequenceMatcher

    typed = source_name(wanted).partition("(")[0].lower()

    def likeness(name: str) -> float:
        plain = source_name(name).lower()
        spellings = {plain, plain.rpartition("::")[2]}
        best = max(SequenceMatcher(None, typed, each).ratio() for each in spellings)
        return max(best, 0.6) if typed in plain else best

    scores = {name: likeness(name) for name in names}
    ranked = sorted(scores, key=lambda name: -scores[name])
    near = [each for each in ranked if scores[each] >= 0.6 or len(ranked) <= _MOST_SUGGESTIONS]
    shown = [
        name if source_name(name) == name else f"{name} ({source_name(name)})"
        for name in near[:_MOST_SUGGESTIONS]
    ]
    hint = f": did you mean {', '.join(shown)}?" if shown else ""
    return InputError(f"there is no function named {wanted}{hint}", file)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some_of(names: Iterable[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    everything = list(names)
    first = ", ".join(everything[:most])
    return f"{first} and {len(everything) - most:,} more" if everything[most:] else first
