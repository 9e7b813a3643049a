import subprocess

import pytest

import ifcvt
from backend.analysis.code_layout import positions
from backend.analysis.it_blocks import conditions_in
from backend.pipeline import Pipeline
from backend.verify.verifier import introduced_faults, verify
from tests.support import FIXTURES, GALLERY, ROOT, function

LIVE = "tracksRegLiveness: true\n"
RETURN = "tBX_RET AL"
MOVEQ = "$r0 = t2MOVi 1, 0, $cpsr, $noreg"
MOV = "$r1 = t2MOVi 1, AL, $noreg"


def it(condition, mask):
    return f"t2IT {condition}, {mask}, implicit-def $itstate"


def code(*lines, keys=""):
    return function("\n".join(lines), keys)


def said(faults):
    return " ".join(each.message for each in faults)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("cbz-backward", "unencodable"),
        ("bcc-in-it", "unencodable"),
        ("it-al-else", "unencodable"),
        ("it-deleted", "unencodable"),
        ("inherited-fault-masks", "bad-liveness"),
        ("stack-size", "broken-frame"),
    ],
)
def test_pairs_that_break_a_rule(name, kind):
    folder = ROOT / "tests" / "emulator" / "pairs" / "differ" / name
    before, after = (ifcvt.load(folder / f"{x}.mir").functions[0] for x in ("before", "after"))
    assert {each.kind for each in introduced_faults(before, after)} == {kind}
    assert not introduced_faults(after, after.copy())


@pytest.mark.parametrize("name", ["latecleanup-leaves-kill", "scheduler-moves-bti"])
def test_reported_faults_of_late_passes(name):
    folder = GALLERY / name
    given, bad, good = (
        ifcvt.load(folder / f"{x}.mir").functions[0] for x in ("input", "bad", "good")
    )
    assert introduced_faults(given, bad)
    assert not introduced_faults(given, good)


def test_conditions_pass_over_what_is_not_code():
    block = code(it(0, 12), MOVEQ, "KILL $r0", MOV, it(14, 12), MOV, MOV, RETURN).blocks[0]
    assert conditions_in(block) == {1: 0, 3: 1, 5: 14, 6: 14}


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([it(14, 4), MOV, MOV, RETURN], ""),
        ([it(0, 4), MOVEQ, "t2B %bb.1, 0, $cpsr", "bb.1:", RETURN], ""),
        ([it(0, 0), RETURN], "invalid mask"),
        ([it(0, 4), MOVEQ, it(0, 8), MOVEQ, RETURN], "another IT"),
        ([it(0, 4), MOVEQ, "bb.1:", RETURN], "past the end"),
        ([it(1, 8), MOVEQ, RETURN], "another predicate"),
        ([it(0, 4), "tBL 0, $cpsr, &g", MOVEQ, RETURN], "before the end"),
        ([it(14, 8), "$r0 = tMOVSr $r1, implicit-def $cpsr", RETURN], "cannot stand"),
        ([it(14, 8), "tCBZ $r0, %bb.1", "bb.1:", RETURN], "cannot be conditional"),
        (["t2B %bb.1, 0, $cpsr, implicit $itstate", "bb.1:", RETURN], "outside any IT"),
    ],
)
def test_it_rules(lines, words):
    found = said(verify(code(*lines)))
    assert words in found if words else not found


def test_it_blocks_must_stay_but_an_if_converter_need_not_form_them():
    formed = [it(0, 8), MOVEQ]
    assert introduced_faults(code(*formed, RETURN), code(MOVEQ, RETURN))
    assert introduced_faults(code(*formed, RETURN), code(*formed, MOVEQ, RETURN))
    branching = code(*formed, "t2Bcc %bb.2, 1, $cpsr", "bb.1:", MOV, "bb.2:", RETURN)
    assert not introduced_faults(branching, code(*formed, MOVEQ, RETURN))


def test_a_fault_is_inherited_by_copies_and_rewrites_but_not_by_sound_code():
    def introduced(before, after):
        return said(introduced_faults(*(code(*x, RETURN, keys=LIVE) for x in (before, after))))

    bad, other = "$r2 = tMOVr $r1, AL", "$r3 = tMOVr $r1, AL"
    kill = "$r0 = tMOVr killed $r1, AL"
    assert not introduced([bad], [bad, bad])
    assert not introduced([bad], ["$r2 = t2MOVr $r1, AL, $noreg"])
    assert introduced([bad], [bad, other])
    assert introduced([bad, MOV, bad], [bad, MOV, kill, bad])
    assert introduced([bad, MOV, other], [MOV, kill, other])
    # A live-in that has no value passes its fault on to those who read it, and to no others.
    entered = ["bb.0:", "bb.1:", "liveins: $r1", bad, other]
    assert not introduced(entered, [bad, other])
    assert not introduced([bad, other], entered)
    assert introduced([*entered, MOV, bad], [*entered, MOV, kill, bad])


def test_a_stale_edge_does_not_excuse_another():
    def graph(second):
        blocks = ["bb.0:", "successors: %bb.1, %bb.3", MOV, "bb.1:", f"successors: {second}", MOVEQ]
        return code(*blocks, "bb.2:", MOV, "bb.3:", RETURN)

    for stale in ("%bb.2, %bb.3", "%bb.2, %bb.0"):
        assert [each.block for each in introduced_faults(graph("%bb.2"), graph(stale))] == [1]


@pytest.mark.parametrize(
    ("access", "fits"),
    [
        ("STRi12 $r0, %stack.0, 4, AL", True),
        ("STRi12 $r0, %stack.0, 8, AL", False),
        ("$r0 = LDRi12 %stack.0, 8, AL", True),
        ("$r0 = LDRi12 %stack.0, 12, AL", False),
        ("STRBi12 $r0, %stack.0, -1, AL", False),
        ("STRH $r0, %stack.0, $noreg, 8, AL", True),
        ("STRH $r0, %stack.0, $noreg, 258, AL", False),
        ("VSTRD $d0, %stack.0, 0, AL", True),
        ("VSTRD $d0, %stack.0, 1, AL", False),
        ("VSTMQIA $q0, %stack.0, AL :: (store (s128) into %stack.0)", False),
        ("$r0 = ADDri %stack.0, 40, AL, $noreg", True),
        ("STRi12 $r0, %stack.1, 0, AL", False),
    ],
)
def test_an_access_lies_inside_its_object(access, fits):
    keys = "stack:\n  - { id: 0, size: 10, alignment: 4 }\n"
    assert [x.kind for x in verify(code(access, "BX_RET AL", keys=keys))] == ["broken-frame"][fits:]


@pytest.mark.parametrize(
    ("offset", "rules"),
    [
        (-16, []),
        (-20, ["frame size"]),
        (-14, ["frame alignment"]),
        (-8, ["frame overlap"]),
        (-4, ["frame overlap"]),
    ],
)
def test_objects_that_are_laid_out(offset, rules):
    keys = f"""frameInfo: {{ stackSize: 16 }}
fixedStack: [{{ id: 0, offset: -4, size: 8 }}, {{ id: 1, offset: 0, size: 4 }}]
stack: [{{ id: 0, offset: -8, size: 4 }}, {{ id: 1, offset: {offset}, size: 4, alignment: 4 }}]
"""
    assert [each.rule for each in verify(code(RETURN, keys=keys))] == rules


def test_a_landing_stays_first():
    assert introduced_faults(code("t2BTI", MOV, RETURN), code(MOV, RETURN))
    assert verify(code(MOV, "t2HINT 15, AL", RETURN))
    assert not verify(code("t2BTI", "tBL AL, &setjmp", "t2BTI", RETURN))


@pytest.mark.parametrize(
    ("text", "assembly", "most"),
    [
        ("tCBZ $r0, %bb.2\nbb.1:\n{}\nbb.2:", "cbz r0, 2f\n{}\n2:", 64),
        ("tBcc %bb.2, 0, $cpsr\nbb.1:\n{}\nbb.2:", "beq.n 2f\n{}\n2:", 128),
        ("bb.0:\nbb.1:\n{}\ntBcc %bb.1, 0, $cpsr\nbb.2:", "1:\n{}\nbeq.n 1b", 126),
        ("bb.0 (align 4):\n$r0 = tLDRpci %const.0, AL\n{}", "ldr.n r0, 9f\n{}", 510),
    ],
)
def test_reach_ends_where_the_assembler_says(programs, tmp_path, text, assembly, most):
    programs("arm-none-eabi-as")
    island = "bb.9 (align 4):\nCONSTPOOL_ENTRY 0, %const.0, 4"
    for count in (most, most + 1):
        body = text.format("\n".join(["$r0 = tMOVr $r1, AL"] * count))
        source = ".syntax unified\n.thumb\n" + assembly.format("nop\n" * count)
        done = subprocess.run(
            ["arm-none-eabi-as", "-march=armv7-m", "-o", tmp_path / "f.o"],
            input=source + "\nbx lr\n.balign 4\n9: .word 0\n",
            capture_output=True,
            text=True,
        )
        assert bool(verify(code(body, RETURN, island))) == bool(done.returncode) == (count > most)


@pytest.mark.parametrize("triple", ["armv7a-linux-gnueabihf", "thumbv7em-none-eabi"])
def test_no_function_is_shorter_than_we_say(programs, tmp_path, triple):
    programs("clang-22", "llvm-nm-22")
    compiler = ["clang-22", f"--target={triple}", "-Os", "-w", FIXTURES / "firmware.c", "-o"]
    subprocess.run([*compiler, tmp_path / "f.o", "-c"], check=True)
    stop = ["-S", "-mllvm", "-stop-after=arm-cp-islands"]
    subprocess.run([*compiler, tmp_path / "f.mir", *stop], check=True)
    listing = subprocess.check_output(["llvm-nm-22", "-SU", tmp_path / "f.o"], text=True)
    sizes = {line.split()[-1]: int(line.split()[1], 16) for line in listing.splitlines()}
    slack = []
    for each in ifcvt.load(tmp_path / "f.mir").functions:
        slack.append(sizes[each.name] - positions(each)[each.blocks[-1].number][-1].offset)
        assert not [fault for fault in verify(each) if not fault.tolerated]
    assert min(slack) == 0


def test_our_passes_do_not_put_a_branch_out_of_reach():
    def padded(count):
        """The `cbz` crosses a predicated instruction, which is yet to get its IT."""
        return code("tCBZ $r0, %bb.2", "bb.1:", *[MOV] * count, MOVEQ, "bb.2:", RETURN)

    formed = [Pipeline(("thumb2-it",)).run(padded(count)).function for count in (30, 31)]
    assert [(each.has_it_blocks, verify(each)) for each in formed] == [(True, []), (False, [])]
