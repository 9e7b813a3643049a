"""Random functions that are valid MIR, by a profile."""

from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random

from backend.graph import renumbered
from backend.ir.module import Definition, IrModule
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function, LiveIns
from backend.passes.annotate import recompute_liveness, reconnect
from ifcvt.compilers.portable import NEWEST, with_frame
from ifcvt.compilers.portable_frames import frame_text
from ifcvt.fuzz.mir.definitions import define_flags_where_needed, define_where_needed
from ifcvt.fuzz.mir.frames import RandomFrame, random_frame
from ifcvt.fuzz.mir.profile import Phase, Profile
from ifcvt.fuzz.mir.shapes import ShapeBuilder, parsed
from ifcvt.fuzz.mir.ssa import into_ssa
from ifcvt.fuzz.mir.vocabulary import Vocabulary
from isa.registers import CPSR, EVERY_UNIT, SP, names_of, units_of
from isa.row import Flow

_ARGUMENTS = units_of("r0 r1 r2 r3 q0 q1 q2 q3")


def _with_early_exit(function: Function, words: Vocabulary) -> Function:
    """A way round all that needs a frame."""
    first, exit_, guard = function.blocks[0].number, len(function.blocks), len(function.blocks) + 1
    lines = (words.comparison_of("$r0"), words.branch(exit_, words.condition()))
    function.blocks.insert(0, Block(guard, [*map(parsed, lines)], [exit_, first]))
    function.blocks.append(Block(exit_, [parsed(words.returning())]))
    return renumbered(function)


def _tables_are_whole(function: Function) -> bool:
    """Each has one jump, and its address is taken once, in the same block."""
    named = [
        (table, block.number)
        for block in function.blocks
        for each in block.instructions
        for table in each.op.jump_tables
    ]
    return set(Counter(named).values()) <= {2} and len(dict(named)) == len(set(named))


def _name_lanes_by_mask(function: Function, random: Random) -> None:
    """Spell some live S registers as lanes of their Q register."""
    for block in function.blocks[1:]:
        singles = [name for name in block.live_ins.names if name[0] == "s" and name[1].isdigit()]
        if singles and random.random() < 0.5:
            number = int((name := random.choice(singles))[1:])
            names = [each for each in block.live_ins.names if each != name]
            block.live_ins = LiveIns(
                (*names, f"q{number // 4}:{4 << number % 4:#010x}"), block.live_ins.units
            )


def _defining(words: Vocabulary, units: int) -> list[Instruction]:
    lines = []
    for number, name in enumerate(names_of(units & ~CPSR)):
        if name in words.chosen.high and words.is_thumb1:
            lines.append(f"${name} = COPY $r0")
        else:
            offset = 8 * (number % 15)
            lines.append(words.accesses.access(name, "renamable $r0", offset, stores=False))
    if units & CPSR:
        lines.append(words.comparison_of("$r0"))
    return [*map(parsed, lines)]


def _as_allocated(function: Function, words: Vocabulary) -> Function:
    frame, given = words.frame, _ARGUMENTS
    spills = [words.accesses.spill(e, stores=True) for e in frame.objects if e.is_spill_slot]
    function.blocks[0].instructions[:0] = map(parsed, spills)
    if "early-exit" in words.profile:
        define_where_needed(function, partial(_defining, words), EVERY_UNIT, given | CPSR)
        function = _with_early_exit(function, words)
    else:
        define_where_needed(function, partial(_defining, words), EVERY_UNIT, given)
    recompute_liveness(function)
    function.constants = words.constants
    reconnect(function)  # which drops the constants and tables that no code uses
    has_calls = any(each.op.flow is Flow.CALL for each in function.instructions())
    function.ir = Definition(IrModule(""), "", 0, 0, frame.attributes)
    function = with_frame(replace(function, is_ssa=False), frame.text(has_calls=has_calls))
    return with_frame(function, frame_text(function, NEWEST, frame.objects))


def generate(profile: Profile, random: Random) -> Function:
    is_allocated = profile.phase is Phase.ALLOCATED
    words = Vocabulary(
        profile, random_frame(profile, random) if is_allocated else RandomFrame(), random
    )
    function = ShapeBuilder(words).function()
    if is_allocated:
        while not _tables_are_whole(function):
            function = ShapeBuilder(words).function()
        return _as_allocated(function, words)
    define_flags_where_needed(function, parsed(words.comparisons[0]))
    if profile.phase is Phase.SSA:
        into_ssa(function, words.chosen.core)
    recompute_liveness(function)
    if "lane-masks" in profile:
        _name_lanes_by_mask(function, random)
    return function


def could_be_allocated(function: Function) -> bool:
    """What a reduction must keep true, though LLVM's verifier does not ask it."""
    if function.blocks[0].live_ins.units & ~_ARGUMENTS or not _tables_are_whole(function):
        return False
    is_calling = False
    for op in (each.op for each in function.instructions()):
        if op.row.marks_call:
            is_calling = op.row.begins_call
        elif not is_calling and (op.flow is Flow.CALL or (op.row.stores and op.uses & SP)):
            return False
    return not is_calling
