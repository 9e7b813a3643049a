"""Each source against GCC's -O2 code for Cortex-M4. GCC is taken to be right, so no alarm is.

$CPPFLAGS go to both compilers. Of a file with many functions, a sample is judged.
"""

import os
from collections import Counter
from random import Random

from bench.machine_code.libraries import GCC, GCC_FLAGS, made, source_of
from ifcvt.driver.options import Options
from ifcvt.driver.steps import judged
from ifcvt.driver.subjects import subjects_of

_MOST_FUNCTIONS = 120


def measure(work, libraries):
    flags, totals = os.environ.get("CPPFLAGS", "").split(), Counter()
    for library in libraries:
        source = source_of(work, library)
        code = made(work / f"{source.stem}.o", GCC, *GCC_FLAGS["m4"], *flags, "-c", source)
        options = Options(flags=flags)
        subjects = subjects_of(options.given(str(source), str(code))[0], options)
        counts = Counter()
        for subject in Random(0).sample(subjects, min(len(subjects), _MOST_FUNCTIONS)):
            judgement = judged(subject.steps[0], options)[2]
            counts.update(
                judged=1,
                compared=min(judgement.coverage.runs, 1),
                alarms=1 if judgement.kind else 0,
            )
            if judgement.kind:
                yield f"alarm in {subject.function}", judgement.reason
        totals += counts
        yield f"{source.name}, of {len(subjects)} functions", dict(counts)
    yield "in all", dict(totals)
