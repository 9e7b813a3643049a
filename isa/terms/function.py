"""Functions that a proof leaves uninterpreted, and that a run may still be able to compute."""

from collections.abc import Callable
from dataclasses import dataclass

from isa.terms.operators import APPLY, WORD
from isa.terms.term import Term


@dataclass(frozen=True, eq=False, slots=True)
class TermFunction:
    name: str
    compute: Callable[..., int] | None = None  # from the words of its arguments
    # If it has one, each run of this many bits in the result depends on only the same run in each
    # argument, apart from masks and numbers.
    span: int = 0
    ones: int = WORD
    results: tuple[int, ...] = ()  # all that it can give, if those are few
    in_terms: Callable[..., Term] | None = None  # the same from terms, for a proof that needs that

    def __call__(self, *arguments: Term) -> Term:
        return arguments[0].terms.apply(self, *arguments, ones=self.ones)

    def __repr__(self) -> str:
        return self.name


def function_of(term: Term) -> TermFunction | None:
    name = term.data[0] if term.operator is APPLY else None
    return name if isinstance(name, TermFunction) else None
