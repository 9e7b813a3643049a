"""What a compiler's command line says, where an input quotes one: in a `RUN:` line or a log."""

import re
from typing import NamedTuple

from backend.errors import InputError
from backend.mir.target import Target
from ifcvt.inputs.llvm_passes import (
    BRANCH_FOLDER,
    IF_CONVERTER,
    ORDER,
    PROLOGUE,
    THUMB2_IT,
    name_of,
)

_RUN_LINE = re.compile(r"^[ \t]*[#;]+[ \t]*RUN:((?:.*\\[ \t]*\n)*+.*)", re.MULTILINE)
_SET_ASIDE = "RUN\x7f"
_COMPILER = re.compile(r"(?<![\w.-])(llc|clang|clang\+\+)(-[\d.]+)?\"?\s")
_TARGET_FLAG = re.compile(r" \"?--?(mtriple|mcpu|target|triple|target-cpu)\b")
_CODE_GENERATION = re.compile(
    r"(?<!\S)(-O[0-3]\b|--?(?:relocation-model|float-abi|frame-pointer|target-abi)[= ][\w-]+)"
)


def _values(names: str, flags: str) -> list[str]:
    return re.findall(rf"""(?<![^\s"])--?(?:{names})"?[= ]+["']?([^\s"'`]+)""", flags)


def target_of_flags(flags: str) -> Target:
    """The flags are llc's or clang's."""
    triple, cpu = (
        "".join(_values(names, flags)[-1:])
        for names in ("mtriple|target|triple", "mcpu|target-cpu")
    )
    restricts = bool(re.search(r"-(arm-|m)restrict-it(?!=(0|false))", flags))
    return Target(triple, cpu, ",".join(_values("mattr", flags)), restrict_it=restricts)


def passes_of_flags(flags: str) -> tuple[str, ...]:
    """Those that llc is told to run. Of a stretch of its pipeline, the most likely one."""
    if named := _values("run-pass|passes", flags):
        names = (name for each in named for name in each.split(",") if name != "none")
        return tuple(name_of("", each) for each in names)

    def position(before: str, after: str, default: int) -> int:
        for flag, offset in ((before, 0), (after, 1)):
            for name in (each.partition(",")[0] for each in _values(flag, flags)):
                if name in ORDER:
                    return ORDER.index(name) + offset
        return default

    start = position("start-before", "start-after", 0)
    stretch = ORDER[start : position("stop-before", "stop-after", len(ORDER))]
    if PROLOGUE in stretch and _values("start-before|start-after", flags):
        return (PROLOGUE,)  # later passes need a frame
    likely = (each for each in (IF_CONVERTER, BRANCH_FOLDER, THUMB2_IT) if each in stretch)
    return (*likely, *stretch)[:1]


def _commands(text: str) -> list[re.Match[str]]:
    lines = list(_RUN_LINE.finditer(text)) if "RUN:" in text else []
    return [each for each in lines if _COMPILER.search(each[1])] or lines[:1]


def with_one_run_line(text: str, number: int) -> str:
    """Of those that run llc, counted from 1. All else keeps its place."""
    for index, each in enumerate(_commands(text), 1):
        if index != number:
            text = text[: each.start()] + each[0].replace("RUN:", _SET_ASIDE) + text[each.end() :]
    return text


class RunLine(NamedTuple):
    """A `RUN:` line that runs llc."""

    flags: str = ""
    line: int = 0  # where it stands, if it is one of several

    @staticmethod
    def all_in(text: str) -> list["RunLine"]:
        commands = _commands(text)
        has_several = len(commands) > 1 or (commands and _SET_ASIDE in text)
        return [
            RunLine(
                re.sub(r"\\[ \t]*\n[ \t#;]*(RUN:)?", " ", each[1]),
                text.count("\n", 0, each.start()) + 1 if has_several else 0,
            )
            for each in commands
        ]

    @staticmethod
    def of_text(text: str) -> "RunLine":
        """The first."""
        return next(iter(RunLine.all_in(text)), RunLine())

    def credited(self, description: str) -> str:
        return f"{description}, by the RUN line at line {self.line}" if self.line else description

    @property
    def target(self) -> Target:
        return target_of_flags(self.flags)

    @property
    def passes(self) -> tuple[str, ...]:
        return passes_of_flags(self.flags) if self.flags else ()

    @property
    def code_generation(self) -> list[str]:
        """The flags that decide what llc makes of IR, other than the target's."""
        return [each.replace(" ", "=") for each in _CODE_GENERATION.findall(self.flags)]


def target_of_log(text: str) -> Target:
    """From a quoted command, or else from the IR that the log prints."""
    in_ir = (re.search(each, text) for each in (r'target triple = "(.*)"', r'"target-cpu"="(.*?)"'))
    triple, cpu = (match[1] if match else "" for match in in_ir)
    for flag in _TARGET_FLAG.finditer(text):
        start, end = text.rfind("\n", 0, flag.start()) + 1, text.find("\n", flag.end())
        if _COMPILER.search(line := text[start : end if end >= 0 else None]):
            return Target(triple, cpu).overridden_by(target_of_flags(line))
    return Target(triple, cpu)


def require_arm(target: Target, file: str) -> Target:
    if not target.is_arm:
        raise InputError(f"the target is {target.triple}, not 32-bit ARM", file, 1)
    return target
