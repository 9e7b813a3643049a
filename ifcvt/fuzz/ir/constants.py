"""Types and constants, as IR spells them."""

import struct
from random import Random

from backend.ir.types import DataLayout, Type
from isa.terms.operators import sign_extended

HALF, BFLOAT, FLOAT, DOUBLE = map(DataLayout().named, ("half", "bfloat", "float", "double"))
_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -2.5, 0.125, 8.0, 31.0, 256.0, 32768.0, 1 / 256)


def spelled(type_: Type) -> str:
    if type_.kind == "vector":
        return f"<{type_.length} x {spelled(type_.element)}>"
    if type_.kind == "array":
        return f"[{type_.length} x {spelled(type_.member(0)[1])}]"
    if type_.kind == "struct":
        return "{ " + ", ".join(spelled(each) for _, each in type_.members) + " }"
    return f"i{type_.width}" if type_.kind == "integer" else type_.kind


def random_number(random: Random, width: int) -> int:
    """Most are what some instruction can encode, or just fail to."""
    power, byte = 1 << random.randrange(width), random.randrange(256)
    edge = 1 << random.choice([e for e in (7, 8, 15, 16, 31, 32, width - 1) if e < width])
    number = random.choice(
        (
            *(random.randrange(3), random.randrange(9), power, power - 1, power + 1, edge),
            *(edge - 1, byte * power, (power - 1) << random.randrange(width), byte * power | 255),
            byte * random.choice((1, 0x10001, 0x1000100, 0x1010101)),
            random.getrandbits(width),
        )
    )
    return sign_extended(random.choice((number, number, number, -number, ~number)), width)


def constant(type_: Type, *numbers: float) -> str:
    """The numbers repeat over the lanes of a vector."""
    if type_.kind == "vector":
        lanes = [constant(type_.element, numbers[at % len(numbers)]) for at in range(type_.length)]
        if len(set(lanes)) == 1:
            return f"splat ({spelled(type_.element)} {lanes[0]})"
        return "<" + ", ".join(f"{spelled(type_.element)} {each}" for each in lanes) + ">"
    if type_.is_float:
        return "0x" + struct.pack(">d", numbers[0]).hex().upper()
    return str(sign_extended(int(numbers[0]), type_.width))


def random_constant(random: Random, type_: Type) -> str:
    element = type_.element
    numbers = [
        random.choice(_FLOATS) if element.is_float else random_number(random, element.width)
        for _ in range(random.choice((1, 1, 1, 2, 4, 16)))
    ]
    if type_.kind == "vector" and not element.is_float and random.random() < 0.15:
        step = random.choice((1, 1, 1, 2, 4))
        numbers = [step * at for at in range(type_.length)]
    elif numbers[1:] and random.random() < 0.3:
        numbers = [random.choice((0, -1, numbers[0])) for _ in numbers]
    return constant(type_, *numbers)
