"""One line of a debug dump, respelled as a line of MIR."""

import re

from backend.errors import InputError
from backend.memo import memoised
from backend.mir.parse_instruction import split_comment, split_operands
from isa import registers
from isa.table import row_for

_OLD_MARKS = {
    "imp-use": "implicit",
    "imp-def": "implicit-def",
    "def": "def",
    "internal": "internal",
    "dead": "dead",
    "kill": "killed",
    "undef": "undef",
    "read-undef": "undef",
    "earlyclobber": "early-clobber",
}
_OLD_REFERENCES = (
    (r"<?BB#(-?\d+)>?", r"%bb.\1"),
    (r"<cp#(\d+)>", r"%const.\1"),
    (r"<jt#(\d+)>", r"%jump-table.\1"),
    (r"<fi#-(\d+)>", r"%fixed-stack.\1"),
    (r"<fi#(\d+)>", r"%stack.\1"),
    (r"<ga:([^>]*)>", r"\1"),
    (r"<es:([\w.]+)>", r"&\1"),
    (r"<es:([^>]*)>", r'&"\1"'),
    (r"<MCSym=([^>]*)>", r"<mcsymbol \1>"),
    (r"<(blockaddress\(.*\))>", r"\1"),
    (r"(.*)\[TF=1\]", r"target-flags(arm-lo16) \1"),
    (r"(.*)\[TF=2\]", r"target-flags(arm-hi16) \1"),
    (r"(.*)\[TF=\d+\]", r"\1"),
)
_OLD_REGISTER = re.compile(r"%([A-Z]\w*|vreg\d+|noreg)(?::(\w+))?(?:<([^>]*)>)?")
_OLD_ASM_TEXT = re.compile(r"(?<=^INLINEASM )<es:(.*?)>(?= \[[a-z]+\])")
_OLD_SLOT_ACCESS = re.compile(r"mem:(LD|ST)(\d+)\[FixedStack(\d+)\](?!\S* (LD|ST))")
_OLD_ACCESS = re.compile(r"mem:(LD|ST)(\d+)\[(?!.* (LD|ST)\d)")
_OLD_ALIGNMENT = re.compile(r"\]\(align=(\d+)\)")
_UNMARKED = re.compile(r"(killed )?\$\w+")
_PARTS = re.compile(r'(?:([^"=]*?) = )?((?:[a-z][a-z-]* )*)((?:t2?|sys)?[A-Z_]\w*)\s*(.*)')


def _register_mask(text: str) -> str:
    """A dump lists only the first few preserved registers, so take the usual mask for those."""
    if "more..." in text or not re.search("[%$]", text):
        return "csr_aapcs"
    names = re.findall(r"[%$](\w+)", text.lower())
    return f"CustomRegMask({','.join('$' + name for name in names)})"


@memoised(1 << 16)
def _operand(text: str) -> str:
    text = re.sub(r"^(pred|opt):", "", text.strip())
    if text.startswith('&"'):
        return text
    if text.startswith("<regmask"):
        return _register_mask(text)
    if match := _OLD_REGISTER.fullmatch(text):
        name, lane, marks = match[1].lower(), match[2], (match[3] or "").split(",")
        if name.startswith("vreg"):
            name = "%" + name[4:] + ("." + lane if lane else "")
        elif name == "noreg" or registers.is_register(name):
            name = "$" + name
        else:
            raise InputError(f"unknown register %{match[1]}")
        return " ".join([*(_OLD_MARKS[mark] for mark in marks if mark in _OLD_MARKS), name])
    for pattern, replacement in _OLD_REFERENCES if re.search(r"[<#\[]", text) else ():
        text = re.sub("^" + pattern, replacement, text)
    return text


def _restore_marks(opcode: str, output_count: int, inputs: list[str]) -> None:
    """A forum takes `<imp-def>` and `<def>` for HTML and drops them. The opcode tells them."""
    row = row_for(opcode)
    loaded_from = [span.start for field, span in row.spans if field.is_list and row.loads]
    for index, text in enumerate(inputs, output_count):
        if text == "$noreg" or not _UNMARKED.fullmatch(text):
            continue
        units = registers.units(text.rpartition("$")[2]) if registers.is_register(text[1:]) else 0
        if row.operand_count is not None and index >= row.operand_count:
            writes = row.also_writes | (registers.CPSR if row.flags_written else 0)
            mark = "implicit-def " if units & writes else "implicit "
        elif index == row.set_flags_index or any(index >= start for start in loaded_from):
            mark = "def "
        else:
            continue
        inputs[index - output_count] = mark + text


def _with_asm_as_operands(line: str) -> str:
    """From `INLINEASM <es:nop> [sideeffect], $0:[regdef:GPR], ...`."""
    line = _OLD_ASM_TEXT.sub(lambda at: '&"' + at[1].replace('"', "\\22") + '"', line, 1)
    text, quote, rest = line.rpartition('"')
    return text + quote + re.sub(r",? (?:\$\d+:)?\[([a-z][^][]*)\]", r", \1", rest)


def _instruction(line: str) -> str:
    line = _with_asm_as_operands(line) if line.startswith("INLINEASM") else line
    code, comment = split_comment(line.removeprefix("* "))
    opens_bundle = " {" if line.endswith("{") else ""
    code, _, memory = code.removesuffix("{").partition(" :: ")
    parts = _PARTS.fullmatch(code.strip())
    if not parts:
        return code
    left, flags, opcode, right = parts.groups("")
    if opcode.startswith(("DBG_", "CFI_")):
        return opcode
    outputs = [_operand(each).removeprefix("def ") for each in split_operands(left) if left]
    inputs = [_operand(each) for each in split_operands(right) if right]
    inputs = [each for each in inputs if not each.startswith("debug-location")]
    _restore_marks(opcode, len(outputs), inputs)
    if "Volatile" in comment:
        memory = "(volatile access)"
    elif " :: " in comment:
        memory = comment.partition(" :: ")[2]
    elif slot := _OLD_SLOT_ACCESS.search(comment):
        access = f"load {slot[2]} from" if slot[1] == "LD" else f"store {slot[2]} into"
        memory = f"({access} %stack.{slot[3]})"
    elif plain := _OLD_ACCESS.search(comment):
        alignment = f", align {stated[1]}" if (stated := _OLD_ALIGNMENT.search(comment)) else ""
        memory = f"({'load' if plain[1] == 'LD' else 'store'} {plain[2]}{alignment})"
    if "flags: FrameSetup" in comment:
        flags += "frame-setup "
    head = ", ".join(outputs) + " = " if outputs else ""
    return f"{head}{flags}{opcode} {', '.join(inputs)}{memory and ' :: ' + memory}{opens_bundle}"


@memoised(1 << 18)
def as_mir(line: str) -> str:
    if label := re.match(r"BB#(\d+):(.*)", line):
        words = {"ADDRESS TAKEN": "address-taken", "EH LANDING PAD": "landing-pad"}
        attributes = ", ".join(new for old, new in words.items() if old in label[2])
        return f"bb.{label[1]} ({attributes}):" if attributes else f"bb.{label[1]}:"
    if line.startswith("Live Ins:"):
        names = re.findall(r"%(\w+)(?::([0-9A-Fa-f]+))?", line)
        return "liveins: " + ", ".join(f"${n.lower()}{mask and ':0x' + mask}" for n, mask in names)
    if line.startswith("Successors according"):
        edges = re.findall(r"(?:BB#|%bb\.)(\d+)(?:\((0x[0-9a-f]+|\d+)\b)?", line)
        return "successors: " + ", ".join(f"%bb.{to}{w and f'({w})'}" for to, w in edges)
    if line.startswith(("bb.", "successors:", "liveins:", "}")):
        return split_comment(line)[0]
    return _instruction(line)
