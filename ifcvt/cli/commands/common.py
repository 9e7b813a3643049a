"""From parsed arguments to the objects that several commands need."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir.target import Target
from backend.pipeline import Pipeline
from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import files_under
from ifcvt.inputs.given import Given, given_by
from ifcvt.inputs.llvm_passes import IF_CONVERTER
from ifcvt.inputs.model import LeftOut
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.sources import Source, Unread
from ifcvt.jobs.choices import Choices

if TYPE_CHECKING:
    from ifcvt.compilers.driver import Llc

# What a command that repeats a check must be told again, with the value that goes without saying.
_REPEATED = {"triple": "", "cpu": "", "llc": None, "stage": None, "cost": "auto"}
_REPEATED |= {"passes": None, "fault": None, "gcc": None}


def target_of(arguments: Namespace) -> Target:
    return Target(arguments.triple, arguments.cpu, restrict_it=arguments.restrict_it)


def pipeline_of(arguments: Namespace) -> Pipeline:
    return pipeline_for(
        [arguments.passes or IF_CONVERTER],
        arguments.cost,
        arguments.disable,
        arguments.fault,
        explain=getattr(arguments, "explain", False),
        verify_each=arguments.verify_each,
    )


def llc_of(arguments: Namespace, name: str | None) -> "Llc | None":
    if not name:
        return None
    from ifcvt.compilers import driver, releases

    extra, seconds = tuple(arguments.compiler_arguments), arguments.timeout or Choices.seconds
    return driver.Llc(releases.find(name), arguments.stage or IF_CONVERTER, extra, seconds)


def given_of(arguments: Namespace, *, has_compiler: bool) -> list[Given | LeftOut]:
    second = getattr(arguments, "after", None)
    everything = given_by(arguments.input, second, has_compiler=has_compiler)
    entries = [each for each in everything if isinstance(each, BuildCommand)]
    if arguments.compiler_arguments and not has_compiler and not entries:
        raise InputError("arguments after -- are for the compiler, so they need --llc or --gcc")
    if arguments.stage and second:
        raise InputError("--stage chooses a pass of LLVM, but both sides are given")
    if _wants_own_passes(arguments) and (has_compiler or second or entries):
        raise InputError("--passes and --fault change our own passes, which do not run here")
    if not arguments.entry:
        return everything
    if not (chosen := [each for each in entries if each.number == arguments.entry]):
        raise InputError(f"it has no entry {arguments.entry}", arguments.input)
    return [*chosen]


def _wants_own_passes(arguments: Namespace) -> bool:
    return any(getattr(arguments, each, None) for each in ("passes", "fault", "converted"))


def choices_of(arguments: Namespace, llc: "Llc | None") -> Choices:
    options = ["--restrict-it"] * arguments.restrict_it
    for name, default in _REPEATED.items():
        if (value := getattr(arguments, name, default)) != default:
            options += [f"--{name}", str(value)]
    options += [word for each in arguments.signature for word in ("--signature", each)]
    if llc and getattr(arguments, "gcc", None):
        raise InputError("give either --llc or --gcc")
    options += [
        word for shape in getattr(arguments, "disable", ()) for word in ("--disable", shape)
    ]
    return Choices(
        target_of(arguments),
        arguments.function,
        arguments.stage,
        pipeline_of(arguments).passes if arguments.passes else (),
        _wants_own_passes(arguments),
        llc,
        tuple(arguments.compiler_arguments),
        arguments.timeout or Choices.seconds,
        tuple(options),
        gcc=getattr(arguments, "gcc", None),
        signatures=tuple(arguments.signature),
    )


def functions_of(arguments: Namespace, given: str) -> Iterator[Unread]:
    """The chosen functions of a file or a folder."""
    names: set[str] = set()
    for path in files_under(given, (".mir",)):
        functions = Source.of_file(path, target_of(arguments), tuple(arguments.signature)).functions
        names.update(functions)
        yield from (each for name, each in functions.items() if arguments.function in (None, name))
    if arguments.function not in (None, *names):
        raise no_such_function(arguments.function, sorted(names), given)
