from argparse import Namespace
from collections import Counter

from backend.errors import InputError
from emulator.verdict import Settings, Verdict
from ifcvt.checking import Checker, check_all
from ifcvt.commands.common import llc_of, target_of
from ifcvt.executor import executor_for
from ifcvt.items import Request, units_of
from ifcvt.llvm import releases
from ifcvt.reports import text
from ifcvt.results import BAD_INPUT, Result, exit_status

_WORST_FIRST = [
    Verdict.MISCOMPILED,
    Verdict.UNKNOWN,
    Verdict.TESTED,
    Verdict.PROVED,
    Verdict.UNCHANGED,
]


def _row(results: list[Result]) -> tuple[Verdict, str]:
    worst = min(results, key=lambda each: _WORST_FIRST.index(each.judgement.verdict))
    judgement = worst.judgement
    detail = ": ".join(filter(None, (judgement.kind, judgement.reason)))
    if len(results) > 1:
        count = Counter(each.judgement.verdict for each in results)[judgement.verdict]
        detail = f"{count} of {len(results)} functions" + f"; {worst.function}: {detail}" * bool(
            detail
        )
    return judgement.verdict, detail


def main(arguments: Namespace) -> int:
    if arguments.input == "-":
        raise InputError("bisect reads its input once for each release, so it needs a file")
    names = arguments.llc or [each.llc for each in releases.installed()]
    llcs = sorted(
        filter(None, (llc_of(arguments, name) for name in names)),
        key=lambda each: each.release.numbers,
    )
    if not llcs:
        raise InputError("no LLVM found: get one with 'ifcvt llvm install 22'")
    units = units_of(arguments.input, None, compiles=True)
    checker = Checker(settings=Settings(arguments.seed))
    verdicts = set()
    text.show([[(f"{'release':10}verdict", "bold")]])
    with executor_for(arguments.jobs) as executor:
        for llc in llcs:
            request = Request(target_of(arguments), arguments.function, llc)
            answers = list(check_all(request.items(units, executor), checker, executor))
            results = [each for each in answers if isinstance(each, Result)]
            errors = [each for each in answers if isinstance(each, InputError)]
            if errors or not results:
                verdict, detail = (
                    Verdict.UNKNOWN,
                    str(errors[0] if errors else "no function to judge"),
                )
            if results and (not errors or _row(results)[0] is Verdict.MISCOMPILED):
                verdict, detail = _row(results)
            verdicts.add(verdict if results else None)
            style = text.VERDICT_STYLES.get(verdict, "green")
            text.show([[(f"{llc.release.version:10}", ""), (f"{verdict:13}", style), (detail, "")]])
    return (
        BAD_INPUT
        if verdicts == {None}
        else exit_status({each or Verdict.UNKNOWN for each in verdicts})
    )
