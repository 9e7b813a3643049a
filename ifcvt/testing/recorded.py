"""A folder with a `case.yaml`: a fault of some compiler, with its outputs recorded.

`bad.mir` must be miscompiled from `input.mir`, and `good.mir` must not. So the folder tests the
judge without that compiler, while `input.mir` is a fixture like any other. If we lack its pass,
it is only read unless an llc is named.
"""

from pathlib import Path

import yaml

from backend.errors import InputError
from backend.mir.target import Target
from backend.pipeline import PASSES
from emulator.verdict import Kind
from ifcvt.driver.options import Options
from ifcvt.driver.proving import result_of
from ifcvt.driver.subjects import subjects_of
from ifcvt.inputs.commands import passes_of_flags, target_of_flags
from ifcvt.inputs.files import read_text
from ifcvt.inputs.given import File, FilePair
from ifcvt.inputs.model import LeftOut
from ifcvt.reports import text
from ifcvt.testing.runner import FixtureOutcome, Runner

CASE_FILE = "case.yaml"
_OUTPUTS = ("bad.mir", "good.mir")


def _case_beside(path: Path) -> tuple[str, list[str]] | None:
    """The kind of fault, and llc's flags."""
    file = path.with_name(CASE_FILE)
    if not file.is_file():
        return None
    try:
        case = yaml.load(read_text(str(file)), Loader=yaml.BaseLoader)
        if not all(isinstance(each, str) for each in (case["kind"], *case["llc_args"])):
            raise TypeError
    except (yaml.YAMLError, RecursionError, KeyError, TypeError):
        raise InputError("a case needs a 'kind' and a list of 'llc_args'", str(file), 1) from None
    return case["kind"], case["llc_args"]


def _recorded(path: Path, kind: str, target: Target) -> list[FixtureOutcome]:
    own_input = path.with_name(f"{path.stem}-input.mir")
    before = own_input if own_input.is_file() else path.with_name("input.mir")
    outcomes = []
    options = Options(target.triple, target.cpu, target.restrict_it, features=target.features)
    for subject in subjects_of(FilePair(File(str(before)), File(str(path))), options):
        result = result_of(subject, options)
        if isinstance(result, LeftOut):
            raise result.error
        judgement, report = result.judgement, text.plain(text.result_lines(result))
        if path.name == "good.mir":
            problem = "" if judgement.passed else "it was recorded as right, but:"
        elif judgement.kind in (kind, Kind.WRONG_CODE):
            problem = ""
        else:
            problem = f"it was recorded as miscompiled ({kind}), but:"
        outcomes.append(
            FixtureOutcome(str(path), result.function, [f"{problem}\n{report}"] if problem else [])
        )
    return outcomes


def run_file(runner: Runner, file: str) -> list[FixtureOutcome] | InputError:
    """A fixture, or a file of a recorded case."""
    path = Path(file)
    try:
        kind, flags = (file != "-" and _case_beside(path)) or ("", [])
        if kind and path.name in _OUTPUTS:
            return _recorded(path, kind, target_of_flags(" ".join(flags)))
        is_ours = set(passes_of_flags(" ".join(flags))) <= set(PASSES)
        if not is_ours and not runner.release:
            flags = [each for each in flags if each.startswith("-m")] + ["-run-pass=none"]
        return runner.outcomes(file, flags)
    except InputError as error:
        return error if error.file else InputError(error.cause, file)
