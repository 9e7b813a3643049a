"""C as IR that says only what the source does, to be run against another compiler's code."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ifcvt.compilers import process, releases
from ifcvt.compilers.llc import RejectedError
from ifcvt.compilers.toolchain import job_of_source
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.given import Content

# At -O1 the IR says what the source's types do of aliasing.
_UNOPTIMISED = ("-emit-llvm", "-O1", "-disable-llvm-passes", "-ffp-contract=off")
# What C leaves undefined and the IR does not, so that it needs a trap.
_CHECKS = "array-bounds,nonnull-attribute,returns-nonnull-attribute"
_ONLY_IN_CPP = re.compile(r'::|\b(class|namespace|template|extern "C")[\s<]|#include <\w+>')
_DEFINITION = re.compile(r"(?m)^(define [^@\n]*@([\w.$]+)\((.*)\)[^#\n]*) (#\d+)")


def unoptimised_ir(source: Content, flags: Sequence[str], seconds: float) -> tuple[str, str]:
    """The source's IR, and a phrase for reports that names the clang which made it."""
    checked = [f"-fsanitize={_CHECKS}", f"-fsanitize-trap={_CHECKS}", *flags]
    with TemporaryDirectory(prefix="ifcvt-") as folder:
        path = Path(source.file)
        if source.kind_of_excerpt:
            path = Path(folder, "posted.cpp" if _ONLY_IN_CPP.search(source.text) else "posted.c")
            path.write_bytes(f"#line 1 {json.dumps(source.file)}\n".encode() + source.data)
        job = job_of_source(releases.newest(with_clang=True), str(path), checked)
        done = job.run(_UNOPTIMISED, seconds)
    if done.status != 0:
        raise RejectedError(f"{job.clang} {done.how_it_failed}", source.file)
    return done.output, f"the source, as {job.clang} reads it for {job.target.triple}"


def with_inlined(module: str, names: Collection[str], seconds: float) -> str:
    """The module itself, if there is nothing to inline or no `opt` to do it."""
    called = set(re.findall(r"(?m)^ .*?\b(?:call|invoke) [^@\n]*@([\w.$]+)\(", module))
    forbidding = set(re.findall(r"(?m)^attributes (#\d+) = .*\bnoinline\b", module))

    def marked(line: re.Match[str]) -> str:
        head, name, parameters, group = line.groups()
        has_restrict = parameters.count("noalias") > parameters.count("sret(")  # which gets lost
        is_wanted = name in names and name in called and group not in forbidding
        return f"{head} alwaysinline {group}" if is_wanted and not has_restrict else line[0]

    text = _DEFINITION.sub(marked, module)
    if text == module or not (opt := releases.newest(with_clang=True).program("opt")):
        return module
    with TemporaryDirectory(prefix="ifcvt-") as folder:
        Path(folder, "input.ll").write_text(text, "utf-8", UNDECODABLE)
        done = process.run([opt, "-S", "-passes=always-inline", "input.ll"], seconds, folder=folder)
    return done.output if done.status == 0 else module


def symbols_by_demangled_name(module: str) -> dict[str, str]:
    """Less those that share a name, as a constructor's do. Empty if there is no llvm-cxxfilt."""
    symbols = sorted(set(re.findall(r"@(_Z\w+)", module)))
    program = releases.newest().program("llvm-cxxfilt")
    names = process.run([program, *symbols], 20).output.splitlines() if program else []
    counts = Counter(names)
    return {name: each for name, each in zip(names, symbols, strict=False) if counts[name] == 1}
