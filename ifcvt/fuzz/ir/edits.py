"""Small changes to the text of one function: at random, or to make it smaller.

A change may make it invalid, which llc will say. Every value and block must have a name.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.reader import Reader
from backend.ir.types import Type
from backend.mir.target import Target
from ifcvt.fuzz.ir.constants import random_number, spelled
from ifcvt.fuzz.ir.values import FAMILIES, FLAGS, ODD_WIDTHS
from ifcvt.inputs.ir import functions_in
from isa.terms.operators import sign_extended

_NAME = re.compile(r"%[-\w.$]+")
_FLAG = re.compile(
    r" (nsw|nuw|exact|disjoint|nneg|samesign|nnan|ninf|volatile|tail|zeroext|signext)(?= [^%])"
)
_ALIKE = [
    each.split() for each in (*FAMILIES.values(), "zext sext", "sitofp uitofp", "fptosi fptoui")
]
_LITERAL = re.compile(r"(?:(?<=\d )|(?<=, ))-?\d+(?=[,>)\n]|$)")


def body_of(text: str, shared: str) -> ir.Body | None:
    with suppress(UnsupportedError):
        for _, definition in functions_in(shared + text, Target()).values():
            return Reader(definition).body()
    return None


def _is_plain(type_: Type) -> bool:
    return bool(type_.element.width)


def _line_of(made: ir.Instruction) -> re.Pattern[str]:
    return re.compile(rf"(?m)^ +{re.escape(made.name)} = .*\n")


def _with_parameter(text: str, parameter: str) -> str:
    head, _, rest = text.partition("\n")
    before, _, after = head.rpartition(")")
    return f"{before}{'' if before.endswith('(') else ', '}{parameter}){after}\n{rest}"


def without_dead_code(text: str) -> str:
    while True:
        names = _NAME.findall(text)
        for made in re.finditer(r"(?m)^ +(%[-\w.$]+) = (?!atomicrmw|cmpxchg).*\n", text):
            if names.count(made[1]) == 1 and not re.search(r"call (?!.*@llvm\.)", made[0]):
                text = text.replace(made[0], "")
                break
        else:
            return text


def _returning_nothing(text: str) -> str:
    head, _, rest = text.partition("@")
    convention = "".join(re.findall(r"\w+cc ", head))
    return f"define {convention}void @" + re.sub(r"(?m)^( +ret) .*", r"\1 void", rest)


def _smaller(text: str, body: ir.Body) -> Iterator[str]:
    made = [each for each in body.instructions() if each.name and _is_plain(each.type)]
    silent = _returning_nothing(text)
    yield silent
    for line in re.findall(
        r"(?m)^ +(?:store|fence|(?:%\S+ = )?(?:tail )?call|%\S+ = atom).*\n", text
    ):
        yield text.replace(line, "", 1)
    for branch in re.finditer(r"(?m)^ +(?:br i1|switch) .*", text):
        for label in dict.fromkeys(re.findall(r"label (%\w+)", branch[0])):
            yield text.replace(branch[0], f"  br label {label}")
    for each in made:
        if each.opcode != "phi" and "%seen" not in text:
            store = f"  store {spelled(each.type)} {each.name}, ptr %seen, align 1\n"
            seen = re.sub(r"(?m)^ +store .*\n", "", _with_parameter(silent, "ptr %seen"))
            yield _line_of(each).sub(rf"\g<0>{store}", seen)
    for each in reversed(made):
        type_, line = spelled(each.type), _line_of(each)
        for operand in (e.name for e in each.operands if e.type == each.type and e.name):
            yield re.sub(rf"{re.escape(each.name)}(?![-\w.$])", operand, line.sub("", text))
        yield _with_parameter(line.sub("", text), f"{type_} {each.name}")
        if each.opcode != "load":
            load = f"  {each.name} = load {type_}, ptr {each.name}.at, align 1\n"
            yield _with_parameter(line.sub(load, text), f"ptr {each.name}.at")
    unused = [
        each.name for each in body.signature.parameters if _NAME.findall(text).count(each.name) == 1
    ]
    for names in (unused, *([each] for each in unused)):
        fewer = text
        for name in names:
            fewer = re.sub(
                rf"(?<=[(,])(?:[^(),\n]|\([^()]*\))* {re.escape(name)}(,|(?=\)))",
                "",
                fewer,
                count=1,
            )
        yield fewer.replace(",)", ")").replace("( ", "(")
    for call in re.finditer(r"(?m)call .* [@%](?!llvm\.)[\w.]+\((.+)\)[^)\n]*$", text):
        arguments = re.split(r", (?![^<]*>)", call[1])
        for at in range(len(arguments)):
            rest = ", ".join(arguments[:at] + arguments[at + 1 :])
            yield text[: call.start(1)] + rest + text[call.end(1) :]
    for flag in _FLAG.finditer(text):
        yield text[: flag.start()] + text[flag.end() :]
    yield re.sub(r"(?<=byval\(\[)\d+(?= x i8)", lambda size: str(int(size[0]) + 3 & ~3), text)
    yield re.sub(r"(byval\([^()]*\) align) [12]\b", r"\1 4", text)
    yield re.sub(r'arm_aapcs\w+ | "cmse\w+"', "", text)


def oddities(text: str) -> list[str]:
    """Of the structures that it passes by value."""
    found = re.findall(r"byval\(\[(\d+) x i8\]\) align (\d+)", text)
    sizes = ["byval of odd size" for size, _ in found if int(size) % 4]
    return sizes + ["unaligned byval" for _, alignment in found if int(alignment) < 4]


def size_of(text: str) -> tuple[int, ...]:
    """What is smaller by this has fewer operations, or else fewer lines."""
    lines = text.count("\n")
    return lines - text.count(" = load "), lines, len(oddities(text)), len(text)


def smaller_versions(text: str, shared: str) -> list[str]:
    """The smallest first."""
    body = body_of(text, shared)
    versions = dict.fromkeys(map(without_dead_code, _smaller(text, body) if body else ()))
    return sorted((each for each in versions if size_of(each) < size_of(text)), key=size_of)


def _other_number(made: ir.Instruction, _earlier: list[ir.Instruction], random: Random) -> str:
    literals = list(_LITERAL.finditer(made.text))
    width = made.operands[0].type.element.width if made.operands else 0
    is_fixed = made.opcode in ("extractvalue", "insertvalue", "alloca")
    if not literals or not width or is_fixed or made.callee.startswith("@llvm.arm."):
        return made.text
    literal = random.choice(literals)
    old = int(literal[0])
    if made.opcode == "shufflevector":
        new = str(random.choice(("poison", random.randrange(2 * made.operands[0].type.length))))
    else:
        numbers = (old + 1, old - 1, ~old, -old, 2 * old, old // 2, random_number(random, width))
        new = str(sign_extended(random.choice(numbers), width))
    if made.opcode != "shufflevector" and random.random() < 0.7:
        return _LITERAL.sub(lambda each: new if each[0] == literal[0] else each[0], made.text)
    return made.text[: literal.start()] + new + made.text[literal.end() :]


def _other_operation(made: ir.Instruction, _earlier: list[ir.Instruction], random: Random) -> str:
    for family in random.sample(_ALIKE, len(_ALIKE)):
        if (made.opcode == "fcmp" and "oeq" not in family) or (
            made.opcode == "icmp" and "eq" not in family
        ):
            continue
        pattern = rf"(?<![%\w])({'|'.join(map(re.escape, family))})(?=[ .(])"
        if re.search(pattern, made.text):
            return re.sub(pattern, random.choice(family), _FLAG.sub("", made.text), count=1)
    return made.text


def _other_flag(made: ir.Instruction, _earlier: list[ir.Instruction], random: Random) -> str:
    if made.opcode not in FLAGS or _FLAG.search(made.text):
        return _FLAG.sub("", made.text) if made.opcode != "call" else made.text
    flag = random.choice(FLAGS[made.opcode].split())
    return made.text.replace(f"= {made.opcode} ", f"= {made.opcode} {flag} ")


def _other_operand(made: ir.Instruction, earlier: list[ir.Instruction], random: Random) -> str:
    known = [(each.name, each.type) for each in earlier]
    known += [(each.name, each.type) for each in made.operands]
    pairs = [
        (old.name, name)
        for old in made.operands
        for name, type_ in known
        if old.name[:1] == name[:1] == "%" and name != old.name and type_ == old.type
    ]
    if not pairs or made.opcode == "phi":
        return made.text
    old, new = random.choice(pairs)
    names = {old: new, new: random.choice((old, new))}
    return _NAME.sub(lambda each: names.get(each[0], each[0]), made.text)


def _other_use(made: ir.Instruction, _earlier: list[ir.Instruction], _random: Random) -> str:
    if not _is_plain(made.type) or made.opcode in ("phi", "alloca", "invoke", "call"):
        return made.text
    return f"{made.text}\n  store {spelled(made.type)} {made.name}, ptr @seen, align 1"


def _other_width(text: str, random: Random) -> str:
    """It keeps its rank among the widths of the function, so that extensions stay valid."""
    widths = sorted({1, 256, *map(int, re.findall(r"(?<![%\w.])i(\d+)\b", text))})
    if len(widths) < 3:
        return text
    at = random.randrange(1, len(widths) - 1)
    free = [e for e in (*ODD_WIDTHS, *(8, 16, 32, 64) * 4) if widths[at - 1] < e < widths[at + 1]]
    new = random.choice(free or [widths[at]])
    lines = [
        line.partition(", <") if "shufflevector" in line else (line, "", "")
        for line in text.split("\n")
    ]
    return "\n".join(
        re.sub(rf"(?<![%\w.])i{widths[at]}\b", f"i{new}", a) + b + c for a, b, c in lines
    )


_MUTATIONS: tuple[Callable[[ir.Instruction, list[ir.Instruction], Random], str], ...] = (
    *(_other_number, _other_operation) * 3,
    *(_other_flag, _other_operand, _other_use),
)
SEEN = "@seen = external global [256 x i8]\n"  # which a mutant may store to


def mutant(text: str, body: ir.Body, random: Random) -> str:
    for _ in range(random.choice((0, 2, 3, 5, 8))):
        block = random.choice(body.blocks).instructions
        at = random.randrange(len(block))
        changed = random.choice(_MUTATIONS)(block[at], block[:at], random)
        text = text.replace(f"  {block[at].text}\n", f"  {changed}\n", 1)
    if random.random() < 0.15 and not re.search("bitcast|@llvm|(insert|extract)element", text):
        text = _other_width(text, random)
    return text
