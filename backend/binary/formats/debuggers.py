"""What GDB, LLDB and objdump's other layouts print, as the usual lines of objdump."""

import re
from collections.abc import Iterable, Iterator

RUNNING_PROGRAM = "running-program.elf"
_HEADING = re.compile(r"Dump of assembler code for function (.+):|\S+`(.+):(?: \(.*\))?")
_PLACED = re.compile(r"\s*(?:[=-]>)?\s*(?:0x)?([\da-f]+) <(.*?)(?:\+(\w+))?>:?\s+(\S.*)")
_OLD_SYMBOL = re.compile(r"([\da-f]{8}|[\da-f]{16}) ([^\s<].*):")
_BARE_SYMBOL = re.compile(r"(?:(?:0x[\da-f]+|[\da-f]{1,7}) )?<(.+)>:|([A-Za-z_][\w.$]*):")
_ADDRESSED = re.compile(r"\s*([\da-f]{1,8}):\s+\S")
_DRAWN_JUMP = re.compile(r"^(\s*[\da-f]+:\s)[-+|/\\>X,' ]*[-|>X]\s")
_OFFSET = re.compile(r" \(File Offset: \w+\)")


def as_objdump(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """With the number of the line that each comes from."""
    function, is_running = "", False
    label, has_begun = (0, ""), False  # one that waits for the address of the next instruction
    for number, line in enumerate(lines, 1):
        line = _DRAWN_JUMP.sub(r"\1", _OFFSET.sub("", line))
        if addressed := _ADDRESSED.match(line):
            if label[1]:
                yield label[0], f"{addressed[1]:0>8} <{label[1]}>:"
            label, has_begun = (0, ""), True
        bare = _BARE_SYMBOL.fullmatch(line.strip())
        if bare and (bare[1] or not has_begun):  # later on, it may be a line of source
            label = number, bare[1] or bare[2]
        elif heading := _HEADING.fullmatch(line.strip()):
            function = heading[1] or heading[2]
        elif placed := _PLACED.fullmatch(line):
            address, name, offset, rest = placed.groups()
            if not is_running and "0x" + address in line:  # so it has been linked
                is_running = True
                yield number, f"{RUNNING_PROGRAM}: file format elf32-littlearm"
            if offset in (None, "0") and (name or function):
                yield number, f"{address:0>8} <{name or function}>:"
            yield number, f"{address[-8:]}: {rest.removeprefix('0x')}"
        elif symbol := _OLD_SYMBOL.fullmatch(line):
            yield number, f"{symbol[1]} <{symbol[2]}>:"
        elif not (is_running and line.strip() == "..."):  # which only from objdump means zeros
            if line.rstrip().endswith(">:"):
                label = 0, ""
            yield number, line
