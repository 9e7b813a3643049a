"""The IR that a backend is given, and what its passes make of that before selection."""

import re
from dataclasses import dataclass, replace

from backend.errors import InputError
from backend.ir.module import Definition
from backend.mir.target import Target
from ifcvt.compilers.compilation import Compilation, Form
from ifcvt.compilers.stages import names_in
from ifcvt.inputs.ir import Ir, functions_in
from ifcvt.inputs.llvm_passes import SELECTION, named
from ifcvt.inputs.model import FEW

_INCIDENTAL = re.compile(r"[!#]\d+|;.*|, align \d+|\s+")


def _essence(definition: Definition) -> str:
    return _INCIDENTAL.sub("", definition.text)


@dataclass(frozen=True)
class _History:
    """It stops the compiler after one pass at a time, which is slow but works in every release."""

    compilation: Compilation

    def __call__(self, function: str) -> list[tuple[str, Definition]]:
        versions: list[tuple[str, Definition]] = []
        for name in dict.fromkeys(names_in(self.compilation.listing)):
            if (known := named(name)) and known.name in (SELECTION, "finalize-isel"):
                break
            done = self.compilation.backend.run([f"-stop-after={name}"])
            module = done.output.partition("\n...")[0].replace("\n  ", "\n")
            found = functions_in(module, Target()).get(function) if done.status == 0 else None
            is_early = "\nbody:" not in done.output or "bb.0" not in done.output
            if found and is_early and (not versions or _essence(found[1]) != _essence(versions[-1][1])):
                versions.append((name, found[1]))
        return versions


def ir_behind(selected: Form, compilation: Compilation, *, is_wanted: bool) -> dict[str, Ir]:
    """The backend's own input costs another run, so only a few functions get it unless wanted."""
    if lacking := [name for name, each in selected.items() if not each.ir]:
        raise InputError(f"{compilation.backend} printed no IR for {lacking[0]}", compilation.file)
    found = {name: Ir.behind(each, compilation.backend.float_abi) for name, each in selected.items()}
    if len(found) > FEW and not is_wanted:
        return found
    for name, (_, given) in functions_in(compilation.backend.ir_text(), Target()).items():
        if name in found and _essence(given) != _essence(found[name].definition):
            found[name] = replace(found[name], given=given, history=_History(compilation))
    return found
