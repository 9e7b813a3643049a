"""The variables of a generated function, and expressions over them."""

from random import Random

from ifcvt.fuzz.c.switches import Switches
from ifcvt.fuzz.limits import near_a_limit

# With the name of the global, and of the pointer, of each.
TYPES = {
    "int": "i",
    "unsigned": "u",
    "short": "h",
    "byte": "b",
    "wide": "w",
    "float": "f",
    "double": "d",
    "vector": "v",
    "half_vector": "e",
}
_FEATURE_OF_TYPE = {"wide": "wide", "float": "floats", "double": "floats"}
_FEATURE_OF_TYPE |= {"short": "narrow", "byte": "narrow"}
_FEATURE_OF_TYPE |= {"vector": "vectors", "half_vector": "vectors"}
VECTORS, REALS = ("vector", "half_vector"), ("float", "double")


class VariableScope:
    def __init__(self, switches: Switches, features: frozenset[str], random: Random) -> None:
        self.switches, self.features, self.random = switches, features, random
        self.types = ["int", "int", "unsigned"] + [
            name for name, feature in _FEATURE_OF_TYPE.items() if feature in features
        ]
        if "floats" in features and random.random() < 0.4:
            self.types += [random.choice(REALS)] * 6
        count = random.randint(6, 16) if "pressure" in features else random.randint(1, 4)
        kinds = ["int", *random.choices(self.types, k=count)]
        self.variables = {f"{TYPES[kind]}{number}": kind for number, kind in enumerate(kinds)}
        pointed = ["int", *random.choices(kinds, k=random.randint(0, 2))]
        self.pointers = {f"p{number}": kind for number, kind in enumerate(pointed)}
        count = random.randint(1, 3) if "arrays" in features else 0
        self.arrays = {f"a{number}": random.choice(kinds) for number in range(count)}
        most_bits = random.choice((8, 10, 12, 15)) if "large-frames" in features else 4
        self.lengths = {name: near_a_limit(random, most_bits) + 8 for name in self.arrays}

    def chance(self, feature: str, probability: float) -> bool:
        return feature in self.features and self.random.random() < probability

    def of_type(self, kind: str) -> list[str]:
        return [name for name, each in self.variables.items() if each == kind]

    def any_type(self) -> str:
        return self.random.choice(list(self.variables.values()))

    def scalar_type(self) -> str:
        return "int" if (kind := self.any_type()) in VECTORS else kind

    def variable(self, kind: str) -> str:
        return self.random.choice(self.of_type(kind) or [f"global_{TYPES[kind]}[0]"])

    def places(self, kind: str, count: int) -> list[str]:
        """Neighbours in memory."""
        random = self.random
        bases = [name for name, each in (self.pointers | self.arrays).items() if each == kind]
        base = random.choice(bases * 4 + [f"global_{TYPES[kind]}"])
        first = random.choice((0, 0, 1, 2, 3, 5))
        if base in self.lengths:
            count = min(count, 8)
            last = self.lengths[base] - count
            first = random.choice((0, last, random.randint(0, last)))
        elif base in self.pointers and self.chance("far-offsets", 0.5):
            first = near_a_limit(random, 10) * random.choice((1, 1, -1))
        return [f"{base}[{first + index}]" for index in range(count)]

    def place(self, kind: str) -> str:
        place = self.places(kind, 1)[0]
        if self.random.random() < 0.1:
            place = f"{place.partition('[')[0]}[i0 & 7]"
        return f"*(volatile {kind} *)&{place}" if self.chance("volatile", 0.3) else place

    def constant(self, kind: str) -> str:
        random = self.random
        if kind in VECTORS:
            lanes = (self.constant("int") for _ in range(4 if kind == "vector" else 2))
            return f"({kind}){{{', '.join(lanes)}}}"
        if not self.chance("constants", 0.6):
            return str(random.choice((0, 0, 1, 1, 2, 3, 7, 200, -1)))
        if kind in REALS:
            return f"({kind}){random.randrange(1000) / 7:.3}"
        bits = random.getrandbits(64 if kind == "wide" else 32)
        holed = bits & random.choice((0xFF00FF, 0xFFFF0000, 0xFFFF, 0xFF0000FF))
        return f"({kind}){random.choice((bits, holed, near_a_limit(random, 31))):#x}"

    def operand(self, kind: str) -> str:
        roll = self.random.random()
        if roll < 0.55:
            return self.variable(kind)
        if roll < 0.65 and kind not in VECTORS:
            other = self.scalar_type()
            return f"({kind}){self.variable(other)}"
        return self.constant(kind) if roll < 0.85 else self.place(kind)

    def test(self) -> str:
        random, kind = self.random, self.scalar_type()
        left = self.variable(kind)
        if kind not in REALS and random.random() < 0.35:
            left = f"({left} {random.choice('&+-')} {self.operand(kind)})"
        right = random.choice(("0", self.operand(kind)))
        test = f"{left} {random.choice(('==', '!=', '<', '>=', '>', '<='))} {right}"
        likelihood = random.choice((None, None, None, 0, 1))
        return test if likelihood is None else f"__builtin_expect({test}, {likelihood})"

    def value(self, kind: str) -> str:
        random, one, two = self.random, self.operand(kind), self.operand(kind)
        forms = [one] * 4 + [f"{one} {each} {two}" for each in "+-*"]
        if "selects" in self.features:
            forms += [f"({self.test()} ? {one} : {two})"] * 3
        if kind in REALS:
            forms += [f"-({one})", f"{self.variable(kind)} + {one} * {two}"]
        elif kind in VECTORS:
            mask = self.variable(kind)
            forms += [f"({one} & {mask}) | ({two} & ~{mask})", f"({one} < {two})"]
        else:
            shift = random.choice((1, 1, 2, 8, 16, 31, "(i0 & 31)"))
            forms += [f"({one} {random.choice('&|^')} {two})", f"({self.test()})"]
            forms += [f"({self.variable(kind)} {random.choice(('<<', '>>'))} {shift})"]
        return random.choice(forms)
