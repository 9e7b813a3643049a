import argparse
import os
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from bench.random_hints import with_random_hints
from bench.soundness.campaign import Campaign
from bench.soundness.from_ir import FORM, IrCampaign
from bench.soundness.judging import Outcome
from bench.soundness.model import Form
from ifcvt.inputs.collector import spare_the_collector

_BATCH = 60  # functions
_MOST_SAVED = 3  # with one outcome, form and first edit

parser = argparse.ArgumentParser(
    "python -m bench.soundness",
    description="Exits with 1 on a false pass, a false alarm or an error, and saves the pair.",
)
parser.add_argument("--seconds", type=float, default=60, help="of processor time")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--form", type=Form, choices=list(Form), action="append", help="only these")
parser.add_argument("--from-ir", action="store_true", help="of instruction selection instead")
parser.add_argument("--out", type=Path, default=Path("soundness-faults"), help="where to save")
parser.add_argument("--random-hints", action="store_true", help="in place of the heuristics")
arguments = parser.parse_args()
spare_the_collector()

counts, faults = Counter(), Counter()
hints = with_random_hints(arguments.seed) if arguments.random_hints else nullcontext()
with tempfile.TemporaryDirectory() as folder, hints:
    forms = (FORM,) if arguments.from_ir else arguments.form or tuple(Form)
    campaign = IrCampaign(Path(folder)) if arguments.from_ir else Campaign(Path(folder), forms)
    for case in (e for n in count() for e in campaign.batch(f"{arguments.seed}-{n}", _BATCH)):
        counts[case.outcome, case.form] += 1
        if case.outcome.is_fault:
            faults[kind := (case.outcome, case.form, case.edits[0])] += 1
            if faults[kind] <= _MOST_SAVED:
                print(f"{case}\n  {case.save(arguments.out)}", flush=True)
        if sum(os.times()[:4]) > arguments.seconds:
            break

print(f"\n{campaign.functions:,} functions, {campaign.undecided} of them with no answer from qemu")
for outcome in Outcome:
    by_form = ", ".join(f"{counts[outcome, e]:,} {e}" for e in forms if counts[outcome, e])
    total = sum(counts[outcome, each] for each in forms)
    print(f"{total:7,} {outcome}" + (f": {by_form}" if total else ""))
sys.exit(bool(faults))
