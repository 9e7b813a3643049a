"""What a campaign asks of each batch, and what it gets back."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field

from backend.mir.target import Target
from backend.pipeline import Pipeline
from emulator.verdict import Verdict
from ifcvt.compilers.gcc import Gcc
from ifcvt.compilers.llc import Llc
from ifcvt.fuzz.causes import Cause
from ifcvt.fuzz.known import known_causes
from ifcvt.inputs.unread import Unread

_LONGEST_REDUCTION = 30  # seconds
Known = tuple[tuple[Cause, int], ...]  # each with how often a reduction has ended in it


@dataclass(frozen=True)
class Recipe:
    seed: int
    target: Target
    llc: Llc | None = None  # whose stage may be `ALL_PASSES`
    gcc: Gcc | None = None
    pipelines: tuple[Pipeline, ...] = ()  # ours; each function goes through all of them
    originals: tuple[Unread, ...] = ()  # to mutate
    c_sources: tuple[str, ...] = ()  # `GENERATED`, `CSMITH` or paths
    ir_sources: tuple[str, ...] = ()  # `GENERATED` or paths
    flags: tuple[str, ...] = ()  # for the compiler of C or IR
    seconds: float = 120  # for one run of that
    reduces_c_for: float = 0  # seconds
    ends_at: float = math.inf  # by `time.time`, which a cluster shares

    @property
    def gallery(self) -> dict[Cause, str]:
        return known_causes(self.llc.release.major) if self.llc else {}

    @property
    def seconds_to_spare(self) -> float:
        """For work that can stop at any time, so that its batch still ends before the campaign."""
        return max(0, self.ends_at - time.time()) / 2

    @property
    def seconds_to_reduce(self) -> float:
        return min(_LONGEST_REDUCTION, self.seconds_to_spare)

    @property
    def seconds_for_c(self) -> float:
        return min(self.reduces_c_for, self.seconds_to_spare)


@dataclass
class Finding:
    cause: Cause
    files: dict[str, str]


@dataclass
class BatchOutcome:
    counts: Counter[str] = field(default_factory=Counter)
    shapes: Counter[str] = field(default_factory=Counter)
    finding: Finding | None = None  # a batch reduces only its most novel failure

    def count(self, verdict: str, *, is_changed: bool = True) -> None:
        self.counts.update(["functions", verdict])
        self.counts["converted"] += is_changed and verdict != Verdict.UNCHANGED
