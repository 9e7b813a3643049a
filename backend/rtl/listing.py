"""The assembler's listing of GCC's code, where `-dp` notes which insn each instruction comes from.

Two things come from it. The comment that opens a function says what kind of function it is, which
belongs to the original. With the final RTL, the notes hint at what the bytes stand for.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import BinaryIO, NamedTuple

from backend.rtl.dumps import sections_of
from backend.rtl.syntax import texts_of_insns
from isa.terms.intervals import END, Intervals, union_of

_TITLE = b"\t.type\t"
_ARGUMENTS = re.compile(
    r"\t@ args = (\d+), pretend = (\d+), frame = (\d+)\n.*anonymous_args = (\d)"
)
# A line with bytes, one with a note, one with both, or the start of inline asm.
_LINE = re.compile(
    r'^ *\d+ (?:([0-9a-f]{4,8}) [0-9A-F])?(?:.*\t@ (\d+)\t| *\t(@ \d+ ".*" 1$))?', re.M
)
_VOLATILE = re.compile(r"\(mem(?:/[a-z])*/v[/a-z]*:(?!BLK)|\(asm_\w+/v")
_ASM = re.compile(r'\(asm_(?:operands|input)\S* \("(")?')
_CLOBBERS_MEMORY = "(clobber (mem:BLK (scratch)"


class FunctionKind(Enum):
    """By the words of the comment."""

    ORDINARY = ""
    UNKNOWN = None
    NAKED = "Naked Function"
    FAST_INTERRUPT = "Fast Interrupt Service Routine"
    INTERRUPT = "Interrupt Service Routine"
    EXCEPTION = "ARM Exception Handler"
    REALIGNING = "Stack Align"  # a handler for Cortex-M
    SECURE_ENTRY = "Non-secure entry function"


class Barrier(NamedTuple):
    """Inline asm that clobbers memory, so that no access may cross it."""

    address: int | None  # of the next instruction
    precedes_label: bool = False
    follows_label: bool = False


class ListedFunction(NamedTuple):
    kind: FunctionKind
    stack_arguments: int = 0  # their bytes, with the next
    spilled_arguments: int = 0  # the bytes beneath them, for those that come in registers
    is_variadic: bool = False
    volatile: Intervals = ()  # the addresses of instructions
    barriers: tuple[Barrier, ...] = ()
    variables: int = 0  # their bytes in the frame, with the spill slots
    probes_stack: bool = False


UNLISTED = ListedFunction(FunctionKind.UNKNOWN)


def needs_hints(final: str) -> bool:
    return _CLOBBERS_MEMORY in final or bool(_VOLATILE.search(final))


def _addresses(listing: str) -> tuple[dict[int, list[int]], list[list[int]]]:
    """Of the instructions of each insn that has a note, and of each inline asm in turn."""
    by_insn: dict[int, list[int]] = {}
    of_asm: list[list[int]] = []
    current: list[int] = []
    for address, insn, asm in _LINE.findall(listing):
        if insn:
            current = by_insn[int(insn)] = []
        elif asm:
            of_asm.append(current := [])
        if address:
            current.append(int(address, 16))
    return by_insn, of_asm


def _hints(listing: str, final: str) -> tuple[Intervals, tuple[Barrier, ...]]:
    by_insn, of_asm = _addresses(listing)
    # A line of inline asm may hold many instructions, so each insn reaches up to the next.
    starts = [*sorted(each[0] for each in (*by_insn.values(), *of_asm) if each), END]
    volatile: list[tuple[int, int]] = []
    placed: list[Barrier] = []
    waiting: list[Barrier] = []  # for an instruction
    follows_label = False
    for code, number, text in texts_of_insns(final):
        if code == "code_label":
            waiting, follows_label = [each._replace(precedes_label=True) for each in waiting], True
        if code not in ("insn", "jump_insn", "call_insn"):
            continue
        own = by_insn.get(number, [])
        if asm := _ASM.search(text):
            own = of_asm.pop(0) if of_asm and not asm[1] else []
            if _CLOBBERS_MEMORY in text:
                waiting.append(Barrier(None, False, follows_label))
        if own and _VOLATILE.search(text):
            volatile.append((own[0], starts[bisect_right(starts, own[0])]))
        if own:
            placed += [each._replace(address=own[0]) for each in waiting]
            waiting, follows_label = [], False
    return union_of(volatile), (*placed, *waiting)


def _listed(text: str, final: str) -> ListedFunction:
    if not (arguments := _ARGUMENTS.search(text)):
        return UNLISTED
    opening = text[: arguments.start()]
    kinds = (each for each in FunctionKind if each.value and f"\t@ {each.value}" in opening)
    sizes = int(arguments[1]), int(arguments[2]), arguments[4] == "1"
    volatile, barriers = _hints(text, final) if final else ((), ())
    kind, probes = next(kinds, FunctionKind.ORDINARY), "]  probe_stack" in text
    return ListedFunction(kind, *sizes, volatile, barriers, int(arguments[3]), probes)


def _name_in(heading: str, unseen: list[str]) -> str:
    """The listing cuts long lines short. But it has the functions in the order of the dumps."""
    heading = heading.encode("latin-1").decode("utf-8", "surrogateescape")
    symbol, _, kind = heading.partition(",")
    if kind == " %function":
        name = symbol
    else:
        name = next((each for each in unseen if f"{each}, %function".startswith(heading)), "")
    if name in unseen:
        unseen.remove(name)
    return name


def functions_in(
    stream: BinaryIO, names: Iterable[str], final: Mapping[str, str]
) -> Iterator[tuple[str, ListedFunction]]:
    """Those that GCC has compiled, by name. `final` holds the last RTL of those that need hints."""
    name, parts, unseen = "", list[str](), [*names]
    for section in (each.decode("latin-1") for each in sections_of(stream, _TITLE)):
        if "\t@ args = " in section and (found := _name_in(section.partition("\n")[0], unseen)):
            name, parts = found, []
        body, end, _ = section.partition("\t.size\t")
        if name:
            parts.append(body)
        if end and name:
            yield name, _listed("".join(parts), final.get(name, ""))
            name = ""
