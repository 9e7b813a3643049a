"""Operands. Their kinds are the letters listed in `isa.fields`."""

from typing import NamedTuple

from isa import registers

DEF = 1
IMPLICIT = 2
KILLED = 4
DEAD = 8
UNDEF = 16
INTERNAL = 32
EARLY_CLOBBER = 64
RENAMABLE = 128
DEBUG_USE = 256

REGISTER_KINDS = frozenset("rSDQFTv")

# All virtual registers share this one unit, so a mask says only that there is one. Go by names.
VIRTUAL_UNIT = 1 << registers.UNIT_COUNT


def units(register: str) -> int:
    return VIRTUAL_UNIT if register[0] == "%" else registers.units(register)


class Operand(NamedTuple):
    kind: str
    value: int | str  # a register's name (`r0`, `%3`), a number, or the text of a symbol
    flags: int = 0
    prefix: str = ""  # `target-flags(...) `
    suffix: str = ""  # a sub-register, class, tie, offset or comment
    units: int = 0

    @property
    def sub_register(self) -> str:
        if self.kind == "v" and self.suffix.startswith("."):
            return self.suffix[1:].partition(":")[0].partition("(")[0]
        return ""

    def flagged(self, add: int = 0, remove: int = 0) -> "Operand":
        return self._replace(flags=self.flags & ~remove | add)


NO_REGISTER = Operand("n", "")


def register(name: str, flags: int = 0, suffix: str = "") -> Operand:
    kind = "v" if name[0] == "%" else registers.register_class(name)
    return Operand(kind, name, flags, "", suffix, units(name))


def immediate(value: int) -> Operand:
    return Operand("i", value)


def block_reference(number: int) -> Operand:
    return Operand("b", number)


def predicate(condition: int) -> tuple[Operand, Operand]:
    return immediate(condition), NO_REGISTER if condition == 14 else register("cpsr")
