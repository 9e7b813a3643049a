"""Whether the address of a local object can become known outside the function that made it."""

from backend.ir.index import ValueIndex
from backend.ir.model import Attributes, Instruction

_DERIVING = ("getelementptr", "bitcast", "phi", "select")
_HARMLESS = ("load", "icmp", "ret")
_NO_PROVENANCE = ("none", "address", "address_is_null")


def escapes(index: ValueIndex, value: str) -> bool:
    """Any use that we do not know is a capture."""
    derived, seen = [value], {value}
    for pointer in derived:
        for user in index.users(pointer):
            if user.opcode not in _DERIVING:
                if not _is_harmless(user, pointer):
                    return True
            elif user.name not in seen:
                seen.add(user.name)
                derived.append(user.name)
    return False


def _keeps_no_copy(attributes: Attributes) -> bool:
    return "nocapture" in attributes or attributes.get("captures") in _NO_PROVENANCE


def _is_harmless(user: Instruction, pointer: str) -> bool:
    if user.opcode == "store":
        return user.operands[0].name != pointer
    if user.opcode != "call" or not user.signature:
        return user.opcode in _HARMLESS
    if not user.callee or "bundles" in user.signature.attributes:
        return False
    return user.callee.startswith(("@llvm.lifetime.", "@llvm.dbg.")) or all(
        _keeps_no_copy(parameter.attributes)
        for parameter, argument in zip(user.signature.parameters, user.operands, strict=False)
        if argument.name == pointer
    )
