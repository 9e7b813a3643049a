"""Collects `.mir` fixtures when asked to, by `--ifcvt` or the `ifcvt_fixtures` setting.

pytest loads this module in every project on the machine, so it imports nothing else of ours.
"""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ifcvt")
    group.addoption("--ifcvt", action="store_true", help="collect every .mir file as a fixture")
    group.addoption("--ifcvt-llc", metavar="LLC", help="run the fixtures against this LLVM")
    parser.addini("ifcvt_fixtures", "folders whose .mir files are fixtures", type="paths")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    config = parent.config
    if file_path.suffix != ".mir" or not (
        config.getoption("ifcvt")
        or config.getoption("ifcvt_llc")
        or any(map(file_path.is_relative_to, config.getini("ifcvt_fixtures")))
    ):
        return None
    from ifcvt.testing.pytest_nodes import FixtureFile

    return FixtureFile.from_parent(parent, path=file_path)
