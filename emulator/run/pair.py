"""Two programs, run side by side."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

from backend.ir.module import symbols_in
from backend.memo import cached_method
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT, UNDEF
from emulator.code import alignment
from emulator.code.markers import MARKERS
from emulator.code.program import Program
from emulator.code.step import Step
from emulator.encode.assembler import AssembledCode, assemble
from emulator.run.compare import (
    differences,
    ending_text,
    shares_a_volatile_access,
    splits_a_volatile_load,
    up_to_a_difference,
)
from emulator.run.convention import (
    NOT_EXTENDED,
    PADDING_DIFFERS,
    extended,
    has_narrow_values,
    is_in_padding,
)
from emulator.run.inputs import SP_WORD, Inputs
from emulator.run.machine import FUEL, Machine, bytes_swapped
from emulator.run.outcome import LEAVES, Access, Call, End, Outcome
from emulator.run.stack import RunStack
from emulator.run.virtual import GARBAGE
from emulator.verdict import Coverage
from emulator.witness import Difference, OfControl, OfNewLoad, OfTermination
from isa.conditions import holds
from isa.registers import SP

Start = tuple[int, int]  # a position on each side
ENTRY: Start = (0, 0)

# A side is taken never to end if it is still running after this many times the other's fuel.
PATIENCE = 25
_ENDLESS = f"is still running after {FUEL * PATIENCE:,} instructions"
_FUEL_WITH_PROBES = 4 * FUEL
_ORDINARY_FLOAT = 0x3FEDCBA9  # which no conversion takes to zero
_COST_OF_A_RUN = 15
_MOST_MENDS = 4


@dataclass
class Runs:
    before: Outcome
    after: Outcome
    differences: list[Difference]

    @property
    def is_one_sided(self) -> bool:
        """Whether only the original came to an end."""
        return self.after.end is End.OUT_OF_FUEL and self.before.end in LEAVES


def _addresses_in(outcome: Outcome) -> list[int]:
    return [each.address for each in outcome.events if isinstance(each, Access)]


def _finds_garbage(step: Step) -> bool:
    virtual = (each for each in step.op.operands if each.kind == "v")
    return (
        bool(step.undefined_reads)
        or step.op.row.is_implicit_def
        or any(each.flags & UNDEF for each in virtual)
    )


def _with_undefined_reads_scrambled(program: Program) -> Function:
    """Before each `undef` read, the register is given the garbage value.

    A push that only makes room may name a register that is still needed, so it is left alone.
    """
    needed: dict[Operation, int] = {}
    for position, step in enumerate(program.steps):
        if step.undefined_reads and step.stores and step.writes & SP:
            needed[step.op] = needed.get(step.op, 0) | program.graph.live[position + 1]

    def scrambled(instruction: Instruction) -> Iterator[Instruction]:
        op = instruction.op
        for each in op.operands if not op.is_debug else ():
            is_undefined = each.flags & (UNDEF | DEF) == UNDEF and each.kind != "v"
            if is_undefined and not each.units & op.uses and each.units & ~needed.get(op, 0):
                output = each.flagged(add=DEF, remove=UNDEF | IMPLICIT)
                yield Instruction(Operation("IMPLICIT_DEF", [output], 1))
        yield instruction

    return program.function.rewritten(scrambled)


def executed(program: Program, outcome: Outcome) -> list[tuple[int, bool]]:
    """From a run that probed every step: each position, and whether its condition held."""
    return [
        (each.position, holds(program.steps[each.position].condition, each.flags))
        for each in outcome.probes
        if program.steps[each.position].op not in MARKERS
    ]


def _first_loaded(outcome: Outcome) -> dict[int, int]:
    loads = (each for each in reversed(outcome.accesses) if not each.is_store)
    return dict(byte for each in loads for byte in each.bytes_by_address())


class Pair:
    def __init__(self, before: Program, after: Program) -> None:
        self.before, self.after = before, after
        self.doubt = ""  # a difference that was seen, and may or may not be a fault
        self.work = 0  # of all its runs, as `budget` counts it
        self.doubtful_inputs: Inputs | None = None  # that show it from the entry
        self.coverage = Coverage()
        self.minds_faults = False  # which take traced runs to see
        self.is_machine_code = any(each.is_of_machine_code for each in (before, after))

    def images(
        self, start: Start, probes: tuple[Collection[int], Collection[int]] = ((), ())
    ) -> tuple[AssembledCode, AssembledCode]:
        return (
            assemble(self.before, probes=probes[0], checkpoints=start[:1]),
            assemble(self.after, probes=probes[1], checkpoints=start[1:]),
        )

    @cached_method
    def plain_images(self, start: Start) -> tuple[AssembledCode, AssembledCode]:
        return self.images(start)

    @cached_method
    def traced_images(self, start: Start) -> tuple[AssembledCode, AssembledCode]:
        """Both sides, assembled with a probe at every step."""
        everywhere = range(len(self.before.steps)), range(len(self.after.steps))
        return self.images(start, everywhere)

    def run_one(
        self, image: AssembledCode, slot: int, inputs: Inputs, start: int, **how: Any
    ) -> Outcome:
        outcome = Machine.for_image(image, slot).run(image, inputs, start, **how)
        self.work += _COST_OF_A_RUN + outcome.work + len(outcome.events)
        return outcome

    def run(
        self,
        images: tuple[AssembledCode, AssembledCode],
        inputs: Inputs,
        start: Start,
        *,
        elsewhere: bool = False,
        is_patient: bool = True,
        fuel: int = FUEL,
    ) -> Runs:
        first = 2 if elsewhere else 0
        before = self.run_one(images[0], first, inputs, start[0], fuel=fuel)
        runs = self.run_after(before, images[1], inputs, start[1], first + 1, fuel=fuel)
        if is_patient and runs.is_one_sided:
            return self.run_after(
                before, images[1], inputs, start[1], first + 1, fuel=FUEL * PATIENCE
            )
        return runs

    def run_traced(self, inputs: Inputs, start: Start) -> Runs:
        """With fuel enough to get as far as plain runs do, though probes use some."""
        images = self.traced_images(start)
        return self.run(images, inputs, start, is_patient=False, fuel=_FUEL_WITH_PROBES)

    def run_after(
        self,
        before: Outcome,
        image: AssembledCode,
        inputs: Inputs,
        start: int,
        slot: int = 1,
        **how: Any,
    ) -> Runs:
        """With the usual fuel, that the result does not end is only a suspicion."""
        after = self.run_one(image, slot, inputs, start, original=before, **how)
        runs = Runs(before, after, differences(self.before, before, after))
        if runs.is_one_sided and not runs.differences:
            runs.differences = [OfTermination("how it leaves", ending_text(before), _ENDLESS)]
        return runs

    def obeying(self, inputs: Inputs) -> Inputs:
        """As near as it gets to these, and with narrow values extended as the convention says."""
        for _ in range(_MOST_MENDS if has_narrow_values(self.before) else 0):
            outcome = self.run_one(self.plain_images(ENTRY)[0], 0, inputs, 0)
            if (mended := extended(self.before, inputs, outcome)) is inputs:
                break
            inputs = mended
        return inputs

    def confirm(self, inputs: Inputs, start: Start) -> Runs:
        """Run both sides, and keep the differences that are real.

        They must show on the plain code, show again with the code at another address (so they do
        not come from a wild pointer into it), and not depend on what the original leaves undefined
        or promises never to happen.
        """
        runs = self._confirm(inputs, start, is_patient=False)
        if any(isinstance(each, OfTermination) for each in runs.differences):
            longer = self.run(self.plain_images(start), inputs, start)
            return longer if longer.is_one_sided else self._confirm(inputs, start, is_patient=True)
        if self.minds_faults and not runs.differences:
            runs.differences = self._new_faults(inputs, start)
        return runs

    def _is_misaligned(self, before: Outcome) -> bool:
        from emulator.run.faults import first_accesses

        accesses = first_accesses(self.before, before, alignment.promised)
        return any(each.is_misaligned for each in accesses)

    def _new_faults(self, inputs: Inputs, start: Start) -> list[Difference]:
        from emulator.run.faults import new_faults

        traced = self.run_traced(inputs, start)
        return new_faults((self.before, self.after), traced.before, traced.after)

    def _confirm(self, inputs: Inputs, start: Start, *, is_patient: bool) -> Runs:
        run = partial(self.run, inputs=inputs, start=start, is_patient=is_patient)
        runs = run(self.plain_images(start))
        if runs.differences:
            again = run(self.plain_images(start), elsewhere=True).differences
            found = [each for each in runs.differences if each in again]
            is_real = found and not (start == ENTRY and self._abuses_the_frame(inputs, runs))
            if is_real and extended(self.before, inputs, runs.before) is not inputs:
                is_real, self.doubt = False, self.doubt or NOT_EXTENDED
            if is_real and splits_a_volatile_load(runs.before, runs.after):
                is_real, self.doubt = False, self.doubt or "a volatile access is split or joined"
            may_share = is_real and self.after.liberties.shares_volatile
            if may_share and shares_a_volatile_access(runs.before, runs.after):
                is_real, self.doubt = (
                    False,
                    self.doubt or "a volatile access is also plain",
                )
            found = self._defined_only(found, runs, inputs, start) if is_real else []
            if found and (alias := self._alias_in_use):
                self.doubt, found = self.doubt or f"runs do not know that {alias}", []
            runs.differences = found and self._allowed_only(found, runs, inputs, start)
        return runs

    def _allowed_only(
        self, found: list[Difference], runs: Runs, inputs: Inputs, start: Start
    ) -> list[Difference]:
        """Those that do not rest on an overlap or a layout that the compiler may have ruled out."""
        has_promises = any(each.memory for each in self.before.instructions)
        if not (has_promises or self.is_machine_code):
            return found
        traced = self.run_traced(inputs, start)
        is_cut_short = len(traced.before.events) < len(runs.before.events)
        if is_cut_short and not all(each in traced.differences for each in found):
            return []  # it is too long to look into
        if all(isinstance(e, OfNewLoad) for e in found) and self._is_misaligned(traced.before):
            return []  # unicorn then loads more than is asked for
        if self.is_machine_code:
            found = self._stated_only(found, traced, inputs, start)
        return [] if found and has_promises and self._overlaps(traced) else found

    @cached_property
    def _alias_in_use(self) -> str:
        """Runs give each name an address of its own."""
        if not (ir := self.before.function.ir) or not ir.module.aliases:
            return ""
        texts = [e for side in (self.before, self.after) for e in side.function.constants.values()]
        for side in (self.before, self.after):
            texts += [
                str(e.value) for step in side.steps for e in step.op.operands if e.kind == "s"
            ]
        names = set(symbols_in(" ".join(texts)))
        meant = Counter(ir.module.aliases.get(each, each) for each in names)
        shared = (each for each in sorted(names) if each in ir.module.aliases)
        return next((f"{e} is an alias" for e in shared if meant[ir.module.aliases[e]] > 1), "")

    def _abuses_the_frame(self, inputs: Inputs, runs: Runs) -> bool:
        """Whether an input points into the frame, or the original strays from it or overflows."""
        stack = RunStack(self.before, runs.before.entry_sp)
        if any(not stack.has_room(each.state[SP_WORD]) for each in runs.before.calls):
            return True
        given = [word for at, word in inputs.words.items() if at != SP_WORD]
        is_big_endian = self.before.function.target.is_big_endian
        spoiled: set[int] = set()  # by the result's prologue
        for event in takewhile(lambda each: not isinstance(each, Call), runs.after.events):
            if isinstance(event, Access) and event.is_store and stack.is_own(event.address):
                spoiled.update(event.addresses)
        # A callee may since have filled it in, and then both sides find the same.
        old, new = map(_first_loaded, (runs.before, runs.after))
        spoiled &= {address for address, _ in new.items() - old.items()}
        written: set[int] = set()
        for event in runs.before.accesses:
            address = event.address
            if event.is_store and stack.is_own(address) and stack.is_the_results_alone(address):
                return True
            if event.is_store:
                written.update(range(address, address + event.size))
            elif address in written:
                continue
            elif not stack.is_own(address):
                value = event.value
                given.append(bytes_swapped(value, event.size) if is_big_endian else value)
            elif not spoiled.isdisjoint(event.addresses) or stack.is_private(address):
                return True
        return any(stack.is_own(each) and stack.is_in_use(each) for each in given)

    def _stated_only(
        self, found: list[Difference], traced: Runs, inputs: Inputs, start: Start
    ) -> list[Difference]:
        from emulator.run import unstated

        found = [each for each in found if not is_in_padding(self.before, each, inputs)]
        if not found:
            self.doubt = self.doubt or PADDING_DIFFERS
            return []
        if all(map(unstated.is_of_two_nans, found)):
            self.doubt = self.doubt or unstated.NANS_DIFFER
            return []
        programs = self.before, self.after
        if not (found := unstated.beyond_the_frame(programs, traced.before, found)):
            self.doubt = self.doubt or unstated.FRAMES_DIFFER
            return []
        if doubt := unstated.overlap_by_chance(programs, (traced.before, traced.after)):
            if start == ENTRY and not self.doubtful_inputs:
                self.doubt, self.doubtful_inputs = doubt, inputs
            self.doubt = self.doubt or doubt
        return [] if doubt else found

    def _overlaps(self, traced: Runs) -> bool:
        from emulator.run.overlap import overlap_objection

        objection = overlap_objection(
            (self.before, self.after), *up_to_a_difference(self.before, traced.before, traced.after)
        )
        self.doubt = self.doubt or objection or ""
        return objection is not None

    @cached_property
    def _scrambled(self) -> Program | None:
        if not any(map(_finds_garbage, self.before.steps)):
            return None
        return Program(
            _with_undefined_reads_scrambled(self.before),
            other=self.after.function,
            outlined=self.before.outlined,
        )

    def _defined_only(
        self, found: list[Difference], runs: Runs, inputs: Inputs, start: Start
    ) -> list[Difference]:
        if not (program := self._scrambled):
            return found
        block, index = self.before.place(start[0])
        wanted = self.before.instructions[start[0]]
        position = program.starts[block] + index
        while program.instructions[position] != wanted and position < program.missing:
            position += 1
        while (
            position > program.starts[block] + index
            and program.steps[position - 1].op.row.is_implicit_def
        ):
            position -= 1
        image = assemble(program, checkpoints=[position])
        for garbage in (0, ~GARBAGE % 2**32, 1, _ORDINARY_FLOAT):
            other = self.run_one(image, 0, inputs, position, garbage=garbage)
            unstable = differences(self.before, runs.before, other)
            if other.end is not runs.before.end or any(isinstance(e, OfControl) for e in unstable):
                return []
            if _addresses_in(other) != _addresses_in(runs.before):  # so the original is undefined
                return []
            places = {each.what for each in unstable}
            found = [each for each in found if each.what not in places]
        return found
