"""If-convert ARM Machine IR, and prove the result equal or show an input where it differs.

The names below are the public API. They load on first use, so that importing this package (as
pytest does for the plugin) costs nothing.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ifcvt.api import *  # noqa: F403

# ruff: noqa: F405
__all__ = [
    "Block",
    "BranchAnalysis",
    "Candidate",
    "Change",
    "ContractError",
    "Conversion",
    "Function",
    "Hooks",
    "InputError",
    "Instruction",
    "Judgement",
    "Kind",
    "LeftOut",
    "Module",
    "Reduction",
    "Result",
    "Run",
    "Summary",
    "Verdict",
    "Witness",
    "check",
    "check_build",
    "check_files",
    "compile",
    "convert",
    "load",
    "loads",
    "reduce_file",
    "report",
    "run",
    "to_mir",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ifcvt' has no attribute '{name}'")
    from ifcvt import api

    return getattr(api, name)
