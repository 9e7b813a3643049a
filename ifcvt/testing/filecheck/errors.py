"""Why check lines give no answer, or the answer no."""

from backend.errors import InputError


class UnsupportedCheckError(InputError):
    """FileCheck may take this, but we cannot. Any other `InputError` is one for FileCheck too."""


class NoValueError(Exception):
    """A pattern needs a variable that has no value yet. The check line fails."""
