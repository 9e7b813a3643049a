"""Fixtures as pytest items: one for each function."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pytest

from backend.errors import InputError
from backend.mir.target import Target
from ifcvt.compilers import releases
from ifcvt.inputs.sources import Source
from ifcvt.testing.recorded import run_file
from ifcvt.testing.runner import FixtureOutcome, Runner


class FixtureFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            names = Source.of_file(str(self.path), Target()).functions
        except InputError as error:
            raise self.CollectError(str(error)) from None
        return (FixtureItem.from_parent(self, name=name) for name in names)

    @cached_property
    def outcomes(self) -> list[FixtureOutcome] | InputError:
        """The file is run once, when the first of its functions is."""
        llc = self.config.getoption("ifcvt_llc")
        try:
            return run_file(Runner(release=releases.find(llc) if llc else None), str(self.path))
        except InputError as error:
            return error


class FixtureItem(pytest.Item):
    def runtest(self) -> None:
        assert isinstance(self.parent, FixtureFile)
        outcomes = self.parent.outcomes
        if isinstance(outcomes, InputError):
            pytest.fail(str(outcomes), pytrace=False)
        # A recorded output may name its only function otherwise than the input does.
        for outcome in [each for each in outcomes if each.name == self.name] or outcomes:
            if outcome.problems or outcome.doubts:
                pytest.fail(outcome.report, pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name
