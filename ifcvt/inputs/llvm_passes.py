"""LLVM's passes from register allocation on, in the order that they run on ARM."""

from typing import NamedTuple


class Pass(NamedTuple):
    name: str  # on llc's command line
    titles: tuple[str, ...]  # in the banners of a log, which differ among releases
    is_judged: bool = False


IF_CONVERTER, THUMB2_IT = "if-converter", "thumb2-it"

_COPY_PROPAGATION = Pass("machine-cp", ("Machine Copy Propagation Pass",))
_SIZE_REDUCTION = Pass("thumb2-reduce-size", ("Thumb2 instruction size reduce pass",))
PIPELINE = (
    Pass("virtregrewriter", ("Virtual Register Rewriter",)),
    Pass("stack-slot-coloring", ("Stack Slot Coloring",)),
    _COPY_PROPAGATION,
    Pass("machinelicm", ("Machine Loop Invariant Code Motion",)),
    Pass("postra-machine-sink", ("PostRA Machine Sink",)),
    Pass("shrink-wrap", ("Shrink Wrapping analysis",)),
    Pass("prologepilog", ("Prologue/Epilogue Insertion & Frame Finalization",)),
    Pass("machine-latecleanup", ("Machine Late Instructions Cleanup Pass",)),
    Pass("branch-folder", ("Control Flow Optimizer",), is_judged=True),
    Pass("tailduplication", ("Tail Duplication",)),
    _COPY_PROPAGATION,
    Pass("postrapseudos", ("Post-RA pseudo instruction expansion pass",)),
    Pass("arm-ldst-opt", ("ARM load / store optimization pass",)),
    Pass("arm-execution-domain-fix", ("ARM Execution Domain Fix", "ARM Execution Dependency Fix")),
    Pass("break-false-deps", ("BreakFalseDeps",)),
    Pass("arm-pseudo", ("ARM pseudo instruction expansion pass",)),
    _SIZE_REDUCTION,
    Pass(IF_CONVERTER, ("If Converter",), is_judged=True),
    Pass(THUMB2_IT, ("Thumb IT blocks insertion pass",), is_judged=True),
    Pass("postmisched", ("PostRA Machine Instruction Scheduler",)),
    Pass("post-RA-sched", ("Post RA top-down list latency scheduler",)),
    Pass("arm-mve-vpt", ("MVE VPT block insertion pass",)),
    Pass("block-placement", ("Branch Probability Basic Block Placement",)),
    _SIZE_REDUCTION,
    Pass("unpack-mi-bundles", ("Unpack machine instruction bundles",)),
    Pass("arm-block-placement", ("ARM block placement",)),
    Pass("machine-outliner", ("Machine Outliner",)),
    Pass("arm-branch-targets", ("ARM Branch Targets",)),
    Pass("arm-cp-islands", ("ARM constant island placement and branch shortening pass",)),
    Pass("arm-low-overhead-loops", ("ARM Low Overhead Loops pass",)),
)
ORDER = tuple(each.name for each in PIPELINE)
JUDGED = tuple(dict.fromkeys(each.name for each in PIPELINE if each.is_judged))
_BY_TITLE = {title: each.name for each in PIPELINE for title in each.titles}


def name_of(title: str, stated_name: str) -> str:
    """Of the pass in a banner. Old releases state no name, and ours may not know the pass."""
    return stated_name or _BY_TITLE.get(title, title)


def between(first: str, last: str) -> tuple[str, ...] | None:
    """The fewest passes that run after `first` and before `last`. None if `last` is not later."""
    starts, ends = ([at for at, each in enumerate(ORDER) if each == one] for one in (first, last))
    stretches = (ORDER[start + 1 : end] for start in starts for end in ends if start < end)
    return min(stretches, key=len, default=None)
