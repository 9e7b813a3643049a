"""A file of accepted findings, under which only new ones fail.

A finding is told by its file's name without the folder, its function, its verdict and its
fingerprint. So it survives a moved checkout. Each entry accepts one finding only.
An image's foreign code is one finding, and its entry has the digests of each piece.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from backend.errors import InputError
from emulator.link.ledger import ForeignPiece, is_nameless
from ifcvt.driver.results import BaselineEntry, Result
from ifcvt.inputs.files import read_text
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.names import some_of

FORMAT = 1
_FORMAT_KEY = "ifcvt-baseline"
_FOREIGN = "no entry accounts for these bytes of the image"
_REMEDY = "write one with --update-baseline"


def fingerprint_of(evidence: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(evidence)).encode()).hexdigest()[:32]


def without_paths(reason: str) -> str:
    return re.sub(r"\S*/|(?<=:)\d+\b|(?<=line )\d+", "", reason)


def _same_name(file: str, other: str | None) -> bool:
    return other is not None and os.path.basename(file) == os.path.basename(other)


def _key(entry: BaselineEntry) -> tuple[object, ...]:
    name = os.path.basename(entry.file)
    return name, entry.function, entry.verdict, entry.kind, entry.fingerprint


def _entry(stored: Any, number: int, path: str) -> BaselineEntry:
    needed = ("file", "verdict", "fingerprint")
    known = (
        {name: stored.get(name) for name in BaselineEntry._fields}
        if isinstance(stored, dict)
        else {}
    )
    pieces = known.pop("pieces", None) or {}
    texts = [*known.values(), *(pieces.values() if isinstance(pieces, dict) else [pieces])]
    are_texts = isinstance(pieces, dict) and all(isinstance(each, str | None) for each in texts)
    if not are_texts or not all(map(known.get, needed)):
        raise InputError(f"finding {number} needs a {', '.join(needed)}, and all as text", path)
    entry = BaselineEntry(**{name: each for name, each in known.items() if each is not None})
    return entry._replace(pieces=tuple((name, each or "") for name, each in pieces.items()))


def _changes(pieces: Sequence[ForeignPiece], entry: BaselineEntry) -> str:
    """How the foreign code is not what the entry accepts. Functions and variables may have gone.

    Nameless bytes would also seem to have gone if they were overwritten with zeros.
    """
    accepted = {name: set(digests.split()) for name, digests in entry.pieces}
    new = [each.name for each in pieces if each.digests and each.name not in accepted]
    changed = [
        each.name
        for each in pieces
        if each.digests and each.name in accepted and accepted[each.name].isdisjoint(each.digests)
    ]
    gone = sorted(accepted.keys() - {each.name for each in pieces})
    kinds = {"changed": changed, "new": new, "gone": gone if all(map(is_nameless, gone)) else []}
    return "; ".join(f"{kind}: {some_of(names)}" for kind, names in kinds.items() if names)


def _entries_in(path: str) -> list[BaselineEntry]:
    try:
        stored = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"not a baseline, nor JSON: {error.msg}", path, error.lineno) from None
    except (RecursionError, ValueError):
        stored = None
    if not isinstance(stored, dict) or _FORMAT_KEY not in stored:
        raise InputError(f"not a baseline: it lacks the key {_FORMAT_KEY}", path)
    if stored[_FORMAT_KEY] != FORMAT:
        cause = f"its format is {stored[_FORMAT_KEY]}, and this ifcvt reads only {FORMAT}"
        raise InputError(cause, path)
    if not isinstance(findings := stored.get("findings"), list):
        raise InputError("its findings must be a list", path)
    return [_entry(each, number, path) for number, each in enumerate(findings, 1)]


class Baseline:
    def __init__(self, path: str, *, is_updated: bool) -> None:
        """While it is updated, it accepts all that a baseline can."""
        self.path, self._is_updated = path, is_updated
        is_new = not os.path.exists(path) or (os.path.isfile(path) and not os.path.getsize(path))
        if is_new and not is_updated:
            raise InputError(f"there is no baseline here: {_REMEDY}", path)
        self._unmatched: defaultdict[object, list[BaselineEntry]] = defaultdict(list)
        for entry in () if is_new else _entries_in(path):
            self._unmatched[_key(entry)].append(entry)
        self._accepted: list[BaselineEntry] = []
        self._kept: set[BaselineEntry] = set()  # which are outdated, and yet not stale
        self._saw_all = True

    def _entry_for(self, part: Result | LeftOut) -> BaselineEntry:
        file = os.path.relpath(part.file or ".", os.path.dirname(os.path.abspath(self.path)))
        if isinstance(part, LeftOut) and part.why is Omission.FOREIGN:
            pieces = sorted((e.name, " ".join(e.digests)) for e in part.pieces if e.digests)
            fingerprint = fingerprint_of(text for each in pieces for text in each)
            return BaselineEntry(file, part.why, fingerprint, reason=_FOREIGN, pieces=tuple(pieces))
        if isinstance(part, LeftOut):
            fingerprint = fingerprint_of([without_paths(part.reason)])
            return BaselineEntry(file, part.why, fingerprint, part.function, reason=part.reason)
        verdict, kind, reason = part.judgement.verdict, part.judgement.kind, part.judgement.reason
        return BaselineEntry(file, verdict, part.fingerprint, part.function, kind, reason)

    def applied_to(self, part: Result | LeftOut) -> Result | LeftOut:
        if not part.can_be_accepted:
            self._saw_all = False
            return part
        entry = self._entry_for(part)
        if isinstance(part, LeftOut) and part.why is Omission.FOREIGN:
            return self._applied_to_foreign(part, entry)
        if alike := self._unmatched[_key(entry)]:
            alike.remove(old := min(alike, key=lambda each: each.file != entry.file))
            entry = entry._replace(note=old.note)
        elif not self._is_updated:
            return part
        self._accepted.append(entry)
        return replace(part, is_accepted=True, acceptance_note=entry.note)

    def _applied_to_foreign(self, part: LeftOut, entry: BaselineEntry) -> LeftOut:
        """Any image's entry will do, since the name of an image often holds its version."""
        known = [each for each in self._left_over() if each.verdict == Omission.FOREIGN]
        known.sort(key=lambda each: not _same_name(each.file, entry.file))
        own = known[0] if known and _same_name(known[0].file, entry.file) else None
        old = next((each for each in known if not _changes(part.pieces, each)), None)
        # Bytes that are left over from a difference must not get into the baseline.
        if self._is_updated and self._saw_all:
            note = next((each.note for each in (own, old) if each), "")
            old, entry = own, entry._replace(note=note)
        elif old:
            entry = old
        elif known:
            reason = f"it is not as the baseline has it ({_changes(part.pieces, known[0])})"
            self._kept.add(known[0])
            return replace(part, reason=f"{reason}: {part.reason}")
        else:
            return part
        if old:
            self._unmatched[_key(old)].remove(old)
        self._accepted.append(entry)
        return replace(part, is_accepted=True, acceptance_note=entry.note)

    def _left_over(self) -> list[BaselineEntry]:
        return [each for alike in self._unmatched.values() for each in alike]

    def stale(
        self, function: str | None, files: list[str] | None, image: str | None
    ) -> list[BaselineEntry]:
        """The entries whose finding would have been seen, had it still been there.

        The check was only of that `function`, and of those `files`, unless they are None.
        `image` is the one that was wholly accounted for, if any.
        """
        names = {os.path.basename(each) for each in files or ()}
        return [
            each
            for each in self._left_over()
            if self._saw_all
            and each not in self._kept
            and (each.verdict != Omission.ABSENT or image)
            and (each.verdict != Omission.FOREIGN or _same_name(each.file, image))
            and function in (None, each.function)
            and (files is None or os.path.basename(each.file) in names)
        ]

    def text_without(self, stale: list[BaselineEntry]) -> str:
        gone = set(stale)
        entries = [*self._accepted, *(each for each in self._left_over() if each not in gone)]
        entries.sort(key=lambda each: (each.file, each.function or "", each.fingerprint))
        stored = {_FORMAT_KEY: FORMAT, "findings": [each.as_json() for each in entries]}
        return json.dumps(stored, indent=2) + "\n"
