"""What the judge says of one function."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from emulator.kernel.failures import Obstacle
from emulator.kernel.proof import Proof
from emulator.witness import Witness


class Verdict(StrEnum):
    UNCHANGED = "unchanged"
    PROVED = "proved"
    TESTED = "tested"
    MISCOMPILED = "miscompiled"
    UNKNOWN = "unknown"


class Kind(StrEnum):
    WRONG_CODE = "wrong-code"
    BROKEN_CFG = "broken-cfg"
    BAD_LIVENESS = "bad-liveness"
    UNENCODABLE = "unencodable"
    BROKEN_FRAME = "broken-frame"
    LEAKED_SECRET = "leaked-secret"
    GAINED_POISON = "gained-poison"
    BROKEN_CONTRACT = "broken-contract"
    CRASH = "crash"


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    runs: int = 0  # from random states at the entry, beyond the directed runs
    runs_when_proved: bool = True
    shrinks: bool = True
    # A share of the usual search. With one, what it cannot fault is `unknown`, and never `tested`.
    glance: float = 0
    effort: float = 1  # multiplies what the solver and the searches may spend
    proof_only: bool = False  # what needs a search is `unknown` at once
    is_final_code: bool = False  # so no pass will trust its promises, and only a broken one counts
    is_second_try: bool = False  # after one with `proof_only`, whose attempts are not made again
    runs_only: bool = False  # no proof is tried: only the first, cheap runs, and any `glance`


@dataclass
class Coverage:
    """What ran on unicorn."""

    predicated: int = 0  # instructions on the after side
    both_ways: int = 0  # of those, how many ran both executed and skipped
    runs: int = 0
    not_run: list[str] = field(default_factory=list)  # why some code could not be run


@dataclass
class Judgement:
    verdict: Verdict
    kind: Kind | None = None
    reason: str = ""
    witness: Witness | None = None
    coverage: Coverage = field(default_factory=Coverage)
    proof: Proof | None = None
    assumptions: tuple[str, ...] = ()  # the proof's, and those of the readers of machine code
    obstacle: Obstacle | None = None  # where the proof stopped
    is_of_selection: bool = False  # whether that was between the IR and selection's output
    culprit: str = ""  # the pass at fault, if it comes before those of its step
    is_accident: bool = False  # it may come of the machine's load, so it is not to be cached

    def __post_init__(self) -> None:
        assert self.proof or not self.passed, "only a proof makes a verdict pass"

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.UNCHANGED, Verdict.PROVED)

    @property
    def assumption(self) -> str:
        return "; ".join(self.assumptions)

    def doubted(self, reason: str) -> "Judgement":
        """`unknown` in its place."""
        return Judgement(Verdict.UNKNOWN, reason=reason, is_accident=self.is_accident)

    def assuming(self, *assumptions: str) -> "Judgement":
        merged = dict.fromkeys(filter(None, (*self.assumptions, *assumptions)))
        return replace(self, assumptions=tuple(merged))


def proved(proof: Proof, reason: str = "") -> Judgement:
    """The only way to a verdict that passes."""
    verdict = Verdict.UNCHANGED if proof.is_unchanged else Verdict.PROVED
    assumptions = tuple(sorted(proof.assumptions, reverse=True))
    return Judgement(verdict, reason=reason, proof=proof, assumptions=assumptions)


def miscompiled(kind: Kind, reason: str, witness: Witness | None = None) -> Judgement:
    return Judgement(Verdict.MISCOMPILED, kind, reason, witness)


def unknown(reason: str) -> Judgement:
    return Judgement(Verdict.UNKNOWN, reason=reason)


def accident(reason: str) -> Judgement:
    return replace(unknown(reason), is_accident=True)


def internal_error(error: Exception) -> Judgement:
    return accident(f"internal error, please report it: {error!r}")


def contradicted(witness: Witness | None) -> Judgement:
    reason = "internal error: a run contradicts the proof; please report this"
    return replace(accident(reason), witness=witness)
