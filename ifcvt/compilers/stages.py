"""Where a compiler can be stopped, as it lists its own passes.

The list depends on the release, the target and the options, so it is asked for and never assumed.
"""

import re
from typing import NamedTuple

from ifcvt.inputs import llvm_passes

LIST_PASSES = "-debug-pass=Structure"
_COUNTS_RUNS_SINCE = 8  # the release from which `-stop-after=NAME,1` works
# Listed by name, but registered too late for `-stop-after` to know them, in some releases.
_UNREGISTERED = ("regallocscoringpass", "break-false-deps", "stack-frame-layout")
# Run only because another pass requires it, which `-stop-after` does not see.
_REQUIRED = ("unreachable-mbb-elimination",)
_CHANGES_NO_CODE = re.compile(
    r"Analysis|Construction$|Information$|Emitter$|Manager$|Printer$|^Free |^Verify |^Slot index"
    r"|Register (Map|Matrix)$|^Bundle Machine CFG|Trace Metrics$"
)


class Stage(NamedTuple):
    passes: tuple[str, ...]  # several only where the compiler cannot stop between them
    stop: str  # the flag that prints MIR after them


def names_in(listing: str) -> list[str]:
    """What the compiler calls its passes. Some have no name."""
    lines = re.findall(r"(?m)^Pass Arguments: (.*)", listing)
    return [each[1:] for each in max(lines, key=len, default="").split()]


def stages_in(listing: str, major: int) -> list[Stage]:
    """The first is instruction selection. There are none if the listing does not show that."""
    handles = _Handles(names_in(listing), major)
    stages: list[Stage] = []
    passes: list[str] = []
    unnamed: tuple[str, ...] = ()
    is_early = True
    for title in re.findall(r"(?m)^ +(\S.*)", listing):
        known = llvm_passes.titled(title, is_early=is_early)
        if not (stages or (known and known.name == llvm_passes.SELECTION)):
            continue
        if not known and _CHANGES_NO_CODE.search(title):
            continue
        passes.append(known.name if known else title)
        name, handle = llvm_passes.numbered(passes)[-1], handles.next_of(known) if known else ""
        if not handle or known in llvm_passes.ASSIGNERS:
            unnamed += (name,)
        elif known in llvm_passes.ALLOCATORS:
            stages.append(Stage((*unnamed, name), f"-stop-after={handle}"))
            unnamed, is_early = (), False
        else:
            if unnamed:
                stages.append(Stage(unnamed, f"-stop-before={handle}"))
            stages.append(Stage((name,), f"-stop-after={handle}"))
            unnamed = ()
    return stages


class _Handles:
    """What `-stop-after` takes for each run of a pass, as they are asked for in order."""

    def __init__(self, names: list[str], major: int) -> None:
        self._names, self._major, self._position = names, major, 0

    def next_of(self, known: llvm_passes.Pass) -> str:
        """Empty if nothing will do."""
        wanted = known.former_names
        if known.name != llvm_passes.SELECTION:
            wanted += (known.name,)
        later = range(self._position, len(self._names))
        if (at := next((each for each in later if self._names[each] in wanted), None)) is None:
            return ""
        name, self._position = self._names[at], at + 1
        run = self._names[:at].count(name)
        if name in (*_UNREGISTERED, *_REQUIRED) or (run and self._major < _COUNTS_RUNS_SINCE):
            return ""
        return llvm_passes.with_run(name, run)
