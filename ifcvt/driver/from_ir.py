"""The verdict on a step that starts from LLVM IR.

The proof is a chain: the IR is proved against selection's output, and that against the later code.
The passes on IR before selection are only tested, by runs that start from the backend's own input.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from backend.ir.model import UnsupportedError
from backend.ir.module import Definition
from backend.mir.ir_function import IrFunction, ir_function
from backend.mir.model import Function
from backend.verify.encoding_rules import unencodable_instructions
from emulator import budget
from emulator.from_ir import FromIr
from emulator.one_listing import judge_alone
from emulator.run.input_syntax import parse_settings
from emulator.run.ir.latitude import Latitude
from emulator.verdict import (
    Judgement,
    Kind,
    Settings,
    contradicted,
    miscompiled,
    proved,
    unknown,
)
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.llvm_passes import SELECTION

Outlined = Mapping[str, Function]
_ARM_INTRINSIC = re.compile(r"@llvm\.arm\.(\w+)")
_OWN_CONVENTION = re.compile(r"\b(naked|interrupt|swifterror|cc ?\d+|(?!arm_|fast)\w+cc)\b")
_RUNS_OF_ANY_CODE = 400
_IR_PASSES = "a pass on IR"


def function_of(source: Ir, definition: Definition) -> IrFunction:
    return ir_function(source.name, definition, source.target, source.file)


def _with_runs(judgement: Judgement, searched: Judgement) -> Judgement:
    coverage, more = judgement.coverage, searched.coverage
    coverage = replace(
        coverage, runs=coverage.runs + more.runs, not_run=coverage.not_run + more.not_run
    )
    return replace(judgement, coverage=coverage)


def _culprit(source: Ir, code: Function, found: Judgement, settings: Settings) -> str:
    """The first pass after which the IR does what the machine code does, on the same input."""
    assert found.witness and source.history
    inputs = parse_settings(found.witness.settings, found.witness.seed)
    unsure = ""
    for name, version in (*source.history(source.name), (SELECTION, source.ir)):
        try:
            run = (
                FromIr(function_of(source, version), settings)
                .runs(code, Latitude.IR_PASSES)
                .run(inputs)
            )
        except UnsupportedError:
            run = None
        if run and run.has_agreed:
            return _IR_PASSES if unsure or name == SELECTION else name
        unsure = "" if run and run.faults else unsure or name
    return f"{unsure} or later" if unsure else SELECTION


def _of_its_own_input(
    source: Ir, selected: Function, settings: Settings
) -> tuple[IrFunction, Judgement] | None:
    """A fault that only the backend's own input shows."""
    if not source.given:
        return None
    given = function_of(source, source.given)
    if "given" not in source.known or (source.known["given"].kind and not settings.proof_only):
        found = FromIr(given, settings, source.share).search(
            selected,
            Latitude.IR_PASSES,
            work=budget.SEARCH_FROM_IR // 3,
            asks_the_solver=source.share == 1,
        )
        if found.kind and not settings.proof_only:
            found = replace(found, culprit=_culprit(source, selected, found, settings))
        source.known["given"] = found
    return given, source.known["given"]


def impossible_instruction(source: Ir, selected: Function) -> Judgement | None:
    """If it stands for an intrinsic that a pass on IR has brought in, that pass is at fault."""
    if not (fault := next(unencodable_instructions(selected), None)):
        return None
    judgement = miscompiled(Kind.UNENCODABLE, str(fault))
    if not source.given or not source.history:
        return judgement
    own = set(_ARM_INTRINSIC.findall(source.given.text))
    for name in sorted(set(_ARM_INTRINSIC.findall(source.ir.text)) - own):
        if name.upper() in str(fault):
            bringers = (
                e for e, text in source.history(source.name) if f"@llvm.arm.{name}" in text.text
            )
            return replace(judgement, culprit=next(bringers, _IR_PASSES))
    return judgement


def of_selection(
    source: Ir, before: IrFunction, selected: Function, settings: Settings
) -> tuple[IrFunction, Judgement]:
    """The verdict on selection's output, after the version of the IR that any witness runs."""
    judge = FromIr(before, settings, source.share)
    if "proof" not in source.known:
        source.known["proof"] = judge.proof(selected)
    judgement = source.known["proof"]
    if settings.runs or not (judgement.passed or settings.proof_only):
        found = judge.search(selected, Latitude.NONE, asks_the_solver=not judgement.passed)
        if found.kind and judgement.passed:
            return before, contradicted(found.witness)
        if found.kind:
            return before, found
        judgement = source.known["runs"] = _with_runs(judgement, found)
    if (judgement.passed or not settings.proof_only) and (
        own := _of_its_own_input(source, selected, settings)
    ):
        return own if own[1].kind else (before, _with_runs(judgement, own[1]))
    return before, judgement


def chained(first: Judgement, second: Callable[[], Judgement]) -> Judgement:
    """Of two steps, of which the second begins where the first ends."""
    if not first.passed or not first.proof:
        return first if not first.witness else first.doubted(first.reason)
    rest = second()
    if not rest.passed or not rest.proof:
        return replace(rest, witness=None)  # which is of other code than this step begins with
    whole = proved(first.proof.then(rest.proof), rest.reason).assuming(*rest.assumptions)
    return _with_runs(replace(whole, coverage=rest.coverage), first)


def of_later_code(
    source: Ir, before: IrFunction, code: Function, settings: Settings, outlined: Outlined
) -> tuple[IrFunction, Judgement]:
    """By runs alone. They can go where those of selection's output could not."""
    if source.share < 1 and "runs" in source.known and source.known["runs"].coverage.runs:
        return before, unknown("")
    found = FromIr(before, settings, source.share).search(code, Latitude.NONE, outlined)
    if found.kind or not source.given:
        return before, found
    given = function_of(source, source.given)
    found = FromIr(given, settings, source.share).search(code, Latitude.IR_PASSES, outlined)
    if found.kind:
        found = replace(found, culprit=_culprit(source, code, found, settings))
    return given, found


def against_any_code(before: IrFunction, code: Function, settings: Settings) -> Judgement:
    """Machine code that some other compiler, or another run of this one, has made."""
    if (alone := judge_alone(code)).kind is Kind.UNENCODABLE:
        return alone
    heading = before.definition.text.lstrip().partition("@")[0]
    is_ordinary = not _OWN_CONVENTION.search(f"{heading} {before.definition.attributes}")
    breach = alone if alone.kind and is_ordinary else None
    if heading.startswith(("define internal", "define private")):
        return breach or unknown("it is static, so a compiler may have fitted it to its callers")
    judge = FromIr(before, settings)
    work = 4 * budget.SEARCH_FROM_IR
    found = judge.search(code, Latitude.ANY_COMPILER, work=work, most_runs=_RUNS_OF_ANY_CODE)
    if found.kind:
        return found
    if breach:
        return breach
    runs, problems = found.coverage.runs, found.coverage.not_run
    reason = (
        f"no proof, and no difference in {runs} runs"
        if runs
        else "no proof, and no run could be compared"
    )
    return replace(found, reason=": ".join([reason, *problems]))
