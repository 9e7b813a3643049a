"""The `ifcvt` command."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from backend.errors import InputError
from ifcvt.cli.arguments import parse_arguments
from ifcvt.inputs.collector import spare_the_collector

_BAD_INPUT, _INTERRUPTED, _CLOSED_PIPE = 2, 130, 141


def complain(problem: object) -> None:
    from ifcvt.reports.text import printable

    print(printable(f"ifcvt: error: {problem}"), file=sys.stderr)


def execute(words: Sequence[str]) -> int:
    """Run a command line in this process, and return its exit status."""
    if words[:1] == ["llc"]:
        from ifcvt.cli.commands import llc

        return llc.main(words[1:])
    arguments = parse_arguments(words)
    status: int = importlib.import_module(f"ifcvt.cli.commands.{arguments.command}").main(arguments)
    return status


def _reporting_errors(words: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = execute(words)
        sys.stdout.flush()
    except InputError as error:
        complain(error)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            return _CLOSED_PIPE
        complain(f"{error.filename or 'standard output'}: {error.strerror}")
        return _BAD_INPUT
    except MemoryError:
        complain("out of memory")
        return _BAD_INPUT
    return status


def main(words: Sequence[str] | None = None) -> int:
    """Without `words`, it is the whole program, and ends the process."""
    if words is not None:
        return _reporting_errors(list(words))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers are stopped
    spare_the_collector()
    status = _reporting_errors(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # to free the caches one object at a time would add a sixth to a large job
