"""Literals, `adr`, `movw` and `movt`, and position-independent code: all become plain symbols."""

import re
from collections.abc import Iterator

from backend.binary.image import GapError, Relocatable, Section, Statement
from backend.binary.instructions.operations import named
from backend.binary.instructions.spelling import plain_operands
from backend.binary.lifting.items import Item
from backend.binary.lifting.naming import Named
from backend.binary.lifting.neighbours import Neighbours
from backend.binary.lifting.pic import Distances, users_of
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.provenance import Provenance, Typed
from backend.binary.signatures import Prototypes
from backend.mir.instruction import Operation
from backend.mir.operands import Operand
from isa.registers import SP
from isa.terms.operators import signed

_LARGEST_ADDEND = 1 << 16
_LARGEST_CONSTANT = 4096
_HIDDEN = "it may hide a relocation, which an object's listing needs: use objdump -dr"
_BYTE = re.compile(r":(lower|upper)(0|8)_(7|15):")
_PAD = Statement(0, 0, "nop", "", is_thumb=False)


class Places:
    def __init__(self, walk: RoutineWalk, provenance: Provenance, neighbours: Neighbours) -> None:
        self.walk, self.provenance, self.neighbours = walk, provenance, neighbours
        self.used: dict[str, Named] = {}  # the data that it names
        self.all_named: dict[str, Named] = {}  # with what is not defined here
        self.image, self.namer, self.items = walk.image, walk.namer, walk.items
        self.constants: dict[str, int] = {}
        tables = sorted({each.table for each in self.items.values() if each.table is not None})
        self.tables = {address: number for number, address in enumerate(tables)}
        self.distances = Distances(walk)
        self.read = list(walk.jumps.tables.read)  # in its own section
        self.pointed_at: list[tuple[Section, int]] = []  # data among code

    def resolve(self) -> None:
        for item in self.walk.in_order():
            try:
                if item.place and item.op:
                    self._resolve(item, item.op, item.place)
                elif item.op and item.op.row.operation == "movw":
                    self._pair_halves(item, item.op)
            except GapError as gap:
                self.walk.note_gap(item, gap)
        self.distances.finish()
        if any(self.read) and not self.walk.section.is_readable:
            self.walk.gaps.append("it reads data in a section that may only be executed")

    def typed(self, prototypes: Prototypes) -> Iterator[Typed]:
        """The variables that it may reach."""
        for name, found in self.all_named.items():
            offsets = {name: 0}
            for each in found.section.symbols_down_from(found.end - 1) if found.section else ():
                if each.address < found.start:
                    break
                offsets[each.name] = each.address - found.own.start
            for variable, offset in offsets.items():
                if type_ := prototypes.variable(variable):
                    yield Typed(f"@{name}", offset, type_.size, type_.padding)

    def _constant(self, text: str) -> Operand:
        return Operand("c", self.constants.setdefault(text, len(self.constants)))

    def _named(self, value: Relocatable) -> Named:
        found = self.neighbours.from_the_start(self.namer.named(value), self.provenance.joined)
        if found.section and not self.used.get(found.name, found._replace(modifier="")).modifier:
            self.used[found.name] = found
        self.all_named[found.name] = found
        self.namer.record(found, self.provenance)
        if found.section and found.section.is_code:
            self.pointed_at.append((found.section, found.start))
        return found

    def _word(self, value: Relocatable, *, may_be_address: bool = True) -> str:
        if value.less or (value.modifier and not value.base):
            raise GapError("its value depends on where the code stands")
        if not value.base:
            number = value.offset % 2**32
            address = self.namer.address_in(number) if may_be_address else None
            if not address:
                if may_be_address and self.namer.may_be_address(number):
                    self.provenance.local_names.append(f"{number:#x}")
                return f"i32 {signed(number)}"
            value = address
        found = self._named(value)
        if (
            found.modifier == "got"
            and not found.offset
            and re.fullmatch(r"[A-Za-z_][\w.]*", found.name)
        ):
            return f"{found.name}(got)"
        if not found.offset:
            return "ptr " + found.symbol_text
        return f"ptr getelementptr (i8, ptr {found.symbol_text}, i32 {found.offset})"

    def _words(self, place: Relocatable, size: int, *, may_be_address: bool) -> str:
        section, address = self._pool_at(place, size)
        words = [
            self._word(self.image.read(section, at, 4), may_be_address=may_be_address)
            for at in range(address, address + size, 4)
        ]
        if len(words) == 1:
            return words[0]
        if any(" " not in each for each in words):
            raise GapError("its value depends on where the code stands")
        return f"{{ {', '.join(each[:3] for each in words)} }} {{ {', '.join(words)} }}"

    def _pool_at(self, place: Relocatable, size: int) -> tuple[Section, int]:
        found = self.image.locate(place)
        if not found or found[0].is_writable or (found[0].statement_at(found[1]) or _PAD).line:
            raise GapError("the input does not show the data that it reads")
        if (statement := found[0].statement_at(found[1])) and statement.code:
            raise GapError("it reads code as data")
        if found[0] is self.walk.section:
            self.read.append(range(found[1], found[1] + size))
        return found

    def _resolve(self, item: Item, op: Operation, place: Relocatable) -> None:
        statement, operands = item.statement, item.statement.operands
        if ":" in operands:
            if place.less or place.modifier:
                raise GapError("its value depends on where the code stands")
            set_part = self._set_byte if _BYTE.search(operands) else self._set_half
            set_part(item, op, self._named(place))
        elif self.image.may_misalign(self.walk.section, 4):
            raise GapError("it rounds pc down to a word, and its section may be misaligned")
        elif op.row.operation == "adr":
            self._address(item, op, place)
        elif op.row.operation == "vldr" and op.row.access_size >= 4:
            size = 4 * op.defs.bit_count()
            if "=" in operands:
                raise GapError("we do not read this kind of literal")
            constant = self._constant(self._words(place, size, may_be_address=False))
            item.op = op.with_operands([op.operands[0], constant, *op.operands[2:]])
        elif op.row.operation == "ldr":
            value = place if "=" in operands else self.image.read(*self._pool_at(place, 4), 4)
            is_small = (
                not value.base and (value.offset + _LARGEST_ADDEND) % 2**32 < 2 * _LARGEST_ADDEND
            )
            if self.image.hides_relocations and is_small:
                raise GapError(_HIDDEN)
            value, jumps = self.distances.with_pc_added(item, op, value), self.walk.jumps
            if jumps.far_tables and (key := jumps.tables.place_of(value)) in jumps.far_tables:
                table = Operand("j", self.tables[jumps.far_tables[key]])
                opcode = "tLEApcrelJT" if statement.is_thumb else "LEApcrelJT"
                item.op = named(opcode, op.values[0], table, condition=op.condition)
                return
            constant = self._constant(self._word(value))
            opcode, more = ("t2LDRpci", ()) if statement.is_thumb else ("LDRi12", (0,))
            item.op = named(opcode, op.values[0], constant, *more, condition=op.condition)
        elif op.row.operation == "ldrd" and "=" not in operands:
            constant = self._constant(self._words(place, 8, may_be_address=True))
            item.op = op.with_operands([*op.operands[:2], constant, *op.operands[3:]])
        else:
            raise GapError("we do not read this kind of literal")

    def _address(self, item: Item, op: Operation, place: Relocatable) -> None:
        section, address = self.image.locate(place) or (None, 0)
        if section is self.walk.section and address in self.tables:
            table = Operand("j", self.tables[address])
            item.op = named(op.opcode + "JT", op.values[0], table, condition=op.condition)
            return
        if self.namer.function_at(place):
            operand = Operand("s", self._named(place).text)
        elif section and (section.statement_at(address & ~1) or _PAD).mnemonic != "nop":
            raise GapError("it takes the address of a label in code")
        else:
            content = self._words(place, self._extent(item, op, place), may_be_address=False)
            operand = self._constant(content)
            if not self._is_only_loaded(item, op):
                self.provenance.local_names.append(content)
        item.op = named(op.opcode, op.values[0], operand, condition=op.condition)

    def _is_only_loaded(self, item: Item, op: Operation) -> list[Item]:
        """Its users, if all of them load from the very address."""
        users = users_of(self.walk, item, op.defs)
        name = re.escape(str(op.values[0]))
        whole = re.compile(rf".*\[{name}(:\d+)?\]|{name}, \{{.*")
        fits = all(
            each.op
            and each.op.row.loads
            and not each.op.row.stores
            and whole.fullmatch(plain_operands(each.statement.operands))
            for each in users
        )
        return users if fits else []

    def _extent(self, item: Item, op: Operation, place: Relocatable) -> int:
        """How much of the data at an `adr` the function may read."""
        if users := self._is_only_loaded(item, op):
            return 4 * max((each.op.defs & ~SP).bit_count() for each in users if each.op)
        section, start = self._pool_at(place, 0)
        self.pointed_at.append((section, start))
        ends = (e.address for e in section.symbols if e.is_function and e.address > start)
        limit = min(next(ends, section.end), start + _LARGEST_CONSTANT + 1)
        end = next(
            (
                at
                for at in range(start, limit)
                if (section.statement_at(at) or _PAD).mnemonic != "nop"
            ),
            limit,
        )
        if not 0 < end - start <= _LARGEST_CONSTANT:
            raise GapError("we cannot tell how much data it points to")
        return end - start + (start - end) % 4

    def _set_half(self, item: Item, op: Operation, found: Named) -> None:
        is_upper = op.row.operation == "movt"
        if op.row.operation not in ("movw", "movt") or (
            item.place and is_upper != ("upper" in item.statement.operands)
        ):
            raise GapError("we do not read this use of a half of an address")
        flags = f"target-flags(arm-{'hi' if is_upper else 'lo'}16) "
        operands = list(op.operands)
        operands[1 + is_upper] = Operand("s", found.text, 0, flags)
        item.op, item.is_as_written = op.with_operands(operands), False

    def _set_byte(self, item: Item, op: Operation, found: Named) -> None:
        """As execute-only code for ARMv6-M builds an address."""
        part = _BYTE.search(item.statement.operands)
        if not part or op.opcode not in ("tMOVi8", "tADDi8"):
            raise GapError("we do not read this use of a byte of an address")
        flags = f"target-flags(arm-{'hi' if part[1] == 'upper' else 'lo'}-{part[2]}-{part[3]}) "
        operands = list(op.operands)
        operands[op.kinds.index("i")] = Operand("s", found.text, 0, flags)
        item.op, item.is_as_written = op.with_operands(operands), False

    def _pair_halves(self, item: Item, op: Operation) -> None:
        """Once linked, `movw` and `movt` of an address are plain numbers."""
        if not (self.image.is_linked or self.image.hides_relocations):
            return
        tops = [
            e for e in users_of(self.walk, item, op.defs) if e.op and e.op.row.operation == "movt"
        ]
        numbers = {each.op.values[2] for each in tops if each.op}
        if len(numbers) != 1 or not isinstance(high := numbers.pop(), int):
            return
        number = high << 16 | int(op.values[1])
        if self.image.hides_relocations and high == op.values[1]:
            raise GapError(_HIDDEN)
        if address := self.namer.address_in(number):
            for each in (item, *tops):
                assert each.op
                self._set_half(each, each.op, self._named(address))
        elif self.namer.may_be_address(number):
            self.provenance.local_names.append(f"{number:#x}")
