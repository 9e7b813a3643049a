"""The text of GNU's and LLVM's `objdump -d`, with or without bytes, relocations and source."""

import re
from typing import Literal, NamedTuple

from backend.binary.formats import dialects, relocations
from backend.binary.formats.debuggers import RUNNING_PROGRAM, as_objdump
from backend.binary.formats.pastes import INSTRUCTION_LINE, unquoted
from backend.binary.formats.routines import FRAGMENT, add_routines, keep_labels_within
from backend.binary.image import PLACE, Image, Relocatable, Section, Statement, Symbol, unused_name
from backend.binary.instructions.branches import is_direct, target_of
from backend.binary.instructions.decoding import decode_one
from backend.errors import InputError
from backend.mir.target import Target
from isa.fields import field_for

_FORMAT = re.compile(r"(.*):\s+file format (\S+)")
_SECTION = re.compile(r"Disassembly of section (.*):")
_SYMBOL = re.compile(r"\s*([\da-f]{8,16}) <(.+)>:\s*")
_RELOCATION = re.compile(r"\s*([\da-f]+):\s+R_ARM_(\w+)\s*(.*?)(?:([-+]0x[\da-f]+))?\s*")
_LINE = re.compile(
    r"\s*([\da-f]{1,8}):\s+((?:(?:[\da-f]{8}|[\da-f]{4}|[\da-f]{2})\s+){0,4})"
    r"([a-z.<@;][\w.<>]*)(?:\s+(.*))?"
)
_TARGET = re.compile(r"(\w+, )?(?:0x)?([\da-f]+)(?: <(.+?)(?:([-+](?:0x[\da-f]+|\d+)))?>)?")
_COMMENT = re.compile(r"\s+([@;](\s.*)?|//.*)$")
_OLD_TARGET = re.compile(r"(\w+, )?#(-?\d+)(?: <.+>)?")
_NO_CODE = re.compile(
    r"\.(debug|comment|ARM\.|rel|(sym|str|shstr)tab|note|llvm|t?data|rodata|t?bss)"
)
_SIZES = {".word": 4, ".long": 4, ".short": 2, ".byte": 1}
_LARGEST_GAP = 1 << 16  # a longer one parts two sections
_LOWEST_LINKED = 0x8000
_USE_DR = "an object's listing needs its relocations: use objdump -dr"


class _Line(NamedTuple):
    number: int
    address: int
    units: list[str]  # of its bytes, as they are grouped
    mnemonic: str
    operands: str


class _Reader:
    def __init__(self, file: str, options: Target) -> None:
        self.image = Image(file, options, lacking=options.lacking)
        self.section_name, self.dumped = ".text", ""
        self.section: Section | None = None
        self.lines: list[_Line] = []  # since the last symbol
        self.elided: set[int] = set()  # the addresses of lines that zeros follow
        self.relocations: list[tuple[Section, int, str, str, int | None]] = []
        self.targets: dict[tuple[Section, int], tuple[str, int]] = {}  # as objdump names them
        self.unshown: dict[str, Section] = {}
        self.last = -1
        self.unplaced: list[int] = []  # the lines of instructions that have no address
        self.is_gnu = True  # as the targets of its branches show
        self.order: Literal["big", "little"] = "big" if options.is_big_endian else "little"

    def _section_for(self, address: int) -> Section:
        if not self.section or not self.last <= address <= self.last + _LARGEST_GAP:
            self._end_function()
            self.section = Section(self.section_name, address, bytearray(), is_code=True)
            self.image.sections.append(self.section)
        self.last = address
        return self.section

    def _symbol(self, address: int, name: str, number: int) -> None:
        section = self._section_for(address)
        self._end_function(address)
        if not re.fullmatch(r"\$[atd](\..*)?", name):
            is_function = not name.startswith(".L")
            symbol = Symbol(name, section, address, 0, is_function, True, number, is_typed=True)
            section.symbols.append(symbol)
            self.image.symbols.setdefault(name, symbol)

    def take(self, number: int, text: str) -> None:
        if _NO_CODE.match(self.section_name) and not _SECTION.match(text):
            return  # which `-D` shows as if it were code
        if relocation := _RELOCATION.fullmatch(text):
            address, kind, name, addend = relocation.groups()
            if self.section and kind not in relocations.MARKERS:
                more = int(addend, 16) if addend else None
                self.relocations.append((self.section, int(address, 16), kind, name, more))
        elif line := _LINE.fullmatch(text.rstrip()):
            address, operands = int(line[1], 16), _COMMENT.sub("", " " + (line[4] or "")).strip()
            # A line of source may look like one, as in `add: x = 1;`.
            is_near = not self.lines or 0 < address - self.last <= 4 or self.last in self.elided
            if line[2] or (not operands.endswith(";") and (is_near or line[1][0].isdigit())):
                self._section_for(address)
                self.lines.append(_Line(number, address, line[2].split(), line[3], operands))
        elif symbol := _SYMBOL.fullmatch(text):
            self._symbol(int(symbol[1], 16), symbol[2], number)
        elif self.lines and INSTRUCTION_LINE.match(text) and not text.rstrip().endswith(";"):
            self.unplaced.append(number)
        elif text.strip() == "...":
            self.elided.add(self.last)
        elif heading := _SECTION.match(text):
            self._end_function()
            self.section_name, self.section, self.elided = heading[1], None, set()
        elif stated := _FORMAT.match(text):
            if not re.search(r"32-.*arm", stated[2], re.I):
                raise InputError(f"it lists {stated[2]}, not 32-bit ARM", self.image.file, number)
            self.dumped = stated[1]
            if "little" in stated[2] and self.dumped != RUNNING_PROGRAM:
                self.image.byte_order = "little"
            if "big" in stated[2]:
                self.order = self.image.byte_order = "big"
                self.image.target = Target("armeb").overridden_by(self.image.target)

    def _is_thumb(self, code: list[_Line]) -> bool:
        widths = {len(unit) for each in code for unit in each.units}
        if widths & {4, 8}:
            return 4 in widths
        return (
            any(each.address % 4 or len(each.units) == 2 for each in code)
            or self.image.target.architecture.startswith("thumb")
            or dialects.seems_thumb((each.mnemonic, each.operands) for each in code)
        )

    def _end_function(self, end: int | None = None) -> None:
        lines, section, self.lines = self.lines, self.section, []
        if not lines or not section:
            return
        is_thumb = self._is_thumb([each for each in lines if each.mnemonic not in _SIZES])
        for line, following in zip(lines, [*(e.address for e in lines[1:]), end], strict=True):
            room = (following or 0) - line.address
            if line.mnemonic in _SIZES:
                size = _SIZES[line.mnemonic]
                try:
                    data = int(line.operands, 0).to_bytes(size, self.order)
                except (ValueError, OverflowError):
                    raise InputError(
                        "this datum is malformed", self.image.file, line.number
                    ) from None
            else:
                code = b"".join(bytes.fromhex(each)[::-1] for each in line.units)
                is_narrow = is_thumb and (room == 2 or (room != 4 and ".w" not in line.mnemonic))
                data = code or bytes(2 if is_narrow else 4)
                statement = Statement(
                    line.address,
                    len(data),
                    line.mnemonic,
                    line.operands,
                    is_thumb,
                    None,
                    code,
                    line.number,
                )
                section.statements[line.address] = self._plain(statement, section)
            self._put(section, line.address, data)
            if line.address in self.elided and len(data) < room:
                self._put(section, line.address + len(data), bytes(room - len(data)))

    @staticmethod
    def _put(section: Section, address: int, data: bytes) -> None:
        assert isinstance(section.data, bytearray)
        if address > section.end:
            section.unseen.append(range(section.end, address))
            section.data += bytes(address - section.end)
        section.data[address - section.start :] = data
        section.size = len(section.data)

    def _plain(self, statement: Statement, section: Section) -> Statement:
        mnemonic, operands = statement.mnemonic, statement.operands
        statement = statement._replace(text=statement.shown)
        if statement.code and mnemonic[0] in "<@;.":  # objdump did not know it
            mnemonic, operands = decode_one(statement.code, statement.address, statement.is_thumb)
            operands, to = target_of(mnemonic, operands, section, statement.address)
            return statement._replace(mnemonic=mnemonic, operands=operands, reference=to, text="")
        if is_direct(mnemonic) and (old := _OLD_TARGET.fullmatch(operands)):
            pc = statement.pc & (~3 if mnemonic == "blx" else -1)
            operands = f"{old[1] or ''}{(pc + int(old[2])) % 2**32:#x}"
        if is_direct(mnemonic) and (target := _TARGET.fullmatch(operands)):
            self.is_gnu = not operands.removeprefix(target[1] or "").startswith("0x")
            if target[3]:
                self.targets[section, statement.address] = target[3], int(target[4] or "0", 0)
            reference = Relocatable(section, int(target[2], 16))
            return statement._replace(operands=(target[1] or "") + PLACE, reference=reference)
        if (
            mnemonic.startswith("vmov")
            and re.fullmatch(r"[sd]\d+, #\d+", operands)
            and ".f" in mnemonic
        ):
            register, _, packed = operands.partition(", #")  # GNU prints a float as it is encoded
            operands = f"{register}, {field_for('float').show(int(packed) & 0xFF)}"
        elif mnemonic.startswith("adr"):
            operands = re.sub(r" <.*", "", operands)
        return statement._replace(operands=operands)

    def _named(self, name: str) -> Relocatable:
        if name.startswith(".") and name not in self.image.symbols:
            shown = [each for each in self.image.sections if each.name == name]
            unshown = self.unshown.setdefault(name, Section(name, is_shown=False))
            return Relocatable(shown[0] if len(shown) == 1 else unshown)
        return Relocatable(name)

    def _relocate(
        self, section: Section, address: int, kind: str, name: str, addend: int | None
    ) -> None:
        symbol = self._named(name)
        if statement := section.statements.get(address):
            called, offset = self.targets.pop((section, address), ("", 0))
            if kind in relocations.BRANCHES and statement.reference and self.is_gnu:
                # GNU adds the symbol's value in, and may then name it by the wrong section.
                if place := self.image.locate(symbol):
                    offset = statement.reference.offset - place[1]
                elif called != name:
                    offset = 0
                without_bytes = statement._replace(code=b"")  # which do not hold that sum
                statement = statement._replace(
                    reference=symbol.moved(offset), unrelocated=without_bytes
                )
            else:
                statement = relocations.relocated(statement, kind, symbol, addend)
            section.statements[address] = statement
            return
        if addend is None:
            word = section.bytes_at(address, 4).ljust(4, b"\0")
            addend = int.from_bytes(word, self.order, signed=True)
        section.values[address] = (
            4,
            relocations.relocated_word(kind, symbol.moved(addend), section, address),
        )

    def _name_targets(self) -> None:
        """Of branches that lead out of what is listed, or that a relocation has yet to fill in."""
        image = self.image
        for (section, address), (name, offset) in self.targets.items():
            statement, symbol = section.statements[address], image.symbols.get(name)
            if not statement.reference:
                raise InputError("this address is listed twice", image.file, statement.line)
            target = statement.reference.offset
            is_wide = statement.size == 4
            if (
                target == address
                and is_wide
                and (image.hides_relocations or statement.mnemonic[:2] == "bl")
            ):
                section.statements[address] = statement._replace(problem=_USE_DR)
            elif symbol and symbol.address + offset == target:
                section.statements[address] = statement._replace(
                    reference=Relocatable(symbol.section, target)
                )
            elif not offset or not section.start <= target < section.end:
                section.statements[address] = statement._replace(
                    reference=Relocatable(name, offset), unrelocated=statement
                )

    def _refuse_insertions(self) -> None:
        """The source that `-S` shows may be assembly too, but then most instructions have some."""
        listed = {e.line for each in self.image.sections for e in each.statements.values()}
        for number in self.unplaced if 2 * len(self.unplaced) <= len(listed) else ():
            if {number - 1, number + 1} <= listed:
                cause = "this instruction has no address, as all others in objdump's text have"
                raise InputError(cause, self.image.file, number)

    def finish(self) -> Image:
        self._end_function()
        self._refuse_insertions()
        image = self.image
        lowest = min((each.start for each in image.sections), default=0)
        is_object = self.dumped.endswith((".o", ".obj")) or (
            lowest < _LOWEST_LINKED and not self.dumped.endswith((".elf", ".axf", ".so"))
        )
        image.hides_relocations = is_object and not self.relocations
        image.is_linked, image.hides_data = not (is_object or self.relocations), True
        for section in image.sections:
            if section.statements and not any(
                e.address <= min(section.statements) for e in section.symbols
            ):
                section.symbols.append(
                    Symbol(FRAGMENT, section, min(section.statements), is_function=True)
                )
        mnemonics = (e.mnemonic for each in image.sections for e in each.statements.values())
        image.is_hard_float = any(each[0] == "v" for each in mnemonics)
        for each in self.relocations:
            self._relocate(*each)
        self._name_targets()
        for section in image.sections:
            section.symbols.sort(key=lambda each: each.address)
            keep_labels_within(section)
        add_routines(image, by_type_alone=True)
        image.routines = {
            name: each
            for name, each in image.routines.items()
            if each.start in each.section.statements
        }
        return image


def read_objdump(text: str, file: str, options: Target) -> dict[str, Image]:
    """By the name of each object, if it lists several."""
    readers = [_Reader(file, options)]
    for number, line in as_objdump(unquoted(text)):
        if readers[-1].dumped and _FORMAT.match(line):
            readers.append(_Reader(file, options))
        readers[-1].take(number, line)
    images: dict[str, Image] = {}
    for each in readers:
        name = re.sub(r".*[(/]|\)", "", each.dumped) if len(readers) > 1 else ""
        images[unused_name(name, images)] = each.finish()
    if not any(each.routines for each in images.values()):
        raise InputError("it lists no instruction with its address, as objdump -d does", file, 1)
    return images
