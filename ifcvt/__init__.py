"""If-convert ARM Machine IR, and prove the result equal or show an input where it differs.

The names below are the public API. They load on first use, so that importing this package (as
pytest does for the plugin) costs nothing.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ifcvt.api import (
        Block,
        BranchAnalysis,
        Candidate,
        ContractError,
        Conversion,
        Function,
        Hooks,
        InputError,
        Instruction,
        Judgement,
        Kind,
        Module,
        Run,
        Verdict,
        Witness,
        check,
        convert,
        load,
        loads,
        report,
        run,
        to_mir,
    )

__all__ = [
    "Block",
    "BranchAnalysis",
    "Candidate",
    "ContractError",
    "Conversion",
    "Function",
    "Hooks",
    "InputError",
    "Instruction",
    "Judgement",
    "Kind",
    "Module",
    "Run",
    "Verdict",
    "Witness",
    "check",
    "convert",
    "load",
    "loads",
    "report",
    "run",
    "to_mir",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ifcvt' has no attribute '{name}'")
    from ifcvt import api

    return getattr(api, name)
