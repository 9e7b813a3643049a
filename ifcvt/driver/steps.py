"""The verdict on one step of one function."""

import re
from collections.abc import Mapping
from dataclasses import replace

from backend.contract import ContractError
from backend.errors import InputError, StructureError
from backend.mir.header import OF_RTL
from backend.mir.ir_function import IrFunction
from backend.mir.model import Function
from backend.mir.reader import Document
from backend.pipeline import Conversion, Pipeline, VerifierError
from backend.verify.encoding_rules import unencodable_instructions
from emulator.judge import judge
from emulator.kernel.proof import by_equality
from emulator.verdict import (
    Judgement,
    Kind,
    Settings,
    Verdict,
    internal_error,
    miscompiled,
    proved,
)
from ifcvt.driver.claims import without_claims
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.inputs.collector import set_aside_what_was_read
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.llvm_passes import PROLOGUE, SELECTION
from ifcvt.inputs.model import PassSpan
from ifcvt.inputs.unread import have_same_bytes, read, read_input

_FOREIGN_PROLOGUE = re.compile(r"\b(ghccc|swift\w*cc|split-stack|llvm\.eh\.sjlj)\b")


def run_passes(pipeline: Pipeline, function: Function) -> Conversion | Judgement:
    try:
        return pipeline.run(function)
    except ContractError as error:
        return miscompiled(Kind.BROKEN_CONTRACT, str(error))
    except VerifierError as error:
        return miscompiled(Kind(error.fault.kind), str(error))


def invalid_result(error: InputError) -> Judgement:
    """What would be bad input is, in the result of a pass, that pass's fault."""
    kind = Kind.BROKEN_CFG if isinstance(error, StructureError) else Kind.UNENCODABLE
    return miscompiled(kind, f"the result is not valid MIR: {error}")


def as_input_of(passes: tuple[str, ...], function: Function) -> Function:
    """MIR does not always show that it awaits its prologue or VPT blocks, but here we know it."""
    if PROLOGUE in passes and not function.frame.is_laid_out and function.header:
        function.frame = replace(function.frame, awaits_prologue=True)
    function.awaits_vpt_blocks = "arm-mve-vpt" in passes
    return function


def _as_output_of(passes: tuple[str, ...], function: Function) -> Function:
    """Before LLVM 19, a prologue that saves nothing leaves no sign, even if it should have."""
    if PROLOGUE in passes and function.header and not function.frame.is_laid_out:
        function.frame = replace(function.frame, awaits_prologue=False, is_laid_out=True)
    return function


def original_of(step: PassSpan) -> Function:
    return as_input_of(step.passes, read_input(step.before))


def other_side(before: Function, step: PassSpan, options: Options) -> Function | Judgement:
    """The function after the step, or why there is none."""
    if isinstance(step.after, Judgement):
        return step.after
    if step.after is None and not step.passes:
        from emulator.one_listing import judge_alone

        return judge_alone(before)
    if step.after is None:
        conversion = run_passes(replace(options.pipeline(), passes=step.passes), before)
        return conversion if isinstance(conversion, Judgement) else conversion.function
    if step.after is step.before:
        return before
    try:
        return _as_output_of(step.passes, read(step.after, before))
    except InputError as error:
        return invalid_result(error)


def proof_only(settings: Settings) -> Settings:
    return replace(settings, proof_only=True, shrinks=False)


def cannot_ship(final: Function) -> Judgement | None:
    """An instruction that the core cannot execute is a fault, even if no judged pass made it."""
    fault = None if OF_RTL in final.header else next(unencodable_instructions(final), None)
    return miscompiled(Kind.UNENCODABLE, str(fault)) if fault else None


def _from_ir(
    step: PassSpan,
    before: IrFunction,
    after: Function,
    settings: Settings,
    outlined: Mapping[str, Function],
) -> tuple[Function, Judgement]:
    from ifcvt.driver import from_ir

    source = step.before
    assert isinstance(source, Ir)
    if not source.selected:
        return before, from_ir.against_any_code(before, after, settings)
    is_selection = step.passes == (SELECTION,)
    selected = after if is_selection else as_input_of(step.passes, read_input(source.selected))
    if not step.is_end_to_end and (impossible := from_ir.impossible_instruction(source, selected)):
        return before, impossible
    if is_selection:
        return from_ir.of_selection(source, before, after, settings)
    if PROLOGUE not in step.passes:
        as_input_of((PROLOGUE,), after)
    first = from_ir.of_selection(source, before, selected, proof_only(settings))[1]
    if not first.passed and not settings.proof_only:
        shown, found = from_ir.of_later_code(source, before, after, settings, outlined)
        if found.kind:
            return shown, found
    return before, from_ir.chained(first, lambda: judge(selected, after, settings, outlined))


def _doubt_about(step: PassSpan, after: Function | None) -> str:
    text = after.ir.text + after.ir.attributes if after and after.ir else ""
    if PROLOGUE in step.passes and (found := _FOREIGN_PROLOGUE.search(text)):
        return f"we do not know what a prologue is meant to do for {found[0]}"
    return step.doubt


def judged(
    step: PassSpan, options: Options, settings: Settings | None = None, *, minds_claims: bool = True
) -> tuple[Function, Function | None, Judgement]:
    """With both sides. Raises `InputError` if the "before" side cannot be read."""
    before, after = original_of(step), None
    try:
        other = other_side(before, step, options)
        if isinstance(other, Judgement):
            judgement = other
        else:
            after, outlined = other, {each.name: read(each) for each in step.outlined}
            if not minds_claims:
                after = without_claims(other)
                outlined = {name: without_claims(each) for name, each in outlined.items()}
            set_aside_what_was_read()
            settings = settings or options.settings
            if step.is_end_to_end and (fault := cannot_ship(after)):
                judgement = fault
            elif isinstance(before, IrFunction):
                if isinstance(step.before, Ir) and (options.explains_everything or settings.runs):
                    step = step._replace(before=replace(step.before, share=1))
                before, judgement = _from_ir(step, before, after, settings, outlined)
            else:
                judgement = judge(before, after, settings, outlined)
    except InputError:  # a stack frame is read only when it is needed
        raise
    except Exception as error:  # one function must not cost the others their verdicts
        judgement = internal_error(error)
    if judgement.kind not in (None, Kind.CRASH) and (doubt := _doubt_about(step, after)):
        judgement = judgement.doubted(f"{doubt}, so this is in doubt: {judgement.reason}")
    return before, after, judgement


def unchanged(step: PassSpan) -> Judgement:
    """Of a step whose sides are known to be the same text, or the same bytes."""
    proof = by_equality(step.before, step.before if have_same_bytes(*step[:2]) else step.after)
    assert proof
    return proved(proof)


def result_of_step(step: PassSpan, options: Options, *, keeps_code: bool = False) -> Result:
    """The code of a step that does not pass is always kept. Raises `InputError` as `judged`."""
    if have_same_bytes(step.before, step.after):
        return Result(step.before.file, step.before.name, unchanged(step))
    # Other text is read even if it has not changed, so that a mistake in it is seen.
    given, is_idle = step.before, step.is_idle and not step.is_end_to_end
    if is_idle and isinstance(given, Document) and given.is_whole_output:
        return Result(given.file, given.name, unchanged(step), target=given.target)
    try:
        before, after, judgement = judged(step, options)
    except InputError:
        if isinstance(step.after, Judgement) and step.after.kind is Kind.CRASH:
            return Result(step.before.file, step.before.name, step.after)
        raise
    if judgement.passed and (not keeps_code or judgement.verdict is Verdict.UNCHANGED):
        return Result.of(before, after, judgement, with_code=False)
    result = Result.of(before, after, judgement, with_code=True)
    return replace(result, source_lines=step.source_lines)
