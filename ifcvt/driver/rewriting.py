"""If-converting a file of assembly. Each result is read back and judged before it counts."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

from backend.binary.formats.pastes import code_lines
from backend.binary.formats.statements import Clause, pieces
from backend.binary.image import GapError
from backend.binary.provenance import Provenance, provenance_of
from backend.binary.writing.excerpt import Excerpt
from backend.binary.writing.reach import overreach
from backend.binary.writing.writer import Writer
from backend.errors import InputError
from backend.ifconvert.plan import Decision, Shape
from backend.mir.model import Function
from backend.pipeline import Conversion, Pipeline
from emulator.judge import judge
from emulator.verdict import Settings
from emulator.zero_branches import comparing, free_to_compare
from ifcvt.inputs.files import UNDECODABLE, decoded
from ifcvt.inputs.machine_code import Lifted, MachineFile

_BY_PROOF = Settings(runs_when_proved=False, proof_only=True)


@dataclass
class Rewritten:
    text: str = ""
    explanations: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # of functions that had to stay as they were
    faults: list[str] = field(default_factory=list)  # of our passes


@dataclass
class _Edit:
    unread: Lifted
    before: Function
    decisions: list[Decision]
    span: slice
    lines: list[str]


def _keeping_numbers(pipeline: Pipeline, function: Function) -> Conversion:
    """Passes number blocks anew, but a block's label goes by its old number."""
    marked = function.copy()
    for block in marked.blocks:
        block.line = block.number + 1
    conversion = pipeline.run(marked)
    if conversion.function is marked:
        return Conversion(function, conversion.decisions)
    after, fresh = conversion.function, count(len(function.blocks))
    owners = {each.line: each for each in reversed(after.blocks) if each.line}
    numbers = {
        e.number: e.line - 1 if owners.get(e.line) is e else next(fresh) for e in after.blocks
    }
    for block in after.blocks:
        block.number = numbers[block.number]
        block.successors = [numbers[each] for each in block.successors]
        block.instructions = [each.retargeted(numbers.__getitem__) for each in block.instructions]
    after.jump_tables = {n: [numbers[e] for e in table] for n, table in after.jump_tables.items()}
    return conversion


def _converted(pipeline: Pipeline, function: Function) -> Conversion:
    """`cbz` tests no flags, so it becomes a comparison wherever that lets it be converted."""
    blocks = free_to_compare(function)
    while blocks:
        conversion = _keeping_numbers(pipeline, comparing(function, blocks))
        gone = {each.block for each in conversion.decisions if isinstance(each.outcome, Shape)}
        if blocks <= gone and judge(function, conversion.function, _BY_PROOF).passed:
            return conversion
        blocks = set() if blocks <= gone else blocks & gone
    return _keeping_numbers(pipeline, function)


def _unwinding(lines: list[str]) -> list[str]:
    return [each.strip() for each in lines if each.strip().startswith(".cfi_")]


class _Rewriter:
    def __init__(self, file: MachineFile, pipeline: Pipeline) -> None:
        self.file, self.pipeline, self.result = file, pipeline, Rewritten()
        self.text = decoded(file.data)
        self.lines = (
            code_lines(self.text)
            if re.search(r"(?m)^\s*(>|```)", self.text)
            else self.text.split("\n")
        )
        self.pieces: dict[int, list[Clause]] = {}
        for piece in pieces(code_lines(self.text), file.name):
            self.pieces.setdefault(piece.line, []).append(piece)
        names = (f".Lifcvt{number}" for number in count())
        self.fresh_labels = (each for each in names if each not in self.text)

    def _place(self, function: Function, line: int = 0) -> str:
        return f"{self.file.name}:{line or function.line}: {function.name}"

    def _leave(self, function: Function, why: object) -> None:
        self.result.warnings.append(f"{self._place(function)}: left as it is: {why}")

    def _explain(self, function: Function, decisions: list[Decision]) -> None:
        provenance = provenance_of(function) or Provenance()
        lines = {each.number: each.lines[-1] for each in function.blocks if each.lines}
        for each in sorted(decisions, key=lambda each: lines.get(each.block, 0)):
            verb = "converted" if isinstance(each.outcome, Shape) else "remains"
            detail = provenance.relabelled(each.detail)
            place = self._place(function, lines.get(each.block, 0))
            self.result.explanations.append(f"{place}: {verb}: {each.outcome.value}: {detail}")

    def edit(self, unread: Lifted) -> _Edit | None:
        before = unread.read()
        provenance = provenance_of(before) or Provenance()
        if objections := provenance.gaps + provenance.doubts:
            self._leave(before, objections[0])
            return None
        conversion = _converted(replace(self.pipeline, explain=True), before)
        decisions = conversion.decisions
        converts = any(isinstance(each.outcome, Shape) for each in decisions)
        if conversion.function is before or (
            not converts and self.pipeline.passes == Pipeline().passes
        ):
            self._explain(before, decisions)
            return None
        try:
            excerpt = Excerpt(before, provenance, self.lines, self.pieces)
            writer = Writer(before, provenance, excerpt, self.fresh_labels.__next__)
            lines, span = writer.lines(conversion.function), slice(excerpt.first, excerpt.last)
            if _unwinding(lines) != _unwinding(self.lines[span]):
                raise GapError("its .cfi directives would change their order")
        except GapError as gap:
            self._leave(before, gap)
            return None
        return _Edit(unread, before, decisions, span, lines)

    def _text_with(self, edits: list[_Edit]) -> str:
        lines = list(self.lines)
        for each in sorted(edits, key=lambda each: -each.span.start):
            lines[each.span] = each.lines
        return "\n".join(lines)

    def _without_unused_labels(self, edits: list[_Edit]) -> None:
        """Those that only the branches which are gone had named."""
        old, new = (Counter(re.findall(r"[\w.$]+", e)) for e in (self.text, self._text_with(edits)))

        def is_unused(line: str) -> bool:
            name = line.strip().removesuffix(":")
            if name.isdigit():
                return not (new[name + "f"] or new[name + "b"])
            return line.rstrip().endswith(":") and new[name] == 1 != old[name]

        for each in edits:
            each.lines = [line for line in each.lines if not is_unused(line)]

    def _objection(self, edit: _Edit, written: Lifted | None) -> str:
        if not written:
            return "we could not write it"
        is_faulty = self.pipeline.parts != Pipeline().parts  # on purpose
        settings = Settings() if is_faulty else _BY_PROOF
        judgement = judge(edit.before, written.read(edit.before), settings)
        if judgement.kind:
            self.result.faults.append(f"{self._place(edit.before)}: {judgement.reason}")
        if not judgement.passed:
            return f"the result is not proved: {judgement.reason}"
        old, new = (overreach(e.lifter.walk(e.routine)[0]) for e in (edit.unread, written))
        far = (text for text, span in new.items() if span > old.get(text, 0))
        return next((f"'{text}' might no longer reach" for text in far), "")

    def run(self, only: str | None) -> Rewritten:
        chosen = (each for name, each in self.file.functions().items() if only in (None, name))
        edits = list(filter(None, map(self.edit, chosen)))
        self._without_unused_labels(edits)
        while edits:
            data = self._text_with(edits).encode("utf-8", UNDECODABLE)
            written = replace(self.file, data=data).functions()
            objections = [self._objection(each, written.get(each.unread.name)) for each in edits]
            if not any(objections):
                break
            for each, objection in zip(edits, objections, strict=True):
                if objection:
                    self._leave(each.before, objection)
            edits = [
                each for each, objection in zip(edits, objections, strict=True) if not objection
            ]
        for each in edits:
            self._explain(each.before, each.decisions)
        text = self._text_with(edits)
        text = text.replace("\n", "\r\n") if b"\r\n" in self.file.data else text
        self.result.text = ("\ufeff" if self.file.data.startswith(codecs.BOM_UTF8) else "") + text
        return self.result


def rewrite(file: MachineFile, pipeline: Pipeline, only: str | None = None) -> Rewritten:
    """All else in the file stays as it is, and so does a function that we cannot vouch for."""
    if any(each.image.hides_data for each in file.lifters.values()):
        raise InputError("objdump's text cannot be assembled: convert the assembly", file.name)
    return _Rewriter(file, pipeline).run(only)
