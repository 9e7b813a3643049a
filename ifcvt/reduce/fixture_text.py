"""A reduced failure, written as a fixture."""

import shlex

from backend.mir.model import Function
from backend.mir.reader import Document
from ifcvt.compilers.llc import target_flags
from ifcvt.compilers.portable import NEWEST, file_text, renamed
from ifcvt.compilers.printing import function_as_llc_prints
from ifcvt.reduce.trials import CompilerUnderTest, Trial
from ifcvt.reports.text import printable
from ifcvt.testing.filecheck.text import escaped


def llc_flags(compiler: CompilerUnderTest, trial: Trial) -> list[str]:
    flags = target_flags(trial.before.target, is_thumb=trial.before.is_thumb)
    passes = ",".join(compiler.pipeline.passes)
    return compiler.llc.flags(flags) if compiler.llc else [*flags, f"-run-pass={passes}"]


def _wrong_output(compiler: CompilerUnderTest, function: Function) -> str:
    """As it is printed. Empty if the pass crashes."""
    if not compiler.llc:
        after = compiler.trial(function).after
        return function_as_llc_prints(after, simplify=False) if after else ""
    llc = compiler.llc
    spelled = [*map(compiler.spelled, (function, *compiler.others))]
    output = llc.convert_respelled(spelled).get("f")
    return output.text if isinstance(output, Document) else ""


def _forbidding(output: str) -> list[str]:
    """Nobody knows yet what a fix will print, so the check lines forbid just what is wrong."""
    body = output.partition("\nbody:")[2].partition("\n...")[0].split("\n")[1:]
    lines = [escaped(each.strip()) for each in body if each.strip()]
    return [
        "# This forbids the wrong code. Once it is fixed, `ifcvt test --update` records the new.",
        "# CHECK-LABEL: body:",
        "# CHECK-NOT: " + "{{[[:space:]]+}}".join(["|", *lines, "..."]),
    ]


def fixture_text(compiler: CompilerUnderTest, trial: Trial) -> str:
    """It fails under `ifcvt test`, and under lit, for as long as the fault is there.

    It is spelled for the release that has the fault.
    """
    judgement = trial.judgement
    who = str(compiler.llc.release) if compiler.llc else "ifcvt"
    function = renamed(trial.before, "f")
    output = _wrong_output(compiler, function)
    pipe = " | FileCheck %s" if output else ""
    lines = [f"# RUN: llc {shlex.join(llc_flags(compiler, trial))} %s -o -{pipe}"]
    if not compiler.llc:
        options = compiler.pipeline.options
        disabled = "".join(f" --disable {each}" for each in sorted(options.disabled))
        lines.append(f"# OPTIONS: --cost {options.cost.value}{disabled}")
    lines.append(printable(f"# {who}: {judgement.kind}: {judgement.reason}").replace("\n", " "))
    if output:
        lines += _forbidding(output)
    major = compiler.llc.release.major if compiler.llc else NEWEST
    spelled = [*map(compiler.spelled, (function, *compiler.others))]
    return "\n".join(lines) + "\n" + file_text(spelled, major)
