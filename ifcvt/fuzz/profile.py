"""What one batch of generated functions is like.

Features are switched on and off for a whole batch, so that a fault that needs a common feature
does not bury the faults that need none of it.
"""

from dataclasses import dataclass
from random import Random

from backend.mir.target import Target

FEATURES = (
    *("loops", "shuffled-layout", "several-terminators", "conditional-returns", "indirect-jumps"),
    *("jump-tables", "cbz", "calls", "tail-calls", "no-return", "predicated", "flag-setting"),
    *("narrow", "vfp", "debug", "probabilities", "size", "not-ssa", "address-taken", "stack"),
    *("promises", "volatile", "inline-asm", "empty-blocks", "lane-masks", "undef"),
    "pointless-branches",
)
_A_PROFILE_CPUS = ("", "", "cortex-a8", "cortex-a9", "cortex-a15", "cortex-a57", "swift", "swift")
_M_PROFILE_CPUS = ("cortex-m4", "cortex-m7")


@dataclass(frozen=True)
class Profile:
    target: Target
    is_thumb: bool
    features: frozenset[str]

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
