"""llc's command line, carried out by our passes. A flag that we cannot honour is an error."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from backend.errors import InputError
from backend.ifconvert.plan import Shape
from backend.mir.model import Function
from backend.mir.target import Target
from backend.pipeline import PASSES, Pipeline
from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.compilers.printing import function_as_llc_prints, module_as_llc_prints

_SWITCHES = {
    f"disable-ifcvt-{name}": name
    for name in (shape.value for shape in Shape if shape is not Shape.SIDE_EXIT)
}
_WITH_VALUES = (
    "mtriple march mcpu mattr run-pass start-before start-after stop-after stop-before o x "
    "filetype relocation-model float-abi"
).split()
_BOOLEANS = (
    "verify-machineinstrs",
    "simplify-mir",
    "arm-restrict-it",
    "arm-default-it",
    "ifcvt-branch-fold",
    *_SWITCHES,
)
_FIXED_VALUES = {"x": ("mir",), "filetype": ("asm",), "march": ("arm", "thumb")}
# The part of llc's pipeline that we have.
_LATE_PASSES = ["if-converter", "thumb2-it", "unpack-mi-bundles"]


@dataclass
class Invocation:
    input: str = "-"
    values: dict[str, str] = field(default_factory=dict)
    switches: dict[str, bool] = field(default_factory=dict)

    @property
    def target(self) -> Target:
        triple, cpu, features = (self.values.get(each, "") for each in ("mtriple", "mcpu", "mattr"))
        return Target(
            triple, cpu, features, restrict_it=self.switches.get("arm-restrict-it", False)
        )

    def _position(self, before: str, after: str, default: int | None) -> int:
        for flag, offset in ((before, 0), (after, 1)):
            if flag in self.values:
                if self.values[flag] not in _LATE_PASSES:
                    raise InputError(
                        f"-{flag}={self.values[flag]}: we have only {', '.join(_LATE_PASSES)}"
                    )
                return _LATE_PASSES.index(self.values[flag]) + offset
        if default is None:
            raise InputError("we cannot run all of llc: give -run-pass or -start-before")
        return default

    def pipeline(self) -> Pipeline:
        if "run-pass" in self.values:
            if self.values.keys() & {"start-before", "start-after", "stop-after", "stop-before"}:
                raise InputError("-run-pass cannot be used with -start-* or -stop-*")
            passes = [each for each in self.values["run-pass"].split(",") if each != "none"]
        else:
            first = self._position("start-before", "start-after", None)
            last = self._position("stop-before", "stop-after", len(_LATE_PASSES))
            passes = [each for each in _LATE_PASSES[first:last] if each in PASSES]
        disabled = [shape for flag, shape in _SWITCHES.items() if self.switches.get(flag)]
        if not self.switches.get("ifcvt-branch-fold", True):
            disabled.append("final-cleanup")
        verifies = self.switches.get("verify-machineinstrs", False)
        return pipeline_for(passes, "auto", disabled, verify_each=verifies, explain=True)

    def output(self, preamble: str, functions: list[Function]) -> str:
        if self.values.keys() & {"run-pass", "stop-after", "stop-before"}:
            simplify = self.switches.get("simplify-mir", False)
            texts = (function_as_llc_prints(each, simplify=simplify) for each in functions)
            return module_as_llc_prints(preamble, functions, self.input) + "".join(texts)
        from emulator.encode.listing import machine_code

        lines = []
        for function in functions:
            lines.append(f"{function.name}:")
            for _, _, text in machine_code(function):
                lines.append(text if text.startswith("bb.") else "\t" + text.replace(" ", "\t", 1))
        return "\n".join(lines) + "\n"


def parse_invocation(words: Sequence[str]) -> Invocation:
    invocation = Invocation()
    inputs = []
    remaining = iter(words)
    for word in remaining:
        name, has_value, value = word.lstrip("-").partition("=")
        if word == "-" or not word.startswith("-"):
            inputs.append(word)
        elif name in _BOOLEANS and value.lower() in ("", "0", "1", "true", "false"):
            invocation.switches[name] = value.lower() not in ("0", "false")
        elif name in _WITH_VALUES:
            value = value if has_value else next(remaining, "")
            if not value or value not in _FIXED_VALUES.get(name, (value,)):
                raise InputError(f"cannot honour -{name} with the value '{value}'")
            is_list = name in ("run-pass", "mattr") and name in invocation.values
            invocation.values[name] = f"{invocation.values[name]},{value}" if is_list else value
        elif name not in ("O1", "O2", "O3"):  # at which the passes that we have run alike
            raise InputError(f"cannot honour llc's flag {word}")
    if len(inputs) > 1:
        raise InputError("llc takes one input")
    invocation.input = inputs[0] if inputs else "-"
    return invocation
