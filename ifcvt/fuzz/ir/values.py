"""Random expressions of IR. Each is written from its result down, so that none of it is dead."""

import ast
from collections.abc import Callable, Sequence

from backend.ir.types import POINTER, Type, integer, struct_of, vector_of
from ifcvt.fuzz.ir import idioms
from ifcvt.fuzz.ir.constants import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    constant,
    random_constant,
    random_number,
    spelled,
)
from ifcvt.fuzz.ir.draft import Draft, Typed

TRUTH, WORD = integer(1), integer(32)
# Operations of which one can stand for another.
FAMILIES = {
    "op": "add sub and or xor mul add sub",
    "logic": "and or xor",
    "shift": "shl lshr ashr",
    "divide": "udiv sdiv urem srem",
    "cmp": "eq ne ugt uge ult ule sgt sge slt sle",
    "fcmp": "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno",
    "arithmetic": "fadd fsub fmul fdiv",
    "extreme": "smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat",
    "checked": " ".join(f"{s}{op}.with.overflow" for s in "su" for op in ("add", "sub", "mul")),
    "fixed": "smul.fix umul.fix smul.fix.sat umul.fix.sat sdiv.fix udiv.fix sdiv.fix.sat",
    "funnel": "fshl fshr",
    "counting": "ctlz cttz abs",
    "rounding": "floor ceil trunc round rint nearbyint roundeven sqrt fabs",
    "choosing": "minnum maxnum minimum maximum copysign",
    "reduction": "add mul and or xor smin smax umin umax",
}
FLAGS = {"or": "disjoint", "zext": "nneg", "icmp": "samesign"}
FLAGS |= dict.fromkeys(("add", "sub", "mul", "shl", "trunc"), "nsw nuw")
FLAGS |= dict.fromkeys(("lshr", "ashr", "udiv", "sdiv"), "exact")
FLAGS |= dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fcmp"), "nnan ninf")
ODD_WIDTHS = (1, 2, 3, 4, 7, 9, 12, 15, 17, 24, 31, 33, 40, 48, 63, 65, 96, 128)
_BINARY = " ".join(FAMILIES[each] for each in ("op", "shift", "divide", "arithmetic")).split()
_OF_THE_DSP = "qadd qsub qadd8 qsub16 uqadd16 shadd8 uhsub16 smulbb smultb smulwt smuad usad8"


def truths_like(type_: Type) -> Type:
    return type_.with_element(TRUTH)


class Values:
    """A function keeps to a few kinds of type, so that its operations meet."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.random = draft, draft.random
        has_vectors = draft.setup.has("neon") or draft.setup.has("mve")
        self._vectors = 0.8 if draft.chance(0.6 if has_vectors else 0.05) else 0
        self._floats = self.random.choice((0, 0, 0, 0.3, 0.7))
        self._odd = self.random.choice((0, 0, 0.1, 0.6))

    def integer_type(self) -> Type:
        usual = (8, 16, 32, 32, 64)
        return integer(self.random.choice(ODD_WIDTHS if self.draft.chance(self._odd) else usual))

    def _float_type(self) -> Type:
        return self.random.choice((HALF, FLOAT, DOUBLE) * 4 + (FLOAT,) * 3 + (BFLOAT,))

    def _scalar_type(self) -> Type:
        return self._float_type() if self.draft.chance(self._floats) else self.integer_type()

    def _vector_type(self, element: Type) -> Type:
        fitting = [bits // element.width for bits in (128, 128, 128, 128, 64, 64, 32, 256)]
        length = self.random.choice((1, 2, 3, 4, 8) if self.draft.chance(self._odd) else fitting)
        return vector_of(element, min(16, max(1, length)))

    def any_type(self) -> Type:
        scalar = self._scalar_type()
        return self._vector_type(scalar) if self.draft.chance(self._vectors) else scalar

    def constant(self, type_: Type) -> Typed:
        return Typed(type_, random_constant(self.random, type_))

    def of(self, type_: Type, depth: int) -> Typed:
        draft = self.draft
        known = [each for each in draft.in_scope if each.type == type_]
        if known and draft.chance(0.3 if depth <= 0 else 0.1):
            return self.random.choice(known)
        if depth > 0 or (type_.element == TRUTH and depth == 0 and draft.chance(0.8)):
            while not (made := self.random.choice(self._makers(type_))(type_, depth - 1)):
                pass
            return made
        if draft.can_pass(type_) and draft.chance(0.75):
            return draft.argument(type_)
        if type_.element.width % 8:  # whose other bits in memory would be undefined
            whole = integer(type_.element.width // 8 * 8 + 8)
            return self.cast("trunc", self.of(type_.with_element(whole), 0), type_)
        return draft.load(type_)

    def operand(self, type_: Type, depth: int) -> Typed:
        if self.draft.chance(0.35):
            return self.constant(type_)
        if type_.kind == "vector" and self.draft.chance(0.2):
            return self._splat(type_, 0)
        return self.of(type_, self.random.randint(min(0, depth), depth))

    def _makers(self, type_: Type) -> list[Callable[[Type, int], Typed | None]]:
        makers = [self._select, self._bitcast, self._converted]
        if type_.kind == "vector":
            makers += [self._shuffle, self._shuffle, self._splat, self._inserted]
            makers += [self._masked_load]
        elif self._vectors:
            makers += [self._extracted, self._reduced, self._bitcast] * 2
        if type_.element.is_float:
            return [*makers, self._idiom, self._idiom, self._of_floats, self._converted]
        if type_.element == TRUTH:
            makers += [self._comparison] * 12
        makers += [self._idiom, self._arithmetic, self._resized, self._intrinsic] * 2
        return [*makers, self._idiom, self._idiom, self._checked, self._of_the_dsp]

    def _flag(self, opcode: str) -> str:
        has_one = opcode in FLAGS and self.draft.chance(0.1)
        return f"{opcode} {self.draft.pick(FLAGS[opcode])}" if has_one else opcode

    def cast(self, opcode: str, value: Typed, type_: Type) -> Typed:
        return self.draft.add(type_, f"{self._flag(opcode)} {value} to {spelled(type_)}")

    def resize(self, value: Typed, type_: Type, extension: str = "") -> Typed:
        if value.type == type_:
            return value
        if value.type.element.width > type_.element.width:
            return self.cast("trunc", value, type_)
        return self.cast(extension or self.draft.pick("zext sext"), value, type_)

    def apply(self, name: str, *operands: Typed) -> Typed:
        """Of an instruction, a predicate or an intrinsic, or one of a family of them."""
        draft, type_, first = self.draft, operands[-1].type, operands[0]
        opcode = "fcmp" if name == "fcmp" else "icmp"
        name = draft.pick(FAMILIES.get(name, name))
        if name in _BINARY:
            return draft.add(type_, f"{self._flag(name)} {first}, {operands[1].text}")
        if name in f"{FAMILIES['cmp']} {FAMILIES['fcmp']}".split():
            text = f"{self._flag(opcode)} {name} {first}, {operands[1].text}"
            return draft.add(truths_like(type_), text)
        if name in ("select", "fneg", "freeze"):
            return draft.add(type_, f"{name} {', '.join(map(str, operands))}")
        if name in FAMILIES["counting"].split():
            return draft.call(type_, name, first, f"i1 {draft.pick('false false true')}")
        return draft.call(type_, name, *operands)

    def _amount(self, type_: Type, depth: int) -> Typed:
        """Of a shift, and seldom too large."""
        width = type_.element.width
        if self.draft.chance(0.5):
            amounts = [self.random.randrange(width) for _ in range(self.random.choice((1, 1, 4)))]
            return Typed(type_, constant(type_, *amounts))
        mask = Typed(type_, constant(type_, (1 << width.bit_length() - 1) - 1))
        amount = self.of(type_, min(0, depth))
        return self.apply("and", amount, mask) if self.draft.chance(0.6) else amount

    def _arithmetic(self, type_: Type, depth: int) -> Typed:
        family = self.draft.pick("op op op op op shift shift divide")
        second = self._amount if family == "shift" else self.operand
        return self.apply(family, self.of(type_, depth), second(type_, depth))

    def _of_floats(self, type_: Type, depth: int) -> Typed:
        name = self.draft.pick("arithmetic arithmetic choosing rounding fneg")
        others = [] if name in ("rounding", "fneg") else [self.operand(type_, depth)]
        return self.apply(name, self.of(type_, depth), *others)

    def _comparison(self, type_: Type, depth: int) -> Typed:
        other = type_.with_element(self._scalar_type())
        first = self.operand(other, depth)
        if other.element.is_float and self.draft.chance(0.15):
            return self.draft.call(type_, "is.fpclass", first, f"i32 {self.random.getrandbits(10)}")
        name = "fcmp" if other.element.is_float else "cmp"
        operands = self.random.sample((first, self.operand(other, depth)), 2)
        return self.apply(name, *operands)

    def _select(self, type_: Type, depth: int) -> Typed:
        truth = self.of(truths_like(type_) if self.draft.chance(0.8) else TRUTH, max(0, depth))
        return self.apply("select", truth, self.operand(type_, depth), self.operand(type_, depth))

    def _resized(self, type_: Type, depth: int) -> Typed:
        other = TRUTH if self.draft.chance(0.15) else self.integer_type()
        return self.resize(self.of(type_.with_element(other), depth), type_)

    def _converted(self, type_: Type, depth: int) -> Typed | None:
        draft, element = self.draft, type_.element
        if not self._floats or element.width > 64:
            return None
        other = self._scalar_type() if element.is_float else self._float_type()
        if other.width > 64 or (
            other.is_float == element.is_float and other.width == element.width
        ):
            return None
        value = self.of(type_.with_element(other), depth)
        if not other.is_float:
            return self.cast(draft.pick("sitofp uitofp"), value, type_)
        if element.is_float:
            return self.cast("fpext" if other.width < element.width else "fptrunc", value, type_)
        name = draft.pick("fptosi fptoui")
        if draft.chance(0.4):
            return draft.call(type_, f"{name}.sat", value)
        return self.cast(name, value, type_)

    def _bitcast(self, type_: Type, depth: int) -> Typed | None:
        bits = type_.element.width * max(1, type_.length)
        elements = [*map(integer, (1, 4, 8, 16, 32, 64, bits)), HALF, FLOAT, DOUBLE]
        fitting = [e for e in elements if not bits % e.width and bits // e.width <= 16]
        element = self.random.choice(fitting)
        other = element if element.width == bits else vector_of(element, bits // element.width)
        if other == type_ or element.width > 128:
            return None
        if other.kind == "vector" and not self._vectors:
            return None
        return self.cast("bitcast", self.of(other, depth), type_)

    def _intrinsic(self, type_: Type, depth: int) -> Typed | None:
        draft, width = self.draft, type_.element.width
        name = draft.pick(
            "extreme extreme extreme funnel counting fixed sshl.sat ushl.sat ctpop bitreverse "
            "bswap scmp ucmp freeze"
        )
        if (name == "bswap" and width % 16) or (name.endswith("cmp") and width < 2):
            return None
        if name.endswith("cmp"):
            other = type_.with_element(self.integer_type())
            return draft.call(type_, name, self.of(other, depth), self.operand(other, depth))
        operands = [self.of(type_, depth)]
        if name in ("extreme", "funnel", "fixed"):
            operands.append(self.operand(type_, depth))
        if name in ("funnel", "sshl.sat", "ushl.sat"):
            operands.append(self._amount(type_, depth))
        if name == "fixed":
            scale = self.random.choice((0, width - 1, self.random.randrange(width)))
            return draft.call(type_, draft.pick(FAMILIES[name]), *operands, f"i32 {scale}")
        return self.apply(name, *operands)

    def _checked(self, type_: Type, depth: int) -> Typed:
        draft, truths = self.draft, truths_like(type_)
        own = type_.with_element(self.integer_type()) if type_ == truths else type_
        operands = self.of(own, depth), self.operand(own, depth)
        pair = draft.call(struct_of([own, truths]), draft.pick(FAMILIES["checked"]), *operands)
        overflow = draft.add(truths, f"extractvalue {pair}, 1")
        if type_ == truths:
            return overflow
        result = draft.add(own, f"extractvalue {pair}, 0")
        if draft.chance(0.5):
            return self.apply("select", overflow, self.operand(own, 0), result)
        return self.apply("op", self.of(own, depth), self.resize(overflow, own))

    def _of_the_dsp(self, type_: Type, depth: int) -> Typed | None:
        draft = self.draft
        if type_ != WORD or not draft.setup.has("dsp"):
            return None
        first = self.of(WORD, depth)
        if draft.chance(0.3):
            bits = f"i32 {self.random.randint(1, 15)}"
            return draft.call(WORD, "arm." + draft.pick("ssat usat ssat16 usat16"), first, bits)
        return draft.call(WORD, "arm." + draft.pick(_OF_THE_DSP), first, self.operand(WORD, depth))

    def _lane(self, vector: Type) -> Typed:
        if self.draft.chance(0.8):
            return Typed(WORD, str(self.random.randrange(vector.length)))
        return self.apply("urem", self.of(WORD, 0), Typed(WORD, str(vector.length)))

    def _extracted(self, type_: Type, depth: int) -> Typed:
        vector = self.of(self._vector_type(type_), depth)
        return self.draft.add(type_, f"extractelement {vector}, {self._lane(vector.type)}")

    def _splat(self, type_: Type, depth: int) -> Typed:
        draft, nothing = self.draft, Typed(type_, "poison")
        one = draft.add(type_, f"insertelement {nothing}, {self.of(type_.element, depth)}, i32 0")
        mask = Typed(type_.with_element(WORD), "zeroinitializer")
        return draft.add(type_, f"shufflevector {one}, {nothing}, {mask}")

    def _inserted(self, type_: Type, depth: int) -> Typed:
        vector = self.operand(type_, depth)
        for _ in range(self.random.choice((1, 1, 2, 4))):
            lane = f"{self.operand(type_.element, depth)}, {self._lane(type_)}"
            vector = self.draft.add(type_, f"insertelement {vector}, {lane}")
        return vector

    def _reduced(self, type_: Type, depth: int) -> Typed | None:
        if type_.is_float:
            return None
        vector = vector_of(type_, self.random.choice((2, 3, 4, 4, 8, 8, 16)))
        name = self.draft.pick("add add add " + FAMILIES["reduction"])
        if self.draft.chance(0.5):
            return self.draft.call(type_, f"vector.reduce.{name}", self.of(vector, depth))
        value = self._resized(vector, min(0, depth))
        if self.draft.chance(0.5):
            value = self.apply("mul", value, self._resized(vector, min(0, depth)))
        if self.draft.chance(0.3):
            truths = self.of(truths_like(vector), 0)
            value = self.apply("select", truths, value, Typed(vector, "zeroinitializer"))
        total = self.draft.call(type_, f"vector.reduce.{name}", value)
        return self.apply(name, total, self.operand(type_, 0))

    def _mask(self, count: int, length: int) -> list[int]:
        """Of a shuffle of two vectors of that length: near to what one instruction does."""
        start, flip = self.random.randrange(length), self.random.choice((1, 3, 7, 15))
        odd, anything = start % 2, self.random.choices(range(2 * length), k=count)
        rules: Sequence[Callable[[int], int]] = (
            lambda at: start,
            lambda at: start + at,
            lambda at: at ^ flip,
            lambda at: 2 * at + odd,
            lambda at: at // 2 + at % 2 * length + odd * length // 2,
            lambda at: at - at % 2 + at % 2 * length + odd,
            lambda at: at + length * (anything[at] % 2),
            lambda at: at,
            anything.__getitem__,
        )
        mask = [*map(self.random.choice(rules), range(count))]
        if self.draft.chance(0.3):
            mask[start % count] = anything[0]
        limit = self.random.choice((length, 2 * length, 2 * length))
        return [each % limit for each in mask]

    def _shuffle(self, type_: Type, depth: int) -> Typed:
        count = type_.length
        length = self.random.choice((count, count, count, min(16, 2 * count), count // 2 or 1))
        source = vector_of(type_.element, length)
        first, second = self.of(source, depth), self.operand(source, depth)
        return self.shuffled(first, second, self._mask(count, length))

    def shuffled(self, first: Typed, second: Typed, order: list[int]) -> Typed:
        """Some lanes may be left open."""
        share = self.random.choice((0, 0, 0.2, 0.5))
        lanes = ("poison" if self.draft.chance(share) else each for each in order)
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {each}' for each in lanes)}>"
        type_ = vector_of(first.type.element, len(order))
        return self.draft.add(type_, f"shufflevector {first}, {second}, {mask}")

    def _masked_load(self, type_: Type, depth: int) -> Typed | None:
        draft, element = self.draft, type_.element
        if element.width not in (8, 16, 32, 64):
            return None
        mask = self.operand(truths_like(type_), min(0, depth))
        other = Typed(type_, "zeroinitializer") if draft.chance(0.4) else self.operand(type_, 0)
        return draft.call(type_, *self.masked("load", "gather", type_), mask, other)

    def masked(self, in_a_row: str, apart: str, type_: Type) -> tuple[str, str]:
        """One of these two intrinsics, with its addresses."""
        draft, element = self.draft, type_.element
        base, alignment = draft.address(element.size)
        if draft.chance(0.6):
            return f"masked.{in_a_row}", f"ptr align {alignment} {base.text}"
        index = integer(self.random.choice((8, 16, 32)))
        offsets = self.of(type_.with_element(index), self.random.randrange(2))
        if draft.chance(0.7):
            offsets = self.resize(offsets, type_.with_element(WORD))
        step = self.random.choice((spelled(element), spelled(element), f"[{alignment} x i8]"))
        pointers = draft.add(
            type_.with_element(POINTER), f"getelementptr {step}, {base}, {offsets}"
        )
        return f"masked.{apart}", f"{spelled(pointers.type)} align {alignment} {pointers.text}"

    def _idiom(self, type_: Type, depth: int) -> Typed:
        table = idioms.OF_FLOATS if type_.element.is_float else idioms.OF_INTEGERS
        return _Idiom(self, type_, depth).value(self.random.choice(table))


class _Idiom:
    """One use of an expression of `idioms`."""

    def __init__(self, values: Values, type_: Type, depth: int, narrow: Type | None = None) -> None:
        self._values, self._type, self._depth = values, type_, depth
        self._narrow, self._random = narrow or type_, values.random
        self._extension = values.draft.pick("zext sext")
        self._named: dict[str, Typed] = {}
        width, bits = type_.element.width, self._narrow.element.width
        usual = [each for each in (7, 8, 15, 16, 31, 32, bits - 1) if each < width]
        k, j = (self._random.choice((self._random.randrange(width), *usual)) for _ in range(2))
        self._numbers = {"k": k, "j": j, "bit": 1 << k, "mask": (1 << k) - 1, "top": width - 1}
        self._numbers |= {"shifted": (1 << k) - 1 << j, "bits": bits, "most": (1 << bits - 1) - 1}
        if not type_.element.is_float:
            self._numbers |= {each: random_number(self._random, width) for each in "cd"}

    def _number(self, node: ast.expr) -> int | None:
        if isinstance(node, ast.UnaryOp):
            number = self._number(node.operand) or 0
            return ~number if isinstance(node.op, ast.Invert) else -number
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        return self._numbers.get(node.id) if isinstance(node, ast.Name) else None

    def _variable(self, name: str) -> Typed:
        values, depth = self._values, self._random.randint(0, max(0, self._depth))
        if name in "cd":
            return values.constant(self._type)
        if name == "p":
            return values.of(truths_like(self._type), 0)
        if name == "n":
            top = Typed(self._type, constant(self._type, self._type.element.width - 1))
            return values.apply("and", values.of(self._type, 0), top)
        extension = self._extension if values.draft.chance(0.9) else ""
        return values.resize(values.of(self._narrow, depth), self._type, extension)

    def _chosen(self, node: ast.expr) -> ast.expr:
        while isinstance(node, ast.Call) and ast.unparse(node.func) == "any":
            node = self._random.choice(node.args)
        return node

    def value(self, node: ast.expr) -> Typed:
        values, type_, node = self._values, self._type, self._chosen(node)
        if (number := self._number(node)) is not None:
            return Typed(type_, constant(type_, number))
        if not isinstance(node, ast.Call):
            name = ast.unparse(node)
            if name not in self._named:
                self._named[name] = self._variable(name)
            return self._named[name]
        name = ast.unparse(self._chosen(node.func)).rstrip("_")
        if name == "wide":
            width = min(128, type_.element.width * self._random.choice((2, 2, 2, 4)))
            wide = _Idiom(values, type_.with_element(integer(width)), self._depth, type_)
            return values.resize(wide.value(node.args[0]), type_)
        operands = [*map(self.value, node.args)]
        if name in ("zext", "sext"):
            return values.resize(operands[0], type_, name)
        return values.apply(name, *operands)
