"""The `ifcvt` command."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from backend.errors import InputError
from ifcvt.arguments import parse_arguments

_BAD_INPUT, _INTERRUPTED, _CLOSED_PIPE = 2, 130, 141


def complain(problem: object) -> None:
    from ifcvt.reports.text import printable

    print(printable(f"ifcvt: error: {problem}"), file=sys.stderr)


def execute(words: Sequence[str]) -> int:
    """Run a command line in this process, and return its exit status."""
    if words[:1] == ["llc"]:
        from ifcvt.commands import llc

        return llc.main(words[1:])
    arguments = parse_arguments(words)
    status: int = importlib.import_module(f"ifcvt.commands.{arguments.command}").main(arguments)
    return status


def main(words: Sequence[str] | None = None) -> int:
    if words is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers are stopped
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = execute(list(sys.argv[1:] if words is None else words))
        sys.stdout.flush()
    except InputError as error:
        complain(error)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Python would flush standard output again on the way out, and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _CLOSED_PIPE
        complain(f"{error.filename or 'standard output'}: {error.strerror}")
        return _BAD_INPUT
    except MemoryError:
        complain("out of memory")
        return _BAD_INPUT
    return status
