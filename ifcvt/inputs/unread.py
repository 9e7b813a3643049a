"""A function that is read only when and where it is needed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Union

from backend.mir import reader
from backend.mir.model import Function
from backend.mir.parse_body import require_complete
from backend.mir.reader import Document
from backend.mir.target import Target
from backend.mir.writer import body_text

if TYPE_CHECKING:
    from backend.mir.dump_frames import FrameFacts
    from backend.mir.dumps import Listing
    from ifcvt.inputs.ir import Ir
    from ifcvt.inputs.machine_code import Lifted
    from ifcvt.inputs.rtl import Rtl, ShippedForm


@dataclass(frozen=True)
class Pasted:
    """The unread listing of one function in a dump."""

    name: str
    listing: "Listing"
    file: str
    target: Target
    frame: "FrameFacts | None" = None


# Those in quotes are imported only when they are needed.
Unread = Union[Document, Pasted, "Ir", "Lifted", "Rtl", "ShippedForm"]


def read(unread: Unread, original: Function | None = None) -> Function:
    """Read the result of a pass, which may refer to blocks that are gone."""
    if isinstance(unread, Document):
        return reader.read_function(unread)
    if not isinstance(unread, Pasted):
        return unread.read(original)
    from backend.mir.dump_frames import with_frame
    from backend.mir.dumps import read_listing

    function = read_listing(unread.listing, unread.file, unread.target, original)
    facts = unread.frame
    return with_frame(function, unread.listing.frame_objects, facts) if facts else function


def read_input(unread: Unread) -> Function:
    function = read(unread)
    require_complete(function)
    return function


def have_same_bytes(before: Unread, after: object) -> bool:
    """Whether both are machine code with the same bytes, which then need not be lifted."""
    is_same_as = getattr(before, "is_same_as", None)
    return bool(is_same_as and isinstance(after, type(before)) and is_same_as(after))


def size_of(unread: Unread) -> int:
    if isinstance(unread, Document):
        return len(unread.text)
    return 80 * len(unread.listing.lines) if isinstance(unread, Pasted) else unread.size


def text_of(unread: Unread) -> str:
    if not isinstance(unread, Document | Pasted):
        return body_text(unread.read())
    if isinstance(unread, Document):
        return unread.text
    return "\n".join(line for _, line in unread.listing.lines)
