"""The IR's floating point, as the functions that `isa.families.floating` gives the instructions.

A proof leaves them uninterpreted. For a run, `isa.terms.ieee` computes them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce
from operator import or_

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import Type
from backend.ir.values import BINARY, WHOLESALE_FAST_MATH
from emulator.code.ir.operators import Operator, any_of, truth
from isa.families.floating import calculated, comparison_flags
from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.term import Term

_KINDS = "half", "float", "double"
_FRACTION_BITS = {16: 10, 32: 23, 64: 52}
_LATITUDE = frozenset("fast nsz arcp contract afn reassoc".split())
_END_WITH_AN_INTEGER = ("powi", "ldexp", "sitofp", "uitofp")  # among their operands
# By the name that an instruction, an intrinsic and a function of the C library share.
FUNCTIONS = {"fadd": "vadd", "fsub": "vsub", "fmul": "vmul", "fdiv": "vdiv", "sqrt": "vsqrt"}
FUNCTIONS |= {"floor": "vrintm", "ceil": "vrintp", "trunc": "vrintz", "round": "vrinta"}
FUNCTIONS |= {"rint": "vrintx", "nearbyint": "vrintr", "roundeven": "vrintn", "frem": "fmod"}
FUNCTIONS |= {"maxnum": "vmaxnm", "minnum": "vminnm", "fmax": "vmaxnm", "fmin": "vminnm"}
FUNCTIONS |= {"maximum": "vmax", "minimum": "vmin"}
FUNCTIONS |= {
    each: each
    for each in "fmod sin cos tan asin acos atan atan2 sinh cosh tanh pow powi ldexp exp exp2 "
    "exp10 log log2 log10".split()
}
EXACT = ("fneg", "fabs", "copysign")
IN_THE_C_LIBRARY = {*FUNCTIONS, *EXACT, "fma"} - set(
    "fadd fsub fmul fdiv frem fneg maxnum minnum maximum minimum powi ldexp".split()
)
_OUTCOMES = {"eq": "e", "gt": "g", "ge": "ge", "lt": "l", "le": "le", "ne": "lg"}


def width_of(type_: Type) -> int:
    if type_.kind not in _KINDS:
        raise UnsupportedError(f"arithmetic on {type_.kind}")
    return type_.width


def left_alone(made: ir.Instruction) -> ir.Value | None:
    """The `x` of `x * 1`, `x / 1`, `x + -0` or `x - 0`. IR allows that to be the result."""
    width = width_of(made.type.element)
    one = (1 << width - 2) - (1 << _FRACTION_BITS[width])
    neutral = {"fmul": one, "fdiv": one, "fadd": 1 << width - 1, "fsub": 0}.get(made.opcode)
    if neutral is None:
        return None
    left, right = made.operands
    if right.number == neutral:
        return left
    return right if left.number == neutral and made.opcode in ("fmul", "fadd") else None


def spread_fast_math(body: ir.Body, flags: frozenset[str]) -> None:
    """Give each operation these flags, and those that its function's attributes stand for."""
    attributes = body.signature.attributes
    flags |= {flag for name, flag in WHOLESALE_FAST_MATH.items() if attributes.get(name) == "true"}
    for each in body.instructions() if flags else ():
        is_arithmetic = each.opcode in BINARY or each.opcode in ("call", "select")
        if each.opcode == "fcmp" or (is_arithmetic and each.type.element.kind in _KINDS):
            each.flags |= flags


def _of(cpu: Processor, name: str, width: int, *operands: Integer) -> Integer:
    words = [word for each in operands for word in each.words]
    return Integer(calculated(cpu, name, width, *words), width)


def _sign(value: Integer) -> Integer:
    return value.like(1 << value.width - 1)


def _infinity(value: Integer) -> Integer:
    return value.like((1 << value.width - 1) - (1 << _FRACTION_BITS[value.width]))


def _is_nan(value: Integer) -> Term:
    return _infinity(value).below(value & ~_sign(value))


def _is_infinite(value: Integer) -> Term:
    return _infinity(value).equals(value & ~_sign(value))


def _function(name: str, width: int) -> Callable[..., Integer]:
    def of(cpu: Processor, mnemonic: str, *operands: Integer) -> Integer:
        return _of(cpu, f"{mnemonic}.f{width}", width, *operands)

    others: dict[str, Callable[..., Integer]] = {
        "fneg": lambda _cpu, x: x ^ _sign(x),
        "fabs": lambda _cpu, x: x & ~_sign(x),
        "copysign": lambda _cpu, x, y: x & ~_sign(x) | y & _sign(y),
        "fma": lambda cpu, x, y, addend: of(cpu, "vfma", addend, x, y),
        "fmuladd": lambda cpu, x, y, addend: of(cpu, "vadd", addend, of(cpu, "vmul", x, y)),
    }
    return others.get(name) or (lambda cpu, *operands: of(cpu, FUNCTIONS[name], *operands))


@cache
def arithmetic(name: str, width: int) -> Operator:
    return Operator(f"{name} f{width}", (width,), _function(name, width))


@cache
def with_flags(
    operator: Operator, flags: frozenset[str], *, minds_operands: bool = True
) -> Operator:
    """The operator with these flags of fast math."""
    checks = [_is_nan] if flags & {"nnan", "fast"} else []
    if flags & {"ninf", "fast"}:
        checks.append(_is_infinite)
    if not (is_bad := any_of(checks)) and not flags & _LATITUDE:
        return operator

    def poison(cpu: Processor, *operands: Integer) -> Term:
        assert is_bad
        result = operator.compute(cpu, *operands)
        if not minds_operands:
            operands = ()
        elif operator.name.startswith(_END_WITH_AN_INTEGER):
            operands = operands[:-1]
        values = [*operands, result] if isinstance(result, Integer) else operands
        return reduce(or_, (is_bad(cpu, each) for each in values if each.width in _FRACTION_BITS))

    return replace(
        operator,
        name=" ".join([operator.name, *sorted(flags), str(minds_operands)]),
        poison=poison if is_bad else operator.poison,
        is_inexact=bool(flags & _LATITUDE),
    )


@cache
def either_way(width: int) -> Operator:
    """`llvm.fmuladd` for a run: its result is open unless fusing makes no difference."""
    apart, fused = (arithmetic(each, width).compute for each in ("fmuladd", "fma"))

    def differs(cpu: Processor, *operands: Integer) -> Term:
        one, other = apart(cpu, *operands), fused(cpu, *operands)
        assert isinstance(one, Integer) and isinstance(other, Integer)
        return one.equals(other).negated()

    return Operator(f"fmuladd f{width}, either way", (width,), apart, differs, is_only_open=True)


@cache
def exact_product(width: int) -> Operator:
    """`fmul` for a run against code that may fuse it with any sum: it is open if it rounds."""
    multiply, fused = (_function(each, width) for each in ("fmul", "fma"))

    def is_rounded(cpu: Processor, a: Integer, b: Integer) -> Term:
        error = fused(cpu, a, b, multiply(cpu, a, b) ^ _sign(a))
        return (error & ~_sign(a)).is_zero().negated()

    return Operator(f"exact fmul f{width}", (width,), multiply, is_rounded, is_only_open=True)


@cache
def class_test(classes: int) -> Operator:
    """`llvm.is.fpclass`: two bits for NaNs, and then four for each sign, from minus infinity up."""

    def compute(_cpu: Processor, x: Integer) -> Integer:
        size, infinity = x & ~_sign(x), _infinity(x)
        least = x.like(1 << _FRACTION_BITS[x.width])
        is_quiet = (infinity | least.right(1)).below(size + x.like(1))
        sizes = [size.is_zero(), size.below(least) & size.is_zero().negated()]
        sizes += [size.below(infinity) & size.below(least).negated(), size.equals(infinity)]
        tests = [_is_nan(x) & is_quiet.negated(), is_quiet]
        tests += [*(e & x.sign for e in reversed(sizes)), *(e & x.sign.negated() for e in sizes)]
        return truth(
            reduce(or_, (e for at, e in enumerate(tests) if classes >> at & 1), x.terms.zero)
        )

    return Operator(f"is.fpclass {classes}", (1,), compute)


def compared(cpu: Processor, predicate: str, a: Integer, b: Integer) -> Term:
    flags = comparison_flags(cpu, f"f{a.width}", *a.words, *b.words)
    less, equal, unordered = flags.bit(31), flags.bit(30), flags.bit(28)
    outcomes = {"l": less, "e": equal, "g": (less | equal | unordered).negated(), "u": unordered}
    wanted = {"true": "legu", "false": "", "ord": "leg", "uno": "u"}.get(predicate)
    if wanted is None:
        wanted = _OUTCOMES[predicate[1:]] + predicate[0].strip("o")
    return reduce(or_, (outcomes[each] for each in wanted), cpu.terms.zero)


@cache
def comparison(predicate: str) -> Operator:
    return Operator(
        f"fcmp {predicate}", (1,), lambda cpu, a, b: truth(compared(cpu, predicate, a, b))
    )


def _container(width: int) -> int:
    """The width at which an integer is converted."""
    if width > 64:
        raise UnsupportedError(f"a conversion between i{width} and floating point")
    return 32 if width <= 32 else 64


@cache
def conversion(
    opcode: str, source: int, width: int, *, is_natural: bool = False, is_by_signed: bool = False
) -> Operator:
    """Between the two widths. `fptosi.sat` and `fptoui.sat` are intrinsics."""
    name, is_signed = f"{opcode} {is_natural} {is_by_signed} {source} to {width}", "si" in opcode
    letter = "s" if is_signed else "u"
    if opcode in ("fpext", "fptrunc"):
        return Operator(
            name, (width,), lambda cpu, x: _of(cpu, f"vcvt.f{width}.f{source}", width, x)
        )
    if opcode.endswith("tofp"):
        whole = _container(source)
        function = f"vcvt.f{width}.{letter}{whole}"
        return Operator(
            name,
            (width,),
            lambda cpu, x: _of(cpu, function, width, x.extended(whole, is_signed=is_signed)),
            (lambda _cpu, x: x.sign) if is_natural else None,
        )
    whole = _container(width)
    if is_by_signed and width < whole and not opcode.endswith(".sat"):
        letter = "s"
    function = f"vcvt.{letter}{whole}.f{source}"  # which saturates

    def is_too_wide(value: Integer) -> Term:
        return value.extended(width).extended(whole, is_signed=is_signed).equals(value).negated()

    def compute(cpu: Processor, x: Integer) -> Integer:
        value = _of(cpu, function, whole, x)
        if opcode.endswith(".sat") and width < whole:
            most = value.like((1 << width - is_signed) - 1)
            limit = most.unless(value.sign, ~most) if is_signed else most
            value = value.unless(is_too_wide(value), limit)
        return value.extended(width)

    def poison(cpu: Processor, x: Integer) -> Term:
        return _of(cpu, "overflow of " + function, 1, x).word | is_too_wide(
            _of(cpu, function, whole, x)
        )

    if opcode.endswith(".sat"):
        return Operator(name, (width,), compute)
    return Operator(name, (width,), compute, poison, is_poison_used=width < whole)
