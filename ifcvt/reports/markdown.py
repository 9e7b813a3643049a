"""A report that is ready for a bug tracker."""

import re
import shlex
from dataclasses import replace

from backend.machine_code.provenance import provenance_of
from emulator.verdict import Verdict
from ifcvt.compilers.driver import Llc, target_flags
from ifcvt.compilers.portable import NEWEST, portable_for, standalone_text
from ifcvt.inputs.llvm_passes import NOT_JUDGED, OUTLINER
from ifcvt.jobs.results import Result, Summary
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
        *map(_code, filter(None, [text.culprit(result)])),
    ]
    if llc and result.passes_at_fault:
        llc = replace(llc, stage=result.passes_at_fault[0], extra=result.llc_flags)
    functions = result.functions()
    parts += [_code(f"assuming that {judgement.assumption}")] * bool(judgement.assumption)
    is_mir = bool(functions) and not any(map(provenance_of, functions))
    # What the outliner does to one function depends on others, which `reduce` keeps.
    if is_mir and OUTLINER not in result.passes_at_fault:
        before = portable_for(functions[0], *result.passes_at_fault)
        parts += [
            "### Reproducer",
            _block(
                standalone_text([before], llc.release.major if llc else NEWEST),
                "yaml",
            ),
        ]
        if llc:
            flags = llc.flags(target_flags(before.target, is_thumb=before.is_thumb))
            parts.append(_block(shlex.join(["llc", *flags, "input.mir", "-o", "-"]), "sh"))
    if functions:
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


def _listed(title: str, entries: list[str]) -> list[str]:
    items = "".join(f"- {_code(each)}\n" for each in entries)
    return [f"## {title}\n\n{items}"] * bool(entries)


def markdown_report(summary: Summary, llc: Llc | None) -> str:
    results, counts = summary.results, summary.verdicts
    failed = [each for each in results if each.judgement.kind]
    unsure = [each for each in results if not each.judgement.kind and not each.judgement.passed]
    title = f"# {llc.release}: " if llc else "# "
    title += f"{len(failed)} of {len(results)} functions miscompiled"
    title += "".join(f", {counts[e]} {e}" for e in (Verdict.UNKNOWN, Verdict.TESTED) if counts[e])
    title += f"; {text.omissions_text(summary)}" * bool(summary.left_out)
    return "\n".join(
        [
            title + "\n",
            *_listed("Compared", summary.compared + [NOT_JUDGED] * summary.follows_a_pipeline),
            *_listed("Notes", [f"{e.function}: {note}" for e in results for note in e.notes]),
            *(section(each, llc) for each in failed),
            *_listed("Not proved", [text.plain(text.result_lines(e)[:1]).strip() for e in unsure]),
            *_listed("Left out", list(map(text.left_out_text, summary.left_out))),
            f"## Versions\n\n{f'{llc.release}; ' if llc else ''}{version_text()}\n",
        ]
    )
