"""The verdict on one function, with all that reports need. Plain data, so it crosses processes."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from backend.mir.target import Target
from emulator.link.ledger import Account, Fate
from emulator.verdict import Coverage, Judgement, Verdict
from ifcvt.inputs.llvm_passes import SELECTION, Start, starts_in
from ifcvt.inputs.manifests import HashedFile, Manifest
from ifcvt.inputs.model import (
    OBJECT,
    LeftOut,
    Maker,
    Omission,
    Origin,
    SourceLines,
    SourceLocation,
)

if TYPE_CHECKING:
    from backend.mir.model import Function

OK, FAILED, BAD_INPUT, UNSURE = 0, 1, 2, 125
WORST_FIRST = ("miscompiled", "unknown", "tested", "proved", "unchanged")


class StepVerdict(NamedTuple):
    passes: tuple[str, ...]
    judgement: Judgement
    sides: tuple[str, ...] = ()  # as MIR, where a report may want them


def proved_from(steps: Sequence[StepVerdict]) -> Start | None:
    """The earliest place between these steps where a proof can start and all later ones pass."""
    starts = starts_in([each.passes for each in steps])
    later_pass = (at for at in starts if steps[at:] and all(e.judgement.passed for e in steps[at:]))
    return next((starts[at] for at in later_pass), None)


@dataclass
class Result:
    file: str
    function: str
    judgement: Judgement  # of its worst step, or the first of those
    before: str = ""  # that step's sides as MIR, where a report may want them
    after: str = ""
    target: Target = Target()
    arguments: tuple[str, ...] = ()  # that name this function to `check` or `run`
    origin: Origin | None = None
    steps: tuple[StepVerdict, ...] = ()
    deciding_step: int = 0
    llc_flags: tuple[str, ...] = ()  # this and the next are as for `PassSpan`
    source_lines: tuple[SourceLines, SourceLines] = ({}, {})
    was_explained: bool = False  # since a proof end to end did not settle it
    outlined: tuple[str, ...] = ()  # the functions that were judged as parts of it, in a build
    manifest: Manifest | None = None
    in_image: Fate | None = None  # if one was given
    location: SourceLocation | None = None  # this and the rest are only for one that did not pass
    fingerprint: str = ""
    is_unshipped: bool = False  # as for `UnshippedError`
    is_accepted: bool = False  # by a baseline
    acceptance_note: str = ""

    @staticmethod
    def of(
        before: "Function", after: "Function | None", judgement: Judgement, *, with_code: bool
    ) -> "Result":
        from backend.mir.writer import function_text

        result = Result(before.file, before.name, judgement, target=before.target)
        if with_code:
            result.before, result.after = (
                function_text(before),
                function_text(after) if after else "",
            )
        return result

    @property
    def sides(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.before, self.after)))

    def functions(self) -> list["Function"]:
        """Before and after, or as many of them as were kept."""
        return self.read(self.sides)

    def read(self, texts: Iterable[str]) -> list["Function"]:
        from backend.mir.ir_function import ir_function, is_ir
        from backend.mir.reader import Document, read_function

        return [
            ir_function(self.function, each, self.target, self.file)
            if is_ir(each)
            else read_function(Document(self.function, each, self.target, self.file, 1))
            for each in texts
        ]

    @property
    def passes_at_fault(self) -> tuple[str, ...]:
        """More than one if the input shows nothing between them."""
        if self.judgement.culprit:
            return (self.judgement.culprit,)
        return self.steps[self.deciding_step].passes if self.steps and self.judgement.kind else ()

    @property
    def proved_from(self) -> Start | None:
        """Where its proof starts, which is later than was asked if an early pass is not proved."""
        if not (self.origin and self.origin.is_whole_pipeline):
            return None
        return self.origin.start if self.judgement.passed else proved_from(self.steps)

    @property
    def notes(self) -> list[str]:
        """Faults on the way that did the final MIR no harm, or none that we can show."""
        return [
            f"{' or '.join(passes)}: {judgement.kind}: {judgement.reason}"
            for passes, judgement, _ in self.steps
            if judgement.kind and not self.judgement.kind
        ]

    @property
    def also(self) -> str:
        """What is wrong with its object, where a worse fault has the verdict."""
        last = (each for each in self.steps if each.passes == (OBJECT,))
        reasons = (each.judgement.reason for each in last if not each.judgement.passed)
        return next((each for each in reasons if each not in self.judgement.reason), "")

    def command(self, name: str, extra: list[str]) -> str:
        split = self.arguments.index("--") if "--" in self.arguments else len(self.arguments)
        return shlex.join(["ifcvt", name, *self.arguments[:split], *extra, *self.arguments[split:]])

    @property
    def replay(self) -> str:
        """A command that shows the difference."""
        witness = self.judgement.witness
        if not witness or not self.origin or not self.arguments or OBJECT in self.passes_at_fault:
            return ""
        which = ["--converted"] if self.origin.maker is Maker.IFCVT else []
        if self.origin.is_whole_pipeline and self.origin.maker is not Maker.LOG:
            passes = self.steps[self.deciding_step].passes
            if passes[0] != SELECTION or not passes[1:]:  # or else the IR is run to the end
                which += ["--stage", passes[0]]
        elif len(self.steps) > 1:
            which += ["--step", str(self.deciding_step + 1)]
        return self.command("run", which + witness.arguments)

    def with_step(self, name: str, step: "Result") -> "Result":
        """With one more step after its passes, which has the verdict if it is the worst."""
        steps = (*self.steps, StepVerdict((name,), step.judgement))
        own, new = self.judgement, step.judgement
        is_worse = severity(step) < severity(self)
        if own.passed and new.passed:
            own = replace(own, verdict=new.verdict) if is_worse else own
            return replace(self, judgement=own.assuming(*new.assumptions), steps=steps)
        if not is_worse:
            return replace(self, steps=steps)
        return replace(
            self,
            judgement=replace(new, coverage=own.coverage),
            before=step.before,
            after=step.after,
            source_lines=({}, {}),
            steps=steps,
            deciding_step=len(steps) - 1,
        )

    @property
    def can_be_accepted(self) -> bool:
        return bool(self.fingerprint) and not self.is_unshipped

    @property
    def size_of_code(self) -> int:
        return len(self.before + self.after) + sum(len(e) for s in self.steps for e in s.sides)

    def without_code(self) -> "Result":
        steps = tuple(each._replace(sides=()) for each in self.steps)
        return replace(self, before="", after="", source_lines=({}, {}), steps=steps)


class BaselineEntry(NamedTuple):
    """A finding that a baseline accepts."""

    file: str  # from the baseline's folder
    verdict: str
    fingerprint: str
    function: str | None = None
    kind: str | None = None
    reason: str = ""
    note: str = ""  # the user's own
    pieces: tuple[tuple[str, str], ...] = ()  # of foreign code: each name, with its digests

    def as_json(self) -> dict[str, object]:
        order = ("file", "function", "verdict", "kind", "reason", "fingerprint", "note")
        stored: dict[str, object] = {name: getattr(self, name) for name in order}
        return stored | {"pieces": dict(self.pieces)} if self.pieces else stored


def severity(result: Result) -> int:
    """To sort by, the worst first."""
    return WORST_FIRST.index(result.judgement.verdict)


@dataclass
class Summary:
    """All that became of the input. Every report, and the exit status, starts from this."""

    results: list[Result] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    accept: str | None = None  # a verdict that passes too
    options: dict[str, object] = field(default_factory=dict)  # that bear on the verdicts
    files: list[HashedFile] = field(default_factory=list)  # that belong to no one input
    stale: list[BaselineEntry] = field(default_factory=list)  # of the baseline
    is_baseline_updated: bool = False
    from_cache: int = 0  # how many inputs the cache answered for
    account: Account | None = None  # of the image

    def add(self, part: Result | LeftOut) -> None:
        if isinstance(part, Result):
            self.results.append(part)
        else:
            self.left_out.append(part)

    @property
    def verdicts(self) -> Counter[Verdict]:
        return Counter(each.judgement.verdict for each in self.results)

    @property
    def omissions(self) -> Counter[Omission]:
        return Counter(each.why for each in self.left_out)

    @property
    def compared(self) -> list[str]:
        return list(dict.fromkeys(each.origin.description for each in self.results if each.origin))

    @property
    def start(self) -> Start | None:
        """The latest of the places where whole pipelines were followed from."""
        origins = (each.origin for each in self.results if each.origin)
        starts = {each.start for each in origins if each.is_whole_pipeline}
        return next((each for each in reversed(Start) if each in starts), None)

    @property
    def in_image(self) -> int | None:
        """How many functions the image holds, if one was given."""
        return sum(each.in_image is Fate.HELD for each in self.results) if self.account else None

    @property
    def coverage(self) -> Coverage:
        return total_coverage([each.judgement.coverage for each in self.results])

    @property
    def has_baseline(self) -> bool:
        return any(each.role == "baseline" for each in self.files)

    @property
    def accepted(self) -> list[Result | LeftOut]:
        return [each for each in self.parts if each.is_accepted]

    @property
    def findings(self) -> list[Result | LeftOut]:
        """All that does not pass by itself, whether or not a baseline accepts it."""
        return [each for each in self.parts if not self.passes(each)]

    @property
    def parts(self) -> list[Result | LeftOut]:
        return [*self.results, *self.left_out]

    def passes(self, part: Result | LeftOut) -> bool:
        if isinstance(part, LeftOut):
            return part.why.is_harmless
        return part.judgement.passed or part.judgement.verdict == self.accept

    @property
    def status(self) -> int:
        """The command's exit status."""
        new = [each for each in self.findings if not each.is_accepted]
        if any(isinstance(each, Result) and each.judgement.kind for each in new):
            return FAILED
        if self.omissions[Omission.ERROR] or not self.results:
            return BAD_INPUT
        return UNSURE if new else OK

    @property
    def passed(self) -> bool:
        return self.status == OK


def total_coverage(parts: list[Coverage]) -> Coverage:
    return Coverage(
        sum(each.predicated for each in parts),
        sum(each.both_ways for each in parts),
        sum(each.runs for each in parts),
        list(dict.fromkeys(reason for each in parts for reason in each.not_run)),
    )
