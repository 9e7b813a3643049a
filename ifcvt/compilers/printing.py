"""MIR as `llc-22` prints it, whatever spelling it was read in."""

import re
from dataclasses import replace

from backend.graph import renumbered
from backend.mir import header as keys
from backend.mir.instruction import Instruction
from backend.mir.model import Dialect, Function, normalised
from backend.mir.writer import function_text, header_text
from isa.row import Flow

# The keys in the order printed, with their values where the input has none.
_KEYS = dict(
    pair.split("=")
    for pair in (
        "name= alignment=1 exposesReturnsTwice=false legalized=false regBankSelected=false "
        "selected=false failedISel=false tracksRegLiveness=false hasWinCFI=false noPhis=true "
        "isSSA=true noVRegs=true hasFakeUses=false callsEHReturn=false callsUnwindInit=false "
        "hasEHContTarget=false hasEHScopes=false hasEHFunclets=false isOutlined=false "
        "debugInstrRef=false failsVerification=false tracksDebugUserValues=false registers=[] "
        "liveins=[] frameInfo= fixedStack=[] stack=[] entry_values=[] callSites=[] "
        "debugValueSubstitutions=[] constants=[] machineFunctionInfo= jumpTable="
    ).split()
)
_NESTED_KEYS = {
    "frameInfo": (
        "isFrameAddressTaken=false isReturnAddressTaken=false hasStackMap=false "
        "hasPatchPoint=false stackSize=0 offsetAdjustment=0 maxAlignment=1 adjustsStack=false "
        "hasCalls=false stackProtector='' functionContext='' maxCallFrameSize=4294967295 "
        "cvBytesOfCalleeSavedRegisters=0 hasOpaqueSPAdjustment=false hasVAStart=false "
        "hasMustTailInVarArgFunc=false hasTailCall=false isCalleeSavedInfoValid=false "
        "localFrameSize=0"
    ),
    "machineFunctionInfo": "isLRSpilled=false",
}
_ASM_PROPERTIES = {
    1: "sideeffect",
    8: "mayload",
    16: "maystore",
    32: "isconvergent",
    2: "alignstack",
}
_ASM_OPERANDS = {4: "clobber", 5: "imm"}


def _entry(key: str, value: str) -> str:
    return f"{key + ':':16} {value}\n"


def _header(function: Function, *, simplify: bool) -> str:
    given = header_text(function)
    defaults = _KEYS | {
        "noPhis": str(not any(each.op.row.is_phi for each in function.instructions())).lower(),
        "noVRegs": str(not function.has_virtual_registers).lower(),
    }
    text = ""
    for key, default in defaults.items():
        section = re.sub(r"(?m)^\s*(#.*)?\n", "", keys.section(given, key))
        value = section[len(key) + 1 :].strip()
        if key in _NESTED_KEYS:
            found = dict(re.findall(r"(\w+):[ \t]*('[^']*'|[^\s,}]+)", value))
            pairs = (pair.split("=") for pair in _NESTED_KEYS[key].split())
            rows = [
                (name, found.get(name, usual))
                for name, usual in pairs
                if not simplify or found.get(name, usual) != usual
            ]
            text += (
                f"{key}:\n" + "".join("  " + _entry(*row) for row in rows)
                if rows
                else _entry(key, "{}")
            )
        elif section.count("\n") > 1:
            text += section
        elif (value or default) and not (
            simplify
            and (value or default) == default
            and key not in ("alignment", "noPhis", "isSSA", "noVRegs", "hasFakeUses")
        ):
            text += _entry(key, value or default)
    return text


def _with_asm_comments(instruction: Instruction) -> Instruction:
    operands = list(instruction.op.operands)
    index = 1
    while index < len(operands) and operands[index].kind == "i":
        word = int(operands[index].value)
        if index == 1:
            names = [name for bit, name in _ASM_PROPERTIES.items() if word & bit]
            comment = " ".join([*names, "inteldialect" if word & 4 else "attdialect"])
        else:
            comment = _ASM_OPERANDS.get(word & 7, "")
        if comment and not operands[index].suffix:
            operands[index] = operands[index]._replace(suffix=f" /* {comment} */")
        index += 1 if index == 1 else 1 + (word >> 3 & 0x1FFF)
    return instruction.with_operands(operands)


def _respelled(instruction: Instruction) -> Instruction:
    if instruction.op.flow is Flow.ASM:
        instruction = _with_asm_comments(instruction)
    memory = re.sub(
        r"\b(load|store) (\d+)\b", lambda at: f"{at[1]} (s{8 * int(at[2])})", instruction.memory
    )
    return replace(instruction, memory=memory)


def function_as_llc_prints(function: Function, *, simplify: bool = False) -> str:
    function = renumbered(function.copy())
    for block in function.blocks:
        block.instructions = [_respelled(each) for each in block.instructions]
        block.comments = ()
        is_even = block.probabilities == normalised([1] * len(block.successors))
        block.weights = None if simplify and is_even else block.probabilities
        block.lists_successors = block.weights is not None
    header = _header(function, simplify=simplify)
    return function_text(
        replace(function, header=header, dialect=Dialect(condition_comments=True), ending="...\n")
    )


def module_as_llc_prints(preamble: str, functions: list[Function], file: str) -> str:
    """The IR module, less its comments. llc makes one up if there is none."""
    ir = re.search(r"^--- \|.*\n((?:[ \t].*\n|\n)*)", preamble, re.MULTILINE)
    lines = [f"  ; ModuleID = '{file}'"]
    if ir:
        lines += [line for line in ir[1].rstrip().split("\n") if not line.lstrip().startswith(";")]
    else:
        lines += [f'  source_filename = "{file}"']
        lines += [
            f'  target triple = "{each.target.triple}"'
            for each in functions[:1]
            if each.target.triple
        ]
        lines += [
            f"  \n  define void @{each.name}() {{\n  entry:\n    unreachable\n  }}"
            for each in functions
        ]
    return "--- |\n" + "\n".join(lines) + "\n...\n"
