"""The few registers that one generated function uses, so that its instructions interact."""

from random import Random

from ifcvt.fuzz.mir.frames import RandomFrame
from ifcvt.fuzz.mir.profile import Phase, Profile
from isa.registers import CORE

_IN_A_QUAD = {"s": 4, "d": 2, "q": 1}


def chosen(name: str) -> str:
    """As the allocator marks what it was free to choose."""
    return f"renamable ${name}"


class ChosenRegisters:
    def __init__(self, profile: Profile, frame: RandomFrame, random: Random) -> None:
        self.random = random
        usable = [each for each in (*range(13), 14) if each not in frame.reserved]
        self.high = [CORE[each] for each in usable if each > 7]
        usable = [each for each in usable if each < 8 or not profile.has("thumb1")]
        count = len(usable) if "pressure" in profile else random.choice((4, 5, 6))
        some = sorted(random.sample(usable, count)) if random.random() < 0.5 else usable[:count]
        self.core = [CORE[each] for each in some]
        self._pairs = [f"r{e}_r{e + 1}" for e in range(0, 12, 2) if {e, e + 1} <= set(usable)]
        self._first_quad = random.choice((0, 0, 3, 4))
        if profile.phase is not Phase.ALLOCATED:
            # Arms stay short if no call makes them load a register again.
            names = "r0 r4 r5 r6" if "calls" in profile else "r0 r1 r2 r3"
            self.core, self._first_quad = names.split(), 4 if "calls" in profile else 0

    @property
    def floats(self) -> list[str]:
        return [f"s{4 * self._first_quad + each}" for each in range(4)]

    def neighbours(self, kind: str, count: int) -> list[str]:
        """In ascending order. `kind` is the first letter of their names."""
        if kind == "r":
            return sorted(self.random.sample(self.core, count), key=CORE.index)
        first = self._first_quad * _IN_A_QUAD[kind] + self.random.randrange(4)
        return [f"{kind}{first + each}" for each in range(count)]

    def field(self, name: str, fields: dict[str, str]) -> str:
        """A register for this field of a form, beside those that it has."""
        random, taken = self.random, {each.rpartition("$")[2] for each in fields.values()}
        if name in "SX":
            small = fields[name.lower()].rpartition("$")[2]
            return f"$q{int(small[1:]) // _IN_A_QUAD[small[0]]}"
        if name in "uv":
            first = random.choice([e for e in range(5) if f"d{e}_" not in "".join(taken)])
            return chosen("_".join(f"d{2 * self._first_quad + first + e}" for e in range(3)))
        if kind := next(
            (e for e, names in zip("sdq", ("st", "xyz", "pq"), strict=True) if name in names), ""
        ):
            first = self._first_quad * _IN_A_QUAD[kind]
            choices = [f"{kind}{first + each}" for each in range(2 * _IN_A_QUAD[kind])]
        else:
            lows = ["r0", "r1", "r2", "r3"]
            choices = {"h": self.high, "l": lows, "m": self._pairs, "n": self._pairs}.get(
                name, self.core
            )
        return chosen(random.choice([e for e in choices if name in "abch" or e not in taken]))
