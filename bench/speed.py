"""Each command on the corpus, as a ratio to compiling the corpus in the same run."""

import sys
import tempfile
from pathlib import Path

from bench import corpus
from bench.timing import IFCVT, costs_of, ratio

_BY_THE_API = """
import ifcvt, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    functions = ifcvt.load(path).functions
    if sys.argv[2:]:
        others = ifcvt.load(pathlib.Path(sys.argv[2], path.name)).functions
        assert all(ifcvt.check(*pair).passed for pair in zip(functions, others))
    else:
        for each in functions:
            ifcvt.to_mir(ifcvt.convert(each).function)
"""
_COMPILE = "llc -O2"


def side_by_side(corpus_folder, folder):
    """All targets under one folder for each side, so that one command takes them."""
    sides = [folder / side for side in ("ir", "before", "after")]
    for side in sides:
        side.mkdir()
        for path in corpus.files(corpus_folder, side.name):
            (side / f"{corpus.target_name(path)}-{path.name}").symlink_to(path.resolve())
    return sides


def _one_job(*words):
    return [[*IFCVT, *words, "--jobs", 1]]


def measure(corpus_folder, _pool):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ir, before, after = side_by_side(corpus_folder, folder)
        compiling = {_COMPILE: [["llc-22", "-O2", each, "-o", "-"] for each in ir.iterdir()]}
        jobs = {
            "check of LLVM's pairs": _one_job("check", before, after),
            "convert": _one_job("convert", before, "-o", folder / "converted"),
            "check of our own conversions": _one_job("check", before),
            "API: load and check LLVM's pairs": [
                [sys.executable, "-c", _BY_THE_API, before, after]
            ],
            "API: load, convert and write": [[sys.executable, "-c", _BY_THE_API, before]],
            **{each: _one_job(each, before) for each in ("verify", "analyze", "asm", "test")},
            "llc": [
                [*IFCVT, "llc", "-run-pass=if-converter", e, "-o", "-"] for e in before.iterdir()
            ],
            "check --html": _one_job("check", before, after, "--html", folder / "page.html"),
            "check --llc 22, from MIR": _one_job("check", before, "--llc", 22),
            "check --llc 22 of one pass, from IR": _one_job(
                "check", ir, "--llc", 22, "--stage=if-converter"
            ),
        }
        costs = costs_of(compiling | jobs, rounds=1)
    for title in jobs:
        yield f"{title} / {_COMPILE}", ratio(costs[title], costs[_COMPILE])
    title = max(jobs, key=lambda title: costs[title].megabytes)
    yield f"most memory in a process: {title}", f"{costs[title].megabytes:.0f} MB"
