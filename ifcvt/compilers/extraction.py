"""A module of IR cut down to a few functions, so that compiling it many times is cheap.

LLVM will most likely make the same code of them, but whoever uses this must check that it does.
"""

import re
from collections.abc import Collection

from backend.ir.types import NAME, unquoted

_DEFINITION = re.compile(rf"^(define [^@\n]*@({NAME})(\(.*\{{)\n)((?:.*\n)*?)\}}$", re.MULTILINE)
_SYMBOL = re.compile(rf"@({NAME})")
_TAKEN_BLOCK = re.compile(rf"blockaddress\(@({NAME})")
_VARIABLE = re.compile(rf"^(@{NAME}) = (?:[\w()]+ )*?global ", re.MULTILINE)
# The order of a local value's uses steers the backend. That of others no longer fits the module.
_ORDER_OF_A_GLOBAL = re.compile(rf"^ *uselistorder(?!.* %{NAME}, \{{).*\n", re.MULTILINE)
_IN_ASSEMBLY = re.compile(
    r'^("[^"\n]*"|[^\s.:@][^\s:]*):.*\n((?:.*\n)*?)\t\.size\t\1,', re.MULTILINE
)
_OF_DEBUGGING = re.compile(r"^(?:\s*(?:\.loc\s|\.file\s|@).*|\.Ltmp\d+:.*)\n", re.MULTILINE)
_NUMBERED_BY_FUNCTION = re.compile(r"(?<![\w.])(\.L(?:BB|CPI|JTI|PC|func_begin|func_end)|BB)\d+")


def defined_in(ir: str) -> list[str]:
    """The functions that get code."""
    found = _DEFINITION.finditer(ir)
    return [unquoted(each[2]) for each in found if " available_externally " not in each[1]]


def functions_in(assembly: str) -> dict[str, str]:
    """The text of each, less what tells its place in the module. It must be for ELF."""
    return {
        name.strip('"'): _NUMBERED_BY_FUNCTION.sub(r"\1", _OF_DEBUGGING.sub("", text))
        for name, text in _IN_ASSEMBLY.findall(assembly)
    }


def extracted(ir: str, names: Collection[str], *, merges_globals: bool) -> str:
    """Other functions go if nothing refers to them, and otherwise lose their bodies.

    LLVM merges variables that functions use together. For `merges_globals`, such uses stay.
    """
    whole = {*names, *map(unquoted, _TAKEN_BLOCK.findall(ir))}
    ir = _ORDER_OF_A_GLOBAL.sub("", ir)
    staying = _DEFINITION.sub(lambda at: at[0] if unquoted(at[2]) in whole else at[3], ir)
    referred_to = set(_SYMBOL.findall(staying))
    variables = set(_VARIABLE.findall(ir)) if merges_globals else set()

    def shortened(definition: re.Match[str]) -> str:
        head, name, _, body = definition.groups()
        if unquoted(name) in whole:
            return definition[0]
        used = sorted(variables & {f"@{each}" for each in _SYMBOL.findall(body)})
        if name not in referred_to and not name.isdigit() and len(used) < 2:
            return ""
        uses = "".join(f"  ptrtoint ptr {each} to i32\n" for each in used)
        return f"{head}{uses}  unreachable\n}}"

    return _DEFINITION.sub(shortened, ir)
