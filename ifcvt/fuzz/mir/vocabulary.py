"""The code of one function: a few stretches, which its blocks draw on again and again."""

import re
from collections.abc import Callable
from functools import partial
from random import Random

from ifcvt.fuzz.limits import near_a_limit
from ifcvt.fuzz.mir.accesses import AccessMaker
from ifcvt.fuzz.mir.forms import ALWAYS, FORMS
from ifcvt.fuzz.mir.frames import RandomFrame
from ifcvt.fuzz.mir.profile import Profile
from ifcvt.fuzz.mir.registers import ChosenRegisters, chosen

_CALL_EFFECTS = "csr_aapcs, implicit-def $lr, implicit $sp"
_ON_SP = f"{ALWAYS}, implicit-def $sp, implicit $sp"
# Conditions that imply one another come up together, so that subsumption is tried.
_CONDITION_FAMILIES = ((0, 1), (0, 1), (0, 1, 8, 9), (2, 3, 8, 9), (10, 11, 12, 13), range(14))
_WEIGHTS = {"plain": 6, "flag-setting": 3, "narrow": 5, "vfp": 3, "moves-sp": 3, "promises": 4}


class Vocabulary:
    """It has few registers and conditions, so that instructions interact."""

    def __init__(self, profile: Profile, frame: RandomFrame, random: Random) -> None:
        self.profile, self.frame, self.random = profile, frame, random
        self.is_thumb1, self.is_allocated = profile.has("thumb1"), profile.has("allocated")
        self.t2 = "t2" if profile.is_thumb else ""
        self.t = "t" if self.is_thumb1 else self.t2
        self.constants: dict[int, str] = {}
        self.chosen = ChosenRegisters(profile, frame, random)
        self.accesses = AccessMaker(profile, frame, self.chosen, random)
        self.conditions = random.choice(_CONDITION_FAMILIES)
        self.results = "".join(f", implicit ${each}" for each in self._results())
        self._stretches = self._random_stretches()
        self.comparisons = [self.comparison() for _ in range(2)]

    def _results(self) -> list[str]:
        profile, random = self.profile, self.random
        if profile.has("ssa"):
            return ["r0"]
        if profile.has("late"):
            results = self.chosen.core[: 4 if "calls" in profile else random.randint(1, 2)]
            return results + self.chosen.floats if "vfp" in profile else results
        results = ["r0", "r1", "r2", "r3"][: random.choice((0, 1, 1, 2, 4))]
        if profile.has("single") and random.random() < 0.5:
            results += [f"d{each}" for each in range(random.choice((1, 4)))]
        return results

    def _random_stretches(self) -> list[list[str]]:
        profile, random = self.profile, self.random
        weights: dict[Callable[[], list[str]], int] = {
            partial(self.form, each): 2 if self.is_allocated else _WEIGHTS.get(each, 2)
            for each in ("plain", *filter(profile.__contains__, FORMS))
        }
        if self.frame.addressed:
            weights |= {self.accesses.in_the_frame: 4, self.address_in_the_frame: 1}
        for feature, maker, weight in (
            ("runs", self.accesses.streams, 6),
            ("calls", self.calling, 2),
            ("alloca", self.allocation, 1),
            ("filler", self.filler, 3),
            ("predicated", self.predicated, 3),
        ):
            if feature in profile:
                weights[maker] = weight
        longest = 5 if "sequences" in profile else 2 if self.is_allocated else 1

        def stretch() -> list[str]:
            makers = random.choices([*weights], [*weights.values()], k=random.randint(1, longest))
            return [line for each in makers for line in each()]

        return [stretch() for _ in range(random.randint(3, 7))]

    def stretch(self) -> list[str]:
        return self.random.choice(self._stretches)

    def annotated(self, line: str) -> str:
        """Equal instructions may differ in what they promise, and in being volatile."""
        if self.is_allocated:
            return line
        line, _, memory = line.partition(" :: ")
        if "promises" in self.profile and self.random.random() < 0.3:
            line = re.sub(r"= (?=(t2)?(ADDri|SUBrr) renamable)", "= nsw ", line)
        if "volatile" in self.profile and memory.endswith("(s32))"):
            line += f" :: ({self.random.choice(('', 'volatile '))}{memory[1:]}"
        return line

    def register(self) -> str:
        return chosen(self.random.choice(self.chosen.core))

    def condition(self) -> int:
        return self.random.choice(self.conditions)

    def comparison_of(self, register: str) -> str:
        is_narrow = self.is_thumb1 or (self.t2 and "narrow" in self.profile)
        opcode = "tCMPi8" if is_narrow else f"{self.t}CMPri"
        return f"{opcode} {register}, {self.random.choice((0, 0, 3))}, {ALWAYS}, implicit-def $cpsr"

    def comparison(self) -> str:
        one, two = map(chosen, self.random.sample(self.chosen.core, 2))
        opcode = "tCMPr" if self.is_thumb1 else f"{self.t}CMPrr"
        of_two = f"{opcode} {one}, {two}, {ALWAYS}, implicit-def $cpsr"
        return self.random.choice((of_two, self.comparison_of(one), self.comparison_of(two)))

    def deciding(self) -> list[str]:
        """What sets the flags for a branch."""
        if "known-branches" in self.profile and self.random.random() < 0.4:
            known = self.register()
            return [f"{known} = {self.t2}MOVi 1, {ALWAYS}, $noreg", self.comparison_of(known)]
        return [self.random.choice(self.comparisons)]

    def predicated(self) -> list[str]:
        feature = "moves-sp" if "moves-sp" in self.profile else "plain"
        forms = self.form("plain"), self.form("plain"), self.form(feature), [self.comparison()]
        (line,) = self.random.choice(forms)
        return [line.replace(ALWAYS, f"{self.condition()}, $cpsr")]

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
        if not self.is_allocated:
            call = f"tBL {ALWAYS}, {callee}" if self.t2 else f"BL_pred {callee}, {ALWAYS}"
            return [f"{call}, {_CALL_EFFECTS}, implicit $r0, implicit-def $sp, implicit-def $r0"]
        size, passed = self.frame.outgoing, self.random.choice(self.chosen.core)
        argument = [self.accesses.access(passed, "$sp", 0, stores=True)] if size else []
        if self.random.random() < 0.3 and self.profile.has("v6"):
            callee = self.register()
        if self.profile.is_thumb:
            call = f"{'tBL' if callee[0] == '&' else 'tBLXr'} {ALWAYS}, {callee}"
        else:
            call = f"{'BL' if callee[0] == '&' else 'BLX'} {callee}"
        call += f", {_CALL_EFFECTS}{self._arguments()}"
        return [
            f"ADJCALLSTACKDOWN {size}, 0, {_ON_SP}",
            *argument,
            f"{call}, implicit-def $sp, implicit-def $r0",
            f"ADJCALLSTACKUP {size}, -1, {_ON_SP}",
        ]

    def stopping(self) -> list[str]:
        if self.profile.has("ssa"):
            return ["tTRAP" if self.t2 else "TRAP"]
        return self.calling("&abort")

    def returning(self, predicate: str = ALWAYS) -> str:
        return f"{'tBX_RET' if self.t2 else 'BX_RET'} {predicate}{self.results}"

    def indirect_jump(self) -> str:
        target = f"${self.chosen.core[3]}"
        if self.t2:
            return f"{self.random.choice(('tBRIND', 'tBX'))} {target}, {ALWAYS}{self.results}"
        return f"BX {target}{self.results}"

    def tail_call(self) -> str:
        if not self.is_allocated:
            opcode = f"tTAILJMPdND &t, {ALWAYS}" if self.t2 else "TAILJMPd &t"
            return f"{opcode}, implicit $sp{self.results}"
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
        if not self.is_allocated:  # the address is worked out elsewhere
            return [f"t2BR_JT {base}, {index}, {name}" if self.t2 else f"BR_JTr {base}, {name}"]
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
