"""Listings, objects, archives and linked images, cut into functions that are read when needed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar
from zlib import crc32

from backend.binary.declarations import parse_signature
from backend.binary.formats import archives
from backend.binary.formats.pastes import refuse_long_lines
from backend.binary.image import Image, unused_name
from backend.binary.lifting.identical_code import IdenticalCode
from backend.binary.lifting.inventory import Inventory, inventory_of
from backend.binary.lifting.lifter import Lifter
from backend.binary.provenance import Provenance, provenance_of
from backend.binary.signatures import ARGUMENTS, Signature, StatedBy
from backend.errors import InputError
from backend.mir.constants import symbol_name
from backend.mir.model import Function
from backend.mir.target import Target
from emulator.code.step import step_for
from emulator.encode.round_trip import mismatches
from ifcvt.inputs.files import decoded
from ifcvt.inputs.kinds import is_objdump, without_styling
from isa.registers import LR, SP
from isa.row import Flow

Thing = TypeVar("Thing")
_BYTES_OF_MIR = 20  # that take as long to judge as one byte of code


def _images(data: bytes, file: str, target: Target) -> dict[str, Image]:
    """By the name of the archive's member."""
    if data.startswith((b"\x7fELF", b"!<")):
        from backend.binary.formats.elf import read_elf

        if data.startswith(b"\x7fELF"):
            return {"": read_elf(data, file, target)}
        found: dict[str, Image] = {}
        for name, member in archives.members(data, file):
            found[unused_name(name, found)] = read_elf(member, f"{file}({name})", target)
        return found
    text = without_styling(decoded(data))
    if "\0" in text[:4096]:
        raise InputError("it is binary, and not ELF", file, 1)
    refuse_long_lines(text, file)
    if is_objdump(text):
        from backend.binary.formats.objdump import read_objdump

        return read_objdump(text, file, target)
    from backend.binary.formats.assembly import read_assembly

    return {"": read_assembly(text, file, target)}


@lru_cache(maxsize=4)
def _lifters(file: "MachineFile") -> dict[str, Lifter]:
    checksum, lifters = crc32(file.data), {}
    for member, image in _images(file.data, file.name, file.target).items():
        image.checksum = checksum
        stated = dict(parse_signature(each, image.float_variants) for each in file.signatures)
        lifters[member] = Lifter(image, stated, mismatches)
    return lifters


@lru_cache(maxsize=256)
def _identical_code(before: Lifter, after: Lifter) -> IdenticalCode:
    return IdenticalCode(before, after)


def _merged(members: Mapping[str, Mapping[str, Thing]]) -> Iterator[tuple[str, str, Thing]]:
    """With each thing's member. A name that several of those have is marked with its own."""
    counts = Counter(name for things in members.values() for name in things)
    for member, things in members.items():
        for name, thing in things.items():
            yield name + (f" ({member})" if counts[name] > 1 else ""), member, thing


@dataclass(frozen=True)
class MachineFile:
    """It crosses processes as its bytes, and each of them opens it once."""

    data: bytes
    name: str
    target: Target = Target()
    signatures: tuple[str, ...] = ()

    @property
    def lifters(self) -> dict[str, Lifter]:
        return _lifters(self)

    def functions(self) -> dict[str, "Lifted"]:
        routines = {member: each.image.routines for member, each in self.lifters.items()}
        return {
            name: Lifted(
                name, self.name, self, member, each.name, _BYTES_OF_MIR * (each.end - each.start)
            )
            for name, member, each in _merged(routines)
        }

    def inventory(self) -> Inventory:
        parts = {member: inventory_of(each.leftovers) for member, each in self.lifters.items()}
        return Inventory._make(
            {name: each for name, _, each in _merged({m: e[index] for m, e in parts.items()})}
            for index in range(len(Inventory._fields))
        )


@dataclass(frozen=True)
class Lifted:
    """One function of a file of machine code."""

    name: str
    file: str
    holder: MachineFile
    member: str
    routine: str
    size: int
    hints: tuple[tuple[str, Signature], ...] = ()  # from the other side, by callee or "" for itself
    other: "Lifted | None" = None  # that it is to be compared with, if that is machine code too
    joined: tuple[str, ...] = ()  # the layouts of the areas of data that are to go by one name

    @property
    def lifter(self) -> Lifter:
        return self.holder.lifters[self.member]

    def read(self, original: Function | None = None) -> Function:
        if original is None:
            return self._as_original()
        joined = self.joined or (provenance_of(original) or Provenance()).joined
        return self.lifter.function(self.routine, results=_results_of(original), joined=joined)

    def _as_original(self) -> Function:
        hints, joined = dict(self.hints), []
        if other := self.other:
            if not self.lifter.image.prototypes:
                hints = other.stated_signatures()
            ours, theirs = (each.lifter.names_by_area(each.routine) for each in (self, other))
            joined = sorted(e for e in ours.keys() & theirs.keys() if len(ours[e] | theirs[e]) > 1)
        return self.lifter.function(self.routine, hints=hints, joined=joined)

    def is_same_as(self, other: "Lifted") -> bool:
        """By their bytes. If not, they may still be unchanged."""
        lifters = self.lifter, other.lifter
        is_comparable = self.routine == other.routine and all(e.image.is_elf for e in lifters)
        return is_comparable and _identical_code(*lifters).is_same(self.routine)

    def own_code(self, function: Function) -> list[tuple[int, bytes, str]]:
        """The address, bytes and text of each instruction; none unless the input has the bytes."""
        provenance = provenance_of(function) or Provenance()
        texts = {each.address: each.text for each in provenance.lines}
        statements = sorted(e.statement for e in self.lifter.walk(self.routine)[0].items.values())
        return [
            (each.address, each.code, texts.get(each.address, each.shown))
            for each in statements
            if each.code
        ]

    def stated_signatures(self) -> dict[str, Signature]:
        """What its DWARF says of it and its callees."""
        if not (prototypes := self.lifter.image.prototypes):
            return {}
        callees = {each.callee for each in self.lifter.walk(self.routine)[0].items.values()}
        found = {name: prototypes.get(name or self.routine) for name in callees | {""}}
        return {name: each for name, each in found.items() if each}


def _results_of(function: Function) -> int:
    results = 0
    for each in function.instructions():
        if each.op.flow is Flow.RETURN:
            results |= step_for(each.op).declared_reads
    return results & ~(SP | LR)


def signatures_in(function: Function) -> dict[str, Signature]:
    """What MIR declares: under "" its results, and by name what it passes to each callee."""
    passed: dict[str, set[int]] = {}
    for block in function.blocks:
        for instruction in block.instructions:
            step = step_for(instruction.op)
            if step.callee and (step.op.clobbers or step.declared_reads):
                name = symbol_name(str(step.callee.value))[0]
                passed.setdefault(name, set()).add(step.declared_reads & ARGUMENTS)
    found = {
        name: Signature(min(masks), None, len(masks) > 1, source=StatedBy.MIR)
        for name, masks in passed.items()
    }
    is_stated = _results_of(function) or "frameInfo:" in function.header or not function.header
    return found | (
        {"": Signature(results=_results_of(function), source=StatedBy.MIR)} if is_stated else {}
    )
