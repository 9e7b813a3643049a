"""Follow a routine's control flow from its entry, and give each instruction its operation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from backend.machine_code.image import PLACE, GapError, Image, Routine, Statement, Value
from backend.machine_code.instructions.branches import special
from backend.machine_code.instructions.matching import match, match_vector
from backend.machine_code.instructions.operations import implicit, named
from backend.machine_code.instructions.spelling import (
    CONDITIONS,
    Mnemonic,
    plain_operands,
    readings,
)
from backend.machine_code.lifting.naming import Namer, quoted
from backend.machine_code.lifting.tables import Tables
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, Operand, block_reference, predicate
from isa.conditions import AL
from isa.registers import CALLEE_SAVED, PC, units, units_of
from isa.row import Flow

UNREAD = Operation("UNREAD")
_ANY_BLOCK, _ANY_TABLE = block_reference(0), Operand("j", 0)
_INDEXED = re.compile(r"pc, \[?(\w+), (\w+), lsl #2\]?")
_BYTE_TABLE = re.compile(r"\[pc, (\w+)\]|\[pc, (\w+), lsl #1\]")
_THUMB1_TABLE = re.compile(r"__gnu_thumb1_case_([su]?)([qhs])i")
_SYSTEM_CALLS = re.compile(r"(t2?)?(SVC|BKPT|HVC|SMC)")
_TO_THE_SYSTEM = units_of("r0 r1 r2 r3 r4 r5 r6 r7 r12")
_FROM_THE_SYSTEM = units_of("r0 r1 r2 r3 r12")


@dataclass(eq=False, slots=True)
class Item:
    statement: Statement
    op: Operation | None = None  # none for `nop` and `it`. Blocks and tables are yet to be numbered
    following: int | None = None  # the address that control may go on to
    targets: list[int] = field(default_factory=list)
    condition: int = AL
    callee: str = ""
    place: Value | None = None  # that it loads from, takes the address of, or takes a half of
    is_as_written: bool = False  # so its operation should encode to its bytes
    table: int | None = None  # the address of the jump table that it uses


def _mode(statement: Statement, thumb: str, arm: str) -> str:
    return thumb if statement.is_thumb else arm


class Walk:
    def __init__(
        self, image: Image, routine: Routine, namer: Namer, returns: Callable[[str], bool]
    ) -> None:
        self.image, self.routine, self.section = image, routine, routine.section
        self.namer, self.returns = namer, returns
        self.tables = Tables(image, routine)
        self.items: dict[int, Item] = {}
        self.gaps: list[str] = []
        self.caveats: list[str] = []
        self.runs_out = False  # so that it returns without saying so
        self._inside_it: set[int] = set()
        self._jumps_far: Item | None = None
        self._pending = [routine.start]
        entry = self.section.statement_at(routine.start)
        self.is_thumb = bool(entry and entry.is_thumb)
        while self._pending:
            self._run_from(self._pending.pop())
        opcodes = {each.op.opcode for each in self.items.values() if each.op}
        if self._jumps_far and "tBX_RET" in opcodes:
            self.note_gap(self._jumps_far, "it may call a part of its own function")
        for item in self.items.values():
            if self._inside_it.intersection(item.targets):
                self.note_gap(item, "it branches into an IT block")

    @cached_property
    def may_return(self) -> bool:
        flows = {each.op.flow for each in self.items.values() if each.op}
        return bool(self.gaps or flows & {Flow.RETURN, Flow.TAIL_CALL, Flow.JUMP})

    def note_gap(self, item: Item, why: object) -> None:
        statement = item.statement
        target = f"{statement.reference.offset:#x}" if statement.reference else ""
        shown = statement.text or statement.shown.replace(PLACE, target)
        self.gaps.append(f"'{shown}' at {statement.place}: {why}")
        item.op, item.is_as_written, item.place = UNREAD, False, None
        item.targets, item.callee, item.table = [], "", None

    def _run_from(self, address: int | None) -> None:
        routine, starts = self.routine, self.image.routines_by_start
        conditions: list[int] = []
        while address is not None and address not in self.items:
            statement = self.section.statement_at(address)
            entered = starts.get((self.section, address), routine)
            if not statement or entered is not self.routine:
                self.items[address] = self._past_the_end(address, entered)
                return
            item = self.items[address] = Item(statement, following=statement.end)
            try:
                self._read(item)
                if conditions:
                    self._inside_it.add(address)
                    self._require_condition(item, conditions)
                if statement.mnemonic[:2] == "it" and statement.is_thumb and not item.op:
                    first = CONDITIONS[statement.operands.strip().lower()]
                    conditions = [first ^ (each == "e") for each in statement.mnemonic[1:]]
            except (GapError, KeyError) as gap:
                self.note_gap(item, gap if isinstance(gap, GapError) else "we cannot read it")
                item.following = None
            self._pending += item.targets
            address = item.following

    @staticmethod
    def _require_condition(item: Item, conditions: list[int]) -> None:
        if item.condition != conditions.pop(0) or item.condition >= AL:
            raise GapError("its condition is not the one that its IT block gives it")
        if conditions and item.op and item.op.flow not in (Flow.NEXT, Flow.OPAQUE):
            raise GapError("it changes the flow of control before the end of its IT block")

    def _past_the_end(self, address: int, entered: Routine) -> Item:
        item = Item(Statement(address, 0, "", "", self.is_thumb, text="(the end)"))
        if entered is not self.routine:
            self._call(item, entered.name, is_tail=True)
        elif self.routine.is_fragment and address == self.section.end:
            item.op, self.runs_out = named(_mode(item.statement, "tBX_RET", "BX_RET")), True
        else:
            self.note_gap(item, "control runs into what is no instruction")
        return item

    def _read(self, item: Item) -> None:
        statement = item.statement
        if statement.problem:
            raise GapError(statement.problem)
        if statement.is_thumb != self.is_thumb:
            raise GapError("the function changes between ARM and Thumb")
        if control := special(statement.mnemonic):
            item.condition = control.condition
            self._control(item, control)
        elif statement.reference:
            self._referring(item, statement.reference)
        else:
            self._plain(item)
        if item.op and item.condition == AL and (item.op.is_barrier or item.op.flow is Flow.TRAP):
            item.following = None

    def _match(self, item: Item, operands: str, *, size: int = 0) -> Operation:
        statement = item.statement
        op = match(statement.mnemonic, operands, is_thumb=statement.is_thumb, size=size)
        for each in reversed(readings(statement.mnemonic)) if not op else ():
            op = op or match_vector(statement.mnemonic, operands, each.condition)
        if not op:
            mode = _mode(statement, "Thumb", "ARM")
            raise GapError(f"it is no {mode} instruction that we know")
        item.op, item.condition = op, op.condition
        return op

    def _plain(self, item: Item) -> None:
        statement = item.statement
        operands = statement.operands
        plain = operands if statement.code and not statement.line else plain_operands(operands)
        if "pc" in plain and self._with_pc(item, plain_operands(operands)):
            return
        op = self._match(item, operands, size=statement.size * bool(statement.code))
        # keystone prints a warning for a list that holds `sp` or stores `pc`.
        is_odd = "{" in plain and ("sp" in plain.partition("{")[2] or bool(op.uses & PC))
        item.is_as_written = op.row.has_meaning and not is_odd
        if op.defs & PC:
            self._leaving(item, op)
        elif op.opcode.endswith("HINT") and not op.values[0]:
            item.op = None
        elif _SYSTEM_CALLS.fullmatch(op.opcode):
            declared = [*implicit(_FROM_THE_SYSTEM, DEF), *implicit(_TO_THE_SYSTEM)]
            opcode = f"SYSTEM_{op.row.operation}_{op.values[0]}"
            item.op = Operation(opcode, [*predicate(op.condition), *declared])
            item.is_as_written = False

    def _referring(self, item: Item, reference: Value) -> None:
        """For now with operands that read and write the right registers."""
        operands = item.statement.operands
        item.place = reference
        if ":" in operands:
            self._match(item, re.sub(":.*", "#0", operands))
        else:
            self._match(item, re.sub(f"=?{PLACE}", "[sp]", operands))
        if item.op and item.op.defs & PC:
            raise GapError("we do not follow a jump through a literal")

    def _from_pc(self, statement: Statement, offset: int) -> Value:
        if not self.section.is_exact:
            raise GapError("it counts bytes of Thumb code, whose sizes a listing does not give")
        return Value(self.section, (statement.pc & ~3) + offset)

    def _with_pc(self, item: Item, plain: str) -> bool:
        """Whether it is a literal load, an `adr`, or a jump that no plain row stands for."""
        statement = item.statement
        stems = {each.name: each for each in readings(statement.mnemonic)}
        if literal := re.fullmatch(r"(.*)\[pc(?:, #(-?\d+))?\]", plain):
            item.statement = statement._replace(operands=literal[1] + PLACE, text=statement.shown)
            self._referring(item, self._from_pc(statement, int(literal[2] or 0)))
            return True
        reading = next(
            (stems[e] for e in ("add", "sub", "addw", "subw", "ldr", "mov") if e in stems), None
        )
        if not reading:
            return False
        item.condition = reading.condition
        if reading.sets_flags and plain.startswith("pc"):
            if not (found := re.fullmatch(r"pc, lr(?:, #(\d+))?", plain)) or reading.name == "add":
                raise GapError("we do not follow this return from an exception")
            opcode = _mode(statement, "t2SUBS_PC_LR", "SUBS_PC_LR")
            item.op = named(opcode, int(found[1] or 0), condition=item.condition)
        elif found := re.fullmatch(r"(r\d+|lr), pc, #(-?\d+)(?:, #(\d+))?", plain):
            offset = (
                int(found[2]) * (2**32 + 1) >> int(found[3]) & 2**32 - 1
                if found[3]
                else int(found[2])
            )
            self._address(
                item,
                found[1],
                self._from_pc(statement, -offset if "sub" in reading.name else offset),
            )
        elif (reading.name, plain) == ("mov", "lr, pc") and not statement.is_thumb:
            return self._call_by_hand(item)
        elif found := _INDEXED.fullmatch(plain):
            return self._indexed_jump(item, reading, found[1], found[2])
        elif found := re.fullmatch(r"pc, (\w+)(?:, (\w+))?", plain):
            return self._computed_jump(item, reading, found[1], found[2])
        else:
            return False
        return True

    def _call_by_hand(self, item: Item) -> bool:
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
        item.op = named(
            "BLX" if item.condition == AL else "BLX_pred", found[2], condition=item.condition
        )
        item.statement = item.statement._replace(size=8)
        item.following = jump.end
        return True

    def _address(self, item: Item, register: str, place: Value) -> None:
        opcode = _mode(item.statement, "t2LEApcrel", "LEApcrel")
        item.op, item.place = (
            named(opcode, register, Operand("c", 0), condition=item.condition),
            place,
        )

    def _switch(self, item: Item, start: int, targets: list[int], op: Operation) -> bool:
        if targets:
            item.op, item.targets, item.table = op, targets, start
            item.following = item.following if item.condition != AL else None
        return bool(targets)

    def _indexed_jump(self, item: Item, reading: Mnemonic, base: str, index: str) -> bool:
        statement, tables = item.statement, self.tables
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
        op = named("JUMP_THROUGH_ENTRY", base, index, 2, _ANY_TABLE)
        return self._switch(item, start, tables.of_addresses(start), op)

    def _computed_jump(self, item: Item, reading: Mnemonic, first: str, second: str | None) -> bool:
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
        if register == "lr":
            item.op = named(_mode(statement, "tBX_RET", "BX_RET"), condition=condition)
            return
        if register == "pc":
            raise GapError("the function changes between ARM and Thumb")
        start = tables.word_after(statement.end)
        if condition == AL and self._takes_address_of(statement, start):
            slots = tables.of_branches(start) or tables.of_addresses(start)
            slots = slots or tables.of_offsets(start, 4, scale=1, is_signed=True)
            op = named(_mode(statement, "tBR_JTr", "BR_JTr"), register, _ANY_TABLE)
            if self._switch(item, start, slots, op):
                return
        if statement.is_thumb and not is_exchange:
            raise GapError("we cannot tell where it jumps")
        if not units(register) & CALLEE_SAVED:
            item.op = named(_mode(statement, "tTAILJMPr", "TAILJMPr"), register)
            return
        opcode = _mode(statement, "tBX", "BX" if condition == AL else "BX_pred")
        item.op = named(opcode, register, condition=condition)
        self._note_jump(statement)

    def _note_jump(self, statement: Statement) -> None:
        self.caveats.append(f"we do not know which registers '{statement.shown}' hands on")

    def _takes_address_of(self, jump: Statement, table: int) -> bool:
        return any(
            each.place
            and each.op
            and "LEA" in each.op.opcode
            and self.image.locate(each.place) == (self.section, table)
            for each in self.items.values()
        )

    def _leaving(self, item: Item, op: Operation) -> None:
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
            opcode = _mode(statement, "t2LDMIA_RET", "LDMIA_RET")
            item.op = named(opcode, "sp", "sp", "pc", condition=op.condition)
        elif op.row.loads and not op.uses & PC:
            self._note_jump(statement)
        else:
            raise GapError("we cannot tell where it jumps")

    def _control(self, item: Item, control: Mnemonic) -> None:
        statement, name = item.statement, control.name
        register = plain_operands(statement.operands.partition(",")[0])
        if name in ("it", "nop"):
            return
        if name == "adr":
            offset = re.fullmatch(r"\w+, #(-?\d+)", plain_operands(statement.operands))
            if not (statement.reference or offset):
                raise GapError("we cannot read it")
            self._address(
                item,
                register,
                statement.reference or self._from_pc(statement, int(offset[1] if offset else 0)),
            )
        elif name in ("tbb", "tbh"):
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
        elif name == "blx":
            opcode = _mode(statement, "tBLXr", "BLX" if item.condition == AL else "BLX_pred")
            item.op = named(opcode, register, condition=item.condition)
            item.following = item.following if self._has_code_after(item) else None
        else:
            raise GapError("we do not follow it")
        if item.op and item.op.row.operand_problem(item.op.values) and not item.place:
            raise GapError("it has no encoding")

    def _direct(self, item: Item, name: str, register: str, target: Value) -> None:
        statement, condition = item.statement, item.condition
        place, callee = self.image.locate(target), self.namer.function_at(target)
        is_inside = place is not None and place[0] is self.section
        is_inside &= not callee or (callee == self.routine.name and name[:2] != "bl")
        if is_inside and name == "bl" and self.is_thumb and self.image.target.lacks_thumb2:
            name, self._jumps_far = "b", self._jumps_far or item  # nothing else reaches as far
        if is_inside and place and name[:2] != "bl":
            item.targets = [place[1]]
            if not self.section.statement_at(place[1]) and place[1] != self.section.end:
                raise GapError("it branches to what is no instruction")
            if name != "b":
                item.op = named("t" + name.upper(), register, _ANY_BLOCK)
            else:
                opcode = _mode(statement, "t2B", "B") + "cc" * (condition != AL)
                item.op = named(opcode, _ANY_BLOCK, condition=condition)
        elif not callee or name[0] == "c":
            raise GapError("it leads to no function that has a name")
        elif helper := _THUMB1_TABLE.fullmatch(callee):
            size = {"q": 1, "h": 2, "s": 4}[helper[2]]
            start = self.tables.word_after(statement.end) if size == 4 else statement.end
            slots = self.tables.of_offsets(
                start, size, scale=2 - (size == 4), is_signed=helper[1] != "u"
            )
            if not self._switch(item, start, slots, named("JUMP_TO_ENTRY", "r0", _ANY_TABLE)):
                raise GapError("we cannot find its table")
        else:
            self._call(item, callee, is_tail=name == "b")

    def _call(self, item: Item, callee: str, *, is_tail: bool) -> None:
        statement, condition = item.statement, item.condition
        if is_tail:
            opcode = _mode(statement, "tTAILJMPdND", "TAILJMPd")
        else:
            opcode = _mode(statement, "tBL", "BL" if condition == AL else "BL_pred")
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
        return bool(self.section.statement_at(address)) and (
            address != self.routine.end
            and (self.section, address) not in self.image.routines_by_start
        )
