from argparse import Namespace

from backend.binary.provenance import in_its_own_labels, require_understood
from emulator.encode.listing import machine_code
from ifcvt.cli.commands.common import functions_of
from ifcvt.driver.results import OK
from ifcvt.driver.tasks import map_functions
from ifcvt.inputs.machine_code import Lifted
from ifcvt.inputs.unread import Unread, read_input
from ifcvt.reports.text import printable


def _listing(unread: Unread) -> str:
    function = require_understood(read_input(unread))
    own = unread.own_code(function) if isinstance(unread, Lifted) else []
    lines = [
        text if text.startswith("bb.") else f"  {offset:6x}:  {code.hex(' '):12} {text}"
        for offset, code, text in own or machine_code(function)
    ]
    labelled = (in_its_own_labels(function, each) for each in lines)
    shown = (each for each in labelled if each != f"{unread.name}:" and each[:5] != "line ")
    return "\n".join(map(printable, [f"{unread.name}:", *shown]))


def main(arguments: Namespace) -> int:
    with map_functions(
        _listing, functions_of(arguments, arguments.input), arguments.jobs
    ) as listings:
        for listing in listings:
            print(listing)
    return OK
