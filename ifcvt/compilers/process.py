"""Running a compiler: always an argument list, and always with limits on time and output."""

import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from backend.errors import InputError
from ifcvt.compilers.confinement import confined
from ifcvt.inputs.files import LARGEST_FILE, UNDECODABLE

_SECONDS_TO_DIE = 1
_SECONDS_BETWEEN_LOOKS = 0.05
_MOST_ERRORS = 32 << 20

_groups: set[int] = set()  # of the compilers that this process is waiting for


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if we stopped it
    output: str
    errors: str
    excess: str = ""  # why we stopped it

    @property
    def died(self) -> bool:
        """By a signal or a limit, as opposed to reporting an error."""
        return self.status is None or self.status < 0

    @property
    def crashed(self) -> bool:
        """It also aborts after `LLVM ERROR`, which is how it refuses some input."""
        return self.died and "LLVM ERROR" not in self.errors

    @property
    def blamed(self) -> str:
        """The function that a pass was working on when llc died."""
        match = re.search(r"Running pass '[^\n]*' on function '@([^'\n]+)'", self.errors)
        return match[1] if match else ""

    @property
    def blamed_pass(self) -> str:
        """Its title."""
        titles = re.findall(r"Running pass '([^\n]*)' on (?:function|module) '", self.errors)
        return "".join(titles[-1:])

    @property
    def how_it_failed(self) -> str:
        if self.status is None:
            return self.excess
        names = {each.value: each.name for each in signal.Signals}
        death = names.get(-self.status, f"signal {-self.status}")
        how = f"dies of {death}" if self.status < 0 else "fails"
        return f"{how}: {self.complaint}" if self.complaint else how

    @property
    def complaint(self) -> str:
        signs = ("Bad machine code|Assertion|[Ee]rror:|ERROR:|UNREACHABLE", "(?<!-)[Uu]nknown")
        found = (re.search(f"(?m)^.*({each}).*", self.errors) for each in signs)
        telling = next(filter(None, found), None)
        first_line = "" if self.died else self.errors.strip().partition("\n")[0]
        return (telling[0].strip(" *") if telling else first_line)[:300]


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def kill_compilers() -> None:
    """For a process that is about to die without unwinding."""
    for group in list(_groups):
        _signal_group(group, signal.SIGKILL)


class _Streams:
    """The output and the errors of a child."""

    def __init__(self, child: "subprocess.Popen[bytes]", most_output: int) -> None:
        assert child.stdout and child.stderr
        self._child = child
        self.output, self.errors = bytearray(), bytearray()
        self._open = selectors.PollSelector()
        self._open.register(child.stdout, selectors.EVENT_READ, (self.output, most_output))
        self._open.register(child.stderr, selectors.EVENT_READ, (self.errors, _MOST_ERRORS))

    def collect(self, seconds: float) -> str:
        """Until the child ends. Returns the limit that it broke instead, if any."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            pause = min(left, _SECONDS_BETWEEN_LOOKS)
            if not self._open.get_map():
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(pause)
                    return ""
                continue
            has_ended = self._child.poll() is not None
            ready = self._open.select(0 if has_ended else pause)
            if has_ended and not ready:
                return ""  # though something that it started holds the pipes
            for key, _ in ready:
                collected, limit = key.data
                if not (data := os.read(key.fd, 1 << 20)):
                    self._open.unregister(key.fileobj)
                collected += data
                if len(collected) > limit:
                    return f"prints more than {limit >> 20} MiB"
        return f"hangs: it timed out after {seconds:.3g} s"


def run(
    command: Sequence[str],
    seconds: float,
    *,
    folder: str | None = None,
    environment: Mapping[str, str] | None = None,
    most_output: int = LARGEST_FILE,
    scratch: str | None = None,
) -> Finished:
    """With `scratch`, that is the one folder in which the command can write."""
    if scratch:
        environment = {**(environment or {}), "TMPDIR": scratch}

    def start() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            # Symbolising a stack trace takes a hundred times as long as crashing.
            env={**os.environ, **(environment or {}), "LLVM_DISABLE_SYMBOLIZATION": "1"},
            process_group=0,  # so that a wrapper script dies with all that it started
        )

    try:
        child = confined(scratch, start)
    except OSError as error:
        cause = f"cannot run {command[0]}: {error.strerror}"
        raise InputError(cause + (f": {folder}" if error.filename == folder else "")) from None
    _groups.add(child.pid)
    with child:
        try:
            streams = _Streams(child, most_output)
            if excess := streams.collect(seconds):
                _signal_group(child.pid, signal.SIGABRT)  # LLVM then says what it was working on
                streams.collect(_SECONDS_TO_DIE)
        finally:
            _signal_group(child.pid, signal.SIGKILL)
            _groups.discard(child.pid)
    if excess:
        return Finished(None, "", streams.errors[-1 << 16 :].decode("utf-8", UNDECODABLE), excess)
    output, errors = (
        each.decode("utf-8", UNDECODABLE) for each in (streams.output, streams.errors)
    )
    return Finished(child.returncode, output, errors)
