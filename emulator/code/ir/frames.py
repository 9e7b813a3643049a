"""The frames of a function of IR and of selection's output, and the pair of their programs."""

from backend.ir.model import UnsupportedError
from backend.mir.model import Function
from emulator.code.ir.selected import as_selected
from emulator.code.ir.translation import Translation
from emulator.code.places import OBJECT, Base, Place
from emulator.code.program import Liberties, Program
from emulator.code.stack import AT_ENTRY, OUTGOING, Span, Stack, moves_for_calls, spans_of
from isa.row import NO_CODE, Flow

# Where `sp` starts, if the frame has no room for outgoing arguments and each call makes its own.
_BELOW_THE_FRAME = Place(Base(OBJECT, "below the frame"))


def stacks_of(before: Translation, after: Function) -> tuple[Stack, Stack]:
    """Each `alloca` lies where the result seems to keep it, which `layout_fault` checks.

    The result's other objects are private, and so are the arguments on the stack: the IR says what
    a callee must find there, and not how it gets there.
    """
    spans, new_spans = spans_of(before), spans_of(after)
    own = {name for name in new_spans if not after.frame.objects[name].is_fixed}
    chosen = before.choices.objects.items()
    homes = {
        f"%stack.{name}": home for name, home in chosen if home in own and f"%stack.{name}" in spans
    }
    spans |= {name: new_spans[home]._replace(size=spans[name].size) for name, home in homes.items()}
    private = [Span(AT_ENTRY.moved(each), 4) for each in before.lasting_arguments]
    private.append(Span(OUTGOING, after.frame.call_frame_size or before.frame.call_frame_size or 0))
    others = [new_spans[name] for name in sorted(own.difference(homes.values()))]
    others = [each for each in others if not any(map(each.overlaps, spans.values()))]
    entry = _BELOW_THE_FRAME if moves_for_calls(after) else OUTGOING
    return (
        Stack(spans, private, [], entry, homes=homes),
        Stack(new_spans, private + others, [], entry),
    )


def programs_of(
    before: Translation, selected: Function, *, lets_volatile_be_crossed: bool = False
) -> tuple[Program, Program]:
    """IR allows that, but a proof that need not allow for it has less to keep in mind."""
    flows = {each.op.flow for each in selected.instructions()}
    if "naked" in before.body.signature.attributes and flows - {NO_CODE, Flow.ASM, Flow.TRAP}:
        raise UnsupportedError("a naked function with code that its asm does not expect")
    after = as_selected(selected, before.choices.lane_widths)
    original = Program(before, other=after, stacks=stacks_of(before, after))
    result = Program(after, other=before, is_result=True, original=original)
    original.liberties = result.liberties = Liberties(crosses_volatile=lets_volatile_be_crossed)
    return original, result
