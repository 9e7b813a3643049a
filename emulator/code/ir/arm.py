"""The intrinsics and the atomic accesses that stand for one instruction, and mean what it does."""

from collections.abc import Sequence
from functools import cache
from itertools import islice

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.mir.instruction import Operation
from emulator.code.ir import operators
from emulator.code.ir.accesses import Outputs, memory_operand
from emulator.code.ir.builder import Builder, Effect, Scalar, any_poison, scalar_types
from emulator.code.ir.calls import SP
from isa.fields.numbers import SPECIAL
from isa.fields.shifters import LSL
from isa.processor import Processor
from isa.table import ROWS
from isa.terms.integer import Integer, word_count
from isa.terms.term import Term

_ENDINGS = {8: "B", 16: "H", 32: ""}
_EXCLUSIVES = ("ldrex", "ldaex", "strex", "stlex")
_WHOLE_SYSTEM, _INNER_SHAREABLE = 15, 11  # options of `dmb`
_FIRST_SYSTEM_REGISTER = 5  # those before it show the flags
_RENAMED = {"get.fpscr": "VMRS", "set.fpscr": "VMSR", "hint": "HINT"}
_RENAMED |= {f"cmse.{each}": "t2" + each.upper() for each in ("tt", "ttt", "tta", "ttat")}
_COPROCESSORS = [e + two for e in ("mcr", "mrc", "mcrr", "mrrc", "cdp") for two in ("", "2")]
_ORDERED = ("dmb", "dsb", "isb", "clrex", "dbg", *_COPROCESSORS, *_RENAMED)


@cache
def _effect(opcode: str, widths: tuple[int, ...]) -> Effect:
    row = ROWS[opcode]

    def act(cpu: Processor, poisons: Sequence[Term], *operands: Integer) -> Outputs:
        assert row.meaning
        words: list[object] = [word for each in operands for word in each.words]
        if opcode[1:4] == "SAT":
            width = operands[1].number  # which is not known while its effects are traced
            words = [1 if width is None else width, words[0]]
            if "16" not in opcode:
                words.append((LSL, 0))
        elif opcode.endswith("_M"):
            words[0] = operands[0].number or _FIRST_SYSTEM_REGISTER
        elif "rotate" in row.signature:
            words.append(0)
        poison = any_poison(cpu, poisons)
        if row.ordered:
            cpu.assume(poison.negated())
        found = row.meaning(cpu, *words)
        results = iter([found] if isinstance(found, Term) else found or [])
        return [Integer([*islice(results, word_count(e))], e) for e in widths], poison

    return Effect(row.operation if row.ordered else opcode, widths, act, row.ordered)


def _perform(
    builder: Builder,
    opcode: str,
    call: ir.Instruction,
    operands: Sequence[Scalar],
    memory: str = "",
) -> list[Scalar]:
    widths = tuple([each.width for each in scalar_types(call.type)])
    return builder.perform(_effect(opcode, widths), operands, memory)


def _exclusive_width(call: ir.Instruction) -> int:
    """From LLVM 15 an attribute gives it, and until then the type in the intrinsic's name."""
    assert call.signature
    size = call.signature.parameters[-1].attributes.get("elementtype")
    digits = call.callee.rpartition(".p0i")[2]
    return 8 * int(size) if size else int(digits) if digits.isdigit() else 32


def arm_intrinsic(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    """`name` lacks `llvm.arm.` and the types."""
    if any(each.type.width not in (32, 64) for each in call.operands):
        return None
    operands = [builder.scalar(each) for each in call.operands[:-1]]
    if name in _EXCLUSIVES:
        return _perform(builder, name.upper() + _ENDINGS[_exclusive_width(call)], call, operands)
    if name[:-1] in _EXCLUSIVES:
        kind = "load" if name.startswith("ld") else "store"
        memory = memory_operand(builder, kind, call.operands[-2], 0, 8, 8, is_volatile=True)
        return _perform(builder, "t2" + name.upper(), call, operands, memory)
    row = ROWS.get(_RENAMED.get(name) or name.upper())
    if not row or not row.has_meaning or (row.ordered and name not in _ORDERED):
        return None
    fields = {each.partition(":")[0] for each in row.signature.split()}
    if name in _ORDERED or name[1:4] == "sat" or fields <= {"r=", "r", "if", "rotate"}:
        return _perform(builder, row.name, call, operands)
    return None


def named_register(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    """`llvm.read_register` and its kin, for `sp` and the M profile's special registers."""
    if name not in ("read_register", "read_volatile_register", "write_register"):
        return None
    (text,) = builder.reader.definition.module.metadata.get(call.operands[0].name, [""])
    register, values = text.strip('!"').lower(), map(builder.scalar, call.operands[1:-1])
    if register == "sp" and name != "write_register" and not builder.is_for_a_run:
        return builder.apply(operators.resizing(32, is_signed=False), SP)
    number = next((code for code, each in SPECIAL.items() if each == register), 0)
    if number < _FIRST_SYSTEM_REGISTER or not builder.is_m_profile:
        return None
    opcode = "t2MSR_M" if name == "write_register" else "t2MRS_M"
    return _perform(builder, opcode, call, [Scalar.of(number), *values])


def is_synchronising(access: ir.Instruction) -> bool:
    return not access.flags.isdisjoint(("acquire", "release", "seq_cst"))


def translate_synchronising(builder: Builder, access: ir.Instruction) -> list[Scalar]:
    """On a core without `lda` and `stl`, barriers have taken the place of such orderings."""
    is_load = access.opcode == "load"
    width = (access.type if is_load else access.operands[0].type).width
    if width not in _ENDINGS:
        raise UnsupportedError(f"an atomic access of {width} bits")
    opcode, size = ("LDA" if is_load else "STL") + _ENDINGS[width], width // 8
    pointer, operands = access.operands[-1], [builder.scalar(each) for each in access.operands]
    memory = memory_operand(builder, access.opcode, pointer, 0, size, size, is_volatile=True)
    return _perform(builder, opcode, access, operands, memory)


def translate_fence(builder: Builder, fence: ir.Instruction) -> list[Scalar]:
    if "singlethread" in fence.flags:
        builder.add(Operation("MEMBARRIER"))
        return []
    option = _WHOLE_SYSTEM if builder.is_m_profile else _INNER_SHAREABLE
    return _perform(builder, "DMB", fence, [Scalar.of(option)])


def loop_intrinsic(builder: Builder, name: str, call: ir.Instruction) -> list[Scalar] | None:
    """Of low-overhead loops."""
    if name == "loop.decrement.reg":
        return builder.apply(operators.binary("sub", 32), *map(builder.scalar, call.operands[:2]))
    if not name.endswith(".loop.iterations"):
        return None
    count = builder.scalar(call.operands[0])
    results = [count] if "start" in name else []
    if name.startswith("test."):
        results += builder.apply(operators.comparison(frozenset({"ne"})), count, Scalar.of(0))
    return results
