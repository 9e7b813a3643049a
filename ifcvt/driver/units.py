"""What the command line chooses, for whoever turns an input into steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from backend.mir.target import Target
from ifcvt.inputs.commands import RunLine
from ifcvt.inputs.model import Histories, LeftOut, Maker, Origin, Shipment, Step

if TYPE_CHECKING:
    from ifcvt.compilers.compilation import Compilation
    from ifcvt.compilers.driver import Llc


@dataclass(frozen=True)
class Choices:
    """What the command line says. Where it is silent, the input decides."""

    target: Target = Target()
    function: str | None = None
    stage: str | None = None
    own_passes: tuple[str, ...] = ()
    wants_own_passes: bool = False  # even where a log shows what LLVM made
    llc: "Llc | None" = None
    compiler_arguments: tuple[str, ...] = ()
    seconds: float = 120.0  # for one run of a compiler
    options: tuple[str, ...] = ()  # as typed, to repeat a check
    has_spare_cores: bool = False
    shows_each_pass: bool = False  # even of functions that one leap proves, if they are few
    share: int | None = None  # of those few, for each entry of a build that has several
    gcc: str | None = None
    signatures: tuple[str, ...] = ()
    follows_objects: bool = False  # of a build
    image: str | None = None
    is_cached: bool = False  # so that what each entry of a build depends on must be noted

    @property
    def has_compiler(self) -> bool:
        return bool(self.llc or self.gcc)


class Found(NamedTuple):
    histories: Histories
    origin: Origin
    compilation: "Compilation | None" = None  # which can show the steps within a leap
    leaps: Mapping[str, Step | None] = {}  # over the steps of each function
    left_out: tuple[LeftOut, ...] = ()
    shipment: Shipment | None = None


def described(maker: Maker, text: str, run_line: RunLine) -> Origin:
    return Origin(maker, text + f", by the RUN line at line {run_line.line}" * bool(run_line.line))
