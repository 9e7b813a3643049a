"""A report that is ready for a bug tracker."""

import re
import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

from emulator.verdict import Verdict
from ifcvt.driver.results import Result, Summary
from ifcvt.inputs.llvm_passes import OUTLINER
from ifcvt.inputs.manifests import HashedFile
from ifcvt.inputs.model import LeftOut
from ifcvt.reports import text
from ifcvt.reports.scope import Configuration, Input, Scope, short_path
from ifcvt.reports.version import version_text

if TYPE_CHECKING:
    from ifcvt.compilers.driver import Llc


def _fence(content: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(content: str) -> str:
    content = text.printable(content).replace("\n", " ")
    fence, padding = _fence(content, 1), " " * ("`" in content)
    return f"{fence}{padding}{content}{padding}{fence}"


def _block(content: str, language: str = "") -> str:
    fence = _fence(content, 3)
    return f"{fence}{language}\n{text.printable(content).rstrip()}\n{fence}"


def _source(result: Result) -> str:
    place = result.location
    return f"at {short_path(str(place))}" if place and place.line else ""


def section(result: Result, llc: "Llc | None") -> str:
    from backend.binary.provenance import provenance_of
    from ifcvt.compilers.driver import target_flags
    from ifcvt.compilers.portable import NEWEST, portable_for, standalone_text

    judgement, witness = result.judgement, result.judgement.witness
    parts = [
        f"## {_code(result.function)}: {judgement.kind or judgement.verdict}",
        _code(judgement.reason),
        *map(
            _code,
            filter(
                None,
                [text.culprit(result), _source(result), result.also, text.acceptance_text(result)],
            ),
        ),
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


def _finding(part: Result | LeftOut) -> str:
    line = f"{short_path(str(part.location or part.file))}: {text.one_line(part)}"
    return "; ".join(filter(None, (line, text.acceptance_text(part))))


def _configuration(number: int, configuration: Configuration) -> str:
    compilers, flags, passes = configuration
    lines = [
        f"Compiler: {_code(each.version)}, at {_code(each.path)}, SHA-256 {_hash(each.sha256)}"
        for each in compilers
    ]
    lines += [f"Flags: {_code(shlex.join(flags))}"] * bool(flags)
    lines += [f"Passes covered: {_code(' '.join(passes))}"] * bool(passes)
    return f"## Configuration {number}\n\n" + "".join(f"- {each}\n" for each in lines)


def _hash(sha256: str | None) -> str:
    return f"`{sha256}`" if sha256 else "missing"


def _file_row(file: HashedFile, of: Input | None) -> str:
    name = _code(short_path(file.path)).replace("|", "\\|")
    more = (of.configuration or "", of.outcome) if of else ("", "")
    return f"| {name} | {file.role} | {_hash(file.sha256)} | {more[0]} | {more[1]} |\n"


def _files(scope: Scope) -> list[str]:
    head = (
        "## Files\n\n| File | Role | SHA-256 | Configuration | Outcome |\n|---|---|---|---|---|\n"
    )
    return [head + "".join(_file_row(*each) for each in scope.files)] * bool(scope.files)


def _passed(scope: Scope) -> list[str]:
    lines = [
        f"- {_code(short_path(each.file))}: {', '.join(names)}\n"
        for each in scope.inputs
        if (names := [_code(e.function) for e in each.results if e.judgement.passed])
    ]
    folded = f"<details><summary>By file</summary>\n\n{''.join(lines)}\n</details>\n"
    return [f"## Proved or unchanged\n\n{folded}"] * bool(lines)


def _scope(scope: Scope) -> list[str]:
    items = [f"- {each}\n" for each in scope.assumptions]
    items += [
        f"- {_code(assumption)}, for {', '.join(map(_code, functions))}\n"
        for assumption, functions in scope.assumed_for.items()
    ]
    return [
        *(_configuration(*each) for each in enumerate(scope.configurations, 1)),
        *_files(scope),
        *_passed(scope),
        f"## Assumptions\n\n{''.join(items)}",
    ]


def markdown_report(summary: Summary, llc: "Llc | None") -> str:
    results, counts, scope = summary.results, summary.verdicts, Scope(summary)
    failed = [each for each in results if each.judgement.kind]
    unsure = [each for each in results if not each.judgement.kind and not each.judgement.passed]
    title = f"# {llc.release}: " if llc else "# "
    title += f"{len(failed)} of {len(results)} functions miscompiled"
    title += "".join(f", {counts[e]} {e}" for e in (Verdict.UNKNOWN, Verdict.TESTED) if counts[e])
    title += f"; {text.omissions_text(summary)}" * bool(summary.left_out)
    is_record = bool(scope.inputs) or not results  # and not one finding of a campaign
    return "\n".join(
        [
            title + "\n",
            *[f"**{scope.conclusion}**\n"] * is_record,
            *_listed("Compared", summary.compared),
            *_listed("Options", scope.options),
            *_listed("Notes", [f"{e.function}: {note}" for e in results for note in e.notes]),
            *(section(each, llc) for each in failed),
            *_listed("Not proved", list(map(_finding, unsure))),
            *_listed("Left out", list(map(_finding, summary.left_out))),
            *_listed("Baseline", text.plain(text.baseline_lines(summary)).splitlines()),
            *_scope(scope) * is_record,
            f"## Versions\n\n{f'{llc.release}; ' if llc else ''}{version_text()}\n",
        ]
    )
