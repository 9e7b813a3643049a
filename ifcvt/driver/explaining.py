"""What to make of the functions that one proof does not cover: bisection over their passes.

Each split costs a run of the compiler and two proofs, so an input has a budget for it. The budget
counts characters of MIR, and belongs to that input alone. So a verdict depends neither on the
machine, nor on the number of jobs, nor on which other inputs the cache has answered for.

A function beyond the budget gets the solver and the search end to end, and is split all the same
if those show a difference. Even that takes seconds, which is too much for a build, where many files
have a function or two that are not proved. There the rest of the budget goes to it, and what is
left over gets only a glance.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from backend.errors import InputError
from emulator.verdict import Judgement, Settings, accident
from ifcvt.driver.options import Options
from ifcvt.driver.proving import OF_ANNOTATIONS, Judged, concluded, judged_step
from ifcvt.driver.results import Result
from ifcvt.driver.steps import judged, proof_only
from ifcvt.driver.subjects import ready_to_send
from ifcvt.driver.units import Timeline, TimelineMaker
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.llvm_passes import SELECTION, Start, starts_in
from ifcvt.inputs.model import LeftOut, PassSpan, Subject
from ifcvt.inputs.unread import size_of

_FLOOR = 20_000  # some 200 instructions, which is more than a reproducer has
_SHARE = 0.05  # of all the input's MIR
_COST_OF_A_SEARCH = 100_000  # with the solver, whatever the size of the function
_OF_A_GLANCE = 0.25  # as a share of the usual effort


class Depth(Enum):
    GLANCE = auto()  # as the next, but only the first proofs are tried, and fewer runs
    END_TO_END = auto()  # and bisection if a difference is seen
    BISECTION = auto()
    EVERY_PASS = auto()


_UNSPLIT = Depth.GLANCE, Depth.END_TO_END


class Inquiry(NamedTuple):
    subject: Subject
    tried: Judgement  # by the end-to-end proof
    depth: Depth


def questions_about(
    tried: list[tuple[Subject, Judgement]], size_of_input: int, options: Options, *, is_built: bool
) -> list[Inquiry]:
    """In the same order. The budget goes to the smallest functions first."""
    sizes = {subject.function: size_of(subject.steps[0].before) for subject, _ in tried}
    is_large_job = is_built and size_of_input > _FLOOR
    budget, depths = _SHARE * size_of_input + (0 if is_large_job else _FLOOR), {}
    for name in sorted(sizes, key=sizes.__getitem__):
        budget -= sizes[name] + (_COST_OF_A_SEARCH if is_large_job else 0)
        if options.wants_every_pass:
            depths[name] = Depth.EVERY_PASS
        elif options.explains_everything or (budget >= 0 and not is_large_job):
            depths[name] = Depth.BISECTION
        else:
            depths[name] = Depth.GLANCE if budget < 0 and is_large_job else Depth.END_TO_END
    return [Inquiry(subject, judgement, depths[subject.function]) for subject, judgement in tried]


class _Bisection:
    def __init__(self, timeline: Timeline, question: Inquiry, options: Options) -> None:
        self._timeline, self._subject, self._options = timeline, question.subject, options
        self._tried_first = question.tried
        self._alone: dict[int, Judged] = {}
        source = question.subject.steps[0].before
        self._is_selection_open = question.tried.is_of_selection
        if self._is_selection_open and isinstance(source, Ir):
            source.known["proof"] = question.tried

    @property
    def _whole(self) -> tuple[int, int]:
        return 0, len(self._timeline.stages)

    @cached_property
    def _starts(self) -> dict[int, Start]:
        return starts_in(self._timeline.stages)

    def _step(self, first: int, last: int) -> PassSpan:
        return ready_to_send(self._timeline.step(self._subject.function, first, last))

    def _in_full(self, step: PassSpan) -> Judged:
        keeps_code = self._options.keeps_all_code
        return judged_step(step, self._options, keeps_code=keeps_code, is_alone=False)

    def _tried(self, step: PassSpan, settings: Settings, *, minds_claims: bool) -> Judgement | None:
        """None if its "before" side cannot be read, which may be an earlier pass's fault."""
        try:
            return judged(step, self._options, settings, minds_claims=minds_claims)[2]
        except InputError:
            return None

    def _unsplit(self, step: PassSpan, depth: Depth, *, is_final: bool) -> Judged | None:
        """None if it shows a difference, and so is to be split after all."""
        settings, minds_claims = replace(self._options.settings, shrinks=False), not is_final
        bare = step._replace(doubt="")
        is_whole = step is self._subject.steps[0]
        tried = self._tried_first if is_whole else None
        # The solver can follow all the paths of a small function, but seldom those of a large one.
        if not tried and depth is Depth.GLANCE and size_of(step.before) > _FLOOR:
            tried = self._tried(bare, proof_only(settings), minds_claims=minds_claims)
            if tried and tried.passed:
                return Judged(step, Result("", "", tried))
        settings = replace(settings, is_second_try=bool(tried and tried.obstacle))
        if is_glance := depth is Depth.GLANCE and settings.is_second_try:
            # Random runs seldom reach a fault that lies behind a condition, so a part is searched.
            less = {"effort": settings.effort * _OF_A_GLANCE} if is_whole else {"glance": 1}
            settings = replace(settings, runs_only=True, **less)
        judgement = self._tried(bare, settings, minds_claims=minds_claims)
        if not judgement or judgement.kind:
            return None
        if tried and is_glance and not judgement.passed:
            judgement = replace(tried, reason=f"{tried.reason}; --function tries harder")
        return Judged(step, Result("", "", judgement))

    def _in_one(self, first: int, last: int, depth: Depth) -> Judged | None:
        """The verdict on several passes together, unless they are to be split."""
        is_whole = (first, last) == self._whole
        if depth is Depth.EVERY_PASS:
            return None
        if depth in _UNSPLIT and not any(first < each < last for each in self._starts):
            step = self._subject.steps[0] if is_whole else self._step(first, last)
            return self._unsplit(step, depth, is_final=last == self._whole[1])
        if is_whole or (depth in _UNSPLIT and not first):  # a proof from IR is of its parts anyway
            return None
        step = self._step(first, last)
        judgement = self._tried(step, proof_only(self._options.settings), minds_claims=True)
        return Judged(step, Result("", "", judgement)) if judgement and judgement.passed else None

    def _stretch(self, first: int, last: int, depth: Depth) -> Iterator[Judged]:
        if last - first == 1:
            if first not in self._alone:
                self._alone[first] = self._in_full(self._step(first, last))
            yield self._alone[first]
        elif (first, last) != self._whole and (step := self._step(first, last)).is_idle:
            stages = self._timeline.stages[first:last]
            yield from (self._in_full(step._replace(passes=each)) for each in stages)
        elif together := self._in_one(first, last, depth):
            yield together
        else:
            # Splitting where a proof can start shows from where the function is proved.
            middle = max((each for each in self._starts if first < each < last), default=0)
            if not first and self._is_selection_open:
                middle = 1
            elif not middle:
                middle = (first + last) // 2
                depth = Depth.BISECTION if depth in _UNSPLIT else depth
            yield from self._stretch(first, middle, depth)
            yield from self._stretch(middle, last, depth)

    def _with_a_joint_fault(self, steps: list[Judged]) -> list[Judged]:
        """Passes that cannot be judged one by one may show a difference together."""
        open_ones = [at for at, each in self._alone.items() if not each.result.judgement.passed]
        if len(open_ones) < 2 or any(each.result.judgement.kind for each in steps):
            return steps
        first, last = min(open_ones), max(open_ones)
        joint = self._in_full(self._step(first, last + 1))
        if not joint.result.judgement.kind:
            return steps
        places = {id(each): index for index, each in enumerate(steps)}
        start, end = (places[id(self._alone[at])] for at in (first, last))
        return [*steps[:start], joint, *steps[end + 1 :]]

    def _with_a_fault_in_the_end(self, steps: list[Judged]) -> list[Judged]:
        """The final code may show a fault of selection, whose own output cannot always be run."""
        first, *later = (each.result.judgement for each in steps)
        if (
            steps[0].step.passes != (SELECTION,)
            or first.passed
            or any(e.kind for e in (first, *later))
        ):
            return steps
        step, result, _ = self._in_full(self._subject.steps[0])
        if not (found := result.judgement).witness or not found.kind:
            return steps
        if not found.culprit and all(each.passed for each in later):
            result = replace(result, judgement=replace(found, culprit=SELECTION))
        return [Judged(step, result)]

    def steps(self, depth: Depth) -> list[Judged]:
        if depth in _UNSPLIT and self._subject.origin.start is Start.ALLOCATED:
            # GCC has to run again even to say which stages it has.
            if whole := self._unsplit(self._subject.steps[0], depth, is_final=True):
                return [whole]
            depth = Depth.BISECTION
        steps = self._with_a_joint_fault([*self._stretch(*self._whole, depth)])
        return self._with_a_fault_in_the_end(steps)


def _bisected(
    question: Inquiry, timeline: Timeline, options: Options
) -> tuple[Subject, Result | LeftOut]:
    subject, tried, depth = question
    end_to_end = subject.steps[0]
    try:
        bisection = _Bisection(timeline, question, options)
        steps = bisection.steps(depth)
        # A baseline knows a finding by each single pass that was not proved.
        if options.baseline and not all(each.result.judgement.passed for each in steps):
            steps = bisection.steps(Depth.EVERY_PASS)
    except InputError as error:
        lacking = accident(f"its passes could not be had one by one: {error.cause}")
        step = PassSpan(end_to_end.before, lacking)
        steps = [judged_step(step, options, keeps_code=False, is_alone=True)]
    if tried.kind and all(e.result.judgement.kind in (None, *OF_ANNOTATIONS) for e in steps):
        step = end_to_end._replace(passes=())
        shown = judged_step(step, options, keeps_code=True, is_alone=True).result
        reason = f"{tried.reason}, and is there before the first pass that is judged"
        steps = [Judged(step, replace(shown, judgement=replace(tried, reason=reason)))]
    subject = replace(subject, steps=tuple(each.step for each in steps), end_to_end=end_to_end)
    result = concluded(subject, steps, options, tried)
    if isinstance(result, Result):
        result.was_explained = not tried.passed
    return subject, result


def explained(
    questions: list[Inquiry], make_timeline: TimelineMaker, options: Options
) -> list[tuple[Subject, Result | LeftOut]]:
    """Each subject with the steps that were judged, and its result. They share compiler runs."""
    timeline = make_timeline({each.subject.function: each.subject.steps[0] for each in questions})
    return [_bisected(each, timeline, options) for each in questions]
