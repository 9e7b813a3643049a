"""Users' choice of passes, cost model and fault, checked and made into a pipeline."""

from collections.abc import Collection, Iterable

from backend.cost import CostModel
from backend.errors import InputError
from backend.ifconvert.plan import SWITCHES, ConversionOptions
from backend.pipeline import PASSES, Parts, Pipeline


def _known(what: str, names: Iterable[str], choices: Collection[str]) -> tuple[str, ...]:
    chosen = tuple(name for each in names for name in each.split(",") if name)
    for name in chosen:
        if name not in choices:
            raise InputError(f"unknown {what} '{name}': choose from {', '.join(choices)}")
    return chosen


def parts_with(fault: str | None) -> Parts:
    if not fault:
        return Parts()
    from backend.faults import FAULTS

    return FAULTS[_known("fault", [fault], FAULTS)[0]]


def pipeline_for(
    passes: Iterable[str] = ("if-converter",),
    cost: str = "auto",
    disable: Iterable[str] = (),
    fault: str | None = None,
    *,
    explain: bool = False,
    verify_each: bool = False,
) -> Pipeline:
    _known("cost model", [cost], [each.value for each in CostModel])
    options = ConversionOptions(CostModel(cost), frozenset(_known("shape", disable, SWITCHES)))
    return Pipeline(
        _known("pass", passes, PASSES), options, parts_with(fault), explain, verify_each
    )
