"""From an instruction's text to its row. The patterns are made from the rows' own `syntax`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from string import Formatter

from backend.binary.instructions.aliases import spellings
from backend.binary.instructions.fields import READERS
from backend.binary.instructions.operations import operation, vector_operation
from backend.binary.instructions.spelling import Mnemonic, plain_operands, readings
from backend.memo import memoised
from backend.mir.instruction import Operation
from isa.conditions import AL
from isa.fields.field import Value
from isa.row import Flow, Guard, Mode, Row
from isa.table import ROWS, neon_rows

# Other names for what a plain row spells, and rows that assume more than their text says.
_PSEUDO = re.compile(
    r"MOVr_TC|.*(v5|_flag|_glue|[LA]S[RL]s1|DUAL|_postidx|Loop.*|QIA)|RRX|LDRcp|t__brkdiv0|t?TRAP"
    r"|VMOV[DQ]0|t2ADDspImm.*|t2SUBspImm.*"
)
_FROM_SP = {"t2ADDri": "t2ADDspImm", "t2SUBri": "t2SUBspImm"}
_FROM_SP |= {"t2ADDri12": "t2ADDspImm12", "t2SUBri12": "t2SUBspImm12"}
_Table = Callable[[], dict[str, Row]]  # which makes its rows only when they are needed
_SHIFT_OF_MVE = re.compile(r"[su]q?r?sh[lr]l?")
_NAMES_A_VECTOR = re.compile(r"\b[dq]\d")
_VECTOR_OPERANDS = re.compile(r"(?:[dqsr]\d+|lr|sp|#[-+\w.]+|[][{}!:, ]|\d+)+")
_NEON = re.compile(
    r"v(q?r?(ab[ads]l?|add[lw]?|addhn|sub[lw]?|subhn|hadd|hsub|shl[lu]?|shru?n?|sra|neg|movu?n)"
    r"|q?r?d?m(ul|la|ls)[lh]?|ac[gl][et]|c(eq|[gl][et]|ls|lz|nt|vt)|p?m(ax|in)|pad[da]l?|movl?|mvn"
    r"|r(ecp|sqrt)[es]|rev(16|32|64)|s[lr]i|swp|tb[lx]|trn|tst|uzp|zip|ext|dup|bi[cft]|bsl|or[rn]"
    r"|fm[as]|(ld|st)[1-4])(\.[a-z]?\d+)*"
)


class _Form:
    """A row, with the means to read its operands."""

    def __init__(self, row: Row, template: str) -> None:
        self.row = row
        words = [each.partition(":")[0].rstrip("=!") for each in row.signature.split()]
        shown = [(word, span) for word, (f, span) in zip(words, row.spans, strict=True) if f.decode]
        self._template = template
        self.is_readable = all(word in READERS for word, _ in shown)
        self._shown = shown
        self._pattern: re.Pattern[str] | None = None
        self._order: list[int] = []

    def _compile(self) -> re.Pattern[str]:
        pattern = ""
        for literal, index, _, _ in Formatter().parse(self._template.lower()):
            pattern += re.escape(literal)
            if index is not None:
                self._order.append(int(index))
                pattern += f"({READERS[self._shown[int(index)][0]].pattern})"
        return re.compile(pattern)

    def values(self, operands: str) -> list[Value] | None:
        """Of all its explicit operands, unconditional and with the flags left alone."""
        self._pattern = self._pattern or self._compile()
        if not (match := self._pattern.fullmatch(operands)):
            return None
        row = self.row
        values: list[Value | None] = [None] * (row.spans[-1][1].start + 1 if row.spans else 0)
        values += [None] * ((row.operand_count or 0) - len(values))
        try:
            for index, text in zip(self._order, match.groups(), strict=True):
                word, span = self._shown[index]
                values[span] = READERS[word].read(text)
        except (KeyError, ValueError):
            return None
        if (at := row.predicate_index) is not None:
            values[at : at + 2] = AL, ""
        if (at := row.set_flags_index) is not None:
            values[at] = ""
        for output, source in row.tied:
            either = values[source] if values[output] is None else values[output]
            values[output] = either
            values[source] = either if values[source] is None else values[source]
        found = [each for each in values if each is not None]
        # An offset that may be a register or a number has a row for each.
        lacks_its_register = row.name.endswith("_POST_REG") and not values[3]
        return found if len(found) == len(values) and not lacks_its_register else None


@cache
def _rows_by_mnemonic(table: _Table) -> dict[str, list[tuple[Row, str]]]:
    found: dict[str, list[tuple[Row, str]]] = {}
    for row in table().values():
        if row.syntax and row.flow in (Flow.NEXT, Flow.TRAP) and not _PSEUDO.fullmatch(row.name):
            head, _, template = row.syntax.partition(" ")
            name, brace, field = head.removesuffix(".w").partition("{")
            name = "mov" if name == "movs" else name
            found.setdefault(name, []).append((row, brace + field + template))
    return found


@cache
def _forms(name: str, is_thumb: bool, table: _Table) -> list[_Form]:
    other = Mode.ARM if is_thumb else Mode.THUMB
    named = _rows_by_mnemonic(table).get(name, ())
    rows = [each for each in named if each[0].mode is not other]
    return [form for form in (_Form(*each) for each in rows) if form.is_readable]


def _candidates(name: str, operands: str, is_thumb: bool) -> Iterator[_Form]:
    yield from _forms(name, is_thumb, ROWS.copy)
    if _NAMES_A_VECTOR.search(operands):
        yield from _forms(name, is_thumb, neon_rows)
    elif _SHIFT_OF_MVE.fullmatch(name):
        from isa.families import mve

        yield from _forms(name, is_thumb, mve.rows)


def _sets_flags_as_asked(row: Row, mnemonic: Mnemonic) -> bool:
    if row.sets_flags_outside_it or row.name == "tMOVSr":
        is_inside = mnemonic.condition != AL
        return mnemonic.sets_flags != is_inside and not (is_inside and row.name == "tMOVSr")
    return not mnemonic.sets_flags or row.set_flags_index is not None


def _matches(
    mnemonic: Mnemonic, operands: str, is_thumb: bool, size: int
) -> Iterator[tuple[Row, list[Value]]]:
    for name, spelled in spellings(mnemonic.name, operands, is_thumb=is_thumb):
        for form in _candidates(name, spelled, is_thumb):
            row = form.row
            if size and row.size != size:
                continue
            if mnemonic.condition != AL and (
                row.predicate_index is None
                or row.guard is Guard.FORBIDDEN
                or (row.guard is Guard.IT_ONLY and not is_thumb)
            ):
                continue
            if _sets_flags_as_asked(row, mnemonic) and (values := form.values(spelled)) is not None:
                yield row, values


def _preferred(mnemonic: Mnemonic, operands: str, is_thumb: bool, size: int) -> Operation | None:
    """An assembler takes 16 bits where it can."""
    for wanted in (size,) if size or not is_thumb else (2, 4):
        spelled = _matches(mnemonic, operands, is_thumb, wanted)
        found = ((row, values) for row, values in spelled if not row.operand_problem(values))
        if not (first := next(found, None)):
            continue
        row, values = first
        if row.name == "tADDrr" and operands.count(",") == 1:
            row, values = next((each for each in found if each[0].name == "tADDhirr"), first)
        elif row.name in ("tADDi3", "tSUBi3") and not size:  # as GNU as chooses
            row, values = next((each for each in found if each[0].name.endswith("i8")), first)
        elif row.name == "tADDrSP":  # which is one encoding under two names
            row, values = ROWS["tADDhirr"], [values[0], values[0], "sp", *values[3:]]
        if row.name == "tADDhirr" and "sp" in values:
            row = ROWS["tADDspr" if values[0] == "sp" else row.name]
        elif row.name in _FROM_SP and values[0] == "sp":
            row = ROWS[_FROM_SP[row.name]]
        return operation(row, values, mnemonic.condition, sets_flags=mnemonic.sets_flags)
    return None


@memoised(1 << 17)
def _match(key: tuple[str, str, bool, int]) -> Operation | None:
    text, operands, is_thumb, size = key
    plain = plain_operands(operands)
    for mnemonic in readings(text):
        wanted = (size or mnemonic.size) if is_thumb else 0
        if mnemonic.name and (op := _preferred(mnemonic, plain, is_thumb, wanted)):
            return op
    return None


def match(mnemonic: str, operands: str, *, is_thumb: bool, size: int = 0) -> Operation | None:
    """For an instruction that names no place and is no direct branch. `size` is 0 if unknown."""
    return _match((mnemonic, operands, is_thumb, size))


def unpredictability(mnemonic: str, operands: str, *, is_thumb: bool) -> str:
    """Of an instruction that does not `match`: the clash of registers, if that alone is why."""
    for each in readings(mnemonic):
        for row, values in (
            _matches(each, plain_operands(operands), is_thumb, 0) if each.name else ()
        ):
            if (clash := row.register_clash(values)) and clash == row.operand_problem(values):
                return clash
    return ""


def match_vector(mnemonic: str, operands: str, condition: int) -> Operation | None:
    """A NEON instruction that no row spells so, as one that may do anything to its own."""
    plain = plain_operands(operands)
    if not _VECTOR_OPERANDS.fullmatch(plain) or not _NAMES_A_VECTOR.search(plain):
        return None
    for each in readings(mnemonic):
        if each.condition == condition and not each.sets_flags and _NEON.fullmatch(each.name):
            return vector_operation(each.name, plain, condition)
    return None
