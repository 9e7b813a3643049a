"""The file that is written to the device must hold the image's sections at their load addresses."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backend.errors import InputError
from emulator.link.digests import raw_digest, remark
from emulator.link.image import OutputSection
from emulator.link.ledger import ForeignPiece, Problem
from emulator.link.objects import first_difference

_ERASED = re.compile(rb"\0*|\xff*")
_TEXT_FORMAT = re.compile(rb"\s*(:[\dA-Fa-f]{10}|S\d[\dA-Fa-f]{8})")
_HEX_DATA = re.compile(r"(?m)^\s*:(..)....00")
_S_DATA = re.compile(r"(?m)^\s*S([123])(..)")
_TEXT_SUFFIXES = (".hex", ".ihex", ".srec", ".s19")


def _size_of_records(text: str) -> int:
    """The count of an S-record takes in its address and its checksum."""
    sizes = [int(count, 16) for count in _HEX_DATA.findall(text)]
    return sum(sizes) + sum(int(count, 16) - int(kind) - 2 for kind, count in _S_DATA.findall(text))


class Flash(NamedTuple):
    path: str
    chunks: list[tuple[int | None, bytes]]  # with their addresses, which a raw binary does not say
    start: int = 0  # at which a loader is to begin, if the file says

    @staticmethod
    def of(data: bytes, path: str) -> "Flash":
        if data.startswith(b"\x7fELF"):
            raise InputError("it is ELF, and --flash takes Intel HEX, S-records or raw bytes", path)
        if not _TEXT_FORMAT.match(data) and not path.lower().endswith(_TEXT_SUFFIXES):
            return Flash(path, [(None, data)])
        import bincopy

        records = bincopy.BinFile()
        try:
            text = data.decode("ascii").strip()
            (records.add_srec if text.startswith("S") else records.add_ihex)(text)
        except (bincopy.Error, ValueError, IndexError) as error:
            cause = str(error) or "two records overlap"
            raise InputError(f"it is not Intel HEX or S-records: {cause}", path) from None
        # A programmer stops at the record that ends the file.
        if re.search(r"(?m)^(:00....01|S[789])\w+\s+\S", text):
            raise InputError("it has records after the one that ends it", path)
        # bincopy lets a run of records overwrite earlier ones, and programmers differ in that.
        if sum(len(each.data) for each in records.segments) != _size_of_records(text):
            raise InputError("two of its records overlap", path)
        start = records.execution_start_address or 0
        if re.search(r"(?m)^\s*:04....03", text):  # a segment and an offset
            start = (start >> 16 << 4) + (start & 0xFFFF)
        return Flash(path, [(each.address, bytes(each.data)) for each in records.segments], start)


class Flashed:
    def __init__(
        self,
        flash: Flash,
        loaded: Mapping[OutputSection, int],
        stamped: Mapping[OutputSection, list[range]],
        entry: int,
    ) -> None:
        """`stamped` has the offsets in each section at which the two may differ."""
        base = min(loaded.values(), default=0)
        self._chunks = [(base if at is None else at, data) for at, data in flash.chunks]
        self._sections = sorted(loaded.items(), key=lambda each: each[1])
        self.problems = [
            Problem("", output.name, f"{flash.path} {flaw}")
            for output, address in self._sections
            if (flaw := self._flaw(output, address, stamped.get(output, [])))
        ]
        self.foreign = [
            ForeignPiece(
                f"(in the flash file, at {at:#x})", at, len(data), raw_digest(data), flash.path
            )
            for at, data in self._beyond_the_sections()
        ]
        # Tools differ in whether they keep the bit for Thumb.
        if flash.start and flash.start | 1 != entry | 1:
            reason = f"{flash.start:#x} is not the image's entry point"
            self.foreign.append(remark("the flash file's start address", flash.start, reason))

    def _flaw(self, output: OutputSection, address: int, stamped: list[range]) -> str:
        found = next(
            (
                bytearray(data[address - start : address - start + output.size])
                for start, data in self._chunks
                if start <= address < start + len(data)
            ),
            bytearray(),
        )
        if len(found) < output.size:
            return f"has nothing at {address + len(found):#x}"
        for each in stamped:
            found[each.start : each.stop] = output.data[each.start : each.stop]
        if found != output.data:
            return f"has other bytes at {address + first_difference(found, output.data):#x}"
        return ""

    def _beyond_the_sections(self) -> Iterator[tuple[int, bytes]]:
        """Fill between and around the sections is harmless. Elsewhere, even zeros are written."""
        for start, data in self._chunks:
            done, end, rest = start, start + len(data), []
            for output, address in self._sections:
                if done < address + output.size and address < end:
                    rest.append((done, data[done - start : max(done, address) - start]))
                    done = address + output.size
            if rest:
                rest.append((done, data[done - start :]))
                yield from (each for each in rest if not _ERASED.fullmatch(each[1]))
            elif data:
                yield start, data
