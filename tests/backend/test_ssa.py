import subprocess
from collections import Counter
from random import Random

import pytest

import ifcvt
from backend.analysis.control_flow import ControlFlow
from backend.mir import operands
from backend.verify.verifier import verify
from bench import conversions
from ifcvt.compilers.llc import Llc
from ifcvt.compilers.portable import standalone_text
from tests.support import generated

PASSES = ["unify-exits", "split-critical-edges", "remove-dead-blocks"]
TRIPLE = "armv7-linux-gnueabihf"


def ssa_mutant(function, random):
    """Use another value, lose or relabel an incoming one, or define one twice."""
    function = function.copy()
    block = random.choice([each for each in function.blocks if each.instructions])
    index = random.randrange(len(block.instructions))
    op = block.instructions[index].op
    values = [
        each.op.values[0]
        for each in function.instructions()
        if each.op.output_count and each.op.kinds[0] == "v"
    ]
    new, roll = list(op.operands), random.random()
    places = [at for at, each in enumerate(new) if each.kind == "v" and at >= op.output_count]
    if op.opcode == "PHI" and roll < 0.3:
        del new[-2:]
    elif op.opcode == "PHI" and roll < 0.5:
        new[2] = operands.block_reference(random.choice(function.blocks).number)
    elif places and roll < 0.9:
        new[random.choice(places)] = operands.register(random.choice(values))
    elif op.output_count and op.kinds[0] == "v":
        block.instructions.insert(index, block.instructions[index])
    block.instructions[index] = block.instructions[index].with_operands(new)
    return function


def test_the_verifier_agrees_with_llcs_on_mutants(llvm):
    llc, random, counts = Llc(llvm("22")), Random(0), Counter()
    for function in generated(40, ssa=True, triple=TRIPLE):
        mutant = ssa_mutant(function, random)
        # Left to itself, llc takes a second definition to mean that the function is not SSA.
        text = standalone_text([mutant]).replace("\nbody:", "\nisSSA: true\nbody:")
        theirs = llc.run(text, [f"-mtriple={TRIPLE}", "-run-pass=none", "-verify-machineinstrs"])
        faults = verify(mutant)
        # llc asks a block's predecessors for what it uses, and so misses uses in the entry.
        if faults and all((each.rule, each.block) == ("dominance", 0) for each in faults):
            continue
        assert bool(faults) == (theirs.status != 0), f"{text}{faults}{theirs.complaint}"
        counts[bool(faults)] += 1
    assert min(counts[True], counts[False]) > 5


@pytest.mark.parametrize("ssa", [False, True])
@pytest.mark.parametrize("passes", [*PASSES, ",".join(PASSES)])
def test_the_passes_keep_behaviour(passes, ssa):
    changed = 0
    for before in generated(40 if "split" in passes else 150, seed=4, ssa=ssa):
        after = ifcvt.convert(before, passes=[passes]).function
        judgement = ifcvt.check(before, after)
        assert judgement.passed, ifcvt.report(before, after, judgement)
        changed += after is not before
    assert changed


def test_llc_accepts_what_they_make_of_ssa(llvm):
    llvm("22")
    outputs = [
        ifcvt.convert(each, passes=PASSES).function
        for each in generated(100, ssa=True, triple=TRIPLE)
    ]
    assert conversions.rejected_by_llc(outputs) == set()


def test_splitting_leaves_no_critical_edge_and_every_loop_exit_dedicated():
    for before in generated(80, seed=5, ssa=True):
        flow = ControlFlow(ifcvt.convert(before, passes=["split-critical-edges"]).function)
        for targets in flow.successors.values():
            assert len(targets) < 2 or all(len(flow.predecessors[each]) == 1 for each in targets)
        for loop in flow.loops:
            exits = {to for each in loop.blocks for to in flow.successors[each]} - loop.blocks
            assert all(loop.blocks.issuperset(flow.predecessors[each]) for each in exits)


@pytest.mark.slow
def test_the_passes_on_allocated_code(corpus, cli):
    path = corpus / "t32" / "before" / "stb_truetype.mir"
    assert "proved" in cli("check", path, "--passes", ",".join(PASSES), status=0).stdout


@pytest.mark.slow
def test_the_corpus_in_ssa_form(corpus, llvm, cli, tmp_path):
    for path in (corpus / "t32/ir/stb_truetype.ll", corpus / "a32/ir/stb_sprintf.ll"):
        output = tmp_path / f"{path.stem}.mir"
        subprocess.run(
            [llvm("22").llc, "-O2", "-stop-after=finalize-isel", path, "-o", output], check=True
        )
    assert " 0 with faults" in cli("verify", ".", status=0).stdout
    assert (
        "proved"
        in cli("check", ".", "--passes", ",".join(PASSES), "--verify-each", status=0).stdout
    )
