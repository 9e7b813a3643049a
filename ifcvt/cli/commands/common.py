"""From parsed arguments to the objects that several commands need."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ifcvt.driver.options import NAMES, Options
from ifcvt.inputs.files import files_under
from ifcvt.inputs.names import no_such_function

if TYPE_CHECKING:
    from ifcvt.inputs.unread import Unread


def options_of(arguments: Namespace, **overruled: object) -> Options:
    given = {name: getattr(arguments, name, None) for name in NAMES}
    return Options.of(**given | {"flags": arguments.compiler_arguments} | overruled)


def functions_of(arguments: Namespace, given: str) -> Iterator["Unread"]:
    """The chosen functions of a file or a folder."""
    from ifcvt.inputs.sources import Source

    options = options_of(arguments)
    names: set[str] = set()
    for path in files_under(given, (".mir",)):
        functions = Source.of_file(path, options.target, options.signatures).functions
        names.update(functions)
        yield from (each for name, each in functions.items() if options.function in (None, name))
    if arguments.function not in (None, *names):
        raise no_such_function(arguments.function, sorted(names), given)
