"""How to make LLVM run one pass, and how to stop it on either side of that pass."""

from dataclasses import dataclass

from ifcvt.inputs.llvm_passes import THUMB2_IT


@dataclass(frozen=True)
class Stage:
    on_mir: tuple[str, ...]
    before: str  # where to stop a whole compilation, to see the pass's input and its output
    after: str
    also: tuple[str, ...] = ()


# IT-block formation cannot be run by name, so the passes around it are switched off instead.
_IT_BLOCKS = Stage(
    ("-start-after=if-converter", "-stop-before=unpack-mi-bundles"),
    "-stop-after=if-converter",
    "-stop-before=unpack-mi-bundles",
    (
        *("-disable-post-ra", "-enable-post-misched=false", "-disable-block-placement"),
        *(f"-t2-reduce-limit{each}=0" for each in ("", "2", "3")),
    ),
)


def stage_of(name: str) -> Stage:
    if name == THUMB2_IT:
        return _IT_BLOCKS
    return Stage((f"-run-pass={name}",), f"-stop-before={name}", f"-stop-after={name}")
