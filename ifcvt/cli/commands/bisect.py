import sys
from argparse import Namespace

from backend.errors import InputError
from emulator.verdict import Verdict
from ifcvt.cli.commands.common import options_of
from ifcvt.compilers import releases
from ifcvt.driver.executor import executor_for
from ifcvt.driver.judging import judge_all
from ifcvt.driver.results import FAILED, UNSURE, Summary, severity
from ifcvt.inputs.given import File
from ifcvt.inputs.kinds import MACHINE_CODE
from ifcvt.inputs.model import Omission
from ifcvt.reports import text


def _row(summary: Summary) -> tuple[Verdict, str]:
    results = summary.results
    worst = min(results, key=severity, default=None)
    gaps = [each for each in summary.left_out if each.why is not Omission.EMPTY]
    if not worst or (gaps and not worst.judgement.kind):
        return Verdict.UNKNOWN, str(gaps[0].error if gaps else "no function to judge")
    verdict = worst.judgement.verdict
    passes = worst.passes_at_fault if summary.start else ()
    detail = ": ".join(
        filter(None, (" or ".join(passes), worst.judgement.kind, worst.judgement.reason))
    )
    if len(results) == 1:
        return verdict, detail
    share = f"{summary.verdicts[verdict]} of {len(results)} functions"
    return verdict, f"{share}; {worst.function}: {detail}" if detail else share


def main(arguments: Namespace) -> int:
    names = arguments.llc or [each.llc for each in releases.installed()]
    ordered = sorted(names, key=lambda name: releases.find(name).numbers)
    if not ordered:
        raise InputError("no LLVM found: get one with 'ifcvt llvm install 22'")
    everything = options_of(arguments, llc=ordered[0]).given(arguments.input)
    for each in everything:
        if isinstance(each, File) and (kind := each.read().kind) in MACHINE_CODE:
            raise InputError(f"it is {kind.value}, on which no release of LLVM can run", each.name)
    statuses, compared = set(), []
    text.show([[(f"{'release':10}verdict", "bold")]])
    with executor_for(arguments.jobs) as executor:
        for name in ordered:
            summary, options = Summary(accept=arguments.accept), options_of(arguments, llc=name)
            llc = options.find_llc()
            assert llc
            for _, part in judge_all(everything, options, executor):
                summary.add(part)
            verdict, detail = _row(summary)
            statuses.add(summary.status)
            compared += [each.replace(str(llc), "each llc") for each in summary.compared]
            style = text.VERDICT_STYLES.get(verdict, "green")
            text.show([[(f"{llc.release.version:10}", ""), (f"{verdict:13}", style), (detail, "")]])
    for description in dict.fromkeys(compared):
        print(text.printable(f"compared: {description}"), file=sys.stderr)
    if FAILED in statuses:
        return FAILED
    # An input that only some releases can read is not bad input.
    return statuses.pop() if len(statuses) == 1 else UNSURE
