"""The results for each input: from the cache where it has them, and else from a check.

The compilers and the judge are imported only if something is left for them to do.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import TYPE_CHECKING

from ifcvt.driver.caching import Cache
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import Given
from ifcvt.inputs.model import FEW, LeftOut

if TYPE_CHECKING:
    from ifcvt.driver.checker import Checker
    from ifcvt.driver.choices import Choices

Numbered = Generator[tuple[int, Result | LeftOut], None, None]  # with the index of each one's input


class Work:
    def __init__(self, everything: list[Given | LeftOut], options: Options) -> None:
        self._everything, self._options = everything, options
        entries = {at: e for at, e in enumerate(everything) if isinstance(e, BuildCommand)}
        # An equal share, so that what is shown of an entry does not depend on what is recalled.
        self._share = FEW // len(entries) if len(entries) > 1 else None
        self._cache = cache = Cache(options, self._share) if entries and options.is_cached else None
        found = ((at, cache.recall(each)) for at, each in entries.items() if cache)
        self.recalled = {at: parts for at, parts in found if parts}
        if cache:
            cache.store.prune()

    def results(self, on_opened: Callable[[], None]) -> Numbered:
        """In order. Options that make no sense raise `InputError` at once."""
        if self.recalled and len(self.recalled) == len(self._everything):
            return self._recalled(range(len(self._everything)))
        if self._options.image:
            from ifcvt.driver.object_check import image_at

            image_at(self._options.image)  # so that a bad one is refused before any compiling
        choices = replace(self._options.choices(), is_cached=bool(self._cache), share=self._share)
        return self._with_the_rest(choices, self._options.checker(), on_opened)

    def _recalled(self, indices: range) -> Numbered:
        return ((at, each) for at in indices for each in self.recalled[at])

    def _with_the_rest(
        self, choices: "Choices", checker: "Checker", on_opened: Callable[[], None]
    ) -> Numbered:
        from ifcvt.driver.checking import check_inputs
        from ifcvt.driver.executor import executor_for

        everything, cache, done = self._everything, self._cache, 0
        indices = [at for at in range(len(everything)) if at not in self.recalled]
        with executor_for(self._options.jobs, self._options.scheduler) as executor:
            rest = [everything[at] for at in indices]
            inputs = check_inputs(rest, choices, checker, executor, on_opened)
            for (found, checked), at in zip(inputs, indices, strict=True):
                yield from self._recalled(range(done, at))
                given, parts, done = everything[at], [], at + 1
                for _, part in checked:
                    parts += [part] * bool(found.dependencies)
                    yield at, part
                if cache and found.dependencies and isinstance(given, BuildCommand):
                    cache.keep(given, found.dependencies, parts)
        yield from self._recalled(range(done, len(everything)))
        if cache:
            cache.store.prune()
