"""Telling the user of an error."""

import sys
from contextlib import suppress


def complain(problem: object, level: str = "error") -> None:
    from ifcvt.reports.text import printable

    with suppress(OSError):
        print(printable(f"ifcvt: {level}: {problem}"), file=sys.stderr)
