from collections import Counter

import pytest

import ifcvt
from backend.ifconvert.plan import Refusal, Shape
from backend.mir.instruction import Instruction
from backend.mir.parse_instruction import parse_operation
from bench import conversions
from ifcvt.compilers.printing import function_as_llc_prints
from tests.support import DIAMOND, FIXTURES, GALLERY, function, generated


def code_of(converted):
    return [
        (each.op.opcode, each.op.condition)
        for each in converted.instructions()
        if not each.op.is_debug
    ]


def test_the_2017_diamond():
    before = ifcvt.load(DIAMOND).functions[0]
    right = [("STRBi12", 0), ("STRi12", 1), ("LDRrs", 14), ("BX", 14)]
    assert code_of(ifcvt.convert(before).function)[-4:] == right
    assert code_of(ifcvt.convert(before, fault="tail-miscount").function)[-5:] == [
        right[0],
        ("LDRrs", 0),
        *right[1:],
    ]
    with pytest.raises(ifcvt.ContractError, match="removed BX"):
        ifcvt.convert(before, fault="remove-indirect-branch")


def test_the_fault_gives_what_llvm_8_gave():
    folder = GALLERY / "diamond-tail-runs-twice"
    before, recorded = (ifcvt.load(folder / name).functions[0] for name in ("input.mir", "bad.mir"))
    assert code_of(ifcvt.convert(before, fault="tail-miscount").function) == code_of(recorded)


def test_a_hook_cannot_claim_to_understand_a_jump():
    class Careless(ifcvt.Hooks):
        def analyze_branch(self, block):
            return super().analyze_branch(block) or ifcvt.BranchAnalysis(block)

    with pytest.raises(ifcvt.ContractError, match="claims to understand BX"):
        ifcvt.convert(ifcvt.load(DIAMOND).functions[0], hooks=Careless)


@pytest.mark.parametrize("mode", ["arm", "thumb"])
def test_the_fixtures_cover_every_shape_and_refusal(mode):
    text = "".join(
        path.read_text() for folder in (mode, "ssa") for path in (FIXTURES / folder).glob("*.mir")
    )
    named = {
        word
        for line in text.split("\n")
        if line.startswith(("# EXPECT-SHAPE", "# EXPECT-REFUSAL"))
        for word in line.split()
    }
    assert {each.value for each in (*Shape, *Refusal)} - named == (
        {"thumb1"} if mode == "arm" else set()
    )


@pytest.mark.parametrize("cost", conversions.COSTS)
def test_generated_functions_are_proved_and_then_need_no_more(cost):
    verdicts = Counter()
    for before in generated(300, seed=1):
        after = ifcvt.convert(before, cost=cost, passes=["if-converter", "thumb2-it"]).function
        judgement = ifcvt.check(before, after)
        assert judgement.passed, ifcvt.report(before, after, judgement)
        verdicts[judgement.verdict] += 1
    assert verdicts["proved"] > 150


def test_debug_instructions_change_no_decision():
    debug = Instruction(parse_operation("DBG_VALUE $r0"))
    for plain in generated(200, seed=2):
        noisy = plain.copy()
        for block in noisy.blocks:
            body = [each for each in block.instructions if not each.op.is_terminator]
            block.instructions[: len(body)] = [
                debug,
                *(one for each in body for one in (each, debug)),
            ]
        assert code_of(ifcvt.convert(noisy).function) == code_of(ifcvt.convert(plain).function)


def test_a_predicated_call_keeps_what_a_cbz_target_needs():
    before = function(
        """
        bb.0:
        liveins: $r0, $r1
        t2CMPri $r1, 0, AL, implicit-def $cpsr
        t2Bcc %bb.2, 2, $cpsr
        bb.1:
        successors:
        tBL AL, &abort, csr_aapcs, implicit-def $lr
        bb.2:
        liveins: $r0, $r1
        tCBNZ $r0, %bb.4
        t2B %bb.3, AL
        bb.3:
        tBX_RET AL
        bb.4:
        liveins: $r1
        tBX_RET AL, implicit $r1
        """,
        "tracksRegLiveness: true\n",
    )
    after = ifcvt.convert(before, cost="none").function
    call = next(each.op for each in after.instructions() if each.op.opcode == "tBL")
    assert (call.condition, call.uses & 0b11) == (3, 0b11)


def test_a_merged_tail_that_never_returns_needs_no_saved_registers():
    stop = "successors:\nBL &abort, csr_aapcs, implicit-def $lr"
    before = function(
        f"bb.0:\nliveins: $cpsr\nBcc %bb.2, 0, $cpsr\n"
        f"bb.1:\n$r4 = MOVi 1, AL, $noreg\n{stop}\nbb.2:\n{stop}",
        "tracksRegLiveness: true\nstack:\n  - { id: 0, size: 4, callee-saved-register: '$r4' }\n",
    )
    after = ifcvt.convert(before, passes=["branch-folder"]).function
    assert ifcvt.check(before, after).verdict == "proved"


def test_probabilities_are_carried_over():
    before = function(
        """
        bb.0:
        successors: %bb.1(0x40000000), %bb.3(0x40000000)
        Bcc %bb.3, 1, $cpsr
        bb.1:
        successors: %bb.2(0x20000000), %bb.3(0x60000000)
        CMPri $r1, 0, AL, implicit-def $cpsr
        Bcc %bb.3, 1, $cpsr
        bb.2:
        BX $r2
        bb.3:
        BX $r3
        """
    )
    printed = function_as_llc_prints(
        ifcvt.convert(before, disable=["simple", "simple-false"]).function
    )
    assert "successors: %bb.1(0x70000000), %bb.2(0x10000000)" in printed
    assert "bb.1:\n    BX $r3" in printed


@pytest.mark.parametrize("triple", ["armv7-linux-gnueabihf", "thumbv7-linux-gnueabihf"])
def test_llc_accepts_our_output(llvm, triple):
    llvm("22")
    functions = list(generated(100, seed=3, triple=triple))
    for each in functions:
        each.target = functions[0].target
    assert conversions.rejected_by_llc(functions) == set()
    for passes in (
        ["if-converter"],
        ["branch-folder"],
        ["unify-exits", "split-critical-edges", "remove-dead-blocks"],
    ):
        outputs = [ifcvt.convert(each, cost="none", passes=passes).function for each in functions]
        assert conversions.rejected_by_llc(outputs) == set(), passes


@pytest.mark.slow
def test_decisions_are_like_llvms(corpus):
    counts = sum(map(conversions.agreement, corpus.glob("*32/before/stb_image.mir")), Counter())
    assert counts["same"] >= 0.9 * counts["changed"]
    assert counts["by_none"] >= 2 * counts["by_llvm"]


@pytest.mark.slow
def test_llc_accepts_our_conversions_of_the_corpus(corpus, llvm):
    llvm("22")
    paths = corpus.glob("*32/before/stb_truetype.mir")
    answers = [conversions.acceptance(each, ["none"]) for each in paths]
    assert sum(count for count, _ in answers) > 100
    assert [name for _, names in answers for name in names] == []
