"""What the calling convention says that a witness must mind.

Callers and callees extend a narrow value to a word, and the padding of a structure may be anything.
"""

from functools import reduce
from math import gcd
from operator import or_

from backend.aapcs import PADDED
from backend.binary.provenance import Typed, provenance_of
from backend.mir.constants import symbol_name
from emulator.code.places import SYMBOL, Base
from emulator.code.program import Program
from emulator.encode.addresses import base_address
from emulator.run.inputs import Inputs
from emulator.run.outcome import Outcome
from emulator.witness import Difference, OfMemory, OfRegister
from isa.registers import unit_of

NOT_EXTENDED = "the sides are seen to differ only if a narrow value is not extended as it must be"
PADDING_DIFFERS = (
    "the sides are seen to differ only in the padding or the bit fields of a structure"
)


def _start_of(typed: Typed, program: Program, inputs: Inputs) -> int:
    if not typed.base.startswith("@"):
        return inputs.initial_state[unit_of(typed.base)]
    return base_address(Base(SYMBOL, typed.base[1:]), is_thumb=program.is_thumb) + typed.offset


def _padding_at(address: int, placed: list[tuple[int, Typed]]) -> int:
    """Memory of no known type may be another element of an array, or another node of a list."""
    offsets = [((address - start) % 2**32, each) for start, each in placed]
    known = [(at, e) for at, e in offsets if at < e.size and (at < PADDED or not e.padding)]
    alike = (
        (at, e)
        for offset, e in offsets
        for at in range(offset % gcd(e.size, 4), (e.padding.bit_length() + 7) // 8, gcd(e.size, 4))
    )
    return reduce(or_, (e.padding >> 8 * at & 0xFF for at, e in known or alike), 0)


def is_in_padding(program: Program, difference: Difference, inputs: Inputs) -> bool:
    provenance = provenance_of(program.function)
    if provenance and isinstance(difference, OfMemory):
        placed = [(_start_of(each, program, inputs), each) for each in provenance.typed]
        changed = enumerate(difference.changed, difference.address)
        return not any(bits and bits & ~_padding_at(at, placed) for at, bits in changed)
    if not provenance or not isinstance(difference, OfRegister) or not difference.values:
        return False
    padding = provenance.result_padding
    if difference.callee is not None:
        padding = provenance.argument_padding.get(difference.callee, {})
    return not (difference.values[0] ^ difference.values[1]) & ~padding.get(difference.register, 0)


def has_narrow_values(program: Program) -> bool:
    provenance = provenance_of(program.function)
    return bool(provenance and (provenance.narrow_arguments or provenance.narrow_results))


def extended(program: Program, inputs: Inputs, outcome: Outcome) -> Inputs:
    """With each narrow value that this run of the original took. The same object if all were."""
    if not (provenance := provenance_of(program.function)):
        return inputs
    for narrow in provenance.narrow_arguments:
        if narrow.register:
            word = inputs.initial_state[unit_of(narrow.register)]
            if narrow.extended(word) != word:
                inputs = inputs.with_word(unit_of(narrow.register), narrow.extended(word))
            continue
        slot = outcome.entry_sp + narrow.stack
        accesses = (each for each in outcome.accesses if each.address & ~3 == slot)
        if (first := next(accesses, None)) and not first.is_store:
            order = program.function.target.byte_order
            data = first.value.to_bytes(first.size, "little")
            word = narrow.extended(int.from_bytes(data, order))
            whole = word.to_bytes(4, order)
            # The result may load more of the word than the original does.
            held = [inputs.memory.get(slot + at, None if inputs.seed else 0) for at in range(4)]
            if held != list(whole):
                inputs = inputs.with_memory(slot, 4, int.from_bytes(whole, "little"))
    for number, call in enumerate(outcome.calls, 1):
        if result := provenance.narrow_results.get(symbol_name(call.callee)[0]):
            word = inputs.state_after_call(number)[0]
            if result.extended(word) != word:
                inputs = inputs.with_result(number, 0, result.extended(word))
    return inputs
