"""What the code of a callee in the same file shows of it."""

import re
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from backend.binary.formats.routines import leaves
from backend.binary.instructions.branches import special
from backend.binary.instructions.operations import FLAGS, accesses
from backend.binary.instructions.spelling import plain_operands
from backend.binary.lifting.guesses import R0, SCRATCH
from backend.binary.lifting.naming import Namer
from backend.binary.lifting.register_flow import EVERYTHING, RegisterFlow
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.signatures import ARGUMENTS, INDIRECT_CALLEE, Signature
from backend.memo import cached_method
from isa.registers import CALLEE_SAVED, LR, SP, units_of
from isa.row import CALL, Flow

_MAY_LEAVE = re.compile(r"bx|eret|rfe|\.|\S+ pc\b|(pop|ldm).*pc\}")
_IP, _HIGH = units_of("r12"), units_of("r8 r9 r10 r11")
_MOST_CALLEES = 200
_ALWAYS_CLOBBERED = units_of("r12 lr")  # a veneer may take r12


class Callee(NamedTuple):
    signature: Signature = Signature()
    clobbers: int = SCRATCH
    reads: int = 0  # surely, by its own code
    may_read: int | None = None  # None unless all its code is known
    borrows: int = 0  # callee-saved registers that it reads, and does not save
    is_unread: bool = False  # in part, so that its compiler may know it to clobber less


class _Effects(NamedTuple):
    writes: int  # by its own code
    callees: set[str]  # with "" for what is not known


class Callees:
    def __init__(
        self,
        namer: Namer,
        walk: Callable[[str], RoutineWalk],
        signature_of: Callable[[str], Signature],
    ) -> None:
        self._namer, self._walk, self._signature_of = namer, walk, signature_of
        # The linker may put other code in the place of a weak symbol's.
        self.known = namer.image.routines.keys() - namer.image.weak
        self.never_returning: Container[str] | None = None  # if the compiler has said which
        self._returning: dict[str, bool] = {}

    @cached_method
    def _effects(self, name: str) -> _Effects:
        walk = self._walk(name)
        writes, callees = 0, {""} if walk.gaps or walk.jumps.caveats else set()
        for item in walk.items.values():
            if op := item.op:
                writes |= accesses(op).writes
                if op.flow is CALL or op.flow is Flow.TAIL_CALL:
                    callees.add(item.callee)
        return _Effects(writes, callees)

    def _clobbers(self, name: str) -> int | None:
        """GCC keeps values in scratch registers across a call that it knows to leave them alone.

        None if some of the code cannot be read.
        """
        written, reached, seen = _ALWAYS_CLOBBERED, [name], {name}
        for each in reached:
            writes, callees = self._effects(each)
            written |= writes
            runs_off = bool(self._namer.what_follows) and self._namer.what_follows in callees
            if runs_off or self._walk(each).gaps or len(reached) > _MOST_CALLEES:
                return None
            if not callees <= self.known:
                return SCRATCH
            reached += sorted(callees - seen)
            seen |= callees
        return written & SCRATCH

    def _by_its_code(self, name: str, signature: Signature) -> Callee:
        flow, effects = RegisterFlow(self._walk(name), lambda _: SCRATCH), self._effects(name)
        passed = FLAGS | (EVERYTHING & ~LR if name.startswith("OUTLINED") else ARGUMENTS | _IP)
        reads = flow.live_after({}, surely=True)[-1]
        unsaved = (effects.writes | reads) & CALLEE_SAVED
        for item, each in zip(flow.items, flow.accesses, strict=True):
            if item.op and item.op.row.stores and each.reads & SP:
                unsaved &= ~each.reads
            elif item.op and item.op.opcode == "tMOVr":  # Thumb-1 pushes these through low ones
                unsaved &= ~(each.reads & _HIGH)
            if not unsaved:
                break
        known = self._clobbers(name)
        clobbers = (SCRATCH if known is None else known) | unsaved & effects.writes
        may_read = None
        if not effects.callees:
            # A register that only some paths set comes back as it was on the others.
            returns = [at for at, e in enumerate(flow.items) if e.op and e.op.flow is Flow.RETURN]
            may_read = (
                flow.live_after(dict.fromkeys(returns, clobbers & signature.possible_results))[-1]
                & passed
            )
        return Callee(signature, clobbers, reads & passed, may_read, unsaved & reads, known is None)

    def _ways_out(self, name: str) -> Iterator[str]:
        """What it jumps on to, with "" for all else. This needs no walk, and so no other answer."""
        routine = self._namer.image.routines[name]
        extent, last = self._namer.image.extent_of(routine), None
        for each in routine.section.statements_in(extent):
            control = special(each.mnemonic)
            last = last if control and control.name == "nop" else each
            if not each.reference:
                is_out = _MAY_LEAVE.match(f"{each.mnemonic} {plain_operands(each.operands)}")
                if is_out or each.problem:
                    yield ""
            elif control and control.name in ("b", "cbz", "cbnz"):
                section, address = self._namer.image.locate(each.reference) or (None, 0)
                if section is not routine.section or address not in extent:
                    yield self._namer.function_at(each.reference) or ""
        if not last or not leaves(last) or (routine.is_fragment and last.mnemonic[:2] == "bl"):
            yield ""

    def _plainly_returns(self, name: str) -> bool | None:
        """None where that takes its code to tell."""
        if self.never_returning is not None:
            return name not in self.never_returning
        if name in self._returning:
            return self._returning[name]
        if name and not self._signature_of(name).returns:
            return False
        return None if name in self.known else True

    def returns(self, name: str) -> bool:
        """Whether it may: a search, depth first, along the jumps from one function to another."""
        path, seen = [("", iter([name]))], set[str]()
        while path:
            onward = next(path[-1][1], None)
            if onward is None:
                path.pop()
            elif (plainly := self._plainly_returns(onward)) is None and onward not in seen:
                seen.add(onward)
                path.append((onward, self._ways_out(onward)))
            elif plainly:
                self._returning |= {each: True for each, _ in path}
                return True
        self._returning |= dict.fromkeys(seen, False)
        return False

    @cached_method
    def get(self, name: str) -> Callee:
        if name == "__aeabi_read_tp":
            return Callee(Signature(0, R0), _ALWAYS_CLOBBERED | R0)
        signature = self._signature_of(name or INDIRECT_CALLEE)
        if name in self.known and not self._walk(name).gaps:
            return self._by_its_code(name, signature)
        return Callee(signature, is_unread=name in self.known)
