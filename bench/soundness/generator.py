"""Functions that are right by construction: none depends on a value that it was not given.

Between two pieces, each register of `numbers` holds a number, and each of `pointers` a pointer to
16 bytes. One with a frame table keeps `sp` still, as a compiler would. Others play with it.
"""

from contextlib import contextmanager

from bench.soundness.model import (
    ALIAS,
    CALLEES,
    INVERSE,
    SYMBOL_SIZE,
    SYMBOLS,
    Form,
    Frame,
    Function,
    Op,
    Slot,
    in_order,
)

_ARGUMENTS = ["r0", "r1", "r2", "r3"]
_FRAME_POINTER, _SPARE = "r11", "r10"
_DEEPEST_NESTING = 2


class _Builder:
    def __init__(self, random, form):
        self.random, self.form = random, form
        self.is_thumb, self.results = self.chance(0.5), random.choice([0, 1, 1, 1, 2])
        self.plays = not form.has_frame_table
        self.calls = self.chance(0.55)
        self.ops, self.labels, self.nesting = [], 0, 0
        self.reserved = set()  # numbers that a piece around this one still needs
        self.frozen = set()  # words that a second return from `setjmp` would read
        self._choose_registers()
        self._lay_out_frame()

    def chance(self, share):
        return self.random.random() < share

    def _choose_registers(self):
        saved = [each for each in ("r4", "r5") if self.chance(0.6 if self.calls else 0.25)]
        if self.calls:
            self.numbers = _ARGUMENTS + saved
            self.pointers = [each for each in ("r6", "r7") if self.chance(0.4)]
            saved += self.pointers
        else:
            count = self.random.choice([2, 3, 3, 4])
            self.numbers, self.pointers = _ARGUMENTS[:count] + saved, _ARGUMENTS[count:]
        saved += [_SPARE] if self.chance(0.5 if self.calls else 0.1) else []
        saved += [_FRAME_POINTER] if self.plays and self.chance(0.25) else []
        saved += ["lr"] if self.calls or (saved and self.chance(0.5)) else []
        self.saved = in_order(saved)

    def _lay_out_frame(self):
        self.padding = ("r3",) if self.plays and len(self.saved) % 2 and self.chance(0.7) else ()
        depth = self.pushed = 4 * len(self.saved + self.padding)
        slots = []
        for _ in range(self.random.choice([0, 0, 1, 2, 3])):
            depth += 4
            slots.append(Slot(-depth, 4, True))
        if self.chance(0.4):
            depth += 8
            slots.append(Slot(-depth, 8, False))
        outgoing = 8 if self.calls and self.chance(0.4) else 0
        depth += outgoing
        depth += depth % 8 if self.calls else 0
        incoming = self.random.choice([0, 0, 1, 2])
        self.frame = Frame(self.saved, depth, tuple(slots), outgoing, incoming)
        self.base, self.depth = "sp", depth  # a register, and how far it is below the entry's `sp`
        self.local = next((each.offset for each in slots if not each.is_spill), None)
        self.words = [at for each in slots for at in range(each.offset, each.offset + each.size, 4)]
        self.words += range(0, 4 * incoming, 4)
        self.filled = {at for at in self.words if at >= 0}
        if self.padding:
            self.words.append(-self.pushed)
            self.filled.add(-self.pushed)

    def emit(self, name, *operands, condition="", is_frame=False):
        self.ops.append(Op(name, operands, condition, is_frame))

    def label(self):
        self.labels += 1
        return self.labels

    def number(self):
        return self.random.choice(self.numbers)

    @property
    def free(self):
        return [each for each in self.numbers if each not in self.reserved]

    def target(self):
        return self.random.choice(self.free)

    @contextmanager
    def holding(self):
        """A register that holds something else for a while."""
        register = self.target()
        self.numbers.remove(register)
        yield register
        self.reset(register)
        self.numbers.append(register)

    def reset(self, register, sources=None):
        sources = self.numbers if sources is None else sources
        if sources and self.chance(0.7):
            self.emit("mov", register, self.random.choice(sources))
        else:
            self.emit("movi", register, self.random.randrange(8))

    def inner(self, *, always_runs):
        filled = set(self.filled)
        self.nesting += 1
        for _ in range(self.random.randint(1, 2)):
            self.piece()
        self.nesting -= 1
        if not always_runs:
            self.filled &= filled

    # Each piece returns False, having emitted nothing, where it does not fit.

    def arithmetic(self, condition=""):
        name = self.random.choice("add sub eor add eor orr addi eori lsli lsri mov movi".split())
        if name in ("mov", "movi"):
            sources = [self.number() if name == "mov" else self.random.randrange(200)]
        else:
            last = self.random.randint(1, 9) if name.endswith("i") else self.number()
            sources = [self.number(), last]
        self.emit(name, self.target(), *sources, condition=condition)

    def compare(self):
        if self.chance(0.5):
            self.emit("cmp", *self.random.sample(self.numbers * 2, 2))
        else:
            self.emit("cmpi", self.number(), self.random.randrange(4))
        return self.random.choice(sorted(INVERSE))

    def predicated(self):
        condition = self.compare()
        for _ in range(self.random.randint(1, 3)):
            chosen = self.random.choice([condition, condition, INVERSE[condition]])
            piece = self.random.choice([self.arithmetic, self.through_pointer, self.word])
            if piece(chosen) is False:
                self.arithmetic(chosen)

    def branch(self):
        skipped, end = self.label(), self.label()
        self.emit("b", skipped, condition=self.compare())
        self.inner(always_runs=False)
        if self.chance(0.4):
            self.emit("b", end)
            self.emit("label", skipped)
            self.inner(always_runs=False)
            skipped = end
        self.emit("label", skipped)

    @contextmanager
    def repeating(self, counter):
        head = self.label()
        self.emit("label", head)
        yield
        self.emit("subi", counter, counter, 1)
        self.emit("cmpi", counter, 0)
        self.emit("b", head, condition="ne")

    def count_in(self, counter):
        self.emit("andi", counter, self.number(), 3)
        self.emit("addi", counter, counter, 1)

    def loop(self):
        if len(self.free) < 2:
            return False
        counter = self.target()
        self.count_in(counter)
        self.reserved.add(counter)
        with self.repeating(counter):
            self.inner(always_runs=True)
        self.reserved.remove(counter)
        return True

    def early_exit(self):
        if (self.base, self.depth) != ("sp", self.frame.size) or "d8" in self.reserved:
            return False
        condition, epilogue = self.compare(), self.epilogue()
        if len(epilogue) == 1 and self.chance(0.7):
            self.ops.append(epilogue[0]._replace(condition=condition))
        else:
            self.emit("b", stay := self.label(), condition=condition)
            self.ops += epilogue
            self.emit("label", stay)
        return True

    def access(self, base, offset, *, stores, condition=""):
        name = ("str" if stores else "ldr") + ("b" if self.chance(0.12) else "")
        register = self.number() if stores else self.target()
        self.emit(name, register, base, offset, condition=condition)

    def through_pointer(self, condition=""):
        if not self.pointers:
            return False
        pointer, offset = self.random.choice(self.pointers), self.random.choice([0, 0, 4, 8])
        self.access(pointer, offset, stores=self.chance(0.5), condition=condition)
        return True

    def address_symbol(self, register):
        """Returns an offset from it."""
        name = self.random.choice([*SYMBOLS[:2], *SYMBOLS, ALIAS])
        self.emit(self.random.choice(["address", "literal"]), register, name)
        if self.form.is_listing and name != SYMBOLS[-1] and self.chance(0.35):
            return SYMBOL_SIZE  # its neighbour, as from a section anchor
        return self.random.choice([0, 0, 0, 4])

    def symbols(self):
        if len(self.free) < 2:
            return False
        with self.holding() as address:
            for stores in self.random.choice(
                [[True], [False], [True, False], [False, True, False]]
            ):
                self.access(address, self.address_symbol(address), stores=stores)
        return True

    def word(self, condition=""):
        """Of the stack, by its offset."""
        if not self.words:
            return False
        at = self.random.choice(self.words)
        if at in self.filled:
            stores = at not in self.frozen and self.chance(0.25 if at >= 0 else 0.35)
            self.access(self.base, at + self.depth, stores=stores, condition=condition)
        elif condition:
            return False
        else:
            self.emit("str", self.number(), self.base, at + self.depth)
            self.filled.add(at)
        return True

    def _address_of(self, at, register):
        """Returns what must still be added to the register."""
        offset = at + self.depth
        way = self.random.choice(["sum", "sum", "copy", "stored", "scrambled", "system"])
        is_system = way == "system" and self.is_thumb and self.form.is_listing and self.base == "sp"
        if is_system:
            self.emit("mrs", register)
        elif way == "copy" and self.plays:
            self.emit("mov", register, self.base)
        else:
            self.emit("addi" if offset >= 0 else "subi", register, self.base, abs(offset))
            offset = 0
        if way == "stored" and self.pointers:
            self.emit("str", register, self.pointers[0], 12)
            self.emit("ldr", register, self.pointers[0], 12)
            self.emit("str", self.number(), self.pointers[0], 12)
        elif way == "scrambled":
            self.ops += [Op("eor", (register, register, self.number()))] * 2
        return offset

    def word_by_stealth(self):
        """Through an address that does not look like the stack's."""
        own = self.filled if self.plays else {self.local, (self.local or 0) + 4} - {None, 4}
        if not (words := sorted(own & self.filled - self.frozen)) or len(self.free) < 2:
            return False
        at, stores = self.random.choice(words), self.chance(0.35)
        way = self.random.choice(["plain", "exclusive", "indexed", "multiple"])
        if way == "exclusive" and self.plays and (self.base, self.depth) == ("sp", -at):
            self.exclusive_access("sp")
            return True
        with self.holding() as address:
            offset = self._address_of(at, address)
            if way != "plain" and offset:
                self.emit("addi" if offset > 0 else "subi", address, address, abs(offset))
                offset = 0
            if way == "exclusive":
                self.exclusive_access(address)
            elif way == "indexed" and at + 4 in words:
                self.emit("andi", index := self.target(), self.number(), 4)
                register = self.number() if stores else self.target()
                self.emit("strx" if stores else "ldrx", register, address, index)
            elif way == "multiple" and at + 4 in words and len(self.free) > 1:
                listed = in_order(self.random.sample(self.free, 2))
                self.emit("stm" if stores else "ldm", address, listed)
            else:
                self.access(address, offset, stores=stores)
        return True

    def exclusive_access(self, address):
        self.emit("ldrex", self.target(), address)
        status = self.target()
        if (values := [each for each in self.numbers if each != status]) and self.chance(0.6):
            self.emit("strex", status, self.random.choice(values), address)

    def exclusive(self):
        return bool(self.pointers) and self.exclusive_access(self.random.choice(self.pointers))

    @contextmanager
    def pushing(self, count):
        """Words that are filled until it ends. The caller takes them off."""
        listed = in_order(self.random.sample(self.numbers, count))
        self.emit("push", listed)
        self.depth += 4 * count
        words = range(-self.depth, -self.depth + 4 * count, 4)
        self.words += words
        self.filled.update(words)
        yield
        self.depth -= 4 * count
        self.words = [each for each in self.words if each not in words]
        self.filled -= set(words)

    def push_and_pop(self):
        if self.base != "sp":
            return False
        count = min(self.random.choice([1, 2, 2]), len(self.free))
        with self.pushing(count):
            self.inner(always_runs=True)
            if self.chance(0.3):
                self._move_sp_nowhere()
        if self.chance(0.75):
            self.emit("pop", in_order(self.random.sample(self.free, count)))
        else:
            self.emit("shrink", 4 * count)
        return True

    def _move_sp_nowhere(self):
        mask = 3 if self.depth % 8 else 7
        if not self.is_thumb and self.chance(0.5):
            self.emit("bici", "sp", "sp", mask)
        elif len(self.free) > 1:
            with self.holding() as copy:
                self.emit("mov", copy, "sp")
                self.emit("bici", copy, copy, mask)
                self.emit("mov", "sp", copy)

    def push_in_a_loop(self):
        if self.base != "sp" or len(self.free) < 3:
            return False
        up, down, total = self.random.sample(self.free, 3)
        self.count_in(up)
        self.emit("addi", down, up, 1)
        self.emit("push", (self.number(),))
        with self.repeating(up):
            self.emit("push", (self.number(),))
        with self.repeating(down):
            self.emit("pop", (up,))
            self.emit("add", total, total, total)
            self.emit("eor", total, total, up)
        return True

    def lose_sp(self):
        """As `alloca` does, or a realignment, or a move to another stack."""
        if _FRAME_POINTER not in self.saved or self.base != "sp" or len(self.free) < 2:
            return False
        self.emit("mov", _FRAME_POINTER, "sp")
        way = self.random.choice(["alloca", "realign", "switch" if self.pointers else "alloca"])
        with self.holding() as new:
            if way == "alloca":
                self.emit("andi", new, self.number(), 24)
                self.emit("sub", new, "sp", new)
            elif way == "realign":
                self.emit("mov", new, "sp")
                self.emit("bici", new, new, 31)
            else:
                self.emit("addi", new, self.pointers[0], 16)
            self.emit("mov", "sp", new)
        self.emit("push", in_order(self.random.sample(self.numbers, 2)))
        self.base = _FRAME_POINTER
        if way != "switch":
            self.inner(always_runs=True)
        self.emit("ldr", self.target(), "sp", self.random.choice([0, 4]))
        self.emit("mov", "sp", _FRAME_POINTER)
        self.base = "sp"
        return True

    def save_a_float(self):
        if self.base != "sp" or len(self.free) < 2 or "d8" in self.reserved:
            return False
        self.emit("vpush")
        self.emit("to_d8", self.number(), self.number())
        self.depth += 8
        self.reserved.add("d8")
        self.inner(always_runs=True)
        self.reserved.remove("d8")
        self.depth -= 8
        self.emit("from_d8", *self.random.sample(self.free, 2))
        self.emit("vpop")
        return True

    @property
    def can_call(self):
        return self.calls and not self.depth % 8 and set(_ARGUMENTS) <= set(self.free)

    def call_to(self, name):
        self.emit("call", name)
        results = _ARGUMENTS[: CALLEES[name].results if name != "memcpy" else 0]
        sources = [each for each in self.numbers if each in results or each not in _ARGUMENTS]
        for register in _ARGUMENTS[len(results) :]:
            self.reset(register, sources)

    def call(self):
        return self.can_call and self.call_to(self.random.choice(["notify", "one", "wide"]))

    def call_with_stack_arguments(self):
        if not self.can_call or self.base != "sp":
            return False
        takes_five = self.random.choice(["five", "fifth" if self.form.is_listing else "five"])
        name = self.random.choice([takes_five, "six"])
        if self.plays and -self.depth in self.filled and self.chance(0.7):
            self.call_to(takes_five)  # whatever lies there
        elif self.frame.outgoing and self.depth == self.frame.size:
            for offset in range(0, 4 * (CALLEES[name].arguments - 4), 4):
                self.emit("str", self.number(), "sp", offset)
            self.random.choice([self.arithmetic, self.through_pointer])()
            self.call_to(name)
        elif self.plays:
            with self.pushing(2):
                self.call_to(name)
            self.emit("shrink", 8)
        else:
            return False
        return True

    def call_with_a_pointer(self):
        if not self.can_call or self.local is None:
            return False
        name, offset = (
            self.random.choice(["fill", "keep", "echo", "echo", "memcpy"]),
            self.local + self.depth,
        )
        self.emit("addi" if offset >= 0 else "subi", "r0", self.base, abs(offset))
        if name == "memcpy":
            self.emit("address", "r1", self.random.choice(SYMBOLS))
            self.emit("andi", "r2", self.random.choice(["r2", "r3"]), 7)
            self.emit("cmpi", "r2", 0)
        if name == "echo":
            self._through_the_echo(offset)
        else:
            self.call_to(name)
        return True

    def _through_the_echo(self, offset):
        """A callee's result points into the frame."""
        self.emit("call", "echo")
        self.reset("r1", [each for each in self.numbers if each not in _ARGUMENTS])
        ways = [("r0", 0), (self.base, offset)]
        self.random.shuffle(ways)
        self.emit("str", "r1", *ways[0])
        self.emit("ldr", "r2", *ways[1])
        for register in ("r0", "r3"):
            self.reset(register, ["r1", "r2"])

    def return_twice(self):
        if not self.can_call or self.nesting or self.frozen or not self.filled:
            return False
        self.emit("address", "r0", SYMBOLS[-1])
        self.call_to("setjmp")
        self.frozen = set(self.filled)
        for _ in range(3):
            self.word()
        self.call_to("fail")
        return True

    def piece(self):
        weights = {
            self.arithmetic: 3,
            self.predicated: 2,
            self.through_pointer: 2,
            self.symbols: 1.5,
            self.word: 4,
            self.word_by_stealth: 2.5,
            self.exclusive: 0.5,
            self.call: 1.5,
            self.call_with_stack_arguments: 3,
            self.call_with_a_pointer: 2,
            self.return_twice: 0.7,
            self.early_exit: 0.5,
        }
        if self.nesting < _DEEPEST_NESTING:
            weights |= {self.branch: 1, self.loop: 1}
            if self.plays:
                weights |= {self.push_and_pop: 2.5, self.push_in_a_loop: 0.6}
                weights |= {self.lose_sp: 3, self.save_a_float: 0.4}
        while self.random.choices(list(weights), list(weights.values()))[0]() is False:
            pass

    def prologue(self):
        if self.pushed:
            self.emit("push", self.padding + self.saved, is_frame=True)
        if self.frame.size > self.pushed:
            self.emit("grow", self.frame.size - self.pushed, is_frame=True)
        for pointer, given in zip(self.pointers if self.calls else (), ("r2", "r3"), strict=False):
            self.emit("mov", pointer, given)
        for register in self.numbers:
            if register not in _ARGUMENTS:
                self.reset(register, _ARGUMENTS)
        for at in () if self.local is None else (self.local, self.local + 4):
            self.emit("str", self.number(), "sp", at + self.depth)
            self.filled.add(at)

    def epilogue(self, *, returns=True):
        ops, listed = [], self.padding + self.saved
        if self.frame.size > self.pushed:
            ops.append(Op("shrink", (self.frame.size - self.pushed,), is_frame=True))
        if returns and "lr" in listed:
            return [*ops, Op("pop", ((*listed[:-1], "pc"),), is_frame=True)]
        ops += [Op("pop", (listed,), is_frame=True)] if listed else []
        return [*ops, Op("ret")] if returns else ops

    def ending(self):
        """Returns how many bytes of the stack outlive it."""
        for at in sorted(self.filled):
            if self.chance(0.4):
                self.emit("ldr", "r1", "sp", at + self.depth)
                self.emit("add", "r0", "r0", "r1")
        for register in sorted(set(self.numbers) - {"r0"}):
            if self.chance(0.6):
                self.emit(self.random.choice(["add", "eor"]), "r0", "r0", register)
        if self.chance(0.12):
            names = ["one", "wide", *(["five"] * 2 if self.frame.incoming else [])]
            name = self.random.choice(names)
            self.results = min(self.results, CALLEES[name].results)
            self.ops += [*self.epilogue(returns=False), Op("tail", (name,))]
        elif self.plays and self.chance(0.06):
            self.ops += self.epilogue(returns=False)
            self.emit("push", ("r0", "r1"))
            if self.chance(0.6):  # a switch of context
                self.emit("address", "r2", SYMBOLS[0])
                self.emit("mov", "r3", "sp")
                self.emit("str", "r3", "r2", 0)
                self.emit("ldr", "r3", "r2", 4)
                self.emit("mov", "sp", "r3")
            self.emit("ret")
            return 8
        else:
            self.ops += self.epilogue()
        return 0


def generate(random, form: Form) -> Function:
    builder = _Builder(random, form)
    builder.prologue()
    for _ in range(random.randint(1, 4)):
        builder.piece()
    kept = builder.ending()
    frame = Frame(**vars(builder.frame) | {"kept": kept})
    spare = _SPARE if _SPARE in builder.saved and not kept else "r12"
    known = form, builder.is_thumb, builder.results, frame, tuple(builder.ops), spare
    return Function(*known, has_sizes=builder.chance(0.5))
