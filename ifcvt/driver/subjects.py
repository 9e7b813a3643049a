"""From what was given to the functions that there are to judge, and what must be left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir.reader import Document
from backend.pipeline import PASSES
from emulator.surroundings import module_differences
from emulator.verdict import unknown
from ifcvt.driver.manifests import manifest_of
from ifcvt.driver.options import Options
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.commands import RunLine
from ifcvt.inputs.given import Content, File, FilePair, Given, needs_compiler, paths_of
from ifcvt.inputs.kinds import MACHINE_CODE, FileKind
from ifcvt.inputs.llvm_passes import IF_CONVERTER, Start
from ifcvt.inputs.model import (
    ALL_FUNCTIONS,
    LeftOut,
    LeftOutError,
    Maker,
    Omission,
    Origin,
    PassSpan,
    Subject,
)
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.outlining import called_from, is_outlined
from ifcvt.inputs.source_lines import definition_by_debug_information, source_lines
from ifcvt.inputs.sources import Source
from ifcvt.inputs.unread import Pasted

if TYPE_CHECKING:
    from ifcvt.compilers.backends import ByClang

_COMPILED = (FileKind.C, FileKind.IR, FileKind.BITCODE)


def _source(content: Content, options: Options) -> Source:
    return Source.of(content, options.target, options.signatures)


def single_sided(content: Content, options: Options) -> Source | None:
    """None unless it is MIR, machine code, or a log that shows each function once."""
    if content.kind is not FileKind.LOG:
        return _source(content, options) if content.kind in (FileKind.MIR, *MACHINE_CODE) else None
    from ifcvt.inputs.logs import Log

    log = Log(content.text, content.file, options.target)
    return Source(log.file, "", log.functions()) if log.is_single_sided else None


def _side(content: Content, options: Options) -> Source:
    if source := single_sided(content, options):
        return source
    if (kind := content.kind) is FileKind.LOG:
        raise InputError("it holds several dumps of a function: check it alone", content.file)
    raise LeftOutError(
        f"it is {kind.value}, and a pair must be MIR, dumps or machine code", content.file
    )


def _of_source_and_code(source: Content, code: Content, options: Options) -> Unit:
    from ifcvt.driver.sources import of_source_and_code

    try:
        return of_source_and_code(source, code, options)
    except InputError as error:
        if source.file != code.file:
            raise
        # A report often quotes only a part of its source.
        unused = LeftOut(Omission.SKIPPED, source.file, f"its source is of no use: {error.cause}")
        return replace(_alone(code, options), left_out=(unused,))


def _of_pair(pair: FilePair, options: Options) -> Unit:
    source, code = pair.before.read(), pair.after.read()
    if source.kind in MACHINE_CODE and code.kind in _COMPILED:
        raise InputError("it is the source, so give it first", code.file)
    if source.kind in _COMPILED and code.kind in MACHINE_CODE:
        return _of_source_and_code(source, code, options)
    before, after = (_side(each, options).functions for each in (source, code))
    # One that both sides hold has a verdict of its own, so its callers may take either's code.
    outlined = {name: each for name, each in after.items() if is_outlined(name)}
    after = {name: each for name, each in after.items() if name in before or name not in outlined}
    description = "the given pair"
    if len(before) == len(after) == 1 and before.keys() != after.keys():
        description += f", with {next(iter(after))} as the result of {next(iter(before))}"
        after = dict(zip(before, after.values(), strict=True))
    lost, gained = (
        unknown(f"it is missing from {each.name}") for each in (pair.after, pair.before)
    )
    left_out: tuple[LeftOut, ...] = ()
    if not all(isinstance(each, Document | Pasted) for each in (*before.values(), *after.values())):
        from ifcvt.driver.machine_code import differing_data, informed

        left_out = () if options.function else tuple(differing_data(before, after))
        before = {
            name: informed(each, after.get(name)) if options.function in (None, name) else each
            for name, each in before.items()
        }
    steps = {
        name: [PassSpan(each, after[name], outlined=called_from(after[name], outlined))]
        if name in after
        else [PassSpan(each, lost)]
        for name, each in before.items()
    }
    steps |= {name: [PassSpan(each, gained)] for name, each in after.items() if name not in before}
    return Unit(steps, Origin(Maker.PAIR, description), left_out=left_out)


def _by_our_passes(content: Content, options: Options) -> Unit:
    source = _source(content, options)
    run_line = RunLine() if content.kind in MACHINE_CODE else RunLine.of_text(content.text)
    passes = options.pipeline().passes if options.passes else run_line.passes or (IF_CONVERTER,)
    if lacking := [each for each in passes if each not in PASSES]:
        reason = f"its RUN line runs {lacking[0]}, which we lack: choose ours with --passes"
        raise LeftOutError(reason, content.file)
    steps = {name: [PassSpan(each, None, passes)] for name, each in source.functions.items()}
    description = f"ifcvt's own {', '.join(passes)} (not LLVM's)"
    return Unit(steps, Origin(Maker.IFCVT, run_line.credited(description)))


def _alone(content: Content, options: Options) -> Unit:
    functions = _source(content, options).functions
    steps = {name: [PassSpan(each, None)] for name, each in functions.items()}
    return Unit(steps, Origin(Maker.LISTING, "the code with the calling convention and its core"))


def _of_log(content: Content, options: Options) -> Unit:
    from ifcvt.inputs.logs import Log

    log = Log(content.text, content.file, options.target)
    if log.is_single_sided:
        cause = (
            "it shows only one side of a pass: add the other, run LLVM on it with --llc, "
            "or run our converter with --passes if-converter"
        )
        raise InputError(cause, content.file)
    histories = log.histories(options.stage)
    is_whole = log.follows_pipeline and not options.stage
    passes = Start.ALLOCATED.passes if is_whole else options.stage or "the steps"
    ends = {name: log.end_to_end(steps) for name, steps in histories.items() if is_whole}
    return Unit(histories, Origin(Maker.LOG, f"{passes} in the log", is_whole), end_to_end=ends)


def _histories(given: Given, options: Options, backend: "ByClang | None") -> Unit:
    if isinstance(given, BuildCommand):
        from ifcvt.driver import gcc

        if found := gcc.of_entry(given, options):
            return found
        from ifcvt.driver import compiling

        return compiling.of_entry(given, options, backend)
    if isinstance(given, FilePair):
        _require_no_earlier_start(given, options)
        return _of_pair(given, options)
    content = given.read()
    if content.kind not in _COMPILED:
        _require_no_earlier_start(given, options)
    return _of_file(content, options)


def _require_no_earlier_start(given: Given, options: Options) -> None:
    if options.from_ not in (None, Start.ALLOCATED):
        cause = f"--from {options.from_} needs a source to compile, or a build"
        raise LeftOutError(cause, given.name)


def _of_file(content: Content, options: Options) -> Unit:
    if content.kind is FileKind.BUILD:
        raise LeftOutError(f"it is {content.kind.value}, which we cannot judge", content.file)
    if content.kind in MACHINE_CODE:
        if options.has_compiler:
            cause = "add its other side, or run our converter on it with --passes if-converter"
            raise InputError(f"it is {content.kind.value}: {cause}", content.file)
        return (_by_our_passes if options.wants_own_passes else _alone)(content, options)
    if options.gcc:
        from ifcvt.driver import gcc

        return gcc.of_source(content, options)
    if options.llc:
        from ifcvt.driver import compiling

        return compiling.by_llc(content, options)
    if content.kind not in (FileKind.MIR, FileKind.LOG):
        raise InputError(needs_compiler(content.kind), content.file)
    if content.kind is FileKind.LOG and not options.wants_own_passes:
        return _of_log(content, options)
    if options.stage:
        raise InputError("--stage chooses a pass of LLVM; for our own passes use --passes")
    return _by_our_passes(content, options)


def ready_to_send(step: PassSpan) -> PassSpan:
    """With one side for both if they are equal, and with what only this process can look up."""
    before, after = step.before, step.after
    if (
        isinstance(after, Document)
        and isinstance(before, Document)
        and after.text == before.text
        and not any(module_differences(before, after))
    ):
        return step._replace(after=before)
    if step.is_end_to_end or after is None:
        return step
    return step._replace(source_lines=(source_lines(before), source_lines(after)))


def _naming(given: Given) -> list[str]:
    if isinstance(given, File) and given.run_line:
        return [given.path, "--entry", str(given.run_line)]
    return given.naming if isinstance(given, BuildCommand) else paths_of(given)


def _subjects(unit: Unit, given: Given, options: Options) -> Iterator[Subject]:
    assert unit.origin
    typed = (*options.as_typed(), "--", *options.flags) if options.flags else options.as_typed()
    for name, steps in unit.histories.items():
        if steps and (options.function in (None, name) or name == ALL_FUNCTIONS):
            chosen = ["--function", name] if len(unit.histories) > 1 else []
            yield Subject(
                given.name,
                name,
                tuple(map(ready_to_send, steps)),
                unit.origin,
                (*_naming(given), *chosen, *typed),
                unit.end_to_end.get(name),
                unit.built,
                definition_by_debug_information(steps[0].before),
            )


def opened(options: Options, given: Given | LeftOut, backend: "ByClang | None" = None) -> Unit:
    """Read or compiled, and cut into the chosen functions. `backend` has an entry's bitcode."""
    if isinstance(given, LeftOut):
        return Unit(parts=[given], manifest=manifest_of(given, options, None))
    try:
        unit = _histories(given, options, backend)
    except InputError as error:
        unit = Unit(parts=[LeftOut.of_error(error, given.name)])
    else:
        parts: list[Subject | LeftOut] = [*_subjects(unit, given, options), *unit.left_out]
        unit = replace(unit, histories={}, end_to_end={}, parts=parts, names=list(unit.histories))
    unit.is_of_a_build = isinstance(given, BuildCommand)
    unit.manifest = manifest_of(given, options, unit.built)
    if options.is_cached and isinstance(given, BuildCommand) and unit.manifest:
        from ifcvt.cache.dependencies import dependencies_of

        unit.dependencies = dependencies_of(given, unit.manifest)
    return unit


def subjects_of(given: Given | LeftOut, options: Options) -> list[Subject]:
    """For a command that works on one input, and can do nothing without it."""
    found = opened(replace(options, no_objects=True, no_cache=True), given)
    for part in found.parts[:1]:
        if isinstance(part, LeftOut):
            raise part.error
    if not found.parts:
        raise no_such_function(options.function or "", found.names)
    return [each for each in found.parts if isinstance(each, Subject)]
