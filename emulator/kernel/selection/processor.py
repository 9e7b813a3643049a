"""Carries out a step of the IR, or one of selection's output, on a symbolic state."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from backend.mir.instruction import Instruction
from backend.mir.memory_operands import MemoryOperand
from backend.mir.operands import Operand
from emulator.code import places
from emulator.code.ir.selected import MAKE_ROOM
from emulator.code.ir.translation import Translation
from emulator.code.stack import OUTGOING, Span
from emulator.code.step import Step
from emulator.kernel.addresses import Addresses, Region
from emulator.kernel.executor import SymbolicExecutor
from emulator.kernel.failures import Obstacle, Trouble
from emulator.kernel.hints import Cuts, Hints
from emulator.kernel.memory import SymbolicAccess, initial_contents, of_bytes, part_of
from emulator.kernel.processor import SymbolicProcessor, bytes_at
from emulator.kernel.relation import BEFORE
from emulator.kernel.selection.hints import SelectionHints
from emulator.kernel.selection.memory import IrAddresses, IrOverlaps, IrTerms
from emulator.kernel.state import (
    FORGOTTEN,
    SP_UNIT,
    Event,
    LoopHead,
    Path,
    PendingCondition,
    Provided,
    Stop,
)
from isa.conditions import AL
from isa.registers import SP
from isa.terms.operators import SUM, WORD, signed
from isa.terms.term import Term, subterms

PAUSE = LoopHead(is_new=True)
_LONGEST_TABLE = 64  # that selection looks a result up in, as for `cttz` on a core with no `clz`
_SHARED = Region.FRAME, Region.ELSEWHERE


def _is_unordered(instruction: Instruction) -> bool:
    return " unordered " in instruction.memory


class IrProcessor(SymbolicProcessor):
    addresses: IrAddresses
    terms: IrTerms

    def __init__(self, addresses: Addresses, side: int) -> None:
        super().__init__(addresses, side)
        self.provided: list[Provided] = []  # for the call or the return that comes next
        self.equal_among: Callable[[Path, Term, Iterable[Term]], Term] = lambda _path, term, _: term
        self.hints = SelectionHints(Cuts.NONE)
        translation = addresses.programs[BEFORE].function
        assert isinstance(translation, Translation)
        self._follows_poison = side == BEFORE and bool(translation.poisons)
        self._stored: tuple[SymbolicAccess, ...] = ()  # by the last store
        self._outgoing = addresses.of(OUTGOING)
        self._objects_by_base: dict[places.Base, list[tuple[str, Span]]] = {}
        for name, span in self.program.stack.objects.items():
            self._objects_by_base.setdefault(span.start.base, []).append((name, span))
        self.moves_for_calls = side != BEFORE and self.program.stack.entry != OUTGOING

    @property
    def _overlaps(self) -> IrOverlaps:
        assert isinstance(self.path.overlaps, IrOverlaps)
        return self.path.overlaps

    def assume(self, truth: Term) -> None:
        if truth.value != 1:
            facts = self.path.facts
            is_known = facts.decide(truth := facts.resolve(truth))
            if not is_known:
                self.path.facts = facts.assuming(
                    (truth if is_known is None else self.terms.zero, True)
                )

    def assume_equal(self, word: Term, form: Term) -> Term:
        if word is not form and word.value is None:
            self._overlaps.forms = self._overlaps.forms | {word: form}
            for values in (each.values for each in self.path.sides):
                values.update({at: form for at, each in values.items() if each is word})
        return form

    def assume_copy(self, target: Term, source: Term, size: Term) -> None:
        self._overlaps.copies += ((target, source, size.value or 0),)

    def end_lifetime(self, address: Term) -> None:
        """The result need not make the last stores to the object."""
        stores = [each for each in self.state.memory.stores if each.address.base is address.base]
        for name, _ in self._objects_at(address, 1) if stores else ():
            span = self.program.stack.objects[name]
            if self.addresses.of(span.start) is address:
                dead = (e for e in stores if (e.address - address).offset + e.size <= span.size)
                self._overlaps.poisons += tuple([(each, self.terms.one) for each in dead])

    def provide(self, location: int | Term, word: Term, mask: Term) -> None:
        if mask.value != 0:
            self.provided.append(Provided(location, word, mask))

    def make_room(self, size: int) -> None:
        """For a call's arguments. They lie apart from all else, so `sp` is taken not to move."""
        if size and self._overlaps.room:
            self.state.trouble = Trouble(Obstacle.LAYOUT, "its calls' frames nest")
        self._overlaps.room, values = size, self.state.values
        stale = [at for at, each in values.items() if self._is_outgoing(at, each)]
        self.state.forget({each for each in stale if isinstance(each, Term)})
        for location in (each for each in stale if not isinstance(each, Term)):
            values[location] = self.garbage(WORD)

    def garbage(self, ones: int) -> Term:
        self.path.unknowns += 1
        return self.terms.variable((self.path.origin, FORGOTTEN, self.path.unknowns), ones)

    def _is_outgoing(self, *words: object) -> bool:
        terms = [each for each in words if isinstance(each, Term)]
        oldest = self._outgoing.number
        return self._outgoing in subterms(terms, lambda each: each.number >= oldest)

    def words(self, operand: Operand, count: int = 1) -> list[Term]:
        if operand.units == SP and self.moves_for_calls and self._overlaps.room:
            return [self._outgoing]
        return super().words(operand, count)

    def commit(self) -> None:
        if self.moves_for_calls and self._overlaps.room and SP_UNIT in dict(self.writes):
            self.state.trouble = Trouble(Obstacle.GIVES_UP_THE_STACK)
        super().commit()

    def _may_be_cut(self, address: Term, size: int) -> bool:
        """Whether the access means the same if it is made in other pieces."""
        return (
            not (self.is_seen or _is_unordered(self.instruction))
            and self._region(address, size) in _SHARED
            and self.addresses.held_at(address) is None
        )

    @property
    def _goes_by_bytes(self) -> bool:
        return self.state.position in self.hints.split_accesses[self.side]

    def _as_in_the_ir(self, word: Term) -> Term:
        """Accesses are matched by their addresses, so equal ones must have one term."""
        bases, base = self._overlaps.bases, word.base
        if self.side == BEFORE:
            bases[base] = None
        elif base.arguments and base not in bases and base not in self.addresses.bases:
            return (
                self.equal_among(self.path, base, self.hints.like_terms(base, bases)) + word.offset
            )
        return word

    def _as_named(self, address: Term) -> Term:
        """As the IR has the pointer that the memory operand names, if that is the same."""
        overlaps, operands = self._overlaps, self.instruction.memory_operands
        if self.side == BEFORE or address.base in overlaps.bases or len(operands) != 1:
            return address
        first = self._accessed[0][0] if self._accessed else address
        named = overlaps.claims.values_of(operands[0].base)
        guesses = (each + operands[0].offset + (address.offset - first.offset) for each in named)
        return self.equal_among(self.path, address, guesses)

    def _as_stored_by_the_ir(self, address: Term, size: int, word: Term) -> Term:
        """Or each later load that may overlap it would have another term on each side."""
        stores = self.path.sides[BEFORE].memory.stores if self.side != BEFORE else ()
        alike = (e.value for e in stores if e.address is address and e.size == size)
        values = [each for each in alike if each in self.terms.overlaid]
        if not values or word in values or (value := word & 256**size - 1) in values:
            return word
        return self.equal_among(self.path, value, self.hints.like_terms(value, values))

    def write(self, index: int, words: Sequence[Term]) -> None:
        super().write(index, [*map(self._as_in_the_ir, words)] if self.hints.is_thorough else words)

    def _understates(self, address: Term, size: int) -> bool:
        """Whether the result's memory operands leave out that it reaches here, or is atomic."""
        instruction, atomics = self.instruction, self.path.sides[BEFORE].atomics
        if not instruction.memory:
            return False  # so later passes assume the worst
        is_atomic = any(each[:2] == (address, size) for each in atomics)
        if is_atomic and not (self.is_seen or _is_unordered(instruction)):
            return True
        first = self._accessed[0][0] if self._accessed else address
        row = instruction.op.row
        if row.has_lane_offsets and not any(e.base for e in instruction.memory_operands):
            return False  # a gather, whose operand says of no place
        sizes = [each.size for each in instruction.memory_operands]
        # Thumb-1 loads a whole word of the frame, whatever part of it is wanted.
        if None in sizes or first.base is not address.base or (row.loads and row.is_only_from_sp):
            return False
        return signed(address.offset - first.offset) + size > sum(filter(None, sizes))

    def _objects_at(self, address: Term, size: int) -> Iterator[tuple[str, bool]]:
        """Those of its frame that the access touches, each with whether it stays inside."""
        if base := self.addresses.bases.get(address.base):
            access = Span(places.Place(base, signed(address.offset)), size)
            for name, span in self._objects_by_base.get(base, ()):
                if span.overlaps(access):
                    yield name, 0 <= access.start.offset - span.start.offset <= span.size - size

    def _is_astray(self, address: Term, size: int) -> bool:
        """No exit compares stores to the frame, but one outside its objects may hit anything."""
        return (
            self.addresses.region(self.side, address, size) is Region.FRAME
            and not self._overlaps.claims.cover(address, size)
            and not any(is_inside for _, is_inside in self._objects_at(address, size))
        )

    def _accessing(self, address: Term, size: int) -> Term:
        """The term to use for it."""
        address = self._as_named(self._as_in_the_ir(address))
        if self.side != BEFORE and self._understates(address, size):
            self.state.trouble = Trouble(Obstacle.MEMORY_OPERAND)
        is_masked = self.guard is not self.terms.one and self.step.condition == AL
        self._mind_the_claims(address, is_masked=is_masked)
        return address

    def _mind_the_claims(self, address: Term, *, is_masked: bool) -> None:
        """Those of the memory operands, if this is the first access of its step."""
        if not self.instruction.memory or self._accessed:
            return
        sure, operands = self._overlaps.claims, self.instruction.memory_operands
        claims = self._overlaps.lane_claims if is_masked else sure
        if self.side == BEFORE:
            obstacle = claims.note(address, self.instruction)
        else:
            obstacle = claims.objection(address, operands, self.addresses)
            if obstacle and is_masked and not sure.objection(address, operands, self.addresses):
                obstacle = None
        if obstacle and (is_masked or not self._is_early(address, operands)):
            self.state.trouble = Trouble(obstacle)

    def _is_early(self, address: Term, claims: Sequence[MemoryOperand]) -> bool:
        """The result may load what never changes before an event, and the IR only after it."""
        operands = self.instruction.memory_operands
        if self.side == BEFORE or not isinstance(self.path.sides[BEFORE].stop, Event):
            return False
        if self.step.stores or not operands or not all(each.is_invariant for each in operands):
            return False
        self._overlaps.early_loads += ((address, claims),)
        return True

    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None:
        if happens.value is None:  # its access is counted before it gets to `store`
            self._mind_the_claims(self._as_in_the_ir(address), is_masked=True)
        super().store_if(happens, address, size, word)

    def _of_a_table(self, address: Term) -> Term | None:
        """A byte of a pool entry, at an index whose every value lies inside it."""
        bases = self.addresses.bases
        for start in address.base.arguments if address.base.operator is SUM else ():
            if start in bases and bases[start].kind == places.CONSTANT:
                index = address - start
                words = [self.addresses.constant_at(start + at) for at in range(_LONGEST_TABLE)]
                if index.ones >= _LONGEST_TABLE or (None in words[: index.ones + 1]):
                    return None
                entries = [
                    self._part(word, start + at, 1)
                    for at, word in enumerate(words[: index.ones + 1])
                    if word is not None
                ]
                return self.terms.entry(entries, index)
        return None

    def _load(self, address: Term, size: int) -> Term:
        address = self._accessing(address, size)
        if not self.is_seen and (known := self.addresses.constant_bytes(address, size)) is not None:
            self._region(address, size)
            if self.side == BEFORE:
                self._overlaps.invariant |= {address}
            return self.terms.constant(known)
        if size == 1 and not self.is_seen and (entry := self._of_a_table(address)) is not None:
            return entry
        whole = pieces = [(0, size)]
        if self._goes_by_bytes:
            pieces = [(at, 1) for at in range(size)]
        elif self.side != BEFORE and not self.path.sides[BEFORE].atomics:  # or tearing would hide
            pieces = self._overlaps.claims.loads_over(address, size)
        load, forms = super()._load, self._overlaps.forms
        if pieces == whole or not self._may_be_cut(address, size):
            word = load(address, size)
            return forms.get(word, word)
        if self._goes_by_bytes:
            initial_contents(self.state.memory.version, address, size)  # which its bytes add up to
        words = {each: load(address + each[0], each[1]) for each in dict.fromkeys(pieces)}
        is_big_endian = self.is_big_endian

        def byte_at(index: int) -> Term:
            (start, length), word = pieces[index], words[pieces[index]]
            offset = self.terms.constant(index - start)
            return part_of(forms.get(word, word), length, offset, 1, is_big_endian=is_big_endian)

        word = of_bytes(byte_at, size, is_big_endian=is_big_endian)
        return forms.get(word, word)

    def _never_changes(self, address: Term, size: int) -> bool:
        """Only the IR's word counts. Later passes will believe the result's, so that must agree."""
        objects = self.program.function.frame.objects
        is_claimed = any(each.is_invariant for each in self.instruction.memory_operands) or any(
            objects[name].is_immutable for name, _ in self._objects_at(address, 1)
        )
        if self.side == BEFORE and is_claimed and self.guard is self.terms.one:
            self.path.overlaps.invariant |= {*bytes_at(address, size)}
        is_so = self._is_known_not_to_change(address, size)
        if is_claimed and not is_so and self.side != BEFORE:
            if all(self._is_early(each, ()) for each in bytes_at(address, size)):
                return True
            self.state.trouble = Trouble(Obstacle.NEW_INVARIANT)
        return is_so

    def store(self, address: Term, size: int, word: Term) -> None:
        address, count = self._accessing(address, size), len(self.state.memory.stores)
        if self.side != BEFORE and self._is_astray(address, size):
            self.state.trouble = Trouble(Obstacle.LAYOUT, "it stores outside its frame's objects")
        is_argument = self.moves_for_calls and address.base is self._outgoing
        if is_argument and address.offset + size > self._overlaps.room:
            self.state.trouble = Trouble(Obstacle.LAYOUT, "it has too little room for arguments")
        if size > 1 and self._goes_by_bytes and self._may_be_cut(address, size):
            for at in range(size):
                super().store(
                    address + at, 1, word >> 8 * (size - 1 - at if self.is_big_endian else at)
                )
        else:
            super().store(address, size, self._as_stored_by_the_ir(address, size, word))
        self._stored = self.state.memory.stores[count:]
        self.store_poison(address, size, self.terms.zero)

    def store_poison(self, address: Term, size: int, poison: Term) -> None:
        if self._follows_poison or (self.side == BEFORE and self._overlaps.poisons):
            self._overlaps.poisons += tuple([(each, poison) for each in self._stored])


class IrExecutor(SymbolicExecutor):
    processor_type = IrProcessor
    cpu: IrProcessor

    def __init__(self, addresses: Addresses, side: int, hints: Hints) -> None:
        super().__init__(addresses, side, hints)
        assert isinstance(hints, SelectionHints)
        self.cpu.hints = hints
        self._meetings = hints.meetings[side]
        self._pauses = () if side == BEFORE else hints.block_starts
        self._unrolled = () if side == BEFORE else hints.unrolled
        self._notable |= {*self._meetings, *self._pauses}

    def _arrive(self, path: Path, position: int) -> LoopHead | None:
        head = super()._arrive(path, position)
        if position in self._meetings:
            return LoopHead()
        if position in self._unrolled:
            return PAUSE  # so that its work is counted
        is_behind = position in self._pauses and isinstance(
            path.sides[BEFORE].stop, PendingCondition
        )
        return head or (PAUSE if is_behind else None)

    def _execute(self, position: int, guard: Term) -> Stop | None:
        op = self.program.steps[position].op
        if op.row is MAKE_ROOM:
            self.cpu.make_room(int(op.values[0]))
        return super()._execute(position, guard)

    def _transfer(self, step: Step) -> Event:
        provided, self.cpu.provided = tuple(self.cpu.provided), []
        return super()._transfer(step)._replace(provided=provided)
