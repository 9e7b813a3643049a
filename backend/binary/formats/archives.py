"""Archives, as GNU and BSD `ar` write them."""

from collections.abc import Iterator

from backend.errors import InputError

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_SIZE = 60
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED")


def members(data: bytes, file: str) -> Iterator[tuple[str, bytes]]:
    if data.startswith(THIN_MAGIC):
        raise InputError("it is a thin archive, which holds no code: give its objects", file)
    at, long_names = len(MAGIC), b""
    while at < len(data):
        header = data[at : at + _HEADER_SIZE]
        name, size = header[:16].rstrip(), header[48:58].strip()
        at += _HEADER_SIZE
        if not header.endswith(b"`\n") or not size.isdigit() or at + int(size) > len(data):
            raise InputError("the archive is cut off or damaged", file)
        body = data[at : at + int(size)]
        at += len(body) + len(body) % 2
        if name.startswith(b"#1/") and name[3:].isdigit():
            name, body = body[: int(name[3:])].rstrip(b"\0"), body[int(name[3:]) :]
        elif name.startswith(b"/") and name[1:].isdigit():
            name = long_names[int(name[1:]) :].partition(b"\n")[0]
        if name == b"//":
            long_names = body
        elif name not in _INDEXES:
            yield name.removesuffix(b"/").decode("utf-8", "surrogateescape"), body
