"""The causes of the gallery's faults, which `python -m bench.known_causes` works out."""

import json
from functools import cache
from importlib.resources import files

from emulator.verdict import Kind
from ifcvt.fuzz.causes import Cause

FILE = "known.json"


@cache
def known_causes(major: int) -> dict[Cause, str]:
    """Those that this release of LLVM may have, each with the name of its case."""
    listed = json.loads(files("ifcvt.fuzz").joinpath(FILE).read_text())
    return {Cause.of_json(each): each["case"] for each in listed if each["since"] <= major}


def case_like(cause: Cause, gallery: dict[Cause, str]) -> str:
    """Wrong code that needs less than a case does is taken for new."""
    alike = (each for each in gallery if each.covers(cause))
    sure = (each for each in alike if cause.kind != Kind.WRONG_CODE or each.may_explain(cause))
    closest = max(sure, key=lambda each: len({*each.traits} & {*cause.traits}), default=None)
    return gallery[closest] if closest else ""
