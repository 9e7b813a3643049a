"""JUnit's XML: a suite for each file, and a case for each function.

It agrees with the exit status. A miscompile is a failure, whatever else keeps the status from 0
is an error, and what a baseline accepts is skipped.
"""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ifcvt.driver.results import Result, Summary
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.outputs import short_path
from ifcvt.reports import text
from ifcvt.reports.scope import conclusion
from ifcvt.reports.version import version_of

FORMAT = 1
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _case(part: Result | LeftOut, summary: Summary) -> Element:
    case = Element("testcase", classname=short_path(part.file), name=part.function or "(the file)")
    if part.location:
        case.set("file", short_path(part.location.file))
        if part.location.line:
            case.set("line", str(part.location.line))
    if isinstance(part, LeftOut) and part.why is Omission.MATCHED:
        return case
    if isinstance(part, LeftOut):
        tag = "skipped" if part.why is Omission.EMPTY else "error"
        kind, details = str(part.why), text.left_out_text(part)
    elif summary.passes(part):
        return case
    else:
        tag = "failure" if part.judgement.kind else "error"
        kind = part.judgement.kind or part.judgement.verdict
        details = text.plain(text.result_lines(part))
    outcome = SubElement(case, "skipped" if part.is_accepted else tag)
    outcome.set("message", text.one_line(part))
    if outcome.tag != "skipped":
        outcome.set("type", kind)
    outcome.text = details
    return case


def _with_counts(element: Element) -> Element:
    tags = Counter(each.tag for each in element.iter())
    element.set("tests", str(tags["testcase"]))
    element.attrib |= {name: str(tags[tag]) for name, tag in _COUNTED.items()}
    return element


def _suite(file: str, parts: list[Result | LeftOut], summary: Summary, version: str) -> Element:
    suite = Element("testsuite", name=short_path(file))
    stated = [("ifcvt", version), ("ifcvt-junit", str(FORMAT))]
    for manifest in dict.fromkeys(each.manifest for each in parts if each.manifest):
        stated += [("compiler", each.version) for each in manifest.compilers]
        stated += [(f"{each.role}-sha256", each.sha256 or "") for each in manifest.files]
    properties = SubElement(suite, "properties")
    properties.extend([Element("property", name=name, value=value) for name, value in stated])
    suite.extend([_case(each, summary) for each in parts])
    return _with_counts(suite)


def junit_report(summary: Summary) -> str:
    parts = summary.parts
    if not summary.results:
        parts.append(LeftOut(Omission.ERROR, "ifcvt", conclusion(summary)))
    by_file: dict[str, list[Result | LeftOut]] = {}
    for part in parts:
        by_file.setdefault(part.file, []).append(part)
    root, version = Element("testsuites", name="ifcvt"), version_of("ifcvt")
    root.extend([_suite(file, each, summary, version) for file, each in by_file.items()])
    if summary.stale:
        suite = SubElement(root, "testsuite", name="baseline")
        for entry in summary.stale:
            case = SubElement(
                suite, "testcase", classname="baseline", name=entry.function or entry.file
            )
            SubElement(case, "skipped", message=text.stale_text(entry))
        _with_counts(suite)
    indent(_with_counts(root))
    document = text.printable(tostring(root, "unicode"))
    document = re.sub("[\ufffe\uffff]", "\ufffd", document)  # which XML has no way to write
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{document}\n'
