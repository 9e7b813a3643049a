"""What may lie between a function of IR and its machine code, and so what a difference shows."""

import re
from enum import Enum

from backend.ir.model import UnsupportedError
from backend.mir.model import Function
from emulator.code.ir.builder import Choices
from emulator.code.ir.protector import GUARD
from emulator.code.ir.selected import helpers_of
from emulator.code.ir.translation import Translation
from emulator.code.program import Program
from emulator.run.ir.names import symbols_of
from isa.registers import units

# A compiler knows what these return, and may count on that.
_BUILT_IN = re.compile(
    r"__.*|_?(str|stp|mem|wcs|wmem|bcmp|bcopy|bzero|r?index|is[a-z]+$|to(lower|upper|ascii)).*"
    r"|.*(printf|scanf|alloc|alloca|setjmp|memalign).*|free|f?put[cs].*|fwrite.*|(l|ll|imax)?abs|ffsl*"
    r"|(a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|floor|ceil|trunc"
    r"|f(abs|mod|min|max|ma|dim)|l*round|l*rint|nearbyint|copysign|ldexp|frexp|modf|scalbn|nan"
    r"|remainder|remquo|erfc?|[lt]?gamma|[jy][01n]|sincos|ilogb|nextafter|c(abs|exp))[fl]?|_Z[nd][wal].*"
)

_MAY_BE_ELIDED = re.compile(r"_Z.*[CD][0-2][EI].*")  # constructors and destructors
_OF_A_PURE_FUNCTION = {"memory", "readnone", "readonly"}


class Latitude(Enum):
    NONE = "it was selected from this IR"
    IR_PASSES = "passes on IR may have added calls or taken them away, and merged variables"
    ANY_COMPILER = "it may also make C's own choices otherwise, and know more of the program"


def choices_for(code: Function, latitude: Latitude) -> Choices:
    fuses = any(each.startswith(("VFM", "VFNM", "MVE_VFM")) for each in code.opcodes())
    return Choices(helpers=helpers_of(code), fuses=fuses and latitude is Latitude.ANY_COMPILER)


def is_built_in(name: str) -> bool:
    return _BUILT_IN.fullmatch(name) is not None


def is_known_to_compilers(translation: Translation, name: str) -> bool:
    is_defined = translation.reader.definition.line_of("@" + name).startswith("define")
    return is_defined or is_built_in(name)


def is_opaque(translation: Translation, name: str) -> bool:
    """Whether no compiler can add a call to it, or leave one out."""
    declared = translation.reader.declaration("@" + name)
    if not declared or is_known_to_compilers(translation, name) or _MAY_BE_ELIDED.fullmatch(name):
        return False
    return _OF_A_PURE_FUNCTION.isdisjoint(declared.attributes)


def _only_reads_r9(code: Function) -> bool:
    ops, r9 = code.operations(), units("r9")
    return any(each.uses & r9 for each in ops) and not any(each.defs & r9 for each in ops)


def require_comparable(translation: Translation, program: Program, latitude: Latitude) -> None:
    """Raises `UnsupportedError` unless both sides mean the same by each name."""
    reader = translation.reader
    is_selected = latitude is Latitude.NONE and program.function.has_virtual_registers
    if program.jump_targets and not is_selected:
        raise UnsupportedError("the address of a block that a pass may have renamed")
    if any("@llvm." in str(each.callee.value) for each in program.steps if each.callee):
        raise UnsupportedError("an intrinsic that this release takes for a function")
    if program.function.dialect.old_it_masks and _only_reads_r9(program.function):
        raise UnsupportedError("an address from the static base, which this release does not mark")
    is_mach_o = translation.target.is_darwin or "macho" in translation.target.triple
    for base in () if latitude is Latitude.ANY_COMPILER else symbols_of(program):
        if is_mach_o:
            raise UnsupportedError(f"{base.name}, which may stand for a pointer to it")
        if base.modifier not in ("", "got") or "@" + base.name not in (*translation.symbols, GUARD):
            raise UnsupportedError(f"{base.name}, which the IR does not name")
    for name in sorted(translation.symbols):
        if reader.definition.line_of(name) and not (
            reader.variable(name) or reader.declaration(name)
        ):
            raise UnsupportedError(f"{name}, which may be another name for something")
