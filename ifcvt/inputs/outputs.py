"""An output may replace a file only if that cannot be one of the user's inputs."""

import os
from collections.abc import Iterable
from pathlib import Path

from backend.errors import InputError
from ifcvt.inputs.files import decoded, read_bytes
from ifcvt.inputs.kinds import is_log


def short_path(path: str) -> str:
    """From the working folder, if it lies in that."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def refuse_to_replace_inputs(output: str | None, inputs: Iterable[str]) -> None:
    if not output or not os.path.isfile(output):
        return
    if any(os.path.exists(each) and os.path.samefile(each, output) for each in inputs):
        raise InputError("it is an input, so it will not be overwritten", output)


def require_room_for_report(option: str, path: str, suffixes: Iterable[str], mark: str) -> None:
    """In `check --html a.mir b.mir`, a.mir was meant as an input. Each report holds `mark`."""
    if not os.path.isfile(path):
        return
    text = decoded(read_bytes(path))
    if text and mark not in text and (Path(path).suffix not in suffixes or is_log(text)):
        cause = f"{option} would overwrite it, and it is not a report: give {option} another name"
        raise InputError(cause, path)
