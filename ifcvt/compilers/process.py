"""Running a compiler: always an argument list, always with a time limit."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass

from backend.errors import InputError
from ifcvt.inputs.files import UNDECODABLE

_SECONDS_TO_DIE = 1


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if it ran out of time
    output: str
    errors: str

    @property
    def died(self) -> bool:
        """By a signal or the time limit, as opposed to reporting an error."""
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
    def how_it_failed(self) -> str:
        if self.status is None:
            return "hangs"
        how = f"dies of {signal.Signals(-self.status).name}" if self.status < 0 else "fails"
        return f"{how}: {self.complaint}" if self.complaint else how

    @property
    def complaint(self) -> str:
        telling = re.search(
            r".*(Bad machine code|Assertion|error:|ERROR:|UNREACHABLE|[Uu]nknown).*", self.errors
        )
        first_line = "" if self.died else self.errors.strip().partition("\n")[0]
        return (telling[0].strip(" *") if telling else first_line)[:300]


def _stop(child: "subprocess.Popen[str]") -> str:
    """Abort it first, since LLVM then says what it was working on. Returns what it said."""
    child.send_signal(signal.SIGABRT)
    try:
        return child.communicate(timeout=_SECONDS_TO_DIE)[1]
    except subprocess.TimeoutExpired:
        return ""


def run(command: list[str], seconds: float, *, folder: str | None = None) -> Finished:
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            encoding="utf-8",
            errors=UNDECODABLE,
            # Symbolising a stack trace takes a hundred times as long as crashing.
            env=os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"},
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    with child:
        try:
            output, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            return Finished(None, "", _stop(child))
        finally:
            child.kill()
    return Finished(child.returncode, output, errors)
