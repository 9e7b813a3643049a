"""`[[#%x,NAME:OTHER+1]]`: sums and differences, in the four plain formats."""

import re
from dataclasses import dataclass

from backend.errors import InputError
from ifcvt.testing.filecheck.errors import NoValueError, UnsupportedCheckError
from ifcvt.testing.filecheck.text import readable

NAME = r"\$?[A-Za-z_][A-Za-z0-9_]*"
DIGITS = {"u": "[0-9]+", "d": "-?[0-9]+", "x": "[0-9a-f]+", "X": "[0-9A-F]+"}
_TERM = rf"{NAME}|@LINE|0x[0-9a-fA-F]{{1,16}}|[1-9][0-9]{{0,17}}|0"
_BLOCK = re.compile(
    rf" *(?:%(?P<format>[udxX]) *, *)?(?:(?P<defines>{NAME}) *: *)?"
    rf"(?P<sum>(?:{_TERM})(?: *[-+] *(?:{_TERM}))*)? *"
)


@dataclass(frozen=True)
class Number:
    format: str
    defines: str
    terms: tuple[tuple[int, str | int], ...]  # each with its sign; with none, any number matches

    def text(self, values: dict[str, str | int]) -> str:
        total = 0
        for sign, term in self.terms:
            if isinstance(term, str) and term not in values:
                raise NoValueError(f"the variable {term} has no value here")
            total += sign * int(values[term] if isinstance(term, str) else term)
        if total < 0 and self.format != "d":
            raise NoValueError(f"the value {total} needs the format %d")
        return format(total, self.format.replace("u", "d"))

    def value_of(self, text: str) -> int:
        return int(text, 16 if self.format in "xX" else 10)


def parse_number(text: str, line: int, formats: dict[str, str]) -> Number:
    """`formats` has each numeric variable that was named so far, and gains those named here."""
    block = _BLOCK.fullmatch(text)
    if not block or ("@LINE" in text and not line):
        raise UnsupportedCheckError(
            f"cannot honour [[#{readable(text)}]]: we have only + and -, and %u, %d, %x and %X"
        )
    terms: list[tuple[int, str | int]] = []
    implied = set()
    for sign, term in re.findall(r"([-+]?) *([^-+ ]+)", block["sum"] or ""):
        if not term[0].isdigit():
            implied.add("u" if term == "@LINE" else formats.setdefault(term, "u"))
        value = line if term == "@LINE" else int(term, 0) if term[0].isdigit() else term
        terms.append((-1 if sign == "-" else 1, value))
    if len(implied) > 1 and not block["format"]:
        raise InputError(f"[[#{text}]] mixes formats, so it must name one")
    chosen, defines = block["format"] or next(iter(implied), "u"), block["defines"] or ""
    if defines and formats.setdefault(defines, chosen) != chosen:
        raise InputError(f"{defines} had the format %{formats[defines]} before")
    return Number(chosen, defines, tuple(terms))
