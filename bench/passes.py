"""How many of the functions that each pass changes are proved, pass by pass.

python -m bench.passes FILE.ll ...
"""

import argparse
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from backend.mir.target import Target
from emulator.verdict import Verdict
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.histories import PassTimeline, of_passes
from ifcvt.compilers.llc import Llc
from ifcvt.compilers.releases import find
from ifcvt.driver.options import Options
from ifcvt.driver.steps import result_of_step
from ifcvt.inputs.collector import spare_the_collector

_COLUMNS = (Verdict.PROVED, Verdict.TESTED, Verdict.UNKNOWN, Verdict.MISCOMPILED)


def _verdicts(path):
    """For each change: the pass, the verdict, the time, and what to say of it."""
    compilation = Compilation.of_ir(Llc(find("22")), path.read_text(), str(path), Target())
    ends = {name: steps[0] for name, steps in of_passes(compilation, None, at_once=False).items()}
    rows = []
    timeline = PassTimeline(compilation, ends)
    for name in ends:
        steps = (timeline.step(name, at, at + 1) for at in range(len(timeline.stages)))
        for step in (each for each in steps if each.before.text != each.after.text):
            began = time.process_time()
            judgement = result_of_step(step, Options()).judgement
            if judgement.verdict is not Verdict.UNCHANGED:
                remark = f"{path}: {name}: {judgement.reason}"
                rows.append(
                    (step.passes[-1], judgement.verdict, time.process_time() - began, remark)
                )
    return rows


def main():
    parser = argparse.ArgumentParser("python -m bench.passes", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("-j", "--jobs", type=int)
    arguments = parser.parse_args()
    counts = defaultdict(Counter)
    with ProcessPoolExecutor(arguments.jobs, initializer=spare_the_collector) as pool:
        for rows in pool.map(_verdicts, arguments.files):
            for name, verdict, seconds, remark in rows:
                counts[name][verdict] += 1
                if verdict is not Verdict.PROVED:
                    print(f"{name}: {verdict} after {seconds:.1f} s: {remark}", flush=True)
    counts["in all"] = sum(counts.values(), Counter())
    print(f"\n{'pass':28}" + "".join(f"{each:>12}" for each in ("changed", *_COLUMNS, "share")))
    for name, row in counts.items():
        cells = "".join(f"{each:12,}" for each in (row.total(), *map(row.__getitem__, _COLUMNS)))
        print(f"{name:28}{cells}{row[Verdict.PROVED] / row.total():12.1%}")


if __name__ == "__main__":
    main()
