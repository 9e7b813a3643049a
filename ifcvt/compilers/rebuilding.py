"""Whether the object that a build wrote is the one that its command makes now."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from backend.errors import InputError
from emulator.link.objects import ObjectFile
from ifcvt.inputs.files import path_from, read_bytes
from ifcvt.inputs.readings import Reading

MISSING, STALE, ALTERED = "missing", "stale", "altered"

_STAMPS = {
    "__DATE__": re.compile(rb"[A-Z][a-z]{2} [ 1-3]\d \d{4}"),
    "__TIME__": re.compile(rb"[0-2]\d:[0-5]\d:[0-6]\d"),
}


class Compilable(Protocol):
    @property
    def reading(self) -> Reading | None: ...

    def object_code(self) -> bytes:
        """Empty if the compiler fails."""

    def with_macros(self, options: Sequence[str]) -> Self: ...


AnyRecipe = TypeVar("AnyRecipe", bound=Compilable)


class Rebuilt(NamedTuple, Generic[AnyRecipe]):
    recipe: AnyRecipe  # that makes it
    data: bytes = b""
    problem: str = ""


def _difference(data: bytes, fresh: bytes, path: str) -> str:
    return "" if fresh == data else ObjectFile(data, path).difference_from(ObjectFile(fresh, path))


def _time_of_building(data: bytes, fresh: bytes) -> list[str]:
    """Options that set the compiler's clock back to what the object says."""
    options = []
    for macro, stamp in _STAMPS.items():
        old, new = set(stamp.findall(data)), set(stamp.findall(fresh))
        if len(old - new) == len(new - old) == 1:
            options.append(f'-D{macro}="{min(old - new).decode()}"')
    return options


def _newer_input(path: str, inputs: Iterable[str]) -> str:
    built = os.path.getmtime(path)
    newer = (each for each in inputs if os.path.exists(each) and os.path.getmtime(each) > built)
    return next((path_from("", each) for each in newer), "")


def _matched(recipe: AnyRecipe, data: bytes) -> Rebuilt[AnyRecipe]:
    if recipe.reading:
        recipe.reading.rebuilt = hashlib.sha256(data).hexdigest()
    return Rebuilt(recipe, data)


def rebuilt(path: str, recipes: Sequence[AnyRecipe], inputs: Iterable[str]) -> Rebuilt[AnyRecipe]:
    """The last recipe is the build's own, and any others are quicker ways to the same end.

    `inputs` are the compiler and the files that it reads.
    """
    if not path:
        # A baseline knows a skipped file by these words.
        reason = "its command keeps no object that clang assembled, so there is none to follow"
        return Rebuilt(recipes[0], problem=reason)
    if not os.path.isfile(path):
        return Rebuilt(recipes[0], problem=f"its object is {MISSING}: build {path} first")
    try:
        data = read_bytes(path)
        difference = ""
        for recipe in recipes:
            if not (fresh := recipe.object_code()):
                continue
            difference = _difference(data, fresh, path)
            if difference and (options := _time_of_building(data, fresh)):
                recipe = recipe.with_macros(options)
                difference = _difference(data, recipe.object_code() or fresh, path)
            if not difference:
                return _matched(recipe, data)
    except InputError as error:
        return Rebuilt(recipes[0], problem=f"its object is {ALTERED}: {path}: {error.cause}")
    differs = f"{path} differs in {difference} from what its command makes now"
    if not difference:
        differs = f"its command no longer makes {path}"
    if newer := _newer_input(path, inputs):
        problem = f"its object is {STALE}: {differs}, and {newer} is newer"
    else:
        problem = f"its object is {ALTERED}, or was built with other flags: {differs}"
    return Rebuilt(recipes[0], problem=problem)
