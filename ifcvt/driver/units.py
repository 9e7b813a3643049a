"""One input on its way through the driver."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from emulator.link.ledger import Account
from ifcvt.cache.observer import Dependencies
from ifcvt.driver.results import Result
from ifcvt.inputs.manifests import Manifest
from ifcvt.inputs.model import BuiltObject, Histories, LeftOut, Origin, PassSpan, Subject


class Timeline(Protocol):
    """The forms that some functions take within their end-to-end steps.

    Point 0 is the original, and `stages[i]` names the passes that lead from point i to the next.
    """

    @property
    def stages(self) -> Sequence[tuple[str, ...]]: ...

    def step(self, function: str, first: int, last: int) -> PassSpan:
        """From one point to a later one. It may run the compiler, and raise `InputError`."""


# Takes the end-to-end steps of the functions that are wanted, by name. It crosses processes.
TimelineMaker = Callable[[Mapping[str, PassSpan]], Timeline]


@dataclass
class Unit:
    """A file, a pair of files, or an entry of a build."""

    # What a reader or a compiler makes of it.
    histories: Histories = field(default_factory=dict)
    origin: Origin | None = None
    timeline: TimelineMaker | None = None  # which a step that `is_end_to_end` needs
    # Of the functions for which a log has all steps.
    end_to_end: Mapping[str, PassSpan | None] = field(default_factory=dict)
    built: BuiltObject | None = None
    left_out: tuple[LeftOut, ...] = ()

    # What `subjects.opened` puts in its place.
    parts: list[Subject | LeftOut] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of all its functions, chosen or not
    is_of_a_build: bool = False
    manifest: Manifest | None = None
    dependencies: Dependencies | None = None

    # One for each part. They may be judged only as they are taken, and so can be taken only once.
    results: Iterable[Result | LeftOut] = ()

    account: Account | None = None  # only of the last unit, which stands for the image
