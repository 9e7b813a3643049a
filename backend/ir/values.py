"""Reads the operands of IR, constant expressions included, and lists of attributes."""

import math
import re
import struct
from collections.abc import Iterator

from backend.ir.model import BlockAddress, Instruction, Special, Value
from backend.ir.types import POINTER, Tokens, Type, integer, unescaped, unquoted

CASTS = frozenset(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast "
    "addrspacecast".split()
)
BINARY = frozenset(
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem".split()
)
FAST_MATH = frozenset("fast nnan ninf nsz arcp contract afn reassoc".split())
# The attributes of a function and the options of llc that give one of them to every operation.
WHOLESALE_FAST_MATH = {"unsafe-fp-math": "reassoc", "no-signed-zeros-fp-math": "nsz"}
WHOLESALE_FAST_MATH |= {"no-nans-fp-math": "nnan", "no-infs-fp-math": "ninf"}
WHOLESALE_FAST_MATH |= {"approx-func-fp-math": "afn", "fp-contract=fast": "contract"}
_FLAGS = FAST_MATH | frozenset(
    "nuw nsw nusw exact disjoint nneg samesign inbounds volatile atomic weak inalloca "
    "swifterror".split()
)
_EXPRESSIONS = CASTS | BINARY | {"getelementptr", "icmp", "fcmp", "select"}
_WORDS: dict[str, int | Special] = {"true": 1, "false": 0, "null": 0, "none": 0}
_WORDS |= {each.value: each for each in Special}
_STARTS_OF_VALUES = _EXPRESSIONS | {"blockaddress", "splat", "asm", "dso_local_equivalent", *_WORDS}
_TYPE = re.compile(r"i\d+|ptr|void|half|bfloat|float|double|fp128|metadata|label|token")
_NUMBERED = ("align", "cc", "#")  # attributes that a number follows
_SIZED = ("byval", "sret", "byref", "inalloca", "preallocated", "elementtype")
_ENDS_OF_ATTRIBUTES = ("to", "personality", "prefix", "prologue")
TRUTH = integer(1)


def name_of(token: str) -> str:
    return token[0] + unquoted(token[1:])


class ValueReader(Tokens):
    def read_operand(self) -> Value:
        return self.read_value(self.read_type())

    def read_value(self, type_: Type) -> Value:
        if type_.kind == "metadata":
            words = []
            while self.peek() not in (",", ")"):
                words.append(self.read_group())
            return Value(type_, "".join(words))
        word = self.take()
        if word[0] in "%@":
            return Value(type_, name_of(word))
        if word in _WORDS:
            return Value(type_, _WORDS[word])
        if word in _EXPRESSIONS:
            return Value(type_, self._expression(word, type_))
        if word == "dso_local_equivalent":
            return self.read_value(type_)
        if word == "blockaddress":
            _, _, _, label, _ = (self.take() for _ in range(5))
            return Value(type_, BlockAddress(name_of(label)))
        if not type_.width:
            return Value(type_, self._members(word, type_))
        bits = _float_bits(word, type_.kind) if type_.is_float else int(word)
        return Value(type_, bits % (1 << type_.width))

    def _members(self, opening: str, type_: Type) -> list[Value]:
        if opening == "splat":
            self.expect("(")
            members = [self.read_operand()] * type_.length
            self.expect(")")
            return members
        if opening.startswith('c"'):
            members = [Value(type_.member(0)[1], each) for each in unescaped(opening[2:-1])]
        else:
            is_packed = opening == "<" and type_.kind == "struct" and self.accept("{")
            members = []
            while not self.accept(">", "]", "}"):
                members.append(self.read_operand())
                self.accept(",")
            if is_packed:
                self.expect(">")
        if [each.type for each in members] != [type_.member(at)[1] for at in range(type_.length)]:
            raise ValueError(opening)
        return members

    def read_flags(self) -> set[str]:
        flags = set()
        while self.peek() in _FLAGS:
            flags.add(self.take())
        return flags

    def _expression(self, opcode: str, type_: Type) -> Instruction:
        flags = self.read_flags()
        if opcode in ("icmp", "fcmp"):
            flags.add(self.take())
        if self.accept("inrange"):
            self.skip_group()
        self.expect("(")
        expression = Instruction(opcode, "", type_, flags=frozenset(flags))
        if opcode == "getelementptr":
            expression.subject = self.read_type()
        while not self.accept(")"):
            if self.accept("to"):
                self.read_type()
                continue
            self.accept(",")
            self.accept("inrange")
            expression.operands.append(self.read_operand())
        return expression

    def read_attributes(self) -> dict[str, str]:
        """Up to the next type, value or mark. A group is given by its name, such as `#0`."""
        found: dict[str, str] = {}
        while self._is_at_an_attribute():
            word = self.take()
            if word == "#":
                found[word + self.take()] = ""
            elif word[0] == '"':
                found[unquoted(word)] = unquoted(self.take()) if self.accept("=") else ""
            elif word in _SIZED and self.accept("("):
                found[word] = str(self.read_type().size)
                self.expect(")")
            elif self.peek() == "(":
                found[word] = self.read_group()[2:-2]
            else:
                found[word] = self.take() if word in _NUMBERED or self.accept("=") else ""
                if word == "align" and found[word] == "=":
                    found[word] = self.take()
        return found

    def _is_at_an_attribute(self) -> bool:
        word = self.peek()
        if not word or word in _STARTS_OF_VALUES or word in _ENDS_OF_ATTRIBUTES:
            return False
        if word[0] in '#"':
            return True
        return word[0].isalpha() and not word.startswith('c"') and not _TYPE.fullmatch(word)

    def read_pointee(self) -> Type | None:
        """What the typed pointer that comes next points to, if one does. It is not skipped."""
        start = self._at
        if not self._accept_typed_pointer():
            return None
        pointee = " ".join(self._tokens[start : self._at - 1])
        self._at = start
        return Tokens(pointee, self._layout).read_type()

    def read_label(self) -> str:
        self.accept("label")
        return name_of(self.take())


def _float_bits(word: str, kind: str) -> int:
    """IR spells a `float` as the `double` of equal value, and other types by their own bits."""
    if word.startswith(("0xH", "0xR")):
        return int(word[3:], 16)
    if word.startswith("0xL"):  # with the lower half first
        return int(word[19:] + word[3:19], 16)
    if kind == "fp128":
        raise ValueError(word)
    double = int(word, 16).to_bytes(8) if word.startswith("0x") else struct.pack(">d", float(word))
    bits, (value,) = int.from_bytes(double), struct.unpack(">d", double)
    if kind == "double":
        return bits
    if kind == "half":
        return int.from_bytes(struct.pack(">e", value))
    if math.isnan(value):  # whose payload a conversion might change
        single = bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & 0x7FFFFF
    else:
        single = int.from_bytes(struct.pack(">f", value))
    return single >> 16 if kind == "bfloat" else single


def members_in(value: Value, offset: int = 0) -> Iterator[tuple[int, Value]]:
    """The scalars of a constant, with their offsets."""
    type_, content = value
    if isinstance(content, list):
        for index, member in enumerate(content):
            yield from members_in(member, offset + type_.member(index)[0])
    else:
        yield from ((at, Value(each, content)) for at, each in type_.scalars(offset))


def constant_offset(pointer: Value) -> tuple[Value, int]:
    """What a constant address is made from, and how far it lies from that."""
    offset = 0
    while isinstance(made := pointer.content, Instruction):
        if made.opcode == "getelementptr":
            distance, scaled = steps_of(made)
            if scaled:
                break
            offset += distance
        elif made.opcode in ("add", "sub") and made.type.width == POINTER.width:
            if (number := made.operands[1].signed_number) is None:
                break
            offset += number if made.opcode == "add" else -number
        elif made.opcode not in ("bitcast", "ptrtoint", "inttoptr") or not (
            made.type.width == made.operands[0].type.width == POINTER.width
        ):
            break
        pointer = made.operands[0]
    return pointer, offset


def steps_of(element_pointer: Instruction) -> tuple[int, list[tuple[Value, int]]]:
    """Of a `getelementptr`: its constant offset, and each other index with its scale."""
    indexed = Type("array", 0, 1, ((0, element_pointer.subject),))
    offset, scaled = 0, []
    for index in element_pointer.operands[1:]:
        number = index.signed_number
        if number is None and indexed.kind == "struct":  # a vector, with one number in all lanes
            number = index.content[0].number if isinstance(index.content, list) else 0
        distance, indexed = indexed.member(number or 0)
        offset += distance
        if number is None:
            scaled.append((index, indexed.size))
    return offset, scaled
