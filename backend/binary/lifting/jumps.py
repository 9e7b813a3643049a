"""Branches, calls, returns and jumps through tables: where each leads, and its operation."""

import re
from collections.abc import Callable

from backend.binary.image import GapError, Image, Relocatable, Routine, Section, Statement
from backend.binary.instructions.branches import OF_LOOPS
from backend.binary.instructions.matching import match
from backend.binary.instructions.operations import loop_branch, named
from backend.binary.instructions.spelling import (
    Mnemonic,
    plain_operands,
    readings,
)
from backend.binary.lifting.items import Item, by_mode
from backend.binary.lifting.naming import Namer, quoted
from backend.binary.lifting.tables import JumpTables
from backend.mir.instruction import Operation
from backend.mir.operands import Operand, block_reference
from isa.conditions import AL
from isa.registers import CALLEE_SAVED, PC, units

_ANY_BLOCK, _ANY_TABLE = block_reference(0), Operand("j", 0)
_BYTE_TABLE = re.compile(r"\[pc, (\w+)\]|\[pc, (\w+), lsl #1\]")
_LONGEST_PROLOGUE = 64
_THUMB1_TABLE = re.compile(r"__gnu_thumb1_case_([su]?)([qhs])i")


def _enters_in_the_wrong_state(branch: Statement, name: str, section: Section, at: int) -> bool:
    """An assembler or a linker would choose between `bl` and `blx`, or add a veneer."""
    entry = section.statement_at(at) if branch.code and not branch.unrelocated else None
    return entry is not None and (entry.is_thumb != branch.is_thumb) != (name == "blx")


class Jumps:
    """Of one routine. `items` are its instructions so far, and `returns` is asked of callees."""

    def __init__(
        self,
        image: Image,
        routine: Routine,
        namer: Namer,
        returns: Callable[[str], bool],
        items: dict[int, Item],
    ) -> None:
        self.image, self.routine, self.section = image, routine, routine.section
        self.namer, self.returns, self.items = namer, returns, items
        self.tables = JumpTables(image, routine)
        self.far_tables: dict[tuple[Section, int], int] = {}  # each goes by its jump's address
        self.caveats: list[str] = []
        self.far_jump: Item | None = None  # a `bl` of Thumb-1 that stays in the function

    def call_by_hand(self, item: Item) -> bool:
        """Before ARMv5 an indirect call is `mov lr, pc` and a jump."""
        jump = self.section.statement_at(item.statement.end)
        names = (
            {e.name for e in readings(jump.mnemonic) if e.condition == item.condition}
            if jump
            else ()
        )
        found = jump and re.fullmatch(r"(pc, )?(r\d+)", plain_operands(jump.operands))
        if not (jump and found and ("mov" if found[1] else "bx") in names):
            return False
        opcode = "BLX_pred" if item.condition != AL else "BMOVPCRX_CALL" if found[1] else "BLX"
        item.op = named(opcode, found[2], condition=item.condition)
        item.statement = item.statement._replace(size=8)
        item.following = jump.end
        return True

    def _switch(self, item: Item, start: int, targets: list[int], op: Operation) -> bool:
        is_thumb = item.statement.is_thumb
        may_exchange = not is_thumb or item.statement.mnemonic.startswith(("bx", "ldr"))
        if may_exchange and any(each & 1 != is_thumb for each in targets):
            raise GapError("an entry of its table changes between ARM and Thumb")
        if targets:
            item.op, item.targets, item.table = op, [each & ~1 for each in targets], start
            item.following = item.following if item.condition != AL else None
        return bool(targets)

    def _through_the_data(self, item: Item, op: Operation, size: int, *, is_signed: bool) -> bool:
        found = self.tables.by_its_label(item.statement, size, is_signed=is_signed)
        return found is not None and self._far_switch(item, *found, op, size)

    def _far_switch(
        self, item: Item, table: tuple[Section, int], targets: list[int], op: Operation, size: int
    ) -> bool:
        """Proofs take a table to be aligned for its entries."""
        if table[1] % size or self.image.may_misalign(table[0], size):
            raise GapError("its jump table may be misaligned")
        self.far_tables[table] = item.statement.address
        return self._switch(item, item.statement.address, targets, op)

    def _by_a_loaded_distance(self, item: Item, index: str) -> bool:
        """Its load is taken to give the place of a word in a table of the usual kind."""
        load = self.items.get(item.statement.address - 4)
        text = load and f"{load.statement.mnemonic} {plain_operands(load.statement.operands)}"
        found = re.fullmatch(rf"ldr(s?)([bh]) {index}, \[(\w+, \w+)\]", text or "")
        size = 1 if found and found[2] == "b" else 2
        op = named("BR_JTr", index, _ANY_TABLE)
        if not (
            load and found and self._through_the_data(item, op, size, is_signed=bool(found[1]))
        ):
            return False
        load.op = match("add", f"{index}, {found[3]}, lsl #{3 - size}", is_thumb=False)
        load.is_as_written = False
        item.enters_table = True
        return True

    def indexed_jump(self, item: Item, reading: Mnemonic, base: str, index: str) -> bool:
        statement, tables = item.statement, self.tables
        through = named("JUMP_THROUGH_ENTRY", base, index, 2, _ANY_TABLE)
        if item.condition == AL and not statement.is_thumb:
            if (reading.name, base) == ("add", "pc") and self._by_a_loaded_distance(item, index):
                return True
            if reading.name == "ldr" and self._through_the_data(item, through, 4, is_signed=False):
                return True
        if base == "pc" and not statement.is_thumb:
            is_load = reading.name == "ldr"
            slots = (
                tables.of_addresses(statement.pc)
                if is_load
                else tables.of_bounded_slots(statement, index)
            )
            return self._switch(
                item, statement.pc, slots, named("JUMP_TO_ENTRY", index, _ANY_TABLE)
            )
        if reading.name != "ldr" or item.condition != AL:
            return False
        start = tables.word_after(statement.end)
        return self._switch(item, start, tables.of_addresses(start), through)

    def jump_by_bytes(self, item: Item, register: str) -> bool:
        """What LLVM has for `tbb` in Thumb-1. It begins with `add r0, pc`."""
        statement = item.statement
        for wanted in ("ldrb {0}, [{0}, #4]", "lsls {0}, {0}, #1", "add pc, {0}"):
            found = self.section.statement_at(statement.end)
            text = found and f"{found.mnemonic} {plain_operands(found.operands)}"
            if not found or text != wanted.format(register):
                return False
            statement = found
        start = self.tables.word_after(statement.end)
        slots = self.tables.of_offsets(start, 1, ahead=statement.pc - start)
        if slots:
            item.statement = item.statement._replace(size=statement.end - item.statement.address)
        return self._switch(item, start, slots, named("JUMP_TO_ENTRY", register, _ANY_TABLE))

    def computed_jump(self, item: Item, reading: Mnemonic, first: str, second: str | None) -> bool:
        statement, tables = item.statement, self.tables
        if reading.name == "add" and second and not statement.is_thumb and item.condition == AL:
            start = tables.word_after(statement.end)
            slots = tables.of_offsets(start, 4, scale=1, is_signed=True)
            return self._switch(item, start, slots, named("BR_JTadd", first, second, _ANY_TABLE))
        if reading.name != "mov" or second:
            return False
        self._jump_to(item, first, is_exchange=False)
        return True

    def _jump_to(self, item: Item, register: str, *, is_exchange: bool) -> None:
        statement, tables, condition = item.statement, self.tables, item.condition
        if register == "lr" and statement.is_thumb and not is_exchange:
            # It can return neither to ARM code nor from an exception.
            item.op = named("tBRIND", "lr", condition=condition)
            self._note_jump(statement)
            return
        if register == "lr":
            opcode = by_mode(statement, "tBX_RET", "BX_RET" if is_exchange else "MOVPCLR")
            item.op = named(opcode, condition=condition)
            return
        if register == "pc":
            raise GapError("the function changes between ARM and Thumb")
        start = tables.word_after(statement.end)
        if condition == AL and self._takes_address_of(start):
            slots = tables.of_branches(start)
            item.enters_table = bool(slots)
            slots = slots or tables.of_addresses(start)
            slots = slots or tables.of_offsets(start, 4, scale=1, is_signed=True)
            index = [register] if statement.is_thumb else []  # which it names, but does not use
            op = named(by_mode(statement, "t2BR_JT", "BR_JTr"), register, *index, _ANY_TABLE)
            if self._switch(item, start, slots, op):
                return
        if statement.is_thumb and not is_exchange:
            if found := tables.apart.get(statement.address):
                self._far_switch(item, *found, named("tBR_JTr", register, _ANY_TABLE), 4)
                return
            raise GapError("we cannot tell where it jumps")
        if not units(register) & CALLEE_SAVED:
            opcode = by_mode(statement, "tTAILJMPr", "TAILJMPr" if is_exchange else "TAILJMPr4")
            item.op = named(opcode, register)
            return
        opcode = by_mode(statement, "tBX", "BX" if condition == AL else "BX_pred")
        item.op = named(opcode, register, condition=condition)
        self._note_jump(statement)

    def _note_jump(self, statement: Statement) -> None:
        self.caveats.append(f"we do not know which registers '{statement.shown}' hands on")

    def _takes_address_of(self, table: int) -> bool:
        return any(
            each.place
            and each.op
            and each.op.row.operation == "adr"
            and self.image.locate(each.place) == (self.section, table)
            for each in self.items.values()
        )

    def leaving(self, item: Item, op: Operation) -> None:
        """It writes `pc`. To pop it is to return."""
        statement, values = item.statement, op.values
        item.is_as_written = False
        if op.opcode == "tPOP":
            item.op, item.is_as_written = Operation("tPOP_RET", op.operands), True
        elif op.opcode.endswith("LDMIA_UPD") and values[0] == "sp":
            item.op = Operation(op.opcode.replace("UPD", "RET"), op.operands, op.output_count)
            item.is_as_written = True
        elif "LDR_POST" in op.opcode and plain_operands(statement.operands) in (
            "{pc}",
            "pc, [sp], #4",
        ):
            opcode = by_mode(statement, "t2LDMIA_RET", "LDMIA_RET")
            item.op = named(opcode, "sp", "sp", "pc", condition=op.condition)
        elif op.row.loads and not op.uses & PC:
            self._note_jump(statement)
        else:
            raise GapError("we cannot tell where it jumps")

    def control(self, item: Item, control: Mnemonic) -> None:
        statement, name = item.statement, control.name
        register = plain_operands(statement.operands.partition(",")[0])
        if name in ("tbb", "tbh"):
            found = _BYTE_TABLE.fullmatch(plain_operands(statement.operands))
            index = found and found[1 + (name == "tbh")]
            slots = self.tables.of_offsets(statement.pc, 1 + (name == "tbh"))
            if not index or not self._switch(
                item, statement.pc, slots, named("JUMP_TO_ENTRY", index, _ANY_TABLE)
            ):
                raise GapError("we cannot find its table")
        elif statement.reference:
            self._direct(item, name, register, statement.reference)
        elif name == "bx":
            self._jump_to(item, register, is_exchange=True)
        elif name == "bxns":
            item.op = named("tBXNS", register, condition=item.condition)
            self._note_jump(statement)
        elif name == "blx":
            opcode = by_mode(statement, "tBLXr", "BLX" if item.condition == AL else "BLX_pred")
            item.op = named(opcode, register, condition=item.condition)
            item.following = item.following if self._has_code_after(item) else None
        else:
            raise GapError("we do not follow it")
        if item.op and item.op.row.operand_problem(item.op.values):
            raise GapError("it has no encoding")

    def _direct(self, item: Item, name: str, register: str, target: Relocatable) -> None:
        statement, condition = item.statement, item.condition
        place, callee = self.image.locate(target), self.namer.function_at(target)
        is_inside = place is not None and place[0] is self.section
        is_inside &= not callee or (callee == self.routine.name and name[:2] != "bl")
        if is_inside and name == "bl" and statement.is_thumb and self.image.target.lacks_thumb2:
            stub = place and self.section.statement_at(place[1])
            if (
                stub
                and stub.mnemonic == "bx"
                and (through := plain_operands(stub.operands)) != "lr"
            ):
                item.op = named("tBLXr", through)  # as ARMv4T calls through a pointer
                return
            name, self.far_jump = "b", self.far_jump or item  # nothing else reaches as far
        if is_inside and place and name[:2] != "bl":
            item.targets = [place[1]]
            if not self.section.statement_at(place[1]) and place[1] != self.section.end:
                raise GapError("it branches to what is no instruction")
            if name in OF_LOOPS:
                counters = plain_operands(statement.operands).split(", ")[:-1]
                opcode = "t2WLS" if name == "wls" else "t2LEUpdate" if counters else "t2LE"
                item.op = loop_branch(opcode, counters[-1:], _ANY_BLOCK)
            elif name != "b":
                item.op = named("t" + name.upper(), register, _ANY_BLOCK)
            else:
                opcode = by_mode(statement, "t2B", "B") + ("cc" if condition != AL else "")
                item.op = named(opcode, _ANY_BLOCK, condition=condition)
        elif not callee or name[0] != "b":
            raise GapError("it leads to no function that has a name")
        elif place and _enters_in_the_wrong_state(statement, name, *place):
            raise GapError(f"it enters {callee} in the wrong state, of ARM and Thumb")
        elif helper := _THUMB1_TABLE.fullmatch(callee):
            size = {"q": 1, "h": 2, "s": 4}[helper[2]]
            start = self.tables.word_after(statement.end) if size == 4 else statement.end
            slots = self.tables.of_offsets(
                start, size, scale=2 - (size == 4), is_signed=helper[1] != "u"
            )
            if not self._switch(item, start, slots, named("JUMP_TO_ENTRY", "r0", _ANY_TABLE)):
                raise GapError("we cannot find its table")
        else:
            self.call(item, callee, is_tail=name == "b")

    def call(self, item: Item, callee: str, *, is_tail: bool) -> None:
        statement, condition = item.statement, item.condition
        if is_tail:
            opcode = by_mode(statement, "tTAILJMPdND", "TAILJMPd")
        else:
            opcode = by_mode(statement, "tBL", "BL" if condition == AL else "BL_pred")
        item.op, item.callee = (
            named(opcode, Operand("s", quoted(callee)), condition=condition),
            callee,
        )
        if (
            not is_tail
            and condition == AL
            and not (self.returns(callee) and self._has_code_after(item))
        ):
            item.following = None

    def _has_code_after(self, item: Item) -> bool:
        """If a call has none, its callee does not return."""
        address = self.tables.start_after(item.statement.end)
        if item.condition != AL or (self.routine.is_fragment and address == self.section.end):
            return True
        following = self.section.statement_at(address)
        if not following or address not in (self.routine.end, self.routine.next_start):
            return bool(following)
        # Where no size is stated, the next label may be only a label.
        return self.routine.is_fragment and not self._needs_its_own_lr(address)

    def _needs_its_own_lr(self, address: int) -> bool:
        """Whether the code saves `lr` or returns to it, as none can that follows a call."""
        for _ in range(_LONGEST_PROLOGUE):
            if not (statement := self.section.statement_at(address)):
                break
            if re.search(r"\b(lr|pc\})", operands := plain_operands(statement.operands)):
                is_saved = statement.mnemonic.startswith(("push", "stm", "str"))
                return is_saved or (statement.mnemonic[:2], operands) == ("bx", "lr")
            address = statement.end
        return False
