"""A report that is ready for a bug tracker."""

import re
import shlex

from emulator.verdict import Verdict
from ifcvt.compilers.driver import Llc, target_flags
from ifcvt.compilers.portable import NEWEST, portable, standalone_text
from ifcvt.jobs.results import Result
from ifcvt.reports import text
from ifcvt.reports.version import version_text


def _fence(content: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(content: str) -> str:
    content = text.printable(content).replace("\n", " ")
    fence, padding = _fence(content, 1), " " * ("`" in content)
    return f"{fence}{padding}{content}{padding}{fence}"


def _block(content: str, language: str = "") -> str:
    fence = _fence(content, 3)
    return f"{fence}{language}\n{text.printable(content).rstrip()}\n{fence}"


def section(result: Result, llc: Llc | None) -> str:
    judgement, witness = result.judgement, result.judgement.witness
    parts = [
        f"## {_code(result.function)}: {judgement.kind or judgement.verdict}",
        _code(judgement.reason),
    ]
    if functions := result.functions():
        before = portable(functions[0])
        parts += [
            "### Reproducer",
            _block(standalone_text([before], llc.release.major if llc else NEWEST), "yaml"),
        ]
        if llc:
            flags = llc.flags(target_flags(before.target, is_thumb=before.is_thumb))
            parts.append(_block(shlex.join(["llc", *flags, "input.mir", "-o", "-"]), "sh"))
        parts += ["### Before and after", _block(text.plain(text.side_by_side(result)))]
    if witness:
        parts += [
            _code(text.LEGEND),
            "### Witness",
            f"Input: {_code(text.input_text(witness))}",
            _block(text.plain(text.difference_lines(witness.differences))),
        ]
    if result.arguments:
        commands = filter(None, (result.command("check", []), result.replay))
        parts += ["### Commands", _block("\n".join(commands), "sh")]
    return "\n\n".join(parts) + "\n"


def markdown_report(results: list[Result], llc: Llc | None) -> str:
    failed = [each for each in results if each.judgement.verdict is Verdict.MISCOMPILED]
    unsure = sum(each.judgement.verdict is Verdict.UNKNOWN for each in results)
    subject = f"{llc.release}, {llc.stage}" if llc else "If-conversion"
    title = f"# {subject}: {len(failed)} of {len(results)} functions miscompiled"
    title += f", {unsure} unknown" * bool(unsure)
    versions = f"## Versions\n\n{f'{llc.release}; ' if llc else ''}{version_text()}\n"
    return "\n".join([title + "\n", *(section(each, llc) for each in failed), versions])
