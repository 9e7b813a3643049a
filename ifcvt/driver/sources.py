"""C or IR against machine code that any compiler has made of it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from backend.binary.image import Image
from backend.errors import InputError
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers import releases
from ifcvt.compilers.llc import RejectedError
from ifcvt.compilers.toolchain import clang_flags, job_of_source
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
from ifcvt.inputs.unread import Unread

# As the source has it, with all that it leaves undefined, and with what its types say of aliasing.
_UNOPTIMISED = ("-emit-llvm", "-O1", "-disable-llvm-passes", "-ffp-contract=off")
# Attributes of the ABI, in assembly and in an object.
_HAS_ATTRIBUTES = re.compile(rb"\.eabi_attribute|aeabi\0\x01")
_SHORT_ENUMS = re.compile(
    rb"\.eabi_attribute\s+(26|Tag_ABI_enum_size),\s*1\b|aeabi\0\x01.{4,80}?\x1a\x01", re.DOTALL
)
_MAY_BE_DROPPED = re.compile(r"\s*define (internal|private|linkonce|available)")
_ONLY_IN_CPP = re.compile(r'::|\b(class|namespace|template|extern "C")[\s<]|#include <\w+>')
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


@contextmanager
def _on_disk(source: Content) -> Iterator[str]:
    """The path of a file that holds just this C."""
    if not source.kind_of_excerpt:
        yield source.file
        return
    with TemporaryDirectory(prefix="ifcvt-") as folder:
        path = Path(folder, "posted.cpp" if _ONLY_IN_CPP.search(source.text) else "posted.c")
        path.write_bytes(f"#line 1 {json.dumps(source.file)}\n".encode() + source.data)
        yield str(path)


def _ir_of(source: Content, code: Content, image: Image, options: Options) -> tuple[str, str]:
    """With who says that it means that. The machine code settles what the options leave open."""
    if source.kind is FileKind.IR:
        return source.text, "the IR"
    if source.kind is not FileKind.C:
        raise LeftOutError("it is bitcode: give its text, from llvm-dis", source.file)
    flags = [*_implied_flags(code, image), *clang_flags(options.target), *options.flags]
    with _on_disk(source) as path:
        job = job_of_source(releases.newest(with_clang=True), path, flags)
        done = job.run(_UNOPTIMISED, options.seconds)
    if done.status != 0:
        raise RejectedError(f"{job.clang} {done.how_it_failed}", source.file)
    return done.output, f"the source, as {job.clang} reads it for {job.target.triple}"


def _with_mangled_names(code: Content, module: str) -> Content:
    """Compiler Explorer and `objdump -C` show `f(int)` for `_Z1fi`."""
    symbols = sorted(set(re.findall(r"@(_Z\w+)", module)))
    if code.kind is not FileKind.ASSEMBLY or not symbols or b"_Z" in code.data:
        return code
    demangled = releases.newest().demangled(symbols)
    counts = Counter(demangled.values())  # a constructor has several symbols
    mangled = {name: symbol for symbol, name in demangled.items() if counts[name] == 1}
    names = "|".join(map(re.escape, sorted(mangled, key=len, reverse=True))) or "(?!)"
    text = re.sub(rf"(?<![\w:])(?:{names})(?!\w)", lambda name: mangled[name[0]], code.text)
    return replace(code, data=text.encode("utf-8", UNDECODABLE))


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


def _opened(code: Content, target: Target, options: Options) -> tuple[dict[str, Unread], Image]:
    side = Source.of_machine_code(code.data, code.file, target, tuple(options.signatures))
    first = next(iter(side.functions.values()))
    assert isinstance(first, Lifted)
    functions = {name.removeprefix(_SECURE_ENTRY): each for name, each in side.functions.items()}
    return functions, first.lifter.image


def of_source_and_code(source: Content, code: Content, options: Options) -> Unit:
    functions, image = _opened(code, options.target, options)
    module, meaning = _ir_of(source, code, image, options)
    defined = functions_in(module, options.target)
    if (mangled := _with_mangled_names(code, module)) is not code:
        code, (functions, image) = mangled, _opened(mangled, options.target, options)
    is_big_endian = any(target.is_big_endian for target, _ in defined.values())
    if is_big_endian and not image.target.is_big_endian and not image.byte_order:
        functions, image = _opened(code, replace(options.target, triple="armeb"), options)
    if not defined.keys() & functions.keys():
        cause = f"it defines {some_of(defined) or 'no function'}, but {code.file} has"
        raise InputError(f"{cause} {some_of(functions)}", source.file)
    is_stated = source.kind is FileKind.IR or any(
        re.match("-mfloat-abi|--?target", e) for e in options.flags
    )
    steps = {
        name: PassSpan(e, unknown(f"it is missing from {source.file}"))
        for name, e in functions.items()
    }
    for name, (target, ir) in defined.items():
        if source.kind is FileKind.IR and image.states_float_abi:
            target = with_float_abi(target, "hard")  # as an option of llc can make it
        before = Ir(
            name,
            ir,
            require_arm(target, source.file),
            source.file,
            is_from_c=source.kind is FileKind.C,
        )
        if name in functions:
            doubt = _doubt(target, ir.text, code, image, is_stated=is_stated)
            steps[name] = PassSpan(before, functions[name], doubt=doubt)
        elif not _MAY_BE_DROPPED.match(ir.text):
            steps[name] = PassSpan(before, unknown(f"it is missing from {code.file}"))
    description = f"{code.file} against {meaning}"
    return Unit({name: [each] for name, each in steps.items()}, Origin(Maker.PAIR, description))
