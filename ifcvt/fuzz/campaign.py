"""A campaign's record in its folder, from which it can go on after any interruption.

Batches are recorded in order, so one number says which are done. A finding's folder is written
before the record that counts it: a batch that is run again then finds its folder already there.
"""

import fcntl
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from pathlib import Path

from backend.errors import InputError
from ifcvt.fuzz.causes import Cause
from ifcvt.fuzz.known import case_like
from ifcvt.fuzz.recipe import BatchOutcome, Finding, Known
from ifcvt.inputs.files import read_text, write_folder, write_text
from ifcvt.inputs.llvm_passes import IF_CONVERTER

FORMAT = 1
RECORD = "campaign.json"


@dataclass
class KnownFinding:
    folder: str
    cause: Cause
    count: int = 1


@dataclass
class Tally:
    """Of one way of fuzzing: a seed, a compiler and its settings."""

    batches: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    shapes: Counter[str] = field(default_factory=Counter)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Two campaigns in one folder would overwrite each other's record."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            cause = "another campaign is running in it: choose another folder with --out"
            raise InputError(cause, str(folder)) from None
        yield
    finally:
        os.close(descriptor)


class Campaign:
    def __init__(self, folder: Path, subject: str, way: str, gallery: dict[Cause, str]) -> None:
        """Findings are grouped for each `subject`, which is what is under test."""
        self.folder, self.way, self.gallery = folder, f"{subject}; {way}", gallery
        self.ways: dict[str, Tally] = {}
        self.subjects: dict[str, list[KnownFinding]] = {}
        if (folder / RECORD).exists():
            self._load(str(folder / RECORD))
        self.tally = self.ways.setdefault(self.way, Tally())
        self.entries = self.subjects.setdefault(subject, [])

    def _load(self, path: str) -> None:
        try:
            record = json.loads(read_text(path))
            if record["format"] != FORMAT:
                raise InputError(
                    f"its format is {record['format']}, and this release reads {FORMAT}", path
                )
            for way, each in record["ways"].items():
                self.ways[way] = Tally(
                    int(each["batches"]), Counter(each["counts"]), Counter(each["shapes"])
                )
            for subject, entries in record["findings"].items():
                self.subjects[subject] = [
                    KnownFinding(
                        each["folder"],
                        Cause.of_json(each),
                        each["count"],
                    )
                    for each in entries
                ]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError("this is not the record of a campaign", path) from None

    def save(self) -> None:
        record = {
            "format": FORMAT,
            "ways": {way: vars(tally) for way, tally in self.ways.items()},
            "findings": {
                subject: [
                    {"folder": each.folder, "count": each.count, **asdict(each.cause)}
                    for each in entries
                ]
                for subject, entries in self.subjects.items()
            },
        }
        write_text(self.folder / RECORD, json.dumps(record, indent=1) + "\n")

    @property
    def known(self) -> Known:
        """The gallery's causes have a count of 0 until this campaign meets them."""
        own = tuple((each.cause, each.count) for each in self.entries)
        return (*own, *((cause, 0) for cause in self.gallery))

    def _store(self, cause: Cause, files: dict[str, str]) -> str:
        stage = cause.stage if cause.stage != IF_CONVERTER else ""
        words = [cause.kind, stage, *cause.shapes[:2], *cause.traits[:2]]
        if case := case_like(cause, self.gallery):
            words = ["known", case]
        stem = re.sub(r"\W+", "-", " ".join(words)).lower()
        for name in chain([stem], (f"{stem}-{number}" for number in count(2))):
            reproducer = self.folder / name / "case.yaml"
            if not reproducer.parent.exists():
                write_folder(reproducer.parent, files)
                break
            if reproducer.is_file() and read_text(str(reproducer)) == files["case.yaml"]:
                break
        return name

    def _count(self, finding: Finding) -> KnownFinding | None:
        case = case_like(finding.cause, self.gallery)
        alike = (
            each
            for each in self.entries
            if each.cause.covers(finding.cause) or (case and each.folder == f"known-{case}")
        )
        if known := next(alike, None):
            known.count += 1
        elif finding.files:
            self.entries.append(
                KnownFinding(self._store(finding.cause, finding.files), finding.cause)
            )
            return self.entries[-1]
        return None

    def record(self, report: BatchOutcome) -> KnownFinding | None:
        """Count the next batch. Returns its finding, if that is new."""
        new = self._count(report.finding) if report.finding else None
        done = self.tally
        self.tally = self.ways[self.way] = Tally(
            done.batches + 1, done.counts + report.counts, done.shapes + report.shapes
        )
        self.save()
        return new
