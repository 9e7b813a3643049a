"""SARIF 2.1.0: a result for each finding, at its line of source."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from emulator.verdict import Kind, Verdict
from ifcvt.driver.results import BAD_INPUT, Result, Summary
from ifcvt.inputs.model import LeftOut, Omission, SourceLocation
from ifcvt.inputs.outputs import short_path
from ifcvt.reports import text
from ifcvt.reports.scope import Scope
from ifcvt.reports.version import version_of

FORMAT = 1
_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "SRCROOT"
_RULES: dict[str, str] = {
    Kind.WRONG_CODE: "The compiled code behaves differently on some input",
    Kind.BROKEN_CFG: "Control flow disagrees with what the code says of it",
    Kind.BAD_LIVENESS: "A register that holds no value is used",
    Kind.UNENCODABLE: "The architecture has no such instruction",
    Kind.BROKEN_FRAME: "The stack frame is laid out or used wrongly",
    Kind.LEAKED_SECRET: "Secure code leaves a value of its own where non-secure code can see it",
    Kind.GAINED_POISON: "The code promises more than it did before",
    Kind.BROKEN_CONTRACT: "The hooks broke their contract",
    Kind.CRASH: "The compiler died or hung",
    Verdict.UNKNOWN: "The function is neither proved nor shown to be wrong",
    Verdict.TESTED: "The function is tested, but not proved",
    Omission.SKIPPED: "The file holds code that was not judged",
    Omission.ERROR: "The input cannot be read or compiled",
    Omission.FOREIGN: "The image holds bytes that no entry of the build accounts for",
    Omission.ABSENT: "The image lacks something that no linker drops by itself",
    Omission.DIFFERS: "The image is not what its objects and their relocations give",
}
_WARNINGS = (Verdict.UNKNOWN, Verdict.TESTED, Omission.SKIPPED, Omission.FOREIGN, Omission.ABSENT)


def _level(rule: str) -> str:
    return "warning" if rule in _WARNINGS else "error"


def _artifact(path: str) -> dict[str, str]:
    path = short_path(os.path.abspath(path))
    if os.path.isabs(path):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(path)), "uriBaseId": _ROOT}


def _message(words: str) -> dict[str, str]:
    """A single brace would open a placeholder."""
    return {"text": text.printable(words).replace("{", "{{").replace("}", "}}")}


def _result(part: Result | LeftOut, *, has_baseline: bool) -> dict[str, Any]:
    rule = part.why if isinstance(part, LeftOut) else part.judgement.kind or part.judgement.verdict
    place = part.location or SourceLocation(part.file, 0)
    region = {"startLine": place.line or 1}  # GitHub shows no result that lacks one
    location: dict[str, Any] = {
        "physicalLocation": {"artifactLocation": _artifact(place.file), "region": region}
    }
    if part.function:
        location["logicalLocations"] = [{"name": part.function, "kind": "function"}]
    lines = [text.one_line(part)]
    if isinstance(part, Result) and part.judgement.witness:
        lines.append(f"input: {text.input_text(part.judgement.witness)}")
        if part.replay:
            lines.append(f"replay: {part.replay}")
    result = {
        "ruleId": rule,
        "level": "note" if part.is_accepted else _level(rule),
        "message": _message("\n".join(lines)),
        "locations": [location],
    }
    if isinstance(part, Result) and part.fingerprint:
        result["partialFingerprints"] = {f"ifcvt/v{FORMAT}": f"{part.function}:{part.fingerprint}"}
    if has_baseline:
        note = {"justification": part.acceptance_note} if part.acceptance_note else {}
        result["baselineState"] = "unchanged" if part.is_accepted else "new"
        suppression = {"kind": "external", "status": "accepted", **note}
        result["suppressions"] = [suppression] if part.is_accepted else []
    return result


def sarif_report(summary: Summary) -> str:
    scope = Scope(summary)
    hashes = {os.path.abspath(each.path): each.sha256 for each, _ in scope.files if each.sha256}
    rules = [
        {
            "id": name,
            "shortDescription": {"text": description},
            "defaultConfiguration": {"level": _level(name)},
        }
        for name, description in _RULES.items()
    ]
    invocation = {
        "executionSuccessful": summary.status != BAD_INPUT,
        "exitCode": summary.status,
        "exitCodeDescription": scope.conclusion,
        "toolConfigurationNotifications": [
            {"level": "warning", "message": _message(line)}
            for line in dict.fromkeys(map(text.stale_text, summary.stale))
        ],
    }
    run = {
        "tool": {"driver": {"name": "ifcvt", "version": version_of("ifcvt"), "rules": rules}},
        "invocations": [invocation],
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "artifacts": [
            {"location": _artifact(path), "hashes": {"sha-256": digest}}
            for path, digest in hashes.items()
        ],
        "results": [_result(each, has_baseline=summary.has_baseline) for each in summary.findings],
        "properties": {
            "ifcvt-sarif": FORMAT,
            "compared": summary.compared,
            "assumptions": scope.assumptions,
        },
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"
