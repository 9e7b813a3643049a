"""From a failed obligation to an input for a run. Only a run can make that a witness."""

from emulator.code import places
from emulator.encode.addresses import base_address
from emulator.kernel.addresses import ENTRY
from emulator.kernel.failures import Failure
from emulator.kernel.product import Product
from emulator.kernel.state import CALL_RESULT, EVENT, FLAG_LOCATIONS, MEMORY, UNCHANGING
from emulator.run.inputs import (
    FLAGS_WORD,
    LR_WORD,
    RETURN_ADDRESS,
    SP_WORD,
    STACK,
    Inputs,
    field_of,
)
from emulator.run.stack import RunStack
from isa.registers import UNIT_COUNT, names_of
from isa.terms.operators import VARIABLE
from isa.terms.term import Term

_FLAGS = {location: flag for flag, location in FLAG_LOCATIONS.items()}
_STACK_RANGE = 0x1000


def field_at(location: int) -> tuple[int, int, int]:
    """As `field_of`, for a register unit or a flag."""
    if location >= UNIT_COUNT:
        return FLAGS_WORD, _FLAGS[location] << 28, 27 + _FLAGS[location].bit_length()
    return (
        (location, 0xFFFFFFFF, 0) if location < FLAGS_WORD else field_of(names_of(1 << location)[0])
    )


def with_field(word: int, location: int, value: int) -> int:
    _, mask, shift = field_at(location)
    return word & ~mask | value << shift & mask


def _as_in_a_run(product: Product) -> list[tuple[Term, bool]]:
    """That each address is the one that a run gives it."""
    addresses, program = product.addresses, product.programs[0]
    stack = RunStack(program, STACK)
    distance = addresses.entry_sp - STACK
    claims = [(distance & 7).is_zero(), distance.below(_STACK_RANGE)]
    for term, base in addresses.bases.items():
        if base.kind == places.OBJECT:
            claims.append(term.equals(stack.address_of(places.Place(base))))
        elif term.operator is VARIABLE and base.kind != places.ENTRY_SP:
            claims.append(term.equals(base_address(base, is_thumb=program.is_thumb)))
    return [(each, True) for each in claims]


def inputs_for(product: Product, failure: Failure) -> Inputs | None:
    model = product.solver.model([*failure.truths, *_as_in_a_run(product)])
    if not model:
        return None
    words: dict[int, int] = {SP_WORD: model.variables[product.addresses.entry_sp]}
    results: dict[tuple[int, int], int] = {}
    answers: dict[tuple[int, int], int] = {}
    for variable, value in model.variables.items():
        match variable.data[0]:
            case origin, int(location) if origin == ENTRY:
                index = field_at(location)[0]
                words[index] = with_field(words.get(index, 0), location, value)
            case origin, kind, int(call), int(location) if (origin, kind) == (ENTRY, CALL_RESULT):
                key = call, field_at(location)[0]
                results[key] = with_field(results.get(key, 0), location, value)
            case origin, kind, int(event), int(exchange) if (origin, kind) == (ENTRY, EVENT):
                answers[event + 1, exchange] = value
    memory: dict[int, int] = {}
    changes: dict[tuple[int, int], int] = {}
    for (version, address), byte in model.bytes.items():
        match version.data[0]:
            case origin, kind, at if (origin, kind) == (ENTRY, MEMORY) and at in (0, UNCHANGING):
                memory[address] = byte
            case origin, kind, int(event) if (origin, kind) == (ENTRY, MEMORY):
                changes[event, address] = byte
    usual = {SP_WORD: STACK, LR_WORD: RETURN_ADDRESS}
    words = {index: word for index, word in words.items() if usual.get(index) != word}
    return Inputs(0, words, memory, results, changes, answers)
