"""For each way in which the kernel refuses a proof, a pair that only this refusal stops.

`python -m bench.guards` takes each refusal out in turn, and expects a test here to fail.
"""

from itertools import permutations

import pytest

import ifcvt
from emulator.code.layout_rules import layout_fault
from emulator.code.program import programs_of
from emulator.hints.heuristics import Heuristics
from emulator.kernel.failures import Obstacle
from emulator.kernel.hints import Cuts
from emulator.kernel.lock_step import walk_in_lock_step
from emulator.kernel.product import Product
from tests.support import function, mir

RETURN, NOTHING = "BX_RET AL, implicit $r0", "BX_RET AL, implicit $r1"
CALL = "BL &g, csr_aapcs, implicit-def $lr, implicit $sp, implicit $r0"
SAVE, LEAVE = "$sp = STMDB_UPD $sp, AL, $r4, $lr", "$sp = LDMIA_RET $sp, AL, def $r4, def $pc"
PUSH, DROP = "$sp = STMDB_UPD $sp, AL, $r2, $r{}", "$sp = ADDri $sp, 8, AL, $noreg"
LOAD, STORE = "$r0 = LDRi12 ${}, {}, AL", "STRi12 ${}, ${}, {}, AL"
MOVE = "${} = MOVr ${}, AL, $noreg"
SPILL = "type: spill-slot, size: 4, alignment: 4"
NO_ARGUMENTS = "frameInfo: {maxCallFrameSize: 0}\n"


def side(lines, header="", ir=""):
    text = mir("\n".join(lines), header)
    module = f"--- |\n  {ir}\n  define void @f() #0 {{\n    ret void\n  }}\n...\n" if ir else ""
    return ifcvt.loads(module + text).functions[0]


def either(lines, first, second, header="", ir=""):
    """Two sides, with each of two things where the lines have `@@`."""
    return [side([e.replace("@@", one) for e in lines], header, ir) for one in (first, second)]


def pushing(*lines, header=""):
    """Two sides that push different words, and then do the same."""
    return either([PUSH.format("@@"), *lines], "3", "12", header)


def table(*objects, more=""):
    entries = (f"  - {{id: {index}, {each}}}\n" for index, each in enumerate(objects))
    return f"{more}stack:\n{''.join(entries)}"


def laid_out(*objects, size=16, arguments=0):
    info = f"stackSize: {size}, maxAlignment: 4, maxCallFrameSize: {arguments}"
    return table(*objects, more=f"frameInfo: {{{info}}}\n")


def two_objects(*placed, size=16, arguments=0):
    """Each is written and then read back, and the result has them at these offsets."""
    first = ["STRi12 $r0, %stack.0, 0, AL", "STRi12 $r1, %stack.1, 0, AL"]
    first = [*first, "$r0 = LDRi12 %stack.1, 0, AL", RETURN]
    offsets = [size + each for each in placed]
    second = [
        f"$sp = SUBri $sp, {size}, AL, $noreg",
        STORE.format("r0", "sp", offsets[0]),
        STORE.format("r1", "sp", offsets[-1]),
        LOAD.format("sp", offsets[-1]),
        f"$sp = ADDri $sp, {size}, AL, $noreg",
        RETURN,
    ]
    objects = [f"offset: {each}, size: 4, alignment: 4" for each in placed]
    return (
        side(first, table(*["size: 4, alignment: 4"] * 2)),
        side(second, laid_out(*objects, size=size, arguments=arguments)),
    )


def merging(*markers, between=(), header=""):
    """The result has one object for two."""
    lines = ["STRi12 $r0, %stack.0, 0, AL", *between, "STRi12 $r1, %stack.1, 0, AL"]
    lines += ["$r0 = LDRi12 %stack.1, 0, AL", RETURN]
    merged = [each.replace("stack.1", "stack.0") for each in lines if "LIFETIME" not in each]
    word = "size: 4, alignment: 4"
    return side([*markers, *lines], table(word, word, more=header)), side(merged, table(word))


def with_a_frame(size, *lines, ir="", attributes=""):
    """An original that calls, and a result whose prologue takes so many bytes."""
    saves = [f"type: spill-slot, offset: {at}, size: 4, alignment: 4" for at in (-4, -8)]
    saves = [f"{e}, callee-saved-register: ${r}" for e, r in zip(saves, ("lr", "r4"), strict=True)]
    room = [f"$sp = {each}ri $sp, {size - 8}, AL, $noreg" for each in ("SUB", "ADD")]
    ir = attributes and f"attributes #0 = {{ {attributes} }}"
    return (
        side(["ADJCALLSTACKDOWN 0, 0, AL", *lines, CALL, RETURN], ir=ir),
        side(
            [SAVE, room[0], *lines, CALL, room[1], LEAVE + ", implicit $r0"],
            laid_out(*saves, size=size),
            ir,
        ),
    )


def in_a_block(upper, lower, *, after_the_loop=False):
    """The original stores to one object by way of another's address."""
    store = STORE.format("r0", "r2", 4)
    body = [*loop(MOVE.format("r3", "r3")), store] if after_the_loop else loop(store)
    first = ["bb.0:", "$r2 = ADDri %stack.0, 0, AL, $noreg", *body]
    first.append("$r0 = LDRi12 %stack.1, 0, AL")
    second = [each.replace("%stack.0, 0", f"$sp, {16 + lower}") for each in first]
    second = [each.replace("%stack.1, 0", f"$sp, {16 + upper}") for each in second]
    room = [f"$sp = {each}ri $sp, 16, AL, $noreg" for each in ("SUB", "ADD")]
    word = "size: 4, alignment: 4"
    return (
        side([*first, RETURN], table(f"{word}, local-offset: -8", f"{word}, local-offset: -4")),
        side(
            [second[0], room[0], *second[1:], room[1], RETURN],
            laid_out(f"{word}, offset: {lower}", f"{word}, offset: {upper}"),
        ),
    )


def aligned_at(offset):
    """The address of an object that needs eight bytes of alignment is stored."""
    room = [f"$sp = {each}ri $sp, 16, AL, $noreg" for each in ("SUB", "ADD")]
    lines = ["$r1 = ADDri @@, AL, $noreg", STORE.format("r1", "r0", 0), "DMB 15"]
    first, second = (
        [each.replace("@@", address) for each in lines]
        for address in ("%stack.0, 0", f"$sp, {16 + offset}")
    )
    return (
        side([*first, RETURN], table("size: 4, alignment: 8")),
        side(
            [room[0], *second, room[1], RETURN],
            laid_out(f"offset: {offset}, size: 4, alignment: 8"),
        ),
    )


def realigning(offset):
    """A dead store. If the realignment skips nothing, `lr` is saved at offset 28."""
    saves = "type: spill-slot, offset: -8, size: 8, alignment: 4, callee-saved-register: $lr"
    header = laid_out(saves, f"{SLOT}, offset: -32", size=32).replace(
        "maxAlignment: 4", "maxAlignment: 16"
    )
    lines = [SAVE, MOVE.format("r4", "sp"), "$sp = SUBri $sp, 24, AL, $noreg"]
    lines += ["$sp = BICri $sp, 15, AL, $noreg", "@@", MOVE.format("sp", "r4"), LEAVE]
    return either(lines, "", STORE.format("r1", "sp", offset), header)


def claiming_a_slot(header):
    """A callee has the address of a word that the result calls a spill slot, and writes."""
    lines = [SAVE, DROP.replace("ADD", "SUB"), MOVE.format("r0", "sp"), CALL]
    ending = [CALL, DROP, LEAVE + ", implicit $r0"]
    slot = "type: spill-slot, offset: -16, size: 4, alignment: 4"
    return (
        side([*lines, *ending], header),
        side([*lines, STORE.format("r0", "sp", 0), *ending], laid_out(slot)),
    )


def spilling(name, header):
    """It keeps `r1` across a call, and later writes the same slot or another."""
    slot = "type: spill-slot, size: 4, alignment: 4"
    lines = [
        "STRi12 $r4, %stack.0, 0, AL",
        CALL.replace("&g", name),
        "$r0 = LDRi12 %stack.0, 0, AL",
        "STRi12 $r5, %stack.0, 0, AL",
        CALL,
        RETURN,
    ]
    plain = [CALL.replace("&g", name), MOVE.format("r0", "r4"), CALL, RETURN]
    awaiting = ["ADJCALLSTACKDOWN 0, 0, AL"]
    return side(awaiting + plain, header), side(awaiting + lines, table(slot, more=header))


def outlining(*body):
    call = "BL &OUTLINED_FUNCTION_0, implicit-def $lr, implicit $sp"
    outlined = {"OUTLINED_FUNCTION_0": function("\n".join(body))} if body else {}
    sides = side([SAVE, LEAVE], NO_ARGUMENTS), side([SAVE, call, LEAVE], NO_ARGUMENTS)
    return *sides, outlined


def allocating_asm(output, given, marks="", tie=""):
    asm = 'INLINEASM &"op $0, $1", 1, 10, def {}, 9, {}'
    first = ["%0:gpr = COPY $r2", asm.format(f"{marks}%1", f"%0{tie}"), "$r0 = COPY %1", RETURN]
    second = [f"${given} = COPY $r2", asm.format(f"${output}", f"${given}"), RETURN]
    return side(first, table(SLOT, more="registers:\n  - {id: 1, class: gpr}\n")), side(second)


def loop(*body):
    ending = ["$r1 = SUBri $r1, 1, AL, def $cpsr", "Bcc %bb.1, 1, $cpsr"]
    return ["bb.1:", *body, *ending, "bb.2:"]


def passing_on_the_stack(store):
    """The outliner has taken the call, with a push before it."""
    saves = "type: spill-slot, offset: -8, size: 8, alignment: 4, callee-saved-register: $lr"
    header = laid_out(saves, arguments=4)
    room = [f"$sp = {each}ri $sp, 8, AL, $noreg" for each in ("SUB", "ADD")]
    call = "BL &OUTLINED_FUNCTION_0, implicit-def $lr, implicit $sp, implicit $r0"
    pushed = "$sp = STR_PRE_IMM $lr, $sp, -8, AL", "$lr, $sp = LDR_POST_IMM $sp, $noreg, 8, AL"
    body = function("\n".join([pushed[0], CALL, pushed[1], "MOVPCLR AL"]))
    sides = either([SAVE, room[0], store, "DMB 15", "@@", room[1], LEAVE], CALL, call, header)
    return *sides, {"OUTLINED_FUNCTION_0": body}


def around_a_store(symbols, offset, ir):
    """A load from `b` that passes a store to `a`."""
    first = [f"$r{n} = MOVi32imm @{each}" for n, each in enumerate(symbols, 2)]
    accesses = STORE.format("r1", "r2", offset), LOAD.format("r3", 0)
    return [side([*first, *each, RETURN], ir=ir) for each in (accesses, accesses[::-1])]


def reusing(*markers):
    """A load from one object that passes a store to another, which has taken its place."""
    ir = "define void @f(i32 %i) {\n    %a = alloca [4 x i32]\n    %b = alloca [4 x i32]\n"
    ir += "    %p = getelementptr i32, ptr %a, i32 %i\n    ret void\n  }"
    load = "$r2 = ADDri %stack.0, 0, AL, $noreg\n$r0 = LDRrs $r2, $r0, 2, AL :: (load (s32) from %ir.p)"
    store = "STRi12 $r1, %stack.{}, 0, AL :: (store (s32) into %ir.b)"
    objects = ["size: 16, alignment: 4"] * 2
    escape = ["$r3 = ADDri %stack.0, 0, AL, $noreg", STORE.format("r3", "r1", 0), "DMB 15"]
    first = ["LIFETIME_START %stack.0", *escape, load, *markers, store.format(1), RETURN]
    second = [*escape, store.format(0), load, RETURN]
    texts = mir("\n".join(first), table(*objects)), mir("\n".join(second), table(objects[0]))
    return [ifcvt.loads(f"--- |\n  {ir}\n...\n{each}").functions[0] for each in texts]


VOLATILE = " :: (volatile store (s32))"
INVARIANT = " :: (dereferenceable invariant load (s32) from %ir.p)"
TWO_VARIABLES = "@a = global [2 x i32] zeroinitializer\n  @b = global i32 0"
TWICE = "exposesReturnsTwice: true\n"
STARTS = ["LIFETIME_START %stack.0", "LIFETIME_START %stack.1"]
POOL = "constants:\n  - {id: 0, value: i32 7, alignment: 4}\n"
HALVES = [f"$r0 = LDRH $r2, $noreg, {each}, AL" for each in (0, 2)]
IMMUTABLE = "fixedStack:\n  - {id: 0, offset: 0, size: 4, isImmutable: true}\n"
SLOT = "type: spill-slot, size: 8, alignment: 4"

# fmt: off
REFUSED = {
    Obstacle.ACTION: {
        "another barrier": either(["@@ 15", RETURN], "DMB", "DSB"),
        "an input in an early output": allocating_asm("r0", "r0", marks="early-clobber "),
        "an input apart from its output": allocating_asm("r0", "r1", tie="(tied-def 3)"),
    },
    Obstacle.TARGET: {
        "another callee": either([SAVE, CALL.replace("&g", "&@@"), LEAVE], "g", "h"),
    },
    Obstacle.OPERAND: {
        "another volatile value": either([STORE.format("@@", "r0", 0) + VOLATILE, RETURN], "r1", "r2"),
    },
    Obstacle.REGISTER: {
        "another result": either([MOVE.format("r0", "@@"), RETURN], "r1", "r2"),
        "a stated argument on the stack": either(
            ["$sp = STMDB_UPD $sp, AL, $r@@, $lr", CALL, "$sp = LDMIA_RET $sp, AL, def $r3, def $pc"],
            "2", "3", "frameInfo: {maxCallFrameSize: 4}\n"),
        "an argument that the callee may change": either(
            [SAVE, PUSH.format(3), MOVE.format("r4", "r2"), CALL, "@@", DROP, LEAVE + ", implicit $r0"],
            MOVE.format("r0", "r4"), LOAD.format("sp", 0), "frameInfo: {maxCallFrameSize: 4}\n"),
        "a masked undef": [
            side(["$r1 = LDRBi12 $r0, 0, AL", *each, RETURN])
            for each in (["$r1 = IMPLICIT_DEF", "$r0 = ANDri $r1, 255, AL, $noreg"], ["$r0 = MOVi 256, AL, $noreg"])],
        "a slot that sp has let go of": either(
            [PUSH.format(3), "@@", LOAD.format("sp", 0), DROP, RETURN], "", f"{DROP}\n{DROP.replace('ADD', 'SUB')}"),
        "a push around a call with arguments": passing_on_the_stack(STORE.format("r1", "sp", 0)),
        "the same, through a pointer": passing_on_the_stack(STORE.format("r1", "r2", 0)),
        "past the end of a variable": around_a_store("ab", 8, TWO_VARIABLES),
        "an alias": around_a_store("ab", 0, "@a = global i32 0\n  @b = alias i32, ptr @a"),
        "symbols that nothing defines": around_a_store("ab", 0, ""),
        "objects that share a place": reusing("LIFETIME_END %stack.0", STARTS[1]),
    },
    Obstacle.STORES: {
        "another value": either([STORE.format("@@", "r0", 0), RETURN], "r1", "r2"),
        "a slot in a frame that has no table": claiming_a_slot(""),
        "a slot among the arguments of a call": claiming_a_slot(
            laid_out("type: spill-slot, offset: -8, size: 8, alignment: 4", arguments=8)),
    },
    Obstacle.NO_MEETING: {
        "a loop on one side": [side(["bb.0:", "B %bb.1", "bb.1:", *e, "bb.2:", RETURN]) for e in (["B %bb.2"], ["B %bb.1"])],
    },
    Obstacle.EXPECTATION: {
        "another FPEXC": either(["@@", RETURN], "", "RESTORE_FPEXC $r1"),
    },
    Obstacle.NEW_LOAD: {
        "a dead one": either(["@@", NOTHING], "", LOAD.format("r2", 0)),
    },
    Obstacle.NEW_INVARIANT: {
        "another address": either([LOAD.format("@@", 0) + INVARIANT, NOTHING], "r2", "r3"),
    },
    Obstacle.MISALIGNED: {
        "ldm": either(["@@", RETURN], LOAD.format("r2", 0), "LDMIA $r2, AL, def $r0"),
    },
    Obstacle.DIVIDES_BY_ZERO: {
        "a dead one": either(["@@", RETURN], "", "$r2 = UDIV $r0, $r1, AL"),
    },
    Obstacle.MISALIGNED_SP: {
        "one more word": either(
            [SAVE, "$sp = SUBri $sp, @@, AL, $noreg", CALL, "$sp = ADDri $sp, @@, AL, $noreg", LEAVE], "8", "4", NO_ARGUMENTS),
    },
    Obstacle.TORN: {
        "halves": [side([*e, NOTHING]) for e in ([LOAD.format("r2", 0) + " :: (load unordered (s32))"], HALVES)],
    },
    Obstacle.RETURNS_TWICE: {
        "by the header": spilling("&h", TWICE),
        "by the name": spilling("&setjmp", ""),
    },
    Obstacle.BELOW_SP: {
        "a dead store": either(["@@", RETURN], "", STORE.format("r1", "sp", -4)),
    },
    Obstacle.GIVES_UP_THE_STACK: {
        "into the caller's": either(["@@", RETURN], "", f"{DROP}\n{DROP.replace('ADD', 'SUB')}"),
    },
    Obstacle.UNDECLARED_REGISTER: {
        "a bare return": either([MOVE.format("r0", "@@"), "BX_RET AL"], "r1", "r2"),
    },
    Obstacle.UNDECLARED_ARGUMENT: {
        "pushed with lr": either(
            ["$sp = STMDB_UPD $sp, AL, $r@@, $lr", CALL, "$sp = LDMIA_RET $sp, AL, def $r3, def $pc"], "2", "3"),
        "the caller's own, passed on": either(
            [MOVE.format("r4", "lr"), "$sp = SUBri $sp, @@, AL, $noreg", CALL, "TRAP"], "0", "8"),
    },
    Obstacle.EXCEPTION_FLAGS: {
        "a dead sum": either(["@@", RETURN], "", "$s0 = VADDS $s1, $s2, AL", ir="attributes #0 = { strictfp }"),
    },
    Obstacle.UNKNOWN_MASK: {
        "on both sides": [side([SAVE, CALL.replace("csr_aapcs", "csr_other"), LEAVE], NO_ARGUMENTS)] * 2,
    },
    Obstacle.OUTLINED_RETURN: {
        "with another lr": outlining(MOVE.format("lr", "r1"), "MOVPCLR AL"),
    },
    Obstacle.OUTLINED_MISSING: {
        "on both sides": [outlining()[1]] * 2,
    },
    Obstacle.FRAME_ESCAPES: {
        "into memory": pushing(STORE.format("sp", "r0", 0), "DMB 15", DROP, RETURN),
        "as a volatile value": pushing(STORE.format("sp", "r0", 0) + VOLATILE, DROP, RETURN),
        "as an argument": either([SAVE, PUSH.format("@@"), MOVE.format("r0", "sp"), CALL, DROP, LEAVE], "3", "12", NO_ARGUMENTS),
        "as an argument on the stack": either(
            [SAVE, PUSH.format("@@"), STORE.format("sp", "sp", 0), CALL, DROP, LEAVE], "3", "12", "frameInfo: {maxCallFrameSize: 4}\n"),
        "through arithmetic": pushing("$r1 = EORrr $sp, $r0, AL, $noreg", DROP, RETURN),
        "with sp elsewhere": pushing(MOVE.format("r1", "sp"), MOVE.format("sp", "r0"), "DMB 15", "$sp = ADDri $r1, 8, AL, $noreg", MOVE.format("r1", "r0"), RETURN),
        "at a join": pushing(MOVE.format("r3", "sp"), *loop("$r3 = ADDri $r3, 4, AL, $noreg"), LOAD.format("r3", 0), DROP, RETURN),
        "to a handler": pushing("$r3 = MOVi 0, AL, $noreg", "SVC 0, AL", DROP, RETURN),
        "to an exclusive load": pushing("$r0 = LDREX $sp, AL", DROP, RETURN),
        "past the exit": pushing(RETURN),
        "a spill slot, to an exclusive load": either(
            ["STRi12 $r@@, %stack.0, 0, AL", "$r0 = ADDri %stack.0, 0, AL, $noreg", "$r0 = LDREX $r0, AL", RETURN], "1", "2", table(SPILL)),
    },
    Obstacle.UNCLEAR_ACCESS: {
        "with an index": pushing("STRrs $r1, $sp, $r0, 0, AL", LOAD.format("sp", 0), DROP, RETURN),
        "from beneath a realignment": realigning(28),
        "across two words": either(
            ["STRi12 $r@@, %stack.0, 4, AL", "$r0 = LDRi12 %stack.0, 2, AL", RETURN], "1", "2", table(SLOT)),
    },
    Obstacle.LAYOUT: {
        "overlapping": two_objects(-8, -8),
        "merged while both are in use": merging(*STARTS),
        "merged around a second return": merging(STARTS[0], between=["LIFETIME_END %stack.0", STARTS[1]], header=TWICE),
        "among the arguments": two_objects(-8, 0),
        "where calls take theirs": two_objects(-16, -8, arguments=4),
        "smaller": [side(["STRi12 $r0, %stack.0, 0, AL", RETURN], table(f"size: {each}")) for each in (8, 4)],
        "less aligned than it claims": aligned_at(-12),
        "a block that is padded anew": in_a_block(-4, -12),
        "misaligned at calls": with_a_frame(12),
        "not realigned": with_a_frame(16, attributes="alignstack=8"),
    },
    Obstacle.WRITES_IMMUTABLE: {
        "past a load of it": [
            side([*each, RETURN], IMMUTABLE) for each in permutations([LOAD.format("sp", 0), STORE.format("r1", "sp", 0)])],
    },
    Obstacle.OUTSIDE_A_CONSTANT: {
        "the next word": [side(["$r0 = LDRcp %const.0, 4, AL", RETURN], POOL)] * 2,
    },
}
PROVED = {
    "other words in a private frame": pushing(LOAD.format("sp", 0), DROP, RETURN),
    "with a frame pointer": pushing(MOVE.format("r3", "sp"), LOAD.format("r3", 0), DROP, MOVE.format("r3", "r0"), RETURN),
    "padding that is no argument": either(
        ["$sp = STMDB_UPD $sp, AL, $r@@, $lr", CALL, "$sp = LDMIA_RET $sp, AL, def $r3, def $pc"], "2", "3", NO_ARGUMENTS),
    "other saved registers": either([SAVE.replace("r4", "r@@"), CALL, LEAVE.replace("r4", "r@@")], "4", "5"),
    "a push around a call with none": passing_on_the_stack(STORE.format("r1", "sp", 4)),
    "inside two variables": around_a_store("ab", 4, TWO_VARIABLES),
    "merged when one has ended": merging(STARTS[0], between=["LIFETIME_END %stack.0", STARTS[1]]),
    "asm that shares a register": allocating_asm("r0", "r0"),
    "asm with a tied input": allocating_asm("r0", "r0", tie="(tied-def 3)"),
    "objects apart": two_objects(-8, -4),
    "a store beneath a realignment": realigning(20),
    "an aligned object": aligned_at(-8),
    "a block that is kept": in_a_block(-8, -12),
    "an aligned frame": with_a_frame(16),
    "a slot that no second return needs": spilling("&h", ""),
    "a copy of an undef": [side([*e, RETURN]) for e in (["$r1 = IMPLICIT_DEF", MOVE.format("r0", "r1")], ["$r0 = MOVi 256, AL, $noreg"])],
}
# fmt: on


def first_obstacle(before, after, outlined=None, *, cuts=Cuts.AT_JOINS, allowance=0):
    hints = Heuristics(cuts, allowance)
    hints.guesses_privacy = True
    product = Product(*programs_of(before, after, outlined), hints)
    failures = list(product.failures())
    assert bool(failures) != bool(product.proof)
    return failures[0].obstacle if failures else None


@pytest.mark.parametrize(
    ("obstacle", "name"), [(obstacle, name) for obstacle in REFUSED for name in REFUSED[obstacle]]
)
def test_what_is_refused(obstacle, name):
    assert first_obstacle(*REFUSED[obstacle][name]) is obstacle


@pytest.mark.parametrize("name", PROVED)
def test_what_is_nearly_the_same_is_proved(name):
    assert first_obstacle(*PROVED[name]) is None


def test_a_frame_that_outlives_the_function_is_compared():
    product = Product(*programs_of(*pushing(RETURN)), Heuristics(Cuts.AT_JOINS))
    assert next(product.failures()).obstacle is Obstacle.STORES


def test_the_same_steps_on_a_smaller_object_are_not_in_lock_step():
    assert not walk_in_lock_step(*programs_of(*REFUSED[Obstacle.LAYOUT]["smaller"])).proof


SPILLS = ["STRi12 $r0, %stack.0, 0, AL", "STRi12 $r0, %stack.1, 0, AL", RETURN]
WORD, AWAITS = "size: 4, alignment: 4", "frameInfo: {isCalleeSavedInfoValid: false}\n"
PROLOGUE = ["$sp = frame-setup SUBri $sp, 8, AL, $noreg", STORE.format("r0", "sp", 0)]
EPILOGUE = ["$sp = frame-destroy ADDri $sp, 8, AL, $noreg", RETURN]
TABLES = {
    "may return twice": (side(SPILLS, table(SPILL, SPILL, more=TWICE)), side([SPILLS[0], *SPILLS[::2]], table(SPILL, more=TWICE))),
    "where it keeps %stack.0": (side(SPILLS[::2], table(WORD, more=AWAITS)), side([*PROLOGUE, *EPILOGUE])),
    "where its frame pointer": (side([MOVE.format("r0", "r11"), *SPILLS[::2]], table(WORD, more=AWAITS)), side([*PROLOGUE, *EPILOGUE])),
}  # fmt: skip


@pytest.mark.parametrize("fault", TABLES)
def test_a_table_that_leaves_something_out(fault):
    before, after = programs_of(*TABLES[fault])
    assert fault in layout_fault(before, after.function)


def test_objects_may_be_reached_from_each_other_where_a_branch_is_not_taken():
    assert ifcvt.check(*in_a_block(-4, -8, after_the_loop=True)).passed
    assert not ifcvt.check(*in_a_block(-4, -12, after_the_loop=True)).passed


def test_a_proof_that_runs_out_of_work_fails():
    endless = side(["bb.0:", *loop(STORE.format("r1", "r0", 0)), RETURN])
    assert first_obstacle(endless, endless, cuts=Cuts.NONE) is Obstacle.TOO_MANY_PATHS
    spent = first_obstacle(endless, endless, cuts=Cuts.NONE, allowance=20_000)
    assert spent is Obstacle.SOLVER_GAVE_UP


def test_conditions_that_agree_only_after_a_floating_point_comparison():
    def choosing(condition):
        test = ["VCMPS $s0, $s1, AL, implicit-def $fpscr_nzcv", "FMSTAT AL, implicit-def $cpsr"]
        return side([*test, f"$r0 = MOVi 1, {condition}, $cpsr, $noreg", RETURN])

    lower, minus, less = 3, 4, 11
    assert ifcvt.check(choosing(lower), choosing(minus)).verdict == "proved"
    assert ifcvt.check(choosing(lower), choosing(less)).verdict == "miscompiled"


@pytest.mark.parametrize("transfer", [RETURN, CALL, "TAILJMPd &g, implicit $r0"])
@pytest.mark.parametrize(
    "change",
    ["CMPrr $r2, $r1, AL, implicit-def $cpsr", "$r3 = SUBrr $r2, $r1, AL, def $cpsr"],
)
def test_flags_that_only_the_original_says_that_it_hands_on(transfer, change):
    uses = [f"$r0 = MOVi {each}, {each}, $cpsr, $noreg, implicit $r0" for each in (2, 13)]
    lines = ["CMPrr $r1, $r2, AL, implicit-def $cpsr", *uses]
    original = side([*lines, transfer + ", implicit $cpsr", RETURN])
    assert first_obstacle(original, side([*lines, transfer, RETURN])) is None
    assert first_obstacle(original, side([*lines, change, transfer, RETURN])) is Obstacle.REGISTER


def test_every_obstacle_has_a_pair():
    spent = {Obstacle.TOO_MANY_PATHS, Obstacle.SOLVER_GAVE_UP}
    only_from_ir = {Obstacle.MEMORY_OPERAND, Obstacle.MIXED_WIDTHS}  # see tests/ir
    assert set(Obstacle) - set(REFUSED) == spent | only_from_ir
