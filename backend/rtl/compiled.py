"""One file that GCC has compiled: each of its functions as RTL, and as the bytes that ship."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from backend.analysis.dataflow import live_out
from backend.analysis.liveness import live_before
from backend.binary.image import GapError, Image, Relocatable
from backend.binary.lifting.lifter import Encoder, Lifter
from backend.binary.provenance import Provenance, provenance_of
from backend.binary.signatures import spelled
from backend.mir.header import OF_RTL
from backend.mir.model import Function
from backend.mir.target import Target
from backend.mir.writer import header_text
from backend.rtl import frames, secure_entries, shipped
from backend.rtl.anchors import require_anchored
from backend.rtl.assignments import ADDRESSES
from backend.rtl.call_sites import require_call_sites
from backend.rtl.calls import RtlCall
from backend.rtl.dumps import Dumped
from backend.rtl.emitter import Context, Interface
from backend.rtl.gimple import GimpleFacts
from backend.rtl.inline_asm import HANDED_ON
from backend.rtl.listing import FunctionKind, ListedFunction
from backend.rtl.meanings import CONSTANTS
from backend.rtl.modes import FLOAT_REGISTERS, LR, SP, names_of
from backend.rtl.symbols import SectionNamer
from backend.rtl.syntax import Insn, Rtx, insns_in, parse, register
from backend.rtl.translation import RtlTranslator
from isa import registers

_POOL_LOAD = re.compile(
    r'\n {8}\(mem/u\S* \(symbol_ref/u:SI \("\*(\.LC\d+)"\)[^\n]*\]\)\) .*(?:\n .*)*'
)
_EQUAL = re.compile(r"\(expr_list:REG_EQU(?:AL|IV) ")
_CALL = r'\(call \(mem\S* \(symbol_ref\S* \("\*?([^"]*)"\)'
_SYMBOL = re.compile(r'\(symbol_ref\S* \("\*?([^"]*)"')
_NEVER_RETURNS = re.compile(rf"{_CALL}.*(?:\n .*)*?REG_NORETURN")
_CALLEE_AND_FLAGS = re.compile(rf"{_CALL} \[flags (\w+)\]")
_BINDS_LOCALLY = 2  # among those flags
_FIT_FOR_A_GLOBAL = frozenset([*range(2, SP), *FLOAT_REGISTERS[16:32]])  # the rest hold results
_ALWAYS_SCRATCH = frozenset([0, 1, 2, 3, 12])


class Shared(NamedTuple):
    """What the functions of a dump say of the whole file."""

    pool: Mapping[str, Rtx]
    never_returning: frozenset[str]
    interposable: frozenset[str]  # callees that the dynamic linker may take from elsewhere
    named: frozenset[str]  # the symbols that some function refers to, and not by way of an anchor


def _pool_entries(text: str) -> Iterator[tuple[str, Rtx]]:
    """The dump does not list the pool. But a load from it has a note of what it loads."""
    for load in _POOL_LOAD.finditer(text):
        for note in _EQUAL.finditer(load[0]):
            with suppress(GapError):
                if (value := parse(load[0], note.end())[0]).code in (*CONSTANTS, *ADDRESSES):
                    yield load[1], value


def shared_by(functions: Sequence[Dumped], earlier: Callable[[], Iterable[str]]) -> Shared:
    """`earlier` gives RTL that has more of its notes. It is called only if one is missing."""
    pool: dict[str, Rtx] = {}
    stopping: Counter[str] = Counter()
    for text in (each.text for each in functions):
        pool.update(_pool_entries(text))
        stopping.update(_NEVER_RETURNS.findall(text) if "REG_NORETURN" in text else ())
    # GCC may find that a function never returns only after it has compiled some calls of it.
    calls = Counter(name for each in functions for name in re.findall(_CALL, each.text))
    never_returning = (name for name, count in stopping.items() if count == calls[name])
    if any(label not in pool for each in functions for label in _POOL_LOAD.findall(each.text)):
        pool = dict(entry for text in earlier() for entry in _pool_entries(text)) | pool
    callees = {found for each in functions for found in _CALLEE_AND_FLAGS.findall(each.text)}
    interposable = (name for name, flags in callees if not int(flags, 16) & _BINDS_LOCALLY)
    named = {name for each in functions for name in _SYMBOL.findall(each.text)}
    named |= {e.operands[0] for one in pool.values() for e in one.walk() if e.code == "symbol_ref"}
    return Shared(pool, frozenset(never_returning), frozenset(interposable), frozenset(named))


class Allocated(NamedTuple):
    """A function as the register allocator has left it."""

    dumped: Dumped
    listed: ListedFunction
    source: GimpleFacts | None


def _accesses(insns: Iterable[Insn]) -> Iterator[Rtx]:
    for insn in insns:
        if insn.may_spill:
            yield from (each for each in insn.pattern.walk() if each.code == "mem")


def _units(numbers: Iterable[int]) -> int:
    names = (names_of(register(each))[0] for each in numbers if each < FLOAT_REGISTERS.stop)
    return registers.units_of(" ".join(names))


def _results(dumped: Dumped, layout: frames.FrameSizes) -> int:
    if dumped.exit_uses is None:
        raise GapError("the dump does not say where its result is")
    others = {SP, LR, *(layout.frame_pointer or ())[:1]}
    return _units(each for each in dumped.exit_uses if each not in others)


def _global_registers(dumped: Dumped, layout: frames.FrameSizes) -> int:
    """At -O0 none is listed as always live, but the exit still uses them."""
    if dumped.always_live:
        return _units(each for each in dumped.always_live if each != SP)
    return _results(dumped, layout) & _units(e for e in dumped.scratch if e in _FIT_FOR_A_GLOBAL)


def _require_a_known_interface(allocated: Allocated) -> None:
    dumped, listed, source = allocated
    if listed.kind is FunctionKind.UNKNOWN:
        raise GapError("no comment in its assembly says what kind of function it is")
    if not _ALWAYS_SCRATCH.issubset(dumped.scratch):
        raise GapError("we do not follow -fcall-saved for a scratch register")
    is_entry, calls_out = listed.kind is FunctionKind.SECURE_ENTRY, "NONSECURE_MEM" in dumped.text
    if (is_entry and (not source or source.returns_an_aggregate)) or (
        calls_out and (not source or source.passes_an_aggregate)
    ):
        raise GapError("it gives non-secure code a struct, whose padding RTL does not show")


def _aliased(image: Image) -> frozenset[str]:
    variables = [e for e in image.symbols.values() if e.is_real and e.size and not e.is_function]
    names_at = Counter((each.section, each.address) for each in variables)
    return frozenset(each.name for each in variables if names_at[each.section, each.address] > 1)


def _require_kept(function: Function, calls: Iterable[RtlCall]) -> None:
    """GCC keeps values in scratch registers across a call, if it knows that the callee does."""
    by_identity = {id(each.instruction): each for each in calls}
    if not by_identity:
        return
    summaries = {}
    for block in reversed(function.blocks):
        read = live_before(block.instructions, 0)
        summaries[block.number] = read, live_before(block.instructions, -1)
    at_ends = live_out(summaries, {each.number: each.successors for each in function.blocks})
    for block in function.blocks:
        live = at_ends[block.number]
        for each in reversed(block.instructions):
            call = by_identity.get(id(each))
            if call and (lost := live & each.op.clobbers & ~call.results):
                raise GapError(f"it keeps {spelled(lost)} across {call.callee}, which may not")
            live = live_before([each], live)


class Compiled:
    def __init__(self, image: Image, shared: Shared, fixed: int, mismatches: Encoder) -> None:
        """`fixed` are the registers that -ffixed reserves."""
        namer, self._named, self._fixed = SectionNamer(image), shared.named, fixed
        image.prototypes = None  # RTL says all that they would
        self.lifter = Lifter(image, {}, mismatches, namer)
        self.lifter.callees.never_returning = set(map(namer.callee, shared.never_returning))
        self.lifter.callees.known -= set(map(namer.callee, shared.interposable))
        self.context = Context(
            namer, lambda name: self.lifter.callees.get(name).clobbers, shared.pool, _aliased(image)
        )
        self._entries: dict[str, tuple[Interface, str]] = {}

    def _routine(self, name: str) -> str:
        """It may go by another of its names, as a constructor does."""
        image = self.lifter.image
        place = image.locate(Relocatable(name))
        if not (routine := place and image.routines_by_start.get((place[0], place[1] & ~1))):
            raise GapError("the object does not hold it")
        return routine.name

    def routines_besides(self, names: Iterable[str]) -> list[str]:
        """The functions of the object that are none of these, under any name."""
        image = self.lifter.image
        places = {image.locate(Relocatable(each)) for each in names}
        return [
            name
            for name, each in image.routines.items()
            if not {(each.section, each.start), (each.section, each.start | 1)} & places
        ]

    def _target(self, name: str) -> Target:
        routine = self.lifter.image.routines[self._routine(name)]
        first, target = routine.section.statement_at(routine.start), self.lifter.image.target
        is_thumb = first.is_thumb if first else target.architecture.startswith("thumb")
        return target.in_state(is_thumb=is_thumb)

    def _entry(self, allocated: Allocated, insns: list[Insn] | None) -> tuple[Interface, str]:
        """With the keys of its frame. `insns` are those of the allocator's dump, if at hand."""
        dumped, listed, source = allocated
        if dumped.name not in self._entries:
            _require_a_known_interface(allocated)
            target = self._target(dumped.name)
            if listed.kind is FunctionKind.REALIGNING and target.lacks_thumb2:
                # These cores align `sp` themselves.
                listed = listed._replace(kind=FunctionKind.ORDINARY)
            layout = frames.layout_of(dumped.eliminations, listed)
            if listed.kind is FunctionKind.NAKED:
                results, keys = HANDED_ON, "frameInfo: {}\n"
            else:
                accesses = _accesses(insns or insns_in(dumped.text))
                keys = frames.frame_keys(layout, listed, accesses, "REG_SETJMP" in dumped.text)
                results = _results(dumped, layout)
            # For size, Thumb-1 lists its high registers as scratch, and yet saves them.
            is_thumb_1 = target.lacks_thumb2 and target.architecture.startswith("thumb")
            scratch = (each for each in dumped.scratch if each < (8 if is_thumb_1 else SP))
            kept = registers.CALLEE_SAVED & ~_units(scratch)
            shared = _global_registers(dumped, layout)
            reserved = (f"+reserve-{e}" for e in registers.names_of(self._fixed | shared))
            target = target.overridden_by(Target(features=",".join(reserved)))
            entry = Interface(
                listed, source, target, layout, results, kept, shared, has_prologue=False
            )
            self._entries[dumped.name] = entry, keys
        return self._entries[dumped.name]

    def rtl(self, allocated: Allocated, later: str = "") -> Function:
        """`later` is its text in the dump of a later pass. Raises `GapError`."""
        insns = insns_in(later or allocated.dumped.text)
        entry, keys = self._entry(allocated, None if later else insns)
        entry = replace(entry, has_prologue="NOTE_INSN_PROLOGUE_END" in later)
        translation = RtlTranslator(insns, entry, self.context)
        function = translation.function(allocated.dumped.name)
        function.header = header_text(function) + keys + OF_RTL
        if not later and re.search(r'"\*\.L(ANCHOR|C)', allocated.dumped.text):
            require_anchored(insns, translation.emitter, self._named)
        local = (e for e in translation.calls.made if e.callee in self.lifter.image.routines)
        _require_kept(function, local)
        return function

    def shipped(self, allocated: Allocated) -> Function:
        """Raises `GapError`."""
        name, (entry, keys) = allocated.dumped.name, self._entry(allocated, None)
        walk = self.lifter.walk(self._routine(name))[0]
        shipped.keep_nops(walk, entry.listed)
        function = self.lifter.function(self._routine(name), results=entry.results)
        provenance = provenance_of(function)
        assert provenance
        if not provenance.gaps:
            require_call_sites(allocated.dumped.text, walk, self.context.namer.callee)
            shipped.annotate(function, provenance, entry, allocated.dumped.text)
        if not provenance.gaps and entry.listed.kind is FunctionKind.SECURE_ENTRY:
            secure_entries.respell(function, provenance, entry.results)
            secure_entries.require_secrecy(self.rtl(allocated), function, self.lifter.image)
        function.name = name
        # Both sides use the same names, and only the entry and the landing pads lead in.
        plain = Provenance(provenance.labels, provenance.lines, provenance.gaps)
        plain.unread_callees = provenance.unread_callees
        plain.entering = provenance.entering
        function.header = function.header.partition("frameInfo:")[0] + keys + plain.comment()
        return function
