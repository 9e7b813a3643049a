"""Registers and lists of them. A register decodes to its word, or if it is wider to its words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from isa import registers
from isa.fields.field import CORE, PLACE, Field, read_word
from isa.processor import Processor
from isa.terms.term import Term

_ALL = registers.CORE
_LOW = _ALL[:8]
_GENERAL = (*_ALL[:13], "lr")
CLASSES = {
    "any": _ALL,
    "nopc": _ALL[:15],
    "nosp": (*_GENERAL, "pc"),
    "general": _GENERAL,
    "low": _LOW,
    "low+lr": (*_LOW, "lr"),
    "low+pc": (*_LOW, "pc"),
    "scratch": (*_ALL[:4], "r12"),  # free at a tail call
    "even": (*_GENERAL[::2], "lr"),
    "odd": _GENERAL[1:12:2],
    "sp": ("sp",),
    "pc": ("pc",),
    "lr": ("lr",),
    "none": ("",),
    "optional": ("", *_ALL[:15]),
    "optional general": ("", *_GENERAL),
}
# Stands for `nopc` in ARM mode, `general` in 32-bit Thumb and `low` in 16-bit Thumb.
USUAL = "usual"


class Listed(NamedTuple):
    """A member of a register list."""

    at: int  # its index among the operands
    name: str


def _words(count: int) -> Any:
    return lambda cpu, _values, at: cpu.read(at, count)


def _word_or_zero(cpu: Processor, values: Sequence[Any], at: int) -> Term:
    return cpu.terms.zero if values[at] == "zr" else cpu.read(at)[0]


def _members(_cpu: Processor, values: Sequence[Any], first: int) -> list[Listed]:
    """By register number, as the hardware takes them, whatever their order in MIR."""
    members = [Listed(at, values[at]) for at in range(first, len(values))]
    if any(each.name[0] == "%" for each in members):
        return members
    return sorted(members, key=lambda each: registers.units(each.name))


def _show_list(*names: str) -> str:
    return "{" + ", ".join(names) + "}"


def _show_doubles(name: str, lanes: str = "") -> str:
    return _show_list(*[each + lanes for each in registers.names_of(registers.units(name))])


def _list_problem(*names: str) -> str:
    if not names:
        return "has an empty register list"
    return "lists a register twice" if len(set(names)) < len(names) else ""


def _run_problem(*names: str) -> str:
    """The encoding holds only the first register and a count."""
    run = [name for name in names if name != "vpr"]
    if run and all(name[0] in "sd" for name in run):
        bank, first = run[0][0], int(run[0][1:])
        if run != [f"{bank}{first + place}" for place in range(len(run))]:
            return "lists registers that are not consecutive"
        if bank == "d" and len(run) > 16:
            return "lists more than 16 registers"
    return _list_problem(*names)


def _pair_problem(name: str) -> str:
    pairs = ("r0_r1", "r2_r3", "r4_r5", "r6_r7", "r8_r9", "r10_r11", "r12_sp")
    return "" if name in pairs or name[0] == "%" else f"cannot use {name} as a pair"


def _list(name: str, kinds: str, example: str = "%0", **more: Any) -> Field:
    return Field(name, (kinds,), _show_list, _members, is_list=True, example=(example,), **more)


def _picked(word: str) -> Field:
    """`qq@13` is the second and fourth D register of two Q registers. `d@012` is three from one."""
    named, _, digits = word.partition("@")
    lanes = "[]" if digits.endswith("[]") else ""
    picks = [*map(int, digits.removesuffix(lanes))]

    def numbers(name: str) -> list[int]:
        first = int(name[1:].partition("_")[0]) * (2 if name[0] == "q" else 1)
        return [first + each for each in picks]

    def problem(name: str) -> str:
        return "lists registers past d31" if name[0] != "%" and numbers(name)[-1] > 31 else ""

    def meant(name: str) -> str:
        return name if name[0] == "%" else "_".join(f"d{each % 32}" for each in numbers(name))

    # A virtual register has no other registers in it, but its first words will do.
    is_a_start = named[0] == "q" and picks == list(range(len(picks)))
    return Field(
        word,
        ({"d": "D", "q": "Q"}.get(named, "T") + ("v" if is_a_start else ""),),
        lambda name: _show_list(*[f"d{each}{lanes}" for each in numbers(name)]),
        _words(2 * len(picks)),
        problem=problem,
        meant=meant,
    )


_PICKS = """
    d@012 d@0123 dd@02 dd@02[] q@01 qq@012 qq@0123 qq@02 qq@13 qqqq@012 qqqq@345 qqqq@0123 qqqq@4567
    qqqq@024 qqqq@135 qqqq@0246 qqqq@1357 qqqq@012345 qqqq@01234567
"""

FIELDS = {
    **{word: _picked(word) for word in _PICKS.split()},
    **{
        f"words{count}": Field("words", ("rSDQTvif" + PLACE,), str, _words(count))
        for count in range(1, 17)
    },
    "r": Field("r", (CORE,), str, read_word, (USUAL,)),
    **{
        name: Field("r", (CORE,), str, read_word, (name,))
        for name in ("any", "nopc", "low", "sp", "lr")
    },
    "r|stack": Field("r|stack", ("rvf",), str, read_word, (USUAL,)),
    "r|zr": Field("r|zr", ("rvT",), str, _word_or_zero, (USUAL,)),
    "pair": Field(
        "pair", ("Tv",), lambda pair: pair.replace("_", ", "), _words(2), problem=_pair_problem
    ),
    "s": Field("s", ("Sv",), str, read_word),
    "d": Field("d", ("Dv",), str, _words(2)),
    "q": Field("q", ("Qv",), str, _words(4)),
    "{d}": Field("{d}", ("Dv",), _show_list, _words(2)),
    "{dd}": Field("{dd}", ("QTv",), _show_doubles, _words(4)),
    "{d[]}": Field("{d[]}", ("Dv",), lambda name: _show_list(name + "[]"), _words(2)),
    "{dd[]}": Field("{dd[]}", ("QTv",), lambda name: _show_doubles(name, "[]"), _words(4)),
    "list": _list("list", CORE, limits=("any",), problem=_list_problem),
    "slist": _list("slist", "S", problem=_run_problem),
    "dlist": _list("dlist", "D", problem=_run_problem),
    "list+apsr": _list(
        "list+apsr",
        "rT",
        "apsr",
        limits=("general",),
        problem=_list_problem,
        variant=lambda *names: "apsr" in names,
    ),
    "slist+vpr": _list("slist+vpr", "ST", problem=_run_problem),
    "dlist+vpr": _list("dlist+vpr", "DT", problem=_run_problem),
    # Whoever executes the instruction looks at these two.
    "if": Field("if", ("i", "Fni"), str, None),
    "set": Field("set", ("Fn",), str, None),
}
