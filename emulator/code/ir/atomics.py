"""`atomicrmw` and `cmpxchg`. A pass on IR makes loops of most, and selection gets the rest."""

from collections.abc import Sequence
from functools import cache

from backend.ir import model as ir
from backend.ir.model import Parameter, Prototype, UnsupportedError
from backend.ir.types import POINTER
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import DEF
from emulator.code.ir import accesses, floats, operators
from emulator.code.ir.accesses import Outputs
from emulator.code.ir.builder import Builder, Effect, Scalar, any_poison, row_of
from emulator.code.ir.calls import Calls
from emulator.code.ir.intrinsics import integer_intrinsic
from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.term import Term

_MANNERS = frozenset("volatile monotonic acquire release acq_rel seq_cst singlethread weak".split())
_EXTREMES = {"max": "smax", "min": "smin", "umax": "umax", "umin": "umin"}
# The library compares these as words, so they must be extended as their C types say.
_EXTENSIONS = {"max": "signext", "min": "signext", "umax": "zeroext", "umin": "zeroext"}
_LIBRARY_NAMES = {"xchg": "lock_test_and_set", "cmpxchg": "val_compare_and_swap"}


@cache
def _swapping(width: int) -> Effect:
    """Of an address, what is expected there, and what to put there."""

    def act(cpu: Processor, poisons: Sequence[Term], at: Integer, *values: Integer) -> Outputs:
        cpu.assume(any_poison(cpu, poisons).negated())
        words = (word for each in values for word in each.words)
        found = [cpu.havoc(at.word, *words), cpu.havoc()]
        return [Integer(found, width)], cpu.terms.zero

    return Effect(f"compare and swap i{width}", (width,), act, is_ordered=True)


def selected_swap(swap: Operation, *, is_big_endian: bool) -> Instruction:
    """The same step for a `CMP_SWAP`. A pair holds the word at the lower address first."""
    width = int(swap.opcode.rpartition("_")[2])
    found, _, address, expected, new = (each._replace(flags=0) for each in swap.operands[:5])
    lanes = [".gsub_1", ".gsub_0"] if is_big_endian else [".gsub_0", ".gsub_1"]
    lanes = lanes if width == 64 else [""]
    outputs = [found._replace(flags=DEF, suffix=each) for each in lanes]
    inputs = [one._replace(suffix=each) for one in (expected, new) for each in lanes]
    row = row_of(_swapping(width), (32, width, width), has_poison=False)
    address = address._replace(suffix=".gsub_0")  # from LLVM 19 on, it is half of a pair
    return Instruction(Operation(row, [*outputs, address, *inputs], len(outputs)))


def _changed(builder: Builder, name: str, old: Scalar, given: list[Scalar]) -> list[Scalar]:
    width = old.width
    if name == "xchg":
        return given
    if name == "cmpxchg":
        is_same = builder.apply(operators.comparison(frozenset({"eq"})), old, given[0])
        return builder.apply(operators.selection(width), *is_same, given[1], old)
    if name == "nand":
        both = builder.apply(operators.binary("and", width), old, *given)
        return builder.apply(operators.binary("xor", width), *both, Scalar.of(-1, width))
    if name in ("add", "sub", "and", "or", "xor"):
        return builder.apply(operators.binary(name, width), old, *given)
    if name in ("fadd", "fsub"):
        return builder.apply(floats.arithmetic(name, width), old, *given)
    if not (operator := integer_intrinsic(_EXTREMES.get(name, name.replace("_", ".")), width)):
        raise UnsupportedError(f"atomicrmw {name}")
    return builder.apply(operator, old, *given)


def _undisturbed(builder: Builder, name: str, pointer: Scalar, given: list[Scalar]) -> Scalar:
    """For a run, in which there is no other thread."""
    width = given[0].width
    memory = f"(volatile load store (s{width}), align {width // 8})"
    (old,) = builder.perform(accesses.loading(width, 0), [pointer], memory)
    builder.perform(accesses.storing(0), [pointer, *_changed(builder, name, old, given)], memory)
    return old


def translate_atomic(builder: Builder, calls: Calls, made: ir.Instruction) -> list[Scalar]:
    name = min(made.flags - _MANNERS, default=made.opcode)
    pointer, *given = (builder.scalar(each) for each in made.operands)
    type_ = made.operands[1].type
    if type_.width not in (8, 16, 32, 64):
        raise UnsupportedError(f"{made.opcode} of this type")
    function = f"__sync_{_LIBRARY_NAMES.get(name, 'fetch_and_' + name)}_{type_.size}"
    if function in builder.choices.helpers:
        parameter = Parameter(type_, {_EXTENSIONS[name]: ""} if name in _EXTENSIONS else {})
        prototype = Prototype(Parameter(type_), (Parameter(POINTER), *[parameter] * len(given)))
        operands = [*made.operands, ir.Value(POINTER, "@" + function)]
        (old,) = calls.call(prototype, operands, is_last=False)
    elif builder.is_for_a_run:
        old = _undisturbed(builder, name, pointer, given)
    elif name == "cmpxchg" and made.flags.isdisjoint(("acquire", "release", "acq_rel", "seq_cst")):
        (old,) = builder.perform(_swapping(type_.width), [pointer, *given])
    else:
        raise UnsupportedError(f"{made.opcode} with no loop, barriers or library call")
    if name != "cmpxchg":
        return [old]
    return [old, *builder.apply(operators.comparison(frozenset({"eq"})), old, given[0])]
