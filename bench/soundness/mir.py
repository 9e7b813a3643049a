"""A function as MIR: with its prologue, or with frame objects that await one."""

from bench.soundness.model import ALIAS, CALLEES, SYMBOLS, Op

_CONDITIONS = "eq ne hs lo mi pl vs vc hi ls ge lt gt le".split()
_CALL = "csr_aapcs, implicit-def $lr, implicit $sp{arguments}, implicit-def $sp{returned}"
# In ARM and then in Thumb, where `t2` before the opcode does not do.
_TEXTS = {
    "mov": ("{0} = MOVr {1}, {p}, $noreg", "{0} = tMOVr {1}, {p}"),
    "movi": "{0} = {t2}MOVi {1}, {p}, $noreg",
    "add sub eor orr and": "{0} = {t2}{STEM}rr {1}, {2}, {p}, $noreg",
    "addi subi andi bici eori": "{0} = {t2}{STEM}ri {1}, {2}, {p}, $noreg",
    "lsli lsri": (
        "{0} = MOVsi {1}, {shift}, {p}, $noreg",
        "{0} = t2{STEM}ri {1}, {2}, {p}, $noreg",
    ),
    "cmp": "{t2}CMPrr {0}, {1}, {p}, implicit-def $cpsr",
    "cmpi": "{t2}CMPri {0}, {1}, {p}, implicit-def $cpsr",
    "ldr ldrb": "{0} = {t2}{NAME}{reach} {1}, {2}, {p}",
    "str strb": "{t2}{NAME}{reach} {0}, {1}, {2}, {p}",
    "ldrx": ("{0} = LDRrs {1}, {2}, 16384, {p}", "{0} = t2LDRs {1}, {2}, 0, {p}"),
    "strx": ("STRrs {0}, {1}, {2}, 16384, {p}", "t2STRs {0}, {1}, {2}, 0, {p}"),
    "ldm stm": "{t2}{NAME}IA {0}, {p}, {1}",
    "ldrex": ("{0} = LDREX {1}, {p}", "{0} = t2LDREX {1}, 0, {p}"),
    "strex": (
        "early-clobber {0} = STREX {1}, {2}, {p}",
        "early-clobber {0} = t2STREX {1}, {2}, 0, {p}",
    ),
    "push": "$sp = {flag}{t2}STMDB_UPD $sp, {p}, {0}",
    "pop": "$sp = {flag}{t2}LDMIA_UPD $sp, {p}, {0}",
    "pop-and-return": "$sp = {flag}{t2}LDMIA_RET $sp, {p}, {0}{results}",
    "push-one": (
        "early-clobber $sp = {flag}STR_PRE_IMM {0}, $sp, -4, {p}",
        "early-clobber $sp = {flag}t2STR_PRE {0}, $sp, -4, {p}",
    ),
    "pop-one": (
        "{0}, $sp = {flag}LDR_POST_IMM $sp, $noreg, 4, {p}",
        "{0}, $sp = {flag}t2LDR_POST $sp, 4, {p}",
    ),
    "pop-pc": (
        "$sp = {flag}LDMIA_RET $sp, {p}, def $pc{results}",
        "{flag}tPOP_RET {p}, def $pc{results}, implicit-def $sp, implicit $sp",
    ),
    "vpush": "$sp = VSTMDDB_UPD $sp, {p}, $d8",
    "vpop": "$sp = VLDMDIA_UPD $sp, {p}, def $d8",
    "to_d8": "$d8 = VMOVDRR {0}, {1}, {p}",
    "from_d8": "{0}, {1} = VMOVRRD $d8, {p}",
    "grow": (
        "$sp = {flag}SUBri $sp, {0}, {p}, $noreg",
        "$sp = {flag}t2SUBspImm $sp, {0}, {p}, $noreg",
    ),
    "shrink": (
        "$sp = {flag}ADDri $sp, {0}, {p}, $noreg",
        "$sp = {flag}t2ADDspImm $sp, {0}, {p}, $noreg",
    ),
    "address literal": "{0} = {t2}MOVi32imm {1}",
    "b": ("B {0}", "t2B {0}, {p}"),
    "b-if": "{t2}Bcc {0}, {p}",
    "call": ("BL {0}, " + _CALL, "tBL {p}, {0}, " + _CALL),
    "tail": (
        "TAILJMPd {0}, implicit $sp{arguments}",
        "tTAILJMPdND {0}, {p}, implicit $sp{arguments}",
    ),
    "ret": ("BX_RET {p}{results}", "tBX_RET {p}{results}"),
}
_TEXT_OF = {name: text for names, text in _TEXTS.items() for name in names.split()}


class NoFrameIndexError(Exception):
    """It uses `sp` as only a function with its prologue can."""


def _implicit(word, count):
    return "".join(f", {word} $r{n}" for n in range(min(count, 4)))


def _operand(op, operand):
    if isinstance(operand, tuple):
        is_defined = op.name in ("ldm", "pop") and len(operand) > 1
        return ", ".join(f"def ${each}" if is_defined else f"${each}" for each in operand)
    if isinstance(operand, int) or operand[0] == "%":
        return operand
    return f"@{operand}" if operand in (*SYMBOLS, ALIAS, *CALLEES) else f"${operand}"


def _variant(op):
    if op.name in ("push", "pop") and len(op.operands[0]) == 1:
        return "pop-pc" if op.leaves else f"{op.name}-one"
    if op.name == "pop" and op.leaves:
        return "pop-and-return"
    return "b-if" if op.name == "b" and op.condition else op.name


def _text(op, function):
    text = _TEXT_OF[_variant(op)]
    text = text if isinstance(text, str) else text[function.is_thumb]
    number = op.operands[-1] if op.operands and isinstance(op.operands[-1], int) else 0
    callee = CALLEES.get(op.operands[0]) if op.operands else None
    flag = "frame-setup " if op.name in ("push", "grow") else "frame-destroy "
    return text.format(
        *(_operand(op, each) for each in op.operands),
        p=f"{_CONDITIONS.index(op.condition)}, $cpsr" if op.condition else "14, $noreg",
        t2="t2" if function.is_thumb else "",
        NAME=op.name.upper(),
        STEM=op.name[:3].upper(),
        flag=flag if op.is_frame else "",
        reach="i8" if function.is_thumb and number < 0 else "i12",
        shift=number << 3 | (2 if op.name == "lsli" else 3),
        results=_implicit("implicit", function.results),
        arguments=_implicit("implicit", callee.arguments if callee else 0),
        returned=_implicit("implicit-def", callee.results if callee else 0),
    )


def _blocks(ops):
    blocks = [[]]
    for op in ops:
        if op.name == "label" and blocks[-1]:
            blocks.append([])
        blocks[-1].append(op)
        if op.is_control and op.name != "label":
            blocks.append([])
    return [each for each in blocks if each]


def _body(ops, function):
    blocks = _blocks(ops)
    names = {b[0].operands[0]: f"%bb.{n}" for n, b in enumerate(blocks) if b[0].name == "label"}
    for number, block in enumerate(blocks):
        block = [
            op.with_operand(0, names[op.operands[0]]) if op.name == "b" else op for op in block
        ]
        last = block[-1]
        successors = [last.operands[0]] if last.name == "b" else []
        if last.condition or not (last.leaves or last.name == "b"):
            successors.append(f"%bb.{number + 1}")
        yield f"  bb.{number}:"
        if successors:
            yield f"    successors: {', '.join(dict.fromkeys(successors))}"
        yield from (f"    {_text(op, function)}" for op in block if op.name != "label")


def _with_frame_index(op, frame):
    if op.is_frame or "sp" not in op.reads | op.writes or op.name in ("call", "tail"):
        return op
    if op.stack_offset is not None:
        if op.name != "addi" and 0 <= op.stack_offset <= frame.outgoing - 4:
            return op
        objects = [(f"%stack.{n}", each.offset, each.size) for n, each in enumerate(frame.slots)]
        objects += [(f"%fixed-stack.{n}", 4 * n, 4) for n in range(frame.incoming)]
        for name, start, size in objects:
            if 0 <= (offset := op.stack_offset - frame.size - start) < size:
                return op._replace(operands=(op.operands[0], name, offset))
    raise NoFrameIndexError


def _without_prologue(function):
    for op in function.ops:
        if not op.is_frame:
            yield _with_frame_index(op, function.frame)
        elif op.leaves:
            yield Op("ret", (), op.condition)


def _frame_table(function, *, is_laid_out):
    frame = function.frame
    yield "frameInfo:"
    yield f"  stackSize: {frame.size if is_laid_out else 0}"
    yield f"  maxAlignment: 4\n  maxCallFrameSize: {frame.outgoing}"
    yield f"  isCalleeSavedInfoValid: {str(is_laid_out).lower()}"
    yield "fixedStack:" if frame.incoming else "fixedStack: []"
    for number in range(frame.incoming):
        yield f"  - {{ id: {number}, offset: {4 * number}, size: 4, alignment: 4 }}"
    objects = [
        f"type: {'spill-slot' if each.is_spill else 'default'}, "
        f"offset: {each.offset if is_laid_out else 0}, size: {each.size}, alignment: 4"
        for each in frame.slots
    ]
    for number, register in enumerate(reversed(frame.saved) if is_laid_out else (), 1):
        is_restored = register != "lr" or function.ops[-1].name != "pop"
        objects.append(
            f"type: spill-slot, offset: {-4 * number}, size: 4, alignment: 4, "
            f"callee-saved-register: '${register}', "
            f"callee-saved-restored: {str(is_restored).lower()}"
        )
    yield "stack:" if objects else "stack: []"
    yield from (f"  - {{ id: {number}, {each} }}" for number, each in enumerate(objects))


def mir(function, *, is_laid_out):
    triple = "thumbv7a-none-eabi" if function.is_thumb else "armv7a-none-eabi"
    lines = ["--- |", f'  target triple = "{triple}"']
    lines += [f"  @{name} = global [4 x i32] zeroinitializer, align 8" for name in SYMBOLS]
    lines += [f"  @{ALIAS} = alias [4 x i32], ptr @{SYMBOLS[0]}"]
    lines += [f"  declare void @{name}()" for name in function.callees]
    lines += ["  define void @f() { ret void }", "...", "---", "name: f"]
    if "setjmp" in function.callees:
        lines.append("exposesReturnsTwice: true")
    if function.form.has_frame_table:
        lines += _frame_table(function, is_laid_out=is_laid_out)
    ops = function.ops if is_laid_out else _without_prologue(function)
    return "\n".join([*lines, "body: |", *_body(ops, function), "...", ""])
