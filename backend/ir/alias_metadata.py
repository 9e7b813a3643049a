"""What `!tbaa`, `!alias.scope` and `!noalias` say of two accesses. See LLVM's language reference.

Metadata that is missing or malformed says nothing.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

Nodes = Mapping[str, list[str]]


class _Tag(NamedTuple):
    """An access to a scalar of type `access`, at `offset` in an object of type `base`."""

    base: str
    access: str
    offset: int


def _tag(base: str, access: str, offset: str, *_: str) -> _Tag:
    return _Tag(base, access, _number(offset))


def types_are_apart(nodes: Nodes, first: str, second: str) -> bool:
    """True if both types are of one language, and neither access can lie within the other."""
    try:
        one, other = _tag(*nodes[first]), _tag(*nodes[second])
        roots = {list(_path(nodes, tag.access, 0))[-1][0] for tag in (one, other)}
        return len(roots) == 1 and not (
            _may_contain(nodes, one, other) or _may_contain(nodes, other, one)
        )
    except (KeyError, IndexError, TypeError, ValueError):
        return False


def _may_contain(nodes: Nodes, outer: _Tag, inner: _Tag) -> bool:
    if outer.base == outer.access and any(
        kind == outer.access for kind, _ in _path(nodes, inner.access, 0)
    ):
        return True
    return any(
        kind == inner.base and (offset == inner.offset or kind in (outer.access, inner.access))
        for kind, offset in _path(nodes, outer.base, outer.offset)
    )


def _path(nodes: Nodes, kind: str, offset: int) -> Iterator[tuple[str, int]]:
    """From a struct through the fields at this offset to a scalar, then up through its parents."""
    for _ in range(len(nodes)):
        yield kind, offset
        name, *rest = nodes[kind]
        if not name.startswith('!"'):  # the layout of `-new-struct-path-tbaa`
            raise ValueError(name)
        if not rest:
            return
        starts = [_number(each) for each in rest[1::2]] if len(rest) > 1 else [0]
        field = max(index for index, start in enumerate(starts) if start <= offset)
        kind, offset = rest[2 * field], offset - starts[field]
    raise ValueError("a cycle")


def _number(item: str) -> int:
    return int(item.partition(" ")[2])


def scopes_are_apart(nodes: Nodes, alias_scopes: str, noalias_scopes: str) -> bool:
    """True if, in some domain, the second list has every scope that the first has."""
    try:
        excluded = set(nodes[noalias_scopes])
        is_covered: dict[str, bool] = {}
        for scope in nodes[alias_scopes]:
            domain = nodes[scope][1]
            is_covered[domain] = is_covered.get(domain, True) and scope in excluded
    except (KeyError, IndexError):
        return False
    return any(is_covered.values())
