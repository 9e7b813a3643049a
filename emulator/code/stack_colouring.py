"""A guess at where the result keeps each of the original's frame objects. `layout` checks it."""

from typing import NamedTuple

from backend.mir.frame import FrameObject
from backend.mir.model import Function
from emulator.code.lifetimes import Lifetimes, mentions_in


class Homes(NamedTuple):
    names: dict[str, str]  # for an object of the original, that of the result
    is_sure: bool = True  # or else a difference may show only that the guess is wrong


def _locals_of(function: Function) -> dict[str, FrameObject]:
    objects = function.frame.objects.items()
    return {name: each for name, each in objects if not (each.is_fixed or each.is_spill_slot)}


def _mentions(function: Function) -> list[tuple[int, str, str]]:
    return [
        (block.number, row.name, name)
        for block in function.blocks
        for row, name in mentions_in(block)
        if not row.marks_lifetime
    ]


def _by_like_instructions(before: Function, after: Function) -> dict[str, str] | None:
    """Where a pass has done no more than to rename them."""
    old, new = _mentions(before), _mentions(after)
    if [each[:2] for each in old] != [each[:2] for each in new]:
        return None
    pairs = {(one[2], other[2]) for one, other in zip(old, new, strict=True)}
    return dict(pairs) if len(dict(pairs)) == len(pairs) else None


def _groups(before: Function, kept: set[str] | None) -> dict[str, list[str]]:
    """As LLVM merges them: the largest first, each into the first group that it fits."""
    lifetimes = Lifetimes(before)
    conflicts = lifetimes.conflicts()
    groups: dict[str, list[str]] = {}
    for name, _ in sorted(_locals_of(before).items(), key=lambda each: -each[1].size):
        fitting = (
            members
            for members in groups.values()
            if lifetimes.marked.issuperset([name, *members])
            and not any(frozenset((name, each)) in conflicts for each in members)
        )
        if (kept is None or name not in kept) and (group := next(fitting, None)):
            group.append(name)
        else:
            groups[name] = [name]
    return groups


def homes_of(before: Function, after: Function) -> Homes:
    old, new = _locals_of(before), _locals_of(after)
    same = {name: name for name in old if name in after.frame.objects}
    if old.keys() <= new.keys() or not any(op.row.begins_lifetime for op in before.operations()):
        return Homes(same)
    if (renamed := _by_like_instructions(before, after)) is not None:
        return Homes({name: home for name, home in renamed.items() if name in old})
    groups = _groups(before, set(new))
    leaders = {name: name for name in groups if name in new}
    if any(name in old and old[name].size != each.size for name, each in new.items()):
        groups = _groups(before, None)  # before LLVM 12, those that are left are numbered anew
        leaders = dict(zip((name for name in old if name in groups), new, strict=False))
    names = {name: home for leader, home in leaders.items() for name in groups[leader]}
    return Homes(names, is_sure=False)
