"""What became of the input: each part of it is either a `Subject` to judge, or is `LeftOut`.

A function goes through a sequence of steps. A pair of files gives it one step, and a log gives it
one for each pass that changed it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from backend.errors import InputError
from emulator.link.ledger import ForeignPiece
from emulator.verdict import Judgement
from ifcvt.inputs.llvm_passes import Start
from ifcvt.inputs.manifests import Manifest

if TYPE_CHECKING:
    from ifcvt.inputs.unread import Unread

ALL_FUNCTIONS = "(all functions)"  # stands for them when a crash leaves none to name
FEW = 20  # so few functions that each pass of each is worth showing
DEFAULT_SECONDS = 120.0  # for one run of a compiler
OBJECT = "object"  # the step that follows a build's passes


class SourceLocation(NamedTuple):
    file: str
    line: int  # 0 if it is not known

    def __str__(self) -> str:
        return self.file + (f":{self.line}" if self.line else "")


SourceLines = dict[str, SourceLocation]  # by what follows `debug-location`


class Maker(StrEnum):
    """Who made the side that is judged."""

    IFCVT = "ifcvt"
    PAIR = "pair"
    LOG = "log"
    LISTING = "listing"  # which has no other side
    LLC = "llc"
    CLANG = "clang"
    GCC = "gcc"


class Origin(NamedTuple):
    maker: Maker
    description: str  # such as "if-converter of llc 22.1.8, for thumbv7em"
    is_whole_pipeline: bool = False  # so that the final MIR of each function is what ships
    start: Start = Start.ALLOCATED  # of a whole pipeline


class PassSpan(NamedTuple):
    before: "Unread"
    # Or a verdict that is already known; or None, if our own passes are to make it.
    # With no passes either, "before" is machine code that is judged alone.
    after: "Unread | Judgement | None"
    passes: tuple[str, ...] = ()  # by llc's names; none where the input does not say
    doubt: str = ""  # why a difference would not show a fault, if it would not
    outlined: tuple["Unread", ...] = ()  # new functions, which the "after" side calls
    is_end_to_end: bool = False  # so that a difference is laid to one of its passes, or to none
    llc_flags: tuple[str, ...] = ()  # that llc needs, beyond the target's, to repeat it on MIR
    source_lines: tuple[SourceLines, SourceLines] = ({}, {})  # of each side

    @property
    def is_idle(self) -> bool:
        """A step that is known to change nothing has one object for both sides."""
        return self.after is self.before


Histories = dict[str, list[PassSpan]]  # by function


class BuiltObject(NamedTuple):
    """The object that a build wrote for one file."""

    path: str
    data: bytes = b""
    private: Mapping[str, str] = {}  # the initialisers of variables that get no symbol
    problem: str = ""  # why it is not what its command makes


@dataclass(frozen=True)
class Subject:
    file: str
    function: str
    steps: tuple[PassSpan, ...]
    origin: Origin
    arguments: tuple[str, ...] = ()  # that name it to `check` or `run`
    end_to_end: PassSpan | None = None  # over all of the steps, if they are a whole pipeline
    built: BuiltObject | None = None
    definition: SourceLocation | None = None  # as debug information gives it
    is_brief: bool = False  # one of too many to show, unless it fails

    @property
    def can_be_split(self) -> bool:
        """Whether its one step spans passes that the compiler can show apart."""
        return self.steps[0].is_end_to_end


class Omission(StrEnum):
    ERROR = "error"  # it is bad input
    SKIPPED = "skipped"  # it holds code that we cannot judge
    EMPTY = "empty"  # it holds no code
    # These come of the account of an image.
    MATCHED = "matched"  # it is assembly, and is followed into the image like all else
    FOREIGN = "foreign"  # the image holds bytes that no entry accounts for
    ABSENT = "absent"  # the image lacks something that no linker drops by itself
    DIFFERS = "differs"  # the image is not what its objects give

    @property
    def is_harmless(self) -> bool:
        return self in (Omission.EMPTY, Omission.MATCHED)


@dataclass(frozen=True)
class LeftOut:
    why: Omission
    file: str
    reason: str
    line: int = 0
    function: str | None = None
    is_unshipped: bool = False  # as for `UnshippedError`
    manifest: Manifest | None = None
    is_accepted: bool = False  # by a baseline
    acceptance_note: str = ""
    pieces: tuple[ForeignPiece, ...] = ()  # that are foreign

    @staticmethod
    def of_error(error: InputError, file: str, function: str | None = None) -> "LeftOut":
        why = error.why if isinstance(error, LeftOutError) else Omission.ERROR
        is_unshipped = isinstance(error, UnshippedError)
        return LeftOut(why, error.file or file, error.cause, error.line, function, is_unshipped)

    @property
    def location(self) -> SourceLocation:
        return SourceLocation(self.file, self.line)

    @property
    def can_be_accepted(self) -> bool:
        is_missing = self.manifest and not all(each.sha256 for each in self.manifest.files)
        is_acceptable = self.why in (Omission.SKIPPED, Omission.FOREIGN, Omission.ABSENT)
        return is_acceptable and not (self.is_unshipped or is_missing)

    @property
    def error(self) -> InputError:
        return InputError(self.reason, self.file, self.line)


class LeftOutError(InputError):
    """Nothing is wrong with the input, but there will be no verdict on it."""

    why = Omission.SKIPPED


class UnshippedError(LeftOutError):
    """The object is missing, stale or altered."""


class NoCodeError(LeftOutError):
    why = Omission.EMPTY
