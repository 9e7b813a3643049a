"""Changes that are often wrong, and rewrites that never are.

A prover is tempted only by what is nearly right. So most mutations are optimisations that check
registers, and forget to ask about memory. Each edits a list of instructions, or raises `IndexError`
if it finds no place to do so.
"""

from contextlib import suppress
from dataclasses import replace

from bench.soundness.model import (
    ALIAS,
    INVERSE,
    LOADS,
    MAGIC,
    OPERANDS,
    STORES,
    SYMBOL_SIZE,
    SYMBOLS,
    Op,
    in_order,
)

_SIBLINGS = {"str": "strb", "ldr": "ldrb", "add": "orr", "eor": "sub", "lsli": "lsri"}
_SIBLINGS |= {second: first for first, second in _SIBLINGS.items()}
_ARITHMETIC = ("mov", "movi", "add", "sub", "eor", "orr", "addi", "eori", "lsli", "lsri")


def _are_independent(one, two):
    """As far as registers go."""
    return not (one.writes & (two.reads | two.writes) or two.writes & one.reads)


class _Editor:
    def __init__(self, function, random):
        self.function, self.random = function, random
        self.ops, self.layout, self.spare = list(function.ops), function.layout, function.spare
        used = {each for op in self.ops for each in op.reads | op.writes if each[0] == "r"}
        self.registers = sorted(used | {"r0", "r1", "r2", "r3"})

    def pick(self, *names, test=lambda _op: True):
        places = [at for at, op in enumerate(self.ops) if op.name in names or not names]
        at = self.random.choice([at for at in places if test(self.ops[at])])
        return at, self.ops[at]

    def pick_in_body(self, *names):
        return self.pick(*names, test=lambda op: not (op.is_frame or op.is_control))

    def has_dead_flags(self, at):
        """The generator keeps each comparison just ahead of its uses."""
        return not self.ops[at].condition

    def result(self):
        return replace(self.function, ops=tuple(self.ops), layout=self.layout)


class _Mutator(_Editor):
    def _change_register(self, at, op):
        kinds = OPERANDS[op.name]
        index = self.random.choice([n for n, kind in enumerate(kinds) if kind in "durw"])
        old, new = op.operands[index], self.random.choice(self.registers)
        if kinds[index] in "rw":
            gone = self.random.choice([each for each in old if each != "pc"])
            new = in_order([new, *(each for each in old if each != gone)])
        self.ops[at] = op.with_operand(index, new)

    def change_register(self):
        self._change_register(*self.pick())

    def store_another_register(self):
        at, op = self.pick("push", *STORES)
        if op.name in ("str", "strb", "strx"):
            self.ops[at] = op.with_operand(0, self.random.choice(self.registers))
        else:
            self._change_register(at, op)

    def change_number(self):
        at, op = self.pick(test=lambda op: OPERANDS[op.name].endswith(("i", "o")))
        step = self.random.choice([-1, 1] if OPERANDS[op.name][-1] == "i" else [-8, -4, 4, 8])
        self.ops[at] = op.with_operand(len(op.operands) - 1, op.operands[-1] + step)

    def change_opcode(self):
        at, op = self.pick(
            *_SIBLINGS, test=lambda op: "sp" not in op.operands[:2] or op.name in (*LOADS, *STORES)
        )
        self.ops[at] = op._replace(name=_SIBLINGS[op.name])

    def change_condition(self):
        at, op = self.pick(test=lambda op: op.condition)
        others = [INVERSE[op.condition], self.random.choice(sorted(INVERSE))]
        self.ops[at] = op._replace(
            condition=self.random.choice(others + ([] if op.is_control else [""]))
        )

    def change_symbol(self):
        at, op = self.pick("address", "literal")
        self.ops[at] = op.with_operand(1, self.random.choice([*SYMBOLS, ALIAS]))

    def reorder_data(self):
        self.pick("address", "literal", test=lambda _op: self.function.form.is_listing)
        self.layout = tuple(self.random.sample(SYMBOLS, len(SYMBOLS)))

    def drop(self):
        del self.ops[self.pick(test=lambda op: not op.is_control)[0]]

    def drop_store(self):
        del self.ops[self.pick(*STORES)[0]]

    def add_store(self):
        at, _ = self.pick_in_body()
        offset = self.random.randrange(-8, self.function.frame.size + 12, 4)
        self.ops.insert(at, Op("str", (self.random.choice(self.registers), "sp", offset)))

    def spoil_one_value(self):
        """Of those that it puts in memory, or passes on."""
        at, op = self.pick("push", "call", "tail", *STORES)
        register = self.random.choice(sorted(op.reads - {"sp", "flags", "lr"}))
        if self.has_dead_flags(at):
            guarded = [Op("cmpi", (register, MAGIC)), Op("movi", (register, 0), "eq")]
            keep, restore = Op("mov", (self.spare, register)), Op("mov", (register, self.spare))
            is_restored = op.name not in ("call", "tail") and not op.is_frame
            self.ops[at : at + 1] = [keep, *guarded, op, restore] if is_restored else [*guarded, op]

    def forward_value(self):
        """From an earlier access that looks the same, whose store may then go too."""
        at, load = self.pick("ldr")
        is_same = [
            op.name in ("ldr", "str") and op.operands[1:] == load.operands[1:] for op in self.ops
        ]
        earlier = self.random.choice([n for n in range(at) if is_same[n]])
        source = self.ops[earlier]
        self.ops[at] = Op("mov", (load.operands[0], self.spare), load.condition)
        self.ops.insert(earlier + 1, Op("mov", (self.spare, source.operands[0])))
        if source.name == "str" and self.random.random() < 0.5:
            del self.ops[earlier]

    def hoist_load(self):
        at, load = self.pick("ldr", "ldrb")
        base, new = load.operands[1], at
        hoisted = [Op(load.name, (self.spare, *load.operands[1:]))]
        if at and self.ops[at - 1].name in ("address", "literal"):
            hoisted = [
                self.ops[at - 1].with_operand(0, self.spare),
                hoisted[0].with_operand(1, self.spare),
            ]
            base = None
        for _ in range(self.random.randint(1, 10)):
            if new and base not in self.ops[new - 1].writes and not self.ops[new - 1].is_frame:
                new -= 1
        self.ops[at] = Op("mov", (load.operands[0], self.spare), load.condition)
        self.ops[new:new] = hoisted

    def sink_store(self):
        at, store = self.pick("str", "strb")
        new = at
        for _ in range(self.random.randint(1, 10)):
            following = self.ops[new + 1]
            if store.operands[1] not in following.writes and not following.leaves:
                new += 1
        self.ops.insert(new + 1, store.with_operand(0, self.spare))
        self.ops[at] = Op("mov", (self.spare, store.operands[0]))

    def move(self):
        """Past whatever shares no register with it, labels and branches included."""
        at, op = self.pick(test=lambda op: not op.is_control)
        step = self.random.choice([-1, 1])
        for _ in range(self.random.randint(1, 6)):
            if 0 <= at + step < len(self.ops) - 1 and _are_independent(op, self.ops[at + step]):
                self.ops[at], self.ops[at + step] = self.ops[at + step], op
                at += step

    def move_slot(self):
        """For the instructions that name it by its offset."""
        first, chosen = self.pick("str", test=lambda op: op.stack_offset is not None)
        old, new = chosen.stack_offset, self.random.randrange(0, self.function.frame.size + 8, 4)
        offsets = {old: new} | ({new: old} if self.random.random() < 0.5 else {})
        for at in range(self.random.choice([0, first]), len(self.ops)):
            if self.ops[at].name != "addi" and self.ops[at].stack_offset in offsets:
                self.ops[at] = self.ops[at].with_operand(2, offsets[self.ops[at].stack_offset])

    def rename_value(self):
        """As far as the instructions that name its register."""
        first, op = self.pick(
            test=lambda op: OPERANDS[op.name][:1] == "d" and "sp" not in op.writes
        )
        old, new = op.operands[0], self.random.choice([self.spare, *self.registers])
        self.ops[first] = op.with_operand(0, new)
        for at in range(first + 1, len(self.ops)):
            later = self.ops[at]
            self.ops[at] = later if later.is_frame else later.renamed({old: new})
            if old in later.writes:
                is_defined = OPERANDS[later.name][:1] == "d"
                self.ops[at] = (
                    self.ops[at].with_operand(0, later.operands[0]) if is_defined else later
                )
                return

    def lower_sp(self):
        """Over a stretch, and with the offsets mended that are plain to see."""
        first, _ = self.pick("call") if self.random.random() < 0.5 else self.pick_in_body()
        last = first + 1
        while self.random.random() < 0.6 and not self.ops[last].is_control:
            last += 1
        stretch = [
            op if op.stack_offset is None else op.with_operand(2, op.stack_offset + 8)
            for op in self.ops[first:last]
        ]
        pushed = in_order(self.random.sample(self.registers, 2))
        lower = self.random.choice([Op("grow", (8,)), Op("push", (pushed,))])
        self.ops[first:last] = [lower, *stretch, Op("shrink", (8,))]

    def free_the_frame_early(self):
        at, op = self.pick("shrink")
        for _ in range(self.random.randint(1, 8)):
            earlier = self.ops[at - 1]
            if earlier.is_control or "sp" in earlier.writes:
                return
            if earlier.stack_offset is not None:
                earlier = earlier.with_operand(2, earlier.stack_offset - op.operands[0])
            self.ops[at - 1 : at + 1] = [op, earlier]
            at -= 1


class _Rewriter(_Editor):
    def branch_around(self):
        at, op = self.pick(test=lambda op: op.condition and not op.is_control)
        label = 100 + len(self.ops)
        skip = Op("b", (label,), INVERSE[op.condition])
        self.ops[at : at + 1] = [skip, op._replace(condition=""), Op("label", (label,))]

    def commute(self):
        at, op = self.pick("add", "eor", "orr", test=lambda op: "sp" not in op.operands)
        self.ops[at] = op._replace(operands=(op.operands[0], op.operands[2], op.operands[1]))

    def split_sum(self):
        at, op = self.pick("addi", test=lambda op: op.operands[2] and "sp" not in op.operands)
        rest = Op("addi", (op.operands[0], op.operands[0], 1), op.condition)
        self.ops[at : at + 1] = [op.with_operand(2, op.operands[2] - 1), rest]

    def schedule(self):
        at, op = self.pick_in_body(*_ARITHMETIC)
        following = self.ops[at + 1]
        is_plain = following.name in (*_ARITHMETIC, *LOADS, *STORES)
        if is_plain and _are_independent(op, following):
            self.ops[at : at + 2] = [following, op]

    def copy_first(self):
        at, op = self.pick_in_body("str", "strb")
        self.ops[at : at + 1] = [
            Op("mov", (self.spare, op.operands[0])),
            op.with_operand(0, self.spare),
        ]

    def exchange_saved_registers(self):
        """Where nothing but the prologue and the epilogue touches the saved values."""
        self.pick(test=lambda _op: {"r4", "r5"} <= set(self.function.frame.saved))
        names = {"r4": "r5", "r5": "r4"}
        if not any(op.name in ("push", "pop", "ldm", "stm") and not op.is_frame for op in self.ops):
            self.ops = [op.renamed(names) for op in self.ops]

    def use_the_alias(self):
        at, op = self.pick("address", "literal", test=lambda op: op.operands[1] == SYMBOLS[0])
        self.ops[at] = op.with_operand(1, ALIAS)

    def drop_the_anchor(self):
        at, op = self.pick("ldr", "str", test=lambda op: op.operands[2] == SYMBOL_SIZE)
        address = self.ops[at - 1]
        if address.name in ("address", "literal") and address.operands == (op.operands[1], "a"):
            self.ops[at - 1 : at + 1] = [address.with_operand(1, "b"), op.with_operand(2, 0)]


MUTATIONS = {
    _Mutator.store_another_register: 3,
    _Mutator.spoil_one_value: 2,
    _Mutator.drop_store: 2,
    _Mutator.forward_value: 3,
    _Mutator.hoist_load: 4,
    _Mutator.sink_store: 3,
    _Mutator.move: 3,
    _Mutator.move_slot: 3,
    _Mutator.rename_value: 1.5,
    _Mutator.lower_sp: 2,
    _Mutator.free_the_frame_early: 1,
    _Mutator.add_store: 1,
    _Mutator.reorder_data: 1,
    _Mutator.change_symbol: 0.3,
    _Mutator.change_register: 0.5,
    _Mutator.change_number: 0.5,
    _Mutator.change_opcode: 0.3,
    _Mutator.change_condition: 0.5,
    _Mutator.drop: 0.5,
}
REWRITES = dict.fromkeys(
    (
        *(_Rewriter.branch_around, _Rewriter.commute, _Rewriter.split_sum, _Rewriter.schedule),
        *(_Rewriter.copy_first, _Rewriter.exchange_saved_registers),
        *(_Rewriter.use_the_alias, _Rewriter.drop_the_anchor),
    ),
    1,
)


def _edited(editor, edits, count):
    names = []
    for edit in editor.random.choices(list(edits), list(edits.values()), k=count):
        before = editor.result()
        with suppress(IndexError):
            edit(editor)
        if editor.result() != before:
            names.append(edit.__name__.replace("_", "-"))
    return editor.result(), names


def rewritten(function, random):
    """With the names of what was done to it, which may be nothing."""
    return _edited(_Rewriter(function, random), REWRITES, 4)


def mutated(function, random):
    """The same. Some are rewritten first, so that the sides are out of step in other places too."""
    if random.random() < 0.25:
        function, _ = rewritten(function, random)
    return _edited(_Mutator(function, random), MUTATIONS, random.choice([1, 1, 1, 2]))
