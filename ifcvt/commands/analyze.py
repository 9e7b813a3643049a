from argparse import Namespace

from ifcvt.commands.common import functions_of
from ifcvt.pipelines import parts_with
from ifcvt.reports.analysis import analysis_text
from ifcvt.reports.text import printable
from ifcvt.results import OK


def main(arguments: Namespace) -> int:
    parts = parts_with(arguments.fault)
    for function in functions_of(arguments):
        print(printable(analysis_text(function, parts)))
    return OK
