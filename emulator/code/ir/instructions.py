"""Translates one instruction of IR that neither calls a function nor ends a block."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import Type
from backend.ir.values import BINARY, CASTS, FAST_MATH, steps_of
from backend.mir.instruction import Operation
from emulator.code.ir import accesses, arm, floats, operators, vectors
from emulator.code.ir.accesses import Outputs
from emulator.code.ir.builder import LOCALS, Builder, Effect, Purpose, Scalar, scalar_types
from emulator.code.ir.calls import SP
from emulator.code.ir.intrinsics import integer_intrinsic
from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.term import Term

_TYPE_IN_A_NAME = re.compile(r"\.(v\d+|p\d|i\d+|b?f\d+|sl_).*")
_NO_CODE = (
    *("lifetime.", "dbg.", "experimental.noalias.scope.decl", "sideeffect", "donothing"),
    *("invariant.end", "invariant.start", "var.annotation", "va_end", "fake.use", "pseudoprobe"),
    "prefetch",
)
_FIRST_OPERAND = (
    "expect expect.with.probability annotation ptr.annotation ssa.copy launder.invariant.group "
    "strip.invariant.group arithmetic.fence threadlocal.address".split()
)
_STACK_ALIGNMENT = 8


def intrinsic_name(call: ir.Instruction) -> str:
    """Without `llvm.` and the types; empty if it calls no intrinsic."""
    callee = call.callee
    return _TYPE_IN_A_NAME.sub("", callee[6:]) if callee.startswith("@llvm.") else ""


def _operands(builder: Builder, made: ir.Instruction) -> list[list[Scalar]]:
    return [builder.scalars(each) for each in made.operands[: -1 if made.signature else None]]


def _arithmetic(builder: Builder, made: ir.Instruction, name: str = "") -> list[Scalar]:
    element = made.type.element
    if element.is_float:
        name = name or made.opcode
        # The first attempt is for FastISel, which keeps the operation.
        may_fold = builder.purpose is Purpose.PROOF and name in floats.FUNCTIONS
        if may_fold and (same := floats.left_alone(made)):
            return builder.scalars(same)
        width = element.width if name in floats.EXACT else floats.width_of(element)
        operator = floats.arithmetic(name, width)
        if name in ("fmul", "fmuladd") and builder.is_for_a_run:
            if name == "fmuladd":
                operator = floats.either_way(width)
            elif builder.choices.fuses:
                operator = floats.exact_product(width)
        operator = floats.with_flags(operator, made.flags & FAST_MATH)
    elif (
        made.opcode in ("shl", "lshr", "ashr")
        and made.type.kind == "vector"
        and made.operands[1].name
        and element.width in (8, 16, 32)
        and builder.purpose is Purpose.PLAIN_PROOF
    ):
        return vectors.shift_by_lanes(builder, made)
    else:
        operator = operators.binary(made.opcode, element.width, made.flags)
    return builder.in_lanes(operator, *_operands(builder, made))


def _comparison(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    if made.opcode == "icmp":
        return builder.in_lanes(operators.comparison(made.flags), *_operands(builder, made))
    floats.width_of(made.operands[0].type.element)
    (predicate,) = made.flags - FAST_MATH
    operator = floats.with_flags(
        floats.comparison(predicate), made.flags & {"nnan", "ninf", "fast"}
    )
    return builder.in_lanes(operator, *_operands(builder, made))


def _cast(builder: Builder, made: ir.Instruction, opcode: str = "") -> list[Scalar]:
    scalars, opcode = builder.scalars(made.operands[0]), opcode or made.opcode
    source, result = made.operands[0].type.element, made.type.element
    if opcode == "bitcast" and source.width != result.width:
        return builder.regrouped(scalars, result.width)
    if "fp" in opcode:
        widths = tuple([floats.width_of(e) if e.is_float else e.width for e in (source, result)])
        is_by_signed = opcode == "fptoui" and builder.label in builder.choices.signed_conversions
        operator = floats.conversion(
            opcode, *widths, is_natural="nneg" in made.flags, is_by_signed=is_by_signed
        )
        return builder.in_lanes(floats.with_flags(operator, made.flags & FAST_MATH), scalars)
    if opcode.startswith("ptrto") and builder.is_for_a_run:
        return builder.in_lanes(operators.exposing(result.width, LOCALS), scalars)
    if source.width == result.width:
        return scalars
    operator = operators.resizing(result.width, is_signed=opcode == "sext", flags=made.flags)
    return builder.in_lanes(operator, scalars)


def _select(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    condition, first, second = _operands(builder, made)
    conditions = condition if len(condition) > 1 else condition * len(first)
    results = []
    for truth, one, other in zip(conditions, first, second, strict=True):
        operator = operators.selection(one.width)
        if made.flags:
            floats.width_of(made.type.element)
            # Releases differ on whether the arm that is not chosen can make poison.
            operator = floats.with_flags(operator, made.flags, minds_operands=builder.is_for_a_run)
        results += builder.apply(operator, truth, one, other)
    return results


@cache
def _freezing(width: int) -> Effect:
    def act(cpu: Processor, poisons: Sequence[Term], value: Integer) -> Outputs:
        return [Integer([cpu.frozen(e, poisons[0]) for e in value.words], width)], cpu.terms.zero

    return Effect(f"freeze i{width}", (width,), act)


def _freeze(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    scalars = builder.scalars(made.operands[0])
    return [builder.perform(_freezing(each.width), [each])[0] for each in scalars]


def _element_pointer(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    offset, scaled = steps_of(made)
    base = builder.scalars(made.operands[0])
    if not offset and not scaled:
        return base * (made.type.length or 1) if len(base) == 1 else base
    operator = operators.element_pointer(tuple([scale for _, scale in scaled]), made.flags)
    indices = [builder.scalars(each) for each, _ in scaled]
    return builder.in_lanes(operator, base, [Scalar.of(offset)] * (made.type.length or 1), *indices)


def _member(type_: Type, indices: Sequence[int]) -> slice:
    """Which of an aggregate's scalars."""
    start = 0
    for index in indices:
        start += sum(len(scalar_types(type_.member(each)[1])) for each in range(index))
        type_ = type_.member(index)[1]
    return slice(start, start + len(scalar_types(type_)))


def _extract_value(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    return builder.scalars(made.operands[0])[_member(made.operands[0].type, made.indices)]


def _insert_value(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    scalars = list(builder.scalars(made.operands[0]))
    scalars[_member(made.type, made.indices)] = builder.scalars(made.operands[1])
    return scalars


def _access(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    if arm.is_synchronising(made) and not builder.is_for_a_run:
        return arm.translate_synchronising(builder, made)
    translate = accesses.translate_load if made.opcode == "load" else accesses.translate_store
    return translate(builder, made)


def _allocate(cpu: Processor, poisons: Sequence[Term], *operands: Integer) -> Outputs:
    count, size, alignment = (each.extended(32).word for each in operands)
    cpu.assume(poisons[0].negated())
    address = cpu.register("sp") - (count * size + (_STACK_ALIGNMENT - 1) & -_STACK_ALIGNMENT)
    if (alignment.value or 0) > _STACK_ALIGNMENT:
        address &= -alignment
    cpu.set_register("sp", address)
    return [Integer([address], 32)], cpu.terms.zero


def _set_sp(cpu: Processor, _poisons: Sequence[Term], address: Integer) -> Outputs:
    cpu.set_register("sp", address.word)
    return [], cpu.terms.zero


def _assume(cpu: Processor, poisons: Sequence[Term], truth: Integer) -> Outputs:
    cpu.assume(truth.word & poisons[0].negated())
    return [], cpu.terms.zero


def _end_lifetime(cpu: Processor, _poisons: Sequence[Term], address: Integer) -> Outputs:
    cpu.end_lifetime(address.word)
    return [], cpu.terms.zero


_ALLOCATE, _SET_SP = Effect("alloca", (32,), _allocate), Effect("stackrestore", (), _set_sp)
_ASSUME, _END_LIFETIME = Effect("assume", (), _assume), Effect("lifetime", (), _end_lifetime)


def _dynamic_alloca(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    count = builder.scalar(made.operands[0]) if made.operands else Scalar.of(1)
    alignment = made.alignment or made.subject.alignment
    return builder.perform(_ALLOCATE, [count, Scalar.of(made.subject.size), Scalar.of(alignment)])


_TRANSLATORS: dict[str, Callable[[Builder, ir.Instruction], list[Scalar]]] = {
    **dict.fromkeys([*BINARY, "fneg"], _arithmetic),
    **dict.fromkeys(CASTS - {"addrspacecast"}, _cast),
    **dict.fromkeys(["icmp", "fcmp"], _comparison),
    **dict.fromkeys(["load", "store"], _access),
    "select": _select,
    "freeze": _freeze,
    "getelementptr": _element_pointer,
    "extractvalue": _extract_value,
    "insertvalue": _insert_value,
    "extractelement": vectors.extract_element,
    "insertelement": vectors.insert_element,
    "shufflevector": vectors.shuffle,
    "va_arg": accesses.next_vararg,
    "fence": arm.translate_fence,
    "alloca": _dynamic_alloca,
}


def translate_instruction(builder: Builder, made: ir.Instruction) -> list[Scalar]:
    if made.opcode not in _TRANSLATORS:
        raise UnsupportedError(f"the instruction {made.opcode}")
    return _TRANSLATORS[made.opcode](builder, made)


def makes_no_code(call: ir.Instruction) -> bool:
    return intrinsic_name(call).startswith((*_NO_CODE, "assume"))


def library_operation(call: ir.Instruction) -> str:
    """The operation that a call to the C library stands for, if it is said to set no `errno`."""
    assert call.signature
    attributes, name = call.signature.attributes, call.callee[1:]
    name = name.removesuffix("f") if call.type.kind == "float" else name
    is_known = name in floats.IN_THE_C_LIBRARY
    is_pure = (
        attributes.get("memory") in ("none", "read") or {"readnone", "readonly"} & attributes.keys()
    )
    if (
        not is_known
        or not is_pure
        or "nobuiltin" in attributes
        or call.type.kind not in ("float", "double")
    ):
        return ""
    return name if all(each.type == call.type for each in call.operands[:-1]) else ""


def translate_operation(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar]:
    """An intrinsic, or a function of the C library that has one."""
    if name == "lifetime.end" or (name == "lifetime.start" and builder.is_for_a_run):
        return builder.perform(_END_LIFETIME, builder.scalars(call.operands[-2]))
    if name.startswith(_NO_CODE):
        return [builder.undefined(each.width) for each in scalar_types(call.type)]
    if name == "thread.pointer":
        return [builder.in_this_thread(Scalar.of(0))]
    if name in _FIRST_OPERAND:
        return builder.scalars(call.operands[0])
    if name in floats.FUNCTIONS or name in (*floats.EXACT, "fma", "fmuladd"):
        is_fused = name == "fmuladd" and builder.choices.fuses and not builder.is_for_a_run
        return _arithmetic(builder, call, "fma" if is_fused else name)
    if name in ("fptosi.sat", "fptoui.sat"):
        return _cast(builder, call, name)
    if name == "is.fpclass" and call.operands[0].type.element.kind != "bfloat":
        return builder.in_lanes(
            floats.class_test(call.operands[1].number or 0), builder.scalars(call.operands[0])
        )
    types = scalar_types(call.type)
    if types and (operator := integer_intrinsic(name, types[0].width)):
        return builder.in_lanes(operator, *_operands(builder, call))
    found = (
        arm.arm_intrinsic(builder, name[4:], call) if name.startswith("arm.") else None,
        vectors.vector_intrinsic(builder, name, call),
        arm.loop_intrinsic(builder, name, call),
        arm.named_register(builder, name, call),
        _on_the_stack(builder, name, call),
    )
    for each in found:
        if each is not None:
            return each
    raise UnsupportedError(f"the intrinsic llvm.{name}")


def _on_the_stack(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    if name == "stacksave":
        return builder.apply(operators.resizing(32, is_signed=False), SP)
    if name == "stackrestore":
        return builder.perform(_SET_SP, builder.scalars(call.operands[0]))
    if name == "assume":
        return builder.perform(_ASSUME, builder.scalars(call.operands[0]))
    if name == "va_copy":
        target, source = call.operands[:2]
        accesses.store_at(builder, target, 0, accesses.load_at(builder, source, 0, 4, 4), 4)
        return []
    if name in ("trap", "ubsantrap"):
        builder.add(Operation("tTRAP" if builder.is_thumb else "TRAP"))
        return []
    return None
