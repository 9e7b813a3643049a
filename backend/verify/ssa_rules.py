"""The rules of SSA form: one definition of each register, which dominates every use.

A PHI uses its value on the incoming edge, at the end of that predecessor. So a PHI may not take
the result of another PHI of its own block, except along a back edge, where it gets the old value.
"""

from collections.abc import Iterator

from backend.analysis.control_flow import ControlFlow
from backend.analysis.ssa import incoming
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, UNDEF, Operand
from backend.verify.faults import BAD_LIVENESS, BROKEN_CFG, Fault


class SsaRules:
    def __init__(self, function: Function) -> None:
        self.flow = ControlFlow(function)
        self.definitions: dict[int | str, list[tuple[int, int]]] = {}
        for block in function.blocks:
            for index, instruction in enumerate(block.instructions):
                for operand in instruction.op.operands:
                    if operand.kind == "v" and operand.flags & DEF:
                        self.definitions.setdefault(operand.value, []).append((block.number, index))

    def faults(self) -> Iterator[Fault]:
        for name, places in self.definitions.items():
            for number, index in places[1:]:
                line = self.flow.blocks[number].line_of(index)
                yield Fault(BAD_LIVENESS, "redefined", f"{name} is defined twice", number, line)
        for block in self.flow.blocks.values():
            past_phis = False
            for index, instruction in enumerate(block.instructions):
                op, line = instruction.op, block.line_of(index)
                if op.row.is_phi:
                    for message in self._phi_problems(op, block, misplaced=past_phis):
                        yield Fault(BROKEN_CFG, "phi", message, block.number, line)
                past_phis |= not op.row.is_phi
                for message in () if op.is_debug else self._use_problems(op, block, index):
                    yield Fault(BAD_LIVENESS, "dominance", message, block.number, line)

    def _phi_problems(self, phi: Operation, block: Block, *, misplaced: bool) -> Iterator[str]:
        name = f"the PHI of {phi.values[0]}"
        if misplaced:
            yield f"{name} follows an instruction that is not a PHI"
        values: dict[int, Operand] = {}
        for value, source in incoming(phi):
            if source not in self.flow.predecessors[block.number]:
                yield f"{name} has a value from %bb.{source}, which is not a predecessor"
            elif values.setdefault(source, value).value != value.value:
                yield f"{name} has two values from %bb.{source}"
        for source in self.flow.predecessors[block.number]:
            if source not in values:
                yield f"{name} has no value from its predecessor %bb.{source}"

    def places_of_phi_use(self, source: int, _block: int, _index: int) -> list[tuple[int, int]]:
        return [(source, len(self.flow.blocks[source].instructions))]

    def _is_available(self, name: int | str, block: int, index: int) -> bool:
        dominators = self.flow.dominators
        return block not in dominators or any(
            at < index if home == block else dominators.dominates(home, block)
            for home, at in self.definitions[name]
        )

    def _use_problems(self, op: Operation, block: Block, index: int) -> Iterator[str]:
        if op.row.is_phi:
            uses = [
                (value, self.places_of_phi_use(source, block.number, index))
                for value, source in incoming(op)
                if source in self.flow.blocks
            ]
        else:
            uses = [(each, [(block.number, index)]) for each in op.operands if not each.flags & DEF]
        for operand, places in uses:
            if operand.kind != "v" or operand.flags & UNDEF:
                continue
            if operand.value not in self.definitions:
                yield f"{op.opcode} uses {operand.value}, which is never defined"
            elif not any(self._is_available(operand.value, *place) for place in places):
                yield f"the definition of {operand.value} does not dominate its use by {op.opcode}"
