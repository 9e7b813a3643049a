"""Where the IR's variables lie for machine code that another compiler has made.

That code may reach one variable through the address of another, as with GCC's section anchors. It
has names of its own for strings and tables, and may have done away with a static variable.
"""

from collections.abc import Iterator, Mapping

from backend.binary.provenance import Provenance, provenance_of
from emulator.code import places
from emulator.code.ir.translation import Translation
from emulator.code.program import Program
from emulator.encode.addresses import SYMBOLS
from emulator.run.ir.interpreter import IrTrace
from emulator.run.outcome import Access, Outcome
from isa.row import Flow

Homes = Mapping[str, tuple[str, int]]  # by variable: the name of its area, and its offset in that


def symbols_of(program: Program) -> Iterator[places.Base]:
    """Those whose addresses it takes."""
    is_big_endian = program.function.target.is_big_endian
    for step in (each for each in program.steps if not each.callee and each.flow is not Flow.ASM):
        for place in (step.place_of(at) for at, kind in enumerate(step.op.kinds) if kind in "sc"):
            words: list[int | places.Place] = [place]
            if place.base.kind == places.CONSTANT:
                words = places.words_of_constant(place.base.name, is_big_endian=is_big_endian)
            bases = (each.base for each in words if not isinstance(each, int))
            yield from (each for each in bases if each.kind == places.SYMBOL)


class SharedNames:
    def __init__(self, translation: Translation, program: Program, homes: Homes) -> None:
        bases = set(symbols_of(program))
        named = {each.name for each in bases if each.modifier in ("", "got")}
        wanted = {each[1:] for each in translation.symbols}
        direct = {each.name for each in bases if not each.modifier}
        self.homes = {e: homes[e] for e in wanted - named if e in homes and homes[e][0] in direct}
        understood = wanted | {area for area, _ in self.homes.values()}
        provenance = provenance_of(program.function) or Provenance()
        has_own_names = any(e.name not in understood & named for e in bases) or any(
            each.startswith("0x") for each in provenance.local_names
        )
        self._doubts: dict[str, str] = {}
        for name in wanted:
            variable = translation.reader.variable("@" + name)
            is_constant = variable is not None and variable.is_constant
            is_unnamed = name not in named and name not in self.homes
            if variable and variable.is_local and not is_constant:
                self._doubts[name] = f"it uses {name}, a static variable that a compiler may change"
            elif is_unnamed and (has_own_names or is_constant):
                self._doubts[name] = f"it uses {name}, which the code may hold in another way"

    def doubt(self, trace: IrTrace, outcome: Outcome) -> str:
        """Why a difference in this run would show no fault, if it would not."""
        if used := trace.named & self._doubts.keys():
            return self._doubts[min(used)]
        for each in outcome.events:
            if isinstance(each, Access) and not each.is_store and each.address in SYMBOLS:
                found = trace.memory.layout.object_at(each.address)
                if not found or each.address == found.start + found.size:
                    return "the code reads data that the source does not name"
        return ""
