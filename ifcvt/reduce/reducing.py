"""From any input that shows a miscompile to a small fixture, or to a small pair."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from backend.binary.provenance import provenance_of
from backend.errors import InputError
from backend.mir.model import Function
from backend.mir.reader import Document
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.compilers.portable import portable, renamed
from ifcvt.driver.executor import executor_for
from ifcvt.driver.judging import Checked, judge_all
from ifcvt.driver.options import Options
from ifcvt.driver.steps import judged
from ifcvt.driver.subjects import subjects_of
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import File, Given, paths_of
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.llvm_passes import NEED_NO_FRAME, OUTLINER
from ifcvt.inputs.model import LeftOut, PassSpan, Subject
from ifcvt.inputs.outputs import refuse_to_replace_inputs
from ifcvt.inputs.unread import Pasted, read_input, size_of
from ifcvt.reduce.fixture_text import fixture_text
from ifcvt.reduce.outlining import fellow_callers, with_fewest_others
from ifcvt.reduce.pair_files import pair_files
from ifcvt.reduce.reducer import InputReducer, PairReducer
from ifcvt.reduce.reduction import Reduction
from ifcvt.reduce.trials import CompilerUnderTest, Trial, symptom


def only_input(
    path: str, options: Options, output: str | None, after: str | None = None
) -> Given | LeftOut:
    everything = options.given(path, after)
    refuse_to_replace_inputs(output, (name for each in everything for name in paths_of(each)))
    if len(everything) != 1:
        raise InputError("reduce takes one file, or one --entry of a build", path)
    return everything[0]


def _miscompiled(checked: Iterable[Checked]) -> list[PassSpan]:
    """The steps at fault of one pass, smallest first."""
    steps, left_out = [], []
    for subject, result in checked:
        if isinstance(result, LeftOut):
            left_out.append(result)
        elif result.judgement.kind and isinstance(subject, Subject):
            steps.append(subject.steps[result.deciding_step])
    if left_out and not steps:
        raise left_out[0].error
    steps = [each for each in steps if each.passes == steps[0].passes]
    return sorted(steps, key=lambda each: size_of(each.before))


def _attempts(
    steps: list[PassSpan], given: Given | LeftOut, options: Options
) -> Iterator[tuple[CompilerUnderTest, Function]]:
    """Ways to repeat a fault on a function that stands alone, plainest first."""
    passes, pipeline, llc = steps[0].passes, options.pipeline(), options.find_llc()
    if not llc:
        ours = CompilerUnderTest(None, replace(pipeline, passes=passes))
        yield from ((ours, portable(read_input(each.before))) for each in steps)
        return
    all_steps = []
    if passes[0] == OUTLINER:
        subjects = subjects_of(given, replace(options, stage=OUTLINER, function=None))
        all_steps = [step for each in subjects for step in each.steps]
    llc = replace(llc, stage=passes[0], extra=steps[0].llc_flags, most_crashes=2)
    for keeps_frame in (False, True) if passes[0] in NEED_NO_FRAME else (True,):
        for step in steps:
            compiler = CompilerUnderTest(llc, pipeline, fellow_callers(step, all_steps))
            yield compiler, portable(read_input(step.before), keeps_frame=keeps_frame)


def repeated_alone(
    steps: list[PassSpan], given: Given | LeftOut, options: Options
) -> tuple[CompilerUnderTest, Trial] | None:
    for compiler, original in _attempts(steps, given, options):
        if (trial := compiler.trial(original, options.settings)).judgement.kind:
            named = trial._replace(before=renamed(trial.before, original.name))
            return with_fewest_others(compiler, trial), named
    return None


def _of_a_pair(
    step: PassSpan, options: Options, on_progress: Callable[[Function], None]
) -> Reduction:
    if isinstance(step.before, Ir):
        cause = "to reduce a source, name the compiler with --llc or --gcc in place of its code"
        raise InputError(cause, step.before.file)
    original, other, judgement = judged(step, options)
    if not other or step.outlined:
        raise InputError(f"only a pair of whole functions can be reduced: {judgement.reason}")
    other = replace(other, target=original.target)
    sides = original, other
    if not any(map(provenance_of, sides)):
        alone = portable(original, keeps_frame=True), portable(other, keeps_frame=True)
        if symptom(found := judge(*alone, options.settings)) == symptom(judgement):
            sides, judgement = alone, found
    reducer = PairReducer(Trial(*sides, judgement), on_progress)
    best = reducer.run()
    files = pair_files(reducer.sides, best.judgement)
    text = "\n".join(f"==> {name} <==\n{each}" for name, each in files.items())
    return Reduction(text, original.name, original, *best[:3], reducer.tried, files)


def reduction_of(
    path: str,
    options: Options,
    output: str | None = None,
    on_progress: Callable[[Function], None] = lambda _: None,
    after: str | None = None,
) -> Reduction:
    """`output` is where the caller will write it, which must be no input."""
    options.validate()
    given, llc = only_input(path, options, output, after), options.find_llc()
    settings = Settings(options.seed, runs_when_proved=False, shrinks=False)
    options = replace(options, converted=True, judging=settings)
    is_given_whole = not llc and (bool(options.gcc) or not isinstance(given, File))
    with executor_for(options.jobs) as executor:
        steps = _miscompiled(judge_all([given], options, executor))
    if not steps:
        who = "" if is_given_whole else f" by {llc or 'our own passes (name an LLVM with --llc)'}"
        raise InputError(f"nothing in it is miscompiled{who}, so there is nothing to reduce", path)
    if is_given_whole:
        if isinstance(given, BuildCommand) and isinstance(steps[0].before, Document | Pasted):
            raise InputError("to reduce, name the llc of the build's compiler with --llc")
        return _of_a_pair(steps[0], options, on_progress)
    if not steps[0].passes and steps[0].is_end_to_end:
        cause = "the fault is there before the first pass that is judged: give an earlier --from"
        raise InputError(cause, path)
    if not steps[0].passes:
        raise InputError(f"{llc} crashes before the pass, so there is no MIR", path)
    if isinstance(steps[0].before, Ir):
        raise InputError("a fault on the way from IR reduces to IR: name an output in .ll", path)
    if not (alone := repeated_alone(steps, given, options)):
        cause = (
            f"{steps[0].passes[0]} miscompiles {steps[0].before.name} only with its IR module, "
            "or with state that MIR does not record"
        )
        raise InputError(cause, path)
    compiler, trial = alone
    reducer = InputReducer(compiler, trial, on_progress)
    reduced = compiler.trial(reducer.run().before, Settings(options.seed))
    best = reduced if reduced.judgement.kind else reducer.best
    sides = trial.before, best.before, best.after
    return Reduction(
        fixture_text(compiler, best), trial.before.name, *sides, best.judgement, reducer.tried
    )
