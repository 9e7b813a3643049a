"""A guess at which register of the result holds a PHI that enters its loop undefined."""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import or_

from emulator.code.program import Program
from emulator.kernel.processor import units_in
from emulator.kernel.state import Location, Path

Choice = tuple[tuple[str, int], Location]


class UndefinedPhis:
    def __init__(self, programs: Sequence[Program]) -> None:
        self._programs = programs
        steps = programs[0].steps if programs[0].has_virtual_registers else ()
        declared = {e.op.values[0] for e in steps if e.op.row.is_implicit_def}
        self._phis = {
            str(output)
            for op in (each.op for each in steps if declared and each.op.row.is_phi)
            for output, source in zip(op.values, op.values[op.output_count :], strict=False)
            if source in declared
        }

    @cached_property
    def _units(self) -> int:
        steps = self._programs[1].steps
        return reduce(or_, (e.writes for e in steps if e.op.row.is_implicit_def), 0)

    def choices(self, path: Path) -> list[Choice]:
        (before, after), (old, new) = self._programs, path.sides
        if not self._phis:
            return []
        head = before.graph.loop_around(old.position, old.joins)
        other = after.graph.loop_around(new.position, new.joins)
        if head is None or other is None:
            return []
        phis = [(each, 0) for each in before.phis_at(head) if each in self._phis]
        units = units_in(
            self._units & after.graph.written_in_loops[other] & after.graph.live[other]
        )
        held = [each for each in units if each in new.values]
        return list(zip(phis, held, strict=True)) if len(phis) == len(held) else []
