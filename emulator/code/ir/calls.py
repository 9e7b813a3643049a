"""A function's entry, its calls and its returns, by the calling convention."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import cache

from backend.aapcs import Extension
from backend.ir import model as ir
from backend.ir.model import Parameter, Prototype, UnsupportedError
from backend.ir.types import POINTER, VOID
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, IMPLICIT, Operand, immediate, predicate, register
from emulator.code.ir import accesses
from emulator.code.ir.accesses import Outputs
from emulator.code.ir.builder import ARGUMENTS, Builder, Effect, Scalar, address_in, any_poison
from emulator.code.ir.convention import ByValue, Convention, Home, Passing, convention_of
from emulator.code.ir.operators import pure
from emulator.code.ir.promises import Promises
from emulator.code.stack import OUTGOING
from isa.conditions import AL
from isa.processor import Processor
from isa.registers import names_of, unit_of
from isa.terms.integer import Integer
from isa.terms.term import Term

SP = Scalar((register("sp"),), 32)
_COPY = pure("copy", 32, lambda word: word)
_RETURN_OFFSETS = {"SWI": 0, "UNDEF": 0}  # other kinds of interrupt return to 4 bytes earlier
_LARGEST_BY_VALUE = 4096


def in_register(unit: int) -> Scalar:
    return Scalar((register(names_of(1 << unit)[0]),), 32)


@cache
def _receiving(passing: Passing, mask: int) -> Effect:
    """`mask` is as for a load."""

    def act(cpu: Processor, _poisons: Sequence[Term], *given: Integer) -> Outputs:
        words = [each.word for each in given]
        if mask:
            rest = 0 if passing.extension is not Extension.UNSPECIFIED else -1 << passing.widths[0]
            is_positive = (
                passing.extension is not Extension.SIGN or not mask >> passing.widths[0] - 1
            )
            if is_positive:
                words = [cpu.assume_equal(words[0], words[0] & (mask | rest))]
        if passing.extension is not Extension.UNSPECIFIED:
            words[-1] = cpu.assume_equal(words[-1], passing.words_of(passing.scalars_of(words))[-1])
        return passing.scalars_of(words), cpu.terms.zero

    return Effect(f"receive {passing} {mask}", passing.widths, act)


@cache
def _providing(passing: Passing, undefined: tuple[bool, ...], *, is_noundef: bool) -> Effect:
    """Of the address of the arguments on the stack, and then the scalars."""

    def act(cpu: Processor, poisons: Sequence[Term], stack: Integer, *values: Integer) -> Outputs:
        def spread(truths: Sequence[Term]) -> list[Term]:
            pairs = zip(truths, values, strict=True)
            return passing.words_of([Integer([-t] * len(e.words), e.width) for t, e in pairs])

        terms = cpu.terms
        masks = spread([terms.constant(not each) for each in undefined])
        if passing.extension is Extension.ZERO and not undefined[0]:
            masks = [terms.constant(-1)] * len(masks)
        poison = any_poison(cpu, poisons)
        if is_noundef:
            cpu.assume(poison.negated())
        if poison is not terms.zero and not is_noundef:
            is_whole = passing.extension is not Extension.UNSPECIFIED
            open_bits = [-poison] * len(masks) if is_whole else spread(poisons[1:])
            masks = [mask & ~each for mask, each in zip(masks, open_bits, strict=True)]
        for home, word, mask in zip(passing.homes, passing.words_of(values), masks, strict=True):
            cpu.provide(stack.word + home.offset if home.unit is None else home.unit, word, mask)
        return [], terms.zero

    return Effect(f"provide {passing} {undefined} {is_noundef}", (), act)


@cache
def _providing_bytes(home: Home, size: int) -> Effect:
    """As a load of the whole word would give them."""

    def act(cpu: Processor, poisons: Sequence[Term], stack: Integer, value: Integer) -> Outputs:
        shift = 32 - 8 * size if cpu.is_big_endian else 0
        mask = ~-poisons[1] & 256**size - 1 << shift
        cpu.provide(
            stack.word + home.offset if home.unit is None else home.unit, value.word << shift, mask
        )
        return [], cpu.terms.zero

    return Effect(f"provide {size} bytes in {home}", (), act)


class Calls:
    """Of one function."""

    def __init__(self, builder: Builder, signature: Prototype) -> None:
        self.builder, self.signature, self.is_thumb = builder, signature, builder.is_thumb
        self.own = self._convention(signature)
        self.largest_call_frame = 0
        self.lasting_arguments: list[int] = []  # the offsets of words that no pointer can reach
        self.homes: dict[str, int] = {}  # of the arguments that lie whole on the stack
        self._return_address: list[Scalar] = []

    def _convention(self, signature: Prototype) -> Convention:
        builder = self.builder
        return convention_of(
            signature, builder.target, builder.reader.layout, is_thumb=self.is_thumb
        )

    def _received(
        self, parameter: Parameter, passings: list[Passing], *, trusts: bool
    ) -> list[Scalar]:
        """Non-secure code is not trusted to extend a value, or to keep it in a range."""
        builder, scalars = self.builder, []
        promises = Promises.of_parameter(parameter) if trusts else Promises()
        for passing in passings:
            words = []
            for unit, offset in passing.homes:
                if unit is None:
                    words += builder.perform(
                        accesses.loading(32, 0), [address_in(ARGUMENTS, offset)]
                    )
                else:
                    words.append(in_register(unit))
            if not trusts:
                passing = passing._replace(extension=Extension.UNSPECIFIED)
            scalars += builder.perform(_receiving(passing, promises.mask(parameter.type)), words)
        return promises.kept_by(builder, scalars)

    def _spill(self, units: Sequence[int], name: str = "") -> None:
        """`name` is that of the pointer to where the first goes, if the IR has one."""
        builder, pointer = self.builder, ir.Value(POINTER, name)
        for at, unit in enumerate(units):
            memory = (
                accesses.memory_operand(builder, "store", pointer, 4 * at, 4, 4) if name else ""
            )
            operands = [address_in(ARGUMENTS, 4 * (unit - 4)), in_register(unit)]
            builder.perform(accesses.storing(0), operands, memory)

    def enter(self, intrinsics: Container[str]) -> None:
        """Given those that the function calls."""
        builder, trusts = self.builder, "cmse_nonsecure_entry" not in self.signature.attributes
        for parameter, passings in zip(self.signature.parameters, self.own.parameters, strict=True):
            builder.source = ir.Instruction("argument", parameter.name, parameter.type)
            if isinstance(passings, ByValue):
                self._spill(
                    [unit for unit, _ in passings.homes if unit is not None], parameter.name
                )
                builder.values[parameter.name] = [address_in(ARGUMENTS, passings.offset)]
                continue
            builder.values[parameter.name] = self._received(parameter, passings, trusts=trusts)
            homes = [home for each in passings for home in each.homes]
            offsets = [offset for unit, offset in homes if unit is None]
            if len(offsets) == len(homes) and parameter.type.width == 32 * len(homes):
                self.homes[parameter.name] = min(offsets)
            if (
                parameter.name not in builder.choices.in_place.values()
                or parameter.name not in self.homes
            ):
                self.lasting_arguments += offsets
        if "va_start" in intrinsics:
            self._spill(range(self.own.next_core_register, 4))
        if "returnaddress" in intrinsics:
            self._return_address = builder.apply(_COPY, in_register(unit_of("lr")))

    def address_of_frame(self, intrinsic: str, depth: ir.Value) -> list[Scalar]:
        """Or where it returns to. The prologue, which is yet to come, sets the frame pointer."""
        builder, target = self.builder, self.builder.target
        if depth.number or (intrinsic == "frameaddress" and builder.is_for_a_run):
            raise UnsupportedError(f"this use of llvm.{intrinsic}")
        if intrinsic == "returnaddress":
            return self._return_address
        is_low = self.is_thumb and not re.search(r"windows|\+aapcs-frame-chain", str(target))
        return builder.apply(_COPY, in_register(7 if is_low or target.is_darwin else 11))

    @property
    def first_vararg(self) -> Scalar:
        unit = self.own.next_core_register
        return address_in(ARGUMENTS, 4 * (unit - 4) if unit < 4 else self.own.stack_size)

    def _provide(
        self, parameter: Parameter, passings: list[Passing], scalars: list[Scalar], stack: Scalar
    ) -> None:
        for passing in passings:
            own, scalars = scalars[: len(passing.widths)], scalars[len(passing.widths) :]
            undefined = tuple([each.is_undefined for each in own])
            effect = _providing(passing, undefined, is_noundef="noundef" in parameter.attributes)
            self.builder.perform(effect, [stack, *own])

    def _provide_bytes(
        self, parameter: Parameter, passing: ByValue, pointer: ir.Value, stack: Scalar
    ) -> Iterator[tuple[Effect, list[Scalar]]]:
        """It loads at once, and gives what is to be done when all arguments have been read."""
        builder, alignment = self.builder, int(parameter.attributes["align"])
        if passing.size > _LARGEST_BY_VALUE:
            raise UnsupportedError(f"byval of {passing.size} bytes")
        is_in_place = stack == address_in(ARGUMENTS) and not builder.is_for_a_run
        for offset, home in zip(range(0, passing.size, 4), passing.homes, strict=True):
            size = min(4, passing.size - offset)
            word = accesses.load_at(builder, pointer, offset, size, alignment)
            if is_in_place and self._can_be_pointed_to(home):
                yield accesses.storing(home.offset), [stack, word]
            else:
                yield _providing_bytes(home, size), [stack, word]

    def _can_be_pointed_to(self, home: Home) -> bool:
        """Whether it is a word of this function's own `byval`, and so is memory like any other."""
        owns = (each for each in self.own.parameters if isinstance(each, ByValue))
        return home.unit is None and any(home in each.homes for each in owns)

    def may_be_last(
        self, call: ir.Instruction, signature: Prototype, returned: ir.Value | None
    ) -> bool:
        """Whether the callee may return in this function's place, given that nothing follows."""
        own, other = self.own, self._convention(signature)
        barred = ("interrupt", "cmse_nonsecure_entry", "cmse_nonsecure_call")
        if any(
            each in self.signature.attributes or each in signature.attributes for each in barred
        ):
            return False
        if other.stack_size > own.stack_size or not call.flags & {"tail", "musttail"}:
            return False
        if returned is None or (
            isinstance(returned.content, ir.Special) and returned.content is not ir.Special.ZERO
        ):
            return True
        pairs = zip(signature.parameters, call.operands, strict=False)
        if any("returned" in e.attributes and value == returned for e, value in pairs):
            return returned.type.width == 32
        unextended = [each._replace(extension=Extension.UNSPECIFIED) for each in other.result]
        return (
            bool(call.name)
            and returned.name == call.name
            and own.result in (other.result, unextended)
        )

    def call(
        self, signature: Prototype, operands: Sequence[ir.Value], *, is_last: bool
    ) -> list[Scalar]:
        builder, convention = self.builder, self._convention(signature)
        if "bundles" in signature.attributes:
            raise UnsupportedError("an operand bundle")
        *arguments, callee = operands
        outgoing = SP if builder.is_for_a_run else address_in(OUTGOING.base.name)
        stack = address_in(ARGUMENTS) if is_last else outgoing
        if not is_last:
            self.largest_call_frame = max(self.largest_call_frame, convention.stack_size)
        target = builder.scalar(callee)
        if target.words[0].kind not in "sv" or target.poison.kind == "v":
            (target,) = builder.perform(DEFINED, [target])
        copies: list[tuple[Effect, list[Scalar]]] = []
        for parameter, passings, value in zip(
            signature.parameters, convention.parameters, arguments, strict=True
        ):
            if isinstance(passings, ByValue):
                copies += self._provide_bytes(parameter, passings, value, stack)
            else:
                self._provide(parameter, passings, builder.scalars(value), stack)
        for effect, inputs in copies:
            builder.perform(effect, inputs)
        is_non_secure = "cmse_nonsecure_call" in signature.attributes
        pairs = zip(signature.parameters, arguments, strict=True)
        kept = [
            value
            for each, value in pairs
            if "returned" in each.attributes and value.type == signature.result.type
        ]
        if is_non_secure and target.words[0].kind == "s":
            (target,) = builder.apply(_COPY, target)
        keeps_r0 = (
            bool(kept)
            and kept[0] is arguments[0]
            and kept[0].type.width == 32
            and not kept[0].type.is_float
        )
        if kept and not keeps_r0 and builder.is_for_a_run:
            raise UnsupportedError("a callee that returns an argument other than a word in r0")
        builder.add(
            self._transfer(
                target.words[0], is_last=is_last, is_non_secure=is_non_secure, keeps_r0=keeps_r0
            )
        )
        if is_last:
            return []
        if keeps_r0 and builder.is_for_a_run:
            builder.perform(_RETURNED, [builder.scalar(kept[0])])
            return [builder.scalar(kept[0])]
        if keeps_r0 and not is_non_secure:
            return builder.perform(_SAME, [in_register(0), builder.scalar(kept[0])])
        return self._received(signature.result, convention.result, trusts=not is_non_secure)

    def _transfer(
        self, target: Operand, *, is_last: bool, is_non_secure: bool, keeps_r0: bool
    ) -> Operation:
        is_direct = target.kind == "s"
        if is_last:
            return Operation("TCRETURNdi" if is_direct else "TCRETURNri", [target, immediate(0)])
        mask = "csr_ios" if self.builder.target.is_r9_scratch else "csr_aapcs"
        if keeps_r0 and not is_non_secure:
            mask += "_thisreturn"
        clobbers = [
            Operand("m", mask),
            register("lr", DEF | IMPLICIT),
            register("r0", DEF | IMPLICIT),
        ]
        if is_non_secure:
            return Operation("tBLXNS_CALL", [target, *clobbers])
        if self.is_thumb:
            return Operation("tBL" if is_direct else "tBLXr", [*predicate(AL), target, *clobbers])
        return Operation("BL" if is_direct else "BLX", [target, *clobbers])

    def leave(self, value: ir.Value | None) -> None:
        builder, attributes = self.builder, self.signature.attributes
        if value:
            self._provide(self.signature.result, self.own.result, builder.scalars(value), SP)
        if "cmse_nonsecure_entry" in attributes:
            builder.add(Operation("tBXNS_RET"))
        elif "interrupt" in attributes and not builder.is_m_profile:
            offset = immediate(_RETURN_OFFSETS.get(attributes["interrupt"], 4))
            builder.add(
                Operation(
                    "t2SUBS_PC_LR" if self.is_thumb else "SUBS_PC_LR", [offset, *predicate(AL)]
                )
            )
        else:
            builder.add(Operation("tBX_RET" if self.is_thumb else "BX_RET", predicate(AL)))


def library_signature(count: int, *, returns_first: bool = False) -> Prototype:
    """Of a function that takes so many words."""
    first = Parameter(POINTER, {"returned": ""} if returns_first else {})
    result = Parameter(POINTER if returns_first else VOID)
    return Prototype(result, (first, *[Parameter(POINTER)] * (count - 1)), False, "arm_aapcscc")


def _defined(cpu: Processor, poisons: Sequence[Term], value: Integer) -> Outputs:
    cpu.assume(poisons[0].negated())
    return [value.extended(32)], cpu.terms.zero


def _same(cpu: Processor, poisons: Sequence[Term], result: Integer, argument: Integer) -> Outputs:
    return [Integer([cpu.assume_equal(result.word, argument.word)], 32)], poisons[1]


def _returned(cpu: Processor, _poisons: Sequence[Term], argument: Integer) -> Outputs:
    cpu.set_register("r0", argument.word)
    return [], cpu.terms.zero


_RETURNED = Effect("the callee returns its argument", (), _returned)
DEFINED = Effect("defined", (32,), _defined)  # its operand, which must not be poison
_SAME = Effect("returned", (32,), _same)
