"""A whole check as one JSON document."""

import json
from typing import Any

from ifcvt.driver.results import Summary
from ifcvt.reports.image import account_as_json
from ifcvt.reports.rows import manifest_as_json, outcome_as_json
from ifcvt.reports.scope import Input, Scope, passes_of, what_failed
from ifcvt.reports.version import versions

FORMAT = 1


def _input(each: Input) -> dict[str, Any]:
    return manifest_as_json(each.manifest) | {
        "passes": passes_of(each.results),
        "functions": {result.function: result.judgement.verdict for result in each.results},
        "in_image": {e.function: e.in_image for e in each.results if e.in_image} or None,
    }


def record_report(summary: Summary) -> str:
    scope = Scope(summary)
    results = summary.results
    counts: list[tuple[str, int]] = [*summary.verdicts.items(), *summary.omissions.items()]
    record = {
        "ifcvt-record": FORMAT,
        "conclusion": scope.conclusion,
        "status": summary.status,
        "failed": what_failed(summary),
        "bytes": summary.account and summary.account.sizes,
        "totals": dict(counts, accepted=len(summary.accepted)),
        "compared": summary.compared,
        "options": summary.options,
        "assumptions": scope.assumptions,
        "not_proved": [outcome_as_json(each) for each in results if not each.judgement.passed],
        "with_remarks": [
            outcome_as_json(each)
            for each in results
            if each.judgement.passed and (each.notes or each.judgement.assumption)
        ],
        "left_out": list(map(outcome_as_json, summary.left_out)),
        "stale": [each.as_json() for each in summary.stale],
        "image": summary.account and account_as_json(summary.account),
        "files": [each._asdict() for each in summary.files],
        "inputs": list(map(_input, scope.inputs)),
        "versions": versions(),
    }
    return json.dumps(record, indent=1) + "\n"
