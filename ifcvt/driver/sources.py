"""C or IR against machine code that any compiler has made of it."""

import re

from backend.errors import InputError
from emulator.verdict import unknown
from ifcvt.compilers.driver import RejectedError
from ifcvt.compilers.toolchain import clang_flags, job_of_source
from ifcvt.driver.options import Options
from ifcvt.driver.units import Unit
from ifcvt.inputs.commands import require_arm
from ifcvt.inputs.given import Content
from ifcvt.inputs.ir import Ir, functions_in
from ifcvt.inputs.kinds import Kind
from ifcvt.inputs.model import LeftOutError, Maker, Origin, Step
from ifcvt.inputs.sources import Source

# As the source has it, with all that it leaves undefined, and with what its types say of aliasing.
_UNOPTIMISED = ("-emit-llvm", "-O1", "-disable-llvm-passes", "-ffp-contract=off")
_SHORT_ENUMS = re.compile(rb"\.eabi_attribute\s+(26|Tag_ABI_enum_size),\s*1\b|aeabi\0\x01.{4,60}?\x1a\x01", re.DOTALL)


def _ir_of(source: Content, code: Content, options: Options) -> tuple[str, str]:
    """With who says that it means that."""
    if source.kind is Kind.IR:
        return source.text, "the IR"
    if source.kind is not Kind.C:
        raise LeftOutError("it is bitcode: give its text, from llvm-dis", source.file)
    flags = [*clang_flags(options.target), *options.flags]
    if _SHORT_ENUMS.search(code.data):
        flags.insert(0, "-fshort-enums")
    job = job_of_source(None, source.file, flags)
    done = job.run(_UNOPTIMISED, options.seconds)
    if done.status != 0:
        raise RejectedError(f"{job.clang} {done.how_it_failed}", source.file)
    return done.output, f"the source, as {job.clang} reads it for {job.target.triple}"


def of_source_and_code(source: Content, code: Content, functions: Source, options: Options) -> Unit:
    module, meaning = _ir_of(source, code, options)
    defined = functions_in(module, options.target)
    if not defined.keys() & functions.functions.keys():
        raise InputError(f"it defines none of the functions in {code.file}", source.file)
    histories = {}
    for name, each in functions.functions.items():
        if name in defined:
            target, definition = defined[name]
            histories[name] = [Step(Ir(name, definition, require_arm(target, source.file), source.file), each)]
        else:
            histories[name] = [Step(each, unknown(f"it is missing from {source.file}"))]
    for name, (target, definition) in defined.items():
        if name not in histories and not re.match(r"\s*define (internal|private|linkonce|available)", definition.text):
            before = Ir(name, definition, target, source.file)
            histories[name] = [Step(before, unknown(f"it is missing from {code.file}"))]
    return Unit(histories, Origin(Maker.PAIR, f"{code.file} against {meaning}"))
