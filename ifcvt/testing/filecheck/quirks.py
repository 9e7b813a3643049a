"""Regular expressions of which FileCheck misses matches that POSIX finds. We refuse them."""

from collections.abc import Sequence
from itertools import takewhile

from ifcvt.testing.filecheck.errors import UnsupportedCheckError
from ifcvt.testing.filecheck.regex_search import Subpattern, unrolled
from ifcvt.testing.filecheck.regex_syntax import Alternation, Anchor, Nodes, Repeat, leaves


def _has_anchor(nodes: Nodes) -> bool:
    return any(isinstance(each, Anchor) for each in leaves(nodes))


def _may_be_empty(nodes: Nodes) -> bool:
    def may_match_nothing(node: object) -> bool:
        if isinstance(node, Repeat):
            return not node.least or _may_be_empty(node.body)
        if isinstance(node, Alternation):
            return any(map(_may_be_empty, node.branches))
        return isinstance(node, Anchor)

    return all(map(may_match_nothing, nodes))


def _follow(nodes: Nodes, at_word_boundary: bool) -> bool:
    """Whether a word boundary may be the last thing matched after these nodes."""
    for node in nodes:
        if isinstance(node, Alternation):
            at_word_boundary = max(_follow(each, at_word_boundary) for each in node.branches)
        elif isinstance(node, Repeat):
            if node.least > 1 and _has_anchor(node.body) and _may_be_empty(node.body):
                raise UnsupportedCheckError("cannot honour a count of an anchor")
            after = _follow(node.body, at_word_boundary)
            if after and not at_word_boundary and node.most != 1:
                _follow(node.body, True)
            at_word_boundary = after or (at_word_boundary and not node.least)
        elif node in (Anchor.LINE_START, Anchor.LINE_END):
            if at_word_boundary:
                raise UnsupportedCheckError("cannot honour ^ or $ straight after a word boundary")
        else:
            at_word_boundary = isinstance(node, Anchor)
    return at_word_boundary


def _starts_late(nodes: Nodes) -> bool:
    """For `(a*|b)c` in `bc`, FileCheck's match starts at the `c`."""
    for node in takewhile(lambda each: _may_be_empty((each,)), nodes):
        if isinstance(node, Alternation):
            *others, last = node.branches
            is_optional = any(_may_be_empty(each) and not _has_anchor(each) for each in others)
            if is_optional and last and isinstance(last[-1], frozenset):
                return True
    return False


def refuse_quirks(pieces: Sequence[object]) -> None:
    if (
        pieces
        and isinstance(pieces[0], Subpattern)
        and _starts_late(tuple(unrolled(pieces[0].nodes)))
    ):
        raise UnsupportedCheckError("cannot honour a leading (a*|b): write it as (b|a*)")
    repeated = {each.repeats for each in pieces if isinstance(each, Subpattern) and each.repeats}
    at_word_boundary = False
    for each in pieces:
        if isinstance(each, Subpattern):
            if each.defines in repeated and _has_anchor(each.nodes):
                raise UnsupportedCheckError(
                    f"cannot honour an anchor in {each.defines}, which its own line uses"
                )
            at_word_boundary = _follow(each.nodes, at_word_boundary)
        elif isinstance(each, str):
            at_word_boundary = False
