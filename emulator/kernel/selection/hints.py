"""What the kernel can be told of a pair whose original is IR. Any answer is safe."""

from collections.abc import Collection, Iterable, Sequence

from emulator.kernel.hints import Hints
from emulator.kernel.state import Location, Path
from isa.terms.term import Term


class SelectionHints(Hints):
    # For each side, where it waits for the other so that a cut can be made.
    meetings: Sequence[set[int]] = (set(), set())
    is_thorough = False  # whether to match all the result's values with the IR's, or only addresses
    # Where the result lets the original catch up, since only that says what may be assumed.
    block_starts: Collection[int] = ()
    unrolled: Collection[int] = ()  # the heads of the result's loops at which no cut is made
    # For each side, the steps whose accesses are taken byte by byte, which means the same.
    split_accesses: Sequence[Collection[int]] = ((), ())

    def blocks_ahead(self, path: Path) -> int:
        """How far the result is ahead of the original. It says only who decides first."""
        return 0

    def like_terms(self, term: Term, others: Iterable[Term]) -> Iterable[Term]:
        """Terms that are made from these others, and may equal it. That is proved."""
        return ()

    def twin_of(self, term: Term) -> Term:
        """A term that may be equal, or else this one. That is proved."""
        return term

    def twins(self, path: Path) -> Iterable[tuple[Location, Location]]:
        """At a cut: a word of the original, and one of the result that may do for it. That is
        proved."""
        return ()
