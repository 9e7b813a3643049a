"""A random way to run llc: the processor, the level, and choices that few builds make."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random

from backend.mir.target import Target
from ifcvt.fuzz.cores import Core, random_core

BIG_ENDIAN, HARD_FLOAT, _LINUX = "big-endian", "hard-float", "linux"
# What the core must have, how often one of the choices is made, and the choices. Each is a flag of
# llc, a feature, an attribute of every function, or a part of the triple.
_CHOICES = (
    ("", 0.35, BIG_ENDIAN),
    ("single", 0.6, HARD_FLOAT),
    ("neon", 0.2, _LINUX),
    ("", 0.3, "-O0 -O0 -O0 -O1 -O3"),
    ("", 0.25, "optsize minsize"),
    ("thumb2", 0.15, "+strict-align"),
    ("", 0.05, "+long-calls +no-movt +reserve-r9"),
    ("", 0.1, '"frame-pointer"="all"'),
    ("", 0.1, " ".join(f"-relocation-model={each}" for each in ("pic", "ropi", "rwpi"))),
    ("execute-only", 0.15, "+execute-only"),
    ("thumb2", 0.05, "-arm-restrict-it"),
    ("v8 neon", 0.5, "+fullfp16 +fullfp16 +bf16 +dotprod"),
)
_FEATURES = {"neon": "+neon", "mve": "+mve.fp", "cmse": "+8msecext"}


@dataclass(frozen=True)
class Setup:
    core: Core
    is_thumb: bool
    choices: tuple[str, ...] = ()
    triple: str = ""  # if the user has given one

    def has(self, *needs: str) -> bool:
        """Each is an ability of the core, or a choice."""
        abilities = {*self.core.abilities, *self.choices}
        if self.core.architecture.startswith("v8"):
            abilities.add("v8")
        return abilities.issuperset(needs)

    @property
    def target(self) -> Target:
        order = "eb" if self.has(BIG_ENDIAN) else ""
        system = "unknown-linux-gnueabi" if self.has(_LINUX) else "unknown-none-eabi"
        triple = f"{'thumb' if self.is_thumb else 'arm'}{order}{self.core.architecture}-{system}"
        triple += "hf" if self.has(HARD_FLOAT) else ""
        features = [each for ability, each in _FEATURES.items() if self.has(ability)]
        features += [each for each in self.choices if each.startswith("+")]
        if not self.has("thumb2"):  # as clang says of such a core, and llc does not always know
            features.append("+strict-align")
        return Target(self.triple or triple, self.core.name, ",".join(features))

    @property
    def flags(self) -> list[str]:
        target = self.target
        settings = {"mtriple": target.triple, "mcpu": target.cpu, "mattr": target.features}
        flags = [f"-{name}={value}" for name, value in settings.items() if value]
        return flags + [each for each in self.choices if each.startswith("-")]

    def module(self, shared: str, functions: Mapping[str, str]) -> str:
        """The first line of each function ends with its opening brace."""
        attributes = [each for each in self.choices if each.endswith(("size", '"'))]
        opening = " ".join(["", *attributes, "{\n"])
        bodies = (each.replace(" {\n", opening, 1) for each in functions.values())
        return f"; RUN: llc {shlex.join(self.flags)} %s -o -\n{shared}{''.join(bodies)}"

    def plainer(self) -> Iterator["Setup"]:
        for choice in self.choices:
            yield replace(self, choices=tuple(e for e in self.choices if e != choice))


def random_setup(random: Random, pinned: Target, *needs: str) -> Setup:
    core, is_thumb = random_core(random, pinned, *needs)
    plain = Setup(core, is_thumb, triple=pinned.triple)
    choices = [
        random.choice(some.split())
        for need, share, some in _CHOICES
        if plain.has(*need.split()) and random.random() < share
    ]
    if "-O0" in choices and not is_thumb:  # where alone FastISel is used
        choices = [*dict.fromkeys([*choices, _LINUX])]
    if pinned.triple:
        choices = [each for each in choices if each not in (BIG_ENDIAN, HARD_FLOAT, _LINUX)]
    if "+execute-only" in choices:  # which has no other way to make an address
        choices = [e for e in choices if not e.startswith(("-relocation", "+no-movt", "+long"))]
    return replace(plain, choices=tuple(choices))
