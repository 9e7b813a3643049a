"""A random frame that is yet to be laid out, and the registers that it leaves to the allocator."""

from dataclasses import dataclass, field
from random import Random

from backend.mir.frame import FrameObject
from ifcvt.fuzz.limits import near_a_limit
from ifcvt.fuzz.mir.profile import Profile

_WITH_A_FRAME_POINTER = ("frame-pointer", "realigned", "alloca", "big-calls")


@dataclass
class RandomFrame:
    objects: list[FrameObject] = field(default_factory=list)
    attributes: str = ""
    outgoing: int = 0  # bytes of arguments that its calls pass on the stack
    reserved: tuple[int, ...] = ()  # core registers

    @property
    def addressed(self) -> list[FrameObject]:
        return [each for each in self.objects if each.size]

    def text(self, *, has_calls: bool) -> str:
        """As the keys of a function."""
        calls = str(has_calls).lower()
        text = f"frameInfo:\n  adjustsStack: {calls}\n"
        text += f"  hasCalls: {calls}\n  maxCallFrameSize: {self.outgoing if has_calls else 0}\n"
        return text + "  isCalleeSavedInfoValid: false\n"


def _objects(profile: Profile, random: Random) -> list[FrameObject]:
    objects = []
    for _ in range(random.randint(1, 4) if "stack" in profile else 0):
        if random.random() < 0.5:
            size = random.choice((4, 4, 8))
            objects.append(FrameObject("", 0, size, size, is_spill_slot=True))
        else:
            most_bits = random.choice((7, 9, 11, 15)) if "large-frame" in profile else 3
            alignment = 4 << random.randrange(8 if "realigned" in profile else 2)
            objects.append(FrameObject("", 0, 4 * near_a_limit(random, most_bits), alignment))
    if "alloca" in profile:
        objects.append(FrameObject("", is_variable_sized=True))
    objects = [each._replace(name=f"%stack.{number}") for number, each in enumerate(objects)]
    if "stack" in profile and random.random() < 0.3:
        offset = 4 * random.choice((0, 1, near_a_limit(random, 9)))
        objects.append(FrameObject("%fixed-stack.0", offset, 4, 4, is_fixed=True))
    return objects


def random_frame(profile: Profile, random: Random) -> RandomFrame:
    attributes = ["nounwind"] if random.random() < 0.7 else []
    if "frame-pointer" in profile:
        attributes.append('"frame-pointer"="all"')
    if profile.has("pacbti") and "protection" in profile:
        attributes += random.sample(
            ('"sign-return-address"="all"', '"branch-target-enforcement"'), 1
        )
    reserved: tuple[int, ...] = (9,) if "+reserve-r9" in profile.target.features else ()
    if any(each in profile for each in _WITH_A_FRAME_POINTER):
        reserved += (6, 7, 11)
    outgoing = random.choice((0, 0, 4, 12))
    outgoing = 4 * near_a_limit(random, 10) if "big-calls" in profile else outgoing
    return RandomFrame(_objects(profile, random), " ".join(attributes), outgoing, reserved)
