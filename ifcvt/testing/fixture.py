"""A fixture file, and the expectations in its comments."""

import re
import shlex
from argparse import ArgumentError, ArgumentParser, Namespace
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from backend.errors import InputError
from backend.mir.reader import Document
from backend.mir.target import Target
from backend.pipeline import Pipeline
from ifcvt.compilers.options import conversion
from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.inputs.files import read_text
from ifcvt.inputs.sources import Source
from ifcvt.testing.run_lines import FixtureRun, run_lines

EXPECTATIONS = ("VERDICT", "SHAPE", "REFUSAL", "RESULT", "FAULT", "ANALYSIS")
_DIRECTIVE = re.compile(r"\s*[#;]\s*(OPTIONS|EXPECT[\w-]*):(.*)")


@cache
def _options_parser() -> ArgumentParser:
    parser = ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    conversion(parser.add_argument)
    return parser


class Directive(NamedTuple):
    name: str  # `OPTIONS`, or one of `EXPECTATIONS`
    text: str
    line: int


@dataclass
class Fixture:
    file: str
    text: str
    source: Source
    runs: list[FixtureRun]
    directives: dict[str, list[Directive]]  # by function

    @staticmethod
    def of_file(path: str, options: Target) -> "Fixture":
        text = read_text(path)
        source = Source.of_text(text, path, options)
        fixture = Fixture(source.file, text, source, run_lines(text, path), {})
        fixture.directives = {name: [] for name in source.functions}
        has_any = "EXPECT" in text or "OPTIONS:" in text
        for number, line in enumerate(text.split("\n") if has_any else (), 1):
            if match := _DIRECTIVE.match(line):
                name = match[1].removeprefix("EXPECT-")
                if name not in EXPECTATIONS and match[1] != "OPTIONS":
                    known = ", ".join(f"EXPECT-{each}" for each in EXPECTATIONS)
                    raise InputError(
                        f"unknown directive {match[1]}: choose from {known}", path, number
                    )
                owner = fixture.function_at(number)
                for function in [owner] if owner else source.functions:
                    fixture.directives[function].append(Directive(name, match[2].strip(), number))
        return fixture

    def __post_init__(self) -> None:
        # Comments that follow a function's `...` introduce the next function.
        self._starts: list[int] = []
        self._names: list[str] = []
        ended_at = 0
        for name, each in self.source.functions.items():
            if not isinstance(each, Document):
                raise InputError("a fixture is a .mir file: give this to 'ifcvt check'", self.file)
            self._starts.append(ended_at or each.line)
            self._names.append(name)
            end = each.text.rfind("\n...")
            ended_at = each.line + each.text.count("\n", 0, end) + 2 if end >= 0 else 0

    def function_at(self, line: int) -> str:
        """Empty for a line above all functions."""
        index = bisect_right(self._starts, line)
        return self._names[index - 1] if index else ""

    def expected(self, function: str, name: str) -> list[Directive]:
        return [each for each in self.directives[function] if each.name == name]

    def pipeline(self, function: str, of_the_run: Pipeline, fault: str | None) -> Pipeline:
        """The passes of a RUN line, as the function's `OPTIONS:` amend them."""
        given = self.expected(function, "OPTIONS")
        defaults = Namespace(passes=",".join(of_the_run.passes), verify_each=of_the_run.verify_each)
        try:
            words = [word for each in given for word in shlex.split(each.text)]
            options, rest = _options_parser().parse_known_args(words, defaults)
            if rest:
                raise InputError(f"unknown option {rest[0]}")
            return pipeline_for(
                [options.passes],
                options.cost,
                [*options.disable, *of_the_run.options.disabled],
                fault or options.fault,
                explain=bool(self.directives[function]),
                verify_each=options.verify_each,
            )
        except (ArgumentError, InputError, ValueError) as error:
            raise InputError(str(error), self.file, given[-1].line if given else 0) from None
