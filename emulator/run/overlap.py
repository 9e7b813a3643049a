"""Runs in which pointers overlap, and what the original's memory operands say of that."""

from collections.abc import Hashable, Iterator
from itertools import combinations, product

from backend.analysis.aliasing import Aliasing
from emulator.code.markers import MARKERS
from emulator.code.program import Program
from emulator.encode.listing import assembly_text
from emulator.run.outcome import Access, Outcome
from isa.registers import SP
from isa.row import CALL, NEXT

_MOST_SITES = 12  # for one byte


def accesses_by_byte(outcome: Outcome) -> dict[int, list[tuple[int, Access]]]:
    """Of a run that probed every step: each access, with the position that made it."""
    found: dict[int, list[tuple[int, Access]]] = {}
    for probe, events in outcome.events_by_probe():
        for access in (each for each in events if isinstance(each, Access)):
            for address in access.addresses:
                found.setdefault(address, []).append((probe.position, access))
    return found


def conflicts(accesses: list[tuple[int, Access]]) -> Iterator[tuple[int, int]]:
    """Pairs of positions that touch one byte, of which at least one writes it."""
    sites = list({position: each.is_store for position, each in accesses}.items())[:_MOST_SITES]
    return ((a, b) for (a, stores), (b, also) in combinations(sites, 2) if stores or also)


def overlap_doubt(one: str, other: str) -> str:
    return f"the sides differ if {one} and {other} overlap, which the compiler may know they cannot"


def _straight_lines(program: Program) -> dict[int, list[Hashable]]:
    """By block: its steps other than branches, whatever their conditions."""
    lines: dict[int, list[Hashable]] = {}
    for position, step in enumerate(program.steps[: program.missing]):
        if step.flow in (NEXT, CALL) and step.op not in MARKERS:
            lines.setdefault(program.block_at(position).number, []).append(step.key)
    return lines


def _intact_blocks(before: Program, after: Program) -> set[int]:
    """Those that stand whole within a block of the result, so that nothing has left or crossed."""
    numbers: dict[Hashable, int] = {}
    old, new = (
        {
            block: "".join(f"<{numbers.setdefault(key, len(numbers))}>" for key in keys)
            for block, keys in _straight_lines(each).items()
            if len(keys) > 1
        }
        for each in (before, after)
    )
    everything = " ".join(new.values())
    return {block for block, text in old.items() if text in everything}


def _are_fixed_in_the_frame(program: Program, first: int, second: int) -> bool:
    """Then they meet by no chance, whatever their memory operands may seem to know."""
    return program.is_of_rtl and bool(program.steps[first].reads & program.steps[second].reads & SP)


def overlap_objection(
    programs: tuple[Program, Program], before: Outcome, after: Outcome
) -> str | None:
    """Why a difference between these traced runs may be no fault; None if nothing says so.

    It is empty if the original promises that such a run never happens.
    """
    program, intact = programs[0], _intact_blocks(*programs)
    aliasing, texts = Aliasing(program.function), program.instructions
    others = accesses_by_byte(after)
    doubt = None
    for address, accesses in accesses_by_byte(before).items():
        order, other_order = (
            [
                (each.is_store, each.address, each.size, each.value if each.is_store else 0)
                for _, each in side
            ]
            for side in (accesses, others.get(address, []))
        )
        common = min(len(order), len(other_order))
        is_reordered = any(
            one[:3] != two[:3] or (one != two and two in order)
            for one, two in zip(order[:common], other_order[:common], strict=True)
        )
        for first, second in conflicts(accesses):
            is_local = program.block_at(first) is program.block_at(second) and is_reordered
            operands = texts[first].memory_operands, texts[second].memory_operands
            is_of_another_type = any(aliasing.is_unread_by(*e) for e in (operands, operands[::-1]))
            if is_of_another_type or aliasing.keeps_apart(*operands, in_one_block=False):
                return ""
            if (
                is_reordered
                and not doubt
                and not _are_fixed_in_the_frame(program, first, second)
                and not intact.issuperset(program.block_at(each).number for each in (first, second))
                and any(
                    aliasing.could_know(one, two)
                    or (is_local and aliasing.are_apart_in_one_block(one, two))
                    for one, two in product(*operands)
                )
            ):
                doubt = overlap_doubt(*(f"'{assembly_text(texts[at])}'" for at in (first, second)))
    return doubt
