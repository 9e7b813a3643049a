"""Which bits of a result may be set, given those that may be set in its operands."""

from isa.terms.operators import WORD


def low_zeros(ones: int) -> int:
    """The bits below the lowest that may be set."""
    return (ones & -ones) - 1 & WORD


def _up_to(largest: int) -> int:
    return (1 << largest.bit_length()) - 1 & WORD


def of_sum(left: int, right: int) -> int:
    if not left & right:
        return left | right
    return _up_to(left + right) & ~low_zeros(left | right)


def of_multiple(ones: int, factor: int) -> int:
    product = ones * factor
    return product & WORD if factor.bit_count() == 1 else _up_to(product) & ~low_zeros(product)
