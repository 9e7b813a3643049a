"""Routines as functions."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from backend.binary.formats.routines import FRAGMENT
from backend.binary.image import PLACE, CallSite, Image, Statement
from backend.binary.library import NEVER_RETURN, library_signature
from backend.binary.lifting.blocks import blocks_of
from backend.binary.lifting.callees import Callee, Callees
from backend.binary.lifting.conventions import Conventions
from backend.binary.lifting.items import Item
from backend.binary.lifting.leftovers import Leftovers, holes
from backend.binary.lifting.legality import illegal_instructions
from backend.binary.lifting.naming import Namer, digest_of, is_clone
from backend.binary.lifting.neighbours import Neighbours
from backend.binary.lifting.places import Places
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.provenance import Provenance
from backend.binary.signatures import EVERY_FUNCTION, INDIRECT_CALLEE, Signature
from backend.memo import cached_method
from backend.mir.model import Function
from backend.mir.writer import header_text
from isa.row import CALL

# What a compiler or an assembler may leave where no path leads: it does nothing of its own.
_FILLER = re.compile(r"(nop|udf|trap)(\.[nw])?( .*)?|movs? r(\d), r\4|andeq r0, r0, r0|bmi .*")
_UNWINDING = ("_Unwind", "__cxa")

Encoder = Callable[[RoutineWalk], list[Item]]  # gives those that do not encode back to their bytes


def _joined(first: Signature, second: Signature) -> Signature:
    """The second says what the first leaves open."""
    if first.arguments is None and first.results is None:
        return second._replace(returns=first.returns and second.returns)
    if first.results is None and not second.alternatives:
        return first._replace(results=second.results, narrow_result=second.narrow_result)
    return first


class Lifter:
    """For one image. `given` holds signatures by name, and under "" one for any routine."""

    def __init__(
        self,
        image: Image,
        given: Mapping[str, Signature],
        mismatches: Encoder,
        namer: Namer | None = None,
    ) -> None:
        self.image, self.given, self.mismatches = image, given, mismatches
        self.namer = namer or Namer(image)
        self.neighbours = Neighbours(self.namer)
        self.leftovers = Leftovers(image, self.namer, lambda name: self.walk(name)[1].read)
        self._walks: dict[tuple[str, ...], tuple[RoutineWalk, Places, Provenance]] = {}
        self.callees = Callees(self.namer, lambda name: self.walk(name)[0], self.signature_of)

    def signature_of(self, name: str) -> Signature:
        if name in self.given:
            return self.given[name]
        image = self.image
        found = (image.prototypes and image.prototypes.get(name)) or Signature()
        symbol = image.symbols.get(name)
        if (not symbol or symbol.is_global) and (standard := library_signature(name)):
            found = _joined(found, standard)
        # Where the file has the code of such a function, that decides.
        if name in NEVER_RETURN and name not in image.routines:
            return found._replace(returns=False)
        return found

    def _own_signature(self, name: str, hints: Mapping[str, Signature]) -> Signature:
        stated = self.given.get(name) or self.given.get(EVERY_FUNCTION)
        return stated or _joined(hints.get(EVERY_FUNCTION, Signature()), self.signature_of(name))

    def walk(self, name: str, joined: Sequence[str] = ()) -> tuple[RoutineWalk, Places, Provenance]:
        if (key := (name, *joined)) not in self._walks:
            routine, provenance = self.image.routines[name], Provenance(joined=list(joined))
            walk = RoutineWalk(self.image, routine, self.namer, self.callees.returns)
            for item in self.mismatches(walk):
                walk.note_gap(item, "it does not encode back to its bytes")
            places = Places(walk, provenance, self.neighbours)
            places.resolve()
            self._walks[key] = walk, places, provenance
        return self._walks[key]

    def names_by_area(self, name: str) -> dict[str, set[str]]:
        """The writable data that it names, by the layout of the area that each is in."""
        found: dict[str, set[str]] = {}
        for each in self.walk(name)[1].used.values():
            if (
                each.section
                and each.section.is_writable
                and (area := self.neighbours.area_of(each))
            ):
                found.setdefault(area.layout, set()).add(each.name)
        return found

    def _unreached(self, walk: RoutineWalk) -> Statement | None:
        items = walk.items.values()
        stop = {e.statement.end: e.callee for e in items if e.callee and e.following is None}
        covered = [range(each.statement.address, each.statement.end) for each in items]
        for hole in holes(self.image.extent_of(walk.routine), covered):
            last = stop.get(hole.start, "")
            is_dead = last and not self.callees.returns(last) and not last.startswith(_UNWINDING)
            for statement in walk.section.statements_in(hole):
                callee = statement.reference and self.namer.function_at(statement.reference)
                is_filler = _FILLER.fullmatch(statement.shown.lower()) and not callee
                if (callee or "").startswith(_UNWINDING) or not (is_dead or is_filler):
                    return statement
        return None

    def _data_beside(self, walk: RoutineWalk, places: Places) -> dict[str, str]:
        """A pointer, an index into a table or a return address may lead past what we have read."""
        pointed_at = places.pointed_at + [
            (walk.section, each.statement.address)
            for each in walk.items.values()
            if each.table is not None or (each.following is None and self._may_come_back(each))
        ]
        owners = filter(None, {self.image.routine_at(*each) for each in pointed_at})
        return {f"the data within {each.name}": self.leftovers.within(each) for each in owners}

    def _exception_table(self, walk: RoutineWalk) -> str:
        """What each call is ready to catch. Its landing pad is judged as code."""

        def handling(site: CallSite) -> object:
            types = (self.namer.named(e).name if e.base else e.offset for e in site.caught)
            return site.landing_pad is not None, *types

        calls = [each for each in walk.items.values() if each.op and each.op.flow is CALL]
        found = sorted(repr((each.callee, each.site and handling(each.site))) for each in calls)
        return "" if walk.sites is None else digest_of("".join(found).encode())

    def _may_come_back(self, item: Item) -> bool:
        return item.op is not None and item.op.flow is CALL and self.callees.returns(item.callee)

    def _conventions(self, name: str) -> Conventions:
        found = Conventions(self.walk(name)[0], lambda e: self.callees.get(e.callee), Provenance())
        found.declare(self._own_signature(name, {}))
        return found

    def is_plain_caller(self, name: str) -> bool:
        """Whether all of it is read, and takes from its callees only what their proofs cover."""
        if (walk := self.walk(name)[0]).gaps or self._unreached(walk):
            return False
        taken = self._conventions(name).taken_from(self.callees.known)
        return not any(mask & ~self._judged_results(callee) for callee, mask in taken.items())

    @cached_method
    def _judged_results(self, name: str) -> int:
        """The registers that a proof of this routine covers."""
        return self._conventions(name).results

    def _digest(self, name: str) -> str:
        walk, places, _ = self.walk(name)
        order = {address: index for index, address in enumerate(sorted(walk.items))}
        code = [
            (item.op and (item.op.opcode, item.op.values), [order[to] for to in item.targets])
            for item in map(walk.items.__getitem__, order)
        ]
        return digest_of(repr((code, places.constants)).encode())

    def _provenance(self, walk: RoutineWalk, places: Places, shared: Provenance) -> Provenance:
        """A copy of `shared`, with what does not depend on the other side."""
        provenance = replace(
            shared,
            byte_order=self.image.byte_order,
            gaps=walk.gaps,
            illegal=list(illegal_instructions(walk)),
            is_whole=walk.routine.name != FRAGMENT and not walk.runs_out,
            caveats=walk.jumps.caveats,
            data=shared.data | self._data_beside(walk, places),
        )
        if not walk.gaps and (unreached := self._unreached(walk)):
            shown = unreached.shown.replace(PLACE, "...")
            entry = "another entry" if self.image.is_elf else "another entry or a landing pad"
            provenance.doubts = [
                f"no branch leads to '{shown}' at {unreached.place}, which may be {entry}"
            ]
        if self.image.is_elf:
            provenance.data["its exception table"] = self._exception_table(walk)
        return provenance

    def function(
        self,
        name: str,
        *,
        results: int | None = None,
        hints: Mapping[str, Signature] = {},
        joined: Sequence[str] = (),
    ) -> Function:
        """With `results`, it is the second side of a pair. `hints` come from the other side.

        `joined` are the layouts of the areas of data that both sides are to call by one name.
        """
        walk, places, shared = self.walk(name, joined)
        provenance = self._provenance(walk, places, shared)

        def callee_of(item: Item) -> Callee:
            found = self.callees.get(item.callee)
            if item.callee and item.callee in hints and item.callee not in self.given:
                return found._replace(signature=_joined(hints[item.callee], found.signature))
            return found

        conventions = Conventions(walk, callee_of, provenance)
        own = self._own_signature(name, hints)
        callees = {
            each.callee or INDIRECT_CALLEE: callee_of(each).signature
            for each in map(conventions.flow.items.__getitem__, conventions.calls)
        }
        provenance.note_signatures(name, own, callees)
        if self.image.prototypes:
            provenance.typed += places.typed(self.image.prototypes)
        if results is None:
            conventions.declare(own)
        else:
            conventions.declare_as_result(results)
        for callee, taken in conventions.taken_from(self.callees.known).items():
            if results is not None or taken & ~self._judged_results(callee):
                provenance.data[f"{callee}, whose other registers it takes"] = self._digest(callee)
        if (
            self.image.hides_data
            and (provenance.local_names or results is None)
            and any(not each.startswith("i32") for each in places.constants)
        ):
            provenance.assumption = "the data, which the listing does not show, is the same"
        return self._function(walk, places, conventions, provenance)

    def _function(
        self, walk: RoutineWalk, places: Places, conventions: Conventions, provenance: Provenance
    ) -> Function:
        routine, items = walk.routine, conventions.flow.items
        blocks, tables = blocks_of(walk, items, conventions.ops, places.tables, provenance)
        callees = {each.callee for each in items if each.callee}
        provenance.defined_callees = sorted(each for each in callees if each in self.image.routines)
        provenance.unread_callees = sorted(e for e in callees if self.callees.get(e).is_unread)
        stated = (each for each in callees if each in self.given and self.given[each].returns)
        provenance.returning_callees = sorted({*provenance.returning_callees, *stated})
        provenance.local_names = [*provenance.local_names, *sorted(filter(is_clone, callees))]
        function = Function(
            routine.name,
            blocks,
            tables,
            {number: text for text, number in places.constants.items()},
            self.image.target.in_state(is_thumb=walk.is_thumb),
            is_ssa=False,
            file=self.image.file,
            line=routine.line or (blocks[0].line if blocks else 0),
        )
        self.neighbours.note(function, places.used, provenance)
        function.header = header_text(function) + "frameInfo:       {}\n" + provenance.comment()
        return function
