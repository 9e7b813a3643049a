"""From the dumps in a log to each function's steps.

A banner names one pass, but more may have run between two dumps: those that the log was not asked
to print, and IT-block formation, which `-print-before-all` and `-print-after-all` never print.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from backend.errors import InputError
from backend.mir.dumps import Listing, split_listings
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.inputs import llvm_passes
from ifcvt.inputs.commands import target_of_log
from ifcvt.inputs.llvm_passes import BRANCH_FOLDER, IF_CONVERTER, ORDER, THUMB2_IT
from ifcvt.inputs.model import Step
from ifcvt.inputs.sources import Pasted, Source, Unread, require_arm

_DIFF = re.compile(r"^[> \t]*+[-+](bb\.\d|# Machine code|  \S.*\$\w)", re.MULTILINE)
_MIR_OUTPUT = re.compile(r"^---(?: \||\nname:).*\n(?:(?!\.\.\.$|# \*\*\*).*\n)*+", re.MULTILINE)
_PASSES_OF_A_WHOLE_LOG = 8  # nobody lists so many by hand
JUDGED = (BRANCH_FOLDER, IF_CONVERTER, THUMB2_IT)
_UNPRINTED = "a pass that the log does not name"


def _pass_of(listing: Listing) -> str:
    return llvm_passes.name_of(listing.pass_title, listing.pass_name)


def _why_no_code(text: str) -> str:
    if "\0" in text[:4096]:
        return "it is UTF-16 or binary"
    if "*** IR Dump" in text:
        return "the log holds no dump of machine code"
    return "it has no 'name:' or 'body:', and no block of a dump"


def dumps_in(text: str, file: str) -> dict[str, list[Listing]]:
    """Of each function, in order."""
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
        if [each.side for each in some] == ["after", "before"] and len({*map(_pass_of, some)}) == 1:
            some.reverse()  # as a reporter may show them
    return dumps


def _code(listing: Listing) -> object:
    return [line for _, line in listing.lines], listing.jump_tables, listing.constants


def _has_it_blocks(listing: Listing) -> bool:
    return any(re.search(r"\bt2IT\b", line) for _, line in listing.lines)


class Log:
    def __init__(self, text: str, file: str, options: Target) -> None:
        self.file = file
        self.target = require_arm(target_of_log(text).overridden_by(options), file)
        self.dumps = dumps_in(text, file)
        listings = [each for some in self.dumps.values() for each in some]
        names_many = len(set(map(_pass_of, listings))) >= _PASSES_OF_A_WHOLE_LOG
        shows_changes = any(each.is_of_a_change for each in listings)
        self._is_whole = (names_many or shows_changes) and " filtered out ***" not in text

    @property
    def is_single_sided(self) -> bool:
        return all(len(dumps) == 1 for dumps in self.dumps.values())

    def _passes_between(
        self, one: Listing, other: Listing, form: Listing
    ) -> tuple[str, ...] | None:
        """None if `other` is not a later form of `one`, as where a second compilation begins.

        `form` is `one`, or if that is left out as unchanged, the last dump before it.
        """
        first, last = _pass_of(one), _pass_of(other)
        if (one.side, other.side) == ("after", "before") and not self._is_whole:
            return None  # the log was asked for two passes, and not for what lies between them
        if not first or not last or (first, one.side, other.side) == (last, "before", "after"):
            return tuple(filter(None, {first or last}))
        unprinted = llvm_passes.between(first, last)
        if unprinted is None and (first == last or {first, last} <= set(ORDER)):
            return None
        if self._is_whole:
            unprinted = ()
        elif unprinted is None:
            unprinted = (_UNPRINTED,)
        if _has_it_blocks(other) and not _has_it_blocks(form) and THUMB2_IT not in (first, last):
            unprinted = tuple(dict.fromkeys((THUMB2_IT, *unprinted)))
        passes = (first,) * (one.side == "before") + unprinted + (last,) * (other.side == "after")
        return passes or (_UNPRINTED,)

    def _step(self, name: str, one: Listing, other: Listing, passes: tuple[str, ...]) -> Step:
        before, after = (Pasted(name, each, self.file, self.target) for each in (one, other))
        unjudged = tuple(each for each in passes if each not in JUDGED)
        if one is other or _code(one) == _code(other):
            return Step(before, before, passes)
        if other.is_cut_off and one.is_closed:
            return Step(before, unknown("the log is cut off in this dump"), passes)
        return Step(before, after, passes, "a dump lacks the frame" * bool(unjudged))

    def _one_side(self, name: str, listing: Listing, lacking: str) -> Step:
        reason = f"the log does not show it {lacking} {_pass_of(listing) or 'the pass'}"
        before = Pasted(name, listing, self.file, self.target)
        return Step(before, unknown(reason), tuple(filter(None, [_pass_of(listing)])))

    def steps(self, name: str) -> Iterator[Step]:
        """A pass that we would judge, but that has only one side, is a step that is `unknown`."""
        dumps = self.dumps[name]
        form = dumps[0]
        for one, other in pairwise([None, *dumps, None]):
            passes = self._passes_between(one, other, form) if one and other else None
            if other and not other.lines:  # "omitted because no change"
                yield self._step(name, form, form, (_pass_of(other),))
                continue
            if other and passes is not None:
                yield self._step(name, form, other, passes)
            else:
                if one and one.side == "before" and _pass_of(one) in (*JUDGED, ""):
                    yield self._one_side(name, one, "after")
                if other and other.side == "after" and _pass_of(other) in (*JUDGED, ""):
                    yield self._one_side(name, other, "before")
            form = other or form

    def steps_of_pass(self, name: str, stage: str | None) -> list[Step]:
        """Never none. `-print-changed=quiet` says nothing of a pass that changes nothing."""
        if steps := [each for each in self.steps(name) if stage in (None, *each.passes)]:
            return steps
        dumps = self.dumps[name]
        if stage and self._is_whole and all(each.is_of_a_change for each in dumps):
            for one, other in pairwise(each for each in dumps if each.lines):
                if stage in (llvm_passes.between(_pass_of(one), _pass_of(other)) or ()):
                    return [self._step(name, one, one, (stage,))]
        reason = f"the log does not show it on both sides of {stage or 'a pass'}"
        return [Step(Pasted(name, dumps[0], self.file, self.target), unknown(reason))]

    def inputs_of_passes(self, name: str) -> Iterator[Step]:
        """For passes to be run again: the steps whose "before" side the log really shows."""
        for step in self.steps(name):
            assert isinstance(step.before, Pasted)
            if isinstance(step.after, Pasted) or step.before.listing.side != "after":
                yield step

    def source(self) -> Source:
        """Each function as the if-converter was given it, or else as it is first shown."""
        functions: dict[str, Unread] = {}
        for name, dumps in self.dumps.items():
            given = (e.before for e in self.inputs_of_passes(name) if IF_CONVERTER in e.passes)
            functions[name] = next(given, Pasted(name, dumps[0], self.file, self.target))
        return Source(self.file, "", functions)
