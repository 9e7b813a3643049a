"""C or IR against machine code that any compiler has made of it."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from backend.binary.image import Image, Relocatable
from backend.binary.lifting.lifter import Lifter
from backend.errors import InputError
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers import front_end
from ifcvt.compilers.toolchain import clang_flags
from ifcvt.driver.options import Options
from ifcvt.driver.units import Unit
from ifcvt.inputs.commands import require_arm
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.given import Content
from ifcvt.inputs.ir import Ir, functions_in, with_float_abi
from ifcvt.inputs.kinds import FileKind
from ifcvt.inputs.machine_code import Lifted
from ifcvt.inputs.model import LeftOutError, Maker, Origin, PassSpan
from ifcvt.inputs.names import some_of
from ifcvt.inputs.sources import Source

# Attributes of the ABI, in assembly and in an object.
_HAS_ATTRIBUTES = re.compile(rb"\.eabi_attribute|aeabi\0\x01")
_SHORT_ENUMS = re.compile(
    rb"\.eabi_attribute\s+(26|Tag_ABI_enum_size),\s*1\b|aeabi\0\x01.{4,80}?\x1a\x01", re.DOTALL
)
_MAY_BE_DROPPED = re.compile(r"\s*define (internal|private|linkonce|available)")
_SECURE_ENTRY = "__acle_se_"  # before a second name of such a function
_FLOATS = re.compile(r"\b(half|float|double)\b|<\d+ x ")
_GUESSED = "nothing says how floats are passed, which -mfloat-abi after -- would"


def _implied_flags(code: Content, image: Image) -> list[str]:
    """What the machine code shows of how it was compiled."""
    flags = []
    if _SHORT_ENUMS.search(code.data):  # which only bare metal has, with other headers than Linux
        flags += [f"--target={image.target.architecture or 'armv7a'}-none-eabi", "-fshort-enums"]
    if image.target.is_big_endian:
        flags.append("-mbig-endian")
    if image.states_float_abi or (_HAS_ATTRIBUTES.search(code.data) and not image.is_hard_float):
        flags.append(f"-mfloat-abi={'hard' if image.is_hard_float else 'soft'}")
    return flags


def _ir_of(source: Content, code: Content, image: Image, options: Options) -> tuple[str, str]:
    """With who says that it means that. The machine code settles what the options leave open."""
    if source.kind is FileKind.IR:
        return source.text, "the IR"
    if source.kind is not FileKind.C:
        raise LeftOutError("it is bitcode: give its text, from llvm-dis", source.file)
    flags = [*_implied_flags(code, image), *clang_flags(options.target), *options.flags]
    return front_end.unoptimised_ir(source, flags, options.seconds)


def _with_mangled_names(code: Content, module: str) -> Content:
    """Compiler Explorer and `objdump -C` show `f(int)` for `_Z1fi`."""
    if code.kind is not FileKind.ASSEMBLY or b"_Z" in code.data or "@_Z" not in module:
        return code
    mangled = front_end.symbols_by_demangled_name(module)
    names = "|".join(map(re.escape, sorted(mangled, key=len, reverse=True))) or "(?!)"
    text = re.sub(rf"(?<![\w:])(?:{names})(?!\w)", lambda name: mangled[name[0]], code.text)
    return replace(code, data=text.encode("utf-8", UNDECODABLE))


def _callees(functions: Iterable[Lifted]) -> set[str]:
    """A clone, such as `f.isra.0`, counts as its original."""
    items = (e for each in functions for e in each.lifter.walk(each.routine)[0].items.values())
    return {each.callee.partition(".")[0] for each in items}


def _layout_of_data(lifter: Lifter) -> tuple[tuple[str, ...], dict[str, tuple[str, int]]]:
    """The layouts of all its areas, and for each variable its area and its offset in that."""
    layouts, homes = set(), {}
    for name, symbol in lifter.image.symbols.items():
        if symbol.is_real and not symbol.section.is_code:
            named = lifter.namer.named(Relocatable(name))
            if area := lifter.neighbours.area_of(named):
                layouts.add(area.layout)
                homes[name] = area.name, symbol.address - area.addresses.start
    return tuple(sorted(layouts)), homes


def _doubt(target: Target, text: str, code: Content, image: Image, *, is_stated: bool) -> str:
    """Why the two may follow other conventions, if they may."""
    if target.is_big_endian != image.target.is_big_endian:
        return "the sides have other byte orders"
    if not any(_FLOATS.search(e) for e in text.split("\n") if re.search(r"\b(define|call) ", e)):
        return ""
    if not _HAS_ATTRIBUTES.search(code.data):
        return "" if is_stated else _GUESSED
    is_same = target.triple.endswith("hf") == image.is_hard_float
    return "" if is_same else "the sides pass floats in other registers"


def _opened(code: Content, target: Target, options: Options) -> tuple[dict[str, Lifted], Image]:
    found = Source.of(code, target, options.signatures).functions.items()
    functions = {name.removeprefix(_SECURE_ENTRY): cast(Lifted, each) for name, each in found}
    return functions, next(iter(functions.values())).lifter.image


def of_source_and_code(source: Content, code: Content, options: Options) -> Unit:
    functions, image = _opened(code, options.target, options)
    module, meaning = _ir_of(source, code, image, options)
    defined = functions_in(module, options.target)
    target = options.target
    if any(each.is_big_endian for each, _ in defined.values()) and not image.byte_order:
        target = target if image.target.is_big_endian else replace(target, triple="armeb")
    code = _with_mangled_names(code, module)
    functions, image = _opened(code, target, options)
    if not (shared := defined.keys() & functions.keys()):
        cause = f"it defines {some_of(defined) or 'no function'}, but {code.file} has"
        raise InputError(f"{cause} {some_of(functions)}", source.file)
    if source.kind is FileKind.C:
        inlined = defined.keys() - _callees(functions.values())
        expanded = front_end.with_inlined(module, inlined, options.seconds)
        defined |= functions_in(expanded, options.target) if expanded is not module else {}
    is_stated = source.kind is FileKind.IR or any(
        re.match("-mfloat-abi|--?target", e) for e in options.flags
    )
    data = {each: _layout_of_data(each) for each in {functions[name].lifter for name in shared}}
    steps = {
        name: PassSpan(each, unknown(f"it is missing from {source.file}"))
        for name, each in functions.items()
    }
    for name, (target, ir) in defined.items():
        if source.kind is FileKind.IR and image.states_float_abi:
            target = with_float_abi(target, "hard")  # as an option of llc can make it
        target = require_arm(target, source.file)
        before = Ir(name, ir, target, source.file, is_from_c=source.kind is FileKind.C)
        if name in functions:
            layouts, homes = data[functions[name].lifter]
            steps[name] = PassSpan(
                replace(before, homes=homes),
                replace(functions[name], joined=layouts),
                doubt=_doubt(target, ir.text, code, image, is_stated=is_stated),
            )
        elif not _MAY_BE_DROPPED.match(ir.text):
            steps[name] = PassSpan(before, unknown(f"it is missing from {code.file}"))
    description = f"{code.file} against {meaning}"
    return Unit({name: [each] for name, each in steps.items()}, Origin(Maker.PAIR, description))
