import os
from collections.abc import Sequence

from backend.contract import ContractError
from backend.errors import InputError
from backend.pipeline import VerifierError
from backend.verify.verifier import verify
from ifcvt.cli.errors import complain
from ifcvt.compilers.stand_in import parse_invocation
from ifcvt.driver.results import FAILED, OK
from ifcvt.inputs.files import write_text
from ifcvt.inputs.sources import Source

_HELP = """\
usage: ifcvt llc [FLAG ...] [IN]

Stand in for llc in RUN: lines. A flag that is not listed here is an error.

  -mtriple, -mcpu, -mattr, -arm-restrict-it
  -run-pass PASS[,PASS], -start-before, -start-after, -stop-before, -stop-after
  -disable-ifcvt-{simple,simple-false,triangle,triangle-rev,triangle-false,triangle-false-rev,
                  diamond,forked-diamond}, -ifcvt-branch-fold=0
  -verify-machineinstrs, -simplify-mir, -o OUT

example: ifcvt llc -mtriple=thumbv7 -run-pass=if-converter f.mir -o - | FileCheck f.mir"""


def main(words: Sequence[str]) -> int:
    if {"-h", "-help", "--help"} & set(words):
        print(_HELP)
        return OK
    invocation = parse_invocation(words)
    pipeline = invocation.pipeline()
    if invocation.input.endswith((".ll", ".bc")):
        raise InputError("we read only Machine IR, not LLVM IR", invocation.input)
    module = Source.of_file(invocation.input, invocation.target).module()
    converted = []
    for function in module.functions:
        try:
            faults = (
                [each for each in verify(function) if not each.tolerated]
                if pipeline.verify_each
                else []
            )
            if faults:
                raise VerifierError("reading", faults[0])
            converted.append(pipeline.run(function).function)
        except (ContractError, VerifierError) as error:
            complain(f"{function.file}:{function.line}: {function.name}: {error}")
            return FAILED
    # As llc does, write beside a named input unless told otherwise.
    beside = "-" if invocation.input == "-" else os.path.splitext(invocation.input)[0] + ".s"
    write_text(invocation.values.get("o", beside), invocation.output(module.preamble, converted))
    return OK
