import pytest

from backend.analysis.rtl_aliasing import PREFIX, are_apart, are_apart_in_one_block, is_unread_by
from backend.mir.memory_operands import parse_memory_operands


def operand(action, traits, alias_set, expression, reach=None, clique="0 0"):
    text = f"{PREFIX}{traits} {alias_set} 0 {reach} {clique} {expression}`"
    return parse_memory_operands(f"({action} (s32) on {text})")[0]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (("st", 1, "*p_1"), ("st", 2, "*q_2"), True),
        (("s", 0, "*p_1"), ("st", 2, "*q_2"), False),  # char
        (("t", 3, "*p_1"), ("st", 2, "*q_2"), False),  # a struct may hold it
        (("spt", 1, "*p_1"), ("spt", 2, "*q_2"), False),  # one may be void *
        (("st", 1, "p_1->x"), ("st", 1, "q_2->y"), True),
        (("s", 1, "p_1->x"), ("s", 1, "q_2->y"), False),  # they may be members of a union
        (("st", 1, "p_1->x"), ("st", 1, "q_2->x"), False),
        (("st", 0, "p_1->flag"), ("st", 1, "q_2->y"), True),
        (("st", 0, "p_1->flag"), ("st", 1, "*q_2"), False),
        (("st", 1, "p_1->x"), ("stn", 1, "count"), True),
        (("s", 1, "p_1->x"), ("stn", 1, "count"), False),
        (("t", 1, "MEM <vector(2) int> [(int *)p_1 + 8B]"), ("st", 2, "*q_2"), True),
        (("t", 1, "MEM <vector(2) int> [(struct s *)p_1]"), ("st", 2, "*q_2"), False),
        (("s", 1, "a", "1//ge"), ("s", 1, "b", "2//ge"), True),
        (("s", 1, "a", "1//ge"), ("s", 1, "*p_1", "/g/"), False),
        (("s", 1, "a", "1//e"), ("s", 1, "*p_1", "/g/"), True),
        (("s", 1, "a", "1//e"), ("s", 1, "*p_1", "/ge/"), False),
        (("s", 1, "a", "1//"), ("s", 1, "*p_1", "/ge/"), True),
        (("s", 1, "a", "1//"), ("s", 1, "*p_1", "1,2/ge/"), False),
        (("s", 1, "a", "1//"), ("s", 1, "*p_1"), False),
        (("su", 1, "a", "1//"), ("s", 1, "*p_1"), True),
        (("su", 1, "a", "1//"), ("s", 1, ""), False),  # it may be a copy of the whole
    ],
)
def test_rules(one, other, expected):
    for first, second in ((one, other), (other, one)):
        store, load = operand("store", *first), operand("load", *second)
        assert (are_apart(store, load) or is_unread_by(store, load)) is expected


def test_restrict_holds_only_within_a_block():
    one, other, third = (
        operand("store", "s", 1, "*p_1", None, each) for each in ("2 1", "2 0", "3 0")
    )
    assert are_apart_in_one_block(one, other)
    assert not are_apart(one, other)
    assert not are_apart_in_one_block(one, third)
