"""What follows on a path from two events that agree."""

from emulator.code.flow import FLAG_SHIFT
from emulator.code.program import Program
from emulator.kernel.executor import SymbolicExecutor
from emulator.kernel.failures import Positions
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import CALL_RESULT, Event, Path
from emulator.kernel.walk import Remarks
from isa.registers import STICKY_UNITS
from isa.terms.term import Term

Programs = tuple[Program, Program]


def selects(programs: Programs, event: Event, at: Positions, targets: Positions) -> Term:
    """That a jump table's offset is that of an entry with these targets."""
    offset = event.operands[0]
    assert offset is not None
    claim = offset.terms.zero
    entries = zip(*(each.targets[one] for each, one in zip(programs, at, strict=True)), strict=True)
    for index, entry in enumerate(entries):
        claim |= offset.equals(4 * index) if entry == targets else 0
    return claim


def clobber(path: Path, executors: tuple[SymbolicExecutor, SymbolicExecutor]) -> None:
    """The original's register mask is the callee's, whatever the result says."""
    step = executors[BEFORE].program.steps[path.sides[BEFORE].position]
    for executor, side in zip(executors, path.sides, strict=True):
        program, other = executor.program, executor.program.steps[side.position]
        live = 0
        for position in program.following(side.position):
            live |= program.graph.live[position]
        changed = (
            step.writes | other.writes | (step.flags_written | other.flags_written) << FLAG_SHIFT
        )
        executor.cpu.enter(path)
        for unit in units_in((changed | STICKY_UNITS) & live):
            result = executor.terms.variable(
                (path.origin, CALL_RESULT, path.calls, unit), ones_of(unit)
            )
            if STICKY_UNITS >> unit & 1:  # a callee may set these, and may clear them
                kept = executor.terms.variable((path.origin, "kept", path.calls, unit))
                result |= executor.cpu.value(unit) & kept
            side.values[unit] = result
        dead = changed & ~live
        for unit in [each for each in side.values if isinstance(each, int) and dead >> each & 1]:
            del side.values[unit]
        side.undefined &= ~changed


def take_remarks(path: Path, programs: Programs, remarks: Remarks) -> None:
    before, after = path.sides
    remarks.lost_edges += after.dead_ends
    originals: dict[Term, list[int]] = {}
    for term, position in before.computed:
        originals.setdefault(path.facts.resolve(term), []).append(position)
    for term, position in after.computed:
        text = programs[AFTER].instructions[position]
        twins = [
            at
            for at in originals.get(path.facts.resolve(term), ())
            if programs[BEFORE].steps[at].op.row.operation == text.op.row.operation
        ]
        if twins:
            remarks.relabelled[tuple(twins), position] = None
    before.computed = after.computed = ()
    after.dead_ends = ()
