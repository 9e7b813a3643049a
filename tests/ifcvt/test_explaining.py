"""How seldom the compiler is run, and what becomes of a function that one proof misses."""

from dataclasses import replace
from pathlib import Path

import pytest

from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers import expansion, process
from ifcvt.compilers.toolchain import job_of_entry
from ifcvt.driver.explaining import Depth, Inquiry, explained, questions_about
from ifcvt.driver.options import Options
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.llvm_passes import Start
from ifcvt.inputs.model import Maker, Origin, PassSpan, Subject
from ifcvt.inputs.sources import Source
from tests.support import mir

STAGES = [("machine-cse",), ("greedy", "virtregrewriter"), *[("machine-cp",)] * 30]
WRONG, OPAQUE = "ADDri $r0, 2,", "NO_SUCH_OPCODE $r0, 1,"


def form(operation):
    body = f"bb.0:\n  $r0 = {operation} 14, $noreg, $noreg\n  BX_RET 14, $noreg, implicit $r0\n"
    return Source.of_text(mir(body), "f.mir", Target()).functions["f"]


class Timeline:
    """Of one function, with this instruction at each point."""

    stages = STAGES

    def __init__(self, operations):
        self.operations, self.points = operations, set()

    def step(self, _function, first, last):
        self.points |= {first, last} - {0, len(STAGES)}
        passes = tuple(name for each in STAGES[first:last] for name in each)
        return PassSpan(form(self.operations[first]), form(self.operations[last]), passes)


def subject_of(step, name="f"):
    origin = Origin(Maker.LLC, "", True, Start.SSA)
    return Subject("f.mir", name, (step._replace(is_end_to_end=True),), origin)


def explain(operations, depth):
    timeline = Timeline(operations)
    question = Inquiry(subject_of(timeline.step("f", 0, len(STAGES))), unknown("hard"), depth)
    ((_, result),) = explained([question], lambda _: timeline, Options())
    return result, len(timeline.points)


@pytest.mark.parametrize("depth", [Depth.GLANCE, Depth.END_TO_END, Depth.BISECTION])
@pytest.mark.parametrize("guilty", [0, 1, 2, 17, 31])
def test_bisection_finds_the_guilty_pass_in_a_few_runs(depth, guilty):
    operations = ["ADDri $r0, 1,"] * (guilty + 1) + [WRONG] * (len(STAGES) - guilty)
    result, runs = explain(operations, depth)
    passes_before = [name for step in result.steps[: result.deciding_step] for name in step.passes]
    assert (result.judgement.kind, result.passes_at_fault) == ("wrong-code", STAGES[guilty])
    assert passes_before == [name for each in STAGES[:guilty] for name in each]
    assert runs <= 6


def test_an_unknown_says_from_where_it_is_proved():
    result, runs = explain([OPAQUE, OPAQUE, *[WRONG] * 31], Depth.END_TO_END)
    assert (result.judgement.verdict, result.proved_from, runs) == ("unknown", "allocated", 1)
    assert result.judgement.reason.startswith("proved from register allocation on, but not before")


def test_passes_that_cannot_be_judged_apart_are_blamed_together():
    operations = ["ADDri $r0, 1,"] * 10 + [OPAQUE] * 2 + [WRONG] * 21
    result, _ = explain(operations, Depth.BISECTION)
    assert (result.judgement.kind, len(result.passes_at_fault)) == ("wrong-code", 3)
    assert result.proved_from is None


def test_the_budget_goes_to_the_smallest_functions():
    small = form(WRONG)
    large = replace(small, text=small.text + "\n" * 30_000)
    tried = [
        (subject_of(PassSpan(e, e), name), unknown("")) for name, e in (("a", large), ("b", small))
    ]

    def depths(size_of_input, is_built=False, **options):
        questions = questions_about(tried, size_of_input, Options(**options), is_built=is_built)
        return [each.depth for each in questions]

    assert depths(40_000) == [Depth.END_TO_END, Depth.BISECTION]
    assert depths(4_000_000) == depths(40_000, baseline="b.json") == [Depth.BISECTION] * 2
    assert depths(40_000, effort=2) == depths(40_000, verbose=True) == [Depth.EVERY_PASS] * 2
    assert depths(40_000, is_built=True) == [Depth.GLANCE] * 2
    assert depths(4_000_000, is_built=True) == [Depth.GLANCE, Depth.END_TO_END]
    assert depths(10_000, is_built=True)[1] is Depth.BISECTION
    assert depths(40_000, is_built=True, function="b") == [Depth.BISECTION] * 2


@pytest.mark.parametrize(
    ("flags", "runs"),
    [("-g -MD -MT {0}.o -MF {0}.d", 1), ("-g -gsplit-dwarf", 2), ("--coverage", 2), ("-MD", 2)],
)
def test_entries_that_are_alike_share_a_run_of_the_driver(
    clang, tmp_path, monkeypatch, flags, runs
):
    def job(name):
        Path(tmp_path, f"{name}.c").touch()
        words = f"clang-22 --target=arm-none-eabi {flags} -c {{0}}.c -o {{0}}.o".format(name)
        command = BuildCommand(str(tmp_path / f"{name}.c"), str(tmp_path), tuple(words.split()))
        made = job_of_entry(command, [], None)
        return made.words, made.object

    alone, commands, run = job("second"), [], process.run
    monkeypatch.setattr(expansion, "_known", {})
    monkeypatch.setattr("multiprocessing.parent_process", object)
    monkeypatch.setattr(process, "run", lambda *e, **more: commands.append(e) or run(*e, **more))
    assert (job("first") != alone, job("second"), len(commands)) == (True, alone, runs)
