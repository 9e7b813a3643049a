"""Inline asm, as one step for the IR and for selection's output. It is any function of its inputs.

Constraints leave choices to selection. So the step is named after the form that selection gave it,
and the IR takes that name only if its constraints allow the form.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import unquoted
from backend.mir import inline_asm
from backend.mir.inline_asm import OperandGroup, Role, operand_groups, units_of_class
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import DEF, UNDEF, Operand, register
from emulator.code.ir.accesses import Outputs
from emulator.code.ir.asm_forms import AsmForm, AsmOperand
from emulator.code.ir.builder import Builder, Effect, Scalar, any_poison, row_of, scalar_types
from emulator.code.ir.operators import regrouping
from emulator.code.lanes import width_of_class
from isa.conditions import members
from isa.processor import Processor
from isa.registers import CORE_UNITS, FLOAT_UNITS, is_register, names_of, units
from isa.terms.integer import Integer, word_count
from isa.terms.term import Term

_HAS_SIDE_EFFECTS, _ALIGNS_THE_STACK, _LOADS, _STORES = 1, 2, 8, 16  # LLVM's marks on the whole
_ORDERING = _HAS_SIDE_EFFECTS | _LOADS | _STORES
_OUTPUTS = Role.DEF, Role.EARLY_DEF
_ALIASES = {"cc": "cpsr", "ip": "r12", "fp": "r11", "r13": "sp", "r14": "lr", "r15": "pc"}
_CODES = re.compile(r"\{.*?\}|\^..|\d+|[a-zA-Z]")
_REGISTERS = {"h": inline_asm.HIGH, "^Te": inline_asm.EVEN, "^To": inline_asm.ODD}
_REGISTERS |= {"w": FLOAT_UNITS, "x": inline_asm.FIRST_16_FLOATS, "t": inline_asm.FIRST_32_FLOATS}
_REGISTERS |= {"r": CORE_UNITS, "l": CORE_UNITS, "X": CORE_UNITS | FLOAT_UNITS}
_IMMEDIATES = frozenset("insjEFIJKLMNOX")


@cache
def _effect(form: AsmForm) -> Effect:
    """After its outputs comes the number of the label that it jumps to, if it has labels."""
    parts = ", ".join(map(str, form.operands))
    name = f"asm {form.text!r} ({parts}) {form.clobbers:#x} {form.marks} {form.labels}"
    is_ordered = bool(form.marks & _ORDERING or form.labels)
    count = sum(each.words for each in form.operands if each.role in _OUTPUTS) + bool(form.labels)

    def act(cpu: Processor, poisons: Sequence[Term], *operands: Integer) -> Outputs:
        words = [each.word for each in operands]
        if is_ordered:
            cpu.assume(any_poison(cpu, poisons).negated())
            cpu.havoc(*words)
        results = [
            cpu.havoc() if is_ordered else cpu.terms.apply((name, at), *words)
            for at in range(count)
        ]
        return [Integer([each], 32) for each in results], any_poison(cpu, poisons)

    return Effect(name, (32,) * count, act, is_ordered)


# Selection's side.


def _words_of(operand: Operand, classes: Mapping[str, str]) -> list[Operand]:
    flags = operand.flags & (DEF | UNDEF)
    if operand.kind == "v":
        count = 1 if operand.sub_register else width_of_class(classes.get(str(operand.value), ""))
        lanes = [f".ssub_{at}" for at in range(count)] if count > 1 else [operand.suffix]
        return [operand._replace(flags=flags, suffix=each) for each in lanes]
    if not operand.units:
        return [operand]
    words = [register(names_of(1 << each)[0], flags) for each in members(operand.units)]
    if any(each.units.bit_count() > 1 for each in words):
        raise UnsupportedError(f"inline asm that names {operand.value}")
    return words


def _operand_of(group: OperandGroup, words: int, classes: Mapping[str, str]) -> AsmOperand:
    first = group.operands[0]
    if group.role is Role.IMMEDIATE:
        return AsmOperand(group.role, 1, number=int(first.value) if first.kind == "i" else None)
    if group.role is Role.MEMORY or group.tie is not None:
        return AsmOperand(group.role, words, number=group.tie)
    if first.kind != "v":
        return AsmOperand(group.role, words, first.units)
    name = group.register_class or classes.get(str(first.value), "")
    return AsmOperand(group.role, words, units_of_class(name))


def selected_asm(
    asm: Operation, classes: Mapping[str, str], chosen: Operand
) -> tuple[AsmForm, Instruction]:
    """`chosen` is to get the number of the label that it jumps to."""
    parts, clobbers, outputs, inputs = [], 0, list[Operand](), list[Operand]()
    for group in operand_groups(asm):
        if group.role is Role.CLOBBER:
            clobbers |= sum(each.units for each in group.operands)
        elif group.operands and group.operands[0].kind != "b":
            words = [word for each in group.operands for word in _words_of(each, classes)]
            parts.append(_operand_of(group, len(words), classes))
            (outputs if group.role in _OUTPUTS else inputs).extend(words)
    text, marks = unquoted(str(asm.values[0])[1:]), int(asm.values[1])
    form = AsmForm(text, tuple(parts), clobbers, marks, len(asm.blocks))
    if form.labels:
        outputs.append(chosen.flagged(DEF))
    row = row_of(_effect(form), (32,) * len(inputs), has_poison=False)
    return form, Instruction(Operation(row, outputs + inputs, len(outputs)))


# The IR's side.


def _named_units(code: str) -> int:
    """Of a register in braces; 0 if it names none."""
    name = _ALIASES.get(code[1:-1], code[1:-1]) if code[0] == "{" else ""
    return units(name) if name and is_register(name) else 0


def _allowed_units(builder: Builder, code: str) -> int:
    is_thumb1 = builder.is_thumb and builder.target.lacks_thumb2
    if (code == "l" and builder.is_thumb) or (code == "r" and is_thumb1):
        return inline_asm.LOW
    return _REGISTERS.get(code) or _named_units(code)


def _allows(builder: Builder, constraint: str, value: ir.Value, operand: AsmOperand) -> bool:
    codes, role = _CODES.findall(constraint), operand.role
    if "*" in constraint or role is Role.MEMORY:
        return "*" in constraint and role is Role.MEMORY and operand.words == 1
    if role is Role.IMMEDIATE:
        is_same = value.name[:1] != "%" and value.signed_number == operand.number
        return is_same and constraint[0] != "=" and not _IMMEDIATES.isdisjoint(codes)
    width = sum(each.width for each in scalar_types(value.type))
    if 32 * operand.words != (max(32, width) if value.type.width else width):
        return False
    if (role in _OUTPUTS) != (constraint[0] == "=") or ("&" in constraint and role is Role.DEF):
        return False
    if operand.number is not None:
        return str(operand.number) in codes
    return any(not operand.units & ~_allowed_units(builder, each) for each in codes)


def _fitting_forms(builder: Builder, call: ir.Instruction, asm: ir.Asm) -> Iterator[AsmForm]:
    """Selection may say more of what it changes, and never less."""
    constraints = [each for each in asm.constraints.split(",") if each[:1] not in "!"]
    own = [each for each in constraints if each[0] != "~"]
    clobbers = [_named_units(each[1:]) for each in constraints if each[0] == "~"]
    marks = _HAS_SIDE_EFFECTS if asm.has_side_effects else 0
    marks |= _ALIGNS_THE_STACK if asm.aligns_the_stack else 0
    marks |= _LOADS | _STORES if "~{memory}" in constraints else 0
    results, arguments, values = iter(_results_of(call)), iter(call.operands), []
    for each in own:
        if "*" in each:
            marks |= _STORES if each[0] == "=" else _LOADS
        values.append(next(results if each[0] == "=" and "*" not in each else arguments))
    for form in builder.choices.asm_forms:
        if (
            (form.text, len(form.operands), form.labels)
            == (asm.text, len(own), len(call.labels[1:]))
            and not marks & ~form.marks
            and not any(each & ~form.clobbers for each in clobbers)
            and all(_allows(builder, *e) for e in zip(own, values, form.operands, strict=True))
        ):
            yield form


def _results_of(call: ir.Instruction) -> list[ir.Value]:
    type_ = call.type
    if type_.kind == "struct":
        return [ir.Value(type_.member(at)[1], "") for at in range(type_.length)]
    return [] if type_.kind == "void" else [ir.Value(type_, "")]


def _regrouped(
    builder: Builder, scalars: list[Scalar], widths: list[int], operand: AsmOperand
) -> list[Scalar]:
    """Between a value and its words. Core registers hold it as a load of them all would."""
    if len(scalars) == len(widths) == 1:
        return [scalars[0]._replace(width=min(scalars[0].width, widths[0]))]
    is_reversed = builder.is_big_endian and bool(operand.units & CORE_UNITS)
    return builder.apply(regrouping(tuple(widths), is_big_endian=is_reversed), *scalars)


def translate_asm(builder: Builder, call: ir.Instruction, asm: ir.Asm) -> list[Scalar]:
    """Its results, and then the number of the label that it jumps to, if it has labels."""
    if call.opcode == "invoke":
        raise UnsupportedError("inline asm that may unwind")
    # Of those that fit, selection will have taken the one with the most immediates.
    forms = list(_fitting_forms(builder, call, asm))
    if not forms:
        return _unmatched(builder, call, asm)
    form = max(forms, key=lambda one: sum(each.role is Role.IMMEDIATE for each in one.operands))
    inputs, operands = [], [each for each in form.operands if each.role not in _OUTPUTS]
    for value, operand in zip(call.operands, operands, strict=False):
        if operand.role is Role.IMMEDIATE and operand.number is not None:
            inputs.append(Scalar.of(operand.number))
        else:
            holder = operand if operand.number is None else form.operands[operand.number]
            inputs += _regrouped(builder, builder.scalars(value), [32] * operand.words, holder)
    words, results = iter(builder.perform(_effect(form), inputs)), []
    operands = [each for each in form.operands if each.role in _OUTPUTS]
    for value, operand in zip(_results_of(call), operands, strict=True):
        widths = [each.width for each in scalar_types(value.type)]
        results += _regrouped(builder, [*islice(words, operand.words)], widths, operand)
    return [*results, *words]


def _unmatched(builder: Builder, call: ir.Instruction, asm: ir.Asm) -> list[Scalar]:
    """A step that no machine code has. That is right if it has no effects, and nothing needs it."""
    widths = [each.width for each in scalar_types(call.type)]
    has_effects = asm.has_side_effects or "*" in asm.constraints or "~{memory}" in asm.constraints
    labels = len(call.labels[1:])
    output = AsmOperand(Role.DEF, sum(map(word_count, widths)))
    form = AsmForm(f"{asm.text} at {call.place}", (output,), 0, int(has_effects), labels)
    words = iter(builder.perform(_effect(form), []))
    results = []
    for width in widths:
        parts = [each.words[0] for each in islice(words, word_count(width))]
        results.append(Scalar(tuple(parts), width))
    return [*results, *words]
