"""Functions of IR that are defined on every input, and that name only what the harness has.

A mutant that differs where its IR is undefined would be right, and qemu cannot tell.
"""

import re
import subprocess
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from backend.mir.target import Target
from bench.mutants.standalone import SYMBOLS, UnsuitableError
from ifcvt.fuzz.ir.generator import generate
from ifcvt.fuzz.ir.setups import BIG_ENDIAN, random_setup

_PROMISES = re.compile(
    r"\b(nsw|nuw|nusw|exact|disjoint|nneg|samesign|inbounds|fast|nnan|ninf|nsz|arcp|contract|afn"
    r"|reassoc|noundef|nonnull|noalias|returned|zeroext|signext|readonly|readnone|writeonly"
    r"|(range|nofpclass|dereferenceable\w*|initializes|captures)\((?:[^()]|\([^()]*\))*\)) "
    r"|, ![\w.]+ !\d+"
)
# What is left open or undefined, and what the harness cannot stand in for.
_UNSUITABLE = re.compile(
    r"\b(undef|poison|freeze|unreachable|fpto[su]i|half|bfloat|atomicrmw|cmpxchg|asm|va_start"
    r"|blockaddress|m(in|ax)(num|imum)|llvm\.(assume|[su]shl|vector\.reduce\.f|masked))"
    r"|(shl|shr|[su]div|[su]rem) <|(ex|in)\w+element .*%\w+\n"
)
_PARTIAL = re.compile(r"(?m)^  %([\w.]+) = (shl|[al]shr|[su]div|[su]rem) i(\d+) (\S+), (\S+)")
_NARROW = r"i(?:[1-9]|[12]\d|3[01]|3[3-9]|[45]\d|6[0-3])\b"
_SYMBOL = re.compile(r"@(?!llvm\.|f\()[\w.$]+")
_LONGEST = 70  # lines of a function


class Source(NamedTuple):
    origin: str
    ir: str  # which defines `f`
    flags: list[str]  # for llc
    suits_qemu: bool = True  # which runs the code as a Cortex-A15's


def _guarded(found: re.Match[str]) -> str:
    name, opcode, width, left, right = found.groups()
    is_shift, sign_bit = "sh" in opcode, 2 ** (int(width) - 1)
    if right.isdigit() and 0 < int(right) < (int(width) if is_shift else sign_bit):
        return found[0]
    guard = f"urem i{width} {right}, {width}" if is_shift else f"or i{width} {right}, 1"
    lines = [f"safe.{name} = {guard}"]
    if opcode in ("sdiv", "srem"):  # the least number overflows when it is divided by -1
        lines.append(f"least.{name} = icmp eq i{width} {left}, {-sign_bit}")
        lines.append(f"left.{name} = select i1 %least.{name}, i{width} 0, i{width} {left}")
        left = f"%left.{name}"
    lines.append(f"{name} = {opcode} i{width} {left}, %safe.{name}")
    return "\n".join(f"  %{each}" for each in lines)


def _extended(line: str) -> str:
    """So that no bit of what it passes or returns is left open."""
    if line.startswith("define"):
        return re.sub(rf"({_NARROW} @f\()", r"zeroext \1", line)
    if "call " not in line or "@llvm." in line:
        return line
    head, _, arguments = line.rpartition("(" if "byval" not in line else "@")
    return head + _ + re.sub(rf"(^|\(|, )({_NARROW}) ", r"\1\2 zeroext ", arguments)


def _for_the_harness(ir: str) -> str:
    names: dict[str, str] = {}
    for symbol in dict.fromkeys(_SYMBOL.findall(ir)):
        if re.search(rf"(?m)^declare .*{re.escape(symbol)}\(", ir):
            names[symbol] = f"@callee{len(names)}"
        elif re.search(rf"(?m)^{re.escape(symbol)} = external", ir):
            names[symbol] = f"@global{len(names)}"
    if len(names) > SYMBOLS:
        raise UnsuitableError("too many symbols")
    ir = _SYMBOL.sub(lambda at: names.get(at[0], at[0]), ir)
    return re.sub(r"(?m)^(@global\d+ = external .*?)constant ", r"\1global ", ir)


def total(ir: str) -> str:
    ir = _PROMISES.sub("", re.sub(r"(?m)^(;|declare .*@llvm\.).*\n", "", ir))
    ir = re.sub(r"(llvm\.(ctlz|cttz|abs)\b.*i1) (true|1)\)", r"\1 false)", ir)
    ir = re.sub(r"\b(memory\([^)]*\)|noreturn|speculatable) ", "", ir)
    body = ir[ir.index("\ndefine ") :].partition("\n}")[0]
    if found := _UNSUITABLE.search(body):
        raise UnsuitableError(f"it has {found[0].split()[0]}")
    if "alloca" in body and re.search(r"call (?!.*@llvm\.)", body):
        raise UnsuitableError("a callee may see where its variables lie")
    if body.count("\n") > _LONGEST or body.count("@f(") > 1:
        raise UnsuitableError("it is long, or calls itself")
    return _for_the_harness("\n".join(map(_extended, _PARTIAL.sub(_guarded, ir).split("\n"))))


def generated(seed: int | str) -> Iterator[Source]:
    """Without end."""
    shared = "@g = external global [16 x i64], align 8\n@table = external global [4 x i32], align 4"
    shared += "\ndeclare void @one()\ndeclare void @other()\n"
    for name in (f"{seed}-{number}" for number in count()):
        random = Random(name)
        setup = random_setup(random, Target())
        is_odd = any(each.startswith(("-relocation", BIG_ENDIAN)) for each in setup.choices)
        ir = setup.module(shared, {"f": generate(setup, random, "f")})
        yield Source(f"generated/{name}", ir, setup.flags, not is_odd and not setup.has("v8"))


def compiled(path: Path, build: str, flags: list[str], share: float) -> Iterator[Source]:
    """Some of the functions of a C file."""
    command = ["clang-22", *flags, "-w", "-fno-vectorize", "-fno-slp-vectorize", "-S", "-emit-llvm"]
    module = subprocess.check_output([*command, path, "-o", "-"], text=True)
    for name, body in re.findall(r"(?ms)^define [^\n]*?@(\w+)\((.*?)^}", module):
        origin = f"{build}/{path.stem}-{name}"
        if 6 < body.count("\n") < _LONGEST and Random(origin).random() < share:
            words = ["llvm-extract-22", "-S", f"-func={name}"]
            ir = subprocess.check_output(words, input=module, text=True)
            level = ["-O0"] if "-O0" in flags else []
            yield Source(origin, ir.replace(f"@{name}(", "@f("), level)
