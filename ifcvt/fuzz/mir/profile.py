"""What one batch of generated functions is like.

Features are switched on and off for a whole batch, so that a fault that needs a common feature
does not bury the faults that need none of it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from random import Random

from backend.mir.target import Target
from ifcvt.fuzz.cores import random_core

FEATURES = (
    *("loops", "shuffled-layout", "several-terminators", "conditional-returns", "indirect-jumps"),
    *("jump-tables", "cbz", "calls", "tail-calls", "no-return", "predicated", "flag-setting"),
    *("narrow", "vfp", "debug", "probabilities", "size", "not-ssa", "address-taken", "stack"),
    *("promises", "volatile", "inline-asm", "empty-blocks", "lane-masks", "undef"),
    "pointless-branches",
)
ALLOCATED_FEATURES = (
    *("loops", "shuffled-layout", "jump-tables", "calls", "tail-calls", "no-return", "early-exit"),
    *("arithmetic", "flag-setting", "copies", "selects", "constants", "vfp", "pseudos", "pairs"),
    *("runs", "sequences", "filler", "inline-asm", "pressure", "probabilities", "size"),
    *("stack", "stack", "large-frame", "realigned", "frame-pointer", "alloca", "big-calls"),
    *("protection", "execute-only", "reserve-r9", "aapcs-frame-chain", "strict-align"),
)
_A_PROFILE_CPUS = ("", "", "cortex-a8", "cortex-a9", "cortex-a15", "cortex-a57", "swift", "swift")
_M_PROFILE_CPUS = ("cortex-m4", "cortex-m7")


@dataclass(frozen=True)
class Profile:
    target: Target
    is_thumb: bool
    features: frozenset[str]
    abilities: frozenset[str] = frozenset()  # of the core, in this mode

    def has(self, *abilities: str) -> bool:
        return self.abilities.issuperset(abilities)

    def __contains__(self, feature: str) -> bool:
        return feature in self.features


def random_profile(random: Random, options: Target, *, only_thumb: bool = False) -> Profile:
    """`options` pin the triple or the CPU."""
    is_thumb = only_thumb or random.random() < 0.6 or options.cpu.startswith("cortex-m")
    if options.triple and not only_thumb:
        is_thumb = options.architecture.startswith("thumb")
    cpus = _A_PROFILE_CPUS + _M_PROFILE_CPUS * is_thumb
    cpu = options.cpu or ("" if options.triple else random.choice(cpus))
    architecture = "thumbv7em" if cpu.startswith("cortex-m") else "thumbv7" if is_thumb else "armv7"
    share = random.choice((0.15, 0.3, 0.5))
    features = frozenset(each for each in FEATURES if random.random() < share)
    restricts = options.restrict_it or (is_thumb and random.random() < 0.08)
    triple = options.triple or f"{architecture}-linux-gnueabihf"
    return Profile(Target(triple, cpu, restrict_it=restricts), is_thumb, features)


def random_allocated_profile(random: Random, options: Target, wanted: Collection[str]) -> Profile:
    core, is_thumb = random_core(random, options)
    share = random.choice((0.15, 0.3, 0.45))
    features = {each for each in ALLOCATED_FEATURES if random.random() < share}
    features |= {each for each in wanted if random.random() < 0.8}
    is_thumb1 = is_thumb and not core.has("thumb2")
    abilities = {*core.abilities} - {"arm", "thumb2", "execute-only"}
    abilities |= {"thumb1"} if is_thumb1 else {"wide", "thumb2" if is_thumb else "arm"}
    abilities |= {core.architecture, *["thumb"] * is_thumb}
    abilities |= {"v6"} if core.architecture >= "v6" else set()
    abilities |= {"movt"} if core.has("thumb2") else set()
    is_execute_only = "execute-only" in features and core.has("execute-only")
    abilities.add("execute-only" if is_execute_only else "pools")
    features -= {"jump-tables"} if is_execute_only and is_thumb1 else set()
    switches: list[str] = [each for each in ("reserve-r9", "strict-align") if each in features]
    switches += ["aapcs-frame-chain"] * ({"aapcs-frame-chain", "frame-pointer"} <= features)
    switches += ["execute-only"] * is_execute_only
    switches += ["neon"] * core.has("neon")  # which Debian's llc takes no ARMv7 core to have
    triple = options.triple or f"{'thumb' if is_thumb else 'arm'}{core.architecture}-none-eabihf"
    listed = ",".join(f"+{each}" for each in switches)
    target = Target(triple, core.name, listed, restrict_it=options.restrict_it)
    return Profile(target, is_thumb, frozenset(features), frozenset(abilities))
