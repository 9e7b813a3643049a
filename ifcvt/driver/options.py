"""What a user asks for, on the command line or through the API, and what follows from it.

A check that the cache answers needs no pass and no compiler, so those are imported late.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from backend.errors import InputError
from backend.mir.target import Target
from emulator.verdict import Settings
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import File, FilePair, Given, given_by
from ifcvt.inputs.kinds import FileKind
from ifcvt.inputs.llvm_passes import IF_CONVERTER, Start, require_stage, stage_named
from ifcvt.inputs.model import DEFAULT_SECONDS, LeftOut

if TYPE_CHECKING:
    from backend.pipeline import Pipeline
    from ifcvt.compilers.llc import Llc

_REPEATED = ("triple", "cpu", "llc", "stage", "from_", "cost", "passes", "fault", "gcc")
# Any other option is stated in a record, and is part of the cache's key.
_CHANGE_NO_VERDICT = frozenset(
    "jobs scheduler verbose markdown html record junit sarif baseline update_baseline cache "
    "no_cache".split()
)
DEFAULT_START = Start.IR
_LISTS = ("flags", "signatures", "disable", "stamped")
_SMALLEST = {"seed": 0, "runs": 0, "timeout": 0, "effort": 1, "entry": 1, "jobs": 1}


@dataclass(frozen=True)
class Options:
    """Each is the command line's option of that name. `flags` are the arguments after `--`."""

    triple: str = ""
    cpu: str = ""
    restrict_it: bool = False
    function: str | None = None
    entry: int | None = None
    signatures: Sequence[str] = ()
    llc: str | None = None
    gcc: str | None = None
    flags: Sequence[str] = ()
    stage: str | None = None
    from_: str | None = None
    image: str | None = None
    stamped: Sequence[str] = ()
    flash: str | None = None
    map: str | None = None
    link: str | None = None
    no_objects: bool = False
    timeout: float | None = None
    passes: str | None = None
    cost: str = "auto"
    disable: Sequence[str] = ()
    fault: str | None = None
    verify_each: bool = False
    converted: bool = False
    seed: int = 0
    runs: int = 0
    effort: int = 1
    accept: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    verbose: bool = False
    markdown: str | None = None
    html: str | None = None
    record: str | None = None
    junit: str | None = None
    sarif: str | None = None
    baseline: str | None = None
    update_baseline: bool = False
    cache: str | None = None
    no_cache: bool = False
    # These two are for our own tools, and are no options of a user's.
    judging: Settings | None = None  # in place of what `seed`, `runs` and `effort` give
    features: str = ""  # of the target

    @staticmethod
    def of(**given: Any) -> "Options":
        """From values as Python programs write them: paths, `llc=22`, and any kind of list."""
        if "from" in given:
            given["from_"] = given.pop("from")
        for name, value in given.items():
            if name not in NAMES:
                raise TypeError(f"there is no option {name}: choose from {', '.join(NAMES)}")
            if name in _LISTS and isinstance(value, str):
                raise TypeError(f"{name} takes a list of strings, such as {value.split()}")
            if name in _SMALLEST and value is not None and value < _SMALLEST[name]:
                raise InputError(f"{name} must be at least {_SMALLEST[name]}")
        return Options(**{name: _plain(name, e) for name, e in given.items() if e is not None})

    @property
    def target(self) -> Target:
        return Target(self.triple, self.cpu, self.features, restrict_it=self.restrict_it)

    @property
    def has_compiler(self) -> bool:
        return bool(self.llc or self.gcc)

    @property
    def start(self) -> Start:
        """Of a proof through LLVM."""
        return Start(self.from_) if self.from_ else DEFAULT_START

    @property
    def seconds(self) -> float:
        """For one run of a compiler."""
        return self.timeout or DEFAULT_SECONDS

    @property
    def has_spare_cores(self) -> bool:
        """A worker is given, as `jobs`, how many cores there are for each input."""
        return (self.jobs or 1) > 1

    @property
    def settings(self) -> Settings:
        return self.judging or Settings(self.seed, self.runs, effort=self.effort)

    @property
    def keeps_all_code(self) -> bool:
        """And not only that of failures."""
        return bool(self.html)

    @property
    def shows_each_pass(self) -> bool:
        """Even of functions that are proved end to end, if they are few."""
        return bool(self.html or self.verbose)

    @property
    def wants_every_pass(self) -> bool:
        """Of a function that is not proved end to end."""
        return self.shows_each_pass or self.effort > 1

    @property
    def explains_everything(self) -> bool:
        """A baseline's entries must match whatever else a file holds, and so there is no budget."""
        return bool(self.baseline or self.function)

    @property
    def wants_own_passes(self) -> bool:
        return bool(self.passes or self.fault or self.converted)

    @property
    def follows_objects(self) -> bool:
        """Only code that is compiled as the build does it can be what the build wrote."""
        is_other = self.has_compiler or self.flags or self.stage or self.target != Target()
        return not (self.no_objects or is_other)

    @property
    def is_cached(self) -> bool:
        """A cluster has other files, and we track only those of a build's own compiler."""
        return not (self.no_cache or self.function or self.has_compiler or self.scheduler)

    def bearing_on_verdicts(self) -> dict[str, Any]:
        """Those that may, and are not left at their defaults."""
        chosen = {name: e for name, e in vars(self).items() if e != getattr(Options, name)}
        return {
            name.rstrip("_"): each
            for name, each in chosen.items()
            if name not in _CHANGE_NO_VERDICT
        }

    def pipeline(self, *, explain: bool = False) -> "Pipeline":
        from ifcvt.compilers.pipelines import pipeline_for

        chosen = [self.passes or IF_CONVERTER], self.cost, self.disable, self.fault
        return pipeline_for(*chosen, explain=explain, verify_each=self.verify_each)

    def find_llc(self) -> "Llc | None":
        if not self.llc:
            return None
        from ifcvt.compilers import llc, releases

        stage = self.stage or IF_CONVERTER
        return llc.Llc(releases.find(self.llc), stage, tuple(self.flags), self.seconds)

    def as_typed(self) -> tuple[str, ...]:
        """What a command that repeats a check must be told again, but for `flags`."""
        words = ["--restrict-it"] if self.restrict_it else []
        for name in _REPEATED:
            if (value := getattr(self, name)) != getattr(Options, name):
                words += [f"--{name.rstrip('_')}", value]
        words += [word for each in self.signatures for word in ("--signature", each)]
        return (*words, *(word for each in self.disable for word in ("--disable", each)))

    def validate(self) -> None:
        """Raises `InputError` at once for what would otherwise fail for each input."""
        if self.llc and self.gcc:
            raise InputError("give either --llc or --gcc")
        self.pipeline()
        self.find_llc()

    def given(self, first: str, second: str | None = None) -> list[Given | LeftOut]:
        """What the paths stand for, if these options suit it."""
        everything = given_by(first, second, has_compiler=self.has_compiler)
        entries = [each for each in everything if isinstance(each, BuildCommand)]
        is_of_source = any(
            isinstance(each, FilePair) and each.before.read().kind is FileKind.C
            for each in (everything if self.flags else ())
        )
        if self.flags and not (self.has_compiler or entries or is_of_source):
            raise InputError("arguments after -- are for the compiler, so they need --llc or --gcc")
        if not (self.gcc or entries):  # each entry's own compiler has its own passes
            require_stage(self.stage)
        if self.stage and second:
            raise InputError("--stage chooses a pass of LLVM, but both sides are given")
        if self.wants_own_passes and (self.has_compiler or second or entries):
            raise InputError("--passes and --fault change our own passes, which do not run here")
        if self.image and not (entries and self.follows_objects):
            raise InputError("--image needs a build, and no option that changes what is compiled")
        if not self.image and (self.stamped or self.flash or self.map or self.link):
            raise InputError("--stamped, --flash, --map and --link need --image")
        if not self.entry:
            return everything
        chosen: list[Given] = [each for each in entries if each.number == self.entry]
        if len(everything) == 1 and isinstance(everything[0], File):
            chosen += [e for e in everything[0].for_each_run_line() if e.run_line == self.entry]
        if not chosen:
            raise InputError(f"it has no entry {self.entry}", first)
        return [*chosen]


NAMES = [each.name for each in fields(Options) if each.name not in ("judging", "features")]


def _plain(name: str, value: Any) -> Any:
    if name in _LISTS:
        return tuple(map(str, value))
    if name == "passes" and not isinstance(value, str):
        return ",".join(value)
    if name == "accept" and value != "tested":
        raise InputError(f"only 'tested' can be accepted, and not '{value}'")
    if name == "stage":
        return stage_named(value)
    if name == "from_" and value not in tuple(Start):
        raise InputError(f"a proof starts from {', '.join(Start)}, and not from '{value}'")
    return str(value) if name == "llc" or isinstance(value, os.PathLike) else value
