"""Whether an exception gets out of each call, or ends the program.

A function's table lists the calls that it may get out of. With no table, those are all of them.
Landing pads are a part of the code, and the proof covers them.
"""

import re
from collections import defaultdict
from collections.abc import Callable

from backend.binary.image import GapError
from backend.binary.lifting.walk import RoutineWalk
from backend.rtl.syntax import texts_of_insns
from isa.row import CALL

EH_REGION = re.compile(r"REG_EH_REGION \(const_int (-?\d+)")
_NEVER_THROWS = (0, -(2**31))  # any other negative region is one that must not be left
_CALLEE = re.compile(r'\(call \(mem\S* (?:\(symbol_ref\S* \("\*?([^"]*)"\))?')


def require_call_sites(rtl: str, walk: RoutineWalk, name_of: Callable[[str], str]) -> None:
    """Calls are told apart only by their callees. Raises `GapError`."""
    if walk.sites is None and "REG_EH_REGION (const_int -" not in rtl:
        return
    may_get_out: defaultdict[str, set[bool]] = defaultdict(set)
    for code, _, text in texts_of_insns(rtl):
        if code == "call_insn" and (callee := _CALLEE.search(text)):
            note = EH_REGION.search(text)
            region = int(note[1]) if note else 1
            answers = {True, False} if region in _NEVER_THROWS else {region > 0}
            may_get_out[name_of(callee[1]) if callee[1] else ""] |= answers
    for item in walk.items.values():
        if item.op and item.op.flow is CALL and item.callee in may_get_out:
            gets_out = walk.sites is None or item.site is not None
            if gets_out not in may_get_out[item.callee]:
                fate = "gets out" if gets_out else "ends the program"
                name = item.callee or "an indirect callee"
                raise GapError(f"only by the object's table, an exception from {name} {fate}")
