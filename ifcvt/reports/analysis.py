"""What `ifcvt analyze` prints."""

from collections.abc import Collection, Iterable, Iterator

from backend.analysis.control_flow import VIRTUAL_EXIT, ControlFlow
from backend.analysis.loops import Loop
from backend.binary.provenance import in_its_own_labels, require_understood
from backend.mir.model import Function
from backend.pipeline import Parts

_LONGEST_LIST = 100  # past it, deeply nested loops would print as the square of their size


def _names(numbers: Iterable[int | None]) -> str:
    known = sorted(each for each in numbers if each is not None)
    return " ".join("exit" if each == VIRTUAL_EXIT else f"bb.{each}" for each in known) or "-"


def _some_names(numbers: Collection[int]) -> str:
    return _names(sorted(numbers)[:_LONGEST_LIST]) + (
        " and more" if len(numbers) > _LONGEST_LIST else ""
    )


def _blocks_text(loop: Loop) -> str:
    if len(loop) <= _LONGEST_LIST or not loop.inner:
        return _names(loop.blocks)
    return f"{_names(loop.own_blocks)} and the loops {_names(each.header for each in loop.inner)}"


def _loop_lines(flow: ControlFlow) -> Iterator[str]:
    exits_of: dict[Loop, list[int]] = {}
    # A loop holds all the predecessors of a block if it holds the first and the last by rank.
    rank = flow.loops[0].rank if flow.loops else {}
    outermost = {
        number: [pick(sources, key=lambda each: rank.get(each, -1)) for pick in (min, max)]
        for number, sources in flow.predecessors.items()
        if sources
    }
    for loop in flow.loops:
        targets = [to for each in loop.own_blocks for to in flow.successors[each]]
        targets += [to for each in loop.inner for to in exits_of.pop(each)]
        exits = exits_of[loop] = [each for each in set(targets) if each not in loop]
        shared = [each for each in exits if not all(x in loop for x in outermost[each])]
        yield (
            f"  loop bb.{loop.header}: blocks {_blocks_text(loop)}, latches {_names(loop.latches)}"
            f", exits {_names(exits)}" + (f", not dedicated {_names(shared)}" if shared else "")
        )


def analysis_text(function: Function, parts: Parts) -> str:
    flow = ControlFlow(function)
    frontiers = flow.dominators.frontiers(_LONGEST_LIST + 1)
    lines = [f"function {function.name}"]
    for number in flow.blocks:
        facts = [
            f"dominator {_names([flow.dominators.parent.get(number)])}"
            if number in flow.dominators
            else "unreachable",
            f"post-dominator {_names([flow.post_dominators.parent.get(number)])}",
            f"frontier {_some_names(frontiers.get(number, ()))}",
        ]
        lines.append(f"  bb.{number}: {', '.join(facts)}")
    lines += [f"  exit bb.{number}: {kind.value}" for number, kind in sorted(flow.exits.items())]
    lines += _loop_lines(flow)
    lines += [f"  recurrence {each}" for each in parts.recurrences(flow).find()]
    return in_its_own_labels(require_understood(function), "\n".join(lines))
