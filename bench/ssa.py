"""The verifier and the SSA passes on the corpus, in SSA form and after register allocation."""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import ifcvt
from backend.verify.verifier import verify
from bench import conversions, corpus

PASSES = ("unify-exits", "split-critical-edges", "remove-dead-blocks")


def _through_the_passes(path):
    counts = Counter()
    for before in ifcvt.load(path).functions:
        counts["invalid"] += any(not fault.tolerated for fault in verify(before))
        counts[str(ifcvt.check(before, ifcvt.convert(before, passes=PASSES).function).verdict)] += 1
    accepted, rejected = conversions.acceptance(path, ["auto"], PASSES)
    return counts + Counter({"accepted": accepted, "rejected": len(rejected)})


def _in_ssa_form(path):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "ssa.mir")
        ir = corpus.counterpart(path, "ir")
        subprocess.run(["llc-22", "-O2", "-stop-after=finalize-isel", ir, "-o", output], check=True)
        return _through_the_passes(output)


def measure(corpus_folder, pool):
    for title, work in (("in SSA form", _in_ssa_form), ("allocated", _through_the_passes)):
        counts = sum(pool.map(work, corpus.files(corpus_folder, "before")), Counter())
        invalid, accepted, rejected = (
            counts.pop(each, 0) for each in ("invalid", "accepted", "rejected")
        )
        yield f"{title}: our verifier", f"rejects {invalid} of {counts.total():,} functions"
        yield (
            f"{title}: the three passes",
            ", ".join(f"{n:,} {name}" for name, n in counts.most_common()),
        )
        yield (
            f"{title}: llc's verifier",
            f"accepts {accepted:,} inputs, rejects {rejected} of our outputs",
        )
