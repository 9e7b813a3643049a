"""A generated function, in a form that can be written both as assembly and as MIR."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

SYMBOLS, SYMBOL_SIZE = ("a", "b", "c"), 16
ALIAS = "other"  # another name for `a`
MAGIC = 173  # a number that harness.c often gives
INVERSE = {"eq": "ne", "hs": "lo", "mi": "pl", "hi": "ls", "ge": "lt", "gt": "le"}
INVERSE |= {second: first for first, second in INVERSE.items()}


class Form(StrEnum):
    """What the judge is given."""

    LISTING = "listing"  # assembly, with no signatures
    SIGNED_LISTING = "listing-with-signatures"
    BARE_MIR = "mir"  # with no frame table
    LAID_OUT = "mir-with-frame"
    SLOTS = "mir-before-prologue"
    PROLOGUE = "mir-across-prologue"

    @property
    def is_listing(self):
        return self in (Form.LISTING, Form.SIGNED_LISTING)

    @property
    def has_frame_table(self):
        return self in (Form.LAID_OUT, Form.SLOTS, Form.PROLOGUE)


class Callee(NamedTuple):
    prototype: str
    arguments: int  # words
    results: int


# harness.c and entry.s say what each does.
CALLEES = {
    "notify": Callee("void notify(void)", 0, 0),
    "one": Callee("int one(int)", 1, 1),
    "wide": Callee("long long wide(int, int)", 2, 2),
    "five": Callee("int five(int, int, int, int, int)", 5, 1),
    "six": Callee("int six(int, int, int, int, int, int)", 6, 1),
    "fill": Callee("void fill(int *)", 1, 0),
    "keep": Callee("void keep(int *)", 1, 0),
    "echo": Callee("int *echo(int *)", 1, 1),
    "fail": Callee("void fail(void)", 0, 0),
    "setjmp": Callee("int setjmp(int *)", 1, 1),
    "memcpy": Callee("void *memcpy(void *, void *, int)", 3, 1),
    "fifth": Callee("int fifth(int, int, int, int, int)", 5, 1),  # a listing holds its code
}

# The operands of each instruction: a register that it Defines or Uses, an Immediate, an Offset,
# a list of registers to Read or to Write, and the Name of a label, a symbol or a callee.
OPERANDS = {
    name: kinds
    for kinds, names in {
        "du": "mov",
        "di": "movi",
        "duu": "add sub eor orr and ldrx",
        "dui": "addi subi andi bici eori lsli lsri",
        "uu": "cmp to_d8",
        "dd": "from_d8",
        "ui": "cmpi",
        "duo": "ldr ldrb",
        "uuo": "str strb",
        "uuu": "strx",
        "uw": "ldm",
        "ur": "stm",
        "r": "push",
        "w": "pop",
        "o": "grow shrink",
        "d": "mrs",
        "dn": "address literal",
        "n": "label b call tail",
        "": "ret vpush vpop",
    }.items()
    for name in names.split()
} | {"ldrex": "du", "strex": "duu"}
LOADS = ("ldr", "ldrb", "ldrx", "ldm", "ldrex")
STORES = ("str", "strb", "strx", "stm", "strex")
_MOVES_SP = ("push", "pop", "grow", "shrink", "vpush", "vpop")
_SCRATCH = {"r0", "r1", "r2", "r3", "r12", "lr", "flags"}


def in_order(registers):
    """As a list of registers must be."""
    return tuple(sorted(set(registers), key=lambda name: (name[0] != "r", len(name), name)))


class Op(NamedTuple):
    name: str
    operands: tuple = ()
    condition: str = ""
    is_frame: bool = False  # part of the prologue or of an epilogue

    def _registers(self, single, listed):
        found = set()
        for kind, operand in zip(OPERANDS[self.name], self.operands, strict=True):
            found.update([operand] if kind == single else operand if kind == listed else ())
        return found | ({"sp"} if self.name in _MOVES_SP else set())

    @property
    def reads(self):
        found = self._registers("u", "r")
        if self.name in ("call", "tail"):
            found |= {"sp", *(f"r{n}" for n in range(min(4, CALLEES[self.operands[0]].arguments)))}
        return found | ({"flags"} if self.condition else set())

    @property
    def writes(self):
        if self.name in ("cmp", "cmpi"):
            return {"flags"}
        return _SCRATCH if self.name == "call" else self._registers("d", "w")

    @property
    def leaves(self):
        return self.name in ("ret", "tail") or "pc" in self.writes

    @property
    def is_control(self):
        return self.name in ("label", "b") or self.leaves

    @property
    def stack_offset(self):
        """Of what it addresses straight from `sp`, if anything."""
        is_direct = self.name in ("ldr", "ldrb", "str", "strb", "addi") and self.operands[1] == "sp"
        return self.operands[2] if is_direct else None

    @property
    def is_encodable(self):
        if self.name == "strex":
            return self.operands[0] not in self.operands[1:]
        if self.name == "from_d8":
            return self.operands[0] != self.operands[1]
        if self.name in ("ldm", "stm"):
            return len(self.operands[1]) > 1
        if self.name in ("push", "pop"):
            return bool(self.operands[0]) and not {"lr", "pc"} <= set(self.operands[0])
        if self.name in ("lsli", "lsri"):
            return 0 < self.operands[2] < 32
        if self.name in ("address", "literal", "mrs"):
            return not self.condition
        lowest = -255 if self.name in LOADS + STORES else 0
        return all(lowest <= each < 256 for each in self.operands if isinstance(each, int))

    def with_operand(self, index, operand):
        return self._replace(
            operands=(*self.operands[:index], operand, *self.operands[index + 1 :])
        )

    def renamed(self, names):
        def rename(kind, operand):
            if kind in "rw":
                return in_order(names.get(each, each) for each in operand)
            return names.get(operand, operand) if kind in "du" else operand

        return self._replace(operands=tuple(map(rename, OPERANDS[self.name], self.operands)))


class Slot(NamedTuple):
    offset: int  # from `sp` at the entry
    size: int
    is_spill: bool


@dataclass(frozen=True)
class Frame:
    saved: tuple[str, ...] = ()
    size: int = 0
    slots: tuple[Slot, ...] = ()
    outgoing: int = 0  # bytes of arguments, at the bottom
    incoming: int = 0  # words of arguments, above the entry's `sp`
    kept: int = 0  # bytes that outlive the function


@dataclass(frozen=True)
class Function:
    """It takes two numbers, two pointers, and `frame.incoming` more numbers."""

    form: Form
    is_thumb: bool
    results: int  # words
    frame: Frame
    ops: tuple[Op, ...]
    spare: str  # a register that it may change, and does not use
    layout: tuple[str, ...] = SYMBOLS  # the order of its file's data
    has_sizes: bool = True  # whether a listing gives the sizes of that data

    @property
    def signatures(self):
        result = ("void", "int", "long long")[self.results]
        own = f"{result} f(int, int, int *, int *{', int' * self.frame.incoming})"
        return [own, *(CALLEES[name].prototype for name in self.callees)]

    @property
    def callees(self):
        return sorted({op.operands[0] for op in self.ops if op.name in ("call", "tail")})
