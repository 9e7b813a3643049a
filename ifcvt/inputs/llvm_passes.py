"""LLVM's passes from register allocation on, in the order that release 22 runs them on ARM.

A name with `,1` stands for the second run of a pass, as it does for llc's `-stop-after`.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple


class Pass(NamedTuple):
    name: str  # on llc's command line; ours, for the few that have none there
    titles: tuple[str, ...]  # in the banners of a log, which differ among releases
    former_names: tuple[str, ...] = ()
    adds_or_drops_events: bool = False  # on purpose, so that a difference need not be a fault


def _pass(name: str, *titles: str, formerly: str = "", events: bool = False) -> Pass:
    return Pass(name, titles, tuple(formerly.split()), events)


IF_CONVERTER, THUMB2_IT, BRANCH_FOLDER = "if-converter", "thumb2-it", "branch-folder"
PROLOGUE, OUTLINER = "prologepilog", "machine-outliner"
# What these do is right or wrong whatever the frame holds.
NEED_NO_FRAME = (BRANCH_FOLDER, IF_CONVERTER, THUMB2_IT)

ALLOCATORS = (
    _pass("virtregrewriter", "Virtual Register Rewriter"),
    _pass("regallocfast", "Fast Register Allocator"),
)
_COPY_PROPAGATION = _pass("machine-cp", "Machine Copy Propagation Pass")
_SIZE_REDUCTION = _pass(
    "thumb2-reduce-size",
    "Thumb2 instruction size reduce pass",
    "Thumb2 instruction size reduction pass",
    formerly="t2-reduce-size",
)
PIPELINE = (
    _pass("regallocscoringpass", "Register Allocation Pass Scoring"),
    _pass("stack-slot-coloring", "Stack Slot Coloring"),
    _COPY_PROPAGATION,
    _pass("machinelicm", "Machine Loop Invariant Code Motion"),
    _pass("removeredundantdebugvalues", "Remove Redundant DEBUG_VALUE analysis"),
    _pass("fixup-statepoint-caller-saved", "Fixup Statepoint Caller Saved"),
    _pass("postra-machine-sink", "PostRA Machine Sink"),
    _pass("shrink-wrap", "Shrink Wrapping analysis"),
    _pass(PROLOGUE, "Prologue/Epilogue Insertion & Frame Finalization"),
    _pass("machine-latecleanup", "Machine Late Instructions Cleanup Pass"),
    _pass(BRANCH_FOLDER, "Control Flow Optimizer"),
    _pass("tailduplication", "Tail Duplication"),
    _COPY_PROPAGATION,
    _pass("postrapseudos", "Post-RA pseudo instruction expansion pass"),
    _pass("arm-ldst-opt", "ARM load / store optimization pass"),
    _pass(
        "arm-execution-domain-fix",
        "ARM Execution Domain Fix",
        "ARM Execution Dependency Fix",
        formerly="arm-execution-deps-fix",
    ),
    _pass("break-false-deps", "BreakFalseDeps"),
    _pass("arm-pseudo", "ARM pseudo instruction expansion pass"),
    _pass("kcfi", "Insert KCFI indirect call checks", events=True),
    _SIZE_REDUCTION,
    _pass(IF_CONVERTER, "If Converter"),
    _pass(THUMB2_IT, "Thumb IT blocks insertion pass"),
    _pass("postmisched", "PostRA Machine Instruction Scheduler"),
    _pass("post-RA-sched", "Post RA top-down list latency scheduler"),
    _pass("arm-mve-vpt", "MVE VPT block insertion pass"),
    _pass("arm-indirect-thunks", "ARM Indirect Thunks"),
    _pass("arm-sls-hardening", "ARM sls hardening pass", events=True),
    _pass("gc-analysis", "Analyze Machine Code For Garbage Collection"),
    _pass("block-placement", "Branch Probability Basic Block Placement"),
    _pass("fentry-insert", "Insert fentry calls", events=True),
    _pass("xray-instrumentation", "Insert XRay ops", events=True),
    _pass("patchable-function", "Implement the 'patchable-function' attribute", events=True),
    _SIZE_REDUCTION,
    _pass("unpack-mi-bundles", "Unpack machine instruction bundles"),
    _pass("arm-block-placement", "ARM block placement"),
    _pass("arm-optimize-barriers", "optimise barriers pass", events=True),
    _pass("funclet-layout", "Contiguously Lay Out Funclets"),
    _pass("remove-loads-into-fake-uses", "Remove Loads Into Fake Uses"),
    _pass("stackmap-liveness", "StackMap Liveness Analysis"),
    _pass("livedebugvalues", "Live DEBUG_VALUE analysis"),
    _pass("machine-sanmd", "Machine Sanitizer Binary Metadata"),
    _pass(OUTLINER, "Machine Outliner"),
    _pass("stack-frame-layout", "Stack Frame Layout Analysis"),
    _pass("arm-fix-cortex-a57-aes-1742098", "ARM fix for Cortex-A57 AES Erratum 1742098"),
    _pass("arm-branch-targets", "ARM Branch Targets"),
    _pass("arm-cp-islands", "ARM constant island placement and branch shortening pass"),
    _pass("arm-low-overhead-loops", "ARM Low Overhead Loops pass"),
)
ORDER = tuple(each.name for each in PIPELINE)
NOT_JUDGED = "instruction selection, register allocation and all before them are not judged"

_KNOWN = (*ALLOCATORS, *PIPELINE)
_BY_TITLE = {title: each for each in _KNOWN for title in each.titles}
_BY_NAME = {name: each for each in _KNOWN for name in (each.name, *each.former_names)}


def titled(title: str) -> Pass | None:
    return _BY_TITLE.get(title)


def named(name: str) -> Pass | None:
    """By any name that it has had, with or without the number of a run."""
    return _BY_NAME.get(name.partition(",")[0])


def name_of(title: str, stated_name: str) -> str:
    """Of the pass in a banner. Old releases state no name, and ours may not know the pass."""
    known = named(stated_name) if stated_name else titled(title)
    return known.name if known else stated_name or title


def numbered(names: Iterable[str]) -> list[str]:
    """With `,1` on the second run of a pass."""
    plain = list(names)
    runs = (plain[:index].count(name) for index, name in enumerate(plain))
    return [name + f",{run}" * bool(run) for name, run in zip(plain, runs, strict=True)]


def run_after(earlier: Collection[str], name: str) -> str:
    """With `,1` if it runs twice, and the earlier passes show that its first run is past."""
    if ORDER.count(name) < 2:
        return name
    since_the_first = ORDER[ORDER.index(name) + 1 : ORDER.index(name, ORDER.index(name) + 1)]
    return name + ",1" * any(each in earlier for each in (name, *since_the_first))


def stage_named(name: str) -> str:
    """Today's name for it. Raises `ValueError` unless the pass runs after register allocation."""
    match = re.fullmatch(r"([^,]+)(?:,0|(,\d))?", name)
    known = named(name)
    if match and known and (stage := known.name + (match[2] or "")) in numbered(ORDER):
        return stage
    raise ValueError(
        f"{name} is not a pass that runs after register allocation, and {NOT_JUDGED}. "
        f"Choose from: {' '.join(numbered(ORDER))}"
    )


def doubt_about(passes: Iterable[str]) -> str:
    """Why a difference that these passes make may be no fault. Empty if it is one."""
    for name in passes:
        if not (known := named(name)):
            return f"we do not know what {name} is meant to do"
        if known.adds_or_drops_events:
            return f"{name} is meant to add or drop calls, traps or barriers"
    return ""


def between(first: str, last: str) -> tuple[str, ...] | None:
    """The fewest passes that run after `first` and before `last`. None if `last` is not later."""
    starts, ends = ([at for at, each in enumerate(ORDER) if each == one] for one in (first, last))
    starts += [-1] * (named(first) in ALLOCATORS)
    stretches = (ORDER[start + 1 : end] for start in starts for end in ends if start < end)
    return min(stretches, key=len, default=None)
