"""What acts across the lanes of a vector, and what loads and stores them under a mask."""

import re
from collections.abc import Sequence
from functools import cache, partial

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import Type
from emulator.code.ir import accesses, floats, operators
from emulator.code.ir.builder import Builder, Purpose, Scalar, scalar_types
from emulator.code.ir.intrinsics import integer_intrinsic
from emulator.code.ir.lanes import lane_result
from emulator.code.ir.operators import Operator, binary, comparison, pure, resizing, selection
from isa.families.mve.transfers import stage_elements

_NEON_ARITHMETIC = re.compile(r"arm\.neon\.v(mull|abd|max|min|r?hadd|qmovn)([su])")
_ON = Scalar.of(1, 1)
_NEON_TRANSFER = re.compile(r"arm\.neon\.v(ld|st)(1x[234]|[1-4])")


def extract_element(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    lanes, index = builder.scalars(made.operands[0]), builder.scalar(made.operands[1])
    if index.number is not None and index.number < len(lanes):
        return [lanes[index.number]]
    return builder.apply(operators.lane_at(made.type.width), index, *lanes)


def insert_element(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    lanes, (new,), (index,) = map(builder.scalars, made.operands)
    if index.number is not None and index.number < len(lanes):
        return [new if at == index.number else each for at, each in enumerate(lanes)]
    # An index outside the vector makes every lane poison, as it would the lane that it extracts.
    (wide,) = builder.apply(resizing(max(32, index.width), is_signed=False), index)
    numbers = [Scalar.of(at, wide.width) for at in range(len(lanes))]
    (checked,) = builder.apply(operators.lane_at(wide.width), wide, *numbers)
    are_chosen = builder.in_lanes(comparison(frozenset({"eq"})), [checked], numbers)
    return builder.in_lanes(selection(new.width), are_chosen, [new], lanes)


def shuffle(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    first, second, mask = map(builder.scalars, made.operands)
    lanes = first + second
    if any((each.number or 0) >= len(lanes) for each in mask):  # only a faulty pass writes that
        raise UnsupportedError("a shufflevector whose mask is out of range")
    return [
        builder.undefined(lanes[0].width) if each.is_undefined else lanes[each.number or 0]
        for each in mask
    ]


def shift_by_lanes(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    """An amount that makes poison gives what it does in the instruction, which shifts left."""
    values, amounts = map(builder.scalars, made.operands)
    sign, width = "s" if made.opcode == "ashr" else "u", values[0].width
    if made.opcode != "shl":
        amounts = builder.in_lanes(as_its_instruction("NEG", sign, width), amounts)
    return builder.in_lanes(as_its_instruction("SHL", sign, width), values, amounts)


def _reduction(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    width = call.type.width
    operator: Operator | None
    if name in ("add", "mul", "and", "or", "xor"):
        operator = binary(name, width)
    elif name in floats.FUNCTIONS:
        operator = floats.with_flags(
            floats.arithmetic(name, floats.width_of(call.type)), call.flags
        )
    elif not (operator := integer_intrinsic(name, width)):
        return None
    total, *rest = (one for each in call.operands[:-1] for one in builder.scalars(each))
    for each in rest:
        (total,) = builder.apply(operator, total, each)
    return [total]


def _active_lanes(builder: Builder, first: Scalar, count: Scalar, lanes: int) -> list[Scalar]:
    add = integer_intrinsic("uadd.sat", first.width)
    assert add
    numbers = [Scalar.of(each, first.width) for each in range(lanes)]
    numbers = builder.in_lanes(add, [first], numbers)
    return builder.in_lanes(comparison(frozenset({"ult"})), numbers, [count])


def _transfer(
    builder: Builder,
    addresses: list[tuple[Scalar, int]],
    mask: Sequence[Scalar],
    values: Sequence[Scalar],
    alignment: int,
    pointer: ir.Value | None = None,
    *,
    is_store: bool,
) -> list[Scalar]:
    """Of each lane that is active. A load gives the `values` for the others."""
    kind, loaded = "store" if is_store else "load", []
    for (address, offset), is_on, value in zip(addresses, mask, values, strict=True):
        width, known = value.width, alignment | offset
        if width % 8:
            raise UnsupportedError("masked lanes that are no whole bytes")
        claim = f"({kind} (s{width}), align {known & -known})"
        if pointer:
            claim = accesses.memory_operand(builder, kind, pointer, offset, width // 8, alignment)
        effect = accesses.storing_lane(offset) if is_store else accesses.loading_lane(width, offset)
        loaded += builder.perform(effect, [address, is_on, value], claim)
    return loaded


def _alignment(call: ir.Instruction, index: int) -> int:
    assert call.signature
    return int(call.signature.parameters[index].attributes.get("align", 1))


def _masked(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar]:
    is_store = name in ("store", "scatter")
    operands = call.operands[:-1]
    alignment = _alignment(call, is_store)
    at = 1 if is_store else 0  # of the pointers
    if len(operands) == 4:  # until LLVM 22
        alignment = operands.pop(at + 1).number or 1
    pointers, mask = map(builder.scalars, operands[at : at + 2])
    values = builder.scalars(operands[0 if is_store else 2])
    transfer = partial(_transfer, is_store=is_store)
    if name in ("gather", "scatter"):
        return transfer(builder, [(each, 0) for each in pointers], mask, values, alignment)
    addresses = [(pointers[0], lane * values[0].width // 8) for lane in range(len(mask))]
    return transfer(builder, addresses, mask, values, alignment, operands[at])


def _neon_transfer(
    builder: Builder, call: ir.Instruction, form: str, *, is_store: bool
) -> list[Scalar]:
    """`vld2` and its kin interleave their vectors in memory, and `vld1x2` puts them in a row."""
    count = int(form[-1])
    pointer, *rest = call.operands[:-1]
    alignment = (rest.pop().number or 1) if rest and "x" not in form else _alignment(call, 0)
    if is_store:
        values = [one for each in rest for one in builder.scalars(each)]
    else:
        values = _zeros(call.type)
    lanes = len(values) // count
    places = [at if "x" in form else at % lanes * count + at // lanes for at in range(len(values))]
    order, width = sorted(range(len(places)), key=places.__getitem__), values[0].width
    values = [values[at] for at in order]
    if is_packed := width < 32 and builder.purpose is Purpose.PLAIN_PROOF:  # as the machine has it
        values = builder.in_words(values)
    addresses = [(builder.scalar(pointer), at * values[0].width // 8) for at in range(len(values))]
    transfer = partial(_transfer, is_store=is_store)
    loaded = transfer(builder, addresses, [_ON] * len(values), values, alignment, pointer)
    loaded = builder.regrouped(loaded, width) if is_packed and loaded else loaded
    return [loaded[each] for each in places] if loaded else []


def _stage_of_a_store(builder: Builder, call: ir.Instruction, count: int) -> list[Scalar]:
    pointer, *vectors, stage, _ = call.operands
    lanes = [one for each in vectors for one in builder.scalars(each)]
    offsets, chosen = zip(*stage_elements(count, stage.number or 0, lanes[0].width), strict=True)
    addresses = [(builder.scalar(pointer), each) for each in offsets]
    values = [lanes[each] for each in chosen]
    mask, alignment = [_ON] * len(values), lanes[0].width // 8
    return _transfer(builder, addresses, mask, values, alignment, pointer, is_store=True)


@cache
def as_its_instruction(stem: str, sign: str, width: int) -> Operator:
    return pure(f"v{stem} {sign}{width}", width, partial(lane_result, stem, sign, width))


def _zeros(type_: Type) -> list[Scalar]:
    return [Scalar.of(0, each.width) for each in scalar_types(type_)]


def _mve_gather(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    """And MVE's scatters, on lanes of a word."""
    operands = [builder.scalars(each) for each in call.operands[:-1]]
    is_store, writes_back = "scatter" in name, ".wb" in name
    mask = operands.pop() if name.endswith("predicated") else None
    values = (
        operands.pop(2)
        if is_store
        else _zeros(call.type.member(0)[1] if writes_back else call.type)
    )
    if values[0].width > 32:
        return None
    if ".base" in name:
        size, addresses = 32, builder.in_lanes(binary("add", 32), *operands)
    else:
        base, offsets, (stated,), (shift,), *is_unsigned = operands
        offsets = builder.in_lanes(resizing(32, is_signed=False), offsets)
        offsets = builder.in_lanes(binary("shl", 32), offsets, [shift])
        size, addresses = stated.number or 32, builder.in_lanes(binary("add", 32), base, offsets)
    narrow = builder.in_lanes(resizing(size, is_signed=False), values)
    transfer = partial(_transfer, is_store=is_store)
    results = transfer(
        builder, [(e, 0) for e in addresses], mask or [_ON] * len(values), narrow, size // 8
    )
    if results and size != values[0].width:
        results = builder.in_lanes(
            resizing(values[0].width, is_signed=not is_unsigned[0][0].number), results
        )
    return [*results, *addresses] if writes_back else results


def vector_intrinsic(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    name = name.removeprefix("experimental.")
    if name.startswith("vector.reduce."):
        return _reduction(builder, name.rpartition(".")[2], call)
    if name in ("masked.load", "masked.store", "masked.gather", "masked.scatter"):
        return _masked(builder, name.partition(".")[2], call)
    if name == "get.active.lane.mask":
        first, count = map(builder.scalar, call.operands[:2])
        return _active_lanes(builder, first, count, call.type.length)
    if name.startswith("arm.mve.vctp") and call.type.length == 128 // int(name[12:]):
        return _active_lanes(
            builder, Scalar.of(0), builder.scalar(call.operands[0]), call.type.length
        )
    if name.startswith(("arm.mve.vldr.gather.", "arm.mve.vstr.scatter.")):
        return _mve_gather(builder, name, call)
    if name in ("arm.mve.vld2q", "arm.mve.vld4q"):
        return _neon_transfer(builder, call, name[-2], is_store=False)
    if name in ("arm.mve.vst2q", "arm.mve.vst4q"):
        return _stage_of_a_store(builder, call, int(name[-2]))
    if (found := _NEON_ARITHMETIC.fullmatch(name)) and not call.type.element.is_float:
        operator = as_its_instruction(found[1].upper(), found[2], call.type.element.width)
        return builder.in_lanes(operator, *map(builder.scalars, call.operands[:-1]))
    if transfer := _NEON_TRANSFER.fullmatch(name):
        return _neon_transfer(builder, call, transfer[2], is_store=transfer[1] == "st")
    return None
