import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path

from backend.errors import InputError
from backend.mir.model import Function
from ifcvt.cli.commands.common import options_of
from ifcvt.cli.progress import Progress
from ifcvt.driver.results import OK
from ifcvt.inputs.files import write_folder, write_text
from ifcvt.inputs.outputs import refuse_to_replace_inputs
from ifcvt.reduce.reducing import reduction_of
from ifcvt.reduce.source_reducing import SOURCE_SUFFIXES, reduced_source
from ifcvt.reports.text import printable


def _size_text(function: Function) -> str:
    return (
        f"{len(function.blocks):,} blocks, {sum(1 for _ in function.instructions()):,} instructions"
    )


def _write_pair(folder: Path, files: Mapping[str, str], inputs: Iterable[str]) -> None:
    if not folder.is_dir():
        if folder.exists():
            raise InputError(
                "a pair is reduced to two files, so -o must name a folder", str(folder)
            )
        write_folder(folder, {**files})
        return
    for name in files:
        refuse_to_replace_inputs(str(folder / name), inputs)
    for name, text in files.items():
        write_text(folder / name, text)


def main(arguments: Namespace) -> int:
    output = arguments.output or ""
    if (output.endswith(SOURCE_SUFFIXES) or arguments.gcc) and not arguments.after:
        write_text(arguments.output, reduced_source(arguments.input, options_of(arguments), output))
        return OK
    with Progress() as progress:
        reduction = reduction_of(
            arguments.input,
            options_of(arguments),
            arguments.output,
            lambda now: progress.update(0, _size_text(now)),
            arguments.after,
        )
    if reduction.files and output not in ("", "-"):
        _write_pair(Path(output), reduction.files, (arguments.input, arguments.after or ""))
    else:
        write_text(arguments.output, reduction.text)
    sizes = f"{_size_text(reduction.original)} -> {_size_text(reduction.before)}"
    summary = f"{reduction.name}: {sizes} ({reduction.candidates:,} candidates)"
    print(printable(summary), file=sys.stderr)
    return OK
