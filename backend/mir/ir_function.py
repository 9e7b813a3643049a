"""A function of LLVM IR in the shape of one of MIR, so that it can be a side of a pair.

Each of its instructions is only a line to show. What the lines mean is in `emulator.code.ir`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from backend.ir.module import Definition, IrModule
from backend.ir.reader import outline
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import Operand
from backend.mir.target import Target

LINE_OF_IR = "LINE_OF_IR"


@dataclass(eq=False)
class IrFunction(Function):
    is_from_c: bool = False  # whether it stands in for C, which leaves more undefined
    # For the other side's variables: the name by which it reaches each, and the offset from that.
    homes: Mapping[str, tuple[str, int]] = field(default_factory=dict)

    @property
    def definition(self) -> Definition:
        assert self.ir
        return self.ir

    @property
    def text(self) -> str:
        return self.definition.text.strip("\n") + "\n  }\n"


def is_ir(text: str) -> bool:
    return text.lstrip().startswith("define ")


def ir_function(name: str, ir: Definition | str, target: Target, file: str) -> IrFunction:
    """Of a definition, or of the text of one, which can then only be shown."""
    if isinstance(ir, str):
        ir = Definition(IrModule(""), ir, 0, len(ir))
    blocks = [
        Block(
            number,
            [Instruction(Operation(LINE_OF_IR, [Operand("x", e)])) for e in lines],
            name=label,
        )
        for number, (label, lines) in enumerate(outline(ir.text)[1])
    ]
    return IrFunction(name, blocks, target=target, file=file, ir=ir)
