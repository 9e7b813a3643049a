"""A function and its conversion, cut out of their module, with the harness's names for symbols."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from backend.mir import header as keys
from backend.mir.instruction import Instruction
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT, INTERNAL, UNDEF
from backend.mir.writer import function_text, instruction_text
from ifcvt.inputs.outlining import is_outlined

SYMBOLS = 16  # of each kind, as in entry.s
LARGEST_FRAME = 1024
_KEPT_KEYS = "alignment tracksRegLiveness noPhis isSSA noVRegs liveins frameInfo fixedStack stack"
_CALL = re.compile(r"t?BL(X[ir]?)?(_pred|_noip)?|t?TAILJMP\w+|TCRETURN\w+")
_RETURN = re.compile(r"\w+_RET|MOVPCLR")
# The harness cannot run these, or they leave a value open that a mutant could then change.
_UNSUITABLE = re.compile(
    r"IMPLICIT_DEF|INLINEASM_BR|blockaddress|mcsymbol|(?i:svc|wf[ie]|setjmp|tpsoft)|SUBS_PC_LR"
    r"|HINT|MRC|csr_(?!aapcs\b)|RegMask|_ga_pcrel|PICADD"
)
_ACCESS = re.compile(r"\((volatile )?[^()]*?(load|store) [a-z_ ]*\(([^()]+)\)(?: \w+ ([^,()]+))?")
_PLACE = re.compile(r"%(fixed-)?stack\.\d+|stack( \+ \d+)?|constant-pool|jump-table")


class UnsuitableError(Exception):
    pass


class Callee(NamedTuple):
    """Sets of argument registers and stack words. Only what every call passes counts."""

    core: int = 0
    floats: int = 0
    stack: int = 0
    never_returns: int = 0


@dataclass
class Subject:
    origin: str
    before: Function
    after: Function
    callees: list[Callee]
    results: tuple[int, int]  # core and floating-point registers
    earlier_pass: str = ""  # that made `after`, if llc is to take it up from there
    outlined: dict[Function, dict[str, Function]] = field(default_factory=dict)  # by caller


def _passed(instruction: Instruction) -> tuple[int, int]:
    """The core and single-precision registers that a call or a return is said to read."""
    core = floats = 0
    for each in instruction.op.operands:
        name = re.fullmatch(r"([rsd])(\d+)", str(each.value))
        if name and each.flags & (IMPLICIT | DEF | UNDEF) == IMPLICIT:
            number = int(name[2])
            core |= (name[1] == "r") << number
            floats |= {"r": 0, "s": 1 << number, "d": 3 << 2 * number}[name[1]]
    return core & 0xF, floats & 0xFFFF


def _memory_operands(text: str) -> str:
    """Less what refers to the IR. The judge then has no more to go by than the harness has."""
    accesses = []
    for volatile, way, size, place in _ACCESS.findall(text):
        kept = _PLACE.match(place)
        where = f" {'from' if way == 'load' else 'into'} {kept[0]}" if kept else ""
        if "stack." in where and " + " in place:
            where += place[place.index(" + ") :]
        accesses.append(f"({volatile}{way} ({size}){where})")
    return ", ".join(accesses)


class _Renamer:
    def __init__(self) -> None:
        self.callees: dict[str, int] = {}
        self.globals: dict[str, int] = {}

    def name(self, symbol: str, *, is_called: bool = False) -> str:
        if symbol == "@device" or is_outlined(symbol[1:]):
            return symbol
        known = self.callees if is_called else self.globals
        number = known.setdefault(symbol[1:], len(known))
        if number >= SYMBOLS:
            raise UnsuitableError("too many symbols")
        return f"@{'callee' if is_called else 'global'}{number}"

    def instruction(self, instruction: Instruction) -> Instruction:
        op, operands = instruction.op, []
        for each in op.operands:
            text = str(each.value)
            if each.kind == "s" and text[0] in "@&" and op.opcode != "INLINEASM":
                is_called = bool(_CALL.fullmatch(op.opcode))
                each = each._replace(value=self.name(text, is_called=is_called))
            if not text.startswith("!"):
                operands.append(each.flagged(remove=INTERNAL))
        return Instruction(op.with_operands(operands), _memory_operands(instruction.memory))

    def function(self, function: Function) -> Function:
        header = "".join(keys.section(function.header, key) for key in _KEPT_KEYS.split())
        header = re.sub(r"(\bname|debug-info-\w+): (?:'[^']*'|[\w.]+)", r"\1: ''", header)
        header = re.sub(r"(?m)^  (save|restore)Point:.*\n(    .*\n)*", "", header)
        alone = replace(function.copy(), header=header, ending="...\n")
        alone.constants = {
            number: re.sub(r'@(?:[\w.$]+|"[^"]*")', lambda at: self.name(at[0]), value)
            for number, value in function.constants.items()
        }
        for block in alone.blocks:
            block.name, block.comments, block.lists_successors = "", (), True
            block.attributes = tuple(each for each in block.attributes if "%ir-block" not in each)
            block.instructions = [
                self.instruction(each)
                for each in block.instructions
                if not each.op.is_debug and each.op.opcode not in ("CFI_INSTRUCTION", "BUNDLE")
            ]
        return alone


def callees_of(functions: list[Function]) -> list[Callee]:
    found: dict[int, Callee] = {}
    for block in (block for function in functions for block in function.blocks):
        stack = 0
        for each in block.instructions:
            for offset in re.findall(r"\(s32\) into stack(?: \+ (\d+))?\)", each.memory):
                stack |= 1 << int(offset or 0) // 4
            if not _CALL.fullmatch(each.op.opcode):
                continue
            if name := re.search(r"@callee(\d+)", instruction_text(each)):
                stays = each is block.instructions[-1] and not block.successors
                new = Callee(*_passed(each), stack & 0xFFFF, stays and "BL" in each.op.opcode)
                old = found.get(int(name[1]), new)
                shared = (one & two for one, two in zip(old[:3], new[:3], strict=True))
                found[int(name[1])] = Callee(*shared, old.never_returns | new.never_returns)
            stack = 0
    return [found.get(number, Callee()) for number in range(SYMBOLS + 1)]


def results_of(functions: list[Function]) -> tuple[int, int]:
    """The core and single-precision registers that every return is said to read."""
    core, floats = 0xF, 0xFFFF
    every = (each for function in functions for each in function.instructions())
    returns = [each for each in every if _RETURN.fullmatch(each.op.opcode)]
    for one, two in map(_passed, returns) if returns else [(0, 0)]:
        core, floats = core & one, floats & two
    return core, floats


def _refuse_unsuitable(function: Function) -> None:
    frame = keys.mapping(function.header, "frameInfo")
    if match := _UNSUITABLE.search("\n".join(map(instruction_text, function.instructions()))):
        raise UnsuitableError(f"it has {match[0]}")
    if "isTargetSpecific: true" in function.header:
        raise UnsuitableError("llc cannot read its constant pool back")
    if int(frame["stackSize"]) > LARGEST_FRAME or int(frame["maxAlignment"]) > 8:
        raise UnsuitableError("its frame is large or realigned")
    if "variable-sized" in function.header:
        raise UnsuitableError("its frame has no fixed size")


def subject_of(origin: str, before: Function, after: Function, *outlined: Function) -> Subject:
    _refuse_unsuitable(before)
    renamer = _Renamer()
    sides = [renamer.function(before), renamer.function(after)]
    bodies = {sides[1]: {each.name: renamer.function(each) for each in outlined}}
    callees = callees_of(sides[: 1 if outlined else 2])  # outlined code does not say what it passes
    return Subject(origin, *sides, callees, results_of(sides), outlined=bodies)


def _document(name: str, function: Function, more_keys: str) -> str:
    pool = "".join(
        f"  - {{ id: {number}, value: '{value}' }}\n"
        for number, value in function.constants.items()
    )
    header = f"name: {name}\n{more_keys}{function.header}" + f"constants:\n{pool}" * bool(pool)
    return function_text(replace(function, name=name, header=header))


def module_text(functions: dict[str, Function], *, more_ir: str = "", more_keys: str = "") -> str:
    """A `.mir` file that says what its target is."""
    documents = "".join(_document(name, each, more_keys) for name, each in functions.items())
    target = next(iter(functions.values())).target
    lines = [f'target triple = "{target.triple}"', *more_ir.splitlines()]
    for symbol in sorted(set(re.findall(r"@(?:callee\d+|global\d+|device)", documents))):
        is_code = "callee" in symbol
        lines.append(
            f"declare void {symbol}()" if is_code else f"{symbol} = external global [0 x i8]"
        )
    lines += [f'define void @{name}() #0 section "mutants" {{ ret void }}' for name in functions]
    lines.append(
        f'attributes #0 = {{ nounwind "target-cpu"="{target.cpu or "generic"}" '
        f'"target-features"="{target.features}" }}'
    )
    return "--- |\n" + "".join(f"  {each}\n" for each in lines) + "...\n" + documents
