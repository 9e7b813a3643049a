"""Group failures by their likely cause.

Two reduced failures are taken to have one cause when one pass is at fault, they fail in the same
way, the pass made the same mistake, and one needs no feature that the other lacks. It is enough
that both need the same unexpected input, or that both break the same rule. That is a heuristic: one
bug may make two findings, and two similar bugs one.
"""

from dataclasses import dataclass, replace
from typing import Any

from backend.mir.model import Function
from emulator.verdict import Judgement, Kind
from ifcvt.fuzz.mistakes import USES_A_DEAD_REGISTER, possible_mistakes, role_of
from ifcvt.fuzz.traits import OF_LATE_PASSES, TELLING, UNEXPECTED, traits
from ifcvt.inputs.llvm_passes import IF_CONVERTER, NEED_NO_FRAME, PROLOGUE
from ifcvt.reduce.trials import CompilerUnderTest, Trial, symptom

_SHAPE_FAMILIES = {
    "simple": ("simple", "simple-false"),
    "triangle": ("triangle", "triangle-false", "triangle-rev"),
    "diamond": ("diamond",),
    "forked-diamond": ("forked-diamond",),
}
WHOLE_BACKEND, _OURS, _HARDWARE_LOOPS = "llc", "", "arm-low-overhead-loops"  # as stages


@dataclass(frozen=True)
class Cause:
    symptom: str
    # For if-conversion, switching off any of these makes it go away. For another pass, this is
    # its mistake; but every prologue would seem to make the same.
    shapes: tuple[str, ...]
    traits: tuple[str, ...]
    stage: str = _OURS  # or a pass of LLVM or GCC

    @staticmethod
    def of_json(entry: dict[str, Any]) -> "Cause":
        shapes, traits = tuple(entry["shapes"]), tuple(entry["traits"])
        return Cause(entry["symptom"], shapes, traits, entry.get("stage", _OURS))

    @property
    def kind(self) -> str:
        return self.symptom.partition(":")[0]

    @property
    def _has_shapes_of_branches(self) -> bool:
        return self.stage in (_OURS, IF_CONVERTER)

    def may_explain(self, other: "Cause") -> bool:
        """`other` need not be reduced."""
        stages = (self.stage, other.stage)
        if self.kind != other.kind or (_OURS not in stages and self.stage != other.stage):
            return False
        # With a feature to go by, the wording of the symptom does not matter.
        is_covered = set(other.traits).issuperset(self.traits) and bool(
            self.traits or self.symptom == other.symptom
        )
        if not self._has_shapes_of_branches:
            is_covered &= set(other.shapes).issuperset(self.shapes)
        return is_covered or bool(TELLING & set(other.traits) & set(self.traits))

    def covers(self, other: "Cause") -> bool:
        """Whether a later failure belongs in this one's folder. Wrong code needs one of its own."""
        if _OURS not in (self.stage, other.stage) and self.stage != other.stage:
            return False
        shared = set(self.traits) & set(other.traits)
        if shared & UNEXPECTED or self.shapes == other.shapes == (USES_A_DEAD_REGISTER,):
            return self.kind == Kind.WRONG_CODE or other.kind != Kind.WRONG_CODE
        if self.symptom == other.symptom != Kind.WRONG_CODE and not shared & TELLING:
            return not UNEXPECTED.intersection(self.traits + other.traits)
        wider, narrower = sorted((self, other), key=lambda each: len(each.traits + each.shapes))
        same_shapes = self.shapes == other.shapes or bool(set(self.shapes) & set(other.shapes))
        return same_shapes and wider.may_explain(narrower)

    def __str__(self) -> str:
        shapes = " and ".join(self.shapes)
        if self._has_shapes_of_branches:
            where = f" in a {shapes}" if shapes else ""
        else:
            where = f" in {self.stage}" + (f", which {shapes}" if shapes else "")
        traits = f", with {', '.join(self.traits)}" if self.traits else ""
        return f"{self.symptom}{where}{traits}"


def _without(compiler: CompilerUnderTest, shapes: tuple[str, ...]) -> CompilerUnderTest:
    if llc := compiler.llc:
        return replace(
            compiler,
            llc=replace(llc, extra=(*llc.extra, *(f"-disable-ifcvt-{each}" for each in shapes))),
        )
    options = compiler.pipeline.options
    disabled = options.disabled | set(shapes)
    if "triangle" in shapes:
        disabled |= {"triangle-false-rev"}
    return replace(
        compiler, pipeline=replace(compiler.pipeline, options=replace(options, disabled=disabled))
    )


def outline_of(stage: str, step: Trial) -> Cause:
    """All that a failure has, of which a reduction will keep what its cause needs."""
    stage, features = stage.partition(",")[0], traits(step.before)
    shapes: tuple[str, ...] = ()
    if step.after and stage not in (_OURS, IF_CONVERTER, PROLOGUE):
        shapes = possible_mistakes(step.before, step.after)
    if step.judgement.kind is not Kind.WRONG_CODE:  # whose symptom says what else is wrong
        shapes = tuple(each for each in shapes if each == USES_A_DEAD_REGISTER)
    features &= features if stage in (_OURS, *NEED_NO_FRAME) else OF_LATE_PASSES
    return Cause(symptom(step.judgement), shapes, tuple(sorted(features)), stage)


def unreduced_cause(stage: str, after: Function | None, judgement: Judgement) -> Cause:
    """Most of its features are chance, so go by the instruction whose result first goes wrong."""
    witness = judgement.witness
    culprit = witness.after.culprit_in(after) if witness and after else None
    roles = (role_of(culprit.op),) if culprit else ()
    return Cause(symptom(judgement), (), roles, stage.partition(",")[0])


def cause_of(compiler: CompilerUnderTest, reduced: Trial) -> Cause:
    stage = compiler.llc.stage if compiler.llc else _OURS
    if stage == _HARDWARE_LOOPS:  # which does the same to every loop
        return unreduced_cause(stage, reduced.after, reduced.judgement)
    outline = outline_of(stage, reduced)
    if IF_CONVERTER not in ((stage,) if compiler.llc else compiler.pipeline.passes):
        return replace(outline, shapes=outline.shapes[:1])
    shapes = (
        name
        for name, family in _SHAPE_FAMILIES.items()
        if symptom(_without(compiler, family).trial(reduced.before).judgement) != outline.symptom
    )
    return replace(outline, shapes=tuple(shapes))
