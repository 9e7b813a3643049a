"""A report that is ready for a bug tracker."""

import re
import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

from emulator.link.ledger import Account, Fate
from emulator.verdict import Verdict
from ifcvt.driver.results import Result, Summary
from ifcvt.inputs.llvm_passes import OUTLINER
from ifcvt.inputs.manifests import HashedFile
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.names import counted
from ifcvt.inputs.outputs import short_path
from ifcvt.reports import text
from ifcvt.reports.image import FATES, MEANINGS, names_in, origins, remarks
from ifcvt.reports.scope import Configuration, Input, Scope
from ifcvt.reports.version import version_text

if TYPE_CHECKING:
    from ifcvt.compilers.llc import Llc

_MOST_BYTES = 1_000_000
_MOST_SECTIONS = 500
_SHORTENED = "\nThe rest of this section is left out for its length. `--record` has it all.\n"
_OF_THE_IMAGE = (Omission.DIFFERS, Omission.ABSENT, Omission.FOREIGN)


def _prose(content: str) -> str:
    """Names within it must not become markup, links or mentions."""
    words = re.split("( )", content)
    return "".join(e if re.fullmatch(r"[A-Za-z\d', ]*[.:;]?", e) else _word(e) for e in words)


def _word(word: str) -> str:
    name = word.rstrip(".,;:")
    return _code(name) + word[len(name) :] if name else word


def _fence(content: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(content: str) -> str:
    content = text.printable(content).replace("\n", " ")
    fence, padding = _fence(content, 1), " " if "`" in content else ""
    return f"{fence}{padding}{content}{padding}{fence}"


def _block(content: str, language: str = "") -> str:
    fence = _fence(content, 3)
    return f"{fence}{language}\n{text.printable(content).rstrip()}\n{fence}"


def section(result: Result, llc: "Llc | None") -> str:
    from backend.binary.provenance import provenance_of
    from ifcvt.compilers.llc import target_flags
    from ifcvt.compilers.portable import NEWEST, portable_for, standalone_text

    judgement, witness, place = result.judgement, result.judgement.witness, result.location
    source = f"at {short_path(str(place))}" if place and place.line else ""
    facts = text.culprit(result), source, result.also, text.acceptance_text(result)
    parts = [
        f"## {_code(result.function)}: {judgement.kind or judgement.verdict}",
        _code(judgement.reason),
        *map(_code, filter(None, facts)),
    ]
    if llc and result.passes_at_fault:
        llc = replace(llc, stage=result.passes_at_fault[0], extra=result.llc_flags)
    functions = result.functions()
    if judgement.assumption:
        parts.append(_code(f"assuming that {judgement.assumption}"))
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
    return [f"## {title}\n\n{items}"] if entries else []


def _finding(part: Result | LeftOut) -> str:
    line = f"{short_path(str(part.location or part.file))}: {text.one_line(part)}"
    return "; ".join(filter(None, (line, text.acceptance_text(part))))


def _configuration(number: int, configuration: Configuration) -> str:
    compilers, flags, passes = configuration
    lines = [
        f"Compiler: {_code(each.version)}, at {_code(each.path)}, SHA-256 {_hash(each.sha256)}"
        for each in compilers
    ]
    if flags:
        lines.append(f"Flags: {_code(shlex.join(flags))}")
    if passes:
        lines.append(f"Passes covered: {_code(' '.join(passes))}")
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
    return [head + "".join(_file_row(*each) for each in scope.files)] if scope.files else []


def _function(result: Result) -> str:
    fate = result.in_image
    return _code(result.function) + (f" ({FATES[fate]})" if fate not in (None, Fate.HELD) else "")


def _passed(scope: Scope, *, has_image: bool) -> list[str]:
    lines = [
        f"- {_code(short_path(each.file))}: {', '.join(names)}\n"
        for each in scope.inputs
        if (names := [_function(e) for e in each.results if e.judgement.passed])
    ]
    title = "By file; each is in the image unless it says otherwise" if has_image else "By file"
    return [f"## Proved or unchanged\n\n{_folded(title, lines)}"] if lines else []


def _folded(title: str, lines: list[str]) -> str:
    return f"<details><summary>{title}</summary>\n\n{''.join(lines)}\n</details>\n"


def _classes(account: Account) -> str:
    rows = [f"| {kind} | {size:,} | {MEANINGS[kind]} |\n" for kind, size in account.sizes.items()]
    notes = [f"- {_code(each)}\n" for each in remarks(account)]
    return "".join(["| Class | Bytes | |\n|---|--:|---|\n", *rows, "\n" if notes else "", *notes])


def _image(account: Account) -> list[str]:
    lines = [
        f"- {_code(each.file) if each.file else 'no known file'}, {counted(each.size, 'byte')}: "
        f"{', '.join(map(_code, names_in(each)))}\n"
        for each in origins(account)
    ]
    foreign = [f"## Foreign code and data\n\n{_folded('By file', lines)}"] if lines else []
    unlinked = _listed("Objects that are not in the image", [*map(short_path, account.unlinked)])
    return unlinked if account.is_partial else [*foreign, *unlinked]


def _assumptions(scope: Scope) -> list[str]:
    items = [
        f"- {_code(assumption)}, for {', '.join(map(_code, functions))}\n"
        for assumption, functions in scope.assumed_for.items()
    ]
    general = "".join(f"- {each}\n" for each in scope.assumptions)
    return [f"## Assumptions\n\n{general}{''.join(items)}"]


def _size(part: str) -> int:
    return len(part.encode("utf-8", "replace")) + 1


def _fitted(parts: list[str]) -> list[str]:
    """GitHub refuses a step summary of over 1 MiB. The longest sections are cut to equal shares."""
    room, share = _MOST_BYTES, _MOST_BYTES
    for number, size in enumerate(sorted(map(_size, parts))):
        share = room // (len(parts) - number)
        if size > share:
            break
        room -= size
    return [each if _size(each) <= share else _shortened(each, share) for each in parts]


def _shortened(part: str, size: int) -> str:
    """Only a list or a table can be cut between any two lines."""
    title, *lines = part.splitlines(keepends=True)
    kept, room = [title], size - _size(title) - _size(_SHORTENED)
    for line in () if "\n```" in part else lines:
        if not line.startswith(("<details>", "</details>")):
            if (room := room - _size(line)) < 0:
                break
            kept.append(line)
    return "".join(kept) + _SHORTENED


def markdown_report(summary: Summary, llc: "Llc | None") -> str:
    results, counts, scope = summary.results, summary.verdicts, Scope(summary)
    failed = [each for each in results if each.judgement.kind]
    unsure = [each for each in results if not each.judgement.kind and not each.judgement.passed]
    title = f"# {llc.release}: " if llc else "# "
    title += f"{len(failed)} of {len(results)} functions miscompiled"
    title += "".join(f", {counts[e]} {e}" for e in (Verdict.UNKNOWN, Verdict.TESTED) if counts[e])
    if omissions := text.omissions_text(summary):
        title += f"; {omissions}"
    is_record = bool(scope.inputs) or not results  # and not one finding of a campaign
    account = summary.account
    parts = [f"# {_prose(scope.conclusion.partition(':')[0])}\n" if account else title + "\n"]
    if is_record:
        parts.append(f"**{_prose(scope.conclusion)}**\n")
    if account:
        parts.append(_classes(account))
    of_image = [each for each in summary.left_out if each.why in _OF_THE_IMAGE]
    others = [
        each for each in summary.left_out if each.why not in (*_OF_THE_IMAGE, Omission.MATCHED)
    ]
    parts += [section(each, llc) for each in failed[:_MOST_SECTIONS]]
    parts += _listed("Also miscompiled", list(map(_finding, failed[_MOST_SECTIONS:])))
    parts += _listed("Findings in the image", list(map(_finding, of_image)))
    parts += _listed("Not proved", list(map(_finding, unsure)))
    parts += _listed("Notes", [f"{e.function}: {note}" for e in results for note in e.notes])
    parts += _listed("Left out", list(map(_finding, others)))
    parts += _listed("Baseline", text.plain(text.baseline_lines(summary)).splitlines())
    parts += _listed("Compared", summary.compared)
    parts += _listed("Options", [scope.options] if scope.options else [])
    if is_record:
        if account:
            parts += _image(account)
        parts += ["\n".join(_configuration(*e) for e in enumerate(scope.configurations, 1))]
        parts += [*_files(scope), *_passed(scope, has_image=bool(account)), *_assumptions(scope)]
    parts.append(f"## Versions\n\n{f'{llc.release}; ' if llc else ''}{version_text()}\n")
    return "\n".join(_fitted(list(filter(None, parts))))
