"""Makes steps of operators. Each word of a value has a virtual register, and so has its poison."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from math import lcm
from typing import NamedTuple

from backend.ir import model as ir
from backend.ir.model import Special, UnsupportedError
from backend.ir.reader import Reader
from backend.ir.types import Type
from backend.ir.values import constant_offset
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import DEF, VIRTUAL_UNIT, Operand, immediate
from backend.mir.target import Target
from emulator.code.ir.asm_forms import AsmForm
from emulator.code.ir.operators import Operator, regrouping
from isa.computations import computation
from isa.processor import Processor
from isa.row import Row
from isa.terms.integer import Integer, word_count
from isa.terms.operators import WORD
from isa.terms.term import Term

NO, YES = immediate(0), immediate(1)
ARGUMENTS = "%fixed-stack.arguments"  # a frame object that lies where `sp` points at the entry
LOCALS = range(0x7A000000, 0x7FFF0000)  # where runs keep the frames of both sides
_M_PROFILE = re.compile(r"v[678](\.1)?-?(s|e)?-?m|cortex-m|sc[03]00|star-mc")
OTHER_CALL = ("", None)
_MOST_SCALARS, _WIDEST = 256, 512


class Purpose(Enum):
    PLAIN_PROOF = (
        "most poison is some fixed value, which asks more of the machine code than IR does"
    )
    PROOF = "all poison is followed"
    RUN = "whatever the IR leaves open is poison, so that nothing is concluded from it"


@dataclass
class Choices:
    """How the backend seems to have settled what IR leaves to it. Each is checked as it is used."""

    objects: dict[str, str] = field(default_factory=dict)  # the frame object of each `alloca`
    in_place: dict[str, str] = field(default_factory=dict)  # the argument that an `alloca` lies on
    tail_calls: set[str] = field(default_factory=set)  # the blocks that end in one
    # For each block: the library functions that copy or fill memory, with sizes if constant.
    # `OTHER_CALL` stands between them for each call that the IR names.
    library_calls: dict[str, list[tuple[str, int | None]]] = field(default_factory=dict)
    kept_calls: set[tuple[str, str]] = field(default_factory=set)  # blocks, and whom they call
    # The blocks in which a float becomes a narrow unsigned number by way of a signed word.
    signed_conversions: set[str] = field(default_factory=set)
    # For each block's volatile loads, or stores, that are made in two halves: the first's offset.
    first_halves: dict[tuple[str, bool], list[int]] = field(default_factory=dict)
    helpers: set[str] = field(default_factory=set)  # the functions that only the backend names
    asm_forms: list[AsmForm] = field(default_factory=list)
    lane_widths: dict[int, int] = field(default_factory=dict)  # of each MIR block's bitwise work
    fuses: bool = False  # whether `llvm.fmuladd` is rounded only once


class Scalar(NamedTuple):
    words: tuple[Operand, ...]
    width: int
    poison: Operand = NO
    is_undefined: bool = False  # plainly `undef` or `poison`

    @staticmethod
    def of(number: int, width: int = 32) -> "Scalar":
        number %= 1 << width
        return Scalar(tuple([immediate(number >> at & WORD) for at in range(0, width, 32)]), width)

    @property
    def number(self) -> int | None:
        if self.poison != NO or any(each.kind != "i" for each in self.words):
            return None
        return sum(int(each.value) << 32 * at for at, each in enumerate(self.words))


def address_in(name: str, offset: int = 0) -> Scalar:
    """Of a frame object."""
    suffix = f" {'-' if offset < 0 else '+'} {abs(offset)}" if offset else ""
    return Scalar((Operand("f", name, 0, "", suffix),), 32)


def symbol(name: str, offset: int = 0) -> Operand:
    escaped = "".join(f"\\{ord(e):02X}" if e in '"\\' else e for e in name[1:])
    distance = f" {'-' if offset < 0 else '+'} {abs(offset)}" if offset else ""
    return Operand("s", f'{name[0]}"{escaped}"{distance}')


def block_address(label: str) -> Operand:
    return Operand("s", f"blockaddress(@f, %ir-block.{str(symbol(label).value)[1:]})")


def scalar_types(type_: Type) -> list[Type]:
    if type_.width:
        found = [type_]
    elif type_.size > 8 * _MOST_SCALARS:
        raise UnsupportedError(f"a value of {type_.size} bytes")
    else:
        found = [each for _, each in type_.scalars()]
    if found and (width := max(each.width for each in found)) > _WIDEST:
        raise UnsupportedError(f"i{width}")
    return found


# It is given the processor, the poison of each input and then each input. It gives its outputs,
# and their poison.
Action = Callable[..., tuple[Sequence[Integer], Term]]


class Effect(NamedTuple):
    """What a step does, where that is more than to compute. Its name must tell it from others."""

    name: str
    widths: tuple[int, ...]
    act: Action
    is_ordered: bool = False


_rows: dict[tuple[str, tuple[int, ...], bool], Row] = {}


def row_of(effect: Effect, inputs: tuple[int, ...], *, has_poison: bool) -> Row:
    """With `has_poison`, one more output and one more input for each input follow the others."""
    key = effect.name, inputs, has_poison
    if key not in _rows:
        spans, count = [], 0
        for width in inputs:
            spans.append((count, count := count + word_count(width), width))

        def compute(cpu: Processor, *operands: Sequence[Term]) -> list[Sequence[Term]]:
            words = [each[0] for each in operands]
            poisons = words[count:] if has_poison else [cpu.terms.zero] * len(inputs)
            values = [Integer(words[start:end], width) for start, end, width in spans]
            results, poison = effect.act(cpu, poisons, *values)
            outputs: list[Sequence[Term]] = [[word] for each in results for word in each.words]
            return [*outputs, [poison]] if has_poison else outputs

        outputs = sum(map(word_count, effect.widths)) + has_poison
        name = effect.name if effect.is_ordered else f"ir.{effect.name} {inputs} {has_poison}"
        words = [1] * (count + (len(inputs) if has_poison else 0))
        _rows[key] = computation(name, [1] * outputs, words, compute, ordered=effect.is_ordered)
    return _rows[key]


def any_poison(cpu: Processor, poisons: Sequence[Term]) -> Term:
    found = zero = cpu.terms.zero
    for each in poisons:
        if each is not zero:
            found |= each
    return found


def _is_followed(operator: Operator, purpose: Purpose) -> bool:
    return operator.is_poison_used or purpose is not Purpose.PLAIN_PROOF


@cache
def effect_of(operator: Operator, purpose: Purpose) -> Effect:
    def act(
        cpu: Processor, poisons: Sequence[Term], *values: Integer
    ) -> tuple[Sequence[Integer], Term]:
        if operator.is_defined:
            cpu.assume(operator.is_defined(cpu, *values) & poisons[-1].negated())
        result = operator.compute(cpu, *values)
        own = operator.own_poison
        poison = own(cpu, poisons, *values) if own else any_poison(cpu, poisons)
        if operator.poison and _is_followed(operator, purpose):
            poison |= (is_made := operator.poison(cpu, *values))
            if not operator.is_only_open:
                cpu.note_poison(is_made)
        if purpose is Purpose.RUN:
            poison |= operator.is_inexact
        return [result] if isinstance(result, Integer) else result, poison

    return Effect(f"{operator.name} for {purpose.name}", operator.widths, act)


def thread_pointer(cpu: Processor) -> Term:
    return cpu.address_of("the thread's own block")


_IN_THIS_THREAD = Operator(
    "thread-local", (32,), lambda cpu, offset: Integer([thread_pointer(cpu) + offset.word], 32)
)


def _looked_up(cpu: Processor, entry: Integer, offset: Integer) -> Integer:
    return Integer([cpu.terms.apply(("__tls_get_addr",), entry.word) + offset.word], 32)


LOOKED_UP = Operator("thread-local, looked up", (32,), _looked_up)


class Builder:
    def __init__(
        self, reader: Reader, target: Target, choices: Choices, purpose: Purpose, *, is_thumb: bool
    ) -> None:
        self.reader, self.target, self.choices, self.purpose = reader, target, choices, purpose
        self.is_big_endian, self.is_thumb = target.is_big_endian, is_thumb
        self.is_for_a_run = purpose is Purpose.RUN
        self.is_m_profile = bool(_M_PROFILE.search(f"{target.architecture} {target.cpu}"))
        self.values: dict[str, list[Scalar]] = {}
        self.definitions: dict[str, ir.Instruction] = {}
        self.masks: dict[str, int] = {}  # of the virtual registers that hold less than a word
        self.types: dict[str, Type] = {}  # for a run: of what each virtual register is a part
        self.symbols: set[str] = set()  # whose addresses are taken
        self.code: list[Instruction] = []  # of the block that is being made
        self.label = ""  # of that block
        self.source: ir.Instruction | None = None  # what is being translated
        self.expression: Callable[[Builder, ir.Instruction], list[Scalar]] = lambda *_: []
        self._counts: Counter[str] = Counter()

    def add(self, op: Operation, memory: str = "") -> None:
        place = self.source and self.source.place
        self.code.append(Instruction(op, memory, f"{place[0]} {place[1]}" if place else ""))

    def _register(self) -> Operand:
        stem = self.source.name if self.source and self.source.name else "%"
        self._counts[stem] += 1
        name = f"{stem}#{self._counts[stem]}"
        if self.is_for_a_run and self.source:
            self.types[name] = self.source.type.element
        return Operand("v", name, 0, "", "", VIRTUAL_UNIT)

    def fresh(self, widths: Sequence[int], *, has_poison: bool) -> list[Scalar]:
        """They share their poison."""
        found = [tuple([self._register() for _ in range(word_count(each))]) for each in widths]
        for words, width in zip(found, widths, strict=True):
            if width % 32:
                self.masks[str(words[-1].value)] = (1 << width % 32) - 1
        poison = self._register() if has_poison else NO
        return [Scalar(words, width, poison) for words, width in zip(found, widths, strict=True)]

    def perform(
        self,
        effect: Effect,
        inputs: Sequence[Scalar],
        memory: str = "",
        *,
        may_poison: bool = False,
    ) -> list[Scalar]:
        """`may_poison` says whether its results may be poison though no input is."""
        has_poison = self.is_for_a_run or may_poison or any(e.poison is not NO for e in inputs)
        row = row_of(effect, tuple([each.width for each in inputs]), has_poison=has_poison)
        results = self.fresh(effect.widths, has_poison=has_poison)
        outputs = [word for each in results for word in each.words]
        words = [word for each in inputs for word in each.words]
        if has_poison:
            outputs.append(results[0].poison if results else self._register())
            words += [each.poison for each in inputs]
        outputs = [Operand("v", each.value, DEF, "", "", VIRTUAL_UNIT) for each in outputs]
        self.add(Operation(row, outputs + words, len(outputs)), memory)
        return results

    def apply(self, operator: Operator, *inputs: Scalar) -> list[Scalar]:
        may_poison = bool(operator.poison or operator.own_poison) and _is_followed(
            operator, self.purpose
        )
        return self.perform(effect_of(operator, self.purpose), inputs, may_poison=may_poison)

    def in_lanes(self, operator: Operator, *inputs: Sequence[Scalar]) -> list[Scalar]:
        """A lone scalar goes to every lane. Of several results, all lanes of the first lead."""
        if (count := max(map(len, inputs))) == 1:
            return self.apply(operator, *[each[0] for each in inputs])
        lanes = zip(
            *(each if len(each) == count else [each[0]] * count for each in inputs), strict=True
        )
        results = [self.apply(operator, *each) for each in lanes]
        return [each[index] for index in range(len(operator.widths)) for each in results]

    def regrouped(self, scalars: Sequence[Scalar], width: int) -> list[Scalar]:
        """As by a `bitcast` to lanes of this width. Poison spreads no further than it must."""
        if scalars[0].width == width:
            return list(scalars)
        span = lcm(scalars[0].width, width)
        operator = regrouping((width,) * (span // width), is_big_endian=self.is_big_endian)
        count = span // scalars[0].width
        groups = (scalars[at : at + count] for at in range(0, len(scalars), count))
        return [one for each in groups for one in self.apply(operator, *each)]

    def is_kept_in_words(self, type_: Type) -> bool:
        """For a proof: whether it is a vector of narrow lanes that fill whole registers."""
        is_narrow = type_.kind == "vector" and type_.element.width in (8, 16)
        size = 16 if self.is_m_profile else 8
        return is_narrow and not (
            self.is_for_a_run or self.is_big_endian or type_.length * type_.element.size % size
        )

    def in_words(self, lanes: Sequence[Scalar]) -> list[Scalar]:
        """They are taken not to be poison, which only asks more of the machine code."""
        if all(each.is_undefined for each in lanes):
            return [self.undefined(32)] * (len(lanes) * lanes[0].width // 32)
        return self.regrouped([each._replace(poison=NO) for each in lanes], 32)

    def undefined(self, width: int, *, is_poison: bool = False) -> Scalar:
        """A proof may take any value for `undef`, but must not take it for poison."""
        is_poison = self.purpose is Purpose.RUN or (is_poison and self.purpose is Purpose.PROOF)
        return Scalar.of(0, width)._replace(poison=YES if is_poison else NO, is_undefined=True)

    def scalar(self, value: ir.Value) -> Scalar:
        return self.scalars(value)[0]

    def scalars(self, value: ir.Value) -> list[Scalar]:
        content = value.content
        if isinstance(content, str) and content[0] == "%":
            if content not in self.values:
                raise UnsupportedError(f"{content}, which is used before it is defined")
            return self.values[content]
        return list(self._constant(value))

    def _constant(self, value: ir.Value) -> Iterator[Scalar]:
        content = value.content
        if isinstance(content, int):
            yield Scalar.of(content, scalar_types(value.type)[0].width)
        elif isinstance(content, Special):
            for each in scalar_types(value.type):
                if content is Special.ZERO:
                    yield Scalar.of(0, each.width)
                else:
                    yield self.undefined(each.width, is_poison=content is Special.POISON)
        elif isinstance(content, list):
            for member in content:
                yield from self._constant(member)
        elif isinstance(content, ir.BlockAddress):
            yield Scalar((block_address(content.label),), 32)
        else:
            base, offset = constant_offset(value)
            if base.name[:1] == "@":
                yield self._address_of(base.name, offset)
            elif isinstance(content, ir.Instruction):
                yield from self.expression(self, content)
            else:
                raise UnsupportedError("inline asm that is not called")

    def _address_of(self, name: str, offset: int) -> Scalar:
        variable = self.reader.variable(name)
        self.symbols.add(name)
        if variable and variable.is_thread_local:
            if "__tls_get_addr" in self.choices.helpers and not self.is_for_a_run:
                entry = symbol(name)._replace(prefix="target-flags(tlsgd-entry) ")
                return self.apply(LOOKED_UP, Scalar((entry,), 32), Scalar.of(offset))[0]
            distance = symbol(name, offset)._replace(prefix="target-flags(tpoff) ")
            return self.in_this_thread(Scalar((distance,), 32))
        return Scalar((symbol(name, offset),), 32)

    def in_this_thread(self, distance: Scalar) -> Scalar:
        if self.is_for_a_run:
            raise UnsupportedError("thread-local storage")
        return self.apply(_IN_THIS_THREAD, distance)[0]
