from argparse import Namespace
from functools import partial

from backend.pipeline import Parts
from ifcvt.cli.commands.common import functions_of
from ifcvt.compilers.pipelines import parts_with
from ifcvt.driver.results import OK
from ifcvt.driver.tasks import map_functions
from ifcvt.inputs.unread import Unread, read_input
from ifcvt.reports.analysis import analysis_text
from ifcvt.reports.text import printable


def _analysis(parts: Parts, unread: Unread) -> str:
    return printable(analysis_text(read_input(unread), parts))


def main(arguments: Namespace) -> int:
    work = partial(_analysis, parts_with(arguments.fault))
    with map_functions(work, functions_of(arguments, arguments.input), arguments.jobs) as analyses:
        for analysis in analyses:
            print(analysis)
    return OK
