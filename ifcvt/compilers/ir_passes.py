"""The IR that a backend is given, and what its passes make of that before selection."""

import re
from dataclasses import dataclass, replace

from backend.errors import InputError
from backend.ir.module import Definition
from backend.mir.target import Target
from ifcvt.compilers.backends import ByClang
from ifcvt.compilers.compilation import Compilation, Form
from ifcvt.inputs.ir import Ir, functions_in
from ifcvt.inputs.model import FEW

_LINES_OF_A_REPRODUCER = 250
_LEAST_SHARE = 0.15  # which the files of a build get, however small they are
_BANNER = re.compile(r"(?m)^[;#]? ?\*\*\* IR Dump After (.*?)(?: \(([\w-]+)\))? \*\*\*.*")
_FORMER_TITLES = {
    "Expand Atomic instructions": "atomic-expand",
    "Simplify the CFG": "simplifycfg",
    "Loop Strength Reduction": "loop-reduce",
    "Constant Hoisting": "consthoist",
    "CodeGen Prepare": "codegenprepare",
    "Type Promotion": "type-promotion",
    "Interleaved Access Pass": "interleaved-access",
    "MVE gather/scatter lowering": "arm-mve-gather-scatter-lowering",
}
_INCIDENTAL = re.compile(r"[!#]\d+|;.*|, align \d+|\s+")


def _essence(definition: Definition) -> str:
    return _INCIDENTAL.sub("", definition.text)


@dataclass(frozen=True)
class _History:
    compilation: Compilation

    def __call__(self, function: str) -> list[tuple[str, Definition]]:
        """Before LLVM 13 a pass goes by its title. LLVM 5 cannot print what is needed."""
        stop = self.compilation.stages[0].stop
        flags = ["-print-after-all", "-print-module-scope", f"-filter-print-funcs={function}", stop]
        _, *parts = _BANNER.split(self.compilation.backend.run(flags).errors)
        versions: list[tuple[str, Definition]] = []
        for title, name, module in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            found = functions_in(module, Target()).get(function)
            if found and (not versions or _essence(found[1]) != _essence(versions[-1][1])):
                versions.append((name or _FORMER_TITLES.get(title, title), found[1]))
        return versions


def ir_behind(selected: Form, compilation: Compilation, *, is_wanted: bool) -> dict[str, Ir]:
    """The backend's own input costs another run, so only a small file gets it unless wanted."""
    if lacking := [name for name, each in selected.items() if not each.ir]:
        raise InputError(f"{compilation.backend} printed no IR for {lacking[0]}", compilation.file)
    backend = compilation.backend
    lines = sum(each.ir.text.count("\n") for each in selected.values() if each.ir)
    share = 0 if isinstance(backend, ByClang) else min(1, _LINES_OF_A_REPRODUCER / max(lines, 1))
    found = {
        name: replace(
            Ir.behind(each, backend.float_abi, backend.fast_math, backend.major),
            share=max(share, _LEAST_SHARE),
        )
        for name, each in selected.items()
    }
    most_lines = _LINES_OF_A_REPRODUCER * (1 if isinstance(backend, ByClang) else 4)
    if (len(found) > FEW or lines > most_lines) and not is_wanted:
        return found
    for name, (_, given) in functions_in(compilation.backend.ir_text(), Target()).items():
        if name in found and _essence(given) != _essence(found[name].ir):
            found[name] = replace(found[name], given=given, history=_History(compilation))
    return found
