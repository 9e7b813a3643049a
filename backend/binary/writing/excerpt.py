"""The lines of one function in a listing, sorted by what each must move with."""

import re
from dataclasses import dataclass, field

from backend.binary.formats.statements import LABEL, Clause
from backend.binary.image import GapError
from backend.binary.provenance import Provenance
from backend.mir.model import Function

_LABELS = re.compile(r'(?:\s*(?:[\w.$]+|"[^"]*")\s*:(?!lower|upper))+')
_NOTES = re.compile(r":|\.(cfi_\w+|loc|file|syntax|thumb|arm|code|save|vsave|pad|setfp)")
_MAY_BE_RUN_THROUGH = re.compile(r"nop.*|\.(p2align|b?align)")
_FOR_ONE_INSTRUCTION = re.compile(r"\.L(PIC|PC|CPI|VL|tmp|BB\d+$|BE|BI|CFI|FB|FE)")


@dataclass
class Written:
    """An instruction, with the lines that stay with it."""

    text: str
    number: int = -1  # of its line
    after: int = -1  # the line of the instruction before it
    leading: list[str] = field(default_factory=list)
    trailing: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)  # which control must not run into
    pads: bool = False  # so that no IT block may span its leading lines


class Excerpt:
    """`lines[first:last]` are the function's, from its first instruction to its last."""

    def __init__(
        self,
        function: Function,
        provenance: Provenance,
        lines: list[str],
        pieces: dict[int, list[Clause]],
    ) -> None:
        self._pieces = pieces
        numbers = [each.number for each in provenance.lines if each.number]
        if not numbers or numbers != sorted(set(numbers)):
            raise GapError("its instructions do not stand in order, each on a line of its own")
        self.first, self.last = numbers[0] - 1, numbers[-1]
        if any(each.count("/*") != each.count("*/") for each in lines[self.first : self.last]):
            raise GapError("a comment in it spans several lines")
        self.heads: dict[int, list[str]] = {}  # by block: its labels, and what stands before them
        self.instructions: dict[int, Written] = {}  # by line
        blocks = {
            block.lines[0]: block.number for block in reversed(function.blocks) if block.lines
        }
        previous = self.first
        for number in numbers:
            line = lines[number - 1]
            labels = _LABELS.match(line)
            gap = [(lines[at], self._heads_at(at + 1)) for at in range(previous, number - 1)]
            gap = self._without_it(gap)
            if labels:
                gap.append((labels[0], [LABEL]))
                rest = line[labels.end() :]
                line = (" " * labels.end() if rest[:1] != "\t" else "") + rest
            self.instructions[number] = Written(line, number, previous)
            self._share_out(gap, self.instructions.get(previous), number, blocks.get(number))
            previous = number

    def _heads_at(self, number: int) -> list[str]:
        return [each.head for each in self._pieces.get(number, ())]

    @staticmethod
    def _without_it(gap: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
        """IT instructions are formed anew."""
        kept = []
        for line, heads in gap:
            if not (heads and re.fullmatch("it[te]*", heads[-1])):
                kept.append((line, heads))
            elif labels := _LABELS.match(line):
                kept.append((labels[0], [LABEL]))
        return kept

    def _share_out(
        self,
        gap: list[tuple[str, list[str]]],
        earlier: Written | None,
        number: int,
        block: int | None,
    ) -> None:
        def end_of_last(*tests: bool, start: int = 0) -> int:
            return max(
                (at + 1 for at, holds in enumerate(tests) if holds and at >= start), default=start
            )

        lines, written = [line for line, _ in gap], self.instructions[number]
        is_data = [
            any(not _NOTES.fullmatch(e) and not _MAY_BE_RUN_THROUGH.fullmatch(e) for e in heads)
            for _, heads in gap
        ]
        is_target = [
            LABEL in heads and not _FOR_ONE_INSTRUCTION.match(line.strip().rstrip(":"))
            for line, heads in gap
        ]
        first_other = next((at for at in range(len(gap)) if is_data[at] or is_target[at]), len(gap))
        notes = end_of_last(*(line.strip().startswith(".cfi_") for line in lines[:first_other]))
        data = end_of_last(*is_data, start=notes)
        head = end_of_last(*is_target, start=data) if block is not None else data
        if earlier:
            earlier.trailing, earlier.data = lines[:notes], lines[notes:data]
        if block is not None:
            self.heads[block] = lines[data:head] if earlier else lines
        written.leading = lines[head:] if earlier else []
        written.pads = any(
            _MAY_BE_RUN_THROUGH.fullmatch(e) for _, heads in gap[head:] for e in heads
        )


def labels_in(lines: list[str]) -> list[str]:
    found = filter(None, map(_LABELS.match, lines))
    return [name.strip() for each in found for name in each[0].split(":")[:-1]]
