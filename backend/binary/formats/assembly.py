"""Assembly in GNU syntax, as compilers, Compiler Explorer and people write it.

Nothing is assembled. Each instruction is given four bytes, which is exact in ARM mode.
"""

import re
import struct
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from backend.binary.formats import dialects
from backend.binary.formats.layout import DATA_DIRECTIVES, SectionBuilder
from backend.binary.formats.pastes import code_lines
from backend.binary.formats.routines import add_routines_of_listing
from backend.binary.formats.statements import (
    ASSEMBLE_IT,
    LABEL,
    Clause,
    arguments_of,
    pieces,
)
from backend.binary.formats.symbols import Names, Position
from backend.binary.image import (
    THUMB1_ARCHITECTURES,
    GapError,
    Image,
    Section,
    Statement,
    Symbol,
)
from backend.binary.instructions.branches import is_direct
from backend.binary.instructions.decoding import decode_one
from backend.errors import InputError
from backend.mir.target import Target

PADDING = "nop"
_NO_EFFECT = re.compile(
    r"\.(cfi_\w+|loc|loc_\w+|file|ident|eabi_attribute|fpu|arch_extension|object_arch|fnstart|fnend"
    r"|cantunwind|save|vsave|pad|setfp|movsp|unwind_raw|personality(index)?|addrsig(_sym)?"
    r"|extern|ltorg|pool|func|endfunc|stab[sdn]|symver|cg_profile|unreq"
    r"|text_end|title|n?o?list|def|scl|endef|seh_\w+|(end_)?data_region|subsections_via_symbols)"
)
_FOREIGN = re.compile(
    r"%[re]?[abcd]x\b|%[re][sdb][ip]\b|\b[re](?:[abcd]x|[sd]i|[sb]p)\b|\b[xw]\d+\s*,"
)
_M_PROFILE = re.compile(r"cortex-m|armv[678][\w.]*-m")


def _first_from(addresses: list[int], lowest: int) -> int:
    index = bisect_left(addresses, lowest)
    return addresses[index] if index < len(addresses) else lowest


class _Reader:
    def __init__(self, file: str, options: Target, everything: list[Clause]) -> None:
        self.image, self.pieces = Image(file, options), everything
        is_given = options.cpu or options.triple
        self.image.lacking = options.lacking if is_given else dialects.lacking(everything)
        self.names = Names(self.image)
        self.layout = SectionBuilder(self.names, options)
        self.unresolved: dict[Section, dict[int, tuple[Statement, int]]] = {}
        self.aliases: dict[str, str] = {}
        self.sizes: dict[str, int] = {}
        self.globals: set[str] = set()
        self.locals: set[str] = set()  # as declared
        self.hidden: set[str] = set()
        self.functions: set[str] = set()
        self.called: set[str] = set()
        self.targets: set[str] = set()  # of branches
        self.names_a_function = False  # the next label does
        heads = {each.head for each in everything}
        self.image.states_linkage = bool(heads & {".global", ".globl", ".weak", ".type"})
        written = [(e.head, e.rest) for e in everything if e.head[:1] not in ".:"]
        states_mode = bool(heads & {".thumb", ".arm", ".code", ".thumb_func", ".force_thumb"})
        is_m_profile = any(
            _M_PROFILE.match(e.rest) for e in everything if e.head in (".cpu", ".arch")
        )
        self.is_thumb = (
            options.architecture.startswith("thumb")
            or bool(_M_PROFILE.match(options.cpu))
            or is_m_profile
            or (not states_mode and not options.triple and dialects.seems_thumb(written))
        )
        stated = [
            each.rest.replace(" ", "") for each in everything if each.head == ".eabi_attribute"
        ]
        uses_floats = any(mnemonic[0] in "vf" for mnemonic, _ in written)
        self.image.states_float_abi = not {"28,1", "Tag_ABI_VFP_args,1"}.isdisjoint(stated)
        self.image.is_hard_float = self.image.states_float_abi or (uses_floats and not stated)
        is_unified = any(map(dialects.shows_unified_thumb, heads))
        self.is_divided = states_mode and ".syntax" not in heads and not is_unified

    def _label(self, name: str, line: int) -> None:
        if name.isdigit():
            self.names.add_numbered(name, self.layout.here)
        elif name in self.image.symbols:
            raise GapError(
                f"the label {name} is defined twice: give each version a file of its own"
            )
        symbol = Symbol(name, self.layout.section, self.layout.section.size, line=line)
        self.layout.section.symbols.append(symbol)
        if not name.isdigit():
            self.image.symbols[name] = symbol
            if self.names_a_function:
                self.functions.add(name)
            self.names_a_function = False

    def _instruction(self, line: int, mnemonic: str, operands: str, size: int = 4) -> None:
        section, text = self.layout.section, f"{mnemonic} {operands}".strip()
        if self.aliases:
            operands = re.sub(r"\w+", lambda word: self.aliases.get(word[0], word[0]), operands)
        if self.is_thumb and self.is_divided:
            mnemonic, operands = dialects.unified_thumb(mnemonic, operands)
        if is_direct(mnemonic):
            target = operands.rpartition(",")[2] if mnemonic[0] == "c" else operands
            is_call = mnemonic in ("bl", "blx") or (mnemonic[:2] == "bl" and len(mnemonic) == 4)
            (self.called if is_call else self.targets).add(target.strip().removesuffix("(PLT)"))
        statement = Statement(
            section.size, size, mnemonic, operands, self.is_thumb, None, b"", line, text
        )
        self.unresolved.setdefault(section, {})[section.size] = statement, self.layout.order
        section.is_code, section.is_exact = True, section.is_exact and not self.is_thumb
        self.layout.emit(b"\0", size)

    def _encoded(self, piece: Clause) -> None:
        for word in (
            self.names.number(each, self.layout.here) for each in arguments_of(piece.rest)
        ):
            halves = [word >> 16, word] if word >> 16 else [word]
            code = struct.pack("<I", word % 2**32)
            if self.is_thumb:
                code = b"".join(struct.pack("<H", each & 0xFFFF) for each in halves)
            mnemonic, operands = decode_one(code, 0, self.is_thumb)
            self._instruction(piece.line, piece.head if is_direct(mnemonic) else mnemonic, operands)

    def _align(self, piece: Clause) -> None:
        amount, *rest = [
            each and self.names.number(each, self.layout.here) for each in arguments_of(piece.rest)
        ] or [2]
        if piece.head == ".align" and not amount:  # as GNU as has it for ARM
            amount = 2
        alignment = int(amount or 0) if piece.head == ".balign" else 1 << min(int(amount or 0), 30)
        self.layout.section.alignment = max(self.layout.section.alignment, alignment)
        gap = -self.layout.section.size % max(1, alignment)
        if gap and not (rest[1:] and rest[1] and gap > int(rest[1])):
            if self.layout.section.is_code and not (rest and rest[0]):
                self._instruction(0, PADDING, "", gap)
            else:
                self.layout.emit(bytes([int(rest[0] or 0) & 0xFF if rest else 0]), gap)

    def _common(self, head: str, name: str, size: str, alignment: str = "") -> None:
        """A local one goes to `.bss`. A linker finds a place for any other."""
        layout, is_local = self.layout, head == ".lcomm" or name in self.locals
        count, current = self.names.number(size, layout.here), layout.section
        layout.section = layout.section_named(".bss", key="" if is_local else f"common {name}")
        natural = min(8, 1 << max(0, count.bit_length() - 1))
        boundary = max(1, self.names.number(alignment, layout.here)) if alignment else natural
        layout.section.alignment = max(layout.section.alignment, boundary)
        layout.emit(b"\0", -layout.section.size % boundary)
        self._label(name, 0)
        layout.emit(b"\0", count)
        self.image.symbols[name].size, layout.section = count, current

    def _directive(self, piece: Clause) -> None:
        line, head, rest = piece
        name, _, second = (each.strip().strip('"') for each in rest.partition(","))
        match head:
            case ".section" | ".pushsection" | ".popsection" | ".previous" | ".handlerdata":
                self.layout.switch(head, rest)
            case ".text" | ".data" | ".bss":
                self.layout.switch(head, rest)
            case ".fnend" if self.layout.section.name == ".ARM.extab":
                self.layout.switch(".previous", "")
            case ".global" | ".globl" | ".weak":
                names = {each.strip('"') for each in arguments_of(rest)}
                self.globals |= names
                if head == ".weak":
                    self.image.weak |= names
            case ".local":
                self.globals.discard(name)
                self.locals.add(name)
            case ".hidden" | ".protected" | ".internal":
                self.hidden |= {each.strip('"') for each in arguments_of(rest)}
            case ".type":
                if "func" in second.lower():
                    self.functions.add(name)
            case ".set" | ".equ" | ".equiv" | ".eqv" | ".thumb_set":
                self.names.assign(name, second, self.layout.here, is_deferred=head == ".eqv")
            case ".req":
                self.aliases[name] = self.aliases.get(second, second)
            case ".thumb" | ".arm" | ".code" | ".force_thumb" | ".thumb_func":
                self.is_thumb = head != ".arm" and rest != "32"
                self.names_a_function |= head == ".thumb_func" and not rest
            case ".syntax":
                self.is_divided = rest.lower() == "divided"
            case ".cpu" | ".arch":
                stated = (
                    Target(cpu=rest)
                    if head == ".cpu"
                    else Target(rest.replace("-", "").replace("v6sm", "v6m"))
                )
                self.image.target = stated.overridden_by(self.image.target)
            case ".eabi_attribute" if name == "6" and second in THUMB1_ARCHITECTURES:
                stated = Target("armv" + THUMB1_ARCHITECTURES[second])
                self.image.target = stated.overridden_by(self.image.target)
            case ".comm" | ".lcomm":
                self._common(head, *arguments_of(rest))
            case ".size" if second.isdigit():
                self.sizes[name] = int(second)
            case ".size":
                if (
                    symbol := self.image.symbols.get(name)
                ) and symbol.section is self.layout.section:
                    self.sizes[name] = self.layout.section.size - symbol.address
            case _ if _NO_EFFECT.fullmatch(head) or not self.layout.section.is_shown:
                pass
            case ".align" | ".p2align" | ".balign":
                self._align(piece)
            case ".inst" | ".inst.n" | ".inst.w":
                self._encoded(piece)
            case _ if head in DATA_DIRECTIVES:
                self.layout.add_data(head, rest)
            case _:
                is_macro = re.match(r"\.(macro|rept|irp|if|inc|altmacro)", head)
                what = (
                    "needs macros or other files"
                    if is_macro
                    else "has a directive that we do not read"
                )
                raise InputError(f"it {what} ({head}): {ASSEMBLE_IT}", self.image.file, line)

    def _resolver(self, section: Section) -> Callable[[int], None]:
        unresolved = self.unresolved[section]

        def resolve(address: int) -> None:
            if address in unresolved:
                statement, order = unresolved.pop(address)
                at = Position(section, address, order)
                section.statements[address] = self.names.resolved(statement, at)

        return resolve

    def read(self) -> Image:
        image = self.image
        for piece in takewhile(lambda each: each.head != ".end", self.pieces):
            self.layout.order += 1
            try:
                if piece.head == LABEL:
                    self._label(piece.rest, piece.line)
                elif piece.head[0] == ".":
                    self._directive(piece)
                else:
                    self._instruction(*piece)
            except GapError as gap:
                raise InputError(str(gap), image.file, piece.line) from None
            except (ValueError, LookupError, TypeError, OverflowError):
                raise InputError(
                    f"this {piece.head} is malformed", image.file, piece.line
                ) from None
        image.sections = [each for each in self.layout.sections.values() if each.is_shown]
        for alias in list(self.names.aliases(self.globals)):
            if alias.section.is_code:
                self.functions.add(alias.name)
            alias.section.symbols.append(alias)
            image.symbols.setdefault(alias.name, alias)
        for name in self.globals & image.symbols.keys():
            image.symbols[name].is_global = True
        for name in self.sizes.keys() & image.symbols.keys():
            symbol = image.symbols[name]
            symbol.size = max(0, min(self.sizes[name], symbol.section.end - symbol.address))
        for name in self.hidden & image.symbols.keys():
            image.symbols[name].is_hidden = True
        self.layout.fill_in_data()
        for section in self.unresolved:
            section.decode = self._resolver(section)
            section.skip_data = partial(_first_from, [*self.unresolved[section], section.end])
        add_routines_of_listing(image, self.functions, self.called, self.targets)
        return image


def read_assembly(text: str, file: str, options: Target) -> Image:
    everything = list(pieces(code_lines(text), file))
    written = [each for each in everything if each.head[:1] not in ".:"]
    foreign = [each for each in written if _FOREIGN.search(each.rest)]
    if (
        2 * len(foreign) >= len(written) - 2
        and foreign
        and not any(e.head == ".req" for e in everything)
    ):
        raise InputError("it is assembly, but not for 32-bit ARM", file, foreign[0].line)
    return _Reader(file, options, everything).read()
