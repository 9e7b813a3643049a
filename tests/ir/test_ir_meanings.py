"""What we take each operation of the IR to mean is what LLVM's constant folder makes of it."""

import struct
import subprocess
from random import Random

import pytest

from backend.ir.reader import Reader
from backend.mir.target import Target
from emulator.code.ir.builder import Choices, Purpose
from emulator.code.ir.translation import translate
from emulator.run.inputs import Inputs
from emulator.run.ir.concrete import UnusableInputError
from emulator.run.ir.interpreter import Interpreter
from emulator.run.ir.memory import AddressMap
from ifcvt.inputs.ir import functions_in

WIDTHS = (1, 5, 8, 16, 24, 32, 33, 64, 96, 128)
OPERATORS = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor".split()
PREDICATES = "eq ne ult ule ugt uge slt sle sgt sge".split()
INTRINSICS = {
    **dict.fromkeys(("ctpop", "bitreverse"), 1),
    **dict.fromkeys("smin smax umin umax sadd.sat ssub.sat uadd.sat usub.sat".split(), 2),
    **dict.fromkeys(("fshl", "fshr"), 3),
}
FLOATS = (0.0, -0.0, 1.0, -1.5, 0.375, 2.5, 255.0, -70000.0, 2.0**31, 2.0**-140, float("inf"))
ADDRESS = 0x10000000


def number(random, width):
    edges = 0, 1, 2, 3, width - 1, width, -1, -2, 1 << width - 1, (1 << width - 1) - 1
    return (random.choice(edges) if random.random() < 0.5 else random.getrandbits(width)) % 2**width


def of_integers(random):
    """The type of `%r`, and lines that make it."""
    for width in WIDTHS:
        t = f"i{width}"

        def typed(count, width=width):
            return ", ".join(f"i{width} {number(random, width)}" for _ in range(count))

        for name in OPERATORS:
            yield t, f"%r = {name} {typed(1)}, {number(random, width)}"
        for name in PREDICATES:
            yield "i1", f"%r = icmp {name} {typed(1)}, {number(random, width)}"
        for name, count in INTRINSICS.items():
            yield t, f"%r = call {t} @llvm.{name}.{t}({typed(count)})"
        for name in ("ctlz", "cttz", "abs"):
            yield t, f"%r = call {t} @llvm.{name}.{t}({typed(1)}, i1 {random.randrange(2)})"
        for name in ("sadd", "uadd", "ssub", "usub", "smul", "umul"):
            call = f"%p = call {{{t}, i1}} @llvm.{name}.with.overflow.{t}({typed(2)})"
            yield "i1", f"{call}\n%r = extractvalue {{{t}, i1}} %p, 1"
        if width % 16 == 0:
            yield t, f"%r = call {t} @llvm.bswap.{t}({typed(1)})"
        other = random.choice([each for each in WIDTHS if each != width])
        for name in ("zext", "sext") if other > width else ("trunc",):
            yield f"i{other}", f"%r = {name} {typed(1)} to i{other}"


def of_floats(random):
    def real():
        return "0x" + struct.pack(">d", random.choice(FLOATS)).hex()

    for t, suffix in (("float", "f32"), ("double", "f64")):
        for name in ("fadd", "fsub", "fmul", "fdiv"):
            yield t, f"%r = {name} {t} {real()}, {real()}"
        for name in "oeq one olt ole ogt uge ule une ord".split():
            yield "i1", f"%r = fcmp {name} {t} {real()}, {real()}"
        for name in ("fabs", "floor", "ceil", "trunc", "round", "rint"):
            yield t, f"%r = call {t} @llvm.{name}.{suffix}({t} {real()})"
        yield t, f"%r = call {t} @llvm.copysign.{suffix}({t} {real()}, {t} {real()})"
        for width in (8, 32, 64):
            for sign in "su":
                yield f"i{width}", f"%r = fpto{sign}i {t} {real()} to i{width}"
                yield t, f"%r = {sign}itofp i{width} {number(random, width)} to {t}"
    yield "float", f"%r = fptrunc double {real()} to float"
    yield "double", f"%r = fpext float {real()} to double"


def of_vectors(random):
    for count, width in ((8, 8), (4, 16), (4, 32), (2, 64)):
        t = f"<{count} x i{width}>"

        def lanes(count=count, width=width):
            return "<" + ", ".join(f"i{width} {number(random, width)}" for _ in range(count)) + ">"

        for name in ("add", "mul", "xor", "lshr"):
            yield t, f"%r = {name} {t} {lanes()}, {lanes()}"
        mask = ", ".join(f"i32 {random.randrange(2 * count)}" for _ in range(count))
        yield t, f"%r = shufflevector {t} {lanes()}, {t} {lanes()}, <{count} x i32> <{mask}>"
        yield f"i{width}", f"%r = extractelement {t} {lanes()}, i32 {random.randrange(count)}"
        yield f"i{count * width}", f"%r = bitcast {t} {lanes()} to i{count * width}"
        yield f"i{width}", f"%r = call i{width} @llvm.vector.reduce.add({t} {lanes()})"


def module(cases, triple="armv7a-none-eabihf"):
    return f'target triple = "{triple}"\n' + "".join(
        f"define void @f{index}(ptr %to) {{\n{lines}\nstore {t} %r, ptr %to\nret void\n}}\n"
        for index, (t, lines) in enumerate(cases)
    )


def stored(target, definition):
    """A byte of poison is None, and so is the whole if the function is undefined."""
    reader = Reader(definition)
    translation = translate(reader, reader.body(), target, Choices(), Purpose.RUN, is_thumb=False)
    try:
        trace = Interpreter(AddressMap(translation), Inputs(0).with_word(0, ADDRESS)).run()
    except UnusableInputError:
        return None
    return [each for _, each in sorted(trace.memory.written.items())]


def through_opt(text, passes):
    command = ["opt-22", "-S", f"-passes={passes}"]
    return functions_in(subprocess.check_output(command, input=text, text=True), Target())


@pytest.mark.parametrize("triple", ["armv7a-none-eabihf", "armebv7a-none-eabihf"])
def test_against_the_constant_folder(programs, triple):
    programs("opt-22")
    random = Random(triple)
    cases = [each for kind in (of_integers, of_floats, of_vectors) for each in kind(random)]
    given, folded = (through_opt(module(cases, triple), e) for e in ("verify", "instsimplify"))
    compared = 0
    for name, each in given.items():
        ours, theirs = stored(*each), stored(*folded[name])
        if ours is not None and "%r" not in folded[name][1].text:
            assert ours == theirs, each[1].text
            compared += 1
    assert compared > 0.9 * len(cases)


@pytest.mark.parametrize(
    ("line", "is_poison"),
    [
        ("add nsw i8 127, 1", True),
        ("add nuw i8 127, 1", False),
        ("sub nuw i8 0, 1", True),
        ("mul nsw i8 -128, -1", True),
        ("mul nuw i8 15, 17", False),
        ("shl nsw i8 64, 1", True),
        ("shl nuw i8 64, 1", False),
        ("lshr exact i8 3, 1", True),
        ("sdiv exact i8 -6, 3", False),
        ("or disjoint i8 3, 1", True),
        ("trunc nuw i16 256 to i8", True),
        ("zext nneg i4 -1 to i8", True),
        ("and i8 poison, 0", True),
        ("select i1 true, i8 1, i8 poison", False),
    ],
)
def test_which_results_are_poison(line, is_poison):
    (function,) = functions_in(module([("i8", f"%r = {line}")]), Target()).values()
    assert (stored(*function) == [None]) == is_poison
