"""GCC's conditional execution on the corpus's sources."""

import json
import subprocess
from collections import Counter

from bench.machine_code.libraries import GCC, GCC_FLAGS, source_of
from bench.timing import IFCVT


def measure(work, libraries):
    for target, flags in GCC_FLAGS.items():
        verdicts = Counter()
        for library in libraries:
            command = [*IFCVT, "check", source_of(work, library), "--gcc", GCC, "--json", "-j1"]
            printed = subprocess.run([*command, "--", "-w", *flags], capture_output=True).stdout
            for result in map(json.loads, printed.splitlines()):
                verdicts[result["verdict"]] += 1
                if result["verdict"] not in ("proved", "unchanged"):
                    yield (
                        f"  {library}: {result['function']}",
                        "{verdict}: {reason}".format(**result),
                    )
        changed = verdicts.total() - verdicts["unchanged"]
        share = f"{verdicts['proved']:,} of {changed:,} changed are proved"
        yield f"GCC, {target}", f"{share}; {dict(verdicts)}"
