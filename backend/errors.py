"""The errors that users' input can cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Input that cannot be used, and where it is."""

    def __init__(self, cause: str, file: str = "", line: int = 0) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.cause}" if place else self.cause


class StructureError(InputError):
    """A function is cut off, or its blocks do not make a graph."""


@contextmanager
def errors_at(file: str, line: int) -> Iterator[None]:
    """Gives this place to an error that does not know its own."""
    try:
        yield
    except InputError as error:
        raise type(error)(error.cause, error.file or file, error.line or line) from None
