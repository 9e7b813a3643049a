from argparse import Namespace

from emulator.listing import machine_code
from ifcvt.commands.common import functions_of
from ifcvt.reports.text import printable
from ifcvt.results import OK


def main(arguments: Namespace) -> int:
    for function in functions_of(arguments):
        lines = [f"{function.name}:"]
        for offset, code, text in machine_code(function):
            lines.append(
                text if text.startswith("bb.") else f"  {offset:6x}:  {code.hex(' '):12} {text}"
            )
        print(printable("\n".join(lines)))
    return OK
