"""What must be equal on the two sides, at an event or at a cut."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, starmap
from operator import or_

from backend.mir.operands import DEF, EARLY_CLOBBER, RENAMABLE, UNDEF
from emulator.code.flow import FLAG_SHIFT
from emulator.code.stack import CALL_ALIGNMENT
from emulator.code.step import Step
from emulator.kernel import faults, privacy, stack_pointer
from emulator.kernel.addresses import Region
from emulator.kernel.executor import SymbolicExecutor
from emulator.kernel.failures import Obligation, Obstacle
from emulator.kernel.memory import Memory, SymbolicAccess
from emulator.kernel.processor import units_in
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import SP_UNIT, Escape, Event, Path, is_below
from isa.registers import EVERY_UNIT, SP, names_of, unit_of
from isa.row import CALL, EXITS, NEXT, Flow
from isa.terms.operators import WORD
from isa.terms.term import Term

_EXCEPTIONS_UNIT = unit_of("fpscr_sticky")


def _equal(first: Term | None, second: Term | None, obstacle: Obstacle) -> Iterator[Obligation]:
    if first is not None and first is not second:
        yield Obligation(first.terms.zero if second is None else first.equals(second), obstacle)


def _is_same_asm(step: Step, other: Step) -> bool:
    """Its text may name the registers that were not the allocator's to choose."""
    pairs = zip(step.explicit, other.explicit, strict=True)
    return not _breaks_constraints(step, other) and all(
        a.value == b.value or a.flags & RENAMABLE or a.kind in "vf" or not a.units for a, b in pairs
    )


def _breaks_constraints(step: Step, other: Step) -> bool:
    """An asm's text may rely on them: that an input is its output, or is not written early."""
    if "v" in other.op.kinds:
        return False
    excused = set() if "v" in step.op.kinds else set(_breaches(step, step))
    return not excused.issuperset(_breaches(step, other))


def _breaches(step: Step, allocated: Step) -> Iterator[tuple[int, int]]:
    """The operands, by their places, whose registers are not as the constraints ask."""
    old, new = step.op.operands, allocated.op.operands
    registers = [at for at, each in enumerate(old[: len(new)]) if each.units]
    outputs = [at for at in registers if old[at].flags & DEF]
    early = [at for at in outputs if old[at].flags & EARLY_CLOBBER]
    for at in (each for each in registers if not old[each].flags & (DEF | UNDEF)):
        if not (tie := re.search(r"tied-def (\d+)", old[at].suffix)):
            yield from ((at, each) for each in early if new[each].units & new[at].units)
        elif new[at].units != new[int(tie[1])].units:
            yield at, int(tie[1])
    for one, two in combinations(outputs, 2):
        is_chosen = any(old[each].kind == "v" or old[each].flags & RENAMABLE for each in (one, two))
        if is_chosen and new[one].units & new[two].units:
            yield one, two


def of_event(
    path: Path, executors: tuple[SymbolicExecutor, SymbolicExecutor], first: Event, second: Event
) -> Iterator[Obligation]:
    before, after = (each.program for each in executors)
    position, other_position = path.positions
    step, other = before.steps[position], after.steps[other_position]
    counts = len(before.targets.get(position, ())), len(after.targets.get(other_position, ()))
    if (first.action, len(first.operands), counts[0]) != (
        second.action,
        len(second.operands),
        counts[1],
    ) or (step.flow is Flow.ASM and not _is_same_asm(step, other)):
        yield Obligation(executors[BEFORE].terms.zero, Obstacle.ACTION)
        return
    if path.overlaps.addresses.is_all_private:
        yield from privacy.of_event(path, (first, second))
    if stack_pointer.exposes_data_to(path, first):
        yield Obligation(executors[BEFORE].terms.zero, Obstacle.GIVES_UP_THE_STACK)
    for one, two in zip(first.operands, second.operands, strict=True):
        yield from _equal(one, two, Obstacle.TARGET if step.is_transfer else Obstacle.OPERAND)
    if step.is_transfer:
        yield from _of_registers(path, executors, step)
    if first.is_unordered:
        return
    has_lost_a_pad = before.landing_pads(position) and not after.landing_pads(other_position)
    if has_lost_a_pad and before.is_of_machine_code:  # in MIR, that is a fault of its own kind
        yield Obligation(executors[BEFORE].terms.zero, Obstacle.ACTION)
    leaves = step.flow in EXITS and not before.following(position)
    yield from of_memory(path, leaves_by=step.flow if leaves else None)


def _of_registers(
    path: Path, executors: tuple[SymbolicExecutor, SymbolicExecutor], step: Step
) -> Iterator[Obligation]:
    before, side = executors[BEFORE].program, path.sides[BEFORE]
    seen = before.seen_at(side.position) if step.flow in EXITS else step.declared_reads
    seen |= (SP if step.flow is CALL else 0) | step.flags_read << FLAG_SHIFT
    doubtful = before.abi.perhaps_seen_at(step) & ~seen
    old, new = executors[BEFORE].cpu, executors[AFTER].cpu
    old.enter(path)
    new.enter(path)
    for unit in units_in((seen | doubtful) & ~side.undefined):
        one, two = old.value(unit), new.value(unit)
        if one is two:
            continue
        if unit == SP_UNIT and step.flow is CALL and _sp_may_differ(path):
            yield Obligation(((one - two) & CALL_ALIGNMENT - 1).is_zero(), Obstacle.MISALIGNED_SP)
            continue
        name = "".join(names_of(1 << unit & EVERY_UNIT)) or "a flag"
        obstacle = Obstacle.UNDECLARED_REGISTER if doubtful >> unit & 1 else Obstacle.REGISTER
        yield Obligation(one.equals(two), obstacle, name)


def _sp_may_differ(path: Path) -> bool:
    """At a call. It does in outlined code that has pushed `lr`, which must pass nothing there."""
    addresses = path.overlaps.addresses
    if addresses.is_all_private:
        return True  # `privacy` compares the arguments
    has_pushed = addresses.programs[AFTER].may_have_pushed(path.sides[AFTER].position)
    before = path.sides[BEFORE]
    return has_pushed and not before.may_have_arguments and before.escaped < Escape.ARGUMENTS


def _of_conduct(path: Path) -> Iterator[Obligation]:
    before, after = path.sides
    zero = before.memory.version.terms.zero
    if trouble := before.trouble or after.trouble:
        yield Obligation(zero, *trouble)
    if after.is_below_sp and not before.is_below_sp:
        yield Obligation(zero, Obstacle.BELOW_SP)
    if (after.stack_pointers and stack_pointer.strays(path)) or stack_pointer.exposes_data(path):
        yield Obligation(zero, Obstacle.GIVES_UP_THE_STACK)


def _is_made_by(load: SymbolicAccess, loads: tuple[SymbolicAccess, ...]) -> Term:
    """Whether, if it happens, each of its bytes is also loaded by one of these."""
    terms = load.address.terms
    sure = [e for e in loads if e.address.base is load.address.base and e.guard is terms.one]
    claim = terms.one
    for address in (load.address + index for index in range(load.size)):
        if not any((address.offset - each.address.offset) & WORD < each.size for each in sure):
            claim &= reduce(or_, (each.covers(address) for each in loads), terms.zero)
    return claim | load.guard.negated()


def may_raise_others(path: Path) -> bool:
    """At an event: whether the world may find other floating-point exception flags."""
    before = path.overlaps.addresses.programs[BEFORE]
    flow = before.steps[path.sides[BEFORE].position].flow
    if not before.shows_exception_flags or flow in (NEXT, Flow.TABLE, Flow.TRAP):
        return False
    one, two = (each.values.get(_EXCEPTIONS_UNIT) for each in path.sides)
    return one is not two


def of_memory(path: Path, *, leaves_by: Flow | None = None) -> Iterator[Obligation]:
    yield from _of_conduct(path)
    yield from _of_accesses(path, leaves_by)
    for one, two in zip(path.sides[BEFORE].watched, path.sides[AFTER].watched, strict=False):
        if one != two:
            yield from _equal(path.overlaps.load(*one), path.overlaps.load(*two), Obstacle.STORES)
    if path.sides[BEFORE].atomics and _may_tear(path):
        yield Obligation(path.overlaps.addresses.terms.zero, Obstacle.TORN)
    if path.sides[AFTER].risks:
        yield from starmap(Obligation, faults.claims(path))


def _may_tear(path: Path) -> bool:
    """An unordered atomic may move or go, but what may overlap it is accessed whole, and once."""
    old, new = (
        Counter(each[:2] for each in (*side.loads, *side.memory.stores)) for side in path.sides
    )
    are_apart = path.overlaps.addresses.are_apart
    atomics = path.sides[BEFORE].atomics
    return any(not are_apart(*each, *one[:2]) for each in new - old for one in atomics)


def _of_accesses(path: Path, leaves_by: Flow | None) -> Iterator[Obligation]:
    """The same bytes are written, with the same values, and the result loads no others."""
    before, after = path.sides
    addresses = path.overlaps.addresses
    if before.loads != after.loads:
        made = before.spare_loads.union(before.loads)
        for load in after.loads:
            if load not in made and load._replace(guard=addresses.terms.one) not in made:
                yield Obligation(_is_made_by(load, before.loads), Obstacle.NEW_LOAD)
    if before.memory.stores == after.memory.stores:
        return
    first, second = (
        path.overlaps.in_order(_lasting(path, side, leaves_by)) for side in (BEFORE, AFTER)
    )
    if first != second and addresses.programs[BEFORE].liberties.drops_idle_stores:
        first = path.overlaps.in_order(_less_idle_stores(path, first, second))
    if first != second:
        for claim in path.overlaps.agreement(before.memory.version, first, second, path.facts):
            yield Obligation(claim, Obstacle.STORES)


def _less_idle_stores(
    path: Path, stores: Sequence[SymbolicAccess], kept: Sequence[SymbolicAccess]
) -> list[SymbolicAccess]:
    """`kept` are the result's."""
    version, made = path.sides[BEFORE].memory

    def is_idle(store: SymbolicAccess) -> bool:
        earlier = Memory(version, made[: made.index(store)])
        is_alone = sum(each.address is store.address for each in made) == 1
        return is_alone and path.overlaps.load(earlier, store) is store.value

    return [each for each in stores if each in kept or not is_idle(each)]


def _lasting(path: Path, side: int, leaves_by: Flow | None) -> Sequence[SymbolicAccess]:
    """Its stores, less those to what an exit leaves below `sp`."""
    addresses, state = path.overlaps.addresses, path.sides[side]
    if leaves_by is None:
        return state.memory.stores
    sp, entry_sp = state.values[SP_UNIT], addresses.entry_sp
    is_gone = leaves_by is Flow.TRAP or (sp.base is entry_sp and not is_below(sp, entry_sp))

    def is_dead(store: SymbolicAccess) -> bool:
        is_own = addresses.region(side, store.address, store.size) is Region.FRAME
        return is_own and (is_gone or is_below(store.address + (store.size - 1), sp))

    return [each for each in state.memory.stores if not is_dead(each)]
