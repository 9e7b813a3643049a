"""The control flow of a random function, rich in the shapes that if-conversion looks for.

A function is grown from its exits backwards out of nested regions. Some edges are then bent to
other blocks, which makes loops, shared arms and shapes that no template has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, takewhile

from backend.analysis.graphs import post_order
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from ifcvt.fuzz.mir.vocabulary import Vocabulary

_CBZ_REACH = 24  # in instructions

parsed = lru_cache(maxsize=1 << 16)(parse_instruction)


@dataclass
class _Ending:
    """Terminators, with `{}` for the target of each that has one, and where control then goes."""

    terminators: list[tuple[str, int | None]] = field(default_factory=list)
    then: int | None = None
    may_jump_to: list[int] = field(default_factory=list)  # by a table or an indirect jump

    @property
    def targets(self) -> list[int]:
        named = [*(target for _, target in self.terminators), self.then]
        return [each for each in named if each is not None] + self.may_jump_to

    def copy(self) -> "_Ending":
        return _Ending(self.terminators.copy(), self.then, self.may_jump_to.copy())


class ShapeBuilder:
    def __init__(self, words: Vocabulary) -> None:
        self.words, self.profile, self.random = words, words.profile, words.random
        self.bodies: list[list[str]] = []
        self.endings: list[_Ending] = []
        self.tables: dict[int, list[int]] = {}

    def chance(self, feature: str, probability: float) -> bool:
        return feature in self.profile and self.random.random() < probability

    def block(self, body: list[str], ending: _Ending) -> int:
        self.bodies.append([*map(self.words.annotated, body)])
        self.endings.append(ending)
        return len(self.bodies) - 1

    def code(self, fewest: int = 1, most: int = 2) -> list[str]:
        count = 0 if self.chance("empty-blocks", 0.25) else self.random.randint(fewest, most)
        return [line for _ in range(count) for line in self.words.stretch()]

    def compare(self, probability: float) -> list[str]:
        return self.words.deciding() if self.random.random() < probability else []

    def somewhere(self) -> int:
        return self.random.randrange(len(self.bodies))

    def conditional(self, target: int, condition: int | None = None) -> tuple[str, int]:
        chosen = self.words.condition() if condition is None else condition
        return self.words.branch(0, chosen).replace(".0", ".{}"), target

    def leaving(self) -> tuple[list[str], _Ending]:
        words = self.words
        if self.chance("indirect-jumps", 0.5):
            targets = [self.somewhere()] if self.bodies and self.random.random() < 0.4 else []
            return [], _Ending([(words.indirect_jump(), None)], None, targets)
        if self.chance("tail-calls", 0.4):
            return [], _Ending([(words.tail_call(), None)])
        if self.chance("no-return", 0.3):
            return words.stopping() if self.random.random() < 0.8 else [], _Ending()
        return [], _Ending([(words.returning(), None)])

    def ending(self, join: int) -> tuple[list[str], _Ending]:
        """A way for an arm to end: its last instructions, and its terminators."""
        words, other = self.words, self.somewhere()
        if self.chance("several-terminators", 0.3):
            return self.compare(0.6), _Ending(
                [self.conditional(other), self.conditional(self.somewhere())], join
            )
        if self.chance("conditional-returns", 0.3):
            returning = words.returning(f"{words.condition()}, $cpsr")
            more = [self.conditional(other)] if self.random.random() < 0.2 else []
            return self.compare(0.5), _Ending([(returning, None), *more], join)
        if self.profile.is_thumb and self.chance("cbz", 0.3):
            opcode = self.random.choice(("tCBZ", "tCBNZ"))
            return [], _Ending([(f"{opcode} {words.register()}, %bb.{{}}", other)], join)
        if self.chance("jump-tables", 0.2):
            entries = self.tables[len(self.tables)] = [join, other, self.somewhere()]
            *last, jump = words.table_jump(len(self.tables) - 1)
            return last, _Ending([(jump, None)], None, entries.copy())
        roll = self.random.random()
        if roll < 0.25:
            return self.compare(0.6), _Ending([self.conditional(other)], join)
        return self.leaving() if roll < 0.5 else ([], _Ending(then=join))

    def arm(self, join: int, depth: int) -> int:
        if self.chance("many-exits", 0.15):
            return self.loop(join)
        if depth and self.random.random() < 0.35:
            return self.region(join, depth - 1)
        last, ending = self.ending(join)
        return self.block(self.code() + last, ending)

    def twin_arms(self, join: int) -> tuple[int, int]:
        first, (last, ending) = self.code(0, 1), self.ending(join)
        last = self.code(0, 2) + last
        other = ending.copy()
        if (
            len(other.terminators) == 1
            and "Bcc" in other.terminators[0][0]
            and self.random.random() < 0.4
        ):
            text, target = other.terminators[0]
            assert other.then is not None and target is not None
            other.terminators, other.then = (
                [self.conditional(other.then, int(text.split(", ")[1]) ^ 1)],
                target,
            )
        return (
            self.block(first + self.code(0, 2) + last, ending),
            self.block(first + self.code(1, 2) + last, other),
        )

    def loop(self, join: int) -> int:
        """Each of its blocks may leave it for the same place."""
        count = self.random.randint(3, 5)
        following = len(self.bodies) + count - 1  # its head, which is made last
        for _ in range(count):
            ending = _Ending([self.conditional(join)], following)
            following = self.block(self.code(0, 1) + self.compare(0.9), ending)
        return following

    def region(self, join: int, depth: int) -> int:
        roll = self.random.random()
        if roll < 0.4:
            ways = self.twin_arms(join)
        elif roll < 0.55:
            ways = self.arm(join, depth), self.arm(join, depth)
        else:
            ways = self.arm(join, depth), join
        taken, otherwise = ways if self.random.random() < 0.5 else ways[::-1]
        return self.block(
            self.code(0, 1) + self.compare(0.75), _Ending([self.conditional(taken)], otherwise)
        )

    def bend_edges(self) -> None:
        for number, ending in enumerate(self.endings):
            # Blocks are numbered from the exits, so an edge to a lower number goes forwards.
            reach = len(self.endings) - 1 if "loops" in self.profile else number
            if reach and ending.then is not None and self.random.random() < 0.12:
                ending.then = self.random.randrange(reach)
            if reach and ending.terminators and self.random.random() < 0.08:
                text, target = ending.terminators[0]
                ending.terminators[0] = (
                    text,
                    None if target is None else self.random.randrange(reach),
                )

    def drop_pointless_branches(self) -> None:
        for ending in self.endings:
            while ending.terminators and ending.terminators[-1][1] == ending.then is not None:
                ending.terminators.pop()

    def layout(self) -> list[int]:
        entry = len(self.bodies) - 1
        reached = set(post_order(dict(enumerate(each.targets for each in self.endings)), [entry]))
        rest = sorted(reached - {entry}, reverse=True)
        if self.chance("shuffled-layout", 0.7):
            self.random.shuffle(rest)
        return [entry, *rest]

    def keep_cbz_in_reach(self, ending: _Ending, later: list[int], lines: list[str]) -> None:
        """A `cbz` goes only a short way forwards. For any other way, compare and branch."""
        text, target = ending.terminators[0] if ending.terminators else ("", None)
        near = takewhile(lambda at: at[1] <= _CBZ_REACH, self.starts(later))
        if text.startswith("tCB") and target not in dict(near):
            opcode, *_, register, _ = text.split()
            lines.append(f"t2CMPri {register} 0, 14, $noreg, implicit-def $cpsr")
            ending.terminators[0] = f"t2Bcc %bb.{{}}, {int(opcode == 'tCBNZ')}, $cpsr", target

    def starts(self, order: list[int]) -> Iterator[tuple[int, int]]:
        """Each block, with the most instructions that can stand before it."""
        sizes = (len(self.bodies[each]) + 3 for each in order)
        return zip(order, accumulate(sizes, initial=0), strict=False)

    def blocks(self) -> tuple[list[Block], dict[int, list[int]]]:
        order = self.layout()
        numbers = {old: new for new, old in enumerate(order)}
        blocks = []
        for number, old in enumerate(order):
            ending, lines = self.endings[old], self.bodies[old].copy()
            self.keep_cbz_in_reach(ending, order[number + 1 :], lines)
            lines += [
                text if target is None else text.format(numbers[target])
                for text, target in ending.terminators
            ]
            then = None if ending.then is None else numbers[ending.then]
            if then is not None and (then != number + 1 or self.random.random() < 0.1):
                lines.append(self.words.jump(then))
            if self.chance("debug", 0.15):
                at = self.random.randint(0, len(self.bodies[old]))
                lines[at:at] = self.words.form("debug")
            successors = [numbers[each] for each in dict.fromkeys(ending.targets)]
            block = Block(number, [*map(parsed, lines)], successors)
            if len(successors) > 1 and self.chance("probabilities", 0.7):
                block.weights = [self.random.choice((1, 30, 30, 1000)) for _ in successors]
            blocks.append(block)
        used = {
            each.op.jump_tables[0]
            for block in blocks
            for each in block.instructions[-1:]
            if "j" in each.op.kinds
        }
        tables = {
            table: [numbers[each] for each in entries] if table in used else []
            for table, entries in self.tables.items()
        }
        return blocks, tables if used else {}

    def function(self) -> Function:
        last, ending = self.leaving()
        entry = self.block(self.code(0, 2) + last, ending)
        if self.random.random() < 0.4:
            self.block(self.code(), _Ending([(self.words.returning(), None)]))
        for _ in range(self.random.choice((1, 1, 2))):
            entry = self.arm(entry, 0) if self.random.random() < 0.3 else entry
            entry = self.region(entry, depth=2)
        self.bend_edges()
        if "pointless-branches" not in self.profile:
            self.drop_pointless_branches()
        blocks, tables = self.blocks()
        if len(blocks) > 1 and self.chance("address-taken", 0.5):
            self.random.choice(blocks[1:]).attributes = ("address-taken",)
        small = self.chance("size", 0.7)
        target = replace(
            self.profile.target,
            optimise_for_size=small,
            minimise_size=small and self.random.random() < 0.7,
        )
        return Function("f", blocks, tables, target=target, is_ssa=not self.chance("not-ssa", 0.8))
