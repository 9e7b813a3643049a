"""Where a signature of IR puts each word of its arguments and its result, by the AAPCS."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from backend import aapcs
from backend.aapcs import Extension
from backend.ir.model import Parameter, Prototype, UnsupportedError
from backend.ir.types import DataLayout, Type
from backend.mir.model import Function
from backend.mir.target import Target
from emulator.code.ir.builder import scalar_types
from isa.conditions import members
from isa.cores import Feature
from isa.registers import FLOAT_UNITS, units
from isa.terms.integer import Integer, word_count
from isa.terms.term import Term

_BASE, _VFP, _FAST = ("arm_aapcscc", "arm_apcscc"), ("arm_aapcs_vfpcc",), ("fastcc",)
_HAS_VFP = re.compile(r"\+(vfp[234]\w*|fp-armv8\w*|neon|mve\.fp)")
_LACKS_VFP = ("+soft-float", "-vfp2sp", "-fpregs")
_FOREIGN = ("inreg", "inalloca", "preallocated", "nest", "swiftself", "swifterror", "swiftasync")


class Home(NamedTuple):
    """Of one word."""

    unit: int | None  # none on the stack
    offset: int = 0  # from `sp` at the call


class Passing(NamedTuple):
    """Some scalars that travel together, as one number: their bytes, read in the target's order."""

    widths: tuple[int, ...]
    homes: tuple[Home, ...]  # the least significant first
    extension: Extension
    is_big_endian: bool

    def words_of(self, scalars: Sequence[Integer]) -> list[Term]:
        whole = Integer.joined(scalars[::-1] if self.is_big_endian else scalars)
        is_signed = self.extension is Extension.SIGN
        return whole.extended(32 * len(self.homes), is_signed=is_signed).words

    def scalars_of(self, words: Sequence[Term]) -> list[Integer]:
        whole, width = Integer(words, 32 * len(words)), self.widths[0]
        scalars = [whole.field(at * width, width) for at in range(len(self.widths))]
        return scalars[::-1] if self.is_big_endian else scalars


class ByValue(NamedTuple):
    size: int
    homes: tuple[Home, ...]  # in the order of its words in memory

    @property
    def offset(self) -> int:
        """Where the callee keeps it: what came in registers goes just below the rest."""
        unit, offset = self.homes[0] if self.homes else Home(None)
        return offset if unit is None else 4 * (unit - 4)


class Convention(NamedTuple):
    parameters: list[list[Passing] | ByValue]
    result: list[Passing]
    stack_size: int
    next_core_register: int


def as_shown_by(code: Function, target: Target) -> Target:
    """With the units that the code uses, since a CPU's default ones change between releases."""
    if _has_vfp(target) is not None and "neon" in target.features:
        return target
    ops = code.operations()
    shown = [target.features]
    if _has_vfp(target) is None and any((op.uses | op.defs) & FLOAT_UNITS for op in ops):
        shown.append("+vfp2sp")
    has_quads = any(str(e.value)[0] == "q" for op in ops for e in op.operands if e.units)
    if has_quads or any(op.row.needs & (Feature.NEON | Feature.MVE) for op in ops):
        shown.append("+mve" if Feature.NEON & target.lacking else "+neon")
    return replace(target, features=",".join(filter(None, shown)))


def _has_vfp(target: Target) -> bool | None:
    features = target.features.split(",")
    if any(each in features for each in _LACKS_VFP) or Feature.FLOAT_REGISTERS & target.lacking:
        return False
    return any(map(_HAS_VFP.fullmatch, features)) or None


def _has_registers_for(vector: Type, target: Target, *, is_variadic: bool) -> bool:
    """Or else LLVM takes it apart in a way of its own, which `va_arg` could not follow."""
    features, element = target.features.split(","), vector.element
    has_neon = "+neon" in features
    needed = {"bfloat": "+bf16", "half": "+fullfp16" if has_neon else ""}.get(element.kind, "")
    return (
        (has_neon or "+mve" in target.features)
        and vector.length * element.width in ((64, 128) if has_neon or is_variadic else (128,))
        and element.width in (8, 16, 32, 64)
        and needed in ("", *features)
    )


def _is_hard_float(signature: Prototype, target: Target, *, is_thumb: bool) -> bool:
    """Asked only of a signature that has floating point or vectors."""
    if signature.convention in _BASE or signature.is_variadic:
        return False
    if signature.convention in _VFP:
        return True
    is_fast = signature.convention in _FAST
    is_asked = target.triple.endswith("hf") or "windows" in target.triple
    if (is_thumb and target.lacks_thumb2) or not (is_asked or is_fast):
        return False
    if "+mve" in target.features.split(",") and not is_fast:
        return True
    if (has_vfp := _has_vfp(target)) is None and (is_fast or target.cpu in ("", "generic")):
        raise UnsupportedError("the hard-float convention, on a core that may have no FPU")
    return has_vfp is not False


def _as_passed(type_: Type, target: Target, *, is_variadic: bool) -> aapcs.AbiType:
    """A narrow number takes a word, and lies at its least significant end."""
    if type_.kind == "vector":
        if not _has_registers_for(type_, target, is_variadic=is_variadic):
            raise UnsupportedError("a vector in a signature, which no register is made for")
        return aapcs.vector(type_.size)
    if type_.width > 64 and type_.is_float:
        raise UnsupportedError(f"a signature with a float of {type_.width} bits")
    size = 4 * word_count(type_.width)
    return aapcs.floating(size) if type_.is_float else aapcs.integer(size)


def _leaves(type_: Type) -> Iterator[Type]:
    if type_.width or type_.kind == "vector":
        yield type_
    else:
        for index in range(type_.length):
            yield from _leaves(type_.member(index)[1])


def _groups(
    type_: Type, target: Target, *, is_hard: bool, is_variadic: bool
) -> list[tuple[aapcs.AbiType, list[Type]]]:
    """An aggregate's members go one by one, unless they must have consecutive registers."""
    scalar_types(type_)  # which refuses what is too large
    leaves = list(_leaves(type_))
    groups = [(_as_passed(each, target, is_variadic=is_variadic), [each]) for each in leaves]
    if len(leaves) < 2 or len({each for each, _ in groups}) > 1:
        return groups
    member = groups[0][0]
    is_homogeneous = is_hard and member.element and len(leaves) <= 4
    if not is_homogeneous and not (type_.kind == "array" and not member.element):
        return groups
    if is_homogeneous and any(each.size < 4 for each in leaves):
        raise UnsupportedError("an aggregate of halves in a signature")
    return [(aapcs.array(member, len(leaves)), leaves)]


def _homes(location: aapcs.Passed, *, is_big_endian: bool) -> list[Home]:
    """In the order of the words in memory."""
    homes: list[Home] = []
    for piece in location.pieces:
        if piece.register:
            found = [Home(each) for each in members(units(piece.register))]
            homes += found[::-1] if is_big_endian else found
        else:
            homes += [Home(None, piece.stack + at) for at in range(0, piece.size, 4)]
    return homes


def _passings(
    parameter: Parameter, location: aapcs.Passed, leaves: list[Type], *, is_big_endian: bool
) -> Iterator[Passing]:
    homes = _homes(location, is_big_endian=is_big_endian)
    extension = Extension.UNSPECIFIED
    if parameter.type.kind == "integer" and parameter.type.width % 32:
        marks = {"zeroext": Extension.ZERO, "signext": Extension.SIGN}
        extension = next((marks[e] for e in marks if e in parameter.attributes), extension)
    count = len(homes) // len(leaves)
    for index, leaf in enumerate(leaves):
        own = homes[index * count : (index + 1) * count]
        widths = tuple([each.width for each in scalar_types(leaf)])
        yield Passing(widths, tuple(own[::-1] if is_big_endian else own), extension, is_big_endian)


def convention_of(
    signature: Prototype, target: Target, layout: DataLayout, *, is_thumb: bool
) -> Convention:
    everything = (*signature.parameters, signature.result)
    if signature.convention not in (*_BASE, *_VFP, *_FAST, "ccc"):
        raise UnsupportedError(f"the calling convention {signature.convention}")
    if foreign := [name for each in everything for name in _FOREIGN if name in each.attributes]:
        raise UnsupportedError(f"the attribute {foreign[0]}")
    leaves = [leaf for each in everything for leaf in _leaves(each.type)]
    has_floats = any(each.is_float or each.kind == "vector" for each in leaves)
    is_old = layout.scalar_alignment < 8 or signature.convention == "arm_apcscc"
    if is_old and (has_floats or any(each.size > 4 for each in leaves)):
        raise UnsupportedError("the old calling convention, APCS")
    is_hard = has_floats and _is_hard_float(signature, target, is_thumb=is_thumb)
    if is_hard and target.widens_halves and any(each.kind == "half" for each in leaves):
        raise UnsupportedError("a half in a signature, which this release may pass as a float")
    is_big_endian = target.is_big_endian

    def placed(
        parameters: Sequence[Parameter],
    ) -> tuple[list[list[Passing] | ByValue], aapcs.CallLayout]:
        groups = []
        for each in parameters:
            if "byval" in each.attributes:
                alignment = int(each.attributes.get("align") or 0)
                if not alignment or alignment > 8 or is_old or not each.attributes["byval"]:
                    raise UnsupportedError("byval with this alignment")
                groups.append(
                    [(aapcs.composite(int(each.attributes["byval"]), alignment), [each.type])]
                )
            else:
                groups.append(
                    _groups(each.type, target, is_hard=is_hard, is_variadic=signature.is_variadic)
                )
        types = [type_ for some in groups for type_, _ in some]
        whole = aapcs.lay_out(None, types, is_hard_float=is_hard, is_big_endian=is_big_endian)
        locations, found = iter(whole.parameters), list[list[Passing] | ByValue]()
        for each, some in zip(parameters, groups, strict=True):
            if "byval" in each.attributes:
                homes = _homes(next(locations), is_big_endian=False)
                found.append(ByValue(some[0][0].size, tuple(homes)))
            else:
                parts = (
                    _passings(each, next(locations), e, is_big_endian=is_big_endian)
                    for _, e in some
                )
                found.append([one for part in parts for one in part])
        return found, whole

    parameters, whole = placed(signature.parameters)
    (result,), returned = placed([signature.result])
    if returned.stack_size or isinstance(result, ByValue):
        raise UnsupportedError("a result that does not fit in registers")
    return Convention(parameters, result, whole.stack_size, whole.next_core_register)
