"""Functions that a pass makes out of parts of others. They are judged as parts of their callers."""

import re
from collections.abc import Mapping

from backend.analysis.dataflow import reached
from ifcvt.inputs.unread import Unread, text_of

_CALLEE = re.compile(r"[@&]\"?([\w.$]+)")


def is_outlined(name: str) -> bool:
    return name.startswith("OUTLINED_FUNCTION_")


def called_from(caller: Unread, new: Mapping[str, Unread]) -> tuple[Unread, ...]:
    """Those of the new functions that it calls, itself or through them."""

    def callees(function: Unread) -> list[str]:
        return [name for name in _CALLEE.findall(text_of(function)) if name in new]

    names = reached(callees(caller), lambda name: callees(new[name])) if new else []
    return tuple(new[name] for name in names)
