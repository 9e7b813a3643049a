"""The share of GCC's functions that are proved from their RTL to a linked image, and the cost."""

import json
import re
import subprocess
from collections import Counter
from itertools import product

from bench.machine_code.libraries import CORES, GCC, run, source_of
from bench.timing import IFCVT, usage_of

_LINKING = ("-nostartfiles", "-specs=nosys.specs", "-Wl,-e,0")


def _built(folder, sources, flags):
    """The arguments that check the build, and the seconds that it took."""
    folder.mkdir(exist_ok=True)
    objects = [str(folder / f"{each.stem}.o") for each in sources]
    entries = [
        {
            "directory": str(folder),
            "file": str(source),
            "arguments": [GCC, *flags, "-w", "-ffunction-sections", "-c", str(source), "-o", made],
        }
        for source, made in zip(sources, objects, strict=True)
    ]
    seconds = sum(usage_of(each["arguments"]).seconds for each in entries)
    database, image = folder / "compile_commands.json", folder / "image.elf"
    database.write_text(json.dumps(entries))
    linking = [GCC, *flags, *_LINKING, *objects, "-lm", "-o", image]
    errors = subprocess.run(linking, capture_output=True, text=True).stderr
    missing = set(re.findall(r"undefined reference to .(\w+)", errors))
    (folder / "stubs.c").write_text("".join(f"void {each}(void) {{}}\n" for each in missing))
    run(*linking, "-w", folder / "stubs.c")
    return [database, "--image", image], seconds


def measure(work, libraries):
    sources = [source_of(work, each) for each in libraries]
    for core, level in product(CORES, ("-Os", "-O2")):
        arguments, seconds = _built(work / f"gcc-{core}{level}", sources, [*CORES[core], level])
        used = usage_of([*IFCVT, "check", *arguments, "--json", "-j1", "--no-cache"])
        results = [e for e in map(json.loads, used.output.splitlines()) if e.get("function")]
        verdicts = Counter(each["verdict"] for each in results)
        for each in results:
            if each["verdict"] not in ("proved", "unchanged"):
                yield f"  {each['function']}", "{verdict}: {reason}".format(**each)
        share = f"{verdicts['proved'] + verdicts['unchanged']:,} of {len(results):,} are proved"
        cost = f"{used.seconds / seconds:.1f} times {seconds:.1f} s, {used.megabytes:.0f} MB"
        yield f"GCC, {core}, {level}", f"{share}; {cost}"
