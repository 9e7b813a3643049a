"""From the dumps in a log to each function's steps.

A banner names one pass, but more may have run between two dumps: those that the log was not asked
to print, and IT-block formation and the outliner, after which `-print-after-all` prints no code.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from backend.errors import InputError
from backend.mir.dumps import Listing, split_listings
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.inputs import llvm_passes
from ifcvt.inputs.commands import require_arm, target_of_log
from ifcvt.inputs.llvm_passes import (
    IF_CONVERTER,
    NEED_NO_FRAME,
    ORDER,
    OUTLINER,
    PROLOGUE,
    THUMB2_IT,
)
from ifcvt.inputs.log_frames import ends_allocation, from_allocation_on, pass_of, with_frames
from ifcvt.inputs.model import Histories, PassSpan
from ifcvt.inputs.outlining import called_from, is_outlined
from ifcvt.inputs.unread import Pasted, Unread, text_of

_DIFF = re.compile(r"^[> \t]*+[-+](bb\.\d|# Machine code|  \S.*\$\w)", re.MULTILINE)
_MIR_OUTPUT = re.compile(r"^---(?: \||\nname:).*\n(?:(?!\.\.\.$|# \*\*\*).*\n)*+", re.MULTILINE)
_PASSES_OF_A_WHOLE_LOG = 8  # nobody lists so many by hand
_FRAME_OBJECT = re.compile(r"%(fixed-)?stack\.\d|FixedStack")
_UNPRINTED = "a pass that the log does not name"


def _why_no_code(text: str) -> str:
    if "\0" in text[:4096]:
        return "it is binary, and not ELF"
    if "*** IR Dump" in text:
        return "the log holds no dump of machine code"
    return "it has no 'name:' or 'body:', no block of a dump, and no line of ARM assembly"


def dumps_in(text: str, file: str) -> dict[str, list[Listing]]:
    """The dumps of each function, in order."""
    if "IR Dump" in text and _DIFF.search(text):
        cause = "a log of -print-changed=diff cannot be read: pass -print-changed=quiet instead"
        raise InputError(cause, file)
    text = _MIR_OUTPUT.sub(lambda at: "\n" * at[0].count("\n"), text)
    listings = split_listings(text, file)
    printed = [each for each in listings if each.lines]
    if not printed:
        raise InputError(f"not Machine IR: {_why_no_code(text)}", file, 1)
    dumps: dict[str, list[Listing]] = {}
    for listing in listings:
        name = listing.name or printed[0].name or "f"
        if listing.lines or name in dumps:
            dumps.setdefault(name, []).append(listing)
    for some in dumps.values():
        if [each.side for each in some] == ["after", "before"] and len({*map(pass_of, some)}) == 1:
            some.reverse()  # as a reporter may show them
    return dumps


def _code(listing: Listing) -> object:
    return [line for _, line in listing.lines], listing.jump_tables, listing.constants


def _shows(trace: str, listing: Listing) -> bool:
    return any(trace in line for _, line in listing.lines)


def _doubt(before: Pasted, after: Pasted, passes: tuple[str, ...]) -> str:
    if set(passes) <= set(NEED_NO_FRAME):
        return ""
    if _UNPRINTED in passes:
        return "the log does not say which passes ran"
    if any(map(llvm_passes.is_early, passes)):
        return "a dump from before register allocation does not show all that the pass knows"
    has_objects = bool(before.listing.frame_table or after.listing.frame_table)
    if has_objects and {PROLOGUE, "stack-slot-coloring"} & set(passes):
        return "a dump does not say what each frame object is for"
    if not before.frame and _FRAME_OBJECT.search(text_of(before)):
        return f"without a dump from before {PROLOGUE}, the log does not show what is a spill slot"
    return llvm_passes.doubt_about(passes)


class Log:
    def __init__(self, text: str, file: str, options: Target) -> None:
        self.file = file
        self.target = require_arm(target_of_log(text).overridden_by(options), file)
        dumps = dumps_in(text, file)
        listings = [each for some in dumps.values() for each in some]
        names_many = len(set(map(pass_of, listings))) >= _PASSES_OF_A_WHOLE_LOG
        shows_changes = any(each.is_of_a_change for each in listings)
        self._is_whole = (names_many or shows_changes) and " filtered out ***" not in text
        self.follows_pipeline = self._is_whole and any(map(ends_allocation, listings))
        self.dumps = {name: from_allocation_on(some) for name, some in dumps.items()}
        # The final MIR of each, so that what later passes do to it is judged too.
        self._outlined: dict[str, Unread] = {
            name: self._pasted(name, listing)
            for name, some in dumps.items()
            for listing in some
            if listing.lines and is_outlined(name)
        }

    @property
    def is_single_sided(self) -> bool:
        return not self.follows_pipeline and all(len(some) == 1 for some in self.dumps.values())

    def _pasted(self, name: str, listing: Listing) -> Pasted:
        return Pasted(name, listing, self.file, self.target)

    def _passes_between(
        self, one: Listing, other: Listing, form: Listing
    ) -> tuple[str, ...] | None:
        """None if `other` is not a later form of `one`, as where a second compilation begins.

        `form` is `one`, or if that is left out as unchanged, the last dump before it.
        """
        first, last = pass_of(one), pass_of(other)
        if (one.side, other.side) == ("after", "before") and not self._is_whole:
            return None  # the log was asked for two passes, and not for what lies between them
        if not first or not last or (first, one.side, other.side) == (last, "before", "after"):
            return tuple(filter(None, {first or last}))
        unprinted = llvm_passes.between(first, last)
        if unprinted is None and (first == last or ends_allocation(other)):
            return None
        if unprinted is None and {first, last} <= set(ORDER) and not self.follows_pipeline:
            return None  # though releases do differ in their order
        if self._is_whole:
            unprinted = ()
        elif unprinted is None:
            unprinted = (_UNPRINTED,)
        for name, trace in ((THUMB2_IT, "t2IT "), (OUTLINER, "OUTLINED_FUNCTION_")):
            if name not in (first, last) and _shows(trace, other) and not _shows(trace, form):
                unprinted = tuple(dict.fromkeys((name, *unprinted)))
        passes = (first, *unprinted) if one.side == "before" else unprinted
        if other.side == "after":
            passes += (last,)
        return passes or (_UNPRINTED,)

    def _step(self, before: Pasted, after: Pasted, passes: tuple[str, ...]) -> PassSpan:
        one, other = before.listing, after.listing
        if one is other or (_code(one), before.frame) == (_code(other), after.frame):
            return PassSpan(before, before, passes)
        if other.is_cut_off and one.is_closed:
            return PassSpan(before, unknown("the log is cut off in this dump"), passes)
        outlined = called_from(after, self._outlined) if self._is_whole else ()
        if OUTLINER in passes and not outlined and _shows("OUTLINED_FUNCTION_", other):
            return PassSpan(before, unknown("the log does not show the outlined functions"), passes)
        return PassSpan(before, after, passes, _doubt(before, after, passes), outlined)

    def _steps(self, name: str) -> Iterator[PassSpan]:
        dumps = list(with_frames([self._pasted(name, each) for each in self.dumps[name]]))
        form = dumps[0]
        for one, other in pairwise([None, *dumps, None]):
            passes = None
            if one and other:
                passes = self._passes_between(one.listing, other.listing, form.listing)
            if other and not other.listing.lines:  # "omitted because no change"
                yield self._step(form, form, (pass_of(other.listing),))
                continue
            if other and passes is not None:
                yield self._step(form, other, passes)
            else:
                yield from self._one_side(one, "before", "after")
                yield from self._one_side(other, "after", "before")
            form = other or form

    def _one_side(self, dump: Pasted | None, side: str, lacking: str) -> Iterator[PassSpan]:
        """A pass that has only one side is a step that is `unknown`."""
        if dump and dump.listing.side == side and (name := pass_of(dump.listing)) in (*ORDER, ""):
            reason = f"the log does not show it {lacking} {name or 'the pass'}"
            yield PassSpan(dump, unknown(reason), tuple(filter(None, [name])))

    def steps(self, name: str) -> Iterator[PassSpan]:
        """The second run of a pass is told by what has run before it."""
        seen: set[str] = set()
        for step in self._steps(name):
            passes = tuple(llvm_passes.run_after(seen, each) for each in step.passes)
            seen.update(step.passes)
            yield step._replace(passes=passes)

    def _steps_of_pass(self, name: str, stage: str | None) -> list[PassSpan]:
        """Never none. `-print-changed=quiet` says nothing of a pass that changes nothing."""
        if steps := [each for each in self.steps(name) if stage in (None, *each.passes)]:
            return steps
        dumps = self.dumps[name]
        first = self._pasted(name, dumps[0])
        if self._is_whole and all(each.is_of_a_change for each in dumps):
            shown = [pass_of(each) for each in dumps if each.lines]
            stretches = (llvm_passes.between(*each) or () for each in pairwise(shown))
            if any(stage in each for each in stretches) or (self.follows_pipeline and not stage):
                return [PassSpan(first, first, tuple(filter(None, [stage])))]
        reason = f"the log does not show it on both sides of {stage or 'a pass'}"
        return [PassSpan(first, unknown(reason))]

    def histories(self, stage: str | None) -> Histories:
        """Outlined functions are judged with their callers, where the log shows them made."""
        histories = {
            name: self._steps_of_pass(name, stage) for name in self.dumps if not is_outlined(name)
        }
        followed = {
            each.name for steps in histories.values() for step in steps for each in step.outlined
        }
        rest = (name for name in self._outlined if name not in followed)
        return histories | {name: self._steps_of_pass(name, stage) for name in rest}

    def end_to_end(self, steps: list[PassSpan]) -> PassSpan | None:
        """If they are all that one compilation did to a function."""
        before, after = steps[0].before, steps[-1].after
        is_chain = all(isinstance(each.after, Pasted) for each in steps)
        restarts = any(map(ends_allocation, self.dumps[before.name][1:]))
        if not (self.follows_pipeline and is_chain and isinstance(after, Pasted)) or restarts:
            return None
        return PassSpan(before, after, outlined=called_from(after, self._outlined))

    def inputs_of_passes(self, name: str) -> Iterator[PassSpan]:
        """For passes to be run again: the steps whose "before" side the log really shows."""
        for step in self.steps(name):
            assert isinstance(step.before, Pasted)
            if isinstance(step.after, Pasted) or step.before.listing.side != "after":
                yield step

    def functions(self) -> dict[str, Unread]:
        """Each function as the if-converter was given it, or else as it is first shown."""
        functions: dict[str, Unread] = {}
        for name, dumps in self.dumps.items():
            given = (e.before for e in self.inputs_of_passes(name) if IF_CONVERTER in e.passes)
            functions[name] = next(given, self._pasted(name, dumps[0]))
        return functions
