"""A function as one list of steps, in the order in which it is written."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Mapping
from functools import cached_property, reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

from backend.analysis.it_blocks import conditions_in
from backend.analysis.ssa import incoming
from backend.binary.provenance import provenance_of
from backend.mir import operands as operand
from backend.mir.constants import symbol_name
from backend.mir.header import OF_RTL
from backend.mir.instruction import Instruction, Operation, may_be_ordered
from backend.mir.memory_operands import MemoryOperand, can_move_freely
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, UNDEF
from emulator.code import places
from emulator.code.abi import FLOAT_CONTROL, Abi
from emulator.code.expansions import WITHIN
from emulator.code.expansions.expander import Expander
from emulator.code.flow import FlowGraph
from emulator.code.lanes import WIDEST, classes_in, width_of_class
from emulator.code.layout import awaits_prologue, writes_prologue
from emulator.code.markers import DEAD_END, END, MARKERS, MISSING, SPIN
from emulator.code.outlined import RETURN_TO_CALLER, outlined_callee
from emulator.code.stack import Stack, returns_twice
from emulator.code.step import Step, is_label, step_for, step_in_context
from isa.faults import alignment_needed
from isa.registers import LR, SP, STICKY_UNITS
from isa.row import BRANCH, CALL, EXITS, NEXT, NO_CODE, Flow

_GO_ON = frozenset({NEXT, CALL})


def _kin(step: Step) -> tuple[Hashable, ...]:
    """The same for an access and for what it becomes when it loses its memory operand."""
    return ("by label", step.writes) if step.op.row.loads_by_label else step.key


class Liberties(NamedTuple):
    """What GCC's passes do, and LLVM's do not."""

    # A volatile access stays in order only with others, and with what it may overlap.
    crosses_volatile: bool = False
    shares_volatile: bool = False  # one instruction makes such an access, or a plain one, by path
    drops_idle_stores: bool = False  # of what memory holds already
    moves_prologue: bool = False  # past a read of `sp` by another name


_OF_GCC = Liberties(
    crosses_volatile=True, shares_volatile=True, drops_idle_stores=True, moves_prologue=True
)


class Program:
    """One function, or one side of a pair: see `programs_of`.

    To run off a block without successors is undefined, so an original stops there. The result of a
    pass goes on into the next block, as it would on the hardware.
    """

    def __init__(
        self,
        function: Function,
        *,
        other: Function | None = None,
        is_result: bool = False,
        outlined: Mapping[str, Function] | None = None,
        original: "Program | None" = None,
        stacks: tuple[Stack, Stack] | None = None,
    ) -> None:
        self.function, self.is_result = function, is_result
        self.original = original
        self._other = other or function
        self._sides = (self._other, function) if is_result else (function, self._other)
        self.is_thumb = function.is_thumb
        self.instructions: list[Instruction] = []
        self.starts: dict[int, int] = {}  # the position of each block
        self._phis: dict[int, list[Operation]] = {}
        self._moves: dict[tuple[int, int], int] = {}
        self._it_conditions: dict[int, int] = {}  # by position
        self._lifetime_ends: list[tuple[int, str]] = []
        self._islands: dict[int, int] = {}  # for each label, the pool entry that stands there
        self.outlined = outlined or {}
        # For each position in an expansion: where that begins, and what it stands for.
        self.expansions: dict[int, tuple[int, Operation]] = {}
        self._expander: Expander = (
            original._expander if original else Expander(*self._sides, self.outlined)
        )
        if stacks:
            self._expander.stacks = stacks
        self._lay_out()
        self._block_positions = list(self.starts.values())
        self.missing = self._append(MISSING)
        self.spin = self._append(SPIN)
        self.targets: dict[int, tuple[int, ...]] = {}
        self._link()
        # Only IR comes with its stacks, and none of its operations will be met again.
        self.steps = list(map(Step if stacks else step_for, [e.op for e in self.instructions]))
        self._refine_steps()

    def _append(self, instruction: Instruction) -> int:
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _lay_out(self) -> None:
        blocks, code = self.function.blocks, self.instructions
        for block in blocks:
            if block.instructions and block.instructions[0].op.row.is_phi:
                self._phis[block.number] = [e.op for e in block.instructions if e.op.row.is_phi]
        dead_ends = self.function.dead_ends()
        by_context = self._expander.by_context(self.is_result)
        unusual = self._expander.blocks_to_look_at(self.is_result).union(by_context, self._phis)
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            self.starts[block.number] = len(code)
            if block.number in unusual:
                code += self._expanded(block, by_context.get(block.number, {}))
            else:
                code += block.instructions
            if following and (block.number in dead_ends or self._phis) and block.reaches_its_end:
                if block.number in dead_ends:
                    code.append(DEAD_END)
                elif following.number in self._phis:
                    code.append(self._parallel_move(block.number, following.number))
        code.append(END)

    def _expanded(self, block: Block, given: dict[int, list[Instruction]]) -> list[Instruction]:
        own: list[Instruction] = []
        conditions = conditions_in(block)
        for index, instruction in enumerate(block.instructions):
            if instruction.op.is_debug:
                continue
            at, steps = len(self.instructions) + len(own), given.get(index)
            if steps is not None or (
                steps := self._expander.steps_for(instruction, self.is_result)
            ):
                self.expansions |= dict.fromkeys(range(at, at + len(steps)), (at, instruction.op))
                own += steps
            elif instruction.op.row.ends_lifetime:
                self._lifetime_ends.append((at, str(instruction.op.values[0])))
            elif instruction.op.is_step:
                # The hardware obeys the IT, not the predicate under it.
                if (condition := conditions.get(index)) is not None:
                    self._it_conditions[at] = condition
                own.append(instruction)
        return own

    def may_have_pushed(self, position: int) -> bool:
        """Before a call that the original makes with nothing pushed: then `sp` may differ."""
        if self.steps[position].op.row.operation == "blxns":
            return self._expander.writes_out_non_secure_calls
        return position in self.expansions and bool(outlined_callee(self.expansions[position][1]))

    @cached_property
    def reuses_memory_at(self) -> set[int]:
        """Where an object has ended whose memory another may now take."""
        return {at for at, name in self._lifetime_ends if name in self.stack.merged}

    @property
    def pushes_around_calls(self) -> bool:
        return bool(self.outlined) or self._expander.writes_out_non_secure_calls

    def stack_arguments_at(self, position: int) -> int | None:
        """How many bytes of them a call takes at most, if anything says."""
        callee, provenance = self.steps[position].callee, provenance_of(self.function)
        if provenance:
            name = symbol_name(str(callee.value))[0] if callee else ""
            return provenance.stack_arguments.get(name)
        return self.function.frame.call_frame_size

    @cached_property
    def returns_twice(self) -> bool:
        return returns_twice(self.function)

    @cached_property
    def has_virtual_registers(self) -> bool:
        return self.function.has_virtual_registers

    @cached_property
    def _widths(self) -> dict[str, int]:
        return {each: width_of_class(name) for each, name in classes_in(self.function).items()}

    def width_of(self, register: operand.Operand) -> int:
        """At least as many words as it has."""
        return self._widths.get(str(register.value), WIDEST) if register.kind == "v" else WIDEST

    def phis_at(self, position: int) -> list[str]:
        """The registers that the PHIs of the block there define."""
        return [str(op.values[0]) for op in self._phis.get(self.block_at(position).number, ())]

    def _parallel_move(self, source: int, block: int) -> Instruction:
        """The PHIs of a block, as one move that happens on the edge from `source`."""
        outputs, inputs = [], []
        for phi in self._phis[block]:
            output = phi.operands[0]
            undefined = output.flagged(add=UNDEF, remove=DEF)
            outputs.append(output)
            inputs.append(next((value for value, at in incoming(phi) if at == source), undefined))
        return Instruction(Operation("PHI", outputs + inputs, len(outputs)))

    def entry_from(self, source: int, block: int) -> int:
        """Where control goes on the edge between two blocks."""
        if block not in self._phis:
            return self.starts.get(block, self.missing)
        if (source, block) not in self._moves:
            self._moves[source, block] = self._append(self._parallel_move(source, block))
            jump = Instruction(Operation("B", [operand.block_reference(block)]))
            self.targets[self._append(jump)] = (self.starts[block],)
        return self._moves[source, block]

    def enters_its_table(self, position: int) -> bool:
        """Whether this jump goes to an entry itself, and not where an entry says."""
        op, provenance = self.instructions[position].op, provenance_of(self.function)
        entering = provenance.entering if provenance else {}
        return entering.get(str(op.jump_tables[0]), op.row.enters_its_table)

    def entry_by_jump(self, position: int, block: int) -> int:
        """Where an indirect jump goes that lands in this block."""
        source = self.block_at(position).number
        return self._moves.get((source, block), self.starts.get(block, self.missing))

    def _link(self) -> None:
        tables = self.function.jump_tables
        written = enumerate(self.instructions[: self.missing])
        for position, op in [(at, e.op) for at, e in written if e.op.flow not in _GO_ON]:
            numbers: list[int] | tuple[int, ...] = op.blocks
            if position in self.expansions and numbers and numbers[0] <= WITHIN:
                self.targets[position] = (self.expansions[position][0] + WITHIN - numbers[0],)
                continue
            if op.flow is BRANCH and not self._phis:
                self.targets[position] = (self.starts.get(numbers[0], self.missing),)
                continue
            if op.row.is_island_entry and op.kinds == "ici":
                self._islands[int(op.values[0])] = int(op.values[1])
            elif op.flow is Flow.TABLE:
                numbers = tables.get(op.jump_tables[0]) or [-1]
            elif op.row.is_asm_goto:
                numbers = [self.label_of(each) for each in op.operands if is_label(op, each)]
            elif op.flow is Flow.JUMP:
                for number in self._phis.keys() & {each.number for each in self.jump_targets}:
                    self.entry_from(self.block_at(position).number, number)
            if numbers:
                source = self.block_at(position).number
                self.targets[position] = tuple(self.entry_from(source, n) for n in numbers)
        for block in self.function.blocks if self._phis else ():
            for number in block.successors:
                self.entry_from(block.number, number)

    def _refine_steps(self) -> None:
        """Give steps what depends on the function: constants' contents, and IT blocks."""
        for position, instruction in enumerate(self.instructions):
            op = instruction.op
            if op.refers and ("c" in op.kinds or (op.blocks and op.flow is NEXT)):
                self.steps[position] = step_in_context(op, self._referent_of(op))
            elif op.row.ordered and self._expander.is_no_event(op):
                self.steps[position] = Step(op)
                self.steps[position].ordered = False
        for position, condition in self._it_conditions.items():
            step = self.steps[position]
            self.steps[position] = step_in_context(step.op, step.referent, condition)

    def _referent_of(self, op: Operation) -> str:
        """What its constant-pool entry holds, or the name of the block whose address it takes."""
        if "c" not in op.kinds:
            return self.names.get(op.blocks[0], f"bb.{op.blocks[0]}")
        number = int(op.values[op.kinds.index("c")])
        if self._islands and op.flow is NEXT:
            number = self._islands.get(number, ~number)
        content = self.function.constants.get(number, f"%const.{number}")
        return re.sub(r"%bb\.(\d+)", self._lasting_name, content) if "%bb." in content else content

    def _lasting_name(self, reference: re.Match[str]) -> str:
        number = int(reference[1])
        return f"%ir-block.{self.names[number]}" if number in self.names else reference[0]

    @cached_property
    def names(self) -> dict[int, str]:
        """Names that outlast renumbering, of the blocks that are entered by their address.

        Those that the IR does not name go by number if the other side has the same numbers.
        """
        nameless, others = (
            [each.number for each in one.blocks if each.is_address_taken and not each.ir_name]
            for one in (self.function, self._other)
        )
        nameless = sorted(nameless) if set(nameless) == set(others) else nameless
        pads = (block.number for block in self.function.blocks if block.is_landing_pad)
        return (
            {number: f"#pad{index}" for index, number in enumerate(pads)}
            | {block.number: block.ir_name for block in self.jump_targets}
            | {number: f"#{index}" for index, number in enumerate(nameless)}
        )

    def label_of(self, label: operand.Operand) -> int:
        """The number of the block that a block operand or a `blockaddress` names; -1 if none."""
        if label.kind == "b":
            return int(label.value)
        return self.named_blocks.get(places.block_name(str(label.value)), -1)

    @cached_property
    def named_blocks(self) -> dict[str, int]:
        """The blocks that an indirect jump can reach, by the name of their address."""
        named = {each.ir_name: each.number for each in self.function.blocks if each.ir_name}
        return named | {name: number for number, name in self.names.items()}

    @cached_property
    def jump_targets(self) -> list[Block]:
        return [each for each in self.function.blocks if each.is_address_taken]

    def targets_of_jump(self, position: int) -> list[Block]:
        """Where in the function an indirect jump may land. To land elsewhere is undefined."""
        if self.steps[position].op.row.returns_from_exception:
            return []
        source = self.block_at(position)
        listed = set(source.successors)
        return [
            each
            for each in self.jump_targets
            if each.number in listed or not source.lists_successors
        ]

    @cached_property
    def blocks_by_address(self) -> dict[str, int]:
        """For the name of each block that an indirect jump can enter, its number."""
        symbols = {
            str(value) for step in self.steps if "s" in step.op.kinds for value in step.op.values
        }
        names = {self.names[each.number] for each in self.jump_targets}
        names.update(filter(None, map(places.block_name, symbols)))
        return {each: self.named_blocks.get(each, -1) for each in names}

    def block_at(self, position: int) -> Block:
        for (_, block), start in self._moves.items() if position > self.spin else ():
            if position in (start, start + 1):
                return self.function.blocks[list(self.starts).index(block)]
        return self.function.blocks[max(0, bisect_right(self._block_positions, position) - 1)]

    def place(self, position: int) -> tuple[int, int]:
        """The block, and how many of its steps come before this one."""
        block = self.block_at(position)
        start = self.starts[block.number] if position < self.missing else position
        steps = range(start + 1, position + 1)
        if not self.expansions:
            return block.number, len(steps)
        before = [each for each in steps if self.expansions.get(each, (each,))[0] == each]
        annotations = sum(
            self.expansions[e - 1][1].flow is NO_CODE for e in before if e - 1 in self.expansions
        )
        return block.number, len(before) - annotations

    def landing_pads(self, position: int) -> list[int]:
        if not self.pads:
            return []
        block = self.block_at(position)
        return [self.entry_from(block.number, to) for to in block.successors if to in self.pads]

    @cached_property
    def pads(self) -> set[int]:
        return self.function.landing_pads()

    def following(self, position: int) -> list[int]:
        """Where control can go once this step has executed."""
        step = self.steps[position]
        if step.flow is NEXT:
            return [position + 1]
        if step.flow is CALL:
            return [position + 1, *self.landing_pads(position)]
        if step.op in MARKERS:
            return [position + 1] if self.is_result and step.op is DEAD_END.op else []
        if step.flow is Flow.JUMP:
            return [self.entry_by_jump(position, e.number) for e in self.targets_of_jump(position)]
        if step.flow in EXITS:
            return []
        onwards = [] if step.flow in (BRANCH, Flow.TABLE) else [position + 1]
        return [*onwards, *self.targets.get(position, ())]

    @cached_property
    def graph(self) -> FlowGraph:
        return FlowGraph(self)

    @cached_property
    def abi(self) -> Abi:
        return Abi(self.function)

    @property
    def stacks(self) -> tuple[Stack, Stack]:
        """The original's, and the result's."""
        return self._expander.stacks

    @property
    def stack(self) -> Stack:
        return self.stacks[self.is_result]

    def seen_at(self, position: int) -> int:
        """The registers that can be seen if this step leaves the function."""
        step = self.steps[position]
        if step.op in MARKERS or step.op is RETURN_TO_CALLER.op:
            return LR if step.op is RETURN_TO_CALLER.op else 0
        if step.flow is Flow.JUMP and self.function.tracks_liveness:
            # A computed goto says what its targets need. Before the prologue, no jump leaves.
            block, targets = self.block_at(position), self.targets_of_jump(position)
            stays = (
                self.original or self
            ).awaits_prologue and not step.op.row.returns_from_exception
            stays = stays and bool(targets or not self.is_result)
            if stays or (block.lists_successors and targets):
                return reduce(
                    or_,
                    (each.live_ins.units for each in targets),
                    step.reads | (0 if stays else SP),
                )
        float_state = FLOAT_CONTROL if self._expander.saves_float_state else 0
        return self.abi.seen_after(step) | float_state

    @cached_property
    def awaits_prologue(self) -> bool:
        """Then each exit puts back what an epilogue would. A result's own word does not count."""
        before, after = self._sides
        if writes_prologue(before, after):
            return not self.is_result
        return awaits_prologue(before, after)

    def is_volatile(self, position: int) -> bool:
        """To LLVM, an access that has lost its memory operand is as volatile as it was."""
        instruction = self.instructions[position]
        if instruction.memory or not self.original:
            return instruction.is_volatile
        return position in self._volatile_unmarked

    @cached_property
    def volatile(self) -> set[int]:
        """All the positions of that kind."""
        steps = enumerate(self.steps)
        return {at for at, e in steps if (e.loads or e.stores) and self.is_volatile(at)}

    @cached_property
    def _volatile_keys(self) -> dict[tuple[Hashable, ...], list[bool]]:
        """For each step that is volatile somewhere: whether each of its occurrences is."""
        if not may_be_ordered("".join([each.memory for each in self.instructions])):
            return {}
        pairs = list(zip(self.steps, self.instructions, strict=True))
        found: dict[tuple[Hashable, ...], list[bool]]
        found = {_kin(step): [] for step, each in pairs if each.memory and each.is_volatile}
        for step, each in pairs if found else ():
            if (step.loads or step.stores) and _kin(step) in found:
                found[_kin(step)].append(each.is_volatile)
        return found

    @cached_property
    def _volatile_unmarked(self) -> dict[int, bool]:
        """By position, with whether that is sure. Like steps are taken to keep their order."""
        found: dict[int, bool] = {}
        for key, marks in self.original._volatile_keys.items() if self.original else ():
            like = [
                at for at, e in enumerate(self.steps) if (e.loads or e.stores) and _kin(e) == key
            ]
            guesses = marks if len(marks) == len(like) else [True] * len(like)
            for at in compress(like, guesses):
                if not self.instructions[at].memory:
                    found[at] = all(marks)
        return found

    @property
    def guesses_what_is_volatile(self) -> bool:
        """Or has split one such access in two, whose order is open."""
        halves = (e for e in self.instructions if e.memory and e.op.row.access_size == 4)
        is_split = any(o.is_volatile and o.size == 8 for e in halves for o in e.memory_operands)
        return is_split or not all(self._volatile_unmarked.values()) or self._has_lost_its_marks

    @property
    def _has_lost_its_marks(self) -> bool:
        """Machine code has none, and need not spell a volatile access as its original does."""
        if not (self.original and provenance_of(self.function)):
            return False
        if any(each.memory for each in self.instructions):
            return False
        return not {_kin(each) for each in self.steps}.issuperset(self.original._volatile_keys)

    def is_invariant(self, position: int) -> bool:
        """Whether it loads what is always there and never changes, as the original claims."""
        instruction = self.instructions[position]
        if not instruction.memory or not can_move_freely(instruction.memory):
            return False
        operands = instruction.memory_operands
        return (self.original or self).invariant_operands.issuperset(operands)

    @cached_property
    def invariant_operands(self) -> set[MemoryOperand]:
        marked = (each for each in self.instructions if each.memory)
        return {one for each in marked for one in each.memory_operands if one.can_move_freely}

    @cached_property
    def reads_sticky_flags(self) -> bool:
        """Or writes them whole."""
        effects = (each.op.row.effects(each.op.values, each.sets_flags) for each in self.steps)
        return any((each.reads | each.writes) & STICKY_UNITS for each in effects)

    @cached_property
    def may_fault(self) -> bool:
        """For its alignment, other than in a push or a pop, or by dividing by zero."""
        steps, is_strict = set(self.steps), self.function.target.needs_alignment
        accesses = (e.op for e in steps if (e.loads or e.stores) and not e.writes & SP)
        return any(each.op.row.divides for each in steps) or any(
            is_strict or alignment_needed(op.row, op.values) > 1 for op in accesses
        )

    @cached_property
    def shows_exception_flags(self) -> bool:
        """LLVM takes nobody to look at them, unless the function is `strictfp`."""
        ir = self._sides[0].ir
        return self.is_of_machine_code or bool(ir and "strictfp" in ir.attributes.split())

    @cached_property
    def is_of_machine_code(self) -> bool:
        """Whether either side is."""
        return any(map(provenance_of, self._sides))

    @cached_property
    def is_of_rtl(self) -> bool:
        """Whether the original is."""
        return OF_RTL in self._sides[0].header

    @cached_property
    def liberties(self) -> Liberties:
        return _OF_GCC if self.is_of_rtl else Liberties()

    @cached_property
    def has_its_final_sp(self) -> bool:
        """A naked function has no frame, and so no prologue to move."""
        may_move = self.liberties.moves_prologue and self.function.frame.is_laid_out
        return not (self.awaits_prologue or may_move)

    def restored_at(self, step: Step) -> int:
        restored = self.abi.restored_at(step) if self.awaits_prologue else 0
        if restored and self._expander.saves_float_state:
            floats = self.abi.float_units if step.op.row.returns_from_exception else 0
            return restored | FLOAT_CONTROL | floats
        return restored

    def unpopped_at(self, step: Step) -> int:
        """What a tail call says that it pops, where no epilogue of the pair shows that."""
        return 0 if (self.original or self).awaits_prologue else step.popped_arguments

    def ever_seen_at(self, position: int) -> int:
        """The same, and in a result also what the original's exits show."""
        step = self.steps[position]
        seen = self.seen_at(position) & ~self.restored_at(step) | self.abi.perhaps_seen_at(step)
        return seen | self.original.results if self.original and step.flow in EXITS else seen

    @cached_property
    def passed_flags(self) -> int:
        """What the original's calls and exits read. The result's may no longer say so."""
        steps = self.original.steps if self.original else ()
        return reduce(or_, (e.flags_read for e in steps if e.flags_read and e.is_transfer), 0)

    @cached_property
    def results(self) -> int:
        returns = (each for each in self.steps if each.flow in (Flow.RETURN, Flow.TAIL_CALL))
        return reduce(or_, (e.declared_reads | self.abi.perhaps_seen_at(e) for e in returns), 0)


def programs_of(
    before: Function, after: Function, outlined: Mapping[str, Function] | None = None
) -> tuple[Program, Program]:
    """`outlined` holds, by name, the outliner's functions that either side may call."""
    original = Program(before, other=after, outlined=outlined)
    result = Program(after, other=before, is_result=True, outlined=outlined, original=original)
    return original, result
