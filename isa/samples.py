"""A valid instance of any opcode in the table, for tests, calibration and fuzzing."""

from random import Random

from isa.conditions import AL
from isa.families.floating import USES_ROUNDING_MODE
from isa.fields import Field
from isa.registers import names_of
from isa.row import Flow, Mode, Row
from isa.table import ROWS

_SUBTRACT_MODE2, _SUBTRACT_MODE3 = 0x1000, 0x100
_ON_STACK = ("tLDRspi", "tSTRspi", "tADDrSPi", "tADDspi", "tSUBspi", "tADDspr")


def _can_sample(row: Row) -> bool:
    """Whether it is an ordinary instruction, whose operands are registers and numbers."""
    special = {"value", "label", "select", "pair", "pair=", "block", "table", "symbol"}
    return (
        row.flow is Flow.NEXT
        and bool(row.syntax)
        and not special & {field.name for field in row.fields}
        and row.name not in ("tADDrSP", "MOVr_TC", "LDRcp")
        and not row.name.endswith(("_flag", "_glue"))  # names that LLVM 22 no longer has
    )


def rows_to_sample(is_thumb: bool) -> list[Row]:
    other_mode = Mode.ARM if is_thumb else Mode.THUMB
    return [row for row in ROWS.values() if _can_sample(row) and row.mode is not other_mode]


class _Sampler:
    def __init__(self, row: Row, random: Random, list_length: int) -> None:
        self.row, self.random, self.list_length = row, random, list_length
        # Distinct registers avoid the combinations that the architecture leaves unpredictable.
        self.free = random.sample(range(8), 8)
        if row.name.startswith(("LDRD", "STRD")):
            first = 2 * random.randrange(4)
            self.free = [each for each in self.free if each not in (first, first + 1)]
            at = len(self.free) - (row.stores and bool(row.tied))
            self.free[at:at] = [first + 1, first]

    def core(self) -> str:
        return f"$r{self.free.pop()}"

    def number(self, field: Field) -> int:
        name, pick = self.row.name, self.random.randrange
        if name == "MRC" or name == "t2MRC":
            return 0
        if field.name in ("arm_const", "t2_const"):
            return self.random.choice((0, 1, 2, 7, 255, 1020, 0xFF000000))
        if field.name == "bits":
            return ~((1 << pick(1, 9)) - 1 << pick(16)) % 2**32
        if field.name == "offset":
            return self.random.choice((4, 8, -4))
        if name.endswith(("DMB", "DSB", "ISB")):
            return 15
        ranges = {"imm16": (0, 65536), "float": (0, 256), "rotate": (0, 4), "number": (0, 2)}
        ranges |= {"saturate": (0, 32), "left": (1, 32), "right": (1, 32), "asr": (1, 32)}
        return pick(*ranges.get(field.name, (1, 8)))

    def operands(self, field: Field) -> list[str | int]:
        row, random = self.row, self.random
        kind = field.name.rstrip("=")
        if kind in ("r", "r|stack", "by", "[r]"):
            return [self.core()]
        if kind in ("s", "d", "q"):
            return [f"${kind}{random.randrange(4)}"]
        if field.is_list:
            length = self.list_length or random.randint(2, 4)
            if kind == "list":
                numbers = sorted([*self.free, 8, 9, 10, 11, 12][:length])
                return ["def " * row.loads + f"$r{number}" for number in numbers]
            return ["def " * row.loads + f"${kind[0]}{number}" for number in range(length)]
        shift = random.choice((1, 2, 3, 4))
        by_register = random.random() < 0.5 if "mode3" in kind else not row.name.endswith("IMM")
        sign = random.random() < 0.3
        match kind:
            case "shifted":
                return [self.core(), shift | random.randrange(1, 32) << 3]
            case "shifted_by":
                return [self.core(), self.core(), shift]
            case "[mode2]" | "mode2":
                packed = sign * _SUBTRACT_MODE2 | (2 << 13 | 2 if by_register else 4)
                offset: list[str | int] = [self.core() if by_register else "$noreg", packed]
            case "[mode3]" | "mode3":
                packed = sign * _SUBTRACT_MODE3 | (0 if by_register else 8)
                offset = [self.core() if by_register else "$noreg", packed]
            case "[r+r]":
                offset = [self.core()]
            case "[r+r<<i]":
                offset = [self.core(), random.randrange(4)]
            case "[r+i]" | "[r,i]":
                negative = row.mode is Mode.THUMB and row.name.endswith("i8")
                offset = [random.choice((4, 8, 12)) * (-1 if negative else 1)]
            case "[r+2i]" | "[r+4i]" | "[mode5]" | "[mode5h]":
                offset = [random.randrange(4)]
            case _:
                return [self.number(field)]
        return [self.core(), *offset] if kind[0] == "[" else offset


def sample(
    row: Row, random: Random, *, sets_flags: bool = False, condition: int = AL, list_length: int = 0
) -> str:
    """A line of MIR, without liveness flags other than a dead 16-bit flag definition."""
    sampler = _Sampler(row, random, list_length)
    operands: list[str | int] = []
    for field in row.fields:
        if field.name == "if":
            operands += [condition, "$noreg" if condition == AL else "$cpsr"]
        elif field.name == "set" and row.sets_flags_outside_it:
            unpredicated = "$cpsr" if sets_flags else "dead $cpsr"
            operands.append(unpredicated if condition == AL else "dead $noreg")
        elif field.name == "set":
            operands.append("def $cpsr" if sets_flags else "$noreg")
        else:
            operands += sampler.operands(field)
    if row.name in _ON_STACK or "spImm" in row.name:
        operands[1] = "$sp"
        operands[0] = "$sp" if "spImm" in row.name or row.tied else operands[0]
    elif row.name.endswith("MRC"):
        operands[1:6] = [15, 0, 13, 0, 3]
    elif row.name == "tLDMIA":
        operands[3:] = sorted({f"def {operands[0]}", *map(str, operands[3:])})
    elif row.name == "tCMPhir":
        operands[0] = "$r12"
    for output, source in row.tied:
        operands[source] = operands[output]
    if row.flags_written and row.set_flags_index is None:
        operands.append("implicit-def $cpsr")
    if row.name.removeprefix("t2")[:3] in ("ADC", "SBC", "RSC"):
        operands.append("implicit-def dead $cpsr")  # llc will not read these without it
    if USES_ROUNDING_MODE.fullmatch(row.name):
        operands.append("implicit $fpscr_rm")
    if row.flags_read:
        operands.append("implicit $cpsr")
    operands += [f"implicit-def ${name}" for name in _listed(row.also_writes)]
    operands += [f"implicit ${name}" for name in _listed(row.also_reads)]
    count = len(row.output_indices) + row.sets_flags_outside_it
    outputs = ", ".join(map(str, operands[:count])) + " = " if count else ""
    return f"{outputs}{row.name} {', '.join(map(str, operands[count:]))}".rstrip()


def _listed(units: int) -> list[str]:
    names = names_of(units)
    return ["fpscr"] if "fpscr" in names else names
