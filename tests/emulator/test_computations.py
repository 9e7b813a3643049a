"""A row that another language makes is proved and run like any other."""

import pytest

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, block_reference, immediate, register
from backend.mir.parse_instruction import parse_instruction
from emulator.judge import judge
from isa.computations import computation

LESS = computation("test.less", [1], [1, 1], lambda _, a, b: [[a[0].less(b[0])]])
PAIR = computation("test.pair", [2], [1], lambda _, a: [[a[0] + 1, a[0] * 2]])
STORE = computation("test.store", [], [1, 2], lambda cpu, at, v: cpu.store(at[0], 4, v[0] + v[1]))
RETURN = parse_instruction("BX_RET 14, $noreg")


def step(row, output, *inputs):
    outputs = [register(output, DEF)] if output else []
    return Instruction(Operation(row, [*outputs, *inputs], len(outputs)))


@pytest.mark.parametrize(("limit", "verdict"), [(5, "proved"), (6, "miscompiled")])
def test_computations_against_machine_instructions(limit, verdict):
    test = [
        step(LESS, "%0", register("r0"), immediate(5)),
        step("BRANCH_IF_NONZERO", "", register("%0"), block_reference(2)),
    ]
    store = [step(PAIR, "%1", register("r0")), step(STORE, "", register("r1"), register("%1"))]
    before = [Block(0, test, [2, 1]), Block(1, store, [2]), Block(2, [RETURN])]
    lines = (
        f"CMPri $r0, {limit}, 14, $noreg, implicit-def $cpsr",
        "$r0 = ADDrsi $r0, $r0, 10, 14, $noreg, $noreg",
        "$r0 = ADDri $r0, 1, 14, $noreg, $noreg",
        "STRi12 $r0, $r1, 0, 10, $cpsr",
    )
    after = [Block(0, [*map(parse_instruction, lines), RETURN])]
    assert judge(Function("f", before), Function("f", after)).verdict == verdict
