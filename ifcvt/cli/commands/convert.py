import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from backend.binary.provenance import require_understood
from backend.contract import ContractError
from backend.errors import InputError
from backend.mir.reader import Document
from backend.mir.writer import function_text
from backend.pipeline import Pipeline, VerifierError
from ifcvt.cli.commands.common import functions_of, options_of
from ifcvt.cli.errors import complain
from ifcvt.cli.progress import Progress
from ifcvt.driver.results import FAILED, OK
from ifcvt.driver.tasks import map_functions
from ifcvt.inputs.files import files_under, write_text
from ifcvt.inputs.given import Content, File
from ifcvt.inputs.kinds import FileKind
from ifcvt.inputs.outputs import refuse_to_replace_inputs
from ifcvt.inputs.sources import Source
from ifcvt.inputs.unread import Unread, read_input
from ifcvt.reports.text import printable


class _FaultyPassError(Exception):
    pass


class _Converted(NamedTuple):
    file: str
    text: str
    explanations: list[str]


def _convert(pipeline: Pipeline, only: str | None, unread: Unread) -> _Converted:
    function = original = require_understood(read_input(unread))
    explanations = []
    if only in (None, function.name):
        try:
            conversion = pipeline.run(function)
        except (ContractError, VerifierError) as error:
            place = f"{function.file}:{function.line}: {function.name}"
            raise _FaultyPassError(f"{place}: {error}") from None
        function = conversion.function
        decisions = conversion.decisions if pipeline.explain else []
        explanations = [
            f"{function.file}:{each.line or function.line}: {function.name}: {each}"
            for each in sorted(decisions, key=lambda each: each.line)
        ]
    text = unread.text if isinstance(unread, Document) and function is original else ""
    is_whole = text.startswith("---") and text.endswith("\n")
    return _Converted(unread.file, text if is_whole else function_text(function), explanations)


def _write(file: str, text: str, arguments: Namespace) -> None:
    output = arguments.output
    if os.path.isdir(arguments.input):
        output = os.path.join(output, os.path.relpath(file, arguments.input))
        os.makedirs(os.path.dirname(output), exist_ok=True)
    write_text(output, text)


def _convert_assembly(content: Content, arguments: Namespace) -> int:
    from ifcvt.driver.rewriting import rewrite
    from ifcvt.inputs.machine_code import MachineFile

    options = options_of(arguments)
    stated = options.target, tuple(arguments.signatures)
    Source.of(content, *stated).named(arguments.function)
    file = MachineFile(content.data, content.file, *stated)
    result = rewrite(file, options.pipeline(), arguments.function)
    explanations = result.explanations if arguments.explain else []
    for line in [*explanations, *result.warnings, *result.faults]:
        print(printable(line), file=sys.stderr)
    if result.faults:
        return FAILED
    write_text(arguments.output, result.text)
    return OK


def main(arguments: Namespace) -> int:
    content = None if os.path.isdir(arguments.input) else File.at(arguments.input).parts()[-1]
    if content and content.kind_of_excerpt:  # the rest of the report would be lost
        refuse_to_replace_inputs(arguments.output, [arguments.input])
    if content and content.kind is FileKind.ASSEMBLY:
        return _convert_assembly(content, arguments)
    if os.path.isdir(arguments.input) and arguments.output in (None, "-"):
        raise InputError("to convert a folder, name an output folder with -o", arguments.input)
    preambles: dict[str, str] = {}
    if arguments.function is not None and os.path.isdir(arguments.input):
        next(functions_of(arguments, arguments.input))  # which fails if there is none

    def functions() -> Iterator[Unread]:
        for path in files_under(arguments.input, (".mir",)):
            stated = options_of(arguments).target, arguments.signatures
            source = Source.of(content, *stated) if content else Source.of_file(path, *stated)
            if path == arguments.input:
                source.named(arguments.function)
            if not all(isinstance(each, Document) for each in source.functions.values()):
                refuse_to_replace_inputs(arguments.output, [path])  # only MIR converts in place
            preambles[source.file] = source.preamble
            yield from source.functions.values()

    pipeline = options_of(arguments).pipeline(explain=arguments.explain)
    work = partial(_convert, pipeline, arguments.function)
    try:
        with map_functions(work, functions(), arguments.jobs) as answers, Progress() as progress:
            for file, converted in groupby(answers, key=lambda each: each.file):
                texts = [preambles.pop(file)]
                for each in converted:
                    texts.append(each.text)
                    if each.explanations:
                        progress.clear()
                        print(printable("\n".join(each.explanations)), file=sys.stderr)
                    progress.update(0, f"converting {os.path.basename(file)}")
                progress.clear()
                _write(file, "".join(texts), arguments)
    except _FaultyPassError as error:
        complain(error)
        return FAILED
    return OK
