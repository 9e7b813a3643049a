"""What late passes need beyond the instructions: the frame, sizes of accesses, and attributes.

It is written so that it needs no IR module, and so that any release reads it.
"""

import re

from backend.mir import header as keys
from backend.mir.frame import FrameObject
from backend.mir.instruction import Instruction
from backend.mir.model import Function

# Each with the first release that has it.
_FRAME_KEYS = dict.fromkeys(
    "isFrameAddressTaken isReturnAddressTaken stackSize offsetAdjustment maxAlignment adjustsStack "
    "hasCalls maxCallFrameSize hasOpaqueSPAdjustment hasVAStart".split(),
    5,
) | {"localFrameSize": 7, "hasTailCall": 13, "isCalleeSavedInfoValid": 19}
_POINT = re.compile(r"(savePoint|restorePoint):\s+(?:- point:\s+)?'(%bb\.\d+)")
_ATTRIBUTE = re.compile(
    r"\balignstack[=(]\d+\)?|"
    r'\b(?:nounwind|noreturn|naked|noredzone|uwtable)\b|"(?:frame-pointer|no-frame-pointer-elim'
    r'|interrupt|save-fp|cmse_\w+|branch-target-enforcement|sign-return-address|stackrealign)"(?:="[\w-]*")?'
)


def _object_text(slot: FrameObject, major: int) -> str:
    kind = (
        "spill-slot" if slot.is_spill_slot else "variable-sized" if slot.is_variable_sized else ""
    )
    sigil = "%" if major < 7 else "$"
    entries = {
        "id": slot.name.rpartition(".")[2],
        "type": kind,
        "offset": slot.offset,
        "size": "" if slot.is_variable_sized else slot.size,
        "alignment": slot.alignment,
        "isImmutable": "true" if slot.is_immutable and not kind else "",
        "callee-saved-register": slot.saved_register and f"'{sigil}{slot.saved_register}'",
        "callee-saved-restored": "false" if not slot.is_restored and major >= 6 else "",
        "local-offset": "" if slot.local_offset is None else slot.local_offset,
    }
    listed = ", ".join(f"{key}: {value}" for key, value in entries.items() if value != "")
    return f"  - {{ {listed} }}\n"


def frame_text(function: Function, major: int, objects: list[FrameObject] | None = None) -> str:
    """The keys that describe the frame. With `objects`, it holds only those."""
    section = keys.section(function.header, "frameInfo")
    info = keys.mapping(function.header, "frameInfo")
    if objects is not None and not function.frame.is_laid_out:
        info = info | {"maxAlignment": str(max((each.alignment for each in objects), default=1))}
    lines = [
        f"  {key}: {info[key]}\n"
        for key, since in _FRAME_KEYS.items()
        if since <= major and info.get(key, "0") not in ("0", "false", "4294967295")
    ]
    if info.get("maxCallFrameSize") == "0":
        lines.append("  maxCallFrameSize: 0\n")
    if function.frame.awaits_prologue and major >= _FRAME_KEYS["isCalleeSavedInfoValid"]:
        lines.append("  isCalleeSavedInfoValid: false\n")
    for key, block in _POINT.findall(section):
        lines.append(f"  {key}:" + ("\n    - point:" if major >= 22 else "") + f" '{block}'\n")
    text = "frameInfo:\n" + "".join(lines) if lines else "frameInfo: {}\n"
    if not function.frame.is_laid_out and (arguments := function.blocks[0].live_ins.names):
        # A prologue takes for free any register that is not listed here.
        sigil = "%" if major < 7 else "$"
        listed = (f"  - {{ reg: '{sigil}{each.partition(':')[0]}' }}\n" for each in arguments)
        text += "liveins:\n" + "".join(listed)
    objects = list(function.frame.objects.values()) if objects is None else objects
    for key, is_fixed in (("fixedStack", True), ("stack", False)):
        rows = [_object_text(each, major) for each in objects if each.is_fixed == is_fixed]
        text += (f"{key}:\n" if rows else "") + "".join(rows)
    if major >= 18 and any(each.saved_register == "lr" for each in objects):
        text += "machineFunctionInfo:\n  isLRSpilled: true\n"
    return text


def memory_text(instruction: Instruction) -> str:
    """Its memory operands, less what they say of the IR."""
    stated = [int(each) for each in re.findall(r", align (\d+)", instruction.memory)]
    texts = []
    for each in instruction.memory_operands:
        if not each.size or each.loads == each.stores:
            return ""  # which makes LLVM assume the worst
        text = "volatile " if each.is_volatile or each.is_atomic else ""
        text += f"{'load' if each.loads else 'store'} {each.size}"
        if each.base and not each.base.startswith(("%ir", "@", "`")):
            text += f" {'from' if each.loads else 'into'} {each.base}"
            if each.offset > 0:
                text += f" + {each.offset}"
        texts.append(f"({text}{f', align {min(stated)}' if stated else ''})")
    return ", ".join(texts)


def attributes_text(function: Function) -> str:
    """Those that decide what its prologue and its returns look like."""
    given = function.ir.attributes if function.ir and function.header else ""
    listed = "".join(f" {each}" for each in _ATTRIBUTE.findall(given))
    return re.sub(r"alignstack=(\d+)", r"alignstack(\1)", listed)  # as it is outside a group
