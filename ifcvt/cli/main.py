"""The `ifcvt` command."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ifcvt.cli.arguments import parse_arguments
from ifcvt.cli.errors import complain
from ifcvt.inputs.collector import spare_the_collector
from ifcvt.inputs.problems import explained

_FAILED, _BAD_INPUT, _INTERRUPTED, _CLOSED_PIPE = 1, 2, 130, 141
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _warn_if_unknown(cpu: str) -> None:
    from isa.cores import EVERYTHING, features_of

    if cpu != "generic" and features_of("", cpu, "") == EVERYTHING:
        complain(f"the core {cpu} is unknown, and is taken to have every instruction", "warning")


def execute(words: Sequence[str]) -> int:
    """Run a command line in this process, and return its exit status."""
    if words[:1] == ["llc"]:
        from ifcvt.cli.commands import llc

        return llc.main(words[1:])
    arguments = parse_arguments(words)
    if cpu := getattr(arguments, "cpu", ""):
        _warn_if_unknown(cpu)
    status: int = importlib.import_module(f"ifcvt.cli.commands.{arguments.command}").main(arguments)
    return status


def _reporting_errors(words: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    status = _BAD_INPUT
    try:
        status = execute(words)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _CLOSED_PIPE
    except Exception as error:
        complain(explained(error))
    return status if status == _FAILED else _BAD_INPUT


def _interrupt(owner: int, *_signal: object) -> None:
    """Only once, so that nothing cuts short the stopping of workers and the removal of files."""
    if os.getpid() != owner:  # a worker that has yet to set its own handlers
        os._exit(_FAILED)
    for number in _STOPPING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _stand_in_for_closed_streams() -> None:
    """Or the next file to be opened would take their place. To print a result still fails."""
    for number, name, mode in ((0, "stdin", "r"), (1, "stdout", "w"), (2, "stderr", "w")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY if number == 2 else os.O_RDONLY), number)
            setattr(sys, name, os.fdopen(number, mode))


def main(words: Sequence[str] | None = None) -> int:
    """Without `words`, it is the whole program, and ends the process."""
    if words is not None:
        return _reporting_errors(list(words))
    _stand_in_for_closed_streams()
    for number in _STOPPING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, partial(_interrupt, os.getpid()))
    spare_the_collector()
    status = _reporting_errors(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # to free the caches one object at a time would add a sixth to a large job
