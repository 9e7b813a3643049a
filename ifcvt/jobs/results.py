"""The verdict on one function, with all that reports need. Plain data, so it crosses processes."""

import shlex
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from backend.mir.model import Function
from backend.mir.reader import Document, read_function
from backend.mir.target import Target
from backend.mir.writer import function_text
from emulator.verdict import Judgement, Verdict

OK, FAILED, BAD_INPUT, UNSURE = 0, 1, 2, 125
_WORST_FIRST = ("miscompiled", "unknown", "tested", "proved", "unchanged")


@dataclass
class Result:
    file: str
    function: str
    judgement: Judgement
    before: str = ""  # the function as MIR, where a report may want it
    after: str = ""
    target: Target = Target()
    arguments: list[str] = field(default_factory=list)  # that name this pair to `check` or `run`
    is_ours: bool = False  # whether our own passes made the after side

    @staticmethod
    def of(
        before: Function, after: Function | None, judgement: Judgement, *, with_code: bool
    ) -> "Result":
        result = Result(before.file, before.name, judgement, target=before.target)
        if with_code:
            result.before, result.after = (
                function_text(before),
                function_text(after) if after else "",
            )
        return result

    def functions(self) -> list[Function]:
        """Before and after, or as many of them as were kept."""
        texts = filter(None, (self.before, self.after))
        return [
            read_function(Document(self.function, each, self.target, self.file, 1))
            for each in texts
        ]

    def command(self, name: str, extra: list[str]) -> str:
        split = self.arguments.index("--") if "--" in self.arguments else len(self.arguments)
        return shlex.join(["ifcvt", name, *self.arguments[:split], *extra, *self.arguments[split:]])

    @property
    def replay(self) -> str:
        """A command that shows the difference."""
        witness = self.judgement.witness
        if not witness or not self.arguments:
            return ""
        return self.command("run", ["--converted"] * self.is_ours + witness.arguments)

    def as_json(self) -> dict[str, Any]:
        judgement, witness = self.judgement, self.judgement.witness
        return {
            "file": self.file,
            "function": self.function,
            "verdict": judgement.verdict,
            "kind": judgement.kind,
            "reason": judgement.reason,
            "witness": witness
            and {
                "set": witness.settings,
                "seed": witness.seed,
                "start": witness.start or "entry",
                "differences": [each._asdict() for each in witness.differences],
                "before": witness.before.ending,
                "after": witness.after.ending,
                "command": self.replay,
            },
            "coverage": asdict(judgement.coverage),
        }

    def without_code(self) -> "Result":
        return replace(self, before="", after="") if self.before else self


def severity(result: Result) -> int:
    """To sort by, the worst first."""
    return _WORST_FIRST.index(result.judgement.verdict)


def exit_status(verdicts: set[Verdict], accept: str | None) -> int:
    if Verdict.MISCOMPILED in verdicts:
        return FAILED
    return UNSURE if verdicts - {Verdict.PROVED, Verdict.UNCHANGED, accept} else OK
