"""The last steps of a function in a build: into its object, and from there into the image."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from backend.binary.formats import elf_tables as elf
from backend.errors import InputError
from backend.ir.types import NAME, unquoted
from backend.mir.reader import Document
from emulator.judge import judge
from emulator.link.claims import symbol_of
from emulator.link.image import LinkedImage
from emulator.link.linking import Linked
from emulator.link.objects import ObjectFile
from emulator.link.walk import tie
from emulator.verdict import Judgement, Settings, Verdict, unknown
from ifcvt.driver.results import Result, StepVerdict, severity
from ifcvt.inputs.files import read_bytes
from ifcvt.inputs.machine_code import Lifted, MachineFile
from ifcvt.inputs.model import IMAGE, OBJECT, Histories, Shipment, Step
from ifcvt.inputs.sources import Unread, read

_PRIVATE = re.compile(rf"\n *@({NAME}) = private (?:[\w()]+ )*?(?:global|constant) (.*)")
_AFTER_INITIALISER = re.compile(
    r'(, (section "[^"]*"|align \d+|comdat[^,]*|![\w.]+ !\d+))*( #\d+)?$'
)
_MOST_NAMED = 3

_object_of = lru_cache(maxsize=2)(ObjectFile)


@lru_cache(maxsize=1)
def _image_of(data: bytes, path: str) -> LinkedImage:
    if not (linked := ObjectFile(data, path)).is_linked:
        raise InputError("it is an object, and --image takes what the linker made", path)
    return LinkedImage(linked)


def image_at(path: str) -> LinkedImage:
    return _image_of(read_bytes(path), path)


def _in_the_image(built: ObjectFile, path: str) -> tuple[dict[str, Judgement], str]:
    """What has become of each function, and what is wrong with the rest of the object."""
    linked = Linked(built, image := image_at(path))
    functions = [each for each in built.symbols if each.is_function and built.is_defined(each)]
    problems = {at: f"the image differs from the object: {e}" for at, e in linked.problems.items()}
    of_functions = {each.section for each in functions}
    verdicts = {}
    for each in functions:
        if linked.is_replaced(each):
            verdict = Judgement(Verdict.UNCHANGED, reason="the image has a stronger definition")
        elif each.section in problems:
            verdict = unknown(problems[each.section])
        elif each.section in linked.bases:
            verdict = Judgement(Verdict.PROVED)
        elif each.binding == elf.LOCAL and not image.locals:
            verdict = unknown("the image has no local symbols, and nothing in it leads here")
        else:
            verdict = Judgement(Verdict.UNCHANGED, reason="the linker has left it out")
        verdicts[each.name] = verdict
    return verdicts, next((e for at, e in problems.items() if at not in of_functions), "")


def outcome_in_image(path: str, image: str) -> object:
    """All by which an image bears on the verdicts for an object. The cache relies on that."""
    return _in_the_image(_object_of(read_bytes(path), path), image)


def shipment_of(path: str, data: bytes, histories: Histories, image: str | None) -> Shipment:
    sides = (each.after for steps in histories.values() for each in steps)
    ir = next((each.ir for each in sides if isinstance(each, Document) and each.ir), None)
    private = {
        unquoted(name): rest[: end.start()]
        for name, rest in _PRIVATE.findall(ir.source if ir else "")
        if (end := _AFTER_INITIALISER.search(rest, max(0, len(rest) - 1000)))
    }
    if not image:
        return Shipment(path, data, private)
    verdicts, problem = _in_the_image(_object_of(data, path), image)
    return Shipment(path, data, private, verdicts, image_problem=problem)


def _taken_on_trust(unchecked: tuple[str, ...]) -> str:
    names = [name for name, _ in Counter(unchecked).most_common()]
    listed = ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
    return f"the compiler's assembler is right about {listed}" * bool(names)


def _in_the_object(last: Unread, shipment: Shipment, settings: Settings) -> Result:
    """Where the bytes are not what we expect, they are judged as any machine code is."""
    function = read(last)
    found = tie(function, _object_of(shipment.data, shipment.path), shipment.private)
    if not found.mismatch:
        assumption = _taken_on_trust(found.unchecked)
        return Result("", "", Judgement(Verdict.PROVED).assuming(assumption))
    doubt = Result("", "", unknown(f"its object may differ from its last form: {found.mismatch}"))
    lifted: Lifted | None = MachineFile(shipment.data, shipment.path).functions().get(last.name)
    if not lifted:
        return doubt
    other = lifted.read(function)
    judgement = judge(function, other, settings)
    if judgement.verdict in (Verdict.UNKNOWN, Verdict.TESTED):
        return doubt
    return Result.of(function, other, judgement, with_code=not judgement.passed)


def _steps(step: Step, shipment: Shipment, settings: Settings) -> dict[str, Result]:
    if shipment.problem:
        return {OBJECT: Result("", "", unknown(shipment.problem))}
    assert isinstance(step.after, Document)
    own = (step.after, *step.outlined)
    try:
        results = [_in_the_object(each, shipment, settings) for each in own]
    except Exception as error:  # one function must not cost the others their verdicts
        cause = error.cause if isinstance(error, InputError) else f"internal error: {error!r}"
        results = [Result("", "", unknown(f"we cannot read it in its object: {cause}"))]
    steps = {OBJECT: min(results, key=lambda each: (severity(each), not each.judgement.assumption))}
    if shipment.in_image is not None:
        built = _object_of(shipment.data, shipment.path)
        entries = [symbol_of(each.name, built) for each in own]
        lacking = unknown("it has no symbol by which to find it in the image")
        verdicts = [shipment.in_image.get(each.name if each else "", lacking) for each in entries]
        verdicts += [unknown(shipment.image_problem)] * bool(shipment.image_problem)
        steps[IMAGE] = Result("", "", next((e for e in verdicts if not e.passed), verdicts[0]))
    return steps


def with_shipment(result: Result, leap: Step, shipment: Shipment, settings: Settings) -> Result:
    """`result` is the verdict on all the passes, over which `leap` goes."""
    if isinstance(leap.after, Judgement):
        return result
    for name, each in _steps(leap, shipment, settings).items():
        steps = (*result.steps, StepVerdict((name,), each.judgement))
        verdict = result.judgement
        if severity(each) < severity(result) and not each.judgement.passed:
            verdict = replace(each.judgement, coverage=verdict.coverage)
            code = each.before, each.after
            result = replace(result, before=code[0], after=code[1], source_lines=({}, {}))
            result.deciding_step = len(steps) - 1
        elif verdict.passed:
            verdict = replace(verdict, verdict=Verdict.PROVED).assuming(*each.judgement.assumptions)
        result = replace(result, judgement=verdict, steps=steps)
    return result
