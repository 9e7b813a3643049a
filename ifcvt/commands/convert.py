import os
import sys
from argparse import Namespace
from functools import partial

from backend.contract import ContractError
from backend.errors import InputError
from backend.mir.reader import Document
from backend.mir.writer import function_text
from backend.pipeline import Pipeline, VerifierError
from ifcvt.cli import complain
from ifcvt.commands.common import pipeline_of, target_of
from ifcvt.executor import Executor, executor_for, spare_the_collector
from ifcvt.files import files_under, write_text
from ifcvt.progress import Progress
from ifcvt.reports.text import printable
from ifcvt.results import FAILED, OK
from ifcvt.sources import Source, Unread, in_tasks, read_input, size_of


class _FaultyPassError(Exception):
    pass


def _convert_each(
    pipeline: Pipeline, only: str | None, task: list[Unread]
) -> tuple[str, list[str]]:
    """The MIR, and the explanations."""
    texts, notes = [], []
    for unread in task:
        function = original = read_input(unread)
        if only in (None, function.name):
            try:
                conversion = pipeline.run(function)
            except (ContractError, VerifierError) as error:
                raise _FaultyPassError(
                    f"{function.file}:{function.line}: {function.name}: {error}"
                ) from None
            function = conversion.function
            for each in (
                sorted(conversion.decisions, key=lambda each: each.line) if pipeline.explain else ()
            ):
                notes.append(
                    f"{function.file}:{each.line or function.line}: {function.name}: {each}"
                )
        text = unread.text if isinstance(unread, Document) and function is original else ""
        texts.append(
            text if text.startswith("---") and text.endswith("\n") else function_text(function)
        )
    return "".join(texts), notes


def _converted(path: str, arguments: Namespace, executor: Executor) -> str:
    source = Source.of_file(path, target_of(arguments))
    if path == arguments.input:
        source.named(arguments.function)
    work = partial(_convert_each, pipeline_of(arguments), arguments.function)
    tasks = list(in_tasks(source.functions.values(), size_of))
    answers = (
        executor.map(work, tasks)
        if len(tasks) > 1 and executor.jobs > 1
        else ((each, work(each)) for each in tasks)
    )
    pieces = [source.preamble]
    with Progress(len(tasks)) as progress:
        for _, answer in answers:
            if answer is None:
                raise InputError("the process that converted it died", path)
            pieces.append(answer[0])
            if answer[1]:
                progress.clear()
                print(printable("\n".join(answer[1])), file=sys.stderr)
            progress.update(len(pieces) - 1, f"converting {os.path.basename(path)}")
    return "".join(pieces)


def main(arguments: Namespace) -> int:
    spare_the_collector()
    is_folder = os.path.isdir(arguments.input)
    if is_folder and arguments.output in (None, "-"):
        raise InputError("to convert a folder, name an output folder with -o", arguments.input)
    try:
        with executor_for(arguments.jobs) as executor:
            for path in files_under(arguments.input, (".mir",)):
                text, output = _converted(path, arguments, executor), arguments.output
                if is_folder:
                    output = os.path.join(output, os.path.relpath(path, arguments.input))
                    os.makedirs(os.path.dirname(output), exist_ok=True)
                write_text(output, text)
    except _FaultyPassError as error:
        complain(error)
        return FAILED
    return OK
