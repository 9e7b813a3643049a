"""The figures for machine code: `python -m bench.machine_code WORK [PART ...]`."""

import argparse
import importlib
from pathlib import Path

from bench.machine_code.libraries import LIBRARIES
from ifcvt.inputs.collector import spare_the_collector

PARTS = ("reading", "gcc", "gcc_mutants", "converting", "mutants", "speed", "against_source")

parser = argparse.ArgumentParser("python -m bench.machine_code", description=__doc__)
parser.add_argument("work", type=Path, help="a folder for what is compiled, which is kept")
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
parser.add_argument("--libraries", nargs="+", default=LIBRARIES, metavar="NAME")
arguments = parser.parse_args()
if not set(arguments.parts) <= set(PARTS):
    parser.error(f"choose from {', '.join(PARTS)}")
arguments.work.mkdir(parents=True, exist_ok=True)
spare_the_collector()
for part in arguments.parts or PARTS:
    measure = importlib.import_module(f"bench.machine_code.{part}").measure
    for title, figure in measure(arguments.work.resolve(), arguments.libraries):
        print(f"{title:58} {figure}", flush=True)
