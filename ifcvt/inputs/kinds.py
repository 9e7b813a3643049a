"""What a file holds. Only source code and databases are told by their names."""

import re
import shlex
from enum import Enum
from itertools import pairwise
from pathlib import Path

from backend.errors import InputError


class FileKind(Enum):
    MIR = "Machine IR"
    LOG = "a dump"  # or many, with or without prose
    IR = "LLVM IR"
    BITCODE = "LLVM bitcode"
    C = "C or C++"
    BUILD = "a compilation database"
    ASSEMBLY = "assembly"
    OBJECT = "machine code"


_SUFFIXES = {
    FileKind.MIR: ".mir",
    FileKind.IR: ".ll",
    FileKind.BITCODE: ".bc",
    FileKind.C: ".c .C .cc .cp .cpp .cxx .c++ .CC .CPP .i .ii",
    FileKind.ASSEMBLY: ".s .S .sx .asm",
    FileKind.OBJECT: ".o .obj .a .elf .axf",
}
BY_SUFFIX = {suffix: kind for kind, names in _SUFFIXES.items() for suffix in names.split()}
_BY_MAGIC = {
    b"BC\xc0\xde": FileKind.BITCODE,
    b"\xde\xc0\x17\x0b": FileKind.BITCODE,
    b"\x7fELF": FileKind.OBJECT,
    b"!<ar": FileKind.OBJECT,
    b"!<th": FileKind.OBJECT,
}
_DATABASE = re.compile(r"\s*\[\s*(\{\s*\"|\]\s*$)")
_IR = re.compile(r"^[ \t]*(define [^\n]*@|declare [^\n]*@|target triple =|; ModuleID =)", re.M)
_MIR_KEY = re.compile(r"^(body:[ \t]*\||name:[ \t]+[^\s;]|--- \|)", re.M)
_BLOCK = re.compile(r"^[> \t]*+(\d+B\s+)?(BB#\d+:|bb\.\d+( \(|:$))", re.M)
_HEADING = "# Machine code for function"
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_OBJDUMP = (
    r"^[> \t]*+(?:[\da-f]{8} <.+>:\s*$|Disassembly of section |(?:[=-]> *)?0x[\da-f]+ <.*>:\s"
    r"|[\da-f]+:[ \t]+(?:[\da-f]{4}|[\da-f]{8}|[\da-f]{2} [\da-f]{2})[ \t]+\S)"
)
_ADDRESSED = r"^[> \t]*+([\da-f]+):[ \t]+[a-z]"
_DIRECTIVE = r"^[> \t]*+\.(syntax|thumb|arm|text|globa?l|section|cpu|arch|type)\b"
MACHINE_CODE = (FileKind.ASSEMBLY, FileKind.OBJECT)


def without_styling(text: str) -> str:
    """A terminal adds colour, and a web page non-breaking spaces."""
    text = text if text.isascii() else text.replace("\xa0", " ")
    return _COLOUR.sub("", text) if "\x1b" in text else text


def is_objdump(text: str) -> bool:
    """Bare lines are told from numeric labels by their steps of 2 and 4."""
    if re.search(_OBJDUMP, text, re.M):
        return True
    addresses = [int(each, 16) for each in re.findall(_ADDRESSED, text, re.M)]
    steps = [second - first for first, second in pairwise(addresses)]
    lines = sum(bool(each.strip("> \t")) for each in text.split("\n"))
    return 2 * sum(each in (2, 4) for each in steps) > len(steps) > 0 and 2 * len(addresses) > lines


def _is_listing(text: str) -> bool:
    from backend.binary.formats.pastes import INSTRUCTION_LINE, unquoted

    text = text if text.isascii() else "\n".join(unquoted(text))
    is_code = INSTRUCTION_LINE.search(text) or re.search(_DIRECTIVE, text, re.M) or is_objdump(text)
    return (
        bool(is_code) and not _BLOCK.search(text) and not re.search(r"[$%](r\d|noreg|cpsr)", text)
    )


def binary_kind(data: bytes) -> FileKind | None:
    return _BY_MAGIC.get(data[:4])


def is_database(text: str, suffix: str) -> bool:
    return suffix == ".json" or bool(_DATABASE.match(text))


def is_log(text: str) -> bool:
    """Even one that ends with llc's own output, as after `2>&1`."""
    from backend.mir.reader import is_mir

    if not is_mir(text):
        return "*** IR Dump" in text or _HEADING in text
    return text.startswith(_HEADING) or f"\n{_HEADING}" in text


def _refuse_rust(file: str) -> None:
    words = ["rustc", "-O", "--emit=llvm-ir", "--crate-type=lib", "--target=thumbv7em-none-eabi"]
    command, ir = shlex.join([*words, file]), Path(file).with_suffix(".ll").name
    raise InputError(
        f"it is Rust: make IR for your target, as with `{command}`, and give {ir}", file
    )


def text_kind(text: str, file: str) -> FileKind:
    """What is nothing else may be a paste, which needs no banner and no heading."""
    from backend.mir.reader import is_mir

    suffix = Path(file).suffix
    if suffix == ".rs":
        _refuse_rust(file)
    named = BY_SUFFIX.get(suffix)
    if named is FileKind.C:
        return named
    if is_log(text) and not (named is FileKind.IR and _HEADING not in re.sub(";.*", "", text)):
        return FileKind.LOG
    if named is not FileKind.ASSEMBLY and _MIR_KEY.search(text):
        return FileKind.MIR
    if is_database(text, suffix):
        return FileKind.BUILD
    if named is FileKind.IR or (_IR.search(text) and not _BLOCK.search(text)):
        return FileKind.IR
    if named is FileKind.ASSEMBLY or _is_listing(text):
        return FileKind.ASSEMBLY
    return FileKind.MIR if is_mir(text) else FileKind.LOG
