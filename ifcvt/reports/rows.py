"""What `check --json` prints: one object for each function, and for each input that is left out."""

from dataclasses import asdict
from typing import Any

from emulator.verdict import Coverage
from ifcvt.driver.results import Result
from ifcvt.inputs.manifests import Manifest
from ifcvt.inputs.model import LeftOut
from ifcvt.reports.scope import assumptions

FORMAT = 1


def _witness(result: Result) -> dict[str, Any] | None:
    witness = result.judgement.witness
    if not witness:
        return None
    return {
        "set": witness.settings,
        "seed": witness.seed,
        "start": witness.start or "entry",
        "differences": [
            {"what": what, "before": before, "after": after}
            for what, before, after in witness.differences
        ],
        "before": witness.before.ending,
        "after": witness.after.ending,
        "command": result.replay,
    }


def manifest_as_json(manifest: Manifest) -> dict[str, Any]:
    return {
        "files": [each._asdict() for each in manifest.files],
        "compilers": [each._asdict() for each in manifest.compilers],
        "arguments": manifest.arguments,
        "directory": manifest.folder or None,
    }


def outcome_as_json(part: Result | LeftOut) -> dict[str, Any]:
    common = {"file": part.file, "function": part.function}
    last = {
        "location": part.location and part.location._asdict(),
        "accepted": {"note": part.acceptance_note} if part.is_accepted else None,
    }
    if isinstance(part, LeftOut):
        reason = f"line {part.line}: {part.reason}" if part.line else part.reason
        nothing = dict.fromkeys(
            ("kind", "witness", "pass", "proved_from", "compared", "assumption", "in_image")
        )
        rest = {"coverage": asdict(Coverage()), "steps": [], "notes": []}
        return common | {"verdict": part.why, "reason": reason} | nothing | rest | last
    judgement, origin = part.judgement, part.origin
    return common | {
        "verdict": judgement.verdict,
        "kind": judgement.kind,
        "reason": judgement.reason,
        "assumption": judgement.assumption or None,
        "witness": _witness(part),
        "coverage": vars(judgement.coverage),
        "pass": next(iter(part.passes_at_fault), None),
        "proved_from": part.proved_from,
        "in_image": part.in_image,
        "compared": origin and {"by": origin.maker, "description": origin.description},
        "steps": [
            {
                "passes": each.passes,
                "verdict": each.judgement.verdict,
                "reason": each.judgement.reason,
            }
            for each in part.steps
        ],
        "notes": part.notes,
        **last,
    }


def as_json(part: Result | LeftOut) -> dict[str, Any]:
    """Every object has the same keys, and stands alone."""
    origin = part.origin if isinstance(part, Result) else None
    start = origin.start if origin and origin.is_whole_pipeline else None
    return outcome_as_json(part) | {
        "manifest": part.manifest and manifest_as_json(part.manifest),
        "assumptions": assumptions(start) if origin else [],
        "format": FORMAT,
    }
