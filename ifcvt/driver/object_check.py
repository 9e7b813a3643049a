"""The last step of a function in a build: from its final MIR into its object."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from backend.errors import InputError
from backend.ir.types import NAME, unquoted
from backend.mir.reader import Document
from emulator.judge import judge
from emulator.link.objects import ObjectFile
from emulator.link.walk import compare_with_object
from emulator.verdict import Judgement, Settings, Verdict, internal_error, proved, unknown
from ifcvt.driver.results import Result, severity
from ifcvt.inputs.machine_code import Lifted, MachineFile
from ifcvt.inputs.model import OBJECT, BuiltObject, Histories, PassSpan
from ifcvt.inputs.unread import Unread, read

_PRIVATE = re.compile(rf"\n *@({NAME}) = private (?:[\w()]+ )*?(?:global|constant) (.*)")
_AFTER_INITIALISER = re.compile(
    r'(, (section "[^"]*"|align \d+|comdat[^,]*|![\w.]+ !\d+))*( #\d+)?$'
)
_MOST_NAMED = 3

_object_of = lru_cache(maxsize=2)(ObjectFile)


def built_object(path: str, data: bytes, histories: Histories) -> BuiltObject:
    sides = (each.after for steps in histories.values() for each in steps)
    ir = next((each.ir for each in sides if isinstance(each, Document) and each.ir), None)
    private = {
        unquoted(name): rest[: end.start()]
        for name, rest in _PRIVATE.findall(ir.source if ir else "")
        if (end := _AFTER_INITIALISER.search(rest, max(0, len(rest) - 1000)))
    }
    return BuiltObject(path, data, private)


def _taken_on_trust(unchecked: tuple[str, ...]) -> str:
    names = [name for name, _ in Counter(unchecked).most_common()]
    more = " and more" if names[_MOST_NAMED:] else ""
    return f"the compiler's assembler is right about {', '.join(names[:_MOST_NAMED])}{more}"


def _in_the_object(
    last: Unread, built: BuiltObject, settings: Settings
) -> Result | tuple[str, ...]:
    """If the bytes are the function's encoding, that is all, but for those that we cannot encode.

    Where they are not what we expect, they are judged as any machine code is.
    """
    function = read(last)
    found = compare_with_object(function, _object_of(built.data, built.path), built.private)
    if not found.mismatch:
        return found.unchecked
    doubt = Result("", "", unknown(f"its object may differ from its final MIR: {found.mismatch}"))
    lifted: Lifted | None = MachineFile(built.data, built.path).functions().get(last.name)
    if not lifted:
        return doubt
    other = lifted.read(function)
    judgement = judge(function, other, settings)
    if judgement.verdict in (Verdict.UNKNOWN, Verdict.TESTED):
        return doubt
    return Result.of(function, other, judgement, with_code=not judgement.passed)


def _outcomes(
    step: PassSpan, built: BuiltObject, settings: Settings
) -> list[Result | tuple[str, ...]]:
    if built.problem:
        return [Result("", "", unknown(built.problem))]
    if not isinstance(step.after, Document):
        return []  # it is the object's own bytes
    try:
        return [_in_the_object(each, built, settings) for each in (step.after, *step.outlined)]
    except InputError as error:
        return [Result("", "", unknown(f"we cannot read it in its object: {error.cause}"))]
    except Exception as error:  # one function must not cost the others their verdicts
        return [Result("", "", internal_error(error))]


def with_object_check(
    result: Result, last: PassSpan, built: BuiltObject, settings: Settings
) -> Result:
    """`result` is the verdict on all the passes, and `last` is a step that ends where they do.

    An encoding that is right needs no proof of its own: it carries on the last one that there is.
    """
    if isinstance(last.after, Judgement):
        return result
    result = replace(result, outlined=tuple(each.name for each in last.outlined))
    outcomes = _outcomes(last, built, settings)
    steps = [each for each in outcomes if isinstance(each, Result)]
    proofs = [result.judgement.proof, *(each.judgement.proof for each in reversed(result.steps))]
    if proof := next(filter(None, proofs), None):
        steps.append(Result("", "", proved(proof)))
    if not steps:
        return result
    step = min(steps, key=severity)
    unchecked = tuple(name for each in outcomes if isinstance(each, tuple) for name in each)
    if unchecked and step.judgement.passed:
        step.judgement = step.judgement.assuming(_taken_on_trust(unchecked))
    return result.with_step(OBJECT, step)
