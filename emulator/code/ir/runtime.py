"""The library functions that a backend calls in place of an operation, with what they compute.

Their meanings are those of the run-time ABI and of the C standard.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from backend.ir.model import Parameter, Prototype
from backend.ir.types import DataLayout, Type, integer, struct_of
from backend.mir.target import Target
from emulator.code.ir import floats, operators
from emulator.code.ir.builder import LOOKED_UP, thread_pointer
from emulator.code.ir.convention import ByValue, convention_of
from emulator.code.ir.operators import Operator
from isa.processor import Processor
from isa.registers import clobbered_by, units_of
from isa.terms.integer import Integer
from isa.terms.term import Term

_INT, _LONG = integer(32), integer(64)
_HALF, _FLOAT, _DOUBLE = map(DataLayout().named, ("half", "float", "double"))
_BY_LETTER = {"f": _FLOAT, "d": _DOUBLE, "h": _HALF, "i": _INT, "l": _LONG}
_DIVISION = re.compile(r"__aeabi_(u?)([il])div(mod)?|__(u?)(div|mod)([sd])i3")
_LONG_ARITHMETIC = {"__aeabi_lmul": "mul", "__aeabi_llsl": "shl", "__aeabi_llsr": "lshr"}
_LONG_ARITHMETIC |= {"__aeabi_lasr": "ashr", "__muldi3": "mul", "__ashldi3": "shl"}
_LONG_ARITHMETIC |= {"__lshrdi3": "lshr", "__ashrdi3": "ashr"}
_FLOATING = re.compile(r"__aeabi_([fd])(?:(add|sub|mul|div)|cmp(eq|lt|le|ge|gt|un))")
_CONVERSION = re.compile(r"__aeabi_(u?)([fdhil])2(u?)([fdhil])z?")
_OTHER_NAMES = {"__gnu_h2f_ieee": "__aeabi_h2f", "__gnu_f2h_ieee": "__aeabi_f2h"}
_WITH_AN_INTEGER = {"__powisf2": ("powi", _FLOAT), "__powidf2": ("powi", _DOUBLE)}
_WITH_AN_INTEGER |= {"ldexpf": ("ldexp", _FLOAT), "ldexp": ("ldexp", _DOUBLE)}
_TWO_OPERANDS = ("fmod", "pow", "atan2", "fmax", "fmin", "copysign")

Compute = Callable[..., Sequence[Integer]]


class _Prototype(NamedTuple):
    results: tuple[Type, ...]
    parameters: tuple[Type, ...]
    compute: Compute
    convention: str = "arm_aapcscc"  # the run-time ABI's own never use the FPU's registers


def _one(operator: Operator, cpu: Processor, *operands: Integer) -> Sequence[Integer]:
    result = operator.compute(cpu, *operands)
    return [result] if isinstance(result, Integer) else result


def _dividing(opcodes: Sequence[str], cpu: Processor, a: Integer, b: Integer) -> list[Integer]:
    cpu.expects(b.is_zero().negated(), "the library may be asked to divide by zero")
    return [_one(operators.binary(each, a.width), cpu, a, b)[0] for each in opcodes]


def _shifting(opcode: str, cpu: Processor, value: Integer, amount: Integer) -> list[Integer]:
    """The library promises nothing of a shift by 64 or more, so we give it other bits."""
    words = [cpu.terms.apply((opcode, at), *value.words, amount.word) for at in range(2)]
    is_too_far = operators.is_too_far(value, amount)
    return [operators.shift(opcode, value, amount).unless(is_too_far, Integer(words, 64))]


def _of_integers(name: str) -> _Prototype | None:
    if opcode := _LONG_ARITHMETIC.get(name):
        if opcode != "mul":
            return _Prototype((_LONG,), (_LONG, _INT), partial(_shifting, opcode))
        return _Prototype((_LONG,), (_LONG, _LONG), partial(_one, operators.binary(opcode, 64)))
    if name == "__tls_get_addr":
        return _Prototype((_INT,), (_INT,), lambda cpu, at: _one(LOOKED_UP, cpu, at, at.like(0)))
    if name == "__clzsi2":
        return _Prototype((_INT,), (_INT,), lambda _cpu, word: [word.leading_zeros()])
    if not (found := _DIVISION.fullmatch(name)):
        return None
    sign = "u" if found[1] or found[4] else "s"
    type_ = _LONG if found[2] == "l" or found[6] == "d" else _INT
    kinds = ("div", "rem") if found[3] else ("rem",) if found[5] == "mod" else ("div",)
    compute = partial(_dividing, [sign + each for each in kinds])
    return _Prototype((type_,) * len(kinds), (type_, type_), compute)


def _of_floats(name: str) -> _Prototype | None:
    if found := _FLOATING.fullmatch(name):
        type_ = _BY_LETTER[found[1]]
        if found[2]:
            operator = floats.arithmetic("f" + found[2], type_.width)
            return _Prototype((type_,), (type_, type_), partial(_one, operator))
        test = floats.comparison("uno" if found[3] == "un" else "o" + found[3])
        return _Prototype(
            (_INT,), (type_, type_), lambda cpu, a, b: [_one(test, cpu, a, b)[0].extended(32)]
        )
    if name in _WITH_AN_INTEGER:
        stem, type_ = _WITH_AN_INTEGER[name]
        compute = partial(_one, floats.arithmetic(stem, type_.width))
        return _Prototype((type_,), (type_, _INT), compute, "ccc")
    if not (found := _CONVERSION.fullmatch(_OTHER_NAMES.get(name, name))):
        return None
    source, result = _BY_LETTER[found[2]], _BY_LETTER[found[4]]
    sign = "u" if found[1] or found[3] else "s"
    opcode = (
        f"fpto{sign}i" if not result.is_float else "fpext" if source.is_float else sign + "itofp"
    )
    operator = floats.conversion(opcode, source.width, result.width)
    return _Prototype((result,), (source,), partial(_one, operator))


def _of_the_c_library(name: str) -> _Prototype | None:
    for stem, type_ in ((name, _DOUBLE), (name.removesuffix("f"), _FLOAT)):
        if stem in floats.IN_THE_C_LIBRARY:
            count = 3 if stem == "fma" else 2 if stem in _TWO_OPERANDS else 1
            compute = partial(_one, floats.arithmetic(stem, type_.width))
            return _Prototype((type_,), (type_,) * count, compute, "ccc")
    return None


class Helper(NamedTuple):
    inputs: tuple[int, ...]  # register units
    outputs: tuple[int, ...]
    compute: Callable[..., list[Term]]  # from the processor and the words of its inputs
    changes: int = clobbered_by("csr_aapcs") or 0


@cache
def helper(name: str, target: Target, *, is_thumb: bool) -> Helper | None:
    if name == "__aeabi_read_tp":
        return Helper((), (0,), lambda cpu: [thread_pointer(cpu)], units_of("r0 r12 lr cpsr"))
    if name == "__chkstk":  # which touches the pages, and turns words into bytes
        return Helper((4,), (4,), lambda _cpu, words: [words * 4], units_of("r4 r12 lr cpsr"))
    if not (prototype := _of_integers(name) or _of_floats(name) or _of_the_c_library(name)):
        return None
    parameters = tuple(map(Parameter, prototype.parameters))
    signature = Prototype(
        Parameter(struct_of(prototype.results)), parameters, False, prototype.convention
    )
    convention = convention_of(signature, target, DataLayout(), is_thumb=is_thumb)
    passings = [
        one for each in convention.parameters if not isinstance(each, ByValue) for one in each
    ]
    inputs, outputs = (
        tuple([unit or 0 for each in some for unit, _ in each.homes])
        for some in (passings, convention.result)
    )

    def compute(cpu: Processor, *words: Term) -> list[Term]:
        given = iter(words)
        values = [each.scalars_of([next(given) for _ in each.homes])[0] for each in passings]
        pairs = zip(convention.result, prototype.compute(cpu, *values), strict=True)
        return [word for each, value in pairs for word in each.words_of([value])]

    return None if convention.stack_size else Helper(inputs, outputs, compute)
