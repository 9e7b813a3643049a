from argparse import Namespace
from contextlib import suppress

from backend.analysis.verifier import verify
from emulator.encoder import AssemblerMissingError
from emulator.judge import invalid_operands
from emulator.program import Program
from ifcvt.commands.common import functions_of
from ifcvt.executor import spare_the_collector
from ifcvt.pipelines import parts_with
from ifcvt.reports.text import printable
from ifcvt.results import FAILED, OK


def main(arguments: Namespace) -> int:
    spare_the_collector()
    rules = parts_with(arguments.fault).ssa_rules
    total = failed = 0
    for function in functions_of(arguments):
        faults = verify(function, rules)
        with suppress(AssemblerMissingError):
            faults += invalid_operands(Program(function))
        for fault in faults:
            place = f"{function.file}:{fault.line or function.line}"
            level = "warning" if fault.tolerated else fault.kind
            print(printable(f"{place}: {function.name}: {level}: {fault}"))
        total += 1
        failed += any(not fault.tolerated for fault in faults)
    print(f"{total:,} function{'s' * (total != 1)} verified, {failed:,} with faults")
    return FAILED if failed else OK
