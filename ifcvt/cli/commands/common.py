"""From parsed arguments to the objects that several commands need."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir.target import Target
from backend.pipeline import Pipeline
from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.inputs.files import files_under
from ifcvt.inputs.sources import Source, Unread

if TYPE_CHECKING:
    from ifcvt.compilers.driver import Llc
    from ifcvt.jobs.items import Request

# What a command that repeats a check must be told again, with the value that goes without saying.
_REPEATED = {"triple": "", "cpu": "", "llc": None, "stage": "if-converter", "cost": "auto"}
_REPEATED |= {"passes": "if-converter", "fault": None}


def target_of(arguments: Namespace) -> Target:
    return Target(arguments.triple, arguments.cpu, restrict_it=arguments.restrict_it)


def pipeline_of(arguments: Namespace) -> Pipeline:
    return pipeline_for(
        [arguments.passes],
        arguments.cost,
        arguments.disable,
        arguments.fault,
        explain=getattr(arguments, "explain", False),
        verify_each=arguments.verify_each,
    )


def llc_of(arguments: Namespace, name: str | None) -> "Llc | None":
    if not name:
        if arguments.stage != "if-converter":
            raise InputError("--stage chooses a pass of llc; for our own passes use --passes")
        return None
    from ifcvt.compilers import driver, releases

    seconds = arguments.timeout or driver.DEFAULT_SECONDS
    return driver.Llc(
        releases.find(name), arguments.stage, tuple(arguments.compiler_arguments), seconds
    )


def request_of(arguments: Namespace) -> "Request":
    from ifcvt.jobs.items import Request

    options = ["--restrict-it"] * arguments.restrict_it
    for name, default in _REPEATED.items():
        if (value := getattr(arguments, name)) != default:
            options += [f"--{name}", str(value)]
    options += [word for shape in arguments.disable for word in ("--disable", shape)]
    if arguments.fault and (arguments.llc or getattr(arguments, "after", None)):
        raise InputError("--fault changes our own passes, which do not run here")
    return Request(
        target_of(arguments), arguments.function, llc_of(arguments, arguments.llc), tuple(options)
    )


def functions_of(arguments: Namespace) -> Iterator[Unread]:
    """The chosen functions of a file or a folder."""
    found = False
    for path in files_under(arguments.input, (".mir",)):
        for name, unread in Source.of_file(path, target_of(arguments)).functions.items():
            if arguments.function in (None, name):
                found = True
                yield unread
    if not found:
        raise InputError(f"there is no function named {arguments.function}", arguments.input)
