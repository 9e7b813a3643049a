"""Guesses at what corresponds in a function of IR and in selection's output for it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from backend.ir import model as ir
from backend.ir.types import unquoted
from backend.mir.constants import symbol_name
from backend.mir.instruction import Instruction, Operation
from backend.mir.memory_operands import MemoryOperand
from backend.mir.model import Block, Function
from emulator.code.ir.accesses import pieces_of
from emulator.code.ir.builder import OTHER_CALL, Choices
from emulator.code.ir.copies import LIBRARY_FUNCTION
from emulator.code.ir.selected import asm_forms_in, helpers_of, library_callee
from emulator.code.ir.translation import Translation, first_store, size_of, static_allocas
from emulator.code.lanes import classes_in, width_of_class
from emulator.code.program import Program
from emulator.code.stack import OUTGOING
from emulator.code.step import step_for
from emulator.hints.samples import Samples
from emulator.kernel.addresses import Addresses
from emulator.kernel.cuts import Cut
from emulator.kernel.hints import Cuts
from emulator.kernel.memory import Memory
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.selection.hints import SelectionHints
from emulator.kernel.state import Location, Path
from isa.registers import STICKY_UNITS
from isa.row import CALL, Flow
from isa.terms.operators import WORD
from isa.terms.term import Term

_TO_SIGNED = re.compile(r"VTOSIZ|__aeabi_[fd]2iz")
_TO_UNSIGNED = re.compile(r"VTOUIZ|__aeabi_[fd]2uiz")
_SIZES = {"B": 1, "H": 2, "W": 4}
_BY_LANES = re.compile(r"MVE_V(?:LD|ST)R([BHW])[US]?(\d+)")
_WORK_FOR_A_STEP = 100
_NOT_SHARED = ("stack", "constant-pool", "got", "jump-table")


class _Kind(NamedTuple):
    """Of an access."""

    label: str
    stores: bool
    size: int


def _lanes_of(phi: Operation, classes: dict[str, str]) -> list[tuple[str, int]]:
    name = str(phi.values[0])
    return [(name, lane) for lane in range(width_of_class(classes.get(name, "gpr")))]


def labels_of(function: Function) -> dict[int, str]:
    """The block of IR that each block comes from."""
    labels, last = {}, ""
    for block in function.blocks:
        labels[block.number] = last = "%" + unquoted(block.ir_name) if block.ir_name else last
    return labels


def _size_passed(block: Block, index: int, unit: str, made: dict[str, Operation]) -> int | None:
    """The constant in this register at a call, if it is plainly one."""
    earlier = (each.op for each in reversed(block.instructions[:index]))
    op = next((e for e in earlier if e.row.is_copy and e.values[0] == unit), None)
    while op and op.row.is_copy:
        op = made.get(str(op.values[1]))
    return op.constant if op else None


def _place_allocas(choices: Choices, body: ir.Body, function: Function) -> None:
    """Objects are made in the order of the `alloca`s, but for those that lie on their arguments."""
    objects = [
        e for e in function.frame.objects.values() if not (e.is_fixed or e.is_variable_sized)
    ]
    allocas, parameters = static_allocas(body), {each.name for each in body.signature.parameters}
    has_mutable = any(e.is_fixed and not e.is_immutable for e in function.frame.objects.values())
    on_arguments = set()
    for each in function.instructions() if has_mutable else ():
        if "%fixed-stack" in str(each.op.values):
            on_arguments |= {"%" + one.base[4:] for one in each.memory_operands}
    numbered = {f"%stack.{at}" for at in range(len(allocas))}.difference(e.name for e in objects)
    are_gaps_kept = bool(objects) and objects[-1].name != f"%stack.{len(objects) - 1}"
    for at, alloca in enumerate(allocas):
        fits = objects and objects[0].size == max(1, size_of(alloca))
        is_missing = (
            f"%stack.{at}" in numbered if are_gaps_kept else alloca.name in on_arguments or not fits
        )
        store = first_store(body, alloca.name) if is_missing and has_mutable else None
        if store and store.operands[0].name in parameters:
            choices.in_place[alloca.name] = store.operands[0].name
        elif fits:
            choices.objects[alloca.name] = objects.pop(0).name


def _lane_width(block: ir.Block) -> int:
    widths = [
        each.type.element.width
        for each in block.instructions
        if each.type.kind == "vector" and each.opcode in ("and", "or", "xor", "select")
    ]
    return max((e for e in widths if e in (8, 16, 32)), key=widths.count, default=32)


def _first_halves(block: Block) -> Iterator[MemoryOperand]:
    rest = [one for e in block.instructions if "volatile" in e.memory for one in e.memory_operands]
    while len(rest) > 1:
        one, other = rest.pop(0), rest[0]
        is_alike = (one.base, one.stores, one.size) == (other.base, other.stores, 4)
        if is_alike and {one.offset, other.offset} == {0, 4}:
            del rest[0]
            yield one


def choices_in(function: Function, body: ir.Body) -> Choices:
    choices = Choices(helpers=helpers_of(function), asm_forms=asm_forms_in(function))
    labels = labels_of(function)
    _place_allocas(choices, body, function)
    lane_widths = {each.label: _lane_width(each) for each in body.blocks}
    made = {
        str(e.op.values[0]): e.op
        for e in function.instructions()
        if e.op.output_count and e.op.kinds[0] == "v"
    }
    choices.fuses = any(
        each.opcode.startswith(("VFM", "VFNM", "MVE_VFM")) for each in made.values()
    )
    for block in function.blocks:
        label = labels[block.number]
        choices.lane_widths[block.number] = lane_widths.get(label, 32)
        for half in _first_halves(block):
            choices.first_halves.setdefault((label, half.stores), []).append(half.offset)
        ops = (e.op for e in block.instructions if e.op.flow is CALL or e.op.row.is_vector)
        text = " ".join(f"{each.opcode} {each.values}" for each in ops)
        if _TO_SIGNED.search(text) and not _TO_UNSIGNED.search(text):
            choices.signed_conversions.add(label)
        for index, each in enumerate(block.instructions):
            if each.op.flow is not CALL and each.op.flow is not Flow.TAIL_CALL:
                continue
            step = step_for(each.op)
            if each.op.flow is Flow.TAIL_CALL:
                choices.tail_calls.add(label)
            if LIBRARY_FUNCTION.fullmatch(name := library_callee(step)):
                unit = "r1" if name.startswith(("__aeabi_memset", "__aeabi_memclr")) else "r2"
                size = _size_passed(block, index, unit, made)
                choices.library_calls.setdefault(label, []).append((name, size))
            elif not name:
                choices.library_calls.setdefault(label, []).append(OTHER_CALL)
            if step.callee and not name:
                choices.kept_calls.add((label, "@" + symbol_name(str(step.callee.value))[0]))
            choices.fuses |= name in ("fma", "fmaf")
    return choices


def _sizes_accessed(instruction: Instruction) -> Iterator[int]:
    """FastISel leaves memory operands out, or gives them the size of a whole object."""
    shared = [
        each
        for each in (instruction.memory_operands if instruction.memory else ())
        if each.base not in _NOT_SHARED
        and not (each.base.startswith("%fixed-stack") and each.is_invariant)
    ]
    row = instruction.op.row
    if (shared or not instruction.memory) and 0 < row.access_size <= 4 and not row.is_vector:
        yield row.access_size
    elif lanes := _BY_LANES.match(instruction.op.opcode):
        size, width = _SIZES[lanes[1]], int(lanes[2])
        is_masked = any(each.startswith("%") for each in map(str, instruction.op.values[-2:]))
        is_whole = 8 * size == width and not is_masked and not row.has_lane_offsets
        yield from [4] * 4 if is_whole else [size] * (128 // width)
    else:
        yield from (piece for each in shared for _, piece in pieces_of(each.size or 4))


def _may_copy_an_argument(block: Block) -> bool:
    """The loop that copies a large `byval` has a constant count, and no memory operands."""
    return block.number in block.successors and not any(e.memory for e in block.instructions)


class Correspondence(SelectionHints):
    def __init__(self, allowance: int, *, is_thorough: bool = False, unrolling: int = 0) -> None:
        """With work for `unrolling`, the sides do not meet at joins, but go on to a loop."""
        super().__init__(Cuts.AT_LOOPS, allowance)
        self.is_thorough, self._unrolling = is_thorough, unrolling

    def most_work(self, steps: int) -> int:
        return self._unrolling or super().most_work(steps) + _WORK_FOR_A_STEP * steps

    def begin(self, addresses: Addresses) -> None:
        before, after = self.programs = addresses.programs
        translation = before.function
        assert isinstance(translation, Translation)
        self._masks, self._poisons = translation.masks, set(translation.poisons.values())
        self._samples, self._firsts = Samples(), dict[tuple[int, ...], Term]()
        self._labels = [self._label_at(each) for each in self.programs]
        self._ranks = {label: at for at, label in enumerate(dict.fromkeys(self._labels[BEFORE]))}
        sources = Counter(to for each in translation.body.blocks for to in set(each.successors))
        joins = [
            label
            for label, number in translation.starts.items()
            if sources[label] > 1 and number in before.starts
        ]
        self._phis: dict[int, tuple[list[Location], list[Location]]] = {}
        self.meetings = set(), set()
        classes = classes_in(after.function)
        named = {"%" + unquoted(e.ir_name): e for e in reversed(after.function.blocks) if e.ir_name}
        phis = {
            each.label: [e.name for e in each.instructions if e.opcode == "phi"]
            for each in translation.body.blocks
        }
        for label in (each for each in joins if each in named):
            position, block = before.starts[translation.starts[label]], named[label]
            if not self._unrolling:
                self.meetings[BEFORE].add(position)
                self.meetings[AFTER].add(after.starts[block.number])
            words = [
                (str(w.value), 0)
                for e in phis[label]
                for one in translation.phis.get(e, ())
                for w in one.words
            ]
            lanes = [
                one
                for e in block.instructions
                if e.op.row.is_phi
                for one in _lanes_of(e.op, classes)
            ]
            old, new = (
                before.graph.live_virtual_registers(position),
                after.graph.live_virtual_registers(after.starts[block.number]),
            )
            self._phis[position] = (
                [e for e in words if e[0] in old],
                [e for e in lanes if e[0] in new],
            )
        self.block_starts = {after.starts[each.number] for each in named.values()}
        self.unrolled = {
            after.starts[each.number]
            for each in after.function.blocks
            if each not in named.values() and _may_copy_an_argument(each)
        }
        # To run on past a call that does not return may seem to close a loop.
        self.unrolled |= {
            after.starts[e.number] for label, e in named.items() if sources[label] < 2
        }.intersection(after.graph.loop_heads)
        self.split_accesses = self._uneven_accesses()

    def _accesses(self, side: int) -> Iterator[tuple[int, _Kind]]:
        """With their positions. Most loads of the result can be cut to fit the IR's."""
        program, labels = self.programs[side], self._labels[side]
        for at, step in enumerate(program.steps):
            if step.stores or (step.loads and self.is_thorough):
                for size in _sizes_accessed(program.instructions[at]):
                    yield at, _Kind(labels[at], step.stores, size)

    def _uneven_accesses(self) -> list[set[int]]:
        """Where the result has accesses of sizes that the IR's do not account for."""
        accesses = [list(self._accesses(side)) for side in (BEFORE, AFTER)]
        old, new = (Counter(kind for _, kind in some) for some in accesses)
        changed = (new - old) + (old - new)
        blocks = {each.label for each in (changed if self.is_thorough else new - old)}
        if self.is_thorough:
            return [{at for at, e in enumerate(some) if e in blocks} for some in self._labels]
        return [{at for at, e in some if e in changed and e.label in blocks} for some in accesses]

    @staticmethod
    def _label_at(program: Program) -> list[str]:
        labels = labels_of(program.function)
        starts = {position: labels[number] for number, position in program.starts.items()}
        found, label = [], ""
        for position in range(len(program.steps)):
            found.append(label := starts.get(position, label))
        return found

    def blocks_ahead(self, path: Path) -> int:
        old, new = (
            self._ranks.get(self._labels[e][path.sides[e].position], 0) for e in (BEFORE, AFTER)
        )
        return new - old

    def widening(self, cut: Cut) -> Sequence[Path]:
        """Phis pair in order. Each pair gets a new value."""
        path = next(each for some in cut.arrivals.values() for each in some)
        position = path.sides[BEFORE].position
        if position not in self.programs[BEFORE].graph.loop_heads or position not in self._phis:
            return ()
        guess, terms = path.copy(), path.overlaps.addresses.terms
        old, new = (each.values for each in guess.sides)
        words, lanes = self._phis[position]
        twins = {lane: word for word, lane in self._paired_phis(path)}
        old.update({each: terms.variable(("guess", each)) for each in words})
        new.update({e: terms.variable(("guess", twins.get(e, e))) for e in lanes})
        for each in guess.sides:
            each.memory = Memory(terms.variable("guess"))
        # It may also raise exception flags, and make calls that overwrite their arguments.
        for unit in new.keys() & units_in(STICKY_UNITS):
            new[unit] = terms.variable(("guess", unit), ones_of(unit))
        outgoing = path.overlaps.addresses.of(OUTGOING)
        size = self.programs[BEFORE].function.frame.call_frame_size or 0
        guess.sides[AFTER].forgotten |= {outgoing + at for at in range(0, size, 4)}
        return [guess]

    def _mask(self, location: Location) -> int:
        return self._masks.get(location[0], WORD) if isinstance(location, tuple) else WORD

    def _paired_phis(self, path: Path) -> Iterator[tuple[Location, Location]]:
        """Those that plainly agree. They come in the same order on both sides."""
        old, new = (each.values for each in path.sides)
        words, lanes = self._phis.get(path.sides[BEFORE].position, ([], []))
        waiting = list(words)

        def agree(word: Location, lane: Location) -> bool:
            if word not in old or lane not in new:
                return word not in old and (
                    lane not in new
                    or (len(words) == len(lanes) and words.index(word) == lanes.index(lane))
                )
            return old[word] is new[lane] or old[word] & self._mask(word) is new[lane] & self._mask(
                word
            )

        for lane in lanes:
            if twin := next((each for each in waiting if agree(each, lane)), None):
                waiting.remove(twin)
                yield twin, lane

    def twins(self, path: Path) -> Iterator[tuple[Location, Location]]:
        old, new = (each.values for each in path.sides)
        found = dict(self._paired_phis(path))
        phis, phi_lanes = self._phis.get(path.sides[BEFORE].position, ([], []))
        lanes = [each for each in new if isinstance(each, tuple) and each not in phi_lanes]
        held = {new[each] for each in lanes}
        lonely: list[Location] = []
        for word, term in old.items():
            if not isinstance(word, tuple) or word in phis or word[0] in self._poisons:
                continue
            mask = self._mask(word)
            if term in held:
                continue
            if mask != WORD and (twin := next((e for e in lanes if new[e] & mask is term), None)):
                found[word] = twin
            else:
                lonely.append(word)
        yield from found.items()
        matched = {*old.values(), *map(new.get, found.values())}
        yield from self._alike(lonely, [each for each in lanes if new[each] not in matched], path)
        phi_lanes = [each for each in phi_lanes if each in new and each not in found.values()]
        yield from self._alike([e for e in phis if e in old and e not in found], phi_lanes, path)

    def like_terms(self, term: Term, others: Iterable[Term]) -> Iterator[Term]:
        first, distances = self._samples.of(term)[0], self._samples.distances(term)
        for other in others if any(distances) else ():
            if self._samples.distances(other) == distances:
                yield other + (first - self._samples.of(other)[0])

    def twin_of(self, term: Term) -> Term:
        """The first that has had the same samples, if those vary enough to mean something."""
        samples = tuple(self._samples.of(term))
        return self._firsts.setdefault(samples, term) if len(set(samples)) > 2 else term

    def _alike(
        self, words: list[Location], lanes: list[Location], path: Path
    ) -> Iterator[tuple[Location, Location]]:
        """For each lane, the word that it agrees with on most samples."""
        old, new = (each.values for each in path.sides)

        def score(lane: Location, word: Location) -> int:
            pairs = zip(self._samples.of(old[word]), self._samples.of(new[lane]), strict=True)
            return sum(not (one ^ other) & self._mask(word) for one, other in pairs)

        for lane in lanes:
            if words:
                word = max(words, key=partial(score, lane))
                if score(lane, word) or len(words) == 1:
                    words.remove(word)
                    yield word, lane
