"""Random functions in SSA form: a few variables, with a PHI for each in every block that joins."""

from random import Random

from backend.analysis.graphs import post_order, reversed_edges
from backend.mir.model import Block, Function, live_ins
from backend.mir.parse_instruction import parse_instruction
from ifcvt.fuzz.mir.profile import Profile
from ifcvt.fuzz.vocabulary import ALWAYS

_VARIABLES = 2


class _Builder:
    def __init__(self, profile: Profile, random: Random) -> None:
        self.random, self.t2 = random, "t2" * profile.is_thumb
        self.register_class = "rgpr" if profile.is_thumb else "gpr"
        self.count = 0
        size = random.randint(3, 9)
        edges = {
            number: random.sample(
                range(1, size), random.choice((0, 1, 1, 2, 2, 2)) if number else 2
            )
            for number in range(size)
        }
        if random.random() < 0.3:  # a loop that many of its blocks leave for the same exit
            ring = range(1, size - 1)
            edges = {0: [1], size - 1: []}
            edges |= {
                each: [each % len(ring) + 1, random.choice((size - 1, size - 1, *ring))]
                for each in ring
            }
            edges = {
                each: random.sample(sorted(set(to)), len(set(to))) for each, to in edges.items()
            }
        self.order = post_order(edges, [0])[::-1]
        self.edges = {number: edges[number] for number in self.order}
        self.predecessors = reversed_edges(self.edges)
        self.at_end: dict[int, list[str]] = {}

    def define(self, lines: list[str], expression: str) -> str:
        self.count += 1
        lines.append(f"%{self.count}:{self.register_class} = {expression}")
        return f"%{self.count}"

    def body(self, number: int) -> list[str]:
        random, t2 = self.random, self.t2
        lines: list[str] = []
        sources = self.predecessors[number]
        if not number:
            values = [self.define(lines, f"COPY $r{index}") for index in range(_VARIABLES)]
        elif len(sources) == 1:
            values = self.at_end[sources[0]].copy()
        else:
            incoming = [
                ", ".join(f"{{at_end[{s}][{v}]}}, %bb.{s}" for s in sources)
                for v in range(_VARIABLES)
            ]
            values = [self.define(lines, f"PHI {each}") for each in incoming]
        for _ in range(random.randint(0, 2)):
            left, right = random.sample(values, 2)
            forms = (
                f"ADDri {left}, {random.randint(1, 9)}",
                f"EORrr {left}, {right}",
                f"MOVi {random.randrange(3)}",
            )
            values[random.randrange(_VARIABLES)] = self.define(
                lines, f"{t2}{random.choice(forms)}, {ALWAYS}, $noreg"
            )
        if random.random() < 0.3:
            lines.append(f"{t2}STRi12 {values[0]}, {values[1]}, 0, {ALWAYS}")
        self.at_end[number] = values
        return lines + self.ending(number, values)

    def ending(self, number: int, values: list[str]) -> list[str]:
        random, t2, targets = self.random, self.t2, self.edges[number]
        if not targets:
            returning = [
                f"$r0 = COPY {values[0]}",
                f"{'t' * bool(t2)}BX_RET {ALWAYS}, implicit $r0",
            ]
            return (
                returning
                if random.random() < 0.85
                else random.choice((["tTRAP" if t2 else "TRAP"], []))
            )
        lines: list[str] = []
        if len(targets) == 2:
            is_known = random.random() < 0.35
            tested = (
                self.define(lines, f"{t2}MOVi 1, {ALWAYS}, $noreg")
                if is_known
                else random.choice(values)
            )
            lines.append(f"{t2}CMPri {tested}, {random.randrange(3)}, {ALWAYS}, implicit-def $cpsr")
            lines.append(f"{t2}Bcc %bb.{targets[1]}, {random.randrange(14)}, $cpsr")
        return [*lines, f"t2B %bb.{targets[0]}, {ALWAYS}" if t2 else f"B %bb.{targets[0]}"]


def generate_ssa(profile: Profile, random: Random) -> Function:
    builder = _Builder(profile, random)
    bodies = {number: builder.body(number) for number in builder.order}
    blocks = [
        Block(
            number,
            [parse_instruction(line.format(at_end=builder.at_end)) for line in lines],
            builder.edges[number],
        )
        for number, lines in bodies.items()
    ]
    blocks[0].live_ins = live_ins(("r0", "r1"))
    return Function("f", blocks, target=profile.target, tracks_liveness=True)
