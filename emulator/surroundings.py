"""What a proof about the instructions of a pair of functions leaves out."""

from collections.abc import Iterator
from itertools import takewhile

from backend.binary.provenance import provenance_of
from backend.mir.constants import UNNAMED, Address, parse_constant
from backend.mir.model import Block, Function
from backend.mir.reader import Document
from isa.cores import Feature
from isa.registers import units

# These stay in their instruction set, on a core that lacks the feature.
_WITHOUT_EXCHANGE = {
    Feature.V7: ("MOVPCLR", "MOVPCRX", "TAILJMPr4", "BMOVPCRX_CALL"),
    Feature.V5T: ("tPOP_RET", "LDMIA_RET"),
}
_NARROW_SWAPS = frozenset(["CMP_SWAP_8", "CMP_SWAP_16"])


def _has_code_before_its_label(pad: Block) -> bool:
    ahead = list(takewhile(lambda each: not each.op.row.is_eh_label, pad.instructions))
    has_label = len(ahead) < len(pad.instructions)
    return has_label and any(each.op.is_step for each in ahead)


def gaps_in_interworking(before: Function, after: Function) -> Iterator[str]:
    lacking = before.target.lacking | after.target.lacking
    if Feature.V4T not in lacking and any(
        before.opcodes().isdisjoint(names) != after.opcodes().isdisjoint(names)
        for feature, names in _WITHOUT_EXCHANGE.items()
        if feature in lacking
    ):
        yield "only one side writes pc in a way that, on this core, cannot switch to ARM or Thumb"


def _writes(function: Function, register: str) -> bool:
    return any(each.defs & units(register) for each in function.operations())


def _byte_order(side: Function | Document) -> str:
    """Empty if its input does not say. The triple of machine code may be only our default."""
    if isinstance(side, Function) and (provenance := provenance_of(side)):
        return provenance.byte_order
    return side.target.byte_order if side.target.triple else ""


def module_differences(before: Function | Document, after: Function | Document) -> Iterator[str]:
    """What gives the same instructions another meaning."""
    if {_byte_order(before), _byte_order(after)} == {"big", "little"}:
        yield "one side is big-endian, and the other little-endian"
    if before.ir and after.ir and (names := before.ir.module.constants_unlike(after.ir.module)):
        yield f"the constant {min(names)} differs between the sides"


def gaps_around(before: Function, after: Function) -> Iterator[str]:
    if before is after:
        return
    yield from module_differences(before, after)
    yield from gaps_in_interworking(before, after)
    for name in before.target.reserved:
        if _writes(after, name) and not _writes(before, name):
            yield f"it writes {name}, which is reserved, where a callee or an interrupt may need it"
    for block in (*before.blocks, *after.blocks):
        if block.is_landing_pad and _has_code_before_its_label(block):
            yield f"the unwinder skips the code before the label of bb.{block.number}"


def _with_unprinted_flags(function: Function | None) -> set[str]:
    operations = function.operations() if function else ()
    return {op.opcode for op in operations if any("<unknown>" in e.prefix for e in op.operands)}


def _unnamed_addresses(function: Function | None) -> set[str]:
    constants = map(parse_constant, function.constants.values() if function else ())
    symbols = (e.symbol for each in constants for e in each.pieces if isinstance(e, Address))
    return {each for each in symbols if each.startswith(UNNAMED)}


def excuses_for(before: Function, after: Function | None = None) -> Iterator[str]:
    """Why printed MIR may not mean what a run takes it for.

    What `after` has too means the same on both sides, and so excuses no difference.
    """
    if _unnamed_addresses(before) != _unnamed_addresses(after):
        yield "LLVM does not print whose address a constant holds, if that has no name"
    if _with_unprinted_flags(before) - _with_unprinted_flags(after):
        yield "this release does not print which kind of address it takes"
    expanded = before.opcodes() - (after.opcodes() if after else set())
    if before.dialect.sigil == "%" and not _NARROW_SWAPS.isdisjoint(expanded):
        yield "this release counts on a narrow compare-and-swap to truncate its operand"
