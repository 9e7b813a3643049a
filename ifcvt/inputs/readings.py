"""What a compiler read, as it says itself under `-v` and in a rule for make."""

import os
import re

from ifcvt.inputs.files import read_text

_END = "End of search list.\n"


class Reading:
    """The first run that reads the source fills it in, which saves a run for that alone."""

    def __init__(self) -> None:
        self.folder = ""
        self.commands: list[tuple[str, ...]] = []  # that the driver makes of its own
        self.output = ""  # the object, if the driver says
        self.rebuilt = ""  # the SHA-256 of that object, once a fresh build has matched it
        self.said = ""  # by the driver and the compiler
        self.files: list[str] = []

    def note(self, errors: str, rule_path: str) -> str:
        """Returns what the compiler would have said without `-v`."""
        self.said += errors
        rule = read_text(rule_path) if os.path.isfile(rule_path) else ""
        words = re.findall(r"(?:\\.|[^\s\\])+", rule)[1:]
        names = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", each) for each in words]
        names = [each for each in names if not each.startswith(os.path.dirname(rule_path))]  # ours
        self.files = self._from_its_folder([*names, *re.findall(r"(?m)^! (.+)", errors)])
        early, _, rest = errors.rpartition(_END)
        return "".join(re.findall(r"(?m)^\S+: error: .*\n", early)) + rest  # as about its options

    def _from_its_folder(self, paths: list[str]) -> list[str]:
        return [os.path.join(self.folder, each) for each in paths]

    @property
    def searched(self) -> list[str]:
        """The folders for headers, with those that do not exist."""
        listed = self.said.partition("search starts here:")[2].partition(_END)[0]
        ignored = re.findall(r'(?m)^ignoring \w+ directory "(.+)"$', self.said)
        return self._from_its_folder([*re.findall(r"(?m)^ (.+)", listed), *ignored])

    @property
    def configuration(self) -> list[str]:
        """The files that gave the driver more options."""
        named = re.findall(r"(?m)^(?:Configuration file:|Reading specs from) (.+)", self.said)
        return self._from_its_folder(named)
