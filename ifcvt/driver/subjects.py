"""From what was given to the functions that there are to judge, and what must be left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir.reader import Document
from backend.pipeline import PASSES
from emulator.verdict import unknown
from ifcvt.driver.choices import Choices, Found, described
from ifcvt.driver.executor import Executor
from ifcvt.driver.manifests import manifest_of
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.commands import RunLine
from ifcvt.inputs.given import Content, File, FilePair, Given, needs_compiler
from ifcvt.inputs.kinds import MACHINE_CODE, Kind
from ifcvt.inputs.llvm_passes import IF_CONVERTER
from ifcvt.inputs.manifests import Manifest
from ifcvt.inputs.model import (
    ALL_FUNCTIONS,
    LeftOut,
    LeftOutError,
    Maker,
    Omission,
    Origin,
    Step,
    Subject,
)
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.outlining import called_from, is_outlined
from ifcvt.inputs.source_lines import definition_by_debug_information, source_lines
from ifcvt.inputs.sources import Pasted, Source

if TYPE_CHECKING:
    from ifcvt.cache.observer import Dependencies
    from ifcvt.compilers.compilation import Compilation


@dataclass
class Opened:
    """One file, pair of files or build command."""

    parts: list[Subject | LeftOut] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of all its functions, chosen or not
    compilation: "Compilation | None" = None
    manifest: Manifest | None = None
    dependencies: "Dependencies | None" = None


def single_sided(file: File, choices: Choices) -> Source | None:
    """None unless it is MIR, machine code, or a log that shows each function once."""
    content, target = file.read(), choices.target
    if content.kind in MACHINE_CODE:
        return Source.of_machine_code(content.data, content.file, target, choices.signatures)
    if content.kind is not Kind.LOG:
        is_mir = content.kind is Kind.MIR
        return Source.of_text(content.text, content.file, target) if is_mir else None
    from ifcvt.inputs.logs import Log

    log = Log(content.text, content.file, target)
    return log.source() if log.is_single_sided else None


def _side(file: File, choices: Choices) -> Source:
    if source := single_sided(file, choices):
        return source
    if (kind := file.read().kind) is Kind.LOG:
        raise InputError("it holds several dumps of a function: check it alone", file.name)
    raise LeftOutError(
        f"it is {kind.value}, and a pair must be MIR, dumps or machine code", file.name
    )


def _of_pair(pair: FilePair, choices: Choices) -> Found:
    before, after = (_side(each, choices).functions for each in (pair.before, pair.after))
    new = {name: each for name, each in after.items() if is_outlined(name) and name not in before}
    after = {name: each for name, each in after.items() if name not in new}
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

        left_out = () if choices.function else tuple(differing_data(before, after))
        before = {
            name: informed(each, after.get(name)) if choices.function in (None, name) else each
            for name, each in before.items()
        }
    steps = {
        name: [Step(each, after[name], outlined=called_from(after[name], new))]
        if name in after
        else [Step(each, lost)]
        for name, each in before.items()
    }
    steps |= {name: [Step(each, gained)] for name, each in after.items() if name not in before}
    return Found(steps, Origin(Maker.PAIR, description), left_out=left_out)


def _by_our_passes(content: Content, choices: Choices) -> Found:
    if content.kind in MACHINE_CODE:
        signatures, run_line = choices.signatures, RunLine()
        source = Source.of_machine_code(content.data, content.file, choices.target, signatures)
    else:
        source = Source.of_text(content.text, content.file, choices.target)
        run_line = RunLine.of_text(content.text)
    passes = choices.own_passes or run_line.passes or (IF_CONVERTER,)
    if lacking := [each for each in passes if each not in PASSES]:
        reason = f"its RUN line runs {lacking[0]}, which we lack: choose ours with --passes"
        raise LeftOutError(reason, content.file)
    steps = {name: [Step(each, None, passes)] for name, each in source.functions.items()}
    description = f"ifcvt's own {', '.join(passes)} (not LLVM's)"
    return Found(steps, described(Maker.IFCVT, description, run_line))


def _of_log(content: Content, choices: Choices) -> Found:
    from ifcvt.inputs.logs import Log

    log = Log(content.text, content.file, choices.target)
    if log.is_single_sided:
        cause = (
            "it shows only one side of a pass: add the other, run LLVM on it with --llc, "
            "or run our converter with --passes if-converter"
        )
        raise InputError(cause, content.file)
    histories = log.histories(choices.stage)
    is_whole = log.follows_pipeline and not choices.stage
    passes = "all passes after register allocation" if is_whole else choices.stage or "the steps"
    leaps = {name: log.leap_over(steps) for name, steps in histories.items() if is_whole}
    return Found(histories, Origin(Maker.LOG, f"{passes} in the log", is_whole), leaps=leaps)


def _histories(given: Given, choices: Choices) -> Found:
    if isinstance(given, FilePair):
        return _of_pair(given, choices)
    content = given.read() if isinstance(given, File) else None
    if content and content.kind is Kind.BUILD:
        raise LeftOutError(f"it is {content.kind.value}, which we cannot judge", content.file)
    if content and content.kind in MACHINE_CODE:
        if choices.has_compiler or not choices.wants_own_passes:
            cause = "add its other side, or run our converter on it with --passes if-converter"
            raise InputError(f"it is {content.kind.value}: {cause}", content.file)
        return _by_our_passes(content, choices)
    if not content or choices.gcc:
        from ifcvt.driver import gcc

        if content:
            return gcc.of_source(content, choices)
        if isinstance(given, BuildCommand) and (found := gcc.of_entry(given, choices)):
            return found
    if not content or choices.llc:
        from ifcvt.driver import compiling

        if isinstance(given, BuildCommand):
            return compiling.of_entry(given, choices)
        assert content
        return compiling.by_llc(content, choices)
    if content.kind not in (Kind.MIR, Kind.LOG):
        raise InputError(needs_compiler(content.kind), content.file)
    if content.kind is Kind.LOG and not choices.wants_own_passes:
        return _of_log(content, choices)
    if choices.stage:
        raise InputError("--stage chooses a pass of LLVM; for our own passes use --passes")
    return _by_our_passes(content, choices)


def _ready_to_send(step: Step) -> Step:
    """With one side for both if they are equal, and with what only this process can look up."""
    before, after = step.before, step.after
    if isinstance(after, Document) and isinstance(before, Document) and after.text == before.text:
        return step._replace(after=before)
    if step.is_leap or after is None:
        return step
    return step._replace(source_lines=(source_lines(before), source_lines(after)))


def _naming(given: Given) -> list[str]:
    if isinstance(given, BuildCommand):
        return given.naming
    if isinstance(given, FilePair):
        return [given.before.path, given.after.path]
    return [given.path, *["--entry", str(given.run_line)] * bool(given.run_line)]


def opened(choices: Choices, given: Given | LeftOut) -> Opened:
    if isinstance(given, LeftOut):
        return Opened([given], manifest=manifest_of(given, choices, None))
    try:
        histories, origin, compilation, leaps, left_out, shipment = _histories(given, choices)
    except InputError as error:
        return Opened(
            [LeftOut.of_error(error, given.name)], manifest=manifest_of(given, choices, None)
        )
    extra = ["--", *choices.compiler_arguments] * bool(choices.compiler_arguments)
    is_brief = choices.share is not None and len(histories) > choices.share
    parts: list[Subject | LeftOut] = []
    for name, steps in histories.items():
        if steps and (choices.function in (None, name) or name == ALL_FUNCTIONS):
            chosen = ["--function", name] * (len(histories) > 1)
            arguments = (*_naming(given), *chosen, *choices.options, *extra)
            shared = tuple(map(_ready_to_send, steps))
            rest = leaps.get(name), shipment, definition_by_debug_information(steps[0].before)
            parts.append(Subject(given.name, name, shared, origin, arguments, *rest, is_brief))
    manifest = manifest_of(given, choices, shipment)
    return Opened([*parts, *left_out], list(histories), compilation, manifest)


def _opened_for_the_cache(choices: Choices, given: Given | LeftOut) -> Opened:
    found = opened(choices, given)
    if isinstance(given, BuildCommand) and found.manifest:
        from ifcvt.cache.dependencies import dependencies_of

        found.dependencies = dependencies_of(given, found.manifest)
    return found


def in_detail(compilation: "Compilation", subjects: list[Subject]) -> list[Subject]:
    """The same subjects, with a step for each pass in place of their leaps."""
    from ifcvt.compilers.histories import pass_by_pass

    try:
        histories = pass_by_pass(compilation, {each.function: each.steps[0] for each in subjects})
    except InputError as error:
        lacking = unknown(f"its passes could not be had one by one: {error.cause}")
        histories = {each.function: [Step(each.steps[0].before, lacking)] for each in subjects}
    return [
        replace(
            each, steps=tuple(map(_ready_to_send, histories[each.function])), leap=each.steps[0]
        )
        for each in subjects
    ]


def need_compiling(everything: list[Given | LeftOut], choices: Choices) -> bool:
    return choices.has_compiler or any(isinstance(each, BuildCommand) for each in everything)


def open_all(
    everything: list[Given | LeftOut], choices: Choices, executor: Executor
) -> Iterator[Opened]:
    """In order. What needs a compiler is opened by the executor's processes."""
    if not need_compiling(everything, choices):
        yield from (opened(choices, each) for each in everything)
        return
    choices = replace(choices, has_spare_cores=executor.jobs >= 2 * len(everything))
    work = partial(_opened_for_the_cache if choices.is_cached else opened, choices)
    for given, found in executor.map(work, everything):
        name = given.file if isinstance(given, LeftOut) else given.name
        yield found or Opened([LeftOut(Omission.ERROR, name, "the process that compiled it died")])


def subjects_of(given: Given | LeftOut, choices: Choices) -> list[Subject]:
    """For a command that works on one input, and can do nothing without it."""
    found = opened(replace(choices, follows_objects=False), given)
    for part in found.parts[:1]:
        if isinstance(part, LeftOut):
            raise part.error
    if not found.parts:
        raise no_such_function(choices.function or "", found.names)
    return [each for each in found.parts if isinstance(each, Subject)]
