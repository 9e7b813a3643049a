"""A function while it is written: its arguments, its lines, and the values that are in scope."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from typing import NamedTuple

from backend.ir.types import POINTER, Type
from ifcvt.fuzz.ir.constants import spelled
from ifcvt.fuzz.ir.setups import Setup
from ifcvt.fuzz.limits import near_a_limit

# Each call states its own prototype.
GLOBALS = """\
@g = external global [64 x i64], align 8
@table = internal constant [4 x i32] [i32 305419896, i32 -2, i32 32768, i32 -1698898192], align 4
declare void @one()
declare void @other()
"""


class Typed(NamedTuple):
    type: Type
    text: str

    def __str__(self) -> str:
        return f"{spelled(self.type)} {self.text}"


class Draft:
    def __init__(self, setup: Setup, random: Random) -> None:
        self.setup, self.random = setup, random
        self.parameters: list[str] = []
        self.locals: list[str] = []  # which go first, so that they are part of the frame
        self.lines: list[str] = []
        self.in_scope: list[Typed] = []
        self.block = "entry"
        self._numbers = count()
        self._pointers: list[Typed] = []

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self, words: str) -> str:
        return self.random.choice(words.split())

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def add(self, type_: Type, text: str) -> Typed:
        value = Typed(type_, self.name("%v"))
        self.lines.append(f"  {value.text} = {text}")
        self.in_scope.append(value)
        return value

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def call(self, type_: Type, intrinsic: str, *arguments: object) -> Typed:
        listed = ", ".join(map(str, arguments))
        return self.add(type_, f"call {spelled(type_)} @llvm.{intrinsic}({listed})")

    def begin(self, block: str) -> None:
        self.block = block
        self.lines.append(f"{block}:")

    @contextmanager
    def branch(self, block: str) -> Iterator[None]:
        """What is computed in it cannot be used after it."""
        known = len(self.in_scope)
        self.begin(block)
        yield
        del self.in_scope[known:]

    def can_pass(self, type_: Type) -> bool:
        """Whether the AAPCS says where it goes."""
        if type_.kind != "vector":
            return type_.width <= 64
        sizes = (64, 128) if self.setup.has("neon") else (128,) if self.setup.has("mve") else ()
        width = type_.element.width
        return width in (8, 16, 32, 64) and width * type_.length in sizes

    def extension(self, type_: Type) -> str:
        is_narrow = type_.kind == "integer" and type_.width < 32
        return self.random.choice(("", "zeroext ", "signext ")) if is_narrow else ""

    def argument(self, type_: Type, attributes: str = "") -> Typed:
        value = Typed(type_, self.name("%a"))
        attributes = attributes or self.extension(type_)
        self.parameters.append(f"{spelled(type_)} {attributes}{value.text}")
        self.in_scope.append(value)
        return value

    def local(self, size: int, alignment: int) -> Typed:
        value = Typed(POINTER, self.name("%local"))
        self.locals.append(f"  {value.text} = alloca [{size} x i8], align {alignment}")
        return value

    def offset(self, base: Typed, distance: int) -> Typed:
        return self.add(POINTER, f"getelementptr i8, {base}, i32 {distance}") if distance else base

    def address(self, size: int) -> tuple[Typed, int]:
        """With an alignment to claim for it. Accesses often meet or overlap."""
        alignment = min(size & -size, self.random.choice((1, 2, 4, 4, 8, 8, 16)))
        if self.chance(0.08):
            base, alignment = Typed(POINTER, "@g"), min(alignment, 8)
            return self.offset(base, alignment * self.random.randrange(32)), alignment
        if not self._pointers or self.chance(0.35):
            self._pointers.append(self.argument(POINTER))
        base = self.random.choice(self._pointers)
        steps = self.random.choice((0, 0, 1, 1, 2, 3, -1))
        distance = steps * self.random.choice((size, size, alignment))
        if self.chance(0.1):
            distance = near_a_limit(self.random, 12) * self.random.choice((1, -1)) & -alignment
        return self.offset(base, distance), alignment

    def load(self, type_: Type) -> Typed:
        address, alignment = self.address(type_.size)
        kind = "load volatile" if self.chance(0.04) else "load"
        return self.add(type_, f"{kind} {spelled(type_)}, {address}, align {alignment}")

    def store(self, value: Typed) -> None:
        address, alignment = self.address(value.type.size)
        self.do(f"store {value}, {address}, align {alignment}")

    def text(self, head: str, attributes: str = "nounwind") -> str:
        """`head` is all between `define` and the parameters."""
        first = f"define {head}({', '.join(self.parameters)}) {attributes} {{"
        return "\n".join([first, "entry:", *self.locals, *self.lines, "}", ""])
