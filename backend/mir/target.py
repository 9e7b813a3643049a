"""What a function is compiled for."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from isa.cores import Feature, features_of
from isa.registers import is_register

_THUMB1_ARCH = re.compile(r"(arm|thumb)(eb)?v([2-5]|6(?!t2)|8(\.\d)?-?m\.base)|xscale")
_THUMB1_CPU = re.compile(
    r"cortex-m(0|0plus|1|23)|sc000|arm(?!1156)\d\S*|strongarm\d*|mpcore(novfp)?|xscale|iwmmxt|ep9312"
)
_IMPLIES_THUMB2 = re.compile(
    r"\+(thumb2|mve(\.fp)?|cde.*|(arm)?v(6t2|7(?!clrex).*|9.*|8(?!m$|-m\.base).*))"
)
_DARWIN = re.compile(r"-(darwin|macos|ios|tvos|watchos|bridgeos|xros|visionos|driverkit)")


@dataclass(frozen=True)
class Target:
    """An empty triple or CPU means that the input does not say."""

    triple: str = ""
    cpu: str = ""
    features: str = ""
    optimise_for_size: bool = False
    minimise_size: bool = False
    restrict_it: bool = False
    is_fast_interrupt: bool = False  # a handler with its own r8 to r12
    fast_math: frozenset[str] = frozenset()  # the flags that options give every operation
    widens_halves: bool = False  # to floats in registers of the FPU, as an older AAPCS says

    @cached_property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def is_arm(self) -> bool:
        name = self.architecture
        return not name or (name.startswith(("arm", "thumb", "xscale")) and "64" not in name)

    @cached_property
    def is_big_endian(self) -> bool:
        return "eb" in self.architecture

    @property
    def byte_order(self) -> Literal["big", "little"]:
        return "big" if self.is_big_endian else "little"

    def in_state(self, *, is_thumb: bool) -> "Target":
        """With a triple that says ARM or Thumb."""
        rest = re.sub("^(arm|thumb)", "", self.triple or "armv7-none-eabi")
        return replace(self, triple=("thumb" if is_thumb else "arm") + rest)

    @cached_property
    def is_darwin(self) -> bool:
        """The operating system decides, and neither the vendor nor the object format."""
        return _DARWIN.search(self.triple) is not None

    @property
    def may_follow_the_aapcs(self) -> bool:
        """Of the triples that say, only those of the old ABI do not."""
        return not self.triple.endswith(("-gnu", "-netbsd", "-macho"))

    @property
    def is_r9_scratch(self) -> bool:
        """Whether a function may change `r9` without restoring it."""
        return self.is_darwin

    @cached_property
    def reserved(self) -> list[str]:
        """The registers that are kept from the compiler, as by `-ffixed-r9`."""
        signs = {name: sign for sign, name in re.findall(r"([+-])reserve-(\w+)", self.features)}
        return [name for name, sign in signs.items() if sign == "+" and is_register(name)]

    @cached_property
    def lacks_thumb2(self) -> bool:
        """The last feature that bears on it overrules the CPU, and the CPU the triple."""
        for feature in reversed(self.features.split(",")) if self.features else ():
            if feature == "-thumb2" or _IMPLIES_THUMB2.fullmatch(feature):
                return feature == "-thumb2"
        if self.cpu not in ("", "generic"):
            return bool(_THUMB1_CPU.fullmatch(self.cpu))
        return bool(_THUMB1_ARCH.match(self.architecture))

    @cached_property
    def lacking(self) -> Feature:
        """The parts of the instruction set that its core surely does not have."""
        return ~features_of(self.architecture, self.cpu, self.features)

    @cached_property
    def needs_alignment(self) -> bool:
        """Whether even `ldr` and `ldrh` do."""
        return "+strict-align" in self.features or self.lacks_thumb2

    @property
    def has_indirect_symbols(self) -> bool:
        """Whether a symbol may stand for a pointer to it, though the operand does not say so."""
        return self.is_darwin or "macho" in self.triple or "windows" in self.triple

    def overridden_by(self, options: "Target") -> "Target":
        return Target(
            options.triple or self.triple,
            options.cpu or self.cpu,
            ",".join(filter(None, (self.features, options.features))),
            options.optimise_for_size or self.optimise_for_size,
            options.minimise_size or self.minimise_size,
            options.restrict_it or self.restrict_it,
            self.is_fast_interrupt,
        )
