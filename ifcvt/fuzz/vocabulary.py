"""The instructions that generated functions are made of, as lines of MIR."""

from collections.abc import Callable
from random import Random

from ifcvt.fuzz.mir.profile import Profile

ALWAYS = "14, $noreg"
_CALL_EFFECTS = (
    "csr_aapcs, implicit-def $lr, implicit $sp, implicit $r0, implicit-def $sp, implicit-def $r0"
)
# Conditions that imply one another come up together, so that subsumption is tried.
_CONDITION_FAMILIES = (
    (0, 1),
    (0, 1),
    (0, 1, 8, 9),
    (2, 3, 8, 9),
    (10, 11, 12, 13),
    tuple(range(14)),
)


class Vocabulary:
    """For one function. It has few registers and conditions, so that instructions interact."""

    def __init__(self, profile: Profile, random: Random) -> None:
        self.profile, self.random = profile, random
        self.t2 = "t2" * profile.is_thumb
        # A call leaves only its result and the callee-saved registers defined.
        self.registers = (
            ["$r0", "$r4", "$r5", "$r6"] if "calls" in profile else ["$r0", "$r1", "$r2", "$r3"]
        )
        self.floats = ["$s16", "$s17", "$s18"] if "calls" in profile else ["$s0", "$s1", "$s2"]
        self.conditions = random.choice(_CONDITION_FAMILIES)
        results = self.registers[: 4 if "calls" in profile else random.randint(1, 2)]
        self.results = "".join(
            f", implicit {each}" for each in results + self.floats * ("vfp" in profile)
        )
        self.pool = self.stretches()
        self.comparisons = [self.comparison() for _ in range(2)]

    def stretches(self) -> list[list[str]]:
        profile, random = self.profile, self.random
        makers: list[Callable[[], str]] = [*[self.plain] * 4, *[self.memory] * 2]
        for feature, maker, weight in (
            ("flag-setting", self.flag_setting, 3),
            ("predicated", self.predicated, 3),
            ("narrow", self.narrow if profile.is_thumb else self.plain, 5),
            ("vfp", self.floating, 3),
            ("calls", self.call, 2),
            ("debug", self.debug, 2),
            ("stack", self.on_the_stack, 3),
            ("inline-asm", self.inline_asm, 1),
            ("undef", self.undefined, 1),
        ):
            makers += [maker] * weight * (feature in profile)
        return [[random.choice(makers)()] for _ in range(random.randint(3, 7))]

    def register(self) -> str:
        return self.registers[int(self.random.random() ** 2 * 4)]

    def condition(self) -> int:
        return self.random.choice(self.conditions)

    def stretch(self) -> list[str]:
        return [*map(self._annotated, self.random.choice(self.pool))]

    def _annotated(self, line: str) -> str:
        if "promises" in self.profile and self.random.random() < 0.5:
            for opcode in ("ADDri", "SUBrr"):
                line = line.replace(f"= {self.t2}{opcode}", f"= nsw {self.t2}{opcode}")
        if "volatile" in self.profile and "i12 " in line:
            access = "store" if "STR" in line else "load"
            line += f" :: ({'volatile ' * (self.random.random() < 0.5)}{access} (s32))"
        return line

    def plain(self, predicate: str = ALWAYS) -> str:
        t2, to, source, number = (
            self.t2,
            self.register(),
            self.register(),
            self.random.randrange(1, 9),
        )
        return self.random.choice(
            (
                f"{to} = {t2}MOVi {number}, {predicate}, $noreg",
                f"{to} = {t2}ADDri {to}, {number}, {predicate}, $noreg",
                f"{to} = {t2}SUBrr {source}, {self.register()}, {predicate}, $noreg",
                f"{to} = {t2}EORrr {to}, {self.registers[2]}, {predicate}, $noreg",
                f"{to} = tMOVr {source}, {predicate}"
                if t2
                else f"{to} = MOVr {source}, {predicate}, $noreg",
            )
        )

    def memory(self, predicate: str = ALWAYS) -> str:
        address = f"{self.registers[2]}, {4 * self.random.randrange(3)}, {predicate}"
        if self.random.random() < 0.6:
            return f"{self.t2}STRi12 {self.register()}, {address}"
        return f"{self.registers[self.random.randrange(2)]} = {self.t2}LDRi12 {address}"

    def comparison(self, predicate: str = ALWAYS) -> str:
        if "narrow" in self.profile and self.t2 and self.random.random() < 0.5:
            operands = f"{self.register()}, {self.random.randrange(3)}"
            return f"tCMPi8 {operands}, {predicate}, implicit-def $cpsr"
        operands = self.random.choice(("ri {}, 0", "ri {}, 5", "rr {}, {}")).format(
            *self.random.sample(self.registers, 2)
        )
        return f"{self.t2}CMP{operands}, {predicate}, implicit-def $cpsr"

    def flag_setting(self) -> str:
        to = self.register()
        flags = "def $cpsr, implicit-def $cpsr, implicit $cpsr"
        with_carry = f"{to} = {self.t2}ADCri {to}, 0, {ALWAYS}, {flags}"
        subtraction = f"{to} = {self.t2}SUBri {to}, 1, {ALWAYS}, def $cpsr"
        return self.random.choice((self.comparison(), self.comparison(), subtraction, with_carry))

    def predicated(self) -> str:
        maker = self.random.choice((self.plain, self.plain, self.memory, self.comparison))
        return maker(f"{self.condition()}, $cpsr")

    def narrow(self) -> str:
        to, number = self.register(), self.random.randrange(1, 8)
        operation = self.random.choice(
            (
                f"tMOVi8 {number}",
                f"tADDi8 {to}, {number}",
                f"tSUBi3 {self.register()}, {number}",
                f"tLSLri {to}, {number}",
            )
        )
        return f"{to}, $cpsr = {operation}, {ALWAYS}"

    def floating(self) -> str:
        to, source = self.random.choice(self.floats), self.random.choice(self.floats)
        double = f"$d{int(self.floats[0][2:]) // 2}"
        return self.random.choice(
            (
                f"{to} = VADDS {to}, {source}, {ALWAYS}",
                f"{to} = VMOVSR {self.register()}, {ALWAYS}",
                f"{self.register()} = VMOVRS {source}, {ALWAYS}",
                f"{to} = VLDRS {self.registers[2]}, 1, {ALWAYS}",
                f"{double} = VMOVDRR {self.register()}, {self.register()}, {ALWAYS}",
                f"VSTRD {double}, {self.registers[2]}, 2, {ALWAYS}",
            )
        )

    def call(self, callee: str = "") -> str:
        callee = callee or self.random.choice(("&g", "&h"))
        if self.t2:
            return f"tBL {ALWAYS}, {callee}, {_CALL_EFFECTS}"
        return f"BL_pred {callee}, {ALWAYS}, {_CALL_EFFECTS}"

    def stopping(self) -> list[str]:
        return [self.call("&abort")]

    def debug(self) -> str:
        return f"DBG_VALUE {self.register()}"

    def on_the_stack(self) -> str:
        predicate = (
            f"{self.condition()}, $cpsr"
            if "predicated" in self.profile and self.random.random() < 0.5
            else ALWAYS
        )
        operation = self.random.choice(("ADD", "SUB"))
        if self.t2:
            forms = (
                f"$sp = t{operation}spi $sp, 2, {predicate}",
                f"{self.register()} = tMOVr $sp, {ALWAYS}",
            )
        else:
            forms = (
                f"$sp = {operation}ri $sp, 8, {predicate}, $noreg",
                f"{self.register()} = MOVr $sp, {ALWAYS}, $noreg",
            )
        return self.random.choice(
            (*forms, f"{self.t2}STRi12 {self.register()}, $sp, 0, {predicate}")
        )

    def inline_asm(self) -> str:
        return 'INLINEASM &"nop", 1'

    def undefined(self) -> str:
        value = "undef " * (self.random.random() < 0.5) + self.register()
        return f"{self.t2}STRi12 {value}, {self.registers[2]}, 12, {ALWAYS}"

    def returning(self, predicate: str = ALWAYS) -> str:
        return f"{'t' * bool(self.t2)}BX_RET {predicate}{self.results}"

    def tail_call(self) -> str:
        opcode = f"tTAILJMPdND &t, {ALWAYS}" if self.t2 else "TAILJMPd &t"
        return f"{opcode}, implicit $sp{self.results}"

    def indirect_jump(self) -> str:
        target = self.registers[3]
        if self.t2:
            return f"{self.random.choice(('tBRIND', 'tBX'))} {target}, {ALWAYS}{self.results}"
        return f"BX {target}{self.results}"

    def branch(self, target: int, condition: int) -> str:
        return f"{self.t2}Bcc %bb.{target}, {condition}, $cpsr"

    def jump(self, target: int) -> str:
        return f"t2B %bb.{target}, {ALWAYS}" if self.t2 else f"B %bb.{target}"

    def table_jump(self, table: int) -> list[str]:
        target = self.registers[3]
        return [
            f"t2BR_JT {target}, $r0, %jump-table.{table}"
            if self.t2
            else f"BR_JTr {target}, %jump-table.{table}"
        ]
