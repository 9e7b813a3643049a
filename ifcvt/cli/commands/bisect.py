from argparse import Namespace

from backend.errors import InputError
from emulator.verdict import Settings, Verdict
from ifcvt.cli.commands.common import llc_of, target_of
from ifcvt.compilers import releases
from ifcvt.inputs.units import units_of
from ifcvt.jobs.checking import Checker, check_all
from ifcvt.jobs.executor import executor_for
from ifcvt.jobs.items import Request
from ifcvt.jobs.results import BAD_INPUT, Result, exit_status, severity
from ifcvt.reports import text


def _row(answers: list[Result | InputError]) -> tuple[Verdict, str]:
    results = [each for each in answers if isinstance(each, Result)]
    errors = [each for each in answers if isinstance(each, InputError)]
    worst = min(results, key=severity, default=None)
    if not worst or (errors and not worst.judgement.kind):
        return Verdict.UNKNOWN, str(errors[0] if errors else "no function to judge")
    verdict = worst.judgement.verdict
    detail = ": ".join(filter(None, (worst.judgement.kind, worst.judgement.reason)))
    if len(results) == 1:
        return verdict, detail
    count = sum(each.judgement.verdict is verdict for each in results)
    share = f"{count} of {len(results)} functions"
    return verdict, f"{share}; {worst.function}: {detail}" if detail else share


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
    verdicts, has_judged = set(), False
    text.show([[(f"{'release':10}verdict", "bold")]])
    with executor_for(arguments.jobs) as executor:
        for llc in llcs:
            request = Request(target_of(arguments), arguments.function, llc)
            answers = list(check_all(request.items(units, executor), checker, executor))
            verdict, detail = _row(answers)
            verdicts.add(verdict)
            has_judged |= any(isinstance(each, Result) for each in answers)
            style = text.VERDICT_STYLES.get(verdict, "green")
            text.show([[(f"{llc.release.version:10}", ""), (f"{verdict:13}", style), (detail, "")]])
    return exit_status(verdicts, arguments.accept) if has_judged else BAD_INPUT
