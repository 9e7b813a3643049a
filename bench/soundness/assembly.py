"""A function as assembly: the listing that the judge reads, and the code that qemu runs."""

from bench.soundness.model import ALIAS, SYMBOL_SIZE, SYMBOLS

_DATA = 0x10000200  # in a page that harness.c maps
_TEXTS = {
    "mov movi": "mov{c} {0}, {1}",
    "cmp cmpi": "cmp{c} {0}, {1}",
    "add sub eor orr and addi subi andi bici eori lsli lsri": "{stem}{c} {0}, {1}, {2}",
    "ldr ldrb str strb": "{name}{c} {0}, [{1}, {2}]",
    "ldrx strx": "{stem}{c} {0}, [{1}, {2}]",
    "ldm stm": "{name}{c} {0}, {1}",
    "ldrex": "ldrex{c} {0}, [{1}]",
    "strex": "strex{c} {0}, {1}, [{2}]",
    "push pop": "{name}{c} {0}",
    "vpush vpop": "{name}{c} {{d8}}",
    "to_d8": "vmov{c} d8, {0}, {1}",
    "from_d8": "vmov{c} {0}, {1}, d8",
    "grow": "sub{c} sp, sp, {0}",
    "shrink": "add{c} sp, sp, {0}",
    "mrs": "mrs {0}, msp",
    "address": "movw {0}, #:lower16:{1}\n\tmovt {0}, #:upper16:{1}",
    "literal": "ldr {0}, ={1}",
    "b tail": "b{c} {0}",
    "call": "bl{c} {0}",
    "ret": "bx{c} lr",
}
_TEXT_OF = {name: text for names, text in _TEXTS.items() for name in names.split()}


def _spelled(operand):
    if isinstance(operand, tuple):
        return "{" + ", ".join(operand) + "}"
    return f"#{operand}" if isinstance(operand, int) else operand


def _lines(ops, is_thumb, prefix):
    for op in ops:
        operands = [f"{prefix}{op.operands[0]}"] if op.name in ("label", "b") else op.operands
        if op.name == "label":
            yield f"{operands[0]}:"
            continue
        if is_thumb and op.condition and op.name != "b":
            yield f"\tit {op.condition}"
        words = {"c": op.condition, "name": op.name, "stem": op.name[:3]}
        yield "\t" + _TEXT_OF[op.name].format(*map(_spelled, operands), **words)


def listing(function):
    mode = [".cpu cortex-m4", ".thumb"] if function.is_thumb else [".arch armv7-a", ".arm"]
    lines = [".syntax unified", *mode, ".fpu vfpv4-d16", ".text"]
    lines += [".global f", ".type f, %function", "f:"]
    lines += [*_lines(function.ops, function.is_thumb, ".L"), "\t.ltorg"]
    if "fifth" in function.callees:
        lines += [".global fifth", ".type fifth, %function", "fifth:", "\tldr r0, [sp]", "\tbx lr"]
    lines += [".data", ".balign 8", f".global {', '.join(SYMBOLS)}, {ALIAS}"]
    for name in function.layout:
        names = [name, ALIAS] if name == SYMBOLS[0] else [name]
        lines += [*(f"{each}:" for each in names), f"\t.space {SYMBOL_SIZE}"]
        if function.has_sizes:
            lines += [f".type {each}, %object\n.size {each}, {SYMBOL_SIZE}" for each in names]
    return "\n".join(lines) + "\n"


def address_of(symbol, function):
    return _DATA + SYMBOL_SIZE * function.layout.index(SYMBOLS[0] if symbol == ALIAS else symbol)


def _for_qemu(op, function):
    if op.name == "mrs":  # a program cannot read `msp` there
        return op._replace(name="mov", operands=(op.operands[0], "sp"))
    if op.name in ("address", "literal"):
        return op.with_operand(1, hex(address_of(op.operands[1], function)))
    return op.with_operand(0, f"callee_{op.operands[0]}") if op.name in ("call", "tail") else op


def runnable(function, name):
    """With a trap at its end, so that it cannot run on into the next."""
    ops = [_for_qemu(op, function) for op in function.ops]
    lines = [".thumb" if function.is_thumb else ".arm", ".balign 4", f".type {name}, %function"]
    lines += [f"{name}:", *_lines(ops, function.is_thumb, f".L{name}_"), "\tudf #1", "\t.ltorg"]
    return "\n".join(lines)
