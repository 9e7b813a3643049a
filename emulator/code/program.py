"""A function as one list of steps, in the order in which it is written."""

import re
from bisect import bisect_right
from collections import OrderedDict
from functools import cached_property
from itertools import count

from backend.analysis.ssa import incoming
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, UNDEF
from emulator.code import symbols
from emulator.code.effects import Step, is_label, step_for, step_in_context
from isa import it_blocks
from isa.conditions import AL, FLAG_SETS, FLAGS_TESTED
from isa.registers import CALLEE_SAVED, CORE_UNITS, FLOAT_UNITS, LR, PC, SP, units
from isa.row import BRANCH, CALL, EXITS, NEXT, NO_CODE, Flow

# Places that no instruction marks. They are opaque, so nothing is ever assumed to pass them.
DEAD_END = Instruction(Operation("END_OF_BLOCK_WITHOUT_SUCCESSORS"))
END = Instruction(Operation("END_OF_FUNCTION"))
MISSING = Instruction(Operation("DELETED_BLOCK"))
SPIN = Instruction(Operation("ENDLESS_BRANCHING"))
MARKERS = frozenset(each.op for each in (DEAD_END, END, MISSING, SPIN))
_LOSES_LR = Instruction(Operation("IMPLICIT_DEF", [operand.register("lr", DEF)], 1))

# Liveness keeps the four flags below the register units.
FLAG_BITS = 4


class Program:
    """To run off a block without successors is undefined, and with `stops_at_dead_ends` it stops.

    Without that, control goes on into the next block, as it would on the hardware.
    """

    def __init__(self, function: Function, *, stops_at_dead_ends: bool = True) -> None:
        self.function = function
        self.stops_at_dead_ends = stops_at_dead_ends
        self.is_thumb = function.is_thumb
        self.instructions: list[Instruction] = []
        self.starts: dict[int, int] = {}  # the position of each block
        self._phis: dict[int, list[Operation]] = {}
        self._moves: dict[tuple[int, int], int] = {}
        self._skips: dict[int, dict[int, int]] = {}  # by flag set, and then by position
        self._blocks_with_it: list[Block] = []
        self._lay_out()
        self._block_positions = list(self.starts.values())
        self.missing = self._append(MISSING)
        self.spin = self._append(SPIN)
        self.targets: dict[int, tuple[int, ...]] = {}
        self._link()
        self.steps = [step_for(each.op) for each in self.instructions]
        self._refine_steps()

    def _append(self, instruction: Instruction) -> int:
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _lay_out(self) -> None:
        blocks, code = self.function.blocks, self.instructions
        for block in blocks:
            if block.instructions and block.instructions[0].op.opcode == "PHI":
                self._phis[block.number] = [
                    e.op for e in block.instructions if e.op.opcode == "PHI"
                ]
        dead_ends = self.function.dead_ends() if self.stops_at_dead_ends else set()
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            self.starts[block.number] = len(code)
            own = [each for each in block.instructions if each.op.flow is not NO_CODE]
            if len(own) != len(block.instructions) and any(
                each.op.opcode == "t2IT" for each in block.instructions
            ):
                self._blocks_with_it.append(block)
            if own and own[-1].op.opcode == "tBfar":  # which is a `bl`
                own.insert(-1, _LOSES_LR)
            code += own[len(self._phis.get(block.number, ())) :] if self._phis else own
            if following and (block.number in dead_ends or self._phis) and block.reaches_its_end:
                if block.number in dead_ends:
                    code.append(DEAD_END)
                elif following.number in self._phis:
                    code.append(self._parallel_move(block.number, following.number))
        code.append(END)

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

    def _link(self) -> None:
        tables = self.function.jump_tables
        for position, instruction in enumerate(self.instructions[: self.missing]):
            op = instruction.op
            if op.flow is NEXT:
                continue
            numbers: list[int] | tuple[int, ...] = op.blocks
            if op.flow is BRANCH and not self._phis:
                self.targets[position] = (self.starts.get(numbers[0], self.missing),)
                continue
            if op.flow is Flow.TABLE:
                numbers = tables.get(op.jump_tables[0]) or [-1]
            elif op.opcode == "INLINEASM_BR":
                numbers = [self.label_of(each) for each in op.operands if is_label(op, each)]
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
                self.steps[position] = step_in_context(op, self.constant_of(op))
        for block in self._blocks_with_it:
            self._apply_it_blocks(block)

    def _apply_it_blocks(self, block: Block) -> None:
        """The hardware obeys the IT instruction, not the predicate operands under it."""
        position = self.starts[block.number]
        pending: list[int] = []
        for instruction in block.instructions:
            op = instruction.op
            if op.opcode == "t2IT":
                pending = it_blocks.conditions_of(int(op.values[0]), int(op.values[1]))
            elif op.flow is not Flow.NO_CODE and op.opcode != "PHI":
                if pending and op.row.size:
                    constant = self.constant_of(op)
                    self.steps[position] = step_in_context(op, constant, pending.pop(0))
                position += 1

    def constant_of(self, op: Operation) -> str:
        """What its constant-pool entry holds, or the address of the block that it names."""
        texts = [
            symbols.canonical(self.function.constants.get(int(each.value), f"%const.{each.value}"))
            for each in op.operands
            if each.kind == "c"
        ]
        texts += [f"%bb.{number}" for number in op.blocks if op.flow is NEXT]
        text = " ".join(texts)
        return re.sub(r"%bb\.(\d+)", self._lasting_name, text) if "%bb." in text else text

    def _lasting_name(self, reference: re.Match[str]) -> str:
        number = int(reference[1])
        return f"%ir-block.{self.names[number]}" if number in self.names else reference[0]

    @cached_property
    def names(self) -> dict[int, str]:
        """Names that outlast renumbering, of the blocks that are entered by their address."""
        nameless = (f"#{index}" for index in count())
        names = {block.number: block.ir_name or next(nameless) for block in self.jump_targets}
        pads = (block.number for block in self.function.blocks if block.is_landing_pad)
        return {number: f"#pad{index}" for index, number in enumerate(pads)} | names

    def label_of(self, label: operand.Operand) -> int:
        """The number of the block that a block operand or a `blockaddress` names; -1 if none."""
        if label.kind == "b":
            return int(label.value)
        return self.named_blocks.get(symbols.block_name(str(label.value)), -1)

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
        source = self.block_at(position)
        listed = set(source.successors)
        return [
            each
            for each in self.jump_targets
            if each.number in listed or not source.lists_successors
        ]

    @cached_property
    def block_addresses(self) -> dict[int, int]:
        """For the address of each block that an indirect jump can enter, its position."""
        labels = {
            str(value) for step in self.steps if "s" in step.op.kinds for value in step.op.values
        }
        names = {self.names[each.number] for each in self.jump_targets}
        names |= {symbols.block_name(each) for each in labels if each.startswith("blockaddress(")}
        return {
            symbols.block_address(name): self.starts.get(
                self.named_blocks.get(name, -1), self.missing
            )
            for name in names
        }

    def block_at(self, position: int) -> Block:
        for (_, block), start in self._moves.items() if position > self.spin else ():
            if position in (start, start + 1):
                return self.function.blocks[list(self.starts).index(block)]
        return self.function.blocks[max(0, bisect_right(self._block_positions, position) - 1)]

    def place(self, position: int) -> tuple[int, int]:
        """The block, and how many of its steps come before this one."""
        block = self.block_at(position)
        return block.number, position - self.starts[block.number] if position < self.missing else 0

    def landing_pads(self, position: int) -> list[int]:
        if not self._pads:
            return []
        block = self.block_at(position)
        return [self.entry_from(block.number, to) for to in block.successors if to in self._pads]

    @cached_property
    def _pads(self) -> set[int]:
        return self.function.landing_pads()

    def settle(self, position: int, values: int) -> list[tuple[int, int, bool]]:
        """For these flag values, the next step that does something other than branch.

        Returns positions, each with the values that lead there, and with whether a predicated step
        stands there or on the way.
        """
        steps, found = self.steps, []
        taken: dict[int, int] = {}
        pending = [(position, values, False)]
        while pending:
            position, values, is_predicated = pending.pop()
            while not (step := steps[position]).executes:
                holding = values & FLAG_SETS[step.condition]
                if step.flow is not BRANCH:
                    is_predicated = True
                    if not holding:
                        position = self._next_to_hold(position, values)
                        continue
                    found.append((position, holding, True))
                elif holding:
                    # With the flags fixed, to take a branch twice is to loop for ever.
                    earlier = taken.get(position, 0)
                    taken[position] = earlier | holding
                    if repeating := holding & earlier:
                        found.append((self.spin, repeating, is_predicated))
                    if holding != repeating:
                        target = self.targets[position][0]
                        pending.append((target, holding ^ repeating, is_predicated))
                if holding == values:
                    break
                values ^= holding
                position += 1
            else:
                found.append((position, values, is_predicated))
        return found

    def _next_to_hold(self, position: int, values: int) -> int:
        """Remembered, since after each of a long row of comparisons all the rest may be skipped."""
        known = self._skips.setdefault(values, {})
        start = position
        while position not in known and not values & FLAG_SETS[self.steps[position].condition]:
            position += 1
        end = known.get(position, position)
        known |= dict.fromkeys(range(start, position), end)
        return end

    def following(self, position: int) -> list[int]:
        """Where control can go once this step has executed."""
        step = self.steps[position]
        if step.flow is NEXT:
            return [position + 1]
        if step.flow is CALL:
            return [position + 1, *self.landing_pads(position)]
        if step.op in MARKERS:
            return []
        if step.flow is Flow.JUMP:
            return [self.starts[block.number] for block in self.targets_of_jump(position)]
        if step.flow in EXITS:
            return []
        onwards = [] if step.flow in (BRANCH, Flow.TABLE) else [position + 1]
        return [*onwards, *self.targets.get(position, ())]

    def visible_after(self, step: Step) -> int:
        """The registers that can be seen once this step has left the function."""
        if step.flow in (Flow.JUMP, Flow.OPAQUE):
            return CORE_UNITS & ~PC | FLOAT_UNITS
        if step.flow is Flow.TRAP:
            return 0
        kept = (
            self._callee_saved
            | SP
            | step.declared_reads
            | (LR if step.flow is Flow.TAIL_CALL else 0)
        )
        return kept & ~units("r9") if "apple" in self.function.target.triple else kept

    @cached_property
    def _callee_saved(self) -> int:
        """None while the prologue is yet to be written, since that will save whichever are used."""
        function = self.function
        is_early = "isCalleeSavedInfoValid: false" in function.header and any(
            "f" in each.op.kinds or "ADJCALLSTACK" in each.op.opcode
            for each in function.instructions()
        )
        return 0 if is_early else CALLEE_SAVED | function.frame.restored_units & ~LR

    @cached_property
    def _predecessors(self) -> list[list[int]]:
        predecessors: list[list[int]] = [[] for _ in self.steps]
        for position, step in enumerate(self.steps):
            for target in self.following(position) + [position + 1] * (step.condition != AL):
                predecessors[target].append(position)
        return predecessors

    @cached_property
    def live(self) -> list[int]:
        """What may be read from each position on: units above `FLAG_BITS`, and flags below."""
        live = [0] * len(self.steps)
        pending = OrderedDict.fromkeys(reversed(range(len(self.steps))))
        while pending:
            position, _ = pending.popitem(last=False)
            step = self.steps[position]
            now = self.live_if_executed(position, live) | FLAGS_TESTED[step.condition]
            now |= live[position + 1] if step.condition != AL else 0
            if now != live[position]:
                live[position] = now
                pending |= dict.fromkeys(self._predecessors[position])
        return live

    def live_if_executed(self, position: int, live: list[int]) -> int:
        step = self.steps[position]
        later = self.visible_after(step) << FLAG_BITS if step.may_leave else 0
        for target in self.following(position):
            later |= live[target]
        later &= ~(step.writes << FLAG_BITS | step.flags_written)
        return later | step.reads << FLAG_BITS | step.flags_read

    def never_ends(self, position: int) -> bool:
        """Whether no path from here can leave the function."""
        return position >= 0 and position not in self._can_end

    @cached_property
    def _can_end(self) -> set[int]:
        pending = [
            position
            for position, step in enumerate(self.steps)
            if step.flow in EXITS or step.flow in (Flow.OPAQUE, Flow.CALL, Flow.ASM)
        ]
        pending.remove(self.spin)
        reached = set(pending)
        while pending:
            fresh = set(self._predecessors[pending.pop()]) - reached
            reached |= fresh
            pending += fresh
        return reached
