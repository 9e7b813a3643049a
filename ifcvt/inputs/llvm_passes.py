"""LLVM's machine passes, in the order that release 22 runs them on ARM.

A name with `,1` stands for the second run of a pass, as it does for llc's `-stop-after`.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from backend.errors import InputError


class Start(StrEnum):
    """Where a proof starts, the earliest first."""

    IR = "ir"  # what instruction selection reads
    SSA = "ssa"  # what it makes
    ALLOCATED = "allocated"

    @property
    def place(self) -> str:
        return _PLACES[self]

    @property
    def passes(self) -> str:
        if self is Start.IR:
            return "instruction selection and all later passes"
        return f"all passes after {_PASSED[self]}"

    @property
    def not_judged(self) -> str:
        return _NOT_JUDGED[self]


_PASSED = {Start.SSA: "instruction selection", Start.ALLOCATED: "register allocation"}
_PLACES = _PASSED | {Start.IR: "LLVM IR", Start.SSA: "selection's output"}
_NOT_JUDGED = {
    Start.IR: "the passes on IR, which run before instruction selection, are not proved",
    Start.SSA: "instruction selection and all before it are not judged",
    Start.ALLOCATED: "instruction selection, register allocation and all before them "
    "are not judged",
}


class Pass(NamedTuple):
    name: str  # on llc's command line; ours, for the few that have none there
    titles: tuple[str, ...]  # in the banners of a log, which differ among releases
    former_names: tuple[str, ...] = ()
    adds_or_drops_events: bool = False  # on purpose, so that a difference need not be a fault


def _pass(name: str, *titles: str, formerly: str = "", events: bool = False) -> Pass:
    return Pass(name, titles, tuple(formerly.split()), events)


IF_CONVERTER, THUMB2_IT, BRANCH_FOLDER = "if-converter", "thumb2-it", "branch-folder"
SELECTION, PROLOGUE, OUTLINER = "arm-isel", "prologepilog", "machine-outliner"
# What these do is right or wrong whatever the frame holds.
NEED_NO_FRAME = (BRANCH_FOLDER, IF_CONVERTER, THUMB2_IT)

# The pass that follows selection completes it, and every release can be stopped after that one.
_SELECTION = _pass(
    SELECTION,
    "Finalize ISel and expand pseudo-instructions",
    "Expand ISel Pseudo-instructions",
    formerly="finalize-isel expand-isel-pseudos",
)
_DEAD_CODE = _pass("dead-mi-elimination", "Remove dead machine instructions")
# These only choose registers. The code does not show their choice until it is rewritten.
ASSIGNERS = (
    _pass("greedy", "Greedy Register Allocator"),
    _pass("regallocbasic", "Basic Register Allocator"),
    _pass("regallocpbqp", "PBQP Register Allocator"),
)
ALLOCATORS = (
    _pass("virtregrewriter", "Virtual Register Rewriter"),
    _pass("regallocfast", "Fast Register Allocator"),
)
EARLY = (
    _SELECTION,
    _pass(
        "early-tailduplication",
        "Early Tail Duplication",
        "Tail Duplication",
        formerly="tailduplication",
    ),
    _pass("opt-phis", "Optimize machine instruction PHIs"),
    _pass("stack-coloring", "Merge disjoint stack slots"),
    _pass("localstackalloc", "Local Stack Slot Allocation"),
    _DEAD_CODE,
    _pass(
        "early-machinelicm",
        "Early Machine Loop Invariant Code Motion",
        "Machine Loop Invariant Code Motion",
        formerly="machinelicm",
    ),
    _pass("machine-cse", "Machine Common Subexpression Elimination"),
    _pass("branch-coalescing", "Branch Coalescing"),
    _pass("machine-sink", "Machine code sinking"),
    _pass("peephole-opt", "Peephole Optimizations"),
    _DEAD_CODE,
    _pass("pipeliner", "Modulo Software Pipelining"),
    _pass("arm-mve-vpt-opts", "ARM MVE TailPred and VPT Optimisation Pass"),
    _pass("mlx-expansion", "ARM MLA / MLS expansion pass"),
    _pass("arm-prera-ldst-opt", "ARM pre- register allocation load / store optimization pass"),
    _pass("a15-sd-optimizer", "ARM A15 S->D optimizer"),
    _pass("detect-dead-lanes", "Detect Dead Lanes"),
    _pass("init-undef", "Init Undef Pass"),
    _pass("processimpdefs", "Process Implicit Definitions"),
    _pass("unreachable-mbb-elimination", "Remove unreachable machine basic blocks"),
    _pass("phi-node-elimination", "Eliminate PHI nodes for register allocation"),
    _pass("twoaddressinstruction", "Two-Address instruction pass"),
    _pass(
        "register-coalescer",
        "Register Coalescer",
        "Simple Register Coalescing",
        formerly="simple-register-coalescing",
    ),
    _pass("rename-independent-subregs", "Rename Disconnected Subregister Components"),
    _pass("machine-scheduler", "Machine Instruction Scheduler"),
    *ASSIGNERS,
    *ALLOCATORS,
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
EARLY_ORDER = tuple(each.name for each in EARLY)

_EARLY_BY_TITLE = {title: each for each in EARLY for title in each.titles}
_BY_TITLE = {title: each for each in (*ALLOCATORS, *PIPELINE) for title in each.titles}
_BY_NAME = {name: each for each in (*EARLY, *PIPELINE) for name in (each.name, *each.former_names)}


def titled(title: str, *, is_early: bool = False) -> Pass | None:
    """In old releases, a pass before the end of allocation may share a later one's title."""
    return (_EARLY_BY_TITLE if is_early else _BY_TITLE).get(title)


def named(name: str) -> Pass | None:
    """By any name that it has had, with or without the number of a run."""
    return _BY_NAME.get(name.partition(",")[0])


def is_early(name: str) -> bool:
    """Whether the pass is given virtual registers, or IR."""
    return name.partition(",")[0] in EARLY_ORDER


def start_after(passes: Sequence[str]) -> Start | None:
    """If a proof can start where the last of these passes leaves off."""
    if passes and named(passes[-1]) in ALLOCATORS:
        return Start.ALLOCATED
    return Start.SSA if passes and passes[-1] == SELECTION else None


def starts_in(stages: Sequence[Sequence[str]]) -> dict[int, Start]:
    """The places between stages where a proof can start, by how many stages lead there."""
    places = enumerate(map(start_after, stages), 1)
    return {count: start for count, start in places if start}


def name_of(title: str, stated_name: str) -> str:
    """Of the pass in a banner. Old releases state no name, and ours may not know the pass."""
    known = named(stated_name) if stated_name else titled(title)
    return known.name if known else stated_name or title


def with_run(name: str, earlier_runs: int) -> str:
    return f"{name},{earlier_runs}" if earlier_runs else name


def numbered(names: Iterable[str]) -> list[str]:
    """The names, with `,1` on the second run of a pass, and so on."""
    plain = list(names)
    return [with_run(name, plain[:index].count(name)) for index, name in enumerate(plain)]


def run_after(earlier: Collection[str], name: str) -> str:
    """With `,1` if it runs twice, and the earlier passes show that its first run is past."""
    if ORDER.count(name) < 2:
        return name
    since_the_first = ORDER[ORDER.index(name) + 1 : ORDER.index(name, ORDER.index(name) + 1)]
    return f"{name},1" if any(each in earlier for each in (name, *since_the_first)) else name


def stage_named(name: str) -> str:
    """Today's name for it. A name that is none of LLVM's stays as it is, for it may be GCC's."""
    match, known = re.fullmatch(r"([^,]+)(?:,0|(,\d))?", name), named(name)
    return known.name + (match[2] or "") if match and known else name


def require_stage(name: str | None) -> None:
    stages = numbered((*EARLY_ORDER, *ORDER))
    if name and name not in stages:
        from difflib import get_close_matches

        near = " or ".join(get_close_matches(name, stages, cutoff=0.55))
        cause = f"{name} is not one of LLVM's machine passes"
        cause += f": did you mean {near}?" if near else "."
        raise InputError(f"{cause} Choose from: {' '.join(stages)}")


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
    if named(first) in ALLOCATORS:
        starts.append(-1)
    stretches = (ORDER[start + 1 : end] for start in starts for end in ends if start < end)
    return min(stretches, key=len, default=None)
