from argparse import Namespace
from functools import partial

from backend.binary.provenance import provenance_of, require_understood
from backend.verify.ssa_rules import SsaRules
from backend.verify.verifier import verify
from ifcvt.cli.commands.common import functions_of
from ifcvt.compilers.pipelines import parts_with
from ifcvt.driver.results import FAILED, OK
from ifcvt.driver.tasks import map_functions
from ifcvt.inputs.names import counted
from ifcvt.inputs.unread import Unread, read_input
from ifcvt.reports.text import printable


def _verified(rules: type[SsaRules], unread: Unread) -> tuple[list[str], bool]:
    """The messages, and whether any is more than a warning."""
    function = read_input(unread)
    if provenance := provenance_of(function):
        from emulator.one_listing import faults_of_listing

        faults = faults_of_listing(function)
        if all(each.tolerated for each in faults):
            require_understood(function)
    else:
        faults = verify(function, rules)
    messages = [
        f"{function.file}:{fault.line or function.line}: {function.name}: "
        f"{'warning' if fault.tolerated else fault.kind}: {fault.message if provenance else fault}"
        for fault in faults
    ]
    return messages, any(not fault.tolerated for fault in faults)


def main(arguments: Namespace) -> int:
    work = partial(_verified, parts_with(arguments.fault).ssa_rules)
    total = failed = 0
    with map_functions(work, functions_of(arguments, arguments.input), arguments.jobs) as answers:
        for messages, has_faults in answers:
            for message in messages:
                print(printable(message))
            total += 1
            failed += has_faults
    print(f"{counted(total, 'function')} verified, {failed:,} with faults")
    return FAILED if failed else OK
