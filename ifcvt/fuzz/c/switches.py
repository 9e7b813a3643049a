"""A random way to compile C: the processor, the level, and switches that few builds use."""

import re
from dataclasses import dataclass
from random import Random

from backend.mir.target import Target
from ifcvt.fuzz.cores import Core, random_core

_LEVELS = ("-O0", "-O1", "-O2", "-O2", "-O3", "-Os", "-Os", "-Oz", "-Oz", "-Oz")
# What the core must have, and switches of which at most one is taken.
_OF_BOTH = (
    ("", "-mbig-endian"),
    ("", "-mno-unaligned-access"),
    ("", "-mlong-calls"),
    ("", "-funwind-tables", "-fexceptions"),
    ("", "-fexceptions"),
    ("", "-ffast-math"),
    ("", "-fno-strict-aliasing"),
    ("", "-funroll-loops", "-fno-unroll-loops"),
    ("cmse", "-mcmse"),
)
_OF_CLANG = (
    ("", "-mframe-chain=aapcs", "-mframe-chain=aapcs+leaf"),
    ("", "-ffixed-r9"),
    ("", "-mstackrealign"),
    ("", "-fstack-protector-strong", "-fstack-protector-all"),
    ("", "-g"),
    ("", "-moutline"),
    ("", "-moutline", "-mabi=apcs-gnu"),
    ("thumb2", "-mrestrict-it"),
    ("pacbti", *(f"-mbranch-protection={each}" for each in ("bti", "pac-ret", "pac-ret+leaf+bti"))),
    ("pacbti", "-mbranch-protection=standard"),
)
_OF_GCC = (("", *(f"-ffixed-r{number}" for number in (4, 5, 6, 8, 9, 10))),)
_NOT_FOR_APPLE = re.compile("-(fropi|frwpi|mbig|mfloat|mframe|fexceptions)")
_ADDRESSING_OF_CLANG = ("-fPIC", "-fropi", "-frwpi", "-fropi -frwpi", "-mno-movt")


@dataclass(frozen=True)
class Switches:
    core: Core
    is_thumb: bool
    flags: tuple[str, ...]
    is_gcc: bool = False

    @property
    def is_bare_metal(self) -> bool:
        return not any(re.search("linux|apple", each) for each in self.flags)

    def has(self, *needs: str) -> bool:
        """Each is an ability of the core that this code may use, a flag, or a compiler."""
        abilities = {*self.core.abilities, *self.flags, "gcc" if self.is_gcc else "clang"}
        if "-mfloat-abi=soft" in self.flags:
            abilities -= {"single", "double", "neon", "mve"}
        if any("+nofp.dp" in each for each in self.flags):
            abilities.discard("double")
        if self.core.has("thumb2") or not self.is_thumb:
            abilities.add("wide")
        return abilities.issuperset(needs)


def _system(random: Random, core: Core) -> str:
    if not core.has("neon") or random.random() < 0.6:
        return "arm-none-eabi"
    return random.choice(("arm-linux-gnueabihf", "arm-linux-gnueabihf", "armv7-apple-ios"))


def _addressing(random: Random, core: Core, *, is_gcc: bool) -> list[str]:
    if core.has("execute-only") and random.random() < 0.3:
        return ["-mpure-code" if is_gcc else "-mexecute-only"]
    ways = ("-fPIC",) if is_gcc else _ADDRESSING_OF_CLANG
    return random.choice(ways).split() if random.random() < 0.25 else []


def random_switches(random: Random, pinned: Target, *needs: str, is_gcc: bool = False) -> Switches:
    core, is_thumb = random_core(random, pinned, *needs)
    while is_gcc and core.has("llvm-only") and not pinned.cpu:
        core, is_thumb = random_core(random, pinned, *needs)
    floats = random.choice(("hard", "hard", "hard", "softfp", *(["soft"] if not needs else [])))
    flags = [] if is_gcc else [f"--target={pinned.triple or _system(random, core)}"]
    has_choices = core.has("mve") and not (is_gcc or pinned.cpu)
    lacking = random.choice(("", "", "+nofp.dp", "+nomve.fp")) if has_choices else ""
    if core.name:
        flags.append(f"-mcpu={core.name}{lacking}")
    flags += ["-mthumb" if is_thumb else "-marm"]
    flags += [
        f"-mfloat-abi={floats if core.has('single') else 'soft'}",
        random.choice(_LEVELS[1:] if is_gcc else _LEVELS),
    ]
    flags += [random.choice(("-fomit-frame-pointer",) * 2 + ("-fno-omit-frame-pointer",))]
    flags += _addressing(random, core, is_gcc=is_gcc)
    share = random.choice((0.05, 0.15, 0.3))
    for need, *choices in (*_OF_BOTH, *(_OF_GCC if is_gcc else _OF_CLANG)):
        if core.has(*need.split()) and random.random() < share + (0.15 if need else 0):
            flags.append(random.choice(choices))
    if "-frwpi" in flags or "-fropi" in flags:  # which clang will not combine with these
        flags = [each for each in flags if each not in ("-mcmse", "-ffixed-r9")]
    if "-mfloat-abi=hard" in flags:  # which the old ABI does not have
        flags = [each for each in flags if each != "-mabi=apcs-gnu"]
    if any("apple" in each for each in flags):
        flags = [each for each in flags if not _NOT_FOR_APPLE.match(each)]
    return Switches(core, is_thumb, tuple(flags), is_gcc)
