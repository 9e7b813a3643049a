"""The file that is written to the device must hold the image's sections at their load addresses."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backend.errors import InputError
from emulator.link.digests import raw_digest
from emulator.link.image import Output
from emulator.link.ledger import Piece, Problem
from emulator.link.objects import first_difference

_ERASED = re.compile(rb"\0*|\xff*")
_TEXT_FORMAT = re.compile(rb"\s*(:[\dA-Fa-f]{10}|S\d[\dA-Fa-f]{8})")
_TEXT_SUFFIXES = (".hex", ".ihex", ".srec", ".s19")


class Flash(NamedTuple):
    path: str
    chunks: list[tuple[int | None, bytes]]  # with their addresses, which a raw binary does not say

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
        return Flash(path, [(each.address, bytes(each.data)) for each in records.segments])


class Flashed:
    def __init__(
        self, flash: Flash, loaded: Mapping[Output, int], stamped: Mapping[Output, list[range]]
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
            Piece(f"(in the flash file, at {at:#x})", at, len(data), raw_digest(data), flash.path)
            for at, data in self._beyond_the_sections()
        ]

    def _flaw(self, output: Output, address: int, stamped: list[range]) -> str:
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
