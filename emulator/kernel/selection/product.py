"""Runs a function of IR beside selection's output."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from itertools import chain
from weakref import proxy

from emulator.code.ir.selected import INVOKES
from emulator.code.ir.translation import Translation
from emulator.code.program import Program
from emulator.code.stack import AT_ENTRY, OUTGOING
from emulator.kernel import obligations
from emulator.kernel.addresses import ENTRY, Region
from emulator.kernel.cuts import Cut
from emulator.kernel.failures import Failure, Obligation, Obstacle, Trouble
from emulator.kernel.memory import Memory
from emulator.kernel.product import Product
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.selection.facts import RangeFacts, conjuncts
from emulator.kernel.selection.hints import SelectionHints
from emulator.kernel.selection.lemmas import Lemmas
from emulator.kernel.selection.memory import IrAddresses, IrOverlaps, IrTerms
from emulator.kernel.selection.processor import PAUSE, IrExecutor
from emulator.kernel.state import (
    MEMORY,
    Event,
    Location,
    LoopHead,
    Path,
    PendingCondition,
    Provided,
)
from isa.registers import CORE_UNITS, CPSR, FLOAT_UNITS, names_of
from isa.row import CALL, Flow
from isa.terms import intervals
from isa.terms.operators import WORD, signed
from isa.terms.term import Term

RESUME = LoopHead()  # from a cut


class SelectionProduct(Product):
    terms_type, addresses_type = IrTerms, IrAddresses
    executor_type, overlaps_type = IrExecutor, IrOverlaps
    facts_type = RangeFacts
    terms: IrTerms
    hints: SelectionHints
    executors: tuple[IrExecutor, IrExecutor]

    def __init__(self, before: Program, after: Program, hints: SelectionHints) -> None:
        assert isinstance(before.function, Translation)
        self.translation = before.function
        super().__init__(before, after, hints)
        phis = chain.from_iterable(self.translation.phis.values())
        self._poisons_of_phis: set[Location] = {(str(e.poison.value), 0) for e in phis}
        self._lemmas = Lemmas(hints.allowance)
        self._allowance_for_misses = hints.allowance // 3
        self.executors[AFTER].cpu.equal_among = partial(type(self)._equal_among, proxy(self))

    def _entry(self) -> Path:
        path = super()._entry()
        for offset in self.translation.lasting_arguments:
            address = self.addresses.of(AT_ENTRY.moved(offset))
            for side in path.sides:
                side.values[address] = self.terms.variable((ENTRY, address))
        return path

    def _explore(self) -> Iterator[Failure]:
        needed, room = (each.function.frame.call_frame_size for each in self.programs)
        if room is None:  # so the frame will get what the calls ask for
            steps = self.programs[AFTER].function.instructions()
            room = max((int(e.op.values[0]) for e in steps if e.op.row.begins_call), default=0)
        if room < (needed or 0):
            yield Failure((0, 0), Trouble(Obstacle.LAYOUT, "it has too little room for arguments"))
        yield from super()._explore()
        for position in self.remarks.lost_edges[:1]:
            yield Failure((0, position), Trouble(Obstacle.ACTION))

    def _follows(self, path: Path, claim: Term) -> bool:
        """From the facts that bear on it."""
        claim = path.facts.resolve(claim)
        if (truth := path.facts.decide(claim)) is not None:
            return truth
        # Its newest part is an equality, and any others say that the IR has no poison.
        parts = conjuncts(claim.negated())
        newest = max(parts, key=lambda each: each[0].number)
        lemmas, facts = self._lemmas, [*path.facts.truths.items(), *parts]
        if lemmas.is_plainly_ruled_out(newest, facts):
            return True
        if claim.has_choice and self._cases.follows(claim, ()):
            return True
        merged = lemmas.merged(newest[0], self.hints.twin_of), newest[1]
        if merged[0].value is not None and merged[0].value != merged[1]:
            return True
        return lemmas.rule_out([newest], facts) or lemmas.rule_out([merged], facts)

    def _is_impossible(self, path: Path) -> bool:
        """By lemmas, which here do the work of the cases and the solver."""
        truths = path.facts.truths
        return self.terms.zero in truths or (
            bool(truths) and self._lemmas.rule_out([*truths.items()])
        )

    def holds(self, path: Path, claim: Term) -> bool:
        return self._follows(path, claim) or self._is_impossible(path)

    def _equal_among(self, path: Path, term: Term, guesses: Iterable[Term]) -> Term:
        """What is made from a value that finds no match is unlikely to, so that is cut short."""
        for each in guesses if self._allowance_for_misses > 0 else ():
            allowance = self._lemmas.allowance
            if self._follows(path, term.equals(each)):
                return each
            self._allowance_for_misses -= allowance - self._lemmas.allowance
        return term

    # Decisions.

    def _advance(self, path: Path) -> Iterator[Failure]:
        before, after = path.sides
        if self._lemmas.allowance <= 0:
            yield Failure(path.positions, Trouble(Obstacle.SOLVER_GAVE_UP))
            return
        if before.stop is None or before.stop is RESUME or before.outcome is not None:
            before.stop = self.executors[BEFORE].run(path, None)
            self._look_ahead(path)
        if self._has_loaded_in_vain(path):
            yield Failure(path.positions, Trouble(Obstacle.NEW_INVARIANT))
            return
        if self.terms.zero in path.facts.truths or not isinstance(
            before.stop, PendingCondition | Event | LoopHead
        ):
            return  # the IR is undefined here
        is_caught_up = (
            not isinstance(before.stop, PendingCondition) or self.hints.blocks_ahead(path) <= 0
        )
        is_due = after.stop is None or after.stop is RESUME or after.outcome is not None
        if is_due or (after.stop is PAUSE and is_caught_up):
            after.stop = self.executors[AFTER].run(path, before.stop)
        if after.stop is PAUSE and self.hints.blocks_ahead(path) <= 0:
            self._push(path)
        elif isinstance(after.stop, Event) and after.stop.action is Flow.TABLE:
            yield from self._follow_the_table(path, after.stop)
        elif isinstance(before.stop, PendingCondition) or isinstance(after.stop, PendingCondition):
            self._decide(path)
        elif isinstance(before.stop, Event) and isinstance(after.stop, Event):
            yield from self._pair_events(path, before.stop, after.stop)
        else:
            yield from self._meet(path)

    def _look_ahead(self, path: Path) -> None:
        """The result may make an access before a volatile one that precedes it in the IR. So what
        the IR says of the accesses that are sure to follow must be known by then."""
        assert isinstance(path.overlaps, IrOverlaps)
        stop = path.sides[BEFORE].stop
        if not (isinstance(stop, Event) and stop.is_unordered) or path.overlaps.has_looked_ahead:
            path.overlaps.has_looked_ahead &= isinstance(stop, Event) and stop.is_unordered
            return
        path.overlaps.has_looked_ahead = True
        ahead = path.copy()
        state = ahead.sides[BEFORE]
        while isinstance(stop, Event) and stop.is_unordered:
            ahead.events += 1
            state.go_to(state.position + 1)
            stop = self.executors[BEFORE].run(ahead, None)
        assert isinstance(ahead.overlaps, IrOverlaps)
        ahead.overlaps.poisons, ahead.overlaps.forms = path.overlaps.poisons, path.overlaps.forms
        path.overlaps = ahead.overlaps

    def _has_loaded_in_vain(self, path: Path) -> bool:
        """The IR must catch up with an early load before it does anything but make events."""
        assert isinstance(path.overlaps, IrOverlaps)
        if not path.overlaps.early_loads:
            return False
        path.overlaps.settle_early_loads()
        before = path.sides[BEFORE]
        goes_on = isinstance(before.stop, Event) and self.terms.zero not in path.facts.truths
        return bool(path.overlaps.early_loads) and not goes_on

    def _meet(self, path: Path) -> Iterator[Failure]:
        is_met = all(isinstance(each.stop, LoopHead) for each in path.sides)
        assert isinstance(path.overlaps, IrOverlaps)
        if not is_met or path.overlaps.room or self.hints.blocks_ahead(path):
            if not self.holds(path, self.terms.zero):
                yield Failure(
                    path.positions, Trouble(Obstacle.ACTION), [*path.facts.truths.items()]
                )
        elif unmet := self._first_unmet(path, obligations.of_memory(path)):
            truths = [*path.facts.truths.items(), (unmet.claim, False)]
            yield Failure(path.positions, Trouble(*unmet[1:]), truths)
        else:
            for program, side in zip(self.programs, path.sides, strict=True):
                side.keep_only_the_live(program.graph)
                side.resolve(path.facts)
            if any(poison.value != 0 for _, poison in path.overlaps.poisons):  # so they may differ
                version = self.terms.variable((path.origin, MEMORY, path.positions))
                for side in path.sides:
                    side.memory = Memory(version)
            self._restore(path)
            self._unify(path)
            path.facts = RangeFacts({})  # selection sees one block at a time
            self._arrivals.setdefault((*path.positions, LoopHead), []).append(path)

    def _resume(self, path: Path, cut: Cut) -> None:
        for side in path.sides if cut.name != ENTRY else ():
            side.stop = RESUME
        self._push(path)

    def _cut(self, path: Path, manner: Hashable) -> bool:
        return False  # other than where they meet

    def _decide(self, path: Path) -> None:
        conditions = {
            side: path.facts.resolve(each.stop.condition)
            for side, each in enumerate(path.sides)
            if isinstance(each.stop, PendingCondition)
        }
        for side, condition in conditions.items():
            if (truth := path.facts.decide(condition)) is not None:
                path.sides[side].outcome = truth
                self._push(path)
                return
        ahead = self.hints.blocks_ahead(path)
        side = AFTER if AFTER in conditions and (ahead <= 0 or BEFORE not in conditions) else BEFORE
        if side == AFTER or (truth := self._settled(path, conditions[side])) is None:
            self._fork(path, {side: (conditions[side], False)})
            return
        path.facts = path.facts.assuming((conditions[side], truth))
        for each in path.sides:
            each.resolve(path.facts)
        path.sides[side].outcome = truth
        self._push(path)

    def _settled(self, path: Path, condition: Term) -> bool | None:
        """Once the result has decided."""
        facts = [*path.facts.truths.items()]
        return self._lemmas.decide(condition, facts) if facts else None

    def _follow_the_table(self, path: Path, jump: Event) -> Iterator[Failure]:
        """To the IR a jump through a table is no event, but a decision among its targets."""
        offset, targets = jump.operands[0], self.programs[AFTER].targets[path.sides[AFTER].position]
        assert offset is not None

        def is_inside(index: Term) -> Term:
            return index.below(len(targets)) & (index * 4).equals(offset)

        guesses = (each for each in self._quarters(offset) if self.holds(path, is_inside(each)))
        index = next(guesses, None)
        if index is None and isinstance(path.sides[BEFORE].stop, PendingCondition):
            self._decide(path)  # the IR may be undefined for the other values
            return
        if index is None:
            yield Failure(path.positions, Trouble(Obstacle.TARGET))
            return
        for target in dict.fromkeys(targets):
            spans = ((at, at + 1) for at, each in enumerate(targets) if each == target)
            is_taken = self.terms.member(index, intervals.union_of(spans))
            if path.facts.decide(is_taken) is not False:
                branch = path.copy()
                branch.facts = branch.facts.assuming((is_taken, True))
                branch.sides[AFTER].go_to(target)
                self._push(branch)

    def _quarters(self, offset: Term) -> Iterator[Term]:
        """Guesses at the word of which it is four times."""
        parts, factors = self.terms.parts_of(offset)
        yield self.terms.sum(parts, [signed(e) >> 2 for e in factors]) + (
            signed(offset.offset) >> 2
        )
        yield offset >> 2

    # Events.

    def _obligations(self, path: Path, first: Event, second: Event) -> Iterator[Obligation]:
        usual = super()._obligations(path, first, second)
        assert isinstance(path.overlaps, IrOverlaps)
        if path.overlaps.early_loads and not self.programs[BEFORE].following(
            path.positions[BEFORE]
        ):
            return iter([Obligation(self.terms.zero, Obstacle.NEW_INVARIANT)])
        if first.action != second.action:
            return usual
        return chain(usual, self._of_the_convention(path, first.provided))

    def _of_the_convention(
        self, path: Path, provided: tuple[Provided, ...]
    ) -> Iterator[Obligation]:
        """Later passes keep only what the result declares, so it must declare enough."""
        (before, after), (position, at) = self.programs, path.positions
        step, cpu = after.steps[at], self.executors[AFTER].cpu
        zero = self.terms.zero
        cpu.enter(path)
        cpu.begin(step, after.instructions[at], self.terms.one, is_seen=False)
        for location, word, mask in provided:
            if isinstance(location, Term):
                name = "an argument on the stack"
                is_declared = self.addresses.region(AFTER, location, 4) is Region.PRIVATE
            else:
                name, is_declared = (
                    names_of(1 << location)[0],
                    bool(step.declared_reads >> location & 1),
                )
            word, found = path.facts.resolve(word), path.facts.resolve(cpu.value(location))
            claim = (word & mask.ones).equals(found & mask.ones) | mask.is_zero()
            yield Obligation(claim if is_declared else zero, Obstacle.REGISTER, name)
        if step.flow is CALL:
            changed = before.steps[position].op.clobbers & (CORE_UNITS | FLOAT_UNITS | CPSR)
            if changed & ~(step.op.clobbers | step.op.defs):
                yield Obligation(zero, Obstacle.UNKNOWN_MASK)
            if bool(before.landing_pads(position)) != (after.instructions[at].trailer == INVOKES):
                yield Obligation(zero, Obstacle.ACTION)

    def _return_from_call(self, path: Path) -> None:
        """The callee may have overwritten its arguments."""
        super()._return_from_call(path)
        after, outgoing = path.sides[AFTER], self.addresses.of(OUTGOING)
        after.forget({e for e in after.values if isinstance(e, Term) and e.base is outgoing})

    # Cuts.

    def _unify(self, path: Path) -> None:
        """A word of the IR takes the result's term, if that is as good.

        No step of the IR looks at the bits above a value's width, or minds what stands for poison.
        Past a cut no phi is poison any more, which asks more of the result and not less.
        """
        old, new = (each.values for each in path.sides)
        masks, poisons, zero = self.translation.masks, self.translation.poisons, self.terms.zero
        held = set(new.values())
        for location, term in old.items():
            if isinstance(location, tuple) and location[0] in masks and term not in held:
                old[location] = term & masks[location[0]]
        for location, twin in list(self.hints.twins(path)):
            assert isinstance(location, tuple)
            if location not in old:  # it is `undef`, and whatever the result has will do
                garbage = self.terms.variable((path.origin, "undef", path.positions, twin))
                old[location] = new.setdefault(twin, garbage)
                continue
            mask, poison = (
                masks.get(location[0], WORD),
                old.get((poisons.get(location[0], ""), 0), zero),
            )
            one, other = old[location] & mask, new[twin] & mask
            if (
                one is other
                or self._follows(path, one.equals(other) | poison)
                or self._is_impossible(path)
            ):
                old[location] = new[twin]
        old.update(dict.fromkeys(self._poisons_of_phis.intersection(old), zero))

    def _restore(self, path: Path) -> None:
        """What has not changed gets back the term that it had before the path said more of it."""
        if origin := self._graph.cuts[path.origin].state:
            for earlier, side in zip(origin.sides, path.sides, strict=True):
                for location, term in earlier.values.items():
                    if term.has_choice and side.values.get(location) is path.facts.resolve(term):
                        side.values[location] = term
