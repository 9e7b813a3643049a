"""The mask of Thumb's IT instruction, as the hardware and as LLVM spell it."""

from collections.abc import Sequence

LONGEST = 4


def conditions_of(first: int, mask: int) -> list[int]:
    """The condition of each instruction under `t2IT first, mask`; empty if the mask is invalid.

    From LLVM 9 a set bit means "else". Before, the low four bits were the hardware's, where a bit
    equal to the condition's lowest means "then", and bit 4 repeated that lowest bit. The two agree
    for even conditions, so bit 4 alone tells them apart.
    """
    low = mask & 0xF
    if not low or not 0 <= first <= 14 or not 0 <= mask < 32:
        return []
    length = LONGEST - ((low & -low).bit_length() - 1)
    return [first, *(first ^ (low >> 3 - slot & 1) ^ mask >> 4 for slot in range(length - 1))]


def llvm_mask(conditions: Sequence[int], *, before_llvm_9: bool = False) -> int:
    invert = conditions[0] & 1 if before_llvm_9 else 0
    mask = 1 << LONGEST - len(conditions)
    for slot, condition in enumerate(conditions[1:]):
        mask |= ((condition != conditions[0]) ^ invert) << 3 - slot
    return mask | invert << 4


def encode(conditions: Sequence[int]) -> bytes:
    hardware_mask = llvm_mask(conditions, before_llvm_9=True) & 0xF
    return (0xBF00 | conditions[0] << 4 | hardware_mask).to_bytes(2, "little")
