"""The Python API. Import these names from `ifcvt`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike, fspath
from os.path import isdir, join
from typing import Any, NamedTuple

from backend.contract import ContractError as ContractError
from backend.cost import Candidate as Candidate
from backend.errors import InputError as InputError
from backend.hooks import BranchAnalysis as BranchAnalysis
from backend.hooks import Hooks as Hooks
from backend.mir.instruction import Instruction as Instruction
from backend.mir.model import Block as Block
from backend.mir.model import Function as Function
from backend.mir.model import Module as Module
from backend.mir.target import Target
from backend.mir.writer import function_text, module_text
from backend.pipeline import Conversion as Conversion
from emulator.code.program import Program
from emulator.judge import judge
from emulator.run.input_syntax import parse_settings
from emulator.run.single import Run as Run
from emulator.run.single import run_program
from emulator.verdict import Judgement as Judgement
from emulator.verdict import Kind as Kind
from emulator.verdict import Settings
from emulator.verdict import Verdict as Verdict
from emulator.witness import Witness as Witness
from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result as Result
from ifcvt.driver.results import Summary as Summary
from ifcvt.inputs.builds import DATABASE, BuildCommand
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.given import Content, File, given_by
from ifcvt.inputs.kinds import FileKind
from ifcvt.inputs.llvm_passes import Start
from ifcvt.inputs.model import LeftOut as LeftOut
from ifcvt.inputs.model import Omission
from ifcvt.inputs.sources import Source
from ifcvt.inputs.unread import read
from ifcvt.reduce.reduction import Reduction as Reduction
from ifcvt.reports import text

Path = str | PathLike[str]


def loads(mir: str, *, triple: str = "", cpu: str = "", file: str = "<text>") -> Module:
    """Read MIR, a listing, or the "before" side of a pasted dump."""
    content = Content.parts_of(file, mir.encode("utf-8", UNDECODABLE))[-1]
    return Source.of(content, Target(triple, cpu)).module()


def load(
    path: Path,
    *,
    triple: str = "",
    cpu: str = "",
    signatures: Iterable[str] = (),
    llc: Path | int | None = None,
    flags: Iterable[str] = (),
    stage: str | None = None,
) -> Module:
    """Read what `loads` does, ELF or an archive. `signatures` are as for `--signature`.

    C, C++, IR and bitcode are compiled by `llc`, or by the newest LLVM there is, as far as the end
    of register allocation, or as far as the input of the pass `stage`.
    """
    content = File.at(fspath(path)).read()
    if content.kind not in (FileKind.C, FileKind.IR, FileKind.BITCODE):
        if llc or stage or flags:
            cause = f"it is {content.kind.value}, and llc=, flags= and stage= are for C and IR"
            raise InputError(cause, content.file)
        return Source.of(content, Target(triple, cpu), signatures).module()
    changes = compile(path, triple=triple, cpu=cpu, llc=llc, flags=flags, stage=stage)
    return Module([each.before for each in changes], "")


class Change(NamedTuple):
    """What a compiler made of one function."""

    before: Function
    after: Function
    passes: tuple[str, ...]
    outlined: Mapping[str, Function]  # new functions, which `after` calls


def compile(path: Path, **options: Any) -> list[Change]:
    """Run the compiler that `ifcvt check` would, and judge nothing.

    With neither `llc` nor `gcc`, that is a build's own compiler, or else the newest LLVM there is.
    The "before" side is the MIR after register allocation, or as `from_` or `stage` says.
    """
    from ifcvt.compilers import releases
    from ifcvt.driver.steps import original_of, other_side
    from ifcvt.driver.subjects import subjects_of

    chosen = Options.of(**options)
    chosen = replace(chosen, from_=chosen.from_ or Start.ALLOCATED)
    given = given_by(fspath(path), None, has_compiler=True)
    if not chosen.has_compiler and not any(isinstance(each, BuildCommand) for each in given):
        chosen = replace(chosen, llc=releases.newest().llc)
    chosen.validate()
    changes = []
    for subject in (e for each in chosen.given(fspath(path)) for e in subjects_of(each, chosen)):
        for step in subject.steps:
            if isinstance(step.after, Judgement):
                raise InputError(f"{subject.function}: {step.after.reason}", subject.file)
            before = original_of(step)
            if isinstance(after := other_side(before, step, chosen), Judgement):
                raise InputError(f"{subject.function}: {after.reason}", subject.file)
            outlined = {each.name: read(each) for each in step.outlined}
            changes.append(Change(before, after, step.passes, outlined))
    return changes


def to_mir(code: Function | Module) -> str:
    return module_text(code) if isinstance(code, Module) else function_text(code)


def convert(
    function: Function,
    *,
    cost: str = "auto",
    passes: Iterable[str] = ("if-converter",),
    disable: Iterable[str] = (),
    hooks: Hooks | type[Hooks] | None = None,
    fault: str | None = None,
) -> Conversion:
    """Run passes on a copy of the function. Raises `ContractError` if the hooks break the rules."""
    pipeline = pipeline_for(passes, cost, disable, fault, explain=True)
    if hooks is not None:
        if not (isinstance(hooks, Hooks) or (isinstance(hooks, type) and issubclass(hooks, Hooks))):
            wanted = "a subclass of ifcvt.Hooks, or an instance of one"
            raise TypeError(f"hooks= takes {wanted}, and not {hooks!r}")
        hooks_for = hooks.bind if isinstance(hooks, Hooks) else hooks
        pipeline = replace(pipeline, parts=replace(pipeline.parts, hooks=hooks_for))
    return pipeline.run(_function(function, "convert"))


def _function(given: object, name: str) -> Function:
    if isinstance(given, Function):
        return given
    hint = "take one from load(path).functions, or give paths to check_files"
    raise TypeError(f"{name} takes a Function, and not {type(given).__name__}: {hint}")


def check(
    before: Function,
    after: Function,
    *,
    seed: int = 0,
    runs: int = 0,
    effort: int = 1,
    outlined: Mapping[str, Function] | None = None,
) -> Judgement:
    """Judge one pair. `outlined` is as in a `Change`."""
    sides = _function(before, "check"), _function(after, "check")
    return judge(*sides, Settings(seed, runs, effort=effort), outlined)


def check_files(path: Path, after: Path | None = None, **options: Any) -> Summary:
    """What `ifcvt check` does, with its options by name, but printing nothing.

    Raises `InputError` if bad input leaves nothing to judge. Otherwise that is in `left_out`.
    """
    from ifcvt.inspection import Inspection

    paths = [fspath(each) for each in (path, after) if each is not None]
    summary = Inspection(Options.of(**options)).run(*paths)
    errors = [each.error for each in summary.left_out if each.why is Omission.ERROR]
    if errors and not summary.results:
        raise errors[0]
    return summary


def check_build(path: Path, **options: Any) -> Summary:
    """`check_files` for a compilation database, or for the folder that holds it and no more."""
    return check_files(join(path, DATABASE) if isdir(path) else path, **options)


def reduce_file(path: Path, after: Path | None = None, **options: Any) -> Reduction:
    """What `ifcvt reduce` does, with its options by name."""
    from ifcvt.reduce.reducing import reduction_of

    return reduction_of(fspath(path), Options.of(**options), after=fspath(after) if after else None)


def report(before: Function, after: Function, judgement: Judgement) -> str:
    """The judgement as `ifcvt check` prints it."""
    return text.report_of(before, after, judgement)


def run(
    function: Function, *, memory: Mapping[int, int] | None = None, seed: int = 0, **registers: int
) -> Run:
    """Run from the entry. `memory` gives words by address, and what is not given is zero."""
    settings = [f"{name}={value}" for name, value in registers.items()]
    settings += [f"[{address}]={word}" for address, word in (memory or {}).items()]
    return run_program(Program(_function(function, "run")), parse_settings(settings, seed))
