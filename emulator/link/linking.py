"""Follow an object's sections into a linked image.

A section is there if the image holds its bytes, with each relocation applied. Symbols say where
most sections went, and the relocations of those then say where the others did.
"""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import Entry, Header, Relocation
from backend.binary.formats.fields import Field
from backend.binary.formats.relocations import FIXUPS, Fixup
from backend.binary.instructions.decoding import swapped
from emulator.link.claims import MismatchError
from emulator.link.image import LinkedImage
from emulator.link.objects import ObjectFile, first_difference

_SECURE_ENTRY = "__acle_se_"  # the linker gives such a function's own name to its gateway
_THUMB_LINK, _THUMB_STAYS = 0x4000, 0x1000  # bits of `bl`, of which `blx` lacks the second
_ARM_BL, _ARM_BLX = 0xEB, (0xFA, 0xFB)
_NO_OPERATIONS = (0xE320F000, 0xE1A00000, 0xF3AF8000, 0xE000BF00)


def _is_whole(header: Header) -> bool:
    """Whether the linker keeps it in one piece, at an address that its symbols give."""
    return header.flags & (elf.ALLOC | elf.MERGE | elf.THREAD_LOCAL) == elf.ALLOC


def _as_plain_call(word: int, field: Field) -> tuple[int, bool]:
    """A branch's bits outside its field, with `blx` as `bl`, and whether it was `blx`."""
    if field == fields.FAR_BRANCH and word & _THUMB_LINK:
        return word & ~field.mask | _THUMB_STAYS, not word & _THUMB_STAYS
    is_exchange = field == fields.ARM_BRANCH and word >> 24 in _ARM_BLX
    return _ARM_BL << 24 if is_exchange else word & ~field.mask, is_exchange


class Linked:
    """What has become of one object."""

    def __init__(self, built: ObjectFile, image: LinkedImage) -> None:
        self.built, self.image = built, image
        self.bases: dict[int, int] = {}  # where each section went
        self.problems: dict[int, str] = {}  # by section
        self._pending: list[int] = []
        candidates = self._candidates()
        for is_sure in (True, False):
            for index, bases in candidates.items():
                if index not in self.bases and (len(bases) == 1 or not is_sure):
                    self._place(index, min(bases, key=lambda e: bool(self._difference(index, e))))
            while self._pending:
                self._verify(self._pending.pop())

    def is_replaced(self, entry: Entry) -> bool:
        """Whether it is weak, and the linker has found a stronger one."""
        other = self.image.globals.get(entry.name, entry)
        return entry.binding == elf.WEAK and other.binding == elf.GLOBAL

    def _candidates(self) -> dict[int, list[int]]:
        """Files of one name may each have a local symbol of one name, so there may be several."""
        built, image = self.built, self.image
        source = next((each.name for each in built.symbols if each.kind == elf.FILE), "")
        found: dict[int, list[int]] = {}
        for each in sorted(built.named.values(), key=lambda each: each.binding == elf.LOCAL):
            if not built.is_defined(each) or not _is_whole(built.sections[each.section]):
                continue
            if each.binding == elf.LOCAL and not each.name.startswith("$"):
                values = [e.value for file, e in image.locals.get(each.name, ()) if file == source]
            elif self.is_replaced(each) or _SECURE_ENTRY + each.name in built.named:
                continue
            else:
                values = image.addresses_of(each.name) if each.binding != elf.LOCAL else []
            if values:
                bases = [value - each.value for value in values]
                if not set(bases) & set(found.setdefault(each.section, bases)):
                    self.problems[each.section] = f"it has another {each.name}"
        return found

    def _place(self, index: int, base: int) -> bool:
        if index not in self.bases:
            self.bases[index] = base
            self._pending.append(index)
        return self.bases[index] == base

    @cached_property
    def _states(self) -> dict[int, list[tuple[int, str]]]:
        """In each section, where ARM code, Thumb code and data begin."""
        states = defaultdict(list)
        for each in sorted(self.built.symbols, key=lambda each: each.value):
            if each.name.partition(".")[0] in ("$a", "$t", "$d"):
                states[each.section].append((each.value, each.name[1]))
        return states

    def _difference(self, index: int, base: int) -> tuple[int, str] | None:
        """Outside the fields of relocations."""
        header = self.built.sections[index]
        wanted = bytearray(header.data or header.size)
        if (found := self.image.bytes_at(base, len(wanted))) is None:
            return (0, "it has nothing") if wanted else None
        if self.built.code_order != self.image.file.code_order:  # as when it is linked as BE8
            for (start, state), (end, _) in pairwise([*self._states[index], (len(wanted), "")]):
                if state != "d":
                    wanted[start:end] = swapped(header.data[start:end], is_thumb=state == "t")
        for at, each in self.built.relocations[index].items():
            size = FIXUPS[each.kind].field.size if each.kind in FIXUPS else 4
            wanted[at : at + size] = found[at : at + size]
        return None if wanted == found else (first_difference(wanted, found), "it has other bytes")

    def _verify(self, index: int) -> None:
        base, header = self.bases[index], self.built.sections[index]
        problem = self._difference(index, base)
        if base % max(1, header.alignment):
            problem = 0, "it is misaligned"
        for each in () if problem else self.built.relocations[index].values():
            try:
                self._relocation(index, each)
            except MismatchError as error:
                problem = problem or (each.address, str(error))
        if problem:
            at, what = problem
            self.problems[index] = f"at {base + at:#x}, for {header.name}+{at:#x}, {what}"

    def _words(self, index: int, relocation: Relocation, field: Field) -> tuple[int, int, int]:
        """What the object and the image hold there, and the addend."""
        at = relocation.address
        old = self.built.word_in(self.built.sections[index].data[at : at + field.size], field)
        held = self.image.bytes_at(self.bases[index] + at, field.size) or b""
        addend = (field.number(old) or 0) if relocation.addend is None else relocation.addend
        return old, self.image.file.word_in(held, field), addend

    def _addresses_of(self, symbol: Entry) -> list[int]:
        """None are known for what only a relocation can show the place of."""
        if symbol.binding == elf.LOCAL:
            return (
                [self.bases[symbol.section] + symbol.value] if symbol.section in self.bases else []
            )
        if found := self.image.addresses_of(symbol.name):
            own = self.image.addresses_of(_SECURE_ENTRY + symbol.name)
            return found + own
        if symbol.binding != elf.WEAK:
            raise MismatchError(f"it does not define {symbol.name}")
        return [0]

    def _relocation(self, index: int, relocation: Relocation) -> None:
        if not (fixup := FIXUPS.get(relocation.kind)) or fixup.modifier:
            raise MismatchError(f"we do not follow R_ARM_{relocation.kind} through a linker")
        field, symbol = fixup.field, self.built.symbols[relocation.symbol]
        old, new, addend = self._words(index, relocation, field)
        address = self.bases[index] + relocation.address
        if fixup.is_branch:
            is_right = self._branches_to(symbol, addend, address, field, old, new)
        else:
            shift = addend - address * fixup.is_relative
            values = self._addresses_of(symbol) or self._found_by(index, relocation, fixup, shift)
            lowest, width = fixup.part
            mask, held = (1 << min(width, field.mask.bit_count())) - 1, field.number(new) or 0
            is_right = any(each + shift >> lowest & mask == held & mask for each in values)
            is_right &= not (old ^ new) & ~field.mask
        if not is_right:
            raise MismatchError(
                f"it does not refer to {symbol.name or 'its own data'} as it should"
            )

    def _found_by(self, index: int, own: Relocation, fixup: Fixup, shift: int) -> list[int]:
        """The address of a local symbol, as this relocation and its other halves have it."""
        value = covered = 0
        others = self.built.relocations[index].values() if fixup.part[1] < 32 else ()
        for each in (own, *others):
            if (
                each.symbol == own.symbol
                and (its := FIXUPS.get(each.kind))
                and covered != 2**32 - 1
            ):
                _, new, addend = self._words(index, each, its.field)
                bits = (1 << its.part[1]) - 1 << its.part[0] & ~covered
                if addend - (self.bases[index] + each.address) * its.is_relative == shift:
                    value |= (its.field.number(new) or 0) << its.part[0] & bits
                    covered |= bits
        symbol, address = self.built.symbols[own.symbol], (value - shift) % 2**32
        header = self.built.sections.get(symbol.section)
        if header and _is_whole(header):
            return [address] * self._place(symbol.section, address - symbol.value)
        # A section's symbol stands for whichever of its merged pieces the addend picks.
        picked = self._words(index, own, fixup.field)[2] * (symbol.kind == elf.SECTION)
        is_there = header and self._holds_piece(header, symbol.value + picked, address + picked)
        return [address] * bool(is_there)

    def _holds_piece(self, header: Header, offset: int, address: int) -> bool:
        """Whether the string or constant at this offset of a merged section is at that address."""
        unit = max(1, header.entry_size)
        start = offset - offset % unit
        end = start + unit
        if header.flags & elf.STRINGS:
            while start > 0 and any(header.data[start - unit : start]):
                start -= unit
            while any(header.data[end - unit : end]):
                end += unit
        found = self.image.bytes_at(address - offset + start, end - start)
        return found == header.data[start:end]

    def _branches_to(
        self, symbol: Entry, addend: int, address: int, field: Field, old: int, new: int
    ) -> bool:
        wanted, ahead = self._addresses_of(symbol), 4 if field.is_thumb else 8
        is_absent = wanted == [0] and not self.image.addresses_of(symbol.name)
        if is_absent and new in _NO_OPERATIONS:
            return True
        form, is_exchange = _as_plain_call(new, field)
        origin = address + ahead & -4 if is_exchange else address + ahead
        target = origin + (field.number(new) or 0) | field.is_thumb ^ is_exchange
        if form != _as_plain_call(old, field)[0]:
            return False
        if is_absent:
            return target == address + field.size | field.is_thumb
        if not wanted:
            return self._place(symbol.section, target - addend - ahead - symbol.value)
        return any(self.image.leads(target, each + addend + ahead) for each in wanted)
