"""The Python API. Import these names from `ifcvt`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike, fspath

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
from ifcvt.inputs.sources import Source
from ifcvt.reports import text


def loads(mir: str, *, triple: str = "", cpu: str = "", file: str = "<text>") -> Module:
    """Read MIR, a listing, or the "before" side of a pasted dump."""
    clean = mir.removeprefix("\ufeff").replace("\r\n", "\n")
    return Source.of_text(clean, file, Target(triple, cpu)).module()


def load(
    path: str | PathLike[str], *, triple: str = "", cpu: str = "", signatures: Iterable[str] = ()
) -> Module:
    """Read what `loads` does, or ELF. `signatures` are as for `--signature`."""
    return Source.of_file(fspath(path), Target(triple, cpu), tuple(signatures)).module()


def to_mir(code: Function | Module) -> str:
    return module_text(code) if isinstance(code, Module) else function_text(code)


def convert(
    function: Function,
    *,
    cost: str = "auto",
    passes: Iterable[str] = ("if-converter",),
    disable: Iterable[str] = (),
    hooks: type[Hooks] | None = None,
    fault: str | None = None,
) -> Conversion:
    """Run passes on a copy of the function. Raises `ContractError` if the hooks break the rules."""
    pipeline = pipeline_for(passes, cost, disable, fault, explain=True)
    if hooks:
        pipeline = replace(pipeline, parts=replace(pipeline.parts, hooks=hooks))
    return pipeline.run(function)


def check(
    before: Function, after: Function, *, seed: int = 0, runs: int = 0, effort: int = 1
) -> Judgement:
    return judge(before, after, Settings(seed, runs, effort=effort))


def report(before: Function, after: Function, judgement: Judgement) -> str:
    """The judgement as `ifcvt check` prints it."""
    return text.report_of(before, after, judgement)


def run(
    function: Function, *, memory: Mapping[int, int] | None = None, seed: int = 0, **registers: int
) -> Run:
    """Run from the entry. `memory` gives words by address, and what is not given is zero."""
    settings = [f"{name}={value}" for name, value in registers.items()]
    settings += [f"[{address}]={word}" for address, word in (memory or {}).items()]
    return run_program(Program(function), parse_settings(settings, seed))
