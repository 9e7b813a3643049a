"""Small modules that one clang compiles in turn, since to start it costs as much as one of them.

The modules then share a context, in which LLVM adds a number to the name of a type that an earlier
module has too. A baseline knows a finding by its text, so a module that may have been changed in
that way is compiled alone. So is each of them if the batch fails, and that run then says why.
"""

import re

from ifcvt.compilers.clang import Job

_NUMBERED_TYPE = re.compile(r'\.\d+"? = type ')


def can_share(job: Job) -> bool:
    """LLVM's counters, such as that of `-opt-bisect-limit`, run on from one module to the next."""
    return not re.search(r"\d", "".join(job.values("-mllvm")))


class Batch:
    def __init__(self, job: Job | None = None) -> None:
        self._job = job
        self.modules: list[str] = []  # that are still to be compiled together
        self._outputs: dict[tuple[str, ...], dict[str, str]] = {}

    def __reduce__(self) -> tuple[type["Batch"], tuple[()]]:
        """What another process asks about one module is of no use to the rest."""
        return Batch, ()

    def output(self, action: tuple[str, ...], module: str, seconds: float) -> str | None:
        """None if it must be compiled alone. Those after it are compiled now, for their turn."""
        if action not in self._outputs and self._job and module in self.modules[:-1]:
            modules = self.modules[self.modules.index(module) :]
            outputs = self._job.run_on_each(action, seconds, modules)
            self._outputs[action] = {
                each: output
                for at, (each, output) in enumerate(zip(modules, outputs, strict=False))
                if not at or not _NUMBERED_TYPE.search(output)
            }
            self.modules = list(self._outputs[action])
        return self._outputs.get(action, {}).pop(module, None)
