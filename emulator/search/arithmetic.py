"""The values that an integer instruction is about to work on, read off a probe."""

import re
from typing import NamedTuple

from emulator.code.program import Program
from emulator.encode.assembler import lower_steps
from isa.registers import CORE
from isa.row import Flow
from isa.terms.operators import signed

POISON_FLAGS = frozenset("nsw nuw nusw exact disjoint nneg samesign inbounds nnan ninf".split())
_WORD = 2**32
_SHIFT = re.compile(r"(lsl|lsr|asr|ror) (\S+)")


class Sources(NamedTuple):
    mnemonic: str
    values: list[int]
    shift: str = ""  # of the last value by `amount`
    amount: int = 0

    @property
    def shifted(self) -> list[int]:
        """The values, with the shift carried out."""
        *others, last = self.values
        rotation = self.amount % 32
        results = {
            "": last,
            "lsl": last << self.amount,
            "lsr": last >> self.amount,
            "asr": signed(last) >> self.amount,
            "ror": last >> rotation | last << 32 - rotation,
        }
        return [*others, results[self.shift] % _WORD]


def sources(program: Program, position: int, state: list[int]) -> Sources | None:
    """None unless the step works on core registers and constants alone."""
    step = program.steps[position]
    if step.flow is Flow.ZERO_BRANCH and step.op.values[0] in CORE:
        return Sources("cmp", [state[CORE.index(str(step.op.values[0]))], 0])
    lowered = lower_steps(program, [position]).get(position)
    if not lowered:
        return None

    def value(text: str) -> int:
        return int(text[1:], 0) % _WORD if text[0] == "#" else state[CORE.index(text)]

    mnemonic = step.op.row.syntax[:3]
    texts = lowered.request[0].partition(" ")[2].split(", ")[len(step.op.row.output_indices) :]
    if mnemonic in ("lsl", "lsr", "asr", "ror") and texts:
        mnemonic, texts[-1] = "mov", f"{mnemonic} {texts[-1]}"
    try:
        if texts and (shift := _SHIFT.fullmatch(texts[-1])):
            return Sources(mnemonic, [*map(value, texts[:-1])], shift[1], value(shift[2]) % 256)
        return Sources(mnemonic, [*map(value, texts)]) if texts else None
    except (ValueError, IndexError):
        return None


def breaks_promise(flag: str, found: Sources) -> bool:
    """Whether an instruction with this flag yields poison from these values."""
    if flag == "disjoint":
        return found.mnemonic in ("orr", "add") and bool(found.shifted[0] & found.shifted[-1])
    if flag == "exact":
        return found.shift in ("lsr", "asr") and bool(found.values[-1] % 2**found.amount)
    if flag not in ("nsw", "nuw"):
        return False
    read = signed if flag == "nsw" else int
    match found.mnemonic, [read(each) for each in found.shifted]:
        case "add", [left, right]:
            exact = left + right
        case ("sub", [left, right]) | ("rsb", [right, left]):
            exact = left - right
        case "mul", [left, right]:
            exact = left * right
        case "mla", [left, right, addend]:
            exact = left * right + addend
        case "mov", [_] if found.shift == "lsl":
            exact = read(found.values[0]) << found.amount
        case _:
            return False
    return exact != read(exact % _WORD)
