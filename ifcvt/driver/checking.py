"""The stages of a check, in order, for all of its inputs.

The compilers and the judge are imported only if the cache leaves something for them to do.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from ifcvt.driver.caching import Cache
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import Given
from ifcvt.inputs.model import FEW, LeftOut

if TYPE_CHECKING:
    from ifcvt.driver.account import Shipped


class Check:
    def __init__(self, everything: list[Given | LeftOut], options: Options) -> None:
        """Looks up each entry in the cache. Raises `InputError` for options that make no sense."""
        self._everything, self._options = everything, options
        entries = {at: e for at, e in enumerate(everything) if isinstance(e, BuildCommand)}
        # An equal share, so that what is shown of an entry does not depend on what the cache has.
        # To show a proved function takes a run of the compiler for each pass, so it needs -v.
        shown = FEW if options.verbose else 0
        self._share = shown // len(entries) if len(entries) > 1 else None
        self._cache = cache = Cache(options, self._share) if entries and options.is_cached else None
        found = ((at, cache.look_up(each)) for at, each in entries.items() if cache)
        self._cached = {
            at: Unit(manifest=results[0].manifest, results=results)
            for at, results in found
            if results
        }
        self.from_cache = len(self._cached)
        if cache:
            cache.store.prune()
        if self.from_cache < len(everything):
            options.validate()
        self.shipped: Shipped | None = None
        if options.image:
            from ifcvt.driver import account

            self.shipped = account.Shipped(options)

    def units(self, on_opened: Callable[[], None]) -> Generator[Unit, None, None]:
        """In the order of the inputs. Each one's results must be taken before the next."""
        units = self._judged(on_opened)
        with closing(units):
            yield from self._accounted(units, self.shipped) if self.shipped else units

    def _accounted(self, units: Iterator[Unit], shipped: "Shipped") -> Iterator[Unit]:
        complete = []
        try:
            for each in units:
                complete.append(replace(each, results=list(each.results)))
            complete = shipped.accounted(self._everything, complete)
        except Exception:  # which must not hide a miscompile that is already found
            yield from complete
            raise
        yield from complete

    def _judged(self, on_opened: Callable[[], None]) -> Generator[Unit, None, None]:
        everything, options = self._everything, self._options
        rest = [each for at, each in enumerate(everything) if at not in self._cached]
        if not rest:
            yield from self._cached.values()
            return
        from ifcvt.driver.executor import executor_for
        from ifcvt.driver.judging import judged_units

        with executor_for(options.jobs, options.scheduler) as executor:
            fresh = judged_units(rest, options, executor, self._share, on_opened)
            for at, given in enumerate(everything):
                unit = self._cached.get(at) or next(fresh)
                yield replace(unit, results=self._kept(given, unit))
            next(fresh, None)  # which raises if the chosen function is nowhere
        if self._cache:
            self._cache.store.prune()

    def _kept(self, given: Given | LeftOut, unit: Unit) -> Iterator[Result | LeftOut]:
        """The unit's results, which go into the cache once the last has been taken."""
        if not (self._cache and unit.dependencies and isinstance(given, BuildCommand)):
            yield from unit.results
            return
        results = []
        for each in unit.results:
            results.append(each)
            yield each
        self._cache.keep(given, unit.dependencies, results)
