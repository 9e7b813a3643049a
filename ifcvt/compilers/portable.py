"""MIR that stands alone, and MIR spelled for a given release."""

import re
from dataclasses import replace
from functools import lru_cache
from zlib import crc32

from backend.mir import operands as operand
from backend.mir.constants import Constant, parse_constant, symbol_name
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Dialect, Function, LiveIns
from backend.mir.operands import DEF, IMPLICIT, RENAMABLE, Operand
from backend.mir.writer import function_text, header_text
from emulator.code import places
from ifcvt.compilers.portable_frames import attributes_text, frame_text, memory_text
from ifcvt.inputs.llvm_passes import NEED_NO_FRAME
from isa import it_blocks
from isa.families.floating import USES_ROUNDING_MODE
from isa.registers import CPSR
from isa.row import Flow

NEWEST = 22
_FLAG_SINCE = {"frame-setup": 5, "frame-destroy": 7, "nuw": 8, "nsw": 8, "exact": 8, "disjoint": 18}
_RENAMED = (  # each name, by the first release that has it
    {0: "BR_JTm", 6: "BR_JTm_rs"},
    {0: "t2MOVsra_flag", 17: "t2MOVsra_glue", 20: "t2ASRs1"},
    {0: "t2MOVsrl_flag", 17: "t2MOVsrl_glue", 20: "t2LSRs1"},
)
_PLAIN_CONSTANT = re.compile(r"(i\d+|float|double|<\d+ x \w+>) [^@]*")


def _standing_alone(instruction: Instruction, name: str, *, keeps_frame: bool) -> Instruction:
    op = instruction.op
    if op.is_debug:
        return Instruction(Operation("DBG_VALUE", [each for each in op.operands[:1] if each.units]))
    operands = []
    for each in op.operands:
        text = str(each.value)
        if each.kind == "s" and text.startswith("@"):
            operands.append(
                each._replace(value=re.sub(r"^@(\d+)", r"&g\1", text).replace("@", "&", 1))
            )
        elif text.startswith("blockaddress("):
            operands.append(
                each._replace(
                    value=f"blockaddress(@{name}, %ir-block.{_label(places.block_name(text))})"
                )
            )
        elif each.kind == "f":
            operands.append(each._replace(suffix=""))  # the name of its `alloca`
        elif not text.startswith("!"):
            operands.append(each)
    memory = memory_text(instruction) if keeps_frame else ""
    if instruction.is_volatile and not memory:
        access = "store" if op.row.stores and op.flow is not Flow.OPAQUE else "load"
        memory = f"(volatile {access} (s32))"
    new = op if tuple(operands) == op.operands else op.with_operands(operands)
    return Instruction(new, memory, bundled=instruction.bundled)


def _label(name: str) -> str:
    return "l_" + re.sub(r"\W", "_", name.removeprefix("l_"))


def with_frame(function: Function, frame: str) -> Function:
    """A portable function. Any header that it has holds its frame, and must be kept up to date."""
    return replace(function, header=header_text(replace(function, header="")) + frame)


def portable_for(function: Function, *passes: str) -> Function:
    return portable(function, keeps_frame=not set(passes) <= set(NEED_NO_FRAME))


def portable(function: Function, *, keeps_frame: bool = False) -> Function:
    """Without its IR module and debug information, and if it can do without, its frame."""
    alone = replace(function.copy(), header="", ending="...\n", dialect=Dialect())
    alone.constants = {
        number: value
        if _PLAIN_CONSTANT.fullmatch(value)
        else f"i32 {crc32(ascii(value).encode()) % 2**31}"
        for number, value in function.constants.items()
    }
    for block in alone.blocks:
        block.instructions = [
            _standing_alone(each, alone.name, keeps_frame=keeps_frame)
            for each in block.instructions
            if each.op.opcode != "CFI_INSTRUCTION"
            and (not each.op.is_debug or each.op.opcode == "DBG_VALUE")
        ]
        block.name = _label(block.ir_name) if block.is_address_taken and block.ir_name else ""
        kept = [
            each for each in block.attributes if "%ir-block" not in each or "address-taken" in each
        ]
        block.attributes = tuple(
            each.partition(" %ir")[0].removeprefix("ir-block-") for each in kept
        )
        block.comments, block.lists_successors = (), True
    return with_frame(alone, frame_text(function, NEWEST)) if keeps_frame else alone


def renamed(function: Function, name: str) -> Function:
    """A portable function under another name, which its `blockaddress` operands must follow."""
    new = replace(function, name=name)
    is_outdated = function.header or any(block.name for block in function.blocks)
    return portable(new, keeps_frame=bool(function.header)) if is_outdated else new


def _opcode(op: Operation, major: int) -> str:
    on_sp = re.fullmatch(r"(t2ADD|t2SUB)(?:ri|spImm)(12|)", op.opcode)
    if on_sp and op.values[:2] == ("sp", "sp"):
        return on_sp[1] + ("ri" if major < 10 else "spImm") + on_sp[2]
    for names in _RENAMED:
        if op.opcode in names.values():
            return names[max(since for since in names if since <= major)]
    return op.opcode


@lru_cache(maxsize=1 << 14)
def _respelled(op: Operation, major: int) -> Operation:
    operands: list[Operand] = []
    for each in op.operands:
        if each.value == "fpscr_rm" or (
            each.kind == "m" and op.flow is Flow.TAIL_CALL and major < 15
        ):
            continue
        suffix = "" if each.kind == "i" else each.suffix
        # Halves of an address had no names at first, and do not bear on the conversion.
        is_unnamed = major < 8 or "<unknown>" in each.prefix
        marks = each.flags & ~(RENAMABLE if major < 6 else 0)
        operands.append(
            each._replace(flags=marks, prefix="" if is_unnamed else each.prefix, suffix=suffix)
        )
    if major >= 22 and USES_ROUNDING_MODE.fullmatch(op.opcode):
        operands.append(operand.register("fpscr_rm", IMPLICIT))
    writes_flags_implicitly = any(
        e.units == CPSR and e.flags & (DEF | IMPLICIT) == DEF | IMPLICIT for e in operands
    )
    if (
        op.row.operation in ("adc", "sbc", "rsc")
        and op.row.size == 4
        and not writes_flags_implicitly
    ):
        operands.append(operand.register("cpsr", IMPLICIT | DEF))  # llc prints what it cannot read
    if op.row.is_it and (conditions := it_blocks.conditions_of(*map(int, op.values[:2]))):
        operands[1] = operand.immediate(it_blocks.llvm_mask(conditions, before_llvm_9=major < 9))
    flags = tuple(
        flag
        for flag in op.flags
        if _FLAG_SINCE.get(flag, 11 if flag == "nofpexcept" else 99) <= major
    )
    return Operation(_opcode(op, major), operands, op.output_count, flags)


def _attribute(attribute: str, name: str, major: int) -> str:
    if attribute == "inlineasm-br-indirect-target":
        return attribute if major >= 14 else ""
    if "address-taken" not in attribute:
        return attribute
    if major < 16:
        return "address-taken"
    return f"ir-block-address-taken %ir-block.{name}" if name else "machine-block-address-taken"


def pool_numbers(function: Function) -> dict[int, int]:
    """llc numbers the distinct constants from 0 as it reads them, but not references to them."""
    distinct: dict[tuple[str, Constant], int] = {}
    return {
        number: distinct.setdefault((value.partition(" ")[0], parse_constant(value)), len(distinct))
        for number, value in function.constants.items()
    }


def respelled(function: Function, major: int) -> Function:
    """A portable function as this release spells it."""
    new = function.copy()
    new.dialect = Dialect("%", "_") if major < 7 else Dialect()
    new.is_ssa = function.is_ssa or major < 20  # which cannot be told otherwise
    numbers = {block.name: block.number for block in new.blocks if block.name}
    pool = pool_numbers(function)
    new.constants = {pool[number]: value for number, value in function.constants.items()}
    for block in new.blocks:
        for index, each in enumerate(block.instructions):
            op = _respelled(each.op, major)
            if "c" in op.kinds:
                op = op.with_operands(
                    one._replace(value=pool.get(int(one.value), one.value))
                    if one.kind == "c"
                    else one
                    for one in op.operands
                )
            if op.row.is_asm_goto and major >= 16:
                op = op.with_operands(
                    operand.block_reference(numbers[label])
                    if (label := places.block_name(str(one.value))) in numbers
                    else one
                    for one in op.operands
                )
            memory = each.memory.replace("(s32)", "4") if major < 13 else each.memory
            block.instructions[index] = Instruction(op, memory, bundled=each.bundled)
        if block.attributes:
            spelled = (_attribute(each, block.name, major) for each in block.attributes)
            block.attributes = tuple(dict.fromkeys(filter(None, spelled)))
        if any(":" in name for name in block.live_ins.names):
            names = (re.sub(r":0x0*(\w{8})$", r":0x\1", name) for name in block.live_ins.names)
            block.live_ins = LiveIns(tuple(names), block.live_ins.units)
    return with_frame(new, frame_text(function, major)) if function.header else new


def with_globals(function: Function) -> Function:
    """With `@g` for each `&g`, whose name llc frees before it prints what it outlined."""

    def as_global(each: Operand) -> Operand:
        is_external = each.kind == "s" and str(each.value).startswith("&")
        return each._replace(value=f"@{str(each.value)[1:]}") if is_external else each

    def respelled(each: Instruction) -> list[Instruction]:
        if "s" not in each.op.kinds or each.op.flow is Flow.ASM:
            return [each]
        return [each.with_operands(map(as_global, each.op.operands))]

    return function.rewritten(respelled)


def _declarations(functions: list[Function]) -> str:
    operands = (e for one in functions for line in one.instructions() for e in line.op.operands)
    symbols = (str(each.value) for each in operands if each.kind == "s")
    names = {symbol_name(each)[0] for each in symbols if each.startswith("@")}
    names -= {each.name for each in functions}
    return "".join(f'  @"{each}" = external global i8\n' for each in sorted(names))


def _definition(function: Function, major: int) -> str:
    """The least IR that gives a function its attributes and its named blocks."""
    target = function.target
    attributes = " optsize" if target.optimise_for_size else ""
    if target.minimise_size:
        attributes += " minsize"
    attributes += attributes_text(function)
    labels = [block.name for block in function.blocks if block.name]
    name = function.name if re.fullmatch(r"[A-Za-z_]\w*", function.name) else f'"{function.name}"'
    body = "".join(f"\n  {label}:\n    ret void" for label in labels)
    # Since LLVM 16 the verifier wants the IR to take an address too.
    uses = [
        f'  @"{function.name}.{each}" = global ptr blockaddress(@{name}, %{each})\n'
        for each in labels
        if major >= 16
    ]
    if not labels:
        return f"  define void @{name}(){attributes} {{ ret void }}\n"
    return f"  define void @{name}(){attributes} {{\n    ret void{body}\n  }}\n{''.join(uses)}"


def file_text(functions: list[Function], major: int) -> str:
    """A `.mir` file of respelled functions. It has an IR module only if one of them needs it."""
    needs_ir = any(
        each.target.optimise_for_size
        or attributes_text(each)
        or any(block.name for block in each.blocks)
        for each in functions
    )
    module = _declarations(functions)
    if module or needs_ir:
        module = f"--- |\n{module}{''.join(_definition(each, major) for each in functions)}...\n"
    return module + "".join(map(function_text, functions))


def standalone_text(functions: list[Function], major: int = NEWEST) -> str:
    return file_text([respelled(each, major) for each in functions], major)
