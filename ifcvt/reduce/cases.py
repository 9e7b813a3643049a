"""A reduced failure, written as a fixture."""

import shlex

from ifcvt.compilers.driver import target_flags
from ifcvt.compilers.portable import NEWEST, renamed, standalone_text
from ifcvt.reduce.oracle import Oracle, Trial
from ifcvt.reports.text import printable


def llc_flags(oracle: Oracle, trial: Trial) -> list[str]:
    flags = target_flags(trial.before.target, is_thumb=trial.before.is_thumb)
    passes = ",".join(oracle.pipeline.passes)
    return oracle.llc.flags(flags) if oracle.llc else [*flags, f"-run-pass={passes}"]


def fixture_text(oracle: Oracle, trial: Trial) -> str:
    """It fails under `ifcvt test` for as long as the fault is there.

    It is spelled for the release that has the fault.
    """
    judgement = trial.judgement
    who = str(oracle.llc.release) if oracle.llc else "ifcvt"
    lines = [f"# RUN: llc {shlex.join(llc_flags(oracle, trial))} %s -o -"]
    if not oracle.llc:
        options = oracle.pipeline.options
        disabled = "".join(f" --disable {each}" for each in sorted(options.disabled))
        lines.append(f"# OPTIONS: --cost {options.cost.value}{disabled}")
    lines.append(printable(f"# {who}: {judgement.kind}: {judgement.reason}").replace("\n", " "))
    major = oracle.llc.release.major if oracle.llc else NEWEST
    return "\n".join(lines) + "\n" + standalone_text([renamed(trial.before, "f")], major)
