"""What `ifcvt analyze` prints."""

from collections.abc import Iterable

from backend.analysis.control_flow import VIRTUAL_EXIT, ControlFlow
from backend.mir.model import Function
from backend.pipeline import Parts


def _names(numbers: Iterable[int | None]) -> str:
    known = sorted(each for each in numbers if each is not None)
    return " ".join("exit" if each == VIRTUAL_EXIT else f"bb.{each}" for each in known) or "-"


def analysis_text(function: Function, parts: Parts) -> str:
    flow = ControlFlow(function)
    frontiers = flow.dominators.frontiers()
    lines = [f"function {function.name}"]
    for number in flow.blocks:
        facts = [
            f"dominator {_names([flow.dominators.parent.get(number)])}"
            if number in flow.dominators
            else "unreachable",
            f"post-dominator {_names([flow.post_dominators.parent.get(number)])}",
            f"frontier {_names(frontiers.get(number, ()))}",
        ]
        lines.append(f"  bb.{number}: {', '.join(facts)}")
    lines += [f"  exit bb.{number}: {kind.value}" for number, kind in sorted(flow.exits.items())]
    for loop in flow.loops:
        exits = {to for each in loop.blocks for to in flow.successors[each]} - loop.blocks
        shared = [each for each in exits if not loop.blocks.issuperset(flow.predecessors[each])]
        line = (
            f"  loop bb.{loop.header}: blocks {_names(loop.blocks)}, latches {_names(loop.latches)}"
        )
        lines.append(
            f"{line}, exits {_names(exits)}" + f", not dedicated {_names(shared)}" * bool(shared)
        )
    lines += [f"  recurrence {each}" for each in parts.recurrences(flow).find()]
    return "\n".join(lines)
