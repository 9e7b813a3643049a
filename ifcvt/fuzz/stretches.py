"""Run LLVM's passes from register allocation on, and judge one of them or all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, repeat

from backend.errors import InputError
from backend.mir.model import Function
from backend.mir.reader import Document, read_function
from backend.mir.target import Target
from emulator.judge import judge
from emulator.kernel.proof import by_equality
from emulator.verdict import Judgement, Settings, proved, unknown
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.llc import Converted, Llc, outlined_in
from ifcvt.compilers.portable import renamed
from ifcvt.compilers.stages import Stage
from ifcvt.driver.claims import without_claims
from ifcvt.driver.steps import as_input_of, invalid_result
from ifcvt.fuzz.mir.generator import could_be_allocated
from ifcvt.inputs.llvm_passes import PROLOGUE, doubt_about
from ifcvt.reduce.trials import QUICKLY, CompilerUnderTest, Trial

_OUTLINES_ARM_SINCE = 11


@dataclass(frozen=True)
class _Stopping(Llc):
    stop: str = ""

    def flags(self, target_flags: list[str]) -> list[str]:
        kept = (each for each in super().flags(target_flags) if not each.startswith("-run-pass"))
        return [*kept, "-start-after=virtregrewriter", self.stop]


@dataclass(frozen=True)
class PassStretch(CompilerUnderTest):
    """A trial's `before` is the allocated function, and its verdict is on the last pass alone."""

    llc: Llc = None  # type: ignore[assignment]
    has_outliner: bool = False  # among the earlier passes

    @property
    def outlines(self) -> bool:
        return self.has_outliner or super().outlines

    @property
    def _flags(self) -> tuple[str, ...]:
        if self.llc.release.major < _OUTLINES_ARM_SINCE:
            return self.llc.extra
        return (
            f"-enable-machine-outliner={'always' if self.outlines else 'never'}",
            *self.llc.extra,
        )

    @property
    def _compilation(self) -> Compilation:
        return Compilation.of_ir(replace(self.llc, extra=self._flags, seconds=60), "", "", Target())

    def llc_up_to(self, stage: Stage) -> Llc:
        llc = replace(self.llc, stage=PROLOGUE, extra=self._flags)
        return _Stopping(**vars(llc), stop=stage.stop)

    @property
    def llc_up_to_its_stage(self) -> Llc:
        return self.llc_up_to(self._compilation.stages[self._compilation.index_of(self.llc.stage)])

    def _forms(
        self, functions: list[Function], stages: Iterable[Stage]
    ) -> Iterator[tuple[Function, tuple[Converted, ...]]]:
        """Each function under a name of its own, with what it is after each of these stages."""
        given = [renamed(each, f"f{index}") for index, each in enumerate(functions)]
        spelled = [*map(self.spelled, given)]
        outputs = [self._outputs(self.llc_up_to(each), spelled) for each in stages]
        return zip(given, zip(*outputs, strict=True), strict=True)

    def _step(
        self, function: Function, sides: tuple[Converted, ...], stage: Stage, how: Settings
    ) -> Trial:
        one, two = (each.get(function.name) or unknown("llc did not get to it") for each in sides)
        if isinstance(one, Judgement):
            return Trial(function, None, unknown(f"before the pass, {one.reason}"))
        if isinstance(two, Document) and (proof := by_equality(one.text, two.text)):
            return Trial(function, None, proved(proof))

        def read(document: Document) -> Function:
            return read_function(replace(document, target=function.target))

        before = as_input_of(stage.passes, read(one))
        if isinstance(two, Judgement):
            return Trial(before, None, two)
        try:
            after, outlined = read(two), {n: read(e) for n, e in outlined_in(sides[1]).items()}
        except InputError as error:
            return Trial(before, None, invalid_result(error))
        judgement = judge(before, without_claims(after) if how.proof_only else after, how, outlined)
        if judgement.kind and (doubt := doubt_about(stage.passes)) and not how.proof_only:
            judgement = unknown(doubt)
        return Trial(before, after, judgement)

    def steps(self, functions: list[Function], settings: Iterable[Settings]) -> Iterator[Trial]:
        """With the pass's own two sides."""
        index, stages = self._compilation.index_of(self.llc.stage), self._compilation.stages
        forms = self._forms(functions, stages[index - 1 : index + 1])
        for (function, pair), how in zip(forms, settings, strict=False):
            yield self._step(function, pair, stages[index], how)

    def trials(
        self, functions: list[Function], settings: Iterable[Settings] | None = None
    ) -> Iterator[Trial]:
        steps = self.steps([*filter(could_be_allocated, functions)], settings or repeat(QUICKLY))
        for function in functions:
            if could_be_allocated(function):
                yield next(steps)._replace(before=function)
            else:
                yield Trial(function, None, unknown("no allocator would leave it so"))

    def end_to_end(self, functions: list[Function]) -> Iterator[Trial]:
        """Over all passes. They can prove a function, but cannot fault it."""
        stages, how = self._compilation.stages, replace(QUICKLY, proof_only=True)
        whole = Stage(tuple(name for each in stages[1:] for name in each.passes), "")
        forms = self._forms(functions, (stages[0], stages[-1]))
        return (self._step(each, pair, whole, how) for each, pair in forms)

    def pass_by_pass(self, functions: list[Function]) -> Iterator[tuple[str, Trial]]:
        """For each function, the first pass at fault; or else one that is not proved, if any."""
        stages = self._compilation.stages
        for function, forms in self._forms(functions, stages):
            steps = (
                (stage.passes[0], self._step(function, pair, stage, QUICKLY))
                for stage, pair in zip(stages[1:], pairwise(forms), strict=True)
            )
            worst = next(steps)
            while not worst[1].judgement.kind and (step := next(steps, None)):
                if worst[1].judgement.passed or step[1].judgement.kind:
                    worst = step
            yield worst
