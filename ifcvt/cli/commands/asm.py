from argparse import Namespace

from emulator.encode.listing import machine_code
from ifcvt.cli.commands.common import functions_of
from ifcvt.inputs.sources import Unread, read_input
from ifcvt.jobs.results import OK
from ifcvt.jobs.tasks import map_functions
from ifcvt.reports.text import printable


def _listing(unread: Unread) -> str:
    lines = [
        text if text.startswith("bb.") else f"  {offset:6x}:  {code.hex(' '):12} {text}"
        for offset, code, text in machine_code(read_input(unread))
    ]
    return printable("\n".join([f"{unread.name}:", *lines]))


def main(arguments: Namespace) -> int:
    with map_functions(
        _listing, functions_of(arguments, arguments.input), arguments.jobs
    ) as listings:
        for listing in listings:
            print(listing)
    return OK
