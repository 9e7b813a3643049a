"""What one batch of generated functions is like.

Features are switched on and off for a whole batch, so that a fault that needs a common feature
does not bury the faults that need none of it.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from random import Random

from backend.mir.target import Target
from ifcvt.fuzz.cores import random_core


class Phase(Enum):
    SSA = auto()
    ALLOCATED = auto()  # which LLVM's own passes then make into the input of any later one
    LATE = auto()  # with no pseudos and no frame, as the if-converter is given it


_ANYWHERE = "loops shuffled-layout no-return probabilities"
_WITH_REGISTERS = f"{_ANYWHERE} jump-tables calls tail-calls flag-setting vfp inline-asm size"
# One that is named twice has two chances.
_FEATURES = {
    Phase.SSA: f"{_ANYWHERE} empty-blocks known-branches known-branches many-exits many-exits",
    Phase.ALLOCATED: f"""{_WITH_REGISTERS} early-exit arithmetic copies selects constants pseudos
        pairs runs sequences filler pressure stack stack large-frame realigned frame-pointer alloca
        big-calls protection execute-only reserve-r9 aapcs-frame-chain strict-align""",
    Phase.LATE: f"""{_WITH_REGISTERS} several-terminators conditional-returns indirect-jumps cbz
        predicated narrow debug not-ssa address-taken moves-sp promises promises volatile
        empty-blocks lane-masks undef pointless-branches""",
}
# The if-converter's choices depend on the CPU. Each has Thumb-2 and an FPU.
_A_PROFILE_CPUS = ("", "", "cortex-a8", "cortex-a9", "cortex-a15", "cortex-a57", "swift", "swift")
_M_PROFILE_CPUS = ("cortex-m4", "cortex-m7")


@dataclass(frozen=True)
class Profile:
    phase: Phase
    target: Target
    is_thumb: bool
    features: frozenset[str]
    abilities: frozenset[str] = frozenset({"wide", "single"})  # of the core, in this mode

    def has(self, *abilities: str) -> bool:
        """The phase and the mode count among them."""
        own = {self.phase.name.lower(), "thumb" if self.is_thumb else "arm"}
        return self.abilities.issuperset(set(abilities) - own)

    def __contains__(self, feature: str) -> bool:
        return feature in self.features


def _for_a_core_with_predicates(random: Random, profile: Profile, only_thumb: bool) -> Profile:
    options = profile.target
    is_thumb = only_thumb or random.random() < 0.6 or options.cpu.startswith("cortex-m")
    if options.triple and not only_thumb:
        is_thumb = options.architecture.startswith("thumb")
    cpus = _A_PROFILE_CPUS + _M_PROFILE_CPUS if is_thumb else _A_PROFILE_CPUS
    cpu = options.cpu or ("" if options.triple else random.choice(cpus))
    architecture = "thumbv7em" if cpu.startswith("cortex-m") else "thumbv7" if is_thumb else "armv7"
    restricts = options.restrict_it or (is_thumb and random.random() < 0.08)
    target = Target(options.triple or f"{architecture}-linux-gnueabihf", cpu, restrict_it=restricts)
    return replace(profile, target=target, is_thumb=is_thumb)


def _for_any_core(random: Random, profile: Profile) -> Profile:
    options, features = profile.target, profile.features
    core, is_thumb = random_core(random, options)
    abilities = {*core.abilities, core.architecture} - {"arm", "thumb2", "execute-only"}
    if core.has("thumb2"):
        abilities |= {"wide", "movt", "thumb2"} if is_thumb else {"wide", "movt"}
    else:
        abilities.add("thumb1" if is_thumb else "wide")
    if core.architecture >= "v6":
        abilities.add("v6")
    is_execute_only = "execute-only" in features and core.has("execute-only")
    abilities.add("execute-only" if is_execute_only else "pools")
    if is_execute_only and "thumb1" in abilities:
        features -= {"jump-tables"}
    switches = {
        "reserve-r9": "reserve-r9" in features,
        "strict-align": "strict-align" in features,
        "aapcs-frame-chain": {"aapcs-frame-chain", "frame-pointer"} <= features,
        "execute-only": is_execute_only,
        "neon": core.has("neon"),  # which Debian's llc takes no ARMv7 core to have
    }
    triple = options.triple or f"{'thumb' if is_thumb else 'arm'}{core.architecture}-none-eabihf"
    listed = ",".join(f"+{name}" for name, is_on in switches.items() if is_on)
    target = Target(triple, core.name, listed, restrict_it=options.restrict_it)
    return Profile(profile.phase, target, is_thumb, features, frozenset(abilities))


def random_profile(
    random: Random,
    phase: Phase,
    options: Target,
    wanted: Collection[str] = (),
    *,
    only_thumb: bool = False,
) -> Profile:
    """`options` pin the triple or the CPU. Most batches have each of the `wanted` features."""
    share = random.choice((0.15, 0.3, 0.5))
    features = {each for each in _FEATURES[phase].split() if random.random() < share}
    features |= {each for each in wanted if random.random() < 0.8}
    profile = Profile(phase, options, False, frozenset(features))
    if phase is Phase.ALLOCATED:
        return _for_any_core(random, profile)
    return _for_a_core_with_predicates(random, profile, only_thumb)
