"""The account of an image, in the words that all reports share."""

from collections import Counter
from typing import Any, NamedTuple

from emulator.link.ledger import Account, ByteClass, Fate, ForeignPiece
from ifcvt.inputs.names import counted, some_of
from ifcvt.inputs.outputs import short_path

MEANINGS = {
    ByteClass.PROVED: "code of proved functions",
    ByteClass.MATCHED: "data or assembly, equal to a fresh build of its source",
    ByteClass.LINKERS: "veneers, the unwind index, headers and padding",
    ByteClass.UNPROVED: "the build's own code, not proved",
    ByteClass.FOREIGN: "no entry accounts for it, so it is not judged",
    ByteClass.STAMPED: "written after the link, and not judged",
    ByteClass.DIFFERS: "not what its object and its relocations give",
}
FATES = {
    Fate.HELD: "in the image",
    Fate.DROPPED: "not in the image",
    Fate.REPLACED: "replaced by another definition",
    Fate.UNFOLLOWED: "not followed into the image",
    Fate.DIFFERS: "the image differs",
}


class ForeignFile(NamedTuple):
    """The foreign pieces that came from one file."""

    file: str
    size: int
    pieces: list[ForeignPiece]


def sizes_text(account: Account) -> str:
    sizes = account.sizes
    classes = ", ".join(f"{size:,} {kind}" for kind, size in sizes.items() if size)
    total = counted(sum(sizes.values()), "byte")
    return f"{total}: {classes}" if classes else total


def remarks(account: Account) -> list[str]:
    """What is no finding, but must not go unsaid."""
    lines = []
    if account.is_partial:
        lines.append("only a part of the build was checked, so the rest of the image is not judged")
    elif not account.is_relinked:
        lines.append(
            "the image was not linked again, so it may be stale in its addresses, sections "
            "and ELF headers: give the command with --link"
        )
    if account.stamped:
        lines.append(f"stamped, and so not judged: {', '.join(account.stamped)}")
    if account.unlinked:
        objects = counted(len(account.unlinked), "object")
        lines.append(f"not in the image: {objects}: {some_of(map(short_path, account.unlinked))}")
    if dropped := Counter(name for names in account.dropped.values() for name in names):
        lines.append(f"sections that the linker dropped: {some_of(dropped)}")
    return lines


def origins(account: Account) -> list[ForeignFile]:
    """The largest first."""
    by_file: dict[str, list[ForeignPiece]] = {}
    for each in account.foreign:
        by_file.setdefault(each.origin, []).append(each)
    found = [
        ForeignFile(file, sum(each.size for each in pieces), sorted(pieces, key=lambda e: -e.size))
        for file, pieces in by_file.items()
    ]
    return sorted(found, key=lambda each: (-each.size, each.file))


def names_in(origin: ForeignFile) -> list[str]:
    """Strings are many, and say little."""
    strings = sum(each.is_string for each in origin.pieces)
    names = [
        f"{each.name}, where {each.reason}" if each.reason else each.name
        for each in origin.pieces
        if not each.is_string
    ]
    return [*names, counted(strings, "string")] if strings else names


def account_as_json(account: Account) -> dict[str, Any]:
    return {
        "partial": account.is_partial,
        "linked_again": account.is_relinked,
        "stamped": account.stamped,
        "sections": [
            {"name": name, "address": address, "load_address": load_address, "bytes": sizes}
            for name, address, load_address, sizes in account.sections
        ],
        "objects_not_in_image": account.unlinked,
        "sections_dropped": account.dropped,
        "foreign": [
            {
                "name": each.name,
                "address": each.address,
                "size": each.size,
                "origin": each.origin or None,
                "reason": each.reason or None,
            }
            for each in account.foreign
        ],
    }
