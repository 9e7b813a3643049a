"""A function of LLVM IR as the "before" side of a step."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from textwrap import indent

from backend.ir.module import Definition
from backend.mir.ir_function import IrFunction, ir_function
from backend.mir.model import Function
from backend.mir.reader import Document, definitions_in
from backend.mir.target import Target
from emulator.verdict import Judgement

_PASSES_HALVES_AS_SUCH = 11  # the first release that does

# For a function's name: each pass on IR that changed it, with what it then was.
History = Callable[[str], list[tuple[str, Definition]]]


@dataclass(frozen=True, eq=False)
class Ir:
    name: str
    ir: Definition
    target: Target
    file: str
    selected: Document | None = None  # what instruction selection made of it, if that is known
    given: Definition | None = None  # what the backend was given, if its passes changed that
    history: History | None = None  # from there to here
    known: dict[str, Judgement] = field(default_factory=dict)  # so that nothing is judged twice
    share: float = 1  # of what is spent on the runs of a reproducer
    is_from_c: bool = False  # whether it only stands in for the C that another compiler was given
    homes: Mapping[str, tuple[str, int]] = field(default_factory=dict)  # as for `IrFunction`

    @staticmethod
    def behind(
        selected: Document, float_abi: str, fast_math: frozenset[str] = frozenset(), major: int = 0
    ) -> "Ir":
        """The last three are what options and the release say, which the IR does not show."""
        assert selected.ir
        # llc tidies a triple that an option gives, but takes the third part of a module's for the
        # name of a system, even if that is `eabihf`.
        if not float_abi and selected.ir.module.triple.count("-") == 2:
            float_abi = "soft"
        target = replace(with_float_abi(selected.target, float_abi), fast_math=fast_math)
        target = replace(target, widens_halves=0 < major < _PASSES_HALVES_AS_SUCH)
        return Ir(selected.name, selected.ir, target, selected.file, selected)

    @property
    def size(self) -> int:
        return len(self.selected.text if self.selected else self.ir.text)

    def read(self, _original: Function | None = None) -> IrFunction:
        function = ir_function(self.name, self.ir, self.target, self.file)
        function.is_from_c, function.homes = self.is_from_c, self.homes
        return function


def with_float_abi(target: Target, float_abi: str) -> Target:
    if not float_abi:
        return target
    return replace(
        target, triple=target.triple.removesuffix("hf") + ("hf" if float_abi == "hard" else "")
    )


def functions_in(module: str, options: Target) -> dict[str, tuple[Target, Definition]]:
    """Of the text of a module. `options` overrule what it says."""
    stated = re.search(r'(?m)^\s*target triple\s*=\s*"([^"]*)"', module)
    found = definitions_in("\n" + indent(module, "  "), stated[1] if stated else "")
    return {
        name: (target.overridden_by(options), e) for name, (target, e) in reversed(found.items())
    }
