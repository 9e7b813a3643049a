"""The image against a fresh link of the same objects.

The objects do not say what a linker script or an option of the linker chooses: addresses, the order
of sections, and the values of symbols. An image may be stale in those alone.
"""

from collections.abc import Iterator, Mapping

from emulator.link.digests import raw_digest
from emulator.link.headers import chosen_by_the_linker, entry_point
from emulator.link.image import LinkedImage, OutputSection
from emulator.link.ledger import ForeignPiece, Problem
from emulator.link.loading import Loading
from emulator.link.objects import first_difference

_Places = dict[str, tuple[OutputSection, int | None]]  # by name, with the load address


def _places(image: LinkedImage, loading: Loading) -> _Places:
    return {e.name: (e, loading.addresses.get(e)) for e in image.outputs if e.size}


def _difference(
    own: OutputSection, fresh: OutputSection, stamped: Mapping[OutputSection, list[range]]
) -> str:
    if (own.address, own.size) != (fresh.address, fresh.size):
        return (
            f"has {fresh.size:,} bytes at {fresh.address:#x}, not {own.size:,} at {own.address:#x}"
        )
    data = bytearray(fresh.data)
    for each in stamped.get(own, ()):
        data[each.start : each.stop] = own.data[each.start : each.stop]
    if data != own.data:
        return f"has other bytes at {own.address + first_difference(data, own.data):#x}"
    return ""


def differences_from(
    fresh: LinkedImage,
    image: LinkedImage,
    loading: Loading,
    stamped: Mapping[OutputSection, list[range]],
) -> Iterator[Problem]:
    own, others = _places(image, loading), _places(fresh, Loading(fresh, ()))
    # Such a section may be added after the link, or given another size.
    rewritten = {e.name for e, parts in stamped.items() if range(e.size) in parts}
    for name in (each for each in own | others if each not in rewritten):
        if name not in own or name not in others:
            flaw = "lacks this section" if name in own else "has this section too"
        elif not (flaw := _difference(own[name][0], others[name][0], stamped)):
            flaw = "" if own[name][1] == others[name][1] else "loads it at another address"
        if flaw:
            yield Problem("", name, f"the image is stale: a fresh link {flaw}")
    if entry_point(image) != entry_point(fresh):
        reason = f"the image is stale: a fresh link starts at {entry_point(fresh):#x}"
        yield Problem("", "the entry point", reason)


def other_headers(fresh: LinkedImage, image: LinkedImage) -> list[ForeignPiece]:
    """A tool such as objcopy may have written them anew, which a baseline can accept."""
    if (own := chosen_by_the_linker(image)) == chosen_by_the_linker(fresh):
        return []
    reason = "a fresh link has others"
    return [ForeignPiece("the ELF headers", 0, 0, raw_digest(own), reason=reason)]
