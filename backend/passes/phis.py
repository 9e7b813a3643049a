"""Editing the PHIs of a function in SSA form."""

import re
from collections.abc import Callable, Collection

from backend.analysis.ssa import incoming
from backend.mir import header
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, KILLED, Operand

Incoming = list[tuple[Operand, int]]


def phi(result: Operand, values: Incoming) -> Instruction:
    operands = [result]
    for value, source in values:
        operands += [value.flagged(remove=KILLED), operand.block_reference(source)]
    return Instruction(Operation("PHI", operands, 1))


def edit_phis(block: Block, edit: Callable[[Operand, Incoming], Incoming]) -> None:
    for index, instruction in enumerate(block.instructions):
        op = instruction.op
        if not op.row.is_phi:
            break
        block.instructions[index] = instruction.with_op(
            phi(op.operands[0], edit(op.operands[0], incoming(op))).op
        )


def drop_sources(block: Block, sources: Collection[int]) -> None:
    edit_phis(block, lambda _result, values: [each for each in values if each[1] not in sources])


def as_use(definition: Operand) -> Operand:
    return operand.register(str(definition.value))


class VirtualRegisters:
    """Hands out new ones."""

    def __init__(self, function: Function) -> None:
        self.function = function
        listed = re.findall(
            r"id: *(\d+), *class: *(\w+)", header.section(function.header, "registers")
        )
        self.classes = {"%" + number: name for number, name in listed}
        for instruction in function.instructions():
            for each in instruction.op.operands if instruction.op.defs else ():
                if each.kind == "v" and (named := re.search(r":(\w+)", each.suffix)):
                    self.classes[str(each.value)] = named[1]
        self.count = 1 + max(
            (int(name[1:]) for name in self.classes if name[1:].isdigit()), default=0
        )

    def new(self, register_class: str) -> Operand:
        """Its definition. A function that has one may also have PHIs."""
        name = f"%{self.count}"
        self.count += 1
        self.classes[name] = register_class
        self.function.header = re.sub(r"(?m)^(noPhis: +)true", r"\1false", self.function.header)
        return operand.register(name, DEF, ":" + register_class)
