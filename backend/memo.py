"""Caches: for what is asked of every instruction, and for what is asked of one object."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")
Owner = TypeVar("Owner")
Arguments = ParamSpec("Arguments")


class _Answers(dict[Key, Value], Generic[Key, Value]):
    def __init__(self, compute: Callable[[Key], Value], limit: int) -> None:
        self.compute, self.limit = compute, limit

    def __missing__(self, key: Key) -> Value:
        if len(self) >= self.limit:
            self.clear()
        value = self[key] = self.compute(key)
        return value


_CACHES: list[_Answers[Any, Any]] = []


def forget_everything() -> None:
    for each in _CACHES:
        each.clear()


def memoised(limit: int) -> Callable[[Callable[[Key], Value]], Callable[[Key], Value]]:
    """For a function of one argument. When the cache is full, it starts afresh.

    `lru_cache` keeps its entries in order of use, which doubles the cost of a hit in a large cache.
    """

    def decorate(compute: Callable[[Key], Value]) -> Callable[[Key], Value]:
        _CACHES.append(answers := _Answers(compute, limit))
        return answers.__getitem__

    return decorate


def cached_method(
    method: Callable[Concatenate[Owner, Arguments], Value],
) -> Callable[Concatenate[Owner, Arguments], Value]:
    """As `cached_property`, but with arguments. `functools.cache` would keep the object alive."""
    name = f"answers of {method.__qualname__}"

    @wraps(method)
    def cached(owner: Owner, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        answers: dict[object, Value] = owner.__dict__.setdefault(name, {})
        if (key := (*arguments, *named.items()) if named else arguments) not in answers:
            answers[key] = method(owner, *arguments, **named)
        return answers[key]

    return cached
