"""Follow a routine's control flow from its entry, and give each instruction its operation."""

import re
from collections.abc import Callable

from backend.binary.image import PLACE, GapError, Image, Relocatable, Routine, Statement
from backend.binary.instructions.branches import special
from backend.binary.instructions.matching import match, match_vector, unpredictability
from backend.binary.instructions.operations import implicit, named
from backend.binary.instructions.spelling import (
    CONDITIONS,
    plain_operands,
    readings,
)
from backend.binary.lifting.items import UNREAD, Item, by_mode
from backend.binary.lifting.jumps import Jumps
from backend.binary.lifting.naming import Namer
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, Operand, predicate
from isa.conditions import AL
from isa.families.system import NEWER_HINTS, hint_number, switches_registers
from isa.registers import PC, units_of
from isa.row import Flow

_INDEXED = re.compile(r"pc, \[?(\w+), (\w+), lsl #2\]?")
_POPS_FROM_A_HANDLER = re.compile(r"ldm(?:ia|fd)? sp!, \{((?:r(?:\d|1[0-2]), )*)pc\} ?\^")
_SYSTEM_CALLS = ("svc", "bkpt", "hvc", "smc")
_TO_THE_SYSTEM = units_of("r0 r1 r2 r3 r4 r5 r6 r7 r12")
_FROM_THE_SYSTEM = units_of("r0 r1 r2 r3 r12")
_OPCODE_OF_HINT: dict[object, str] = {number: name for name, number in NEWER_HINTS.items()}
_BANKED = units_of("r8 r9 r10 r11 r12 lr")


def _as_opaque(item: Item, op: Operation, writes: int, reads: int) -> None:
    """For what does more than a compiler takes it to. The sides must agree in every register."""
    opcode = "_".join(["SYSTEM", op.row.operation, *map(str, op.values[: op.predicate_index])])
    declared = [*implicit(writes, DEF), *implicit(reads)]
    item.op, item.is_as_written = Operation(opcode, [*predicate(op.condition), *declared]), False


class RoutineWalk:
    def __init__(
        self, image: Image, routine: Routine, namer: Namer, returns: Callable[[str], bool]
    ) -> None:
        self.image, self.routine, self.section = image, routine, routine.section
        self.namer = namer
        self.items: dict[int, Item] = {}
        self.gaps: list[str] = []
        self.unpredictable: list[tuple[Statement, str]] = []  # each is a gap too
        self.jumps = Jumps(image, routine, namer, returns, self.items)
        self.runs_out = False  # so that it returns without saying so
        self.inside_it: set[int] = set()
        self._pending = [routine.start]
        entry = self.section.statement_at(routine.start)
        self.is_thumb = bool(entry and entry.is_thumb)
        try:
            self.sites = image.call_sites(routine)
        except GapError as gap:
            self.sites, self.gaps = None, [str(gap)]
        while self._pending:
            self._run_from(self._pending.pop())
        opcodes = {each.op.opcode for each in self.items.values() if each.op}
        if self.jumps.far_jump and "tBX_RET" in opcodes:
            self.note_gap(self.jumps.far_jump, "it may call a part of its own function")
        for item in self.items.values():
            if self.inside_it.intersection(item.targets):
                self.note_gap(item, "it branches into an IT block")

    def in_order(self) -> list[Item]:
        return sorted(self.items.values(), key=lambda each: each.statement.address)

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
                    self.inside_it.add(address)
                    self._require_condition(item, conditions)
                if statement.mnemonic[:2] == "it" and statement.is_thumb and not item.op:
                    first = CONDITIONS[statement.operands.strip().lower()]
                    conditions = [first ^ (each == "e") for each in statement.mnemonic[1:]]
            except (GapError, KeyError) as gap:
                self.note_gap(item, gap if isinstance(gap, GapError) else "we cannot read it")
                item.following = None
            if self.sites and item.op and item.op.flow is Flow.CALL:
                item.site = next((e for e in self.sites if statement.end - 1 in e.calls), None)
                if item.site and item.site.landing_pad is not None:
                    item.targets = [item.site.landing_pad]
            self._pending += item.targets
            address = item.following
        if conditions and address is not None:
            self.note_gap(self.items[address], "a branch leads into its IT block")

    @staticmethod
    def _require_condition(item: Item, conditions: list[int]) -> None:
        if item.condition != conditions.pop(0) or item.condition >= AL:
            raise GapError("its condition is not the one that its IT block gives it")
        if conditions and item.op and item.op.flow not in (Flow.NEXT, Flow.OPAQUE):
            raise GapError("it changes the flow of control before the end of its IT block")

    def _past_the_end(self, address: int, entered: Routine) -> Item:
        item = Item(Statement(address, 0, "", "", self.is_thumb, text="(the end)"))
        if self.namer.what_follows:
            self.jumps.call(item, self.namer.what_follows, is_tail=True)
        elif (entry := self.section.statement_at(address)) and entry.is_thumb != self.is_thumb:
            self.note_gap(item, "the function changes between ARM and Thumb")
        elif entered is not self.routine:
            self.jumps.call(item, entered.name, is_tail=True)
        elif self.routine.is_fragment and address == self.section.end:
            item.op, self.runs_out = named(by_mode(item.statement, "tBX_RET", "BX_RET")), True
        elif any(address in each for each in self.section.unseen):
            item.statement = item.statement._replace(text="...")
            self.note_gap(item, "the listing leaves out what is here, so give the whole function")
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
            if control.name == "adr":
                self._adr(item)
            elif control.name not in ("it", "nop"):
                self.jumps.control(item, control)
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
            if why := unpredictability(statement.mnemonic, operands, is_thumb=statement.is_thumb):
                self.unpredictable.append((statement, f"{why}, which is unpredictable"))
                raise GapError(f"it {why}, which is unpredictable")
            mode = by_mode(statement, "Thumb", "ARM")
            raise GapError(f"it is no {mode} instruction that we know")
        item.op, item.condition = op, op.condition
        return op

    def _plain(self, item: Item) -> None:
        statement = item.statement
        operands = statement.operands
        plain = operands if statement.code and not statement.line else plain_operands(operands)
        if "pc" in plain and self._with_pc(item, plain_operands(operands)):
            return
        op = self._match(item, operands, size=statement.size if statement.code else 0)
        # keystone prints a warning for a list that holds `sp` or stores `pc`.
        is_odd = "{" in plain and ("sp" in plain.partition("{")[2] or bool(op.uses & PC))
        item.is_as_written = op.row.has_meaning and not is_odd
        if op.defs & PC:
            self.jumps.leaving(item, op)
        elif (hint := hint_number(op.row, op.values)) == 0:
            item.op = None
        elif op.opcode == "t2HINT" and hint in _OPCODE_OF_HINT:
            item.op = named(_OPCODE_OF_HINT[hint])
        elif op.row.operation in _SYSTEM_CALLS:
            _as_opaque(item, op, _FROM_THE_SYSTEM, _TO_THE_SYSTEM)
        elif op.row.ordered and switches_registers(op.row, op.values):
            # Cortex-M switches only `sp`.
            banked = _BANKED if op.row.special_register(op.values) is None else 0
            _as_opaque(item, op, banked | op.defs, banked | op.uses)

    def _referring(self, item: Item, reference: Relocatable) -> None:
        """For now with operands that read and write the right registers."""
        operands = item.statement.operands
        item.place = reference
        if ":" in operands:
            self._match(item, re.sub(":.*", "#0", operands))
        else:
            self._match(item, re.sub(f"=?{PLACE}", "[sp]", operands))
        if item.op and item.op.defs & PC:
            raise GapError("we do not follow a jump through a literal")

    def _from_pc(self, statement: Statement, offset: int) -> Relocatable:
        if not self.section.is_exact:
            raise GapError("it counts bytes of Thumb code, whose sizes a listing does not give")
        return Relocatable(self.section, (statement.pc & ~3) + offset)

    def _with_pc(self, item: Item, plain: str) -> bool:
        """Whether it is a literal load, an `adr`, or a jump that no plain row stands for."""
        statement = item.statement
        stems = {each.name: each for each in readings(statement.mnemonic)}
        if literal := re.fullmatch(r"(.*)\[pc(?:, #(-?\d+))?\]", plain):
            item.statement = statement._replace(operands=literal[1] + PLACE, text=statement.shown)
            self._referring(item, self._from_pc(statement, int(literal[2] or 0)))
            return True
        popped = _POPS_FROM_A_HANDLER.fullmatch(f"{statement.mnemonic} {plain}")
        if popped and not statement.is_thumb:
            # The mode's own `lr` is out of sight once it has returned.
            item.prelude = self._match(item, f"sp!, {{{popped[1]}lr}}")
            item.op = named("SUBS_PC_LR", 0)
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
            opcode = by_mode(statement, "t2SUBS_PC_LR", "SUBS_PC_LR")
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
            return self.jumps.call_by_hand(item)
        elif reading.name == "add" and (found := re.fullmatch(r"(r\d), pc", plain)):
            return self.jumps.jump_by_bytes(item, found[1])
        elif found := _INDEXED.fullmatch(plain):
            return self.jumps.indexed_jump(item, reading, found[1], found[2])
        elif found := re.fullmatch(r"pc, (\w+)(?:, (\w+))?", plain):
            return self.jumps.computed_jump(item, reading, found[1], found[2])
        else:
            return False
        return True

    def _address(self, item: Item, register: str, place: Relocatable) -> None:
        opcode = by_mode(item.statement, "t2LEApcrel", "LEApcrel")
        item.op, item.place = (
            named(opcode, register, Operand("c", 0), condition=item.condition),
            place,
        )

    def _adr(self, item: Item) -> None:
        statement = item.statement
        register, _, rest = plain_operands(statement.operands).partition(", ")
        if not (statement.reference or re.fullmatch(r"#-?\d+", rest)):
            raise GapError("we cannot read it")
        self._address(
            item, register, statement.reference or self._from_pc(statement, int(rest[1:]))
        )
