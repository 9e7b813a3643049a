"""Loads and stores: through pointers that move along arrays, and in the frame."""

from random import Random

from backend.mir.frame import FrameObject
from ifcvt.fuzz.limits import near_a_limit
from ifcvt.fuzz.mir.forms import ALWAYS
from ifcvt.fuzz.mir.frames import RandomFrame
from ifcvt.fuzz.mir.profile import Profile
from ifcvt.fuzz.mir.registers import ChosenRegisters, chosen

_SUBTRACTS = 256  # in the offset of a floating-point access
_SIZES = {"r": 4, "l": 4, "s": 4, "d": 8}  # by the first letter of a register
_LONGEST_RUN = 4


class AccessMaker:
    def __init__(
        self, profile: Profile, frame: RandomFrame, registers: ChosenRegisters, random: Random
    ) -> None:
        self.profile, self.frame, self.registers, self.random = profile, frame, registers, random
        self.is_thumb1, self.t2 = profile.has("thumb1"), "t2" if profile.is_thumb else ""

    def access(self, name: str, base: str, offset: int, *, stores: bool, of: str = "") -> str:
        """Of a core or floating-point register. `of` names a spill slot."""
        verb = "STR" if stores else "LDR"
        if name[0] in "sd":
            opcode = f"V{verb}{name[0].upper()}"
            offset = abs(offset) // 4 + (_SUBTRACTS if offset < 0 else 0)
        elif self.is_thumb1:
            opcode, offset = f"t{verb}{'i' if 'renamable' in base else 'spi'}", offset // 4
        else:
            opcode = f"{self.t2}{verb}i{8 if self.t2 and offset < 0 else 12}"
        where = f" {'into' if stores else 'from'} {of}" if of else ""
        memory = f"{'store' if stores else 'load'} (s{8 * _SIZES[name[0]]}){where}, align 4"
        rest = f"{base}, {offset}, {ALWAYS} :: ({memory})"
        return f"{opcode} {chosen(name)}, {rest}" if stores else f"{chosen(name)} = {opcode} {rest}"

    def step(self, base: str, distance: int) -> str:
        verb = "ADD" if distance > 0 else "SUB"
        if self.is_thumb1:
            return f"{base}, $cpsr = t{verb}i8 {base}, {abs(distance)}, {ALWAYS}"
        return f"{base} = {self.t2}{verb}ri {base}, {abs(distance)}, {ALWAYS}, $noreg"

    def _kind(self) -> str:
        has_floats = self.profile.has("single") and "vfp" in self.profile
        return self.random.choice("rssd" if has_floats else "r")

    def _run(self, kind: str, base: str, start: int, *, stores: bool) -> list[str]:
        """At neighbouring addresses, perhaps out of order."""
        names = self.registers.neighbours(kind, self.random.choice((1, 2, 3, 3, _LONGEST_RUN)))
        size = _SIZES[kind]
        lines = [self.access(e, base, start + size * n, stores=stores) for n, e in enumerate(names)]
        return self.random.sample(lines, len(lines)) if self.random.random() < 0.2 else lines

    def _start(self) -> int:
        random = self.random
        starts = [0, 0, 0, 4, 4 * random.randrange(12)]
        if not self.is_thumb1:
            starts += [-4 * random.randint(1, 4), 4 * near_a_limit(random, 7) % 800]
        return random.choice(starts)

    def streams(self) -> list[str]:
        """Runs through a few pointers in turn. Each goes on where it stopped, or is moved there."""
        random, kind, stores = self.random, self._kind(), self.random.random() < 0.5
        bases = map(chosen, random.sample(self.registers.core, random.choice((1, 2, 2, 3))))
        reached = {each: self._start() for each in bases}
        lines = []
        for _ in range(random.randint(1, 4)):
            base = random.choice(list(reached))
            stores ^= random.random() < 0.25
            run = self._run(kind, base, reached[base], stores=stores)
            lines += run
            reached[base] += len(run) * _SIZES[kind] + random.choice((0, 0, 0, 8))
            if random.random() < 0.5:
                base = random.choice(list(reached))
                back = -_SIZES[kind] * random.randint(1, _LONGEST_RUN)
                distance = reached[base] if 0 < reached[base] < 256 else back
                lines.append(self.step(base, distance))
                reached[base] = random.choice((0, self._start()))
        return lines

    def spill(self, slot: FrameObject, *, stores: bool) -> str:
        kind = "d" if slot.size == 8 and self.profile.has("single") else "r"
        (name,) = self.registers.neighbours(kind, 1)
        return self.access(name, slot.name, 0, stores=stores, of=slot.name)

    def in_the_frame(self) -> list[str]:
        random, slot = self.random, self.random.choice(self.frame.addressed)
        stores, kind = random.random() < 0.5, self._kind()
        if slot.is_spill_slot:
            return [self.spill(slot, stores=stores)]
        if room := max(0, min(slot.size, 120) - _LONGEST_RUN * _SIZES[kind]):
            return self._run(kind, slot.name, random.randrange(room) & ~3, stores=stores)
        return [self.access(random.choice(self.registers.core), slot.name, 0, stores=stores)]
