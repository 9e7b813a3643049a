import pytest

from backend.analysis.rtl_aliasing import PREFIX, are_apart, is_unread_by
from backend.mir.memory_operands import parse_memory_operands


def stored(text):
    return parse_memory_operands(f"(store (s32) into {PREFIX}{text}`)")[0]


def loaded(text):
    return parse_memory_operands(f"(load (s32) from {PREFIX}{text}`)")[0]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("s 1 0 a", "s 1 0 b", True),
        ("s 1 0 a.x", "s 1 0 *p_1", False),
        ("so 1 0 *p_1", "so 2 0 *q_2", True),
        ("so 0 0 *p_1", "so 2 0 *q_2", False),  # char
        ("o 3 0 *p_1", "so 2 0 *q_2", False),  # a struct may hold it
        ("spo 1 0 *p_1", "spo 2 0 *q_2", False),  # one may be void *
        ("so 1 0 p_1->x", "so 1 0 q_2->y", True),
        ("s 1 0 p_1->x", "s 1 0 q_2->y", False),  # they may be members of a union
        ("so 1 0 p_1->x", "so 1 0 q_2->x", False),
        ("so 0 0 p_1->x", "so 0 0 q_2->y", False),  # -fno-strict-aliasing
        ("sl 1 0 a", "s 1 0 *p_1(D)", True),
        ("sl 1 0 a", "s 1 0 *p_1", False),
        ("sl 1 0 a", "s 1 0 MEM[(int *)p_1(D) + i_2 * 1]", False),
        ("s 1 0 a", "s 1 0 *p_1(D)", False),
        ("slu 1 0 a", "s 1 0 *p_1", True),
    ],
)
def test_rules(one, other, expected):
    for store, load in ((stored(one), loaded(other)), (stored(other), loaded(one))):
        assert (are_apart(store, load) or is_unread_by(store, load)) is expected
