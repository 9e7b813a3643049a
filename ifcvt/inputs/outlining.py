"""Functions that a pass makes out of parts of others. They are judged as parts of their callers."""

import re
from collections.abc import Mapping

from ifcvt.inputs.unread import Unread, text_of

_CALLEE = re.compile(r"[@&]\"?([\w.$]+)")


def is_outlined(name: str) -> bool:
    return name.startswith("OUTLINED_FUNCTION_")


def called_from(caller: Unread, new: Mapping[str, Unread]) -> tuple[Unread, ...]:
    """Those of the new functions that it calls, itself or through them."""
    found: dict[str, Unread] = {}
    waiting = [caller] if new else []
    while waiting:
        for name in _CALLEE.findall(text_of(waiting.pop())):
            if name in new and name not in found:
                found[name] = new[name]
                waiting.append(new[name])
    return tuple(found.values())
