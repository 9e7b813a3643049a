"""Small random functions of IR: expressions, with some branches, memory and calls around them."""

import re
from random import Random

from backend.ir.types import POINTER, VOID, Type, integer, struct_of
from ifcvt.fuzz.ir.constants import DOUBLE, FLOAT, random_number, spelled
from ifcvt.fuzz.ir.draft import Draft, Typed
from ifcvt.fuzz.ir.setups import HARD_FLOAT, Setup
from ifcvt.fuzz.ir.values import TRUTH, WORD, Values, truths_like

_ATTRIBUTES = re.compile(" (byval|sret|zeroext|signext).*")
_UPDATES = "xchg add sub and nand or xor max min umax umin uinc_wrap udec_wrap usub_cond usub_sat"


class _Generator:
    def __init__(self, setup: Setup, random: Random, name: str) -> None:
        self._draft, self._random, self._name = Draft(setup, random), random, name
        self._values = Values(self._draft)

    def _value(self, type_: Type) -> Typed:
        return self._values.of(type_, self._random.choice((1, 1, 2, 2, 3)))

    def _operand(self, type_: Type) -> Typed:
        return self._values.operand(type_, self._random.randrange(2))

    def _stores(self) -> None:
        """Several in a row may be merged."""
        draft, type_ = self._draft, self._values.any_type()
        if draft.chance(0.6):
            draft.store(self._value(type_))
            return
        base, alignment = draft.address(type_.size)
        for at in self._random.sample(range(4), self._random.randint(2, 4)):
            address = draft.offset(base, at * type_.size)
            draft.do(f"store {self._operand(type_)}, {address}, align {alignment}")

    def _masked_store(self) -> None:
        type_ = self._values.any_type()
        if type_.kind == "vector" and type_.element.width in (8, 16, 32, 64):
            value, mask = self._value(type_), self._operand(truths_like(type_))
            name, addresses = self._values.masked("store", "scatter", type_)
            self._draft.do(f"call void @llvm.{name}({value}, {addresses}, {mask})")

    def _interleaved_store(self) -> None:
        draft, type_ = self._draft, self._values.any_type()
        if type_.kind == "vector" and not type_.element.width % 8:
            factor, count = self._random.choice((2, 2, 4)), 2 * type_.length
            order = [at % factor * count // factor + at // factor for at in range(count)]
            pair = self._operand(type_), self._operand(type_)
            draft.store(self._values.shuffled(*pair, order))

    def _copy(self) -> None:
        draft, name = self._draft, self._draft.pick("memcpy memmove memset")
        (target, first), (source, second) = draft.address(8), draft.address(8)
        what = (
            self._operand(integer(8)) if name == "memset" else f"ptr align {second} {source.text}"
        )
        size = self._random.randrange(self._random.choice((9, 33, 80)))
        draft.do(
            f"call void @llvm.{name}(ptr align {first} {target.text}, {what}, i32 {size}, i1 0)"
        )

    def _through_a_local(self) -> None:
        """What is stored as one type is loaded as another."""
        draft, whole, part = self._draft, self._values.any_type(), self._values.any_type()
        if part.size <= whole.size and not part.element.width % 8 and not whole.element.width % 8:
            local = draft.local(whole.size + self._random.choice((0, 0, 300, 5000)), 8)
            draft.do(f"store {self._value(whole)}, {local}, align 8")
            address = draft.offset(local, self._random.randint(0, whole.size - part.size))
            draft.store(draft.add(part, f"load {spelled(part)}, {address}, align 1"))

    def _atomic(self) -> None:
        draft, type_ = self._draft, integer(self._random.choice((8, 16, 32, 64)))
        if not draft.setup.has("exclusives"):
            return
        address, value = draft.argument(POINTER), self._operand(type_)
        order = draft.pick("monotonic acquire seq_cst")
        if draft.chance(0.5):
            old = draft.add(type_, f"atomicrmw {draft.pick(_UPDATES)} {address}, {value} {order}")
        else:
            text = f"cmpxchg {address}, {value}, {self._operand(type_)} {order} monotonic"
            pair, index = draft.add(struct_of([type_, TRUTH]), text), self._random.randrange(2)
            old = draft.add(pair.type.member(index)[1], f"extractvalue {pair}, {index}")
        draft.store(self._values.resize(old, self._values.integer_type()))

    def _choice(self, type_: Type) -> Typed:
        """By a branch or a switch."""
        draft, join = self._draft, self._draft.name("join")
        blocks = [draft.name("arm") for _ in range(self._random.choice((2, 2, 2, 3, 6)))]
        if len(blocks) == 2:
            draft.do(f"br {self._value(TRUTH)}, label %{blocks[0]}, label %{blocks[1]}")
        else:
            key = self._values.of(self._values.integer_type(), 1)
            first, count = self._random.choice((0, random_number(self._random, 32))), len(blocks)
            numbers = self._random.sample(range(first, first + 3 * count), 2 * count)
            cases = {each % 2**key.type.width: self._random.choice(blocks) for each in numbers}
            listed = " ".join(f"{spelled(key.type)} {at}, label %{e}" for at, e in cases.items())
            draft.do(f"switch {key}, label %{blocks[0]} [ {listed} ]")
        arrivals = []
        for block in blocks:
            with draft.branch(block):
                if draft.chance(0.2):
                    draft.store(self._operand(self._values.any_type()))
                arrivals.append(f"[ {self._operand(type_).text}, %{block} ]")
                draft.do(f"br label %{join}")
        draft.begin(join)
        return draft.add(type_, f"phi {spelled(type_)} {', '.join(arrivals)}")

    def _loop(self, type_: Type) -> Typed:
        """A few rounds over an array."""
        draft, values = self._draft, self._values
        rounds = values.apply("and", draft.argument(WORD), Typed(WORD, "7"))
        (base, alignment), first = draft.address(type_.size), self._operand(type_)
        before, body, after = draft.block, draft.name("loop"), draft.name("after")
        draft.do(f"br label %{body}")
        draft.begin(body)
        index = draft.add(WORD, f"phi i32 [ 0, %{before} ], [ %{body}.next, %{body} ]")
        text = f"phi {spelled(type_)} [ {first.text}, %{before} ], [ %{body}.last, %{body} ]"
        carried = draft.add(type_, text)
        address = draft.add(POINTER, f"getelementptr {spelled(type_)}, {base}, {index}")
        if not type_.element.width % 8:
            draft.add(type_, f"load {spelled(type_)}, {address}, align {alignment}")
        value = self._value(type_)
        if draft.chance(0.5):
            draft.do(f"store {value}, {address}, align {alignment}")
        opcode = draft.pick("fadd fsub" if type_.element.is_float else "add sub xor")
        draft.do(f"%{body}.last = {opcode} {carried}, {value.text}")
        draft.do(f"%{body}.next = add {index}, 1")
        more = values.apply(draft.pick("ne ult slt"), index, rounds)
        draft.do(f"br {more}, label %{body}, label %{after}")
        draft.begin(after)
        return Typed(type_, f"%{body}.last")

    def _passable_type(self) -> Type:
        while not self._draft.can_pass(type_ := self._values.any_type()):
            pass
        return type_

    def _convention(self) -> str:
        names = ["", "", "", "arm_aapcscc "]
        if self._draft.setup.has("single"):
            names.append("arm_aapcs_vfpcc ")
        return self._random.choice(names)

    def _argument(self) -> tuple[str, str]:
        """Its type with its attributes, and its value. Many are the function's own."""
        draft = self._draft
        if draft.chance(0.15):
            size = self._random.randint(1, self._random.choice((8, 24, 90)))
            attributes = f"byval([{size} x i8]) align {draft.pick('1 2 4 4 8')} "
            pointer = draft.argument(POINTER, attributes if draft.chance(0.6) else "")
            return f"ptr {attributes}", pointer.text
        if draft.chance(0.1):
            member = self._random.choice((WORD, integer(64), FLOAT, DOUBLE, self._passable_type()))
            count = self._random.randint(1, 4)
            array = Type("array", count * member.size, member.alignment, ((0, member),), count)
            return f"{spelled(array)} ", draft.argument(array).text
        type_ = self._passable_type()
        value = self._operand(type_) if draft.chance(0.3) else self._values.of(type_, 0)
        return f"{spelled(type_)} {draft.extension(type_)}", value.text

    def _call(self, result: Type, kind: str = "call", extension: str = "") -> Typed:
        draft, convention = self._draft, self._convention()
        arguments = [self._argument() for _ in range(self._random.choice((1, 2, 3, 5, 7, 12)))]
        self._random.shuffle(arguments)
        if result == VOID and draft.chance(0.2):
            arguments.insert(0, ("ptr sret([5 x i32]) ", draft.argument(POINTER).text))
        callee, prototype, attributes = f"@{draft.pick('one other')}", "", ""
        if draft.chance(0.2) and not convention:
            prototype = f"({_ATTRIBUTES.sub('', arguments[0][0]).strip()}, ...) "
        if draft.chance(0.25):
            callee = draft.argument(POINTER).text
            if draft.setup.has("cmse") and len(arguments) < 3 and not prototype:
                attributes = ' "cmse_nonsecure_call"'
        head = f"{kind} {convention}{extension}{spelled(result)} {prototype}"
        text = f"{head}{callee}({', '.join(map(''.join, arguments))}){attributes}"
        if result != VOID:
            return draft.add(result, text)
        draft.do(text)
        return Typed(VOID, "")

    def _statement(self) -> None:
        kinds = [self._stores] * 4 + [self._masked_store, self._interleaved_store]
        kinds += [self._through_a_local, self._copy, self._atomic, self._plain_call]
        self._random.choice(kinds)()

    def _plain_call(self) -> None:
        type_ = self._passable_type()
        self._draft.store(self._call(type_, extension=self._draft.extension(type_)))

    def _forward(self, result: Type, convention: str, extension: str) -> Typed:
        """A `musttail` call, whose prototype must be the function's own."""
        draft = self._draft
        for _ in range(self._random.randint(2, 9)):
            self._argument()
        own = [each.rpartition(" ") for each in draft.parameters]
        passed = [
            f"{kind} {self._random.choice([e for other, _, e in own if other == kind])}"
            for kind, _, _ in own
        ]
        head = f"musttail call {convention}{extension}{spelled(result)}"
        return draft.add(result, f"{head} @one({', '.join(passed)})")

    def function(self) -> str:
        draft, type_ = self._draft, self._values.any_type()
        convention, extension, attributes = self._convention(), draft.extension(type_), "nounwind"
        for _ in range(self._random.choice((0, 0, 0, 0, 1, 3, 6, 17))):  # to use up the registers
            draft.argument(FLOAT if draft.setup.has(HARD_FLOAT) and draft.chance(0.7) else WORD)
        for _ in range(self._random.choice((0, 0, 0, 1, 1, 2))):
            self._statement()
        if draft.can_pass(type_) and draft.chance(0.1):
            result = self._call(type_, "tail call", extension)
        elif draft.can_pass(type_) and draft.setup.has("thumb2") and draft.chance(0.03):
            result = self._forward(type_, convention, extension)
        else:
            result = self._random.choice([self._value] * 6 + [self._choice, self._loop])(type_)
            if draft.setup.has("cmse") and len(draft.parameters) < 3 and draft.chance(0.15):
                attributes += ' "cmse_nonsecure_entry"'
        if not draft.can_pass(type_):
            draft.store(result)
            result, extension = Typed(VOID, ""), ""
        draft.do(f"ret {result}".strip())
        return draft.text(
            f"{convention}{extension}{spelled(result.type)} @{self._name}", attributes
        )


def generate(setup: Setup, random: Random, name: str) -> str:
    """It may name `GLOBALS`, and needs LLVM 22."""
    return _Generator(setup, random, name).function()
