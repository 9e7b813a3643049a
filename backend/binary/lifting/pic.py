"""Position-independent code loads a symbol's distance from one instruction, which then adds `pc`.
Where nothing else uses the distance, to load the symbol itself and add nothing does the same.
"""

import re
from functools import cached_property

from backend.binary.image import GapError, Relocatable
from backend.binary.instructions.matching import match
from backend.binary.instructions.operations import FLAGS, accesses
from backend.binary.instructions.spelling import plain_operands
from backend.binary.lifting.items import UNREAD, Item
from backend.binary.lifting.walk import RoutineWalk
from backend.mir.instruction import Operation
from isa.conditions import AL, opposite, suffix
from isa.registers import CALLEE_SAVED, CPSR, PC
from isa.row import Flow


def users_of(walk: RoutineWalk, item: Item, register: int) -> list[Item]:
    """The instructions that may read what `item` writes to this register."""
    users, seen = [], set()
    pending = [(item.following, item.condition)]
    while pending:
        address, condition = state = pending.pop()
        if address is None or state in seen or not (this := walk.items.get(address)):
            continue
        seen.add(state)
        reads, writes = accesses(this.op) if this.op else (0, 0)
        if condition != AL and this.condition == opposite(condition):
            pending.append((this.following, condition))
            continue
        if reads & register:
            users.append(this)
        is_call = this.op is not None and this.op.flow is Flow.CALL
        is_lost = writes & register or (is_call and _is_lost_in(walk, this, register))
        if not (is_lost and this.condition in (AL, condition)):
            onwards = AL if writes & FLAGS or is_call else condition
            pending += [(each, onwards) for each in (this.following, *this.targets)]
    return list(dict.fromkeys(users))


def _is_lost_in(walk: RoutineWalk, call: Item, register: int) -> bool:
    may_keep = call.callee in walk.image.routines or call.callee == "__aeabi_read_tp"
    return not register & CALLEE_SAVED and (not may_keep or register == 1)


class Distances:
    def __init__(self, walk: RoutineWalk) -> None:
        self.walk, self.image, self.items = walk, walk.image, walk.items
        self._reads_pc = {e for e in self.items.values() if e.op and e.op.uses & PC}
        self._settled: set[Item] = set()

    def finish(self) -> None:
        """Once every literal has been through `with_pc_added`."""
        for item in sorted(self._reads_pc, key=lambda each: each.statement.address):
            if item in self._settled and self._is_fed_only_by_literals(item):
                self._without_pc(item)
            elif item.op is not UNREAD:
                self.walk.note_gap(item, "we cannot tell what it makes of pc")

    def with_pc_added(self, item: Item, op: Operation, value: Relocatable) -> Relocatable:
        """The literal's value, or the address that it gives once `pc` is added."""
        if not self._reads_pc:
            return value
        users = users_of(self.walk, item, op.defs)
        if len(users) != 1 or users[0] not in self._reads_pc:
            return value
        pc, section = users[0].statement.pc, self.walk.section
        if value.less is section:
            value = value._replace(less=None).moved(pc)
        elif not value.base and (self.image.is_linked or not self.image.hides_relocations):
            address = (value.offset + pc) % 2**32
            home = self.image.section_at(address) if self.image.is_linked else section
            if not home:
                raise GapError("the input does not show what it points to")
            value = Relocatable(home, address)
        else:
            return value
        self._settled |= {users[0], item}
        return value

    @cached_property
    def _sources(self) -> dict[int | None, list[Item]]:
        found: dict[int | None, list[Item]] = {}
        for each in self.items.values():
            for address in (each.following, *each.targets):
                found.setdefault(address, []).append(each)
        return found

    def _is_fed_only_by_literals(self, reader: Item) -> bool:
        """Whether each path to it has passed a literal load that was made for it."""
        assert reader.op
        register = reader.op.uses & ~(PC | CPSR)
        if register.bit_count() != 1:
            return False
        pending, seen = [reader], set()
        while pending:
            address = pending.pop().statement.address
            if address == self.walk.routine.start:
                return False
            for each in self._sources.get(address, ()):
                writes = each.op is not None and accesses(each.op).writes & register
                is_skipped = reader.condition != AL and each.condition == opposite(reader.condition)
                if writes and not is_skipped:
                    if each not in self._settled or each in self._reads_pc:
                        return False
                    if each.condition in (AL, reader.condition):
                        continue
                if each not in seen:
                    seen.add(each)
                    pending.append(each)
        return True

    def _without_pc(self, item: Item) -> None:
        statement, op = item.statement, item.op
        assert op
        found = re.fullmatch(
            r"(\w+), (\[?)(?:pc, (\w+)|(\w+), pc|pc)\]?", plain_operands(statement.operands)
        )
        plain = None
        if found and found[2]:
            plain = match(
                statement.mnemonic, f"{found[1]}, [{found[3] or found[4]}]", is_thumb=False
            )
        elif found and op.row.operation in ("add", "addw") and not op.defs & CPSR:
            operands = f"{found[1]}, {found[3] or found[4] or found[1]}"
            plain = match("mov" + suffix(op.condition), operands, is_thumb=statement.is_thumb)
        item.op, item.is_as_written = plain, False
        if not plain:
            self.walk.note_gap(item, "we cannot tell what it makes of pc")
