"""A valid instance of any opcode in the table, for tests, calibration and fuzzing."""

from collections.abc import Callable
from random import Random

from isa.conditions import AL
from isa.families.floating import USES_ROUNDING_MODE
from isa.fields.field import Field, Limit, Value
from isa.fields.registers import CLASSES
from isa.operand_rules import Spacing
from isa.registers import CORE_UNITS, FPSCR_FLAGS, names_of
from isa.row import Flow, Mode, Row
from isa.table import ROWS, neon_rows

_NAMES_A_PLACE = {"value", "label", "block", "table", "symbol"}
_PAIRS = ("r0_r1", "r2_r3", "r4_r5", "r6_r7")
_UNUSED: dict[str, list[Value]] = {"if": [AL, ""], "set": [""], "mask": [0, "vpr", ""]}


def can_sample(row: Row) -> bool:
    """Whether it has a meaning, and its operands are all registers and numbers."""
    names = {field.name for field in row.fields}
    return row.has_meaning and not names & _NAMES_A_PLACE and "label" not in row.signature


def is_in_llvm_22(row: Row) -> bool:
    return not row.name.endswith(("_flag", "_glue"))


def _is_ordinary(row: Row) -> bool:
    return (
        can_sample(row)
        and row.flow is Flow.NEXT
        and bool(row.syntax)
        and not {"select", "pair", "pair="} & {field.name for field in row.fields}
        and row.name not in ("tADDrSP", "MOVr_TC", "LDRcp")
        and is_in_llvm_22(row)
    )


def rows_to_sample(is_thumb: bool, *, with_all_neon: bool = False) -> list[Row]:
    other_mode = Mode.ARM if is_thumb else Mode.THUMB
    rows = ROWS | neon_rows() if with_all_neon else ROWS
    return [row for row in rows.values() if row.mode is not other_mode and _is_ordinary(row)]


def _shift(random: Random) -> tuple[int, int]:
    return random.randrange(1, 6), random.choice((0, 0, 1, 2, 31, random.randrange(32)))


def _packed_shift(random: Random) -> int:
    kind, amount = _shift(random)
    return kind | amount << 3


def _mode2(random: Random) -> int:
    kind, amount = _shift(random) if random.random() < 0.7 else (0, random.choice((4, 4095)))
    return kind << 13 | random.getrandbits(1) << 12 | amount


def _constant(random: Random) -> int:
    byte = random.choice((0, 1, 2, 255, random.randrange(256)))
    return byte * random.choice((1, 1, 0x10001, 0x1000100, 0x1010101, 1 << random.randrange(25)))


def _bit_field(random: Random) -> int:
    lowest, end = sorted(random.sample(range(33), 2))
    return ~((1 << end) - (1 << lowest)) % 2**32


# For the numbers of these fields, a range says too little.
_PACKED: dict[str, Callable[[Random], int]] = {
    "arm_const": _constant,
    "t2_const": _constant,
    "shifted": _packed_shift,
    "mode2": _mode2,
    "mode3": lambda random: random.getrandbits(9),
    "bits": _bit_field,
    "element": lambda random: random.getrandbits(13),
    "special": lambda random: random.choice((0, 0x400, 0x800, 0xC00, 0x803, 0x808, 0x810)),
    "aligned": lambda _random: 0,
}


class _Sampler:
    def __init__(self, row: Row, random: Random, list_length: int) -> None:
        self.row, self.random, self.list_length = row, random, list_length
        # Distinct registers avoid the combinations that the architecture leaves unpredictable.
        self.free = [f"r{number}" for number in random.sample(range(8), 8)]

    def core(self, field: Field, limit: Limit) -> str:
        members = CLASSES.get(str(limit), ())
        if 0 < len(members) < 8 or limit == "even":
            return self.random.choice(members[:4])
        if field.name == "r|zr" and self.random.random() < 0.2:
            return "zr"
        if "" in members and self.random.random() < 0.5:
            return ""
        is_high = limit in ("any", "nopc") and self.row.size == 2 and self.random.random() < 0.3
        return f"r{self.random.randrange(8, 13)}" if is_high else self.free.pop()

    def number(self, field: Field, limit: Limit) -> int:
        if draw := _PACKED.get(field.name.strip("[]")):
            return draw(self.random)
        allowed = limit if isinstance(limit, range) else range(1, 8)
        return self.random.choice((allowed[0], allowed[-1], *self.random.choices(allowed, k=4)))

    def members(self, field: Field, earlier: list[Value]) -> list[Value]:
        length = self.list_length or self.random.randint(2, 4)
        if field.name[0] != "l":
            run: list[Value] = [f"{field.name[0]}{number}" for number in range(length)]
            return run + ["vpr"] * field.name.endswith("vpr")
        # A tied input is about to give up its register. `tLDMIA` must list its base.
        spare = [str(earlier[source]) for _, source in self.row.tied]
        spare += [str(earlier[0])] * (self.row.name == "tLDMIA")
        pool = [*spare, *self.free, *(f"r{number}" for number in range(8, 13))]
        listed: list[Value] = [*sorted(pool[:length], key=lambda name: int(name[1:]))]
        return listed + ["apsr"] * (field.name.endswith("apsr") and self.random.random() < 0.5)

    def operand(self, field: Field, kinds: str, limit: Limit) -> Value:
        match kinds[0]:
            case "r":
                return self.core(field, limit)
            case "i":
                return self.number(field, limit)
            case "T" if field.name.startswith("pair"):
                return self.random.choice(_PAIRS)
            case "T" if field.name.startswith(("vv", "qq")):
                first, count = self.random.randrange(4), field.name.count(field.name[0])
                return "_".join(f"q{first + place}" for place in range(count))
            case "T" if field.name.startswith("dd"):
                return f"d{(first := self.random.randrange(4))}_d{first + 2}"
            case "T":
                return "vpr" if field.name.startswith("vpr") else "fpscr_nzcv"
            case "F":
                return "cpsr"
        return f"{kinds[0].lower()}{self.random.randrange(4)}"

    def values(self) -> list[Value]:
        values: list[Value] = []
        for field in self.row.fields:
            if field.is_list:
                values += self.members(field, values)
            elif field.name in _UNUSED:
                values += _UNUSED[field.name]
            else:
                limits = [*field.limits, *[""] * len(field.kinds)]
                values += map(self.operand, [field] * len(field.kinds), field.kinds, limits)
        for rule in self.row.rules:
            if isinstance(rule, Spacing):
                first, end = rule.operands.start, rule.operands.stop
                values[first:end] = rule.following(str(values[first]))
        for output, source in self.row.tied:
            values[source] = values[output]
        return values


def sample_values(row: Row, random: Random, list_length: int = 0) -> list[Value]:
    """Explicit operands that have an encoding, often at the edges of their ranges."""
    for _ in range(10_000):
        values = _Sampler(row, random, list_length).values()
        if not row.operand_problem(values):
            return values
    raise ValueError(f"found no operands for {row.name}")


def line_for(
    row: Row, values: list[Value], *, sets_flags: bool = False, condition: int = AL
) -> str:
    """A line of MIR, without liveness flags other than a dead 16-bit flag definition."""
    operands = [f"${each or 'noreg'}" if isinstance(each, str) else str(each) for each in values]
    if (at := row.predicate_index) is not None:
        operands[at : at + 2] = str(condition), "$noreg" if condition == AL else "$cpsr"
    if (at := row.set_flags_index) is not None and row.sets_flags_outside_it:
        unpredicated = "$cpsr" if sets_flags else "dead $cpsr"
        operands[at] = unpredicated if condition == AL else "dead $noreg"
    elif at is not None and sets_flags:
        operands[at] = "def $cpsr"
    for field, span in row.spans:
        if field.is_list and (row.loads or "+" in field.name):
            operands[span] = ["def " + each for each in operands[span]]
    operands += _implicit_operands(row)
    count = len(row.output_indices) + row.sets_flags_outside_it
    outputs = ", ".join(operands[:count]) + " = " if count else ""
    return f"{outputs}{row.name} {', '.join(operands[count:])}".rstrip()


def _implicit_operands(row: Row) -> list[str]:
    """Those without which llc will not read the instruction."""
    name = row.name.removeprefix("t2").removeprefix("t")
    operands = []
    if row.flags_written and row.set_flags_index is None:
        operands.append("implicit-def $cpsr")
    if name[:3] in ("ADC", "SBC", "RSC") and not row.sets_flags_outside_it:
        operands.append("implicit-def dead $cpsr")
    if name.startswith(("ADC", "SBC", "RSC", "RRX", "VSEL", "CS")):
        operands.append("implicit $cpsr")
    if USES_ROUNDING_MODE.fullmatch(row.name):
        operands.append("implicit $fpscr_rm")
    if name.startswith(("VMRS", "VMSR")):
        return ["implicit $fpscr" if name.startswith("VMRS") else "implicit-def $fpscr"]
    named = CORE_UNITS | FPSCR_FLAGS
    operands += [f"implicit-def ${each}" for each in names_of(row.also_writes & named)]
    operands += [f"implicit ${each}" for each in names_of(row.also_reads & named)]
    return operands + ["implicit $sp"] * (name in ("SVC", "SMC"))


def sample(
    row: Row, random: Random, *, sets_flags: bool = False, condition: int = AL, list_length: int = 0
) -> str:
    values = sample_values(row, random, list_length)
    return line_for(row, values, sets_flags=sets_flags, condition=condition)
