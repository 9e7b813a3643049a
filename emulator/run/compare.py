"""Did two runs behave the same? Only what both of them got as far as can count against them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, zip_longest

from emulator.code.program import Program
from emulator.code.stack import CALL_ALIGNMENT
from emulator.code.step import Step
from emulator.encode import addresses
from emulator.run.inputs import FLAGS_WORD, PC_WORD, SP_WORD
from emulator.run.outcome import LEAVES, UNFINISHED, Access, Call, End, Fence, Outcome
from emulator.run.stack import RunStack
from emulator.witness import (
    Difference,
    OfControl,
    OfMemory,
    OfNewLoad,
    OfRegister,
    OfTailCall,
    OfVolatileAccesses,
)
from isa import registers
from isa.conditions import members, spell_flags
from isa.row import Flow

_WORDS = (1 << FLAGS_WORD) - 1 & ~registers.PC
_FLOAT_WORDS = slice(registers.FIRST_FLOAT_UNIT, FLAGS_WORD)


def _versions(outcome: Outcome) -> list[tuple[list[Access], Call | None]]:
    """The accesses up to each call, and then those after the last."""
    versions: list[tuple[list[Access], Call | None]] = []
    accesses: list[Access] = []
    for event in outcome.events:
        if isinstance(event, Call):
            versions.append((accesses, event))
            accesses = []
        else:
            accesses.append(event)
    return [*versions, (accesses, None)]


def written_bytes(accesses: list[Access]) -> dict[int, int]:
    stores = (each for each in accesses if each.is_store)
    return {address % 2**32: byte for each in stores for address, byte in each.bytes_by_address()}


def _stored_back(accesses: list[Access]) -> set[int]:
    """The bytes that are only ever written with what has been loaded from them."""
    held: dict[int, int] = {}
    changed: set[int] = set()
    for each in accesses:
        for address, byte in each.bytes_by_address():
            if not each.is_store:
                held.setdefault(address, byte)
            elif each.is_ordered or held.get(address) != byte:
                changed.add(address)
    return held.keys() - changed


def _whole_word(written: dict[int, int], address: int) -> int | None:
    found = [written[at] for at in range(address, address + 4) if at in written]
    return int.from_bytes(bytes(found), "little") if len(found) == 4 else None


def _bits_between(one: int | None, two: int | None) -> int:
    if one is None or two is None:
        return 0 if one == two else 0xFF
    return one ^ two


def word_text(written: dict[int, int], address: int) -> str:
    """A word of written bytes in hexadecimal, with dots for the bytes that were not written."""
    if (word := _whole_word(written, address)) is not None:
        return hex(word)
    found = (written.get(address + offset) for offset in (3, 2, 1, 0))
    digits = "".join(".." if byte is None else f"{byte:02x}" for byte in found)
    return "not written" if digits == "." * 8 else "0x" + digits


class _Memory:
    """Compares the accesses of two runs, and leaves out those that only the function can see."""

    def __init__(self, program: Program, before: Outcome) -> None:
        self.stack, self.before = RunStack(program, before.entry_sp), before
        self._may_drop_idle_stores = program.liberties.drops_idle_stores

    @cached_property
    def _first_writes(self) -> dict[int, int]:
        """For each byte that the original writes: after how many events it first does."""
        stores = (each for each in reversed(self.before.accesses) if each.is_store)
        return {each.address + n: each.after_event for each in stores for n in range(each.size)}

    def _is_seen(self, address: int, lowest: int, events: int) -> bool:
        """A part of the frame that the original has yet to write holds garbage anyway."""
        stack = self.stack
        if not stack.is_own(address):
            return True
        is_written = self._first_writes.get(address, events + 1) <= events
        return address >= lowest and is_written and not stack.is_private(address)

    def differences(
        self,
        first: list[Access],
        second: list[Access],
        when: str,
        lowest: int = 2**32,
        call: int = 0,
    ) -> Iterator[Difference]:
        """Of the function's own frame, what lies below `lowest` is dead."""
        if first == second:
            return
        one, two = written_bytes(first), written_bytes(second)
        for address in _stored_back(first) - two.keys() if self._may_drop_idle_stores else ():
            one.pop(address, None)
        now = max(each.after_event for each in first[-1:] + second[-1:])
        changed = one.items() ^ two.items()
        differing = {at & ~3 for at, _ in changed if self._is_seen(at, lowest, now)}
        for address in sorted(differing):
            old, new = _whole_word(one, address), _whole_word(two, address)
            values = () if old is None or new is None else (old, new)
            texts = (
                f"memory at {address:#x}{when}",
                word_text(one, address),
                word_text(two, address),
            )
            pairs = ((one.get(at), two.get(at)) for at in range(address, address + 4))
            bits = tuple(_bits_between(*each) for each in pairs)
            yield OfMemory(*texts, address, bits, call=call, values=values)
        # The result may call more accesses volatile than the original does, but not make more.
        ordered, others = (
            [each[:4] for each in side if each.is_ordered] for side in (first, second)
        )
        if not _is_among(ordered, others) or not _is_among(others, [each[:4] for each in first]):
            what = f"volatile and exclusive accesses{when}"
            yield OfVolatileAccesses(what, _ordered_text(first), _ordered_text(second), call=call)

    def new_loads(
        self, first: list[Access], second: list[Access], when: str = ""
    ) -> Iterator[Difference]:
        if first == second:
            return
        loaded = {(e.address + n) % 2**32 for e in first if not e.is_store for n in range(e.size)}
        loads = dict.fromkeys(
            each[1:3] for each in second if not (each.is_store or each.is_invariant)
        )
        for address, size in loads:
            known = [(address + offset) % 2**32 in loaded for offset in range(size)]
            # unicorn serves an unaligned load as two aligned ones, which cover more bytes.
            may_be_split = any(((address + by) % 2**32, size) in loads for by in (size, -size))
            is_constant = address in addresses.CONSTANTS or address in addresses.TABLES
            if not (
                all(known)
                or (any(known) and may_be_split)
                or is_constant
                or self.stack.is_mapped(address)
            ):
                yield OfNewLoad(f"load from {address:#x}{when}", "not made", "made")


def splits_a_volatile_load(before: Outcome, after: Outcome) -> bool:
    """The world answers instruction by instruction, so the sides then load different values."""
    old, new = ([each for each in side.accesses if each.is_ordered] for side in (before, after))
    joined = [[a.after_event == b.after_event for a, b in pairwise(each)] for each in (old, new)]
    return (
        [each[:3] for each in old] == [each[:3] for each in new]
        and joined[0] != joined[1]
        and any(a.value != b.value for a, b in zip(old, new, strict=True) if not a.is_store)
    )


def shares_a_volatile_access(before: Outcome, after: Outcome) -> bool:
    """Whether the result's first ordered access out of turn is a plain one of the original's."""
    old, new = ([each[:3] for each in e.accesses if each.is_ordered] for e in (before, after))
    first = next((ours for ours, theirs in zip_longest(new, old) if ours != theirs), None)
    return any(each[:3] == first and not each.is_ordered for each in before.accesses)


def _is_among(some: Sequence[object], others: Sequence[object]) -> bool:
    """In this order."""
    rest = iter(others)
    return all(each in rest for each in some)


def _ordered_text(accesses: list[Access]) -> str:
    ordered = (each for each in accesses if each.is_ordered)
    texts = (f"{'store' if each.is_store else 'load'} {each.address:#x}" for each in ordered)
    return ", ".join(texts) or "none"


def _register_differences(
    first: list[int],
    second: list[int],
    units: int,
    step: Step | None = None,
    call: Call | None = None,
    number: int = 0,
) -> Iterator[Difference]:
    """Of these units, and of the flags that the step reads. It may be the call of this number."""
    callee = step.op.symbol if step and step.flow in (Flow.CALL, Flow.TAIL_CALL) else None
    when = f" at call {number} ({call.callee})" if call else ""
    if first[:PC_WORD] != second[:PC_WORD] or first[_FLOAT_WORDS] != second[_FLOAT_WORDS]:
        differing = sum(1 << at for at in members(units & _WORDS) if first[at] != second[at])
        for name in registers.names_of(differing):
            old, new = register_value(first, name), register_value(second, name)
            texts = name + when, hex(old), hex(new)
            yield OfRegister(*texts, name, callee, call=number, values=(old, new))
    flags = step.flags_read if step else 0
    old, new = first[FLAGS_WORD] >> 28 & flags, second[FLAGS_WORD] >> 28 & flags
    if old != new:
        texts = "flags" + when, spell_flags(old), spell_flags(new)
        yield OfRegister(*texts, "cpsr", callee, call=number)


def _goes_to(each: Call | Outcome) -> int | str:
    if each.address >= 0:
        return each.address
    return each.callee if isinstance(each, Call) else each.target


def register_value(state: list[int], name: str) -> int:
    return sum(state[unit] << 32 * n for n, unit in enumerate(members(registers.units(name))))


def ending_text(outcome: Outcome) -> str:
    if outcome.end in (End.RETURN, End.JUMP):
        return f"{outcome.end.value} to {outcome.target}"
    return f"{outcome.end.value} {outcome.target}".strip()


def _call_differences(
    program: Program, first: Call, second: Call, number: int
) -> Iterator[Difference]:
    if (_goes_to(first), first.operands) != (_goes_to(second), second.operands):
        old, new = (" ".join([call.callee, *map(hex, call.operands)]) for call in (first, second))
        yield OfControl(f"call {number}", old, new, call=number)
        return
    step = program.steps[first.position]
    arguments = step.declared_reads | (registers.SP if step.flow is Flow.CALL else 0)
    is_moved = first.state[SP_WORD] != second.state[SP_WORD]
    if is_moved and (program.stack.seems_all_private or second.may_have_pushed):
        is_aligned = not (first.state[SP_WORD] - second.state[SP_WORD]) % CALL_ALIGNMENT
        if is_aligned:
            arguments &= ~registers.SP
    yield from _register_differences(first.state, second.state, arguments, step, first, number)


def _ending_differences(program: Program, before: Outcome, after: Outcome) -> Iterator[Difference]:
    both = {before.end, after.end}
    same_way = len(both) == 1 or both <= LEAVES - {End.TRAP}
    if not same_way or (before.end in LEAVES and _goes_to(before) != _goes_to(after)):
        yield OfControl("how it leaves", ending_text(before), ending_text(after))
    if same_way and before.end in LEAVES:
        step, seen = program.steps[before.position], program.seen_at(before.position)
        yield from _register_differences(before.state, after.state, seen, step)


def _between_fences(outcome: Outcome) -> Iterator[tuple[Fence, list[Access]]]:
    """Each fence, with the accesses that lead up to it. Leaving counts as one."""
    last = [Fence("none", len(outcome.events))] if outcome.end in LEAVES else []
    start = 0
    for fence in outcome.fences + last:
        yield fence, [e for e in outcome.events[start : fence.events] if isinstance(e, Access)]
        start = fence.events


def _fence_differences(memory: _Memory, before: Outcome, after: Outcome) -> list[Difference]:
    pairs = zip(_between_fences(before), _between_fences(after), strict=False)
    for number, ((fence, first), (other, second)) in enumerate(pairs, 1):
        if fence.text != other.text:
            texts = (
                (fence.shown, other.shown)
                if fence.shown != other.shown
                else (fence.text, other.text)
            )
            return [Difference(f"ordered instruction {number}", *texts)]
        when = f" up to ordered instruction {number}"
        if found := [
            *memory.differences(first, second, when),
            *memory.new_loads(first, second, when),
        ]:
            return found
    return []


def differences(program: Program, before: Outcome, after: Outcome) -> list[Difference]:
    memory = _Memory(program, before)
    found = _first_differences(program, memory, before, after)
    has_fences = before.fences or after.fences
    return _fence_differences(memory, before, after) if has_fences and not found else found


def _up_to_call(outcome: Outcome, number: int) -> Outcome:
    calls = [at for at, each in enumerate(outcome.events) if isinstance(each, Call)]
    if number > len(calls):
        return outcome
    end = calls[number - 1] + 1
    return replace(
        outcome,
        end=End.OUT_OF_FUEL,
        events=outcome.events[:end],
        fences=[each for each in outcome.fences if each.events < end],
        probes=[each for each in outcome.probes if each.events < end],
    )


def up_to_a_difference(
    program: Program, before: Outcome, after: Outcome
) -> tuple[Outcome, Outcome]:
    """What follows the call at which it shows has no bearing on it: the callee need not return."""

    def cut(number: int) -> tuple[Outcome, Outcome]:
        return _up_to_call(before, number), _up_to_call(after, number)

    numbers = range(1, len(before.arguments) + 1)
    first = bisect_left(numbers, True, key=lambda each: bool(differences(program, *cut(each))))
    return cut(numbers[first]) if first < len(numbers) else (before, after)


def _first_differences(
    program: Program, memory: _Memory, before: Outcome, after: Outcome
) -> list[Difference]:
    """The differences at the first call, or else at the end, where there are any."""
    first_accesses: list[Access] = []
    second_accesses: list[Access] = []
    pairs = zip(_versions(before), _versions(after), strict=False)
    for number, ((first, call), (second, other_call)) in enumerate(pairs, 1):
        first_accesses += first
        second_accesses += second
        if call and other_call:
            found = [*_call_differences(program, call, other_call, number)]
            sp = call.state[SP_WORD]
            found += memory.differences(first, second, f" at call {number}", sp, number)
            if found:
                return found
            continue
        is_open = not call and (before.end in UNFINISHED or before.end is End.RAN_OFF)
        if is_open or (not other_call and after.end in UNFINISHED):
            if before.end is End.RAN_OFF and not call and number > 1:
                earlier = first_accesses, second_accesses[: len(second_accesses) - len(second)]
                return list(memory.new_loads(*earlier))
            return []
        if call or other_call:
            old = call.callee if call else f"none: it {ending_text(before)}"
            new = other_call.callee if other_call else f"none: it {ending_text(after)}"
            callee, ended = (old, after) if call else (new, before)
            is_jump = ended.end in (End.TAIL_CALL, End.JUMP)
            is_alike = is_jump and (ended.target == callee or ended.target[:2] == "0x")
            return [
                (OfTailCall if is_alike else OfControl)(f"call {number}", old, new, call=number)
            ]
        found = list(_ending_differences(program, before, after))
        if before.end in LEAVES and after.end in LEAVES:
            found += memory.differences(first, second, "")
            found += memory.new_loads(first_accesses, second_accesses)
        return found
    return []


def is_complete(before: Outcome, after: Outcome) -> bool:
    """Whether `differences` has seen all that these runs could show."""
    if before.end is End.ENDLESS and (before.events or after.events):
        return False
    return before.end is End.RAN_OFF or (
        before.end not in UNFINISHED and after.end not in UNFINISHED
    )


def checkpoint_differences(program: Program, before: Outcome, after: Outcome) -> list[Difference]:
    """As `differences`, for runs that stopped where all registers should be equal."""
    if before.end is not End.CHECKPOINT:
        return differences(program, before, after)
    if after.end is not End.CHECKPOINT:
        return [OfControl("how it goes on", ending_text(before), ending_text(after))]
    found = list(_register_differences(before.state, after.state, _WORDS))
    if before.events != after.events:
        (first, _), (second, _) = _versions(before)[-1], _versions(after)[-1]
        found += differences(program, before, after)
        found += _Memory(program, before).differences(first, second, "", 0)
    return found
