"""The code of one function: a few stretches, which its blocks draw on again and again."""

import re
from collections.abc import Callable
from functools import partial
from random import Random

from ifcvt.fuzz.limits import near_a_limit
from ifcvt.fuzz.mir.accesses import Accesses
from ifcvt.fuzz.mir.forms import FORMS
from ifcvt.fuzz.mir.frames import Frame
from ifcvt.fuzz.mir.profile import Profile
from ifcvt.fuzz.mir.registers import Registers, chosen
from ifcvt.fuzz.vocabulary import ALWAYS, Vocabulary

_ON_SP = f"{ALWAYS}, implicit-def $sp, implicit $sp"


class AllocatedVocabulary(Vocabulary):
    def __init__(self, profile: Profile, frame: Frame, random: Random) -> None:
        self.frame, self.is_thumb1 = frame, profile.has("thumb1")
        self.constants: dict[int, str] = {}
        self.chosen = Registers(profile, frame, random)
        self.accesses = Accesses(profile, frame, self.chosen, random)
        self.t = "t" if self.is_thumb1 else "t2" * profile.is_thumb
        super().__init__(profile, random)
        results = ["$r0", "$r1", "$r2", "$r3"][: random.choice((0, 1, 1, 2, 4))]
        if profile.has("single") and random.random() < 0.5:
            results += [f"$d{each}" for each in range(random.choice((1, 4)))]
        self.results = "".join(f", implicit {each}" for each in results)

    def stretches(self) -> list[list[str]]:
        features = ("plain", *filter(self.profile.__contains__, FORMS))
        makers: list[Callable[[], list[str]]] = [partial(self.form, each) for each in features * 2]
        has_objects = bool(self.frame.addressed)
        for feature, maker, weight in (
            ("runs", self.accesses.streams, 6),
            ("stack", self.accesses.in_the_frame, 4 * has_objects),
            ("stack", self.address_in_the_frame, has_objects),
            ("calls", self.calling, 2),
            ("alloca", self.allocation, 1),
            ("filler", self.filler, 3),
        ):
            makers += [maker] * weight * (feature in self.profile)
        random, longest = self.random, 5 if "sequences" in self.profile else 2
        return [
            [
                line
                for each in random.choices(makers, k=random.randint(1, longest))
                for line in each()
            ]
            for _ in range(random.randint(3, 7))
        ]

    def register(self) -> str:
        return chosen(self.random.choice(self.chosen.core))

    def comparison_of(self, register: str) -> str:
        opcode = "tCMPi8" if self.is_thumb1 else f"{self.t}CMPri"
        return f"{opcode} {register}, {self.random.choice((0, 0, 3))}, {ALWAYS}, implicit-def $cpsr"

    def comparison(self, predicate: str = ALWAYS) -> str:
        one, two = map(chosen, self.random.sample(self.chosen.core, 2))
        opcode = "tCMPr" if self.is_thumb1 else f"{self.t}CMPrr"
        of_two = f"{opcode} {one}, {two}, {predicate}, implicit-def $cpsr"
        return self.random.choice((of_two, self.comparison_of(one)))

    def _field(self, name: str, fields: dict[str, str]) -> str:
        random = self.random
        if name == "pool":
            self.constants[len(self.constants)] = f"i32 {random.getrandbits(31)}"
            return f"%const.{len(self.constants) - 1}"
        if name == "k":
            return str(random.getrandbits(31) & random.choice((-1, 0xFF00FF, 0xFFFF, 0x7FFF0000)))
        if name in ("i", "if"):
            return str(self.condition() if name == "if" else random.randrange(1, 8))
        return self.chosen.field(name, fields)

    def form(self, feature: str) -> list[str]:
        forms = [form for needs, form in FORMS[feature] if self.profile.has(*needs)]
        if not forms:
            return self.form("plain")
        form, fields = self.random.choice(forms), dict[str, str]()
        for name in dict.fromkeys(re.findall(r"\{(\w+)\}", form)):
            fields[name] = self._field(name, fields)
        text = form.format_map(fields).replace("@", self.t2).replace(" AL", f" {ALWAYS}")
        return [self.comparison() if each == "COMPARE" else each for each in text.split("; ")]

    def address_in_the_frame(self) -> list[str]:
        to, slot = self.register(), self.random.choice(self.frame.addressed)
        if slot.is_spill_slot or slot.is_fixed:
            return []
        if self.is_thumb1:
            return [f"{to} = tADDframe {slot.name}, 0, implicit-def $cpsr", self.comparison()]
        return [f"{to} = {self.t2}ADDri {slot.name}, 0, {ALWAYS}, $noreg"]

    def allocation(self) -> list[str]:
        to = self.register()
        return [f"{to} = COPY $sp", self.accesses.step(to, -16), f"$sp = COPY {to}"]

    def filler(self) -> list[str]:
        return [f'INLINEASM &".space {4 * near_a_limit(self.random, 10)}", 1']

    def _arguments(self, most: int = 4) -> str:
        return "".join(f", implicit $r{each}" for each in range(self.random.randint(1, most)))

    def calling(self, callee: str = "&g") -> list[str]:
        size = self.frame.outgoing
        argument = [
            self.accesses.access(self.random.choice(self.chosen.core), "$sp", 0, stores=True)
        ] * bool(size)
        if self.random.random() < 0.3 and self.profile.has("v6"):
            callee = self.register()
        if self.profile.is_thumb:
            call = f"{'tBL' if callee[0] == '&' else 'tBLXr'} {ALWAYS}, {callee}"
        else:
            call = f"{'BL' if callee[0] == '&' else 'BLX'} {callee}"
        call += f", csr_aapcs, implicit-def $lr, implicit $sp{self._arguments()}"
        return [
            f"ADJCALLSTACKDOWN {size}, 0, {_ON_SP}",
            *argument,
            f"{call}, implicit-def $sp, implicit-def $r0",
            f"ADJCALLSTACKUP {size}, -1, {_ON_SP}",
        ]

    def stopping(self) -> list[str]:
        return self.calling("&abort")

    def tail_call(self) -> str:
        if self.is_thumb1 and not self.profile.has("exclusives"):
            return self.returning()
        if self.random.random() < 0.6:
            return f"TCRETURNdi &t, 0, implicit $sp{self._arguments()}"
        return f"TCRETURNri $r3, 0, implicit $sp{self._arguments(3)}"

    def branch(self, target: int, condition: int) -> str:
        return f"{self.t}Bcc %bb.{target}, {condition}, $cpsr"

    def jump(self, target: int) -> str:
        return f"{self.t}B %bb.{target}, {ALWAYS}" if self.t else f"B %bb.{target}"

    def table_jump(self, table: int) -> list[str]:
        base, index, scaled = map(chosen, self.random.sample(self.chosen.core, 3))
        name = f"%jump-table.{table}"
        start = f"{base} = {self.t}LEApcrelJT {name}, {ALWAYS}"
        if self.is_thumb1:
            scaled = self.random.choice((scaled, index))
            load = f"{base} = tLDRr {base}, {scaled}, {ALWAYS} :: (load (s32) from jump-table)"
            return [
                f"{scaled}, $cpsr = tLSLri {index}, 2, {ALWAYS}",
                start,
                load,
                f"tBR_JTr {base}, {name}",
            ]
        if self.t2:
            address = f"{base} = t2ADDrs {base}, {index}, 18, {ALWAYS}, $noreg"
            return [start, address, f"t2BR_JT {base}, {index}, {name}"]
        return [start, f"BR_JTm_rs {base}, {index}, 16386, {name} :: (load (s32) from jump-table)"]
