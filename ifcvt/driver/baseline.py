"""A file of accepted findings, under which only new ones fail.

A finding is told by its file's name without the folder, its function, its verdict and its
fingerprint. So it survives a moved checkout. Each entry accepts one finding only.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from backend.errors import InputError
from ifcvt.driver.results import Entry, Result
from ifcvt.inputs.files import read_text
from ifcvt.inputs.model import LeftOut

FORMAT = 1
_FORMAT_KEY = "ifcvt-baseline"
_REMEDY = "write one with --update-baseline"


def fingerprint_of(evidence: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(evidence)).encode()).hexdigest()[:32]


def without_paths(reason: str) -> str:
    return re.sub(r"\S*/|(?<=:)\d+\b|(?<=line )\d+", "", reason)


def _key(entry: Entry) -> tuple[object, ...]:
    name = os.path.basename(entry.file)
    return name, entry.function, entry.verdict, entry.kind, entry.fingerprint


def _entry(stored: Any, number: int, path: str) -> Entry:
    needed = ("file", "verdict", "fingerprint")
    known = {name: stored.get(name) for name in Entry._fields} if isinstance(stored, dict) else {}
    are_texts = all(isinstance(each, str | None) for each in known.values())
    if not are_texts or not all(map(known.get, needed)):
        raise InputError(f"finding {number} needs a {', '.join(needed)}, and all as text", path)
    return Entry(**{name: each for name, each in known.items() if each is not None})


def _entries_in(path: str) -> list[Entry]:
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
        self._unmatched: defaultdict[object, list[Entry]] = defaultdict(list)
        for entry in () if is_new else _entries_in(path):
            self._unmatched[_key(entry)].append(entry)
        self._accepted: list[Entry] = []
        self._saw_all = True

    def _entry_for(self, part: Result | LeftOut) -> Entry:
        file = os.path.relpath(part.file or ".", os.path.dirname(os.path.abspath(self.path)))
        if isinstance(part, LeftOut):
            fingerprint = fingerprint_of([without_paths(part.reason)])
            return Entry(file, part.why, fingerprint, part.function, reason=part.reason)
        verdict, kind, reason = part.judgement.verdict, part.judgement.kind, part.judgement.reason
        return Entry(file, verdict, part.fingerprint, part.function, kind, reason)

    def applied_to(self, part: Result | LeftOut) -> Result | LeftOut:
        if not part.can_be_accepted:
            self._saw_all = False
            return part
        entry = self._entry_for(part)
        if alike := self._unmatched[_key(entry)]:
            alike.remove(old := min(alike, key=lambda each: each.file != entry.file))
            entry = entry._replace(note=old.note)
        elif not self._is_updated:
            return part
        self._accepted.append(entry)
        return replace(part, is_accepted=True, acceptance_note=entry.note)

    def _left_over(self) -> list[Entry]:
        return [each for alike in self._unmatched.values() for each in alike]

    def stale(self, function: str | None, files: list[str] | None) -> list[Entry]:
        """The entries whose finding would have been seen, had it still been there.

        The check was only of that `function`, and of those `files`, unless they are None.
        """
        names = {os.path.basename(each) for each in files or ()}
        return [
            each
            for each in self._left_over()
            if self._saw_all
            and function in (None, each.function)
            and (files is None or os.path.basename(each.file) in names)
        ]

    def text_without(self, stale: list[Entry]) -> str:
        gone = set(stale)
        entries = [*self._accepted, *(each for each in self._left_over() if each not in gone)]
        entries.sort(key=lambda each: (each.file, each.function or "", each.fingerprint))
        stored = {_FORMAT_KEY: FORMAT, "findings": [each.as_json() for each in entries]}
        return json.dumps(stored, indent=2) + "\n"
