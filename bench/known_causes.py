"""Work out the fuzzer's list of known causes from the gallery: `python -m bench.known_causes`."""

import json
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path

import yaml

import ifcvt
from emulator.verdict import Kind
from ifcvt.compilers.portable import portable_for
from ifcvt.driver.options import Options
from ifcvt.fuzz import known
from ifcvt.fuzz.causes import cause_of
from ifcvt.inputs.commands import passes_of_flags, target_of_flags
from ifcvt.reduce.trials import CompilerUnderTest

GALLERY = Path(__file__).parent.parent / "fixtures" / "gallery"
RELEASE = 22
_OF_THE_TARGET = ("-mtriple", "-mcpu", "-mattr", "-run-pass", "-O")


def _entry(folder, llc):
    """None unless this release has the fault in MIR, and its cause can be told from others."""
    case = yaml.safe_load((folder / "case.yaml").read_text())
    majors = [int(each.partition(".")[0]) for each in case["fails_on"]]
    if RELEASE not in majors or not (folder / "input.mir").exists():
        return None
    flags = " ".join(case["llc_args"])
    stage = passes_of_flags(flags)[-1]
    function, *others = (
        portable_for(replace(e, target=e.target.overridden_by(target_of_flags(flags))), stage)
        for e in ifcvt.load(folder / "input.mir").functions
    )
    extra = tuple(each for each in case["llc_args"] if not each.startswith(_OF_THE_TARGET))
    compiler = CompilerUnderTest(replace(llc, stage=stage, extra=extra), others=tuple(others))
    trial = compiler.trial(function)
    assert trial.judgement.kind, f"{folder.name} is {trial.judgement.verdict}"
    cause = cause_of(compiler, trial)
    if cause.symptom == Kind.WRONG_CODE and len(cause.shapes + cause.traits) < 2:
        return None  # which would pass for the cause of any wrong code from its pass
    return {"case": folder.name, "since": min(majors), **asdict(cause)}


def text(llc=str(RELEASE)):
    llc = Options(llc=llc).find_llc()
    entries = filter(None, (_entry(each, llc) for each in sorted(GALLERY.iterdir())))
    return "[\n" + ",\n".join(f" {json.dumps(each)}" for each in entries) + "\n]\n"


if __name__ == "__main__":
    Path(str(files("ifcvt.fuzz").joinpath(known.FILE))).write_text(text())
