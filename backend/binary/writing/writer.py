"""The lines of a converted function. All that a pass has left alone stays as it was written.

Nothing here is trusted: whoever uses it reads the result back, and judges it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from backend.binary.image import GapError
from backend.binary.instructions.branches import special
from backend.binary.instructions.spelling import readings
from backend.binary.provenance import Line, Provenance
from backend.binary.writing.excerpt import Excerpt, Written, labels_in
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from isa import it_blocks
from isa.conditions import AL, NAMES, opposite, suffix
from isa.registers import CPSR
from isa.row import BRANCH, NEXT, Flow

_PADDING = re.compile(r"\s*(\.(p2|b)?align|nop)")
_STATEMENT = re.compile(r"(\s*)([\w.]+)(\s*)(.*)")


@dataclass
class _Output:
    written: Written
    condition: int = AL  # that an IT instruction must give it
    ends_it_block: bool = False
    is_barrier: bool = False  # so that data may follow it


def _respelled(text: str, line: Line, old: Operation, new: Operation) -> str:
    """Under its new condition. 16-bit arithmetic sets no flags in an IT block."""
    parts = _STATEMENT.fullmatch(text)
    assert parts
    has_s = old.row.set_flags_index is not None and bool(old.defs & CPSR)
    mnemonic = line.text.split()[0]
    reading = special(mnemonic) or next(
        (e for e in readings(mnemonic) if (e.condition, e.sets_flags) == (old.condition, has_s)),
        None,
    )
    if not reading:
        raise GapError(f"we cannot spell '{line.text}' with a condition")
    stem, dot, data_type = reading.name.partition(".")
    s = "s" if new.row.set_flags_index is not None and bool(new.defs & CPSR) else ""
    word = f"{stem}{s}{suffix(new.condition)}{'.w' if reading.size == 4 else ''}{dot}{data_type}"
    gap = parts[3] if "\t" in parts[3] else " " * max(1, len(parts[2] + parts[3]) - len(word))
    return f"{parts[1]}{word.upper() if parts[2].isupper() else word}{gap}{parts[4]}".rstrip()


def _identity(op: Operation) -> tuple[object, ...]:
    """What stays when an instruction is predicated."""
    at = op.predicate_index
    left_out = (op.row.set_flags_index, at, None if at is None else at + 1)
    values = (each for index, each in enumerate(op.values) if index not in left_out)
    return op.opcode.removesuffix("_pred"), op.row.size != 2 and bool(op.defs & CPSR), *values


class Writer:
    def __init__(
        self,
        before: Function,
        provenance: Provenance,
        excerpt: Excerpt,
        new_label: Callable[[], str],
    ) -> None:
        self.before, self.provenance, self.excerpt = before, provenance, excerpt
        self.new_label = new_label
        self.originals = {each.trailer: each for each in before.instructions() if each.trailer}
        # An instruction that two arms shared has lost its line, and takes that of either.
        self.alike = {_identity(each.op): each for each in self.originals.values()}
        model = _STATEMENT.fullmatch(next(iter(excerpt.instructions.values())).text)
        assert model
        self.indent, self.column = (
            model[1] or "\t",
            0 if "\t" in model[3] else len(model[2] + model[3]),
        )
        self.heads = {number: list(lines) for number, lines in excerpt.heads.items()}
        self.unwritten = dict(excerpt.instructions)
        self.tables: dict[int, list[str]] = {}  # by the line of a conditional jump
        self.end_label = ""

    def _line(self, mnemonic: str, operands: str) -> str:
        return (
            self.indent
            + (f"{mnemonic} ".ljust(self.column) if self.column else mnemonic + "\t")
            + operands
        )

    def _label(self, block: int) -> str:
        head = self.heads.setdefault(block, [])
        names = [each for each in labels_in(head) if not each.isdigit()]
        if not names or not block:
            names = [each for each in names if each.startswith(".L")] or [self.new_label()]
            if names[0] not in labels_in(head):
                head.append(names[0] + ":")
        return names[-1]

    def _written(self, instruction: Instruction) -> Written:
        """With the lines that stay with it, the first time."""
        op = instruction.op
        original = self.originals.get(instruction.trailer) or self.alike.get(_identity(op))
        line = original and self.provenance.line_of(original)
        if op.blocks:
            own = self.provenance.line_of(instruction)
            written = self.unwritten.pop(own.number, None) if own else None
            mnemonic = "b" + suffix(op.condition) if op.flow is BRANCH else op.opcode[1:].lower()
            operands = [*map(str, op.values[: op.flow is not BRANCH]), self._label(op.blocks[0])]
            text = self._line(mnemonic, ", ".join(operands))
            is_same = own and written and own.text.split() == text.split()
        elif original and line and line.number:
            written = self.unwritten.pop(line.number, None) if instruction.trailer else None
            text = self.excerpt.instructions[line.number].text
            if op.flow is not Flow.TABLE and (
                op.condition != original.op.condition or special(line.text.split()[0])
            ):
                text = _respelled(text, line, original.op, op)
            is_same = False
        elif line and op.flow is Flow.RETURN:  # where its lines ran out
            self.end_label = self.end_label or self.new_label()
            return Written(self._line("b" + suffix(op.condition), self.end_label))
        elif op.flow is NEXT and not op.refers:
            return Written(self._line(*op.row.text(op.values, op.condition).split(" ", 1)))
        else:
            raise GapError("it runs on into the next function")
        written = written or Written(text)
        return written if is_same else replace(written, text=text)

    def _rehome_labels(self, after: Function) -> list[str]:
        """Those of blocks that are gone: a table may name them, and so may debug information."""
        left = {
            number: self.heads.pop(number)
            for number in list(self.heads)
            if number not in {e.number for e in after.blocks}
        }
        for table, entries in after.jump_tables.items():
            for old, new in zip(self.before.jump_tables[table], entries, strict=False):
                self.heads.setdefault(new, []).extend(left.pop(old, ()))
        stray = []
        for block in (each for each in self.before.blocks if each.number in left):
            lines = [each for each in left[block.number] if not _PADDING.match(each)]
            if first := self.unwritten.get(block.lines[0]):
                leading = [*lines, *first.leading]
                self.unwritten[block.lines[0]] = replace(first, leading=leading)
            else:
                stray += lines
        return stray

    def _skips_one(self, after: Function, position: int) -> Instruction | None:
        """What this block's last branch goes around, if that was written with the condition."""
        block = after.blocks[position]
        if after.is_thumb or not block.instructions or block is after.blocks[-1]:
            return None
        branch, following = block.instructions[-1].op, after.blocks[position + 1]
        if branch.flow is not BRANCH or branch.condition == AL or len(following.instructions) != 1:
            return None
        (skipped,) = following.instructions
        line = self.provenance.line_of(skipped)
        if not line or line.condition != AL or not skipped.op.is_barrier:
            return None
        has_suffix = line.text.split()[0].endswith(NAMES[opposite(branch.condition)])
        has_label = labels_in(self.heads.get(following.number, []))
        return skipped if has_suffix and not has_label else None

    def _outputs(self, after: Function) -> Iterator[tuple[int, list[_Output]]]:
        is_thumb, merged = after.is_thumb, None
        for position, block in enumerate(after.blocks):
            outputs = []
            skipped = self._skips_one(after, position)
            for each in block.instructions:
                if each is merged:
                    continue
                if skipped and each is block.instructions[-1]:
                    outputs += self._conditional_exit(skipped, each, after, position)
                    continue
                op, line = each.op, self.provenance.line_of(each)
                if line and line.number in self.tables:
                    outputs += self._unconditional_jump(line)
                    continue
                condition = op.condition if is_thumb and op.flow is not BRANCH else AL
                is_last = op.flow is not NEXT or bool(op.defs & CPSR)
                outputs.append(_Output(self._written(each), condition, is_last))
                outputs[-1].is_barrier = op.is_barrier or (
                    each is block.instructions[-1] and not block.successors
                )
            merged = skipped
            yield block.number, outputs

    def _conditional_exit(
        self, exit_: Instruction, branch: Instruction, after: Function, position: int
    ) -> list[_Output]:
        """In ARM mode a tail call or a table's jump may have a condition, unlike its row."""
        line = self.provenance.line_of(exit_)
        assert line
        outputs = [_Output(self.unwritten.pop(line.number))]
        target, is_table = branch.op.blocks[0], exit_.op.flow is Flow.TABLE
        if is_table or [e.number for e in after.blocks[position + 2 : position + 3]] != [target]:
            outputs.append(_Output(Written(self._line("b", self._label(target))), is_barrier=True))
        outputs[-1].written.data += self.tables.pop(line.number, [])
        return outputs

    def _unconditional_jump(self, line: Line) -> list[_Output]:
        """Its table must stand where `pc` points, which is one instruction further on."""
        jump = self.unwritten.pop(line.number)
        text = re.sub(r"(?i)(ldr|add)\w*", r"\1", jump.text, count=1)
        filler = Written(self._line("nop", "").rstrip(), data=self.tables.pop(line.number))
        return [_Output(replace(jump, text=text)), _Output(filler, is_barrier=True)]

    def _set_tables_aside(self) -> None:
        """Such a table stands behind the branch to the default, but belongs to the jump."""
        for jump, default in pairwise(self.originals.values()):
            lines = [self.provenance.line_of(each) for each in (jump, default)]
            if jump.op.flow is Flow.TABLE and lines[0] and lines[1]:
                own, next_one = (self.unwritten.get(e.number) for e in (lines[0], lines[1]))
                if own and next_one and not own.data and default.op.flow is BRANCH:
                    self.tables[lines[0].number] = next_one.data
                    self.unwritten[lines[1].number] = replace(next_one, data=[])

    def lines(self, after: Function) -> list[str]:
        self._set_tables_aside()
        stray = self._rehome_labels(after)
        blocks = list(self._outputs(after))
        # What stood with an instruction that is gone follows the one that stood before it.
        lines: list[str] = []
        data: list[str] = []
        gone = {each.after: each for each in self.unwritten.values()}
        for number, outputs in blocks:
            lines += self.heads.get(number, [])
            for group in _it_blocks(outputs):
                if group[0].condition != AL:
                    first = group[0].written
                    if first.pads:
                        lines += first.leading
                    code = group[0].condition
                    letters = "".join("t" if e.condition == code else "e" for e in group[1:])
                    lines.append(self._line("it" + letters, NAMES[code]))
                for each in group:
                    written = each.written
                    if each.condition == AL or not written.pads:
                        lines += written.leading
                    lines += [written.text, *written.trailing]
                    data = written.data + data
                    while written.number in gone:
                        written = gone.pop(written.number)
                        lines += _notes_of(written)
                        data += written.data
                    if each.is_barrier:
                        lines += data
                        data = []
        for written in gone.values():
            lines, data = lines + _notes_of(written), data + written.data
        if self.end_label and lines[-1].split() == ["b", self.end_label]:
            lines.pop()
        return lines + data + stray + ([self.end_label + ":"] if self.end_label else [])


def _notes_of(gone: Written) -> list[str]:
    lines = gone.leading + gone.trailing
    return [each for each in lines if not _PADDING.match(each)]


def _it_blocks(outputs: list[_Output]) -> Iterator[list[_Output]]:
    group: list[_Output] = []
    for each in outputs:
        goes_on = group and each.condition != AL and each.condition | 1 == group[0].condition | 1
        if group and not (
            goes_on
            and len(group) < it_blocks.LONGEST
            and not (group[-1].ends_it_block or each.written.pads)
        ):
            yield group
            group = []
        group.append(each)
    if group:
        yield group
