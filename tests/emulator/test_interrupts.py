"""When the result may have `sp` above shared memory, where an interrupt can overwrite it."""

import pytest

from emulator.kernel.failures import Obstacle
from tests.emulator.test_guards import (
    CALL,
    DROP,
    LEAVE,
    LOAD,
    MOVE,
    RETURN,
    SAVE,
    STORE,
    first_obstacle,
    laid_out,
    side,
    table,
)

TAKE = DROP.replace("ADD", "SUB")
SAVES = "type: spill-slot, offset: -8, size: 8, alignment: 4, callee-saved-register: $lr"
FRAME = laid_out(SAVES, "offset: -16, size: 8, alignment: 4")
LENDS = [MOVE.format("r0", "sp"), CALL + ", implicit-def $r0"]
THROUGH_R0, LOCAL = LOAD.format("r0", 0), LOAD.format("sp", 0)
OF_A_GLOBAL = THROUGH_R0 + " :: (load (s32) from @a)"
ASM = 'INLINEASM &"nop", 25'
PEAK = [DROP, TAKE]


def obstacle_of(start, first, second):
    sides = (
        side([SAVE, TAKE, *start, *each, LEAVE + ", implicit $r0"], FRAME, "@a = global i32 0")
        for each in (first, second)
    )
    return first_obstacle(*sides)


def sunk(*lines):
    """Past the step that frees the frame."""
    return [*lines, DROP], [DROP, *lines]


EXPOSED = {
    "a load through a result": (LENDS, *sunk(THROUGH_R0)),
    "a store through a result": (LENDS, *sunk(STORE.format("r0", "r0", 0))),
    "a volatile load": (LENDS, *sunk(THROUGH_R0 + " :: (volatile load (s32))")),
    "asm": (LENDS, *sunk(ASM)),
    "by way of memory": (
        [STORE.format("sp", "r1", 0), "DMB 15", LOAD.format("r1", 0)],
        *sunk(THROUGH_R0),
    ),
    "with an index": (["$r0 = ORRrr $sp, $r1, AL, $noreg"], *sunk(THROUGH_R0)),
    "a peak before any event": ([STORE.format("r1", "sp", 0)], [LOCAL, DROP], [*PEAK, LOCAL, DROP]),
    "a peak with a level top": (
        LENDS,
        [LOCAL, DROP],
        [DROP, DROP.replace("8", "0"), TAKE, LOCAL, DROP],
    ),
    "a peak around events": (
        LENDS,
        ["DMB 15", "DMB 15", LOCAL, DROP],
        [DROP, "DMB 15", "DMB 15", TAKE, LOCAL, DROP],
    ),
    "a load moved past a peak": (LENDS, [LOCAL, *PEAK, DROP], [*PEAK, LOCAL, DROP]),
}
SAFE = {
    "the address has not escaped": ([LENDS[1]], *sunk(THROUGH_R0)),
    "a global": (LENDS, *sunk(OF_A_GLOBAL)),
    "where an argument points": (
        [MOVE.format("r4", "r1"), *LENDS],
        *sunk(LOAD.format("r4", 0)),
    ),
    "the original takes the same risk": (LENDS, [DROP, THROUGH_R0], [DROP, THROUGH_R0]),
    "a load moved before the rise": (LENDS, *reversed(sunk(THROUGH_R0))),
}


@pytest.mark.parametrize("name", EXPOSED)
def test_what_is_exposed(name):
    assert obstacle_of(*EXPOSED[name]) is Obstacle.GIVES_UP_THE_STACK


@pytest.mark.parametrize("name", SAFE)
def test_what_is_safe(name):
    assert obstacle_of(*SAFE[name]) is None


@pytest.mark.parametrize(
    ("ending", "obstacle"),
    [
        ([THROUGH_R0, DROP], None),
        ([DROP, THROUGH_R0], Obstacle.GIVES_UP_THE_STACK),
        ([*PEAK, THROUGH_R0, DROP], Obstacle.GIVES_UP_THE_STACK),
    ],
)
def test_where_the_epilogue_is_written(ending, obstacle):
    lends = ["$r0 = ADDri %stack.0, 0, AL, $noreg", LENDS[1]]
    before = side([*lends, THROUGH_R0, RETURN], table("size: 8, alignment: 4"))
    frame = laid_out("offset: -16, size: 8, alignment: 4", SAVES)
    after = side([SAVE, TAKE, *LENDS, *ending, LEAVE + ", implicit $r0"], frame)
    assert first_obstacle(before, after) is obstacle
