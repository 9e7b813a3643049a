"""What is said of indices must hold whenever a loop of random arithmetic is really run."""

from operator import add, and_, mul, or_, sub, xor
from random import Random

from backend.ir.index import ValueIndex
from backend.ir.integers import IrIntegers, Linear
from backend.ir.module import Definition, IrModule

CONSTANTS = (0, 1, 2, 3, 4, 8, 12, 255, -1, -4, 2**30, -(2**31), 2**31 - 1)
WRAPPING = {"add": add, "sub": sub, "mul": mul, "shl": lambda a, b: a << b}
OTHERS = {"and": and_, "or": or_, "xor": xor, "ashr": lambda a, b: a >> b}
OTHERS |= {"lshr": lambda a, b: a % 2**32 >> b, "urem": lambda a, b: a % 2**32 % b}


def signed(number):
    return (number + 2**31) % 2**32 - 2**31


def random_loop(random):
    """Each line with what it computes. The first is a phi, which the last feeds."""
    start = random.choice(CONSTANTS)
    lines = [(f"phi i32 [ {start}, %0 ], [ %v4, %1 ]", None)]
    for at in range(1, 5):
        opcode = random.choice([*WRAPPING, *WRAPPING, *OTHERS])
        left = random.choice([f"%v{random.randrange(at)}"] * 4 + ["%x"])
        right = random.choice([f"%v{random.randrange(at)}", *map(str, CONSTANTS)])
        right = str(random.randint(1, 31)) if opcode[-3:] in ("shl", "shr", "rem") else right
        is_nsw = opcode in WRAPPING and random.random() < 0.5
        line = f"{opcode} {'nsw ' * is_nsw}i32 {left}, {right}"
        lines.append((line, ((WRAPPING | OTHERS)[opcode], left, right, is_nsw)))
    return start, lines


def iterations(random, start, lines):
    """Until there is poison."""
    values = {"%v4": start}
    for _ in range(6):
        values = {
            "%v0": values["%v4"],
            "%x": signed(random.choice(CONSTANTS) + random.randrange(3)),
        }
        for at, (_, (compute, left, right, is_nsw)) in enumerate(lines[1:], 1):
            exact = compute(*(values[e] if e[0] == "%" else int(e) for e in (left, right)))
            if is_nsw and exact != signed(exact):
                return
            values[f"%v{at}"] = signed(exact)
        yield values


def test_no_run_reaches_a_span_that_is_said_to_be_avoided():
    random, claims = Random(0), 0
    for _ in range(1500):
        start, lines = random_loop(random)
        text = "".join(f"\n%v{at} = {line}" for at, (line, _) in enumerate(lines))
        text = "define void @f(i32 %x) {" + text
        integers = IrIntegers(ValueIndex(Definition(IrModule(""), text, 0, len(text))))
        name, scale = f"%v{random.randrange(5)}", random.choice((1, 2, 4, 12, -8))
        linear = integers.linear(name, is_exact=False)
        scales = tuple((each, factor * scale) for each, factor in linear.scales)
        scaled = Linear(linear.offset * scale, scales, is_exact=False)
        for values in iterations(random, start, lines):
            reached = signed(values[name] * scale)
            assert not scales or not integers.avoids(scaled, range(reached, reached + 1)), text
        claims += bool(scales) and integers.avoids(scaled, range(-7, -4))
    assert claims > 200
