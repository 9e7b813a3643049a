"""The reports that go into files."""

import os
from contextlib import suppress
from importlib import import_module

from backend.errors import InputError
from ifcvt.driver.options import Options
from ifcvt.driver.results import Summary
from ifcvt.inputs.files import read_text, write_text
from ifcvt.inputs.outputs import (
    refuse_to_replace_inputs,
    require_room_for_report,
)

# By the name of its option and its module: its usual suffixes, and something that it always holds.
_FORMATS = {
    "markdown": ((".md", ".markdown"), "\n## Versions\n"),
    "html": ((".html", ".htm"), "<title>ifcvt report</title>"),
    "record": ((), '"ifcvt-record":'),  # a build has other JSON
    "junit": ((".xml", ".junit"), '<testsuites name="ifcvt"'),
    "sarif": ((".sarif",), '"name": "ifcvt"'),
}


def wanted(options: Options) -> dict[str, str]:
    """The path for each format."""
    return {name: path for name in _FORMATS if (path := getattr(options, name))}


def protect_files(options: Options, inputs: list[str]) -> None:
    """Before any work, refuse outputs that would cost the user a file."""
    reports = wanted(options)
    owners: dict[str, str] = {}
    for name, path in (reports | {"baseline": options.baseline or ""}).items():
        if path and (other := owners.setdefault(os.path.realpath(path), name)) != name:
            raise InputError(f"--{other} and --{name} need a file each")
    for name, path in reports.items():
        refuse_to_replace_inputs(path, inputs)
        require_room_for_report(f"--{name}", path, *_FORMATS[name])


def remove_earlier_reports(options: Options, inputs: list[str]) -> None:
    """Whatever becomes of this check, none of them may go on saying that it passed."""
    for name, path in wanted(options).items():
        with suppress(InputError):  # which `protect_files` or the writing will report
            refuse_to_replace_inputs(path, inputs)
            if os.path.isfile(path) and _FORMATS[name][1] in read_text(path):
                write_text(path, "")


def render(name: str, summary: Summary, options: Options) -> str:
    write = getattr(import_module(f"ifcvt.reports.{name}"), f"{name}_report")
    text: str = write(summary, options.find_llc()) if name == "markdown" else write(summary)
    return text
