"""The stage after all entries of a build have been judged: from their objects into the image."""

import hashlib
from dataclasses import replace
from functools import lru_cache

from backend.binary.formats import elf_tables as elf
from backend.errors import InputError
from emulator.link.claims import symbol_of
from emulator.link.image import LinkedImage
from emulator.link.linking import Linked
from emulator.link.objects import ObjectFile
from emulator.verdict import Judgement, Verdict, unknown
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.driver.units import Unit
from ifcvt.inputs.files import read_bytes
from ifcvt.inputs.model import IMAGE, OBJECT, LeftOut, Maker, Omission


@lru_cache(maxsize=1)
def _image_of(data: bytes, path: str) -> LinkedImage:
    if not (linked := ObjectFile(data, path)).is_linked:
        raise InputError("it is an object, and --image takes what the linker made", path)
    return LinkedImage(linked)


def image_at(path: str) -> LinkedImage:
    return _image_of(read_bytes(path), path)


def object_of(unit: Unit) -> ObjectFile | None:
    """The object that its results are about. None if it has none, or not what its command makes."""
    files = unit.manifest.files if unit.manifest else ()
    file = next((each for each in files if each.role == "object" and each.sha256), None)
    if not file or any(each.is_unshipped for each in unit.results):
        return None
    data = read_bytes(file.path)
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise InputError("it changed while it was being checked", file.path)
    return ObjectFile(data, file.path)


def _in_the_image(built: ObjectFile, image: LinkedImage) -> tuple[dict[str, Judgement], str]:
    """What has become of each function, and what is wrong with the rest of the object."""
    linked = Linked(built, image)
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


def _followed(unit: Unit, image: LinkedImage) -> list[Result | LeftOut]:
    results = list(unit.results)
    first = results[0] if results else None
    if isinstance(first, Result) and first.origin and first.origin.maker is Maker.GCC:
        reason = "we cannot tie GCC's code to the image"
        return [*results, LeftOut(Omission.SKIPPED, first.file, reason, manifest=unit.manifest)]
    is_empty = isinstance(first, LeftOut) and first.why is Omission.EMPTY
    if (isinstance(first, LeftOut) and not is_empty) or not (built := object_of(unit)):
        return results
    by_symbol, problem = _in_the_image(built, image)

    def followed(part: Result | LeftOut) -> Result | LeftOut:
        if isinstance(part, LeftOut):  # its data ships all the same
            is_wrong = is_empty and problem
            wrong = replace(part, why=Omission.SKIPPED, reason=problem, is_unshipped=True)
            return wrong if is_wrong else part
        if not part.steps or part.steps[-1].passes != (OBJECT,):
            return part
        entries = [symbol_of(each, built) for each in (part.function, *part.outlined)]
        lacking = unknown("it has no symbol by which to find it in the image")
        verdicts = [by_symbol.get(each.name if each else "", lacking) for each in entries]
        if problem:
            verdicts.append(unknown(problem))
        verdict = next((each for each in verdicts if not each.passed), verdicts[0])
        part = part.with_step(IMAGE, Result("", "", verdict))
        return replace(part, is_unshipped=not verdict.passed)

    return [followed(each) for each in results]


def _down_to_the_image(part: Result | LeftOut) -> Result | LeftOut:
    if isinstance(part, LeftOut) or not part.origin:
        return part
    description = part.origin.description.replace("down to its objects", "down to the image")
    return replace(part, origin=part.origin._replace(description=description))


def accounted(units: list[Unit], options: Options) -> list[Unit]:
    """Each unit has its manifest and a list of its results, whether or not the cache gave them."""
    assert options.image
    image = image_at(options.image)
    return [replace(e, results=[*map(_down_to_the_image, _followed(e, image))]) for e in units]
