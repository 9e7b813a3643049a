"""Did two runs behave the same? Only what both of them got as far as can count against them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from backend.mir.constants import symbol_name
from emulator.code.program import Program
from emulator.code.stack import CALL_ALIGNMENT
from emulator.code.step import Step
from emulator.encode import addresses
from emulator.run.inputs import FLAGS_WORD, PC_WORD, SP_WORD
from emulator.run.outcome import LEAVES, UNFINISHED, Access, Call, End, Fence, Outcome
from emulator.run.stack import RunStack
from emulator.witness import Difference, OfRegister, OfTailCall, OfVolatileAccesses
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
    written: dict[int, int] = {}
    for access in accesses:
        if access.is_store:
            for offset, byte in enumerate(access.value.to_bytes(access.size, "little")):
                written[(access.address + offset) % 2**32] = byte
    return written


def word_text(written: dict[int, int], address: int) -> str:
    """A word of written bytes in hexadecimal, with dots for the bytes that were not written."""
    found = [written.get(address + offset) for offset in (3, 2, 1, 0)]
    if None not in found:
        return hex(int.from_bytes(bytes(byte or 0 for byte in found), "big"))
    digits = "".join(".." if byte is None else f"{byte:02x}" for byte in found)
    return "not written" if digits == "." * 8 else "0x" + digits


class _Memory:
    """Compares the accesses of two runs, and leaves out those that only the function can see."""

    def __init__(self, program: Program, before: Outcome) -> None:
        self.stack, self.before = RunStack(program, before.entry_sp), before

    @cached_property
    def _first_writes(self) -> dict[int, int]:
        """For each byte that the original writes: after how many events it first does."""
        stores = (e for e in reversed(self.before.events) if isinstance(e, Access) and e.is_store)
        return {each.address + n: each.after_event for each in stores for n in range(each.size)}

    def _is_seen(self, address: int, lowest: int, events: int) -> bool:
        """A part of the frame that the original has yet to write holds garbage anyway."""
        stack = self.stack
        if not stack.is_own(address):
            return True
        is_written = self._first_writes.get(address, events + 1) <= events
        return address >= lowest and is_written and not stack.is_private(address)

    def differences(
        self, first: list[Access], second: list[Access], when: str, lowest: int = 2**32
    ) -> Iterator[Difference]:
        """Of the function's own frame, what lies below `lowest` is dead."""
        if first == second:
            return
        one, two = written_bytes(first), written_bytes(second)
        now = max(each.after_event for each in first[-1:] + second[-1:])
        changed = one.items() ^ two.items()
        differing = {at & ~3 for at, _ in changed if self._is_seen(at, lowest, now)}
        for address in sorted(differing):
            yield Difference(
                f"memory at {address:#x}{when}", word_text(one, address), word_text(two, address)
            )
        # The result may call more accesses volatile than the original does, but not make more.
        ordered, others = (
            [each[:4] for each in side if each.is_ordered] for side in (first, second)
        )
        if not _is_among(ordered, others) or not _is_among(others, [each[:4] for each in first]):
            texts = (
                ", ".join(_access_text(each) for each in side if each.is_ordered) or "none"
                for side in (first, second)
            )
            yield OfVolatileAccesses(f"volatile and exclusive accesses{when}", *texts)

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
            is_constant = address in addresses.CONSTANTS or address >> 24 == addresses.TABLES >> 24
            if not (
                all(known)
                or (any(known) and may_be_split)
                or is_constant
                or self.stack.is_mapped(address)
            ):
                yield Difference(f"load from {address:#x}{when}", "not made", "made")


def _is_among(some: Sequence[object], others: Sequence[object]) -> bool:
    """In this order."""
    rest = iter(others)
    return all(each in rest for each in some)


def _access_text(access: Access) -> str:
    return f"{'store' if access.is_store else 'load'} {access.address:#x}"


def _of_register(register: str, callee: str | None, *texts: str) -> OfRegister:
    found = OfRegister(*texts)
    found.register, found.callee = register, callee
    return found


def _callee_of(step: Step) -> str | None:
    if step.flow not in (Flow.CALL, Flow.TAIL_CALL):
        return None
    return symbol_name(str(step.callee.value))[0] if step.callee else ""


def register_differences(
    first: list[int], second: list[int], units: int, when: str = "", callee: str | None = None
) -> Iterator[Difference]:
    if first[:PC_WORD] == second[:PC_WORD] and first[_FLOAT_WORDS] == second[_FLOAT_WORDS]:
        return
    differing = 0
    for unit in members(units & _WORDS):
        differing |= (first[unit] != second[unit]) << unit
    for name in registers.names_of(differing):
        values = register_value(first, name), register_value(second, name)
        difference = _of_register(name, callee, name + when, *map(hex, values))
        difference.values = values
        yield difference


def _flag_differences(
    first: list[int], second: list[int], flags: int, when: str = "", callee: str | None = None
) -> Iterator[Difference]:
    one, two = (state[FLAGS_WORD] >> 28 & flags for state in (first, second))
    if one != two:
        yield _of_register("cpsr", callee, "flags" + when, spell_flags(one), spell_flags(two))


def _goes_to(each: Call | Outcome) -> int | str:
    return (
        each.address
        if each.address >= 0
        else each.callee
        if isinstance(each, Call)
        else each.target
    )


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
        texts = (" ".join([call.callee, *map(hex, call.operands)]) for call in (first, second))
        yield Difference(f"call {number}", *texts)
        return
    step = program.steps[first.position]
    arguments = step.declared_reads | (registers.SP if step.flow is Flow.CALL else 0)
    is_moved = first.state[SP_WORD] != second.state[SP_WORD]
    if is_moved and (program.stack.seems_all_private or second.may_have_pushed):
        is_aligned = not (first.state[SP_WORD] - second.state[SP_WORD]) % CALL_ALIGNMENT
        arguments &= ~(registers.SP if is_aligned else 0)
    when = f" at call {number} ({first.callee})"
    yield from register_differences(first.state, second.state, arguments, when, _callee_of(step))
    yield from _flag_differences(first.state, second.state, step.flags_read, when, _callee_of(step))


def _ending_differences(program: Program, before: Outcome, after: Outcome) -> Iterator[Difference]:
    both = {before.end, after.end}
    same_way = len(both) == 1 or both <= LEAVES - {End.TRAP}
    if not same_way or (before.end in LEAVES and _goes_to(before) != _goes_to(after)):
        yield Difference("how it leaves", ending_text(before), ending_text(after))
    if same_way and before.end in LEAVES:
        step, seen = program.steps[before.position], program.seen_at(before.position)
        yield from register_differences(before.state, after.state, seen, "", _callee_of(step))
        yield from _flag_differences(
            before.state, after.state, step.flags_read, "", _callee_of(step)
        )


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
            found += memory.differences(first, second, f" at call {number}", call.state[SP_WORD])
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
            texts = (
                each.callee if each else f"none: it {ending_text(outcome)}"
                for each, outcome in ((call, before), (other_call, after))
            )
            made, ended = (call, after) if call else (other_call, before)
            is_jump = made is not None and ended.end in (End.TAIL_CALL, End.JUMP)
            is_alike = (
                is_jump and made and (ended.target == made.callee or ended.target[:2] == "0x")
            )
            return [(OfTailCall if is_alike else Difference)(f"call {number}", *texts)]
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
        return [Difference("how it goes on", ending_text(before), ending_text(after))]
    found = list(register_differences(before.state, after.state, _WORDS))
    if before.events != after.events:
        (first, _), (second, _) = _versions(before)[-1], _versions(after)[-1]
        found += differences(program, before, after)
        found += _Memory(program, before).differences(first, second, "", 0)
    return found
