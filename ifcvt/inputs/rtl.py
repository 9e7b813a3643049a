"""The functions of a file that GCC has compiled, which are read when they are needed."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from backend.binary.formats.elf import read_elf
from backend.binary.image import GapError
from backend.binary.provenance import Provenance
from backend.mir.model import Block, Function
from backend.mir.target import Target
from backend.mir.writer import header_text
from backend.rtl.compiled import Allocated, Compiled, Shared
from emulator.encode.round_trip import mismatches

_BYTES_OF_MIR = 80  # that take as long to judge as an insn
# A dump is no stable interface: another release may give a code other operands.
_OF_ANOTHER_SHAPE = (ValueError, LookupError, AttributeError, TypeError)
_PLACE = re.compile(r'\) "([^"\n]+)":(\d+)')


@dataclass(frozen=True)
class GccOutput:
    """It crosses processes as it is, and each of them opens it once."""

    data: bytes  # of the object
    file: str
    compiler: str
    fixed: int  # the registers that -ffixed reserves
    shared: Shared = field(compare=False)


@lru_cache(maxsize=2)
def opened(output: GccOutput) -> Compiled:
    image = read_elf(output.data, output.file, Target())
    return Compiled(image, output.shared, output.fixed, mismatches)


@dataclass(frozen=True)
class _Form:
    output: GccOutput
    allocated: Allocated

    @property
    def name(self) -> str:
        return self.allocated.dumped.name

    @property
    def file(self) -> str:
        return self.output.file

    @property
    def size(self) -> int:
        return _BYTES_OF_MIR * self.allocated.dumped.text.count("insn ")

    def _function(self) -> Function:
        raise NotImplementedError

    def _unread(self, why: str) -> Function:
        """No verdict but `unknown` can come of it."""
        function = Function(self.name, [Block(0)], is_ssa=False)
        gap = f"in the RTL of {self.output.compiler}, {why}"
        function.header = header_text(function) + Provenance(gaps=[gap]).comment()
        return function

    def read(self, _original: Function | None = None) -> Function:
        try:
            function = self._function()
        except GapError as gap:
            function = self._unread(str(gap))
        except _OF_ANOTHER_SHAPE as error:
            function = self._unread(f"something has a shape that we do not know ({error!r})")
        function.file = self.file
        return function


@dataclass(frozen=True)
class Rtl(_Form):
    later: str = ""  # its text after a later pass

    def _function(self) -> Function:
        return opened(self.output).rtl(self.allocated, self.later)

    @property
    def text(self) -> str:
        return self.later or self.allocated.dumped.text

    @property
    def definition(self) -> tuple[str, int] | None:
        """The file and line of its first insn."""
        place = _PLACE.search(self.allocated.dumped.text)
        return (place[1], int(place[2])) if place else None


@dataclass(frozen=True)
class ShippedForm(_Form):
    def _function(self) -> Function:
        return opened(self.output).shipped(self.allocated)
