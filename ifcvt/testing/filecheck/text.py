"""Text as FileCheck sees it: bytes, here one character each."""

import re

from ifcvt.inputs.files import UNDECODABLE


def as_bytes(text: str) -> str:
    return text.encode("utf-8", UNDECODABLE).decode("latin-1")


def readable(text: str) -> str:
    return text.encode("latin-1").decode("utf-8", "replace")


def canonical(text: str, *, strict_whitespace: bool) -> str:
    text = as_bytes(text).replace("\r\n", "\n")
    return text if strict_whitespace else re.sub(r"[ \t]+", " ", text)


def escaped(text: str) -> str:
    """A pattern that matches this text, whatever pattern stands before or after it."""
    return re.sub(r"\{\{+|\[\[+|[{\[]$", lambda at: "{{" + re.escape(at[0]) + "}}", text)
