"""From C or IR that shows a miscompile to less of it."""

import os
import shlex
import shutil
from dataclasses import replace

from backend.errors import InputError
from ifcvt.compilers.backends import ByLlc
from ifcvt.compilers.gcc import find_gcc, gcc_flags
from ifcvt.compilers.histories import PassTimeline
from ifcvt.compilers.toolchain import clang_flags
from ifcvt.driver.executor import executor_for, usable_cores
from ifcvt.driver.judging import judge_all
from ifcvt.driver.options import Options
from ifcvt.driver.subjects import opened
from ifcvt.inputs.given import File
from ifcvt.inputs.kinds import FileKind
from ifcvt.inputs.llvm_passes import SELECTION
from ifcvt.inputs.model import LeftOut
from ifcvt.reduce.reducing import only_input
from ifcvt.reduce.source_code import C_VISE, Reproduction, reduced_c, reduced_ir

SOURCE_SUFFIXES = (".c", ".ll")
_LONGEST = 24 * 3600  # seconds


def reduced_source(path: str, options: Options, output: str) -> str:
    """As C or as IR, by the suffix of `output`. The same pass still fails in the same way."""
    options.validate()
    llc, given = options.find_llc(), only_input(path, options, output)
    if isinstance(given, LeftOut):
        raise given.error
    wants_c = output.endswith(".c") or (bool(options.gcc) and output in ("", "-"))
    if not llc and not (options.gcc and wants_c):
        if options.gcc:
            raise InputError("a fault of GCC reduces to C: name an output that ends in .c")
        raise InputError("to reduce C or IR, name an LLVM with --llc; or for C, a GCC with --gcc")
    if wants_c and not (isinstance(given, File) and given.read().kind is FileKind.C):
        raise InputError("only a file of C reduces to C: name an output that ends in .ll", path)
    if wants_c and not shutil.which(C_VISE):
        raise InputError(f"C is reduced by C-Vise, and there is no program {C_VISE}")
    with executor_for(options.jobs) as executor:
        results = [each for _, each in judge_all([given], options, executor)]
    for each in results:
        if isinstance(each, LeftOut):
            raise each.error
        if each.passes_at_fault and each.judgement.kind:
            stage, kind = each.passes_at_fault[0], each.judgement.kind
            if each.judgement.culprit:  # whose fault shows when selection is checked
                stage = SELECTION
            break
    else:
        raise InputError(
            f"no pass of {llc or options.gcc} miscompiles it: there is nothing to reduce",
            path,
        )
    jobs, headers = options.jobs or usable_cores(), os.path.dirname(os.path.abspath(path))
    if not llc:
        assert isinstance(given, File) and options.gcc
        gcc = find_gcc(options.gcc)
        flags: tuple[str, ...] = ("-O2", *gcc_flags(options.target), *options.flags)
        fault = Reproduction.of_gcc(gcc.path, stage, kind, (*flags, "-iquote", headers))
        text = reduced_c(given.read().text, fault, _LONGEST, jobs)
        return f"// gcc {shlex.join(flags)}\n// {gcc}: {kind} in {stage}\n{text}"
    release, comment = llc.release, f"{llc.release}: {kind} in {stage}"
    if wants_c:
        assert isinstance(given, File)
        flags = (*clang_flags(options.target), *options.flags)
        fault = Reproduction.of_llvm(release, stage, kind, (*flags, "-iquote", headers))
        text = reduced_c(given.read().text, fault, _LONGEST, jobs)
        return f"// clang {shlex.join(flags)}\n// {comment}\n{text}"
    make_timeline = opened(replace(options, stage=stage), given).timeline
    timeline = make_timeline({}) if make_timeline else None
    backend = timeline.compilation.backend if isinstance(timeline, PassTimeline) else None
    if not isinstance(backend, ByLlc):
        raise InputError("only C, C++ and IR reduce to IR", path)
    fault = Reproduction(
        kind, ("repro.ll", "--llc", release.llc, "--stage", stage, "--", *backend.flags)
    )
    text = reduced_ir(backend.ir_text(), fault, release, _LONGEST)
    return f"; RUN: llc {shlex.join(backend.flags)} %s -o -\n; {comment}\n{text}"
