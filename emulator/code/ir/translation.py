"""Translates a function of IR into one that the kernel can take, and that can be run."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count

from backend.analysis.graphs import post_order
from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.reader import Reader
from backend.ir.types import VOID, Type
from backend.mir.frame import Frame, FrameObject
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import LANDING_PAD, Block, Function
from backend.mir.operands import DEF, Operand, block_reference
from backend.mir.target import Target
from emulator.code.ir import accesses, floats, operators, protector
from emulator.code.ir.asm import translate_asm
from emulator.code.ir.atomics import translate_atomic
from emulator.code.ir.builder import (
    ARGUMENTS,
    NO,
    OTHER_CALL,
    Builder,
    Choices,
    Purpose,
    Scalar,
    address_in,
    block_address,
    scalar_types,
)
from emulator.code.ir.calls import DEFINED, Calls, in_register
from emulator.code.ir.copies import Copy, compare_memory
from emulator.code.ir.exceptions import type_number
from emulator.code.ir.instructions import (
    intrinsic_name,
    library_operation,
    makes_no_code,
    translate_instruction,
    translate_operation,
)
from isa.computations import computation
from isa.row import Row

_EQUALS = operators.comparison(frozenset({"eq"}))
_COPIES = ("memcpy", "memmove", "memset")


@dataclass(eq=False, kw_only=True)
class Translation(Function):
    """Each instruction's `trailer` says which line of the IR it comes from."""

    reader: Reader
    body: ir.Body
    choices: Choices
    starts: dict[str, int] = field(default_factory=dict)  # the block of each of the IR's labels
    masks: dict[str, int] = field(default_factory=dict)  # as in `Builder`
    poisons: dict[str, str] = field(default_factory=dict)  # the register with each one's poison
    phis: dict[str, list[Scalar]] = field(default_factory=dict)  # the registers that each defines
    values: dict[str, list[Scalar]] = field(default_factory=dict)
    lasting_arguments: list[int] = field(default_factory=list)  # as in `Calls`
    stack_arguments: int = 0  # how many bytes of them it takes
    types: dict[str, Type] = field(default_factory=dict)  # this and the next as in `Builder`
    symbols: set[str] = field(default_factory=set)

    @staticmethod
    def place_of(instruction: Instruction) -> tuple[int, int] | None:
        block, _, index = instruction.trailer.partition(" ")
        return (int(block), int(index)) if block else None

    def line_of(self, instruction: Instruction) -> ir.Instruction | None:
        place = self.place_of(instruction)
        return self.body.blocks[place[0]].instructions[place[1]] if place else None


@cache
def _moving(size: int) -> Row:
    return computation(f"ir.move {size}", [1] * size, [1] * size, lambda _cpu, *words: words)


def static_allocas(body: ir.Body) -> list[ir.Instruction]:
    return [
        each
        for each in body.blocks[0].instructions
        if each.opcode == "alloca" and (not each.operands or each.operands[0].number is not None)
    ]


def size_of(alloca: ir.Instruction) -> int:
    return alloca.subject.size * (alloca.operands[0].number or 0 if alloca.operands else 1)


def first_store(body: ir.Body, alloca: str) -> ir.Instruction | None:
    """If the first thing that is done to it is to store there."""
    for each in body.blocks[0].instructions:
        if any(one.name == alloca for one in each.operands) and not makes_no_code(each):
            is_store = each.opcode == "store" and not each.flags and each.operands[0].name != alloca
            return each if is_store else None
    return None


class _Translator:
    def __init__(self, builder: Builder, body: ir.Body) -> None:
        self.builder, self.body = builder, body
        self.calls = Calls(builder, body.signature)
        self.by_label = {each.label: each for each in body.blocks}
        self.numbers = {each.label: at for at, each in enumerate(body.blocks)}
        self._spare_numbers = count(len(body.blocks))
        self.blocks: list[Block] = []
        self.edges: dict[tuple[str, str], Block] = {}
        self.objects = {ARGUMENTS: FrameObject(ARGUMENTS, is_fixed=True)}
        self.phis: dict[str, list[Scalar]] = {}
        self.guard_slot = protector.unchecked_slot(body)
        self.done: set[ir.Instruction] = set()  # what needs no steps of its own
        builder.definitions = {each.name: each for each in body.instructions() if each.name}
        builder.expression = translate_instruction

    def _begin(self, number: int, label: str) -> None:
        self._enter(Block(number, name=label[1:]))

    def _enter(self, block: Block) -> None:
        self.blocks.append(block)
        self.block, self.builder.code = block, block.instructions

    def translate(self) -> None:
        builder, body = self.builder, self.body
        if any(each not in self.by_label for block in body.blocks for each in block.successors):
            raise UnsupportedError("a branch to a label that is not there")
        edges = {
            number: [self.numbers[each] for each in reversed(block.successors)]
            for number, block in enumerate(body.blocks)
        }
        for label in (body.blocks[each].label for each in reversed(post_order(edges, [0]))):
            self._begin(self.numbers[label], label)
            builder.label = label
            if not self.block.number:
                self.calls.enter({intrinsic_name(each) for each in body.instructions()})
                self._allocate()
            self._translate_block(self.by_label[label])
        for (source, label), block in self.edges.items():
            self._enter(block)
            self._move(source, label)
            self._jump(self.numbers[label])

    def _allocate(self) -> None:
        for alloca in static_allocas(self.body):
            self.done.add(alloca)
            name, size = f"%stack.{alloca.name}", size_of(alloca)
            alignment = alloca.alignment or alloca.subject.alignment
            argument = self.builder.choices.in_place.get(alloca.name, "")
            if argument in self.calls.homes:
                # It may be the argument's own words, which the callee owns, if it starts as a copy.
                store, offset = first_store(self.body, alloca.name), self.calls.homes.pop(argument)
                if not store or store.operands[0].name != argument:
                    raise UnsupportedError("an alloca that lies on an argument")
                if store.operands[0].type.size != size or (offset | 8) % alignment:
                    raise UnsupportedError("an alloca that lies on an argument")
                self.done.add(store)
                self.builder.values[alloca.name] = [address_in(ARGUMENTS, offset)]
            else:
                self.objects[name] = FrameObject(name, 0, size, alignment)
                self.builder.values[alloca.name] = [address_in(name)]

    def _phi(self, phi: ir.Instruction) -> list[Scalar]:
        builder, lanes = self.builder, scalar_types(phi.type)
        if builder.is_kept_in_words(phi.type):
            self.phis[phi.name] = builder.fresh(
                [32] * (len(lanes) * lanes[0].size // 4), has_poison=False
            )
            return builder.regrouped(self.phis[phi.name], lanes[0].width)
        has_poison = builder.purpose is not Purpose.PLAIN_PROOF
        scalars = [builder.fresh([each.width], has_poison=has_poison)[0] for each in lanes]
        self.phis[phi.name] = scalars
        return scalars

    def _move(self, source: str, label: str) -> None:
        """The phis of a block, all at once, on the edge that leads there."""
        builder = self.builder
        moves: list[tuple[Operand, Operand]] = []
        undefined: list[Operand] = []
        for phi in (e for e in self.by_label[label].instructions if e.opcode == "phi"):
            if source not in phi.labels:
                raise UnsupportedError(f"{phi.name}, which has no value from {source}")
            outputs, builder.source = self.phis[phi.name], phi
            inputs = builder.scalars(phi.operands[phi.labels.index(source)])
            if len(inputs) != len(outputs):
                inputs = builder.in_words(inputs)
            for output, one in zip(outputs, inputs, strict=True):
                if one.is_undefined and not builder.is_for_a_run:
                    undefined += output.words
                else:
                    moves += zip(output.words, one.words, strict=True)
                if output.poison != NO:
                    moves.append((output.poison, one.poison))
        if moves:
            operands = [*(each.flagged(DEF) for each, _ in moves), *(each for _, each in moves)]
            builder.add(Operation(_moving(len(moves)), operands, len(moves)))
        for each in undefined:
            builder.add(Operation("IMPLICIT_DEF", [each.flagged(DEF)], 1))

    def _edge(self, label: str) -> int:
        """The block that a branch from this one goes to."""
        if self.by_label[label].instructions[0].opcode != "phi":
            return self.numbers[label]
        return self._edge_block(label).number

    def _edge_block(self, label: str) -> Block:
        key = self.builder.label, label
        if key not in self.edges:
            self.edges[key] = Block(next(self._spare_numbers), name=key[0][1:])
        return self.edges[key]

    def _jump(self, number: int, condition: Scalar | None = None) -> None:
        builder, block = self.builder, self.block
        if number not in block.successors:
            block.successors.append(number)
        if condition is None:
            builder.add(Operation("B", [block_reference(number)]))
            return
        # This also clears the upper bits, which past a cut may be the result's.
        (condition,) = builder.perform(DEFINED, [condition])
        builder.add(Operation("BRANCH_IF_NONZERO", [condition.words[0], block_reference(number)]))

    def _translate_block(self, source: ir.Block) -> None:
        builder = self.builder
        for index, each in enumerate(source.instructions):
            builder.source = each
            if each in self.done:
                continue
            if each.opcode == "phi":
                builder.values[each.name] = self._phi(each)
            elif intrinsic_name(each) == "eh.typeid.for":
                number = ir.Value(each.type, type_number(self.body, each))
                builder.values[each.name] = builder.scalars(number)
            elif each.signature:
                if self._call(each, source.instructions[index + 1 :]):
                    return
            elif each.opcode in ("atomicrmw", "cmpxchg"):
                builder.values[each.name] = translate_atomic(builder, self.calls, each)
            elif each.opcode == "landingpad":
                words = [in_register(unit) for unit in range(len(scalar_types(each.type)))]
                builder.values[each.name] = builder.in_lanes(
                    operators.resizing(32, is_signed=False), words
                )
            elif each is not source.instructions[-1]:
                builder.values[each.name] = translate_instruction(builder, each)
        self._leave(source.instructions[-1])

    def _leave(self, last: ir.Instruction) -> None:
        builder, labels = self.builder, last.labels
        if last.opcode == "ret":
            self._check_the_guard()
            self.calls.leave(last.operands[0] if last.operands else None)
        elif last.opcode == "br":
            if last.operands:
                self._jump(self._edge(labels[0]), builder.scalar(last.operands[0]))
            self._jump(self._edge(labels[-1]))
        elif last.opcode == "switch":
            cases: dict[str, list[int]] = {}
            for value, label in zip(last.operands[1:], labels[1:], strict=True):
                cases.setdefault(label, []).append(value.number or 0)
            for label, numbers in cases.items():
                (is_case,) = builder.apply(
                    operators.membership(tuple(numbers)), builder.scalar(last.operands[0])
                )
                self._jump(self._edge(label), is_case)
            self._jump(self._edge(labels[0]))
        elif last.opcode == "invoke":
            self._jump(self._edge(labels[0]))
        elif last.opcode == "callbr":
            chosen = builder.values[last.name].pop()
            for number, label in enumerate(labels[1:], 1):
                self._jump(self._edge(label), *builder.apply(_EQUALS, chosen, Scalar.of(number)))
            self._jump(self._edge(labels[0]))
        elif last.opcode == "indirectbr":
            for label in sorted(set(labels)):
                addresses = builder.scalar(last.operands[0]), Scalar((block_address(label),), 32)
                self._jump(self._edge(label), *builder.apply(_EQUALS, *addresses))
            self._jump(nowhere := next(self._spare_numbers))
            self._begin(nowhere, builder.label)
        elif last.opcode != "unreachable":
            raise UnsupportedError(f"the instruction {last.opcode}")

    def _check_the_guard(self) -> None:
        """Before an exit."""
        if not self.guard_slot:
            return
        builder, failed, intact = self.builder, next(self._spare_numbers), next(self._spare_numbers)
        self._jump(failed, protector.is_overwritten(builder, self.guard_slot))
        self._jump(intact)
        self._begin(failed, builder.label)
        signature = ir.Prototype(ir.Parameter(VOID), (), False, "arm_aapcscc")
        self.calls.call(signature, [protector.FAILURE], is_last=False)
        self._begin(intact, builder.label)

    def _prepare_to_invoke(self, invoke: ir.Instruction) -> None:
        """A call may unwind if its block leads to a landing pad. So this one gets its own."""
        number = next(self._spare_numbers)
        self._jump(number)
        self._begin(number, self.builder.label)
        pad = self._edge_block(invoke.labels[1])
        pad.attributes = (LANDING_PAD,)
        self.block.successors.append(pad.number)

    def _returned(self, rest: Sequence[ir.Instruction]) -> tuple[bool, ir.Value | None]:
        """Whether the backend seems to leave by the call before these, and what they return."""
        if self.builder.label not in self.builder.choices.tail_calls or not rest:
            return False, None
        *between, last = rest
        returned = last.operands[0] if last.operands else None
        for each in reversed(between):
            is_same = each.opcode in ("bitcast", "ptrtoint", "inttoptr") and each.type.width == 32
            if (
                is_same
                and returned
                and returned.name == each.name
                and each.operands[0].type.width == 32
                and not each.type.is_float
                and not each.operands[0].type.is_float
            ):
                returned = each.operands[0]
            elif not makes_no_code(each):
                return False, None
        return last.opcode == "ret", returned

    def _compares_in_line(self, call: ir.Instruction) -> bool:
        """Whether it is a short `memcmp` of which only a test against zero sees the result."""
        builder, size = self.builder, call.operands[-2].number if len(call.operands) == 4 else None
        if (
            call.callee not in ("@memcmp", "@bcmp")
            or size not in (1, 2, 4, 8)
            or builder.is_for_a_run
        ):
            return False
        assert call.signature
        if (
            builder.label,
            call.callee,
        ) in builder.choices.kept_calls or "nobuiltin" in call.signature.attributes:
            return False
        users = (
            e for e in self.body.instructions() if any(one.name == call.name for one in e.operands)
        )
        return all(
            e.opcode == "icmp" and e.flags & {"eq", "ne"} and e.operands[1].number == 0
            for e in users
        )

    def _call(self, call: ir.Instruction, rest: Sequence[ir.Instruction]) -> bool:
        """Returns whether it ends the function."""
        assert call.signature
        builder, calls = self.builder, self.calls
        name, callee = intrinsic_name(call), call.operands[-1].content
        if not name and (builder.label, call.callee) not in builder.choices.kept_calls:
            name = library_operation(call)
        is_last, returned = self._returned(rest)
        if isinstance(callee, ir.Asm):
            builder.values[call.name] = translate_asm(builder, call, callee)
        elif name.removesuffix(".inline") in _COPIES:
            copy = Copy(builder, call, name.removesuffix(".inline"))
            if function := copy.library_function():
                is_last = is_last and not self.guard_slot
                return copy.as_call(calls, function, returned, is_last=is_last)
            copy.in_line()
        elif self._compares_in_line(call):
            builder.values[call.name] = compare_memory(builder, call)
        elif name == "stackguard":
            builder.values[call.name] = protector.load_guard(builder)
        elif name == "stackprotector":
            guard, slot = call.operands[:2]
            accesses.store_at(builder, slot, 0, builder.scalar(guard), 4, is_volatile=True)
        elif name in ("returnaddress", "frameaddress"):
            builder.values[call.name] = calls.address_of_frame(name, call.operands[0])
        elif name == "va_start":
            accesses.store_at(builder, call.operands[0], 0, calls.first_vararg, 4)
        elif name:
            builder.values[call.name] = translate_operation(builder, name, call)
        else:
            is_last = is_last and calls.may_be_last(call, call.signature, returned)
            if is_last:
                self._check_the_guard()
            if call.opcode == "invoke":
                self._prepare_to_invoke(call)
            expected = builder.choices.library_calls.get(builder.label, [])
            if OTHER_CALL in expected[:1]:
                del expected[0]
            builder.values[call.name] = calls.call(call.signature, call.operands, is_last=is_last)
            return is_last
        return False


def translate(
    reader: Reader,
    body: ir.Body,
    target: Target,
    choices: Choices,
    purpose: Purpose,
    *,
    is_thumb: bool,
) -> Translation:
    """Raises `UnsupportedError` for what has no meaning here."""
    attributes = body.signature.attributes
    if "strictfp" in attributes:
        raise UnsupportedError("a function that is strictfp")
    if attributes.get("use-soft-float") == "true":
        target = replace(target, features=target.features + ",+soft-float")
    floats.spread_fast_math(body, target.fast_math)
    builder = Builder(reader, target, deepcopy(choices), purpose, is_thumb=is_thumb)
    translator = _Translator(builder, body)
    translator.translate()
    poisons = {
        str(word.value): str(each.poison.value)
        for scalars in builder.values.values()
        for each in scalars
        for word in each.words
        if each.poison.kind == word.kind == "v"
    }
    function = Translation(
        body.name[1:],
        translator.blocks,
        target=target,
        ir=reader.definition,
        reader=reader,
        body=body,
        choices=choices,
        starts=translator.numbers,
        masks=builder.masks,
        poisons=poisons,
        phis=translator.phis,
        values=builder.values,
        stack_arguments=translator.calls.own.stack_size,
        types=builder.types,
        symbols=builder.symbols,
        lasting_arguments=translator.calls.lasting_arguments,
    )
    size = translator.calls.largest_call_frame
    function.frame = Frame(translator.objects, call_frame_size=size, awaits_prologue=True)
    return function
