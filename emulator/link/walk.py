"""Walk a function's final MIR and its bytes together.

By then each instruction stands for a known few in the object, in the same order. Those that name no
address are encoded afresh and compared. Of the others, each says where its label or symbol is, and
all that is said of one label must agree with where the walk finds it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backend.analysis.code_layout import alignment_of
from backend.analysis.it_blocks import conditions_in
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import EXECUTE_ONLY
from backend.binary.instructions.decoding import decode_strictly, size_of, swapped
from backend.mir.constants import UNNAMED
from backend.mir.instruction import Operation
from backend.mir.model import Function
from emulator.code import places
from emulator.code.places import Base, Place
from emulator.encode.encoder import encode
from emulator.link import spellings
from emulator.link.labels import Labels, Mark, MismatchError
from emulator.link.objects import ObjectFile
from emulator.link.spellings import Alignment, Bytes, InlineAsm, Label, Reference, Text, Unchecked
from isa.conditions import AL

_NO_OPERATIONS = (b"\x00\xf0\x20\xe3", b"\x00\x00\xa0\xe1"), (b"\x00\xbf", b"\xc0\x46")
_TRIES_FOR_A_PIECE = 200  # at where each inline asm ends


class Datum(NamedTuple):
    """A word of a constant, or as much of one as the constant fills."""

    value: int | Place
    size: int


class TableEntry(NamedTuple):
    kind: str  # as in the name of LLVM's opcode
    table: int
    block: int


class End(NamedTuple):
    """Of the function's symbol. Only stubs follow."""


_Piece = spellings.Piece | Datum | TableEntry | End


class Comparison(NamedTuple):
    mismatch: str = ""
    unchecked: tuple[str, ...] = ()  # opcodes, for which we took whatever the object has


def _island(function: Function, op: Operation) -> Iterator[_Piece]:
    label, number, size = map(int, op.values)
    if not op.jump_tables:
        yield Label((places.CONSTANT, label))
        content, is_big_endian = function.constants.get(number, ""), function.target.is_big_endian
        words = places.words_of_constant(content, is_big_endian=is_big_endian)
        for at in range(0, size, 4):
            yield Datum(words[at // 4] if at < 4 * len(words) else 0, min(4, size - at))
        return
    kind = op.opcode.removeprefix("JUMPTABLE_")
    if kind in ("ADDRS", "INSTS") or function.opcodes() & {"tTBB_JT", "tTBH_JT"}:
        yield Alignment(4)
    yield Label((places.TABLE, number))
    yield from (TableEntry(kind, number, each) for each in function.jump_tables[number])
    yield Alignment(2)


def _pieces(function: Function, *, is_thumb: bool) -> Iterator[tuple[_Piece, Operation | None]]:
    spelling = spellings.thumb_pieces if is_thumb else spellings.arm_pieces
    stubs: dict[Reference, Operation] = {}
    for block in function.blocks:
        if block.attributes:
            yield Alignment(alignment_of(block)), None
            if block.is_address_taken:
                yield Label((places.BLOCK, block.ir_name)), None
        yield Label((places.BLOCK, block.number)), None
        conditions = conditions_in(block)
        for index, each in enumerate(block.instructions):
            op, condition = each.op, conditions.get(index)
            if op.row.is_island_entry:
                yield from ((piece, op) for piece in _island(function, op))
                continue
            if (pieces := spelling(op)) is None:
                raise MismatchError(f"we do not know what bytes stand for {op.opcode}")
            # Outside an IT block, only a branch can hold a condition.
            given = op.condition if op.row.has_own_condition else AL
            if is_thumb and pieces and op.condition != (given if condition is None else condition):
                raise MismatchError(f"no IT instruction gives {op.opcode} its condition")
            for piece in pieces:
                if type(piece) is Reference and piece.stub:
                    stubs[piece] = op
                yield piece, op
    yield End(), None
    for call, op in stubs.items():
        yield Label((places.BLOCK, call.operand.value)), op
        yield Text((call.stub, 2)), op


class _Walk:
    def __init__(self, function: Function, labels: Labels) -> None:
        self.labels, self.object = labels, labels.object
        self.is_thumb = labels.is_thumb
        self.at, self.end = labels.entry.address, labels.entry.address + labels.entry.size
        self.data, self.relocations = labels.header.data, labels.relocations
        self.pieces = list(_pieces(function, is_thumb=self.is_thumb))
        texts = [piece.request for piece, _ in self.pieces if type(piece) is Text]
        self.encoded = encode(texts, is_thumb=self.is_thumb)
        self.unchecked: dict[int, str] = {}  # by address
        self.is_after_data = self.is_past_the_end = False

    def _take(self, size: int, *, may_be_relocated: bool = False) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > (len(self.data) if self.is_past_the_end else self.end):
            raise MismatchError("the function ends too soon")
        first = start + may_be_relocated
        if self.relocations and not self.relocations.keys().isdisjoint(range(first, self.at)):
            raise MismatchError("a relocation changes it")
        return self.data[start : self.at]

    def _take_code(self, size: int) -> bytes:
        code = self._take(size)
        return swapped(code, is_thumb=self.is_thumb) if self.object.code_order == "big" else code

    def _next_size(self) -> int:
        start = self.data[self.at : self.at + 2][:: -1 if self.object.code_order == "big" else 1]
        return size_of(start, is_thumb=self.is_thumb)

    def _instruction(self, wanted: bytes) -> None:
        if (found := self._take_code(len(wanted))) != wanted:
            ours, its = (
                "; ".join(" ".join(e[2:]) for e in decode_strictly(code, 0, is_thumb=self.is_thumb))
                for code in (wanted, found)
            )
            raise MismatchError(f"the object has '{its}' ({found.hex()}) in place of '{ours}'")

    def _unchecked(self, op: Operation | None) -> None:
        assert op
        self.unchecked[self.at] = op.opcode
        self._take(self._next_size())

    def _field(self, field: fields.BitField, template: int) -> tuple[int, int]:
        """Its address, and its number."""
        address = self.at
        word = self.object.word_in(self._take(field.size, may_be_relocated=True), field)
        if word & ~field.mask != template or (number := field.number(word)) is None:
            raise MismatchError(f"the object has another instruction, {word:#x}")
        return address, number

    def _align(self, size: int) -> None:
        if size > max(1, self.labels.header.alignment):
            raise MismatchError("its section is not aligned enough")
        while self.at % size:
            if self.is_after_data:
                self._take(1)
            elif self._take_code(2 if self.is_thumb else 4) not in _NO_OPERATIONS[self.is_thumb]:
                raise MismatchError("the padding before it does something")

    def _datum(self, value: int | Place, size: int) -> None:
        if isinstance(value, int):
            if self._take(size) != value.to_bytes(4, self.object.order)[:size]:
                raise MismatchError("the object has another constant")
        elif value.base.name.startswith(UNNAMED) or value.base.name.endswith("]"):
            self.unchecked[self.at] = "a constant"  # that MIR leaves out, or that we cannot read
            self._take(size, may_be_relocated=True)
        else:
            self.labels.address(value, (0, 32), *self._field(fields.WORD, 0))

    def _table_entry(self, kind: str, table: int, block: int) -> None:
        labels, label = self.labels, (places.BLOCK, block)
        if kind == "INSTS":
            labels.distance(label, *self._field(fields.FAR_BRANCH, 0xF0009000), is_literal=False)
        elif kind == "ADDRS":
            address, number = self._field(fields.WORD, 0)
            if address in self.relocations:
                place = Place(Base(places.BLOCK, f"%bb.{block}"), self.is_thumb)
                labels.address(place, (0, 32), address, number)
            else:
                labels.label(label, labels.addresses[places.TABLE, table] + number)
        else:
            halfwords = int.from_bytes(self._take(1 if kind == "TBB" else 2), self.object.order)
            labels.counted_from(spellings.table_base(table), label, 4 + 2 * halfwords)

    def _step(self, piece: _Piece, op: Operation | None) -> None:
        is_read = type(piece) is Datum or (type(piece) is TableEntry and piece.kind != "INSTS")
        if is_read and self.labels.header.flags & EXECUTE_ONLY:
            raise MismatchError("it reads data in a section that may only be executed")
        if isinstance(piece, Text):
            wanted = self.encoded[piece.request]
            self._instruction(wanted) if isinstance(wanted, bytes) else self._unchecked(op)
        elif isinstance(piece, Label):
            return self.labels.label(piece.name, self.at)
        elif isinstance(piece, Reference):
            piece = piece.widened if piece.widened and self._next_size() == 4 else piece
            self.labels.reference(piece, *self._field(piece.field, piece.template))
        elif isinstance(piece, Bytes):
            self._instruction(piece.code)
        elif isinstance(piece, Alignment):
            return self._align(piece.size)
        elif isinstance(piece, Unchecked):
            self._unchecked(op)
        elif isinstance(piece, Datum):
            self._datum(*piece)
        elif isinstance(piece, TableEntry):
            self._table_entry(*piece)
        elif self.at != self.end and isinstance(piece, End):
            raise MismatchError("the object has more code")
        self.is_past_the_end |= isinstance(piece, End)
        self.is_after_data = isinstance(piece, Datum | TableEntry)
        return None

    def compare(self) -> Comparison:
        """Nothing says where inline asm ends, so each end is tried until all the rest fits."""
        tries: list[tuple[int, int, int, Mark]] = []  # an asm's index, its start and its end
        furthest, index = (-1, ""), 0
        for _ in range(_TRIES_FOR_A_PIECE * (len(self.pieces) + self.end - self.at + 1)):
            piece, op = self.pieces[index] if index < len(self.pieces) else (None, None)
            start = self.at
            try:
                if piece is None:
                    self.labels.finish({e.name for e, _ in self.pieces if isinstance(e, Label)})
                    asm = ["inline asm" for _, first, last, _ in tries if last > first]
                    return Comparison("", (*self.unchecked.values(), *asm))
                if isinstance(piece, InlineAsm):
                    tries.append((index, start, start, self.labels.mark))
                self._step(piece, op)
                index += 1
            except MismatchError as error:
                where = f"{self.labels.entry.name}+{start - self.labels.entry.address:#x}"
                what = f", for {op.opcode}" if op else ""
                furthest = max(furthest, (index, f"at {where}{what}, {error}"), key=lambda e: e[0])
                while tries and tries[-1][2] >= self.end:
                    tries.pop()
                if not tries:
                    break
                index, first, last, mark = tries.pop()
                self.at = last + (2 if self.is_thumb else 4)
                tries.append((index, first, self.at, mark))
                self.is_past_the_end = False
                self.labels.forget_since(mark)
                self.unchecked = {at: each for at, each in self.unchecked.items() if at < first}
                index += 1
        return Comparison(furthest[1])


def compare_with_object(
    function: Function, built: ObjectFile, private: Mapping[str, str]
) -> Comparison:
    """`private` holds the initialiser of each variable that gets no symbol, by its name in IR."""
    try:
        return _Walk(function, Labels(function, built, private)).compare()
    except MismatchError as error:
        return Comparison(str(error))
