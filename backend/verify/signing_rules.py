"""A return address that has been signed must be authenticated, or the signature guards nothing."""

from backend.analysis.dataflow import reached
from backend.mir.model import Function
from backend.verify.faults import BROKEN_FRAME, Fault
from isa.row import Flow

_SIGN = frozenset({"t2PAC", "t2PACBTI"})
_EXITS = (Flow.RETURN, Flow.TAIL_CALL)
_AUTHENTICATE = frozenset({"t2AUT", "t2BXAUT", "tBXNS_RET"})  # the last, once it is expanded


def signing_faults(function: Function, opcodes: set[str]) -> list[Fault]:
    if _SIGN.isdisjoint(opcodes):
        return []
    blocks, faults = {each.number: each for each in function.blocks}, []

    def onward(entry: tuple[int, bool]) -> list[tuple[int, bool]]:
        block, is_signed = blocks[entry[0]], entry[1]
        for index, op in enumerate(each.op for each in block.instructions):
            is_signed = op.opcode in _SIGN or (is_signed and op.opcode not in _AUTHENTICATE)
            if is_signed and (op.flow in _EXITS or (op.row.is_non_secure and op.flow is Flow.JUMP)):
                message = f"{op.opcode} leaves without an 'aut' of the address that was signed"
                faults.append(Fault.at(block, index, BROKEN_FRAME, "no authentication", message))
        return [(each, is_signed) for each in block.successors if each in blocks]

    reached(((each, False) for each in blocks), onward)
    return faults
