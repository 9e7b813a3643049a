"""One line of a body, read into an instruction."""

import re

from backend.errors import InputError, StructureError
from backend.memo import memoised
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import DEF, IMPLICIT, Operand
from isa import registers
from isa.conditions import AL
from isa.row import Row

MARKS = {
    "implicit": IMPLICIT,
    "implicit-def": IMPLICIT | DEF,
    "def": DEF,
    "internal": operand.INTERNAL,
    "dead": operand.DEAD,
    "killed": operand.KILLED,
    "undef": operand.UNDEF,
    "early-clobber": operand.EARLY_CLOBBER,
    "debug-use": operand.DEBUG_USE,
    "renamable": operand.RENAMABLE,
}

_HALF_MOVE = re.compile(r"(?:t2)?MOV(T?)i16")
_HEAD = re.compile(r'(?:([^"=]*+)=\s*+)?((?:[a-z][a-z-]*\s+)*)((?:t2?|sys)?[A-Z_]\w*)(?:\s+(.*))?')
_TRAILER = re.compile(
    r",? (?:debug-location|debug-instr-number|pre-instr-symbol|post-instr-symbol|pcsections"
    r"|heap-alloc-marker|cfi-type|mmra) "
)
_REGISTER = re.compile(r"(?:([$%])([\w-]+)|_)((?:\s*+(?:[.:] ?\w+|\([^()]*\)|/\*[^*]*\*/))*)")
_NUMBERED = re.compile(r"%(bb|const|jump-table|stack|fixed-stack)\.(-?\d{1,9})(\D.*)?")
_NUMBER = re.compile(r"(-?\d{1,40})\s*(/\*.*\*/)?")
_PIECES = re.compile(r'"[^"]*"|`[^`]*`|/\*[^*]*\*/|[(<\[{]|[)>\]}]|,|;|::')
_OTHER = re.compile(r"[!<]|%subreg\.|%ir|[a-z][\w-]*[ (]")
_MOVE_SHAPES = {
    "PHI": "v(vb)*",
    "COPY": "[rSDQFTv]{2}",
    "IMPLICIT_DEF": "[rSDQFTv]",
    "REG_SEQUENCE": "v([rSDQv][xi])+",
    "INSERT_SUBREG": "vv[rSDQv][xi]",
}
_ASM_WORDS = re.compile(r"[a-z][\w:$ -]*")


def _top_level(text: str, separator: str) -> list[str]:
    """Split at separators that are outside quotes, comments and brackets."""
    parts, start, depth = [], 0, 0
    for piece in _PIECES.finditer(text):
        token = piece[0]
        if token in "(<[{":
            depth += 1
        elif token in ")>]}":
            depth -= 1
        elif token == separator and (depth == 0 or separator == ";"):
            parts.append(text[start : piece.start()])
            start = piece.end()
    return [*parts, text[start:]]


def split_operands(text: str) -> list[str]:
    if "(" in text or '"' in text or "<" in text:
        return _top_level(text, ",")
    return text.split(",")


def split_comment(line: str) -> tuple[str, str]:
    code = _top_level(line, ";")[0] if ";" in line else line
    return code.strip(), line[len(code) :].strip()


def _register(match: re.Match[str], marks: int) -> Operand:
    sigil, name, suffix = match[1], match[2], match[3] or ""
    if name in (None, "noreg"):
        return Operand("n", "", marks)
    if registers.is_register(name):
        return operand.register(name, marks, suffix)
    if sigil == "$":
        raise InputError(f"unknown register ${name}")
    return operand.register("%" + name, marks, suffix)


def _operand(text: str, marks: int) -> Operand:
    text = text.strip()
    while (split := text.partition(" "))[0] in MARKS and split[2]:
        marks |= MARKS[split[0]]
        text = split[2].lstrip()
    prefix = ""
    if text.startswith("target-flags("):
        prefix, _, text = text.partition(") ")
        prefix += ") "
    if number := _NUMBER.fullmatch(text):
        comment = number[2] if number[2] and "CC::" not in number[2] else ""
        return Operand("i", int(number[1]), 0, prefix, comment and " " + comment)
    if numbered := _NUMBERED.fullmatch(text):
        if "stack" in numbered[1]:
            return Operand("f", f"%{numbered[1]}.{numbered[2]}", 0, prefix, numbered[3] or "")
        suffix = "" if numbered[1] == "bb" else numbered[3] or ""
        return Operand(numbered[1][0], int(numbered[2]), 0, prefix, suffix)
    if text.startswith(("@", "&", '$"', "blockaddress(", "<mcsymbol")):
        return Operand("s", "&" + text[1:] if text[0] == "$" else text, 0, prefix)
    if text.startswith(("csr_", "CustomRegMask(")):
        return Operand("m", text)
    if _OTHER.match(text) and not marks:
        return Operand("x", text, 0, prefix)
    if match := _REGISTER.fullmatch(text):
        return _register(match, marks)
    raise InputError(f"cannot read the operand '{text[:60]}'" if text else "an operand is missing")


@memoised(1 << 16)
def _input(text: str) -> Operand:
    return _operand(text, 0)


@memoised(1 << 16)
def _outputs(text: str) -> tuple[Operand, ...]:
    return tuple(_operand(each, DEF) for each in text.split(",")) if text else ()


def _asm_operand(text: str) -> Operand:
    """Newer releases spell the flag words of inline asm as words, such as `regdef:GPR`."""
    text = text.strip()
    if _ASM_WORDS.fullmatch(text) and text.partition(" ")[0] not in MARKS:
        return Operand("x", text)
    return _input(text)


@memoised(1 << 14)
def _check_shape(shape: tuple[Row, str, int]) -> None:
    """Of an opcode, the kinds of its explicit operands, and how many stand left of `=`."""
    row, kinds, output_count = shape
    if not row.accepts(kinds):
        expected = row.signature.replace("if", "predicate").replace("set", "flags-def")
        raise InputError(f"wrong operands for {row.name}, which takes: {expected or 'none'}")
    if row.name in _MOVE_SHAPES and not re.fullmatch(_MOVE_SHAPES[row.name], kinds):
        raise InputError(f"wrong operands for {row.name}")
    extra_outputs = output_count - len(row.output_indices)
    if row.syntax and not 0 <= extra_outputs <= row.sets_flags_outside_it:
        raise InputError(f"wrong operands for {row.name}: {output_count} left of '='")


@memoised(1 << 18)
def parse_operation(text: str) -> Operation:
    head = _HEAD.fullmatch(text)
    if not head:
        raise InputError(f"expected an instruction, found '{text[:60]}'")
    left, flags, opcode, right = head.groups("")
    if "<unknown>" in right and (move := _HALF_MOVE.match(opcode)):  # until LLVM 8
        right = right.replace("<unknown>", "arm-hi16" if move[1] else "arm-lo16")
    operands = outputs = _outputs(left)
    if opcode == "CFI_INSTRUCTION":
        operands += (Operand("x", right),)
    elif right:
        parse = _asm_operand if "INLINEASM" in opcode else _input
        operands = (*outputs, *map(parse, split_operands(right)))
    op = Operation(opcode, operands, len(outputs), tuple(flags.split()) if flags else ())
    _check_shape((op.row, op.kinds, op.output_count))
    if not 0 <= op.condition <= AL:
        raise InputError(f"{op.condition} is not a condition code")
    return op


def parse_instruction(text: str) -> Instruction:
    """Read a line that has been stripped of its comment."""
    memory = trailer = ""
    if "::" in text:
        if '"' in text:
            text, memory = (*_top_level(text, "::"), "")[:2]
        else:
            text, _, memory = text.partition(" :: ")
        text, memory = text.rstrip(), memory.strip()
        if memory.count("(") != memory.count(")") and '"' not in memory:
            raise StructureError("the memory operand is cut off")
    may_have_one = "!" in text or "-instr-" in text or "cfi-type" in text
    if may_have_one and (at := _TRAILER.search(text, text.rfind('"') + 1)):
        text, trailer = text[: at.start()], text[at.start() :].lstrip(", ")
    return Instruction(parse_operation(text), memory, trailer)
