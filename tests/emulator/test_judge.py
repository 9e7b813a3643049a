from random import Random

import pytest

import ifcvt
from backend.verify.verifier import verify
from bench import native
from emulator.code.program import Program
from emulator.explain import bulk
from emulator.kernel import lock_step
from emulator.run.pair import ENTRY, Pair
from tests.support import function, rows

RETURN = "BX_RET AL, implicit $r0"
CALL = "csr_aapcs, implicit-def $lr, implicit $r0"
TEST = "CMPri $r0, 0, AL, implicit-def $cpsr"
ADD = "$r1 = ADDri $r1, 1, AL, $noreg"
NARROW = """tCMPi8 $r0, 0, AL, implicit-def $cpsr
    $r1, {}
    $r0 = tMOVr $r1, 0, $cpsr
    tBX_RET AL, implicit $r0"""
LOAD, STORE = "$r0 = LDRi12 $r1, 0, AL", "STRi12 $r2, $r3, 0, AL"
BY_ADDRESS = """bb.0:
    successors: %bb.1, %bb.2
    $r0 = t2LEApcrel %bb.{}, AL
    tBRIND $r0, AL
    bb.1 (address-taken):
    $r0 = t2MOVi 1, AL, $noreg
    bb.2 (address-taken):
    tBX_RET AL, implicit $r0"""

RIGHT = {
    "reordered": (
        f"{ADD}\n$r0 = MOVi 2, AL, $noreg\nBX $r3",
        f"$r0 = MOVi 2, AL, $noreg\n{ADD}\nBX $r3",
    ),
    "dead flags": (
        f"$r0 = ADDri $r0, 1, AL, def $cpsr\n{RETURN}",
        f"$r0 = ADDri $r0, 1, AL, $noreg\n{RETURN}",
    ),
    "scratch register": (RETURN, f"{ADD}\n{RETURN}"),
    "speculated": (
        f"{TEST}\n$r0 = MOVi 1, 0, $cpsr, $noreg\n$r0 = MOVi 2, 1, $cpsr, $noreg\n{RETURN}",
        f"{TEST}\n$r0 = MOVi 1, AL, $noreg\n$r0 = MOVi 2, 1, $cpsr, $noreg\n{RETURN}",
    ),
    "hoisted above the comparison": (
        f"bb.0:\n{TEST}\nBcc %bb.2, 0, $cpsr\nbb.1:\n{ADD}\nBX $r3\nbb.2:\n{ADD}\n{ADD}\nBX $r3",
        f"bb.0:\n{ADD}\n{TEST}\nBcc %bb.2, 0, $cpsr\nbb.1:\nBX $r3\nbb.2:\n{ADD}\nBX $r3",
    ),
    "after a call that never returns": (
        f"bb.0:\nsuccessors:\nBL &abort, {CALL}\nbb.1:\n{RETURN}",
        f"BL &abort, {CALL}\nSTRi12 $r0, $r4, 0, AL\n{RETURN}",
    ),
    "undef": (f"$r0 = MOVr undef $r1, AL, $noreg\n{RETURN}", f"$r0 = MOVi 7, AL, $noreg\n{RETURN}"),
    "symbols as llc respells them": (
        f'INLINEASM &"nop", 1\nBL @"g", {CALL}\nBX $r4',
        f"INLINEASM &nop, 1\nBL @g, {CALL}\nBX $r4",
    ),
    "metadata, renumbered": tuple(f'INLINEASM &"nop", 1, !{n}\n{RETURN}' for n in (13, 18)),
    "a block's address, renumbered": (
        BY_ADDRESS.format(1),
        BY_ADDRESS.format(1).replace("bb.1", "bb.7"),
    ),
    "a scratch register before an unknown instruction with a result": (
        f"$r0 = UQADD8 $r0, $r2, AL\n{RETURN}",
        f"{ADD}\n$r0 = UQADD8 $r0, $r2, AL\n{RETURN}",
    ),
    "returns from an interrupt, merged": (
        f"bb.0:\nBcc %bb.2, 0, $cpsr\nbb.1:\n{ADD}\nSUBS_PC_LR 4, AL\nbb.2:\nSUBS_PC_LR 4, AL",
        f"bb.0:\nBcc %bb.2, 0, $cpsr\nbb.1:\n{ADD}\nbb.2:\nSUBS_PC_LR 4, AL",
    ),
    "declared undefined before a jump": ("BX $r3", "$d1 = IMPLICIT_DEF\nBX $r3"),
}
WRONG = {
    "callee-saved register": (RETURN, f"$r4 = MOVi 1, AL, $noreg\n{RETURN}"),
    "any register at a jump": ("BX $r3", f"{ADD}\nBX $r3"),
    "a lane of a callee-saved register": (RETURN, f"$s17 = VMOVSR $r0, AL\n{RETURN}"),
    "speculated load": (
        f"{TEST}\n$r1 = LDRi12 $r0, 0, 1, $cpsr\n{RETURN}",
        f"{TEST}\n$r1 = LDRi12 $r0, 0, AL\n{RETURN}",
    ),
    "argument": (f"BL &g, {CALL}\nBX $r4", f"$r0 = MOVi 1, AL, $noreg\nBL &g, {CALL}\nBX $r4"),
    "store past a call": (
        f"STRi12 $r4, $r5, 0, AL\nBL &g, {CALL}\nBX $r4",
        f"BL &g, {CALL}\nSTRi12 $r4, $r5, 0, AL\nBX $r4",
    ),
    "volatile load dropped": (
        f"$r1 = LDRi12 $r0, 0, AL :: (volatile load (s32))\n{RETURN}",
        RETURN,
    ),
    "one value in four billion": (
        RETURN,
        f"CMPri $r1, 3221225472, AL, implicit-def $cpsr\n$r0 = MOVi 9, 0, $cpsr, $noreg\n{RETURN}",
    ),
    "PIC base dropped": (
        "$r0 = tPICADD $r0, 0\ntBX_RET AL, implicit $r0",
        "tBX_RET AL, implicit $r0",
    ),
    "another block's address": (BY_ADDRESS.format(1), BY_ADDRESS.format(2)),
    "barrier dropped": (f"{STORE}\nDMB 11\n{RETURN}", f"{STORE}\n{RETURN}"),
    "barrier weakened": (f"DMB 11\n{RETURN}", f"DMB 10\n{RETURN}"),
    "barrier predicated": ("t2DMB 11, AL\ntBX_RET AL", "t2DMB 11, 0, $cpsr\ntBX_RET AL"),
    "store past a barrier": (f"{STORE}\nDMB 11\n{RETURN}", f"DMB 11\n{STORE}\n{RETURN}"),
    "load above a barrier": (f"DMB 11\n{LOAD}\n{RETURN}", f"{LOAD}\nDMB 11\n{RETURN}"),
    "barrier past a call": (f"DMB 11\nBL &g, {CALL}\nBX $r4", f"BL &g, {CALL}\nDMB 11\nBX $r4"),
    "load no longer exclusive": (f"$r0 = LDREX $r1, AL\n{RETURN}", f"{LOAD}\n{RETURN}"),
    "load no longer acquiring": (f"$r0 = LDA $r1, AL\n{RETURN}", f"{LOAD}\n{RETURN}"),
    "another rounding mode": (f"VMSR $r0, AL\n{RETURN}", f"VMSR $r1, AL\n{RETURN}"),
    "exception label dropped": (f"EH_LABEL <mcsymbol .Ltmp0>\n{RETURN}", RETURN),
    "tail call's stack adjustment": ("TCRETURNdi &g, 8", "TCRETURNdi &g, 0"),
    "far branch, which overwrites lr": tuple(
        f"bb.0:\n{each} %bb.1, AL\nbb.1:\ntBX_RET AL" for each in ("tB", "tBfar")
    ),
    "return from an interrupt": ("SUBS_PC_LR 4, AL", f"{ADD}\nSUBS_PC_LR 4, AL"),
    "secure return": ("tBXNS_RET", "$r4 = t2MOVi 1, AL, $noreg\ntBXNS_RET"),
    "system call's argument": (f"SVC 0, AL\n{RETURN}", f"{ADD}\nSVC 0, AL\n{RETURN}"),
    "endless loop": (RETURN, "B %bb.0"),
    "runs off the end": (RETURN, f"{TEST}\nBX_RET 0, $cpsr, implicit $r0"),
    "16-bit flags": (
        NARROW.format("dead $noreg = tMOVi8 1, 0, $cpsr"),
        NARROW.format("dead $cpsr = tMOVi8 1, AL"),
    ),
}
# Wrong, in instructions that we cannot run.
UNRUNNABLE = {
    "conditional unknown return": (
        f"ERET 0, $cpsr\n{RETURN}",
        f"{ADD}\nERET 0, $cpsr\n{RETURN}",
    ),
    "operands that look like a predicate": (
        f"NEW AL, 5, $noreg\n{RETURN}",
        f"NEW 5, $noreg, AL\n{RETURN}",
    ),
}
# Right, by what the instructions compute.
REWRITTEN = {
    "other arithmetic": (
        f"$r0 = ADDrr $r0, $r0, AL, $noreg\n{RETURN}",
        f"$r0 = MOVsi $r0, 10, AL, $noreg\n{RETURN}",
    ),
    "other comparison": (
        f"CMPri $r0, 5, AL, implicit-def $cpsr\n$r0 = MOVi 1, 11, $cpsr, $noreg\n{RETURN}",
        f"CMPri $r0, 4, AL, implicit-def $cpsr\n$r0 = MOVi 1, 13, $cpsr, $noreg\n{RETURN}",
    ),
    "a comparison made twice": (
        f"bb.0:\n{TEST}\nBcc %bb.2, 13, $cpsr\nbb.1:\n{TEST}\n{RETURN}\nbb.2:\n{TEST}\nBX $r3",
        f"bb.0:\n{TEST}\n{TEST}\nBcc %bb.2, 13, $cpsr\nbb.1:\n{RETURN}\nbb.2:\nBX $r3",
    ),
    "a branch that the path rules out": (
        f"{TEST}\nBX_RET 1, $cpsr, implicit $r0\n{TEST}\n$r0 = MOVi 9, 1, $cpsr, $noreg\n{RETURN}",
        f"{TEST}\nBX_RET 1, $cpsr, implicit $r0\n{TEST}\n{RETURN}",
    ),
}


def judged(bodies, header="", **settings):
    return ifcvt.check(*(function(each, header) for each in bodies), **settings)


@pytest.mark.parametrize("name", RIGHT)
def test_right_code_is_proved(name):
    assert judged(RIGHT[name], runs=50).verdict in ("proved", "unchanged")


@pytest.mark.parametrize("name", WRONG)
def test_wrong_code_has_a_witness_from_the_entry(name):
    judgement = judged(WRONG[name])
    assert (judgement.kind, judgement.witness.start) == ("wrong-code", "")


@pytest.mark.parametrize("name", UNRUNNABLE)
def test_what_cannot_be_run_or_proved_is_unknown(name):
    assert judged(UNRUNNABLE[name]).verdict == "unknown"


def test_a_lane_that_is_never_written_may_hold_anything():
    store = "VSTRD {}, $r0, 0, AL\nBX_RET AL"
    before = function("undef %0.ssub_0:dpr_vfp2 = VMOVSR $r1, AL\n" + store.format("%0"))
    after = function("$s0 = VMOVSR $r1, AL\n" + store.format("$d0"))
    assert ifcvt.check(before, after).verdict != "miscompiled"


def test_a_volatile_load_in_two_parts_is_not_shown_to_load_other_values():
    first, second = (f"$r{n} = LDRi12 $r4, {4 * n}, AL :: (volatile load (s32))" for n in (0, 1))
    whole = "LDMIA $r4, AL, def $r0, def $r1 :: (volatile load (s64))"
    before, after = (
        function(f"{each}\n{each}\n{RETURN}, implicit $r1")
        for each in (whole, f"{first}\n{second}")
    )
    assert ifcvt.check(before, after).verdict != "miscompiled"


def test_a_register_that_the_frame_saves_can_be_seen():
    header = "stack:\n  - { id: 0, callee-saved-register: '$r1' }\n"
    assert judged((RETURN, f"{ADD}\n{RETURN}"), header).kind == "wrong-code"


@pytest.mark.parametrize("state", ["", ", implicit $itstate"])
@pytest.mark.parametrize(("mask", "kind"), [(4, None), (8, "unencodable")])
def test_an_it_block_must_cover_each_predicated_instruction(state, mask, kind):
    moves = "$r0 = t2MOVi 1, 0, $cpsr, $noreg{0}\n$r1 = t2MOVi 1, 0, $cpsr, $noreg{0}\ntBX_RET AL"
    formed = f"t2IT 0, {mask}, implicit-def $itstate\n{moves.format(state)}"
    assert judged((moves.format(""), formed)).kind == kind


@pytest.mark.parametrize("name", REWRITTEN)
def test_rewritten_code_is_proved(name):
    assert judged(REWRITTEN[name]).verdict in ("proved", "tested")


def test_constants_count_by_their_contents():
    def loading(number, *values):
        pool = "".join(
            f"  - {{ id: {index}, value: {value} }}\n" for index, value in enumerate(values)
        )
        return function(f"$r0 = LDRcp %const.{number}, 0, AL\n{RETURN}", f"constants:\n{pool}")

    assert (
        ifcvt.check(loading(0, "i32 -1"), loading(1, "i32 5", "i32 4294967295")).verdict
        == "unchanged"
    )
    assert ifcvt.check(loading(0, "i32 7"), loading(0, "i32 8")).kind == "wrong-code"
    elements = (f"'{kind}* getelementptr ({kind}, {kind}* @g, i32 1)'" for kind in ("i8", "i32"))
    assert ifcvt.check(*(loading(0, each) for each in elements)).kind == "wrong-code"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (
            "bb.0:\nB %bb.1\nbb.1:\nBX_RET AL",
            "bb.0:\nsuccessors: %bb.1\nBX_RET AL\nbb.1:\nBX_RET AL",
            "broken-cfg",
        ),
        (
            f"liveins: $r0\n{TEST}\n{RETURN}",
            f"liveins: $r0\n{TEST.replace('$r0', 'killed $r0')}\n{RETURN}",
            "bad-liveness",
        ),
        (
            "liveins: $q0:0x00000004\n$r0 = VMOVRS $s0, AL\nBX_RET AL",
            "liveins: $q0:0x00000008\n$r0 = VMOVRS $s0, AL\nBX_RET AL",
            "bad-liveness",
        ),
        (
            "bb.0:\nliveins: $r0, $cpsr\nBcc %bb.2, 1, $cpsr\n"
            f"bb.1:\n$r0 = MOVi 1, AL, $noreg\nbb.2:\nliveins: $r0\n{RETURN}",
            f"liveins: $r0, $cpsr\n$r0 = MOVi 1, 0, $cpsr, $noreg\n{RETURN}",
            "bad-liveness",
        ),
        (
            "$r0 = MOVi 0, AL, $noreg\nBX_RET AL",
            "$r0 = MOVi 0, AL, $noreg\n$r1 = t2MOVi 0, AL, $noreg\nBX_RET AL",
            "unencodable",
        ),
        (
            "bb.0:\nliveins: $r0, $cpsr\nBcc %bb.1, 0, $cpsr\n"
            "bb.1:\nliveins: $r0\n$r0 = PICADD $r0, 0, AL\nBX_RET AL",
            "liveins: $r0, $cpsr\n$r0 = PICADD $r0, 0, 0, $cpsr\n"
            "$r0 = PICADD $r0, 0, 1, $cpsr\nBX_RET AL",
            "unencodable",
        ),
        (
            "liveins: $r0\n$r1, $r2 = UMULL $r0, $r0, AL, $noreg\nBX_RET AL",
            "liveins: $r0\n$r1, $r1 = UMULL $r0, $r0, AL, $noreg\nBX_RET AL",
            "unencodable",
        ),
        ("BX_RET AL", "$r1 = MOVi 257, AL, $noreg\nBX_RET AL", "unencodable"),
    ],
)
def test_static_faults_count_only_if_the_pass_made_them(before, after, kind):
    header = "tracksRegLiveness: true\n"
    assert judged((before, after), header).kind == kind
    assert (
        judged((after, after.replace("BX_RET", "$r12 = MOVi 0, AL, $noreg\nBX_RET")), header).kind
        is None
    )


def test_a_frame_pointer_need_not_be_live_in():
    push = "$sp = frame-setup STMDB_UPD $sp, AL, $r11\n{}BX_RET AL"
    bodies = push.format("$r11 = frame-setup MOVr $sp, AL, $noreg\n"), push.format("")
    assert [len(verify(function(each, "tracksRegLiveness: true\n"))) for each in bodies] == [0, 1]


def test_a_bundle_may_repeat_a_predicated_kill():
    code = """bb.0:
        liveins: $r1, $cpsr
        {}
        $r0 = t2MOVr killed $r1, 0, $cpsr, $noreg
        tBX_RET 0, $cpsr, implicit $r0
        {}
        bb.1:
        liveins: $r1
        tBX_RET AL, implicit $r1"""
    bundle = "BUNDLE implicit killed $r1, implicit $cpsr {\nt2IT 0, 4, implicit-def $itstate"
    bodies = code.format("", ""), code.format(bundle, "}")
    assert judged(bodies, "tracksRegLiveness: true\n").passed


def test_gained_poison_comes_with_an_input_that_overflows():
    judgement = judged([f"$r0 = {flag}ADDri $r0, 1, AL, $noreg\n{RETURN}" for flag in ("", "nsw ")])
    assert (judgement.kind, judgement.witness.settings) == ("gained-poison", ["r0=0x7fffffff"])


def test_a_proof_that_a_run_contradicts_is_not_a_pass(monkeypatch):
    monkeypatch.setattr(lock_step, "is_same", lambda *_: True)
    judgement = judged([f"$r0 = MOVi {number}, 0, $cpsr, $noreg\n{RETURN}" for number in (1, 2)])
    assert judgement.verdict == "unknown"
    assert "contradicts the proof" in judgement.reason


def test_many_runs_find_what_the_proof_was_made_to_miss(monkeypatch):
    monkeypatch.setattr(lock_step, "is_same", lambda *_: True)
    bodies = [f"{TEST}\n$r0 = ADDri $r1, {number}, AL, $noreg\n{RETURN}" for number in (1, 2)]
    assert "contradicts the proof" in judged(bodies, runs=5000).reason


@pytest.mark.parametrize("t2", ["", "t2"])
@pytest.mark.parametrize("register", ["r0", "r7", "r12", "sp", "lr"])
def test_the_screen_passes_equal_code_and_sees_each_register(t2, register):
    def pair(*numbers):
        jump = "tBX $r3, AL" if t2 else "BX $r3"
        add = f"${register} = {t2}ADDri ${register}, {{}}, 6, $cpsr, $noreg\n{jump}"
        return Pair(*(Program(function(add.format(each))) for each in numbers))

    assert next(bulk._states_to_run_singly(pair(4, 4), 5000, Random(0)), None) is None
    first = next(bulk._states_to_run_singly(pair(4, 8), 5000, Random(0)))
    assert pair(4, 8).confirm(first, ENTRY).differences[0].what == register


def test_reaching_a_shared_block_by_another_path_tests_nothing(corpus):
    functions = ifcvt.load(corpus / "t32" / "after" / "stb_image.mir").functions
    right = next(each for each in functions if each.name == "stbi__gif_test")
    text = ifcvt.to_mir(right)
    at = text.index("t2Bcc", text.index(", 55, 1 /* CC::ne */"))
    damaged = text[:at] + text[at:].replace("1 /* CC::ne */", "8", 1)
    verdict = ifcvt.check(right, ifcvt.loads(damaged).functions[0]).verdict
    assert verdict in ("miscompiled", "unknown")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "library", "how"),
    [
        ("a32", "stb_image", "llvm"),
        ("t32", "stb_truetype", "llvm"),
        ("m4", "stb_truetype", "auto"),
        ("a32", "stb_truetype", "size"),
        ("t32", "stb_image", "none"),
    ],
)
def test_the_corpus_is_proved_and_run(corpus, cli, target, library, how):
    """A sample: `bench/conversions.py` has every library, target and cost model."""
    before, after = (corpus / target / side / f"{library}.mir" for side in ("before", "after"))
    other = [after] if how == "llvm" else ["--cost", how]
    results = rows(cli("check", before, *other, "--json", "-j1", status=0))
    assert sum(each["verdict"] == "proved" for each in results) > 15
    coverage = [
        sum(each["coverage"][key] for each in results) for key in ("both_ways", "predicated")
    ]
    assert coverage[0] >= 0.98 * coverage[1]


@pytest.mark.slow
def test_our_runs_agree_with_qemu(corpus, programs):
    programs(*native.TOOLS)
    counts, disagreements = native.cross_check(corpus / "t32/before/xxhash.mir", tries=2, most=6)
    assert counts["functions"] >= 5
    assert disagreements == []


def test_the_culprit_is_counted_past_the_phis():
    body = """bb.0:
        successors: %bb.1
        %0:gpr = COPY $r0
        bb.1:
        %1:gpr = PHI %0, %bb.0
        %2:gpr = ADDri %1, {}, AL, $noreg
        $r0 = COPY %2
        BX_RET AL, implicit $r0"""
    before, after = (function(body.format(each)) for each in (1, 2))
    assert ifcvt.check(before, after).witness.after.culprit_in(after).op.opcode == "ADDri"
