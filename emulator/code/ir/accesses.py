"""Loads and stores. Each carries a memory operand that says what the IR promises of it."""

from collections.abc import Iterator, Sequence
from functools import cache

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import Type
from backend.ir.values import constant_offset
from emulator.code.ir import operators
from emulator.code.ir.builder import (
    Builder,
    Effect,
    Purpose,
    Scalar,
    any_poison,
    scalar_types,
    symbol,
)
from emulator.code.ir.promises import Promises
from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.term import Term

_ALIASING = ("tbaa", "alias.scope", "noalias")
_FURTHEST = 16  # of the search for what a pointer is made from

Outputs = tuple[Sequence[Integer], Term]


def pieces_of(size: int) -> Iterator[tuple[int, int]]:
    """Offsets and sizes that a processor can access."""
    at = 0
    while at < size:
        piece = next(each for each in (4, 2, 1) if at + each <= size)
        yield at, piece
        at += piece


def load(cpu: Processor, address: Term, size: int, happens: Term | None = None) -> Integer:
    parts = []
    for at, piece in pieces_of(size):
        word = (
            cpu.load(address + at, piece)
            if happens is None
            else cpu.load_if(happens, address + at, piece)
        )
        parts.append(Integer([word], 8 * piece))
    return Integer.joined(parts[::-1] if cpu.is_big_endian else parts)


def store(
    cpu: Processor, address: Term, value: Integer, poison: Term, happens: Term | None = None
) -> None:
    size = (value.width + 7) // 8
    for at, piece in pieces_of(size):
        word = value.field(8 * (size - at - piece if cpu.is_big_endian else at), 8 * piece).word
        if happens is None:
            cpu.store(address + at, piece, word)
        else:
            cpu.store_if(happens, address + at, piece, word)
        if poison is not cpu.terms.zero:
            cpu.store_poison(address + at, piece, poison if happens is None else poison & happens)


@cache
def loading(width: int, offset: int, mask: int = 0, *, is_noundef: bool = False) -> Effect:
    """`mask` has the bits of its top word that may be set, if it is undefined where others are."""
    size = (width + 7) // 8
    if width % 8:
        mask = mask or (1 << width % 32) - 1  # only a store of this type may have written it

    def act(cpu: Processor, poisons: Sequence[Term], pointer: Integer) -> Outputs:
        cpu.assume(poisons[0].negated())
        value, poison = (
            load(cpu, pointer.word + offset, size),
            cpu.load_poison(pointer.word + offset, size),
        )
        if is_noundef:
            cpu.assume(poison.negated())
        if mask:
            *lower, top = value.words
            value = Integer([*lower, cpu.assume_equal(top, top & mask)], width)
        return [value.extended(width)], poison

    return Effect(f"load i{width} {offset} {mask} {is_noundef}", (width,), act)


@cache
def storing(offset: int) -> Effect:
    def act(cpu: Processor, poisons: Sequence[Term], pointer: Integer, value: Integer) -> Outputs:
        cpu.assume(poisons[0].negated())
        store(cpu, pointer.word + offset, value, poisons[1])
        return [], cpu.terms.zero

    return Effect(f"store {offset}", (), act)


@cache
def loading_lane(width: int, offset: int) -> Effect:
    """Of an address, whether the lane is active, and what it otherwise holds."""

    def act(
        cpu: Processor, poisons: Sequence[Term], at: Integer, is_on: Integer, other: Integer
    ) -> Outputs:
        cpu.assume((poisons[1] | is_on.word & poisons[0]).negated())
        value = load(cpu, at.word + offset, width // 8, is_on.word)
        poison = is_on.word.choose(cpu.load_poison(at.word + offset, width // 8), poisons[2])
        return [other.unless(is_on.word, value)], poison

    return Effect(f"load lane i{width} {offset}", (width,), act)


@cache
def storing_lane(offset: int) -> Effect:
    def act(
        cpu: Processor, poisons: Sequence[Term], at: Integer, is_on: Integer, value: Integer
    ) -> Outputs:
        cpu.assume((poisons[1] | is_on.word & poisons[0]).negated())
        store(cpu, at.word + offset, value, poisons[2], is_on.word)
        return [], cpu.terms.zero

    return Effect(f"store lane {offset}", (), act)


def _separating(cpu: Processor, poisons: Sequence[Term], *operands: Integer) -> Outputs:
    cpu.assume(any_poison(cpu, poisons).negated())
    cpu.assume_copy(*(each.word for each in operands))
    return [], cpu.terms.zero


SEPARATING = Effect("memcpy's operands", (), _separating)


def _objects(builder: Builder, pointer: ir.Value) -> Iterator[str]:
    """The names of what it may be made from."""
    pending, seen = [pointer], set[ir.Instruction]()
    while pending:
        made = builder.definitions.get((value := pending.pop()).name, value.content)
        if not isinstance(made, ir.Instruction):
            yield value.name
        elif (
            made.opcode not in ("getelementptr", "bitcast", "select", "phi")
            or len(seen) > _FURTHEST
        ):
            yield made.name
        elif made not in seen:
            seen.add(made)
            pending += (
                made.operands[made.opcode == "select" :]
                if made.opcode in ("select", "phi")
                else made.operands[:1]
            )


def is_constant(builder: Builder, pointer: ir.Value) -> bool:
    def holds(name: str) -> bool:
        variable = builder.reader.variable(name) if name[:1] == "@" else None
        return bool(variable and variable.is_constant)

    return all(map(holds, _objects(builder, pointer)))


def memory_operand(
    builder: Builder,
    kind: str,
    pointer: ir.Value,
    offset: int,
    size: int,
    alignment: int,
    *,
    is_volatile: bool = False,
    width: int = 0,
) -> str:
    """`alignment` is the pointer's. `width` is for a value that may not fill its bytes."""
    assert builder.source
    metadata = builder.source.metadata
    if is_volatile:
        kind = "volatile " + kind
    elif kind == "load" and ("invariant.load" in metadata or is_constant(builder, pointer)):
        kind = "dereferenceable invariant load"
    if "unordered" in builder.source.flags and not is_volatile:
        kind += " unordered"
    base, distance = constant_offset(pointer)
    place = ""
    if base.name and distance + offset >= 0:
        name = str(symbol(base.name).value)
        place = f" from {name if name[0] == '@' else '%ir.' + name[1:]} + {distance + offset}"
    alignment |= offset
    tags = "".join(f", !{each} {metadata[each]}" for each in _ALIASING if each in metadata)
    return f"({kind} (s{width or 8 * size}){place}, align {alignment & -alignment}{tags})"


def load_at(
    builder: Builder, pointer: ir.Value, offset: int, size: int, alignment: int, **how: bool
) -> Scalar:
    memory = memory_operand(builder, "load", pointer, offset, size, alignment, **how)
    return builder.perform(loading(8 * size, offset), [builder.scalar(pointer)], memory)[0]


def store_at(
    builder: Builder, pointer: ir.Value, offset: int, value: Scalar, alignment: int, **how: bool
) -> None:
    memory = memory_operand(builder, "store", pointer, offset, value.width // 8, alignment, **how)
    builder.perform(storing(offset), [builder.scalar(pointer), value], memory)


def _members(builder: Builder, access: ir.Instruction, type_: Type) -> list[tuple[int, int]]:
    """Offsets and widths. Lanes that are no whole bytes lie side by side, as one number."""
    firsts = builder.choices.first_halves.get((builder.label, access.opcode == "store"))
    if firsts and type_.width == 64 and access.flags == {"volatile"}:  # which no register holds
        return [(4, 32), (0, 32)] if firsts.pop(0) else [(0, 32), (4, 32)]
    is_plain = builder.purpose is Purpose.PLAIN_PROOF and not _is_ordered(access)
    if is_plain and builder.is_kept_in_words(type_):  # as the machine accesses it
        return [(offset, 32) for offset in range(0, type_.length * type_.element.size, 4)]
    if type_.kind == "vector" and type_.element.width != 8 * type_.element.size:
        return [(0, type_.length * type_.element.width)]
    found = [(offset, each.width) for offset, each in type_.scalars()]
    if not type_.width and any(width % 8 for _, width in found) and "vector" in repr(type_):
        raise UnsupportedError("an aggregate in memory with vectors of bits")
    return found


def _is_ordered(access: ir.Instruction) -> bool:
    return "volatile" in access.flags or (
        "atomic" in access.flags and "unordered" not in access.flags
    )


def _operand_of_member(builder: Builder, access: ir.Instruction, offset: int, width: int) -> str:
    """The memory operand for one member of what a `load` or a `store` moves."""
    moved = access.type if access.opcode == "load" else access.operands[0].type
    return memory_operand(
        builder,
        access.opcode,
        access.operands[-1],
        offset,
        (width + 7) // 8,
        access.alignment or moved.alignment,
        is_volatile=_is_ordered(access),
        width=width,
    )


def translate_load(builder: Builder, access: ir.Instruction) -> list[Scalar]:
    (pointer,), widths = access.operands, tuple([e.width for e in scalar_types(access.type)])
    promises = Promises.of_load(builder, access)
    parts = {}
    for offset, width in _members(builder, access, access.type):
        memory = _operand_of_member(builder, access, offset, width)
        effect = loading(width, offset, promises.mask(access.type), is_noundef=promises.is_noundef)
        (parts[offset],) = builder.perform(effect, [builder.scalar(pointer)], memory)
    loaded = [parts[each] for each in sorted(parts)]
    if len(loaded) != len(widths):
        return builder.regrouped(loaded, widths[0])
    return promises.kept_by(builder, loaded)


def translate_store(builder: Builder, access: ir.Instruction) -> list[Scalar]:
    value, pointer = access.operands
    scalars, members = builder.scalars(value), _members(builder, access, value.type)
    if len(scalars) != len(members) and builder.is_kept_in_words(value.type):
        scalars = builder.in_words(scalars)
    elif len(scalars) != len(members):
        scalars = builder.regrouped(scalars, members[0][1])
    parts = dict(zip(sorted(members), scalars, strict=True))
    for offset, width in members:
        scalar = parts[offset, width]
        # What is there already is as good a value for `undef` as any.
        if scalar.is_undefined and not _is_ordered(access) and not builder.is_for_a_run:
            continue
        memory = _operand_of_member(builder, access, offset, width)
        builder.perform(storing(offset), [builder.scalar(pointer), scalar], memory)
    return []


def next_vararg(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    """A `va_list` is one pointer."""
    (cursor,), size = made.operands, made.type.size
    if made.type.width not in (32, 64):
        raise UnsupportedError("va_arg of this type")
    add, mask = operators.binary("add", 32), operators.binary("and", 32)
    at = load_at(builder, cursor, 0, 4, 4)
    if size == 8:
        (at,) = builder.apply(mask, *builder.apply(add, at, Scalar.of(7)), Scalar.of(-8))
    store_at(builder, cursor, 0, builder.apply(add, at, Scalar.of(size))[0], 4)
    return builder.perform(loading(8 * size, 0), [at], f"(load (s{8 * size}), align {size})")
