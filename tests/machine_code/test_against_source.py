"""C against GCC's code for it: what C leaves open is no fault, and what it does not still is."""

import pytest

import ifcvt

SOURCE = """
#include <string.h>
int a, b, row[4], use(const void *);
struct Padded { char c; short s; }; struct Bits { unsigned x : 3, y : 7; };
struct Wide { char c; int i; long long l[2]; }; struct Pair { int first[2], second; };
int take(struct Padded);
void anchored(int x) { a = x; b = x + 1; }
int *neighbour(int i) { row[i & 3] = 1; return &b; }
struct Padded returned(struct Padded *p) { struct Padded t = *p; t.c++; t.s++; return t; }
int passed(int x) { struct Padded t = {1, 2}; t.c = x; return take(t); }
void literal(struct Bits *p) { *p = (struct Bits){1, 2}; }
void field(struct Bits *p, int x) { p->y = x; }
void constant(struct Wide *p) { *p = (struct Wide){1, 2, {3, 4}}; }
int string(int x) { return x ? use("text") : x + 9; }
int restricted(int *restrict p, int *restrict q) { *p = 1; *q = 2; return *p; }
union Either { int word; float real; };
int punned(union Either *p, struct Pair *q) { q->second = 1; p->word = 2; return q->second; }
int shifted(struct Pair *p, struct Pair *q) { p->first[1] = 1; *q->first = 2; return p->first[1]; }
int overlapping(int *p, int *q) { *p = 1; *q = 31; return *p; }
int beyond(struct Pair *p, int i) { p->second = 1; p->first[i] = 2; return p->second; }
int copied(char *p, char *q, int n) { memcpy(p, q, n); return !p; }
static int helper(int x) { return x ^ 77; }
int inlined(int x) { return helper(x) + 1; }
int pure(int) __attribute__((const));
int dropped(int x) { pure(x); return take((struct Padded){1, 2}) - use(0); }
void guarded(int x) { if (x == 55) use(0); }
"""
FAULTS = {
    "anchored": ("adds\tr2, r0, #1", "adds\tr2, r0, #2"),
    "field": ("#3, #7", "#3, #6"),
    "string": ("movs\tr0, #9", "movs\tr0, #8"),
    "guarded": ("#55", "#54"),
    "overlapping": ("ldr\tr0, [r0]\n\tbx", "movs\tr0, #1\n\tbx"),
    "inlined": ("#77", "#76"),
}


@pytest.fixture
def miscompiled(programs, gcc, tmp_path, monkeypatch):
    programs("clang-22")
    monkeypatch.setattr("ifcvt.driver.from_ir._RUNS_OF_ANY_CODE", 60)

    def of(cpu, edits=()):
        listing = gcc(SOURCE, "-S", f"-mcpu={cpu}").decode()
        for old, new in edits:
            assert old in listing
            listing = listing.replace(old, new)
        (tmp_path / "f.c").write_text(SOURCE)
        (tmp_path / "f.s").write_text(listing)
        results = ifcvt.check_files(tmp_path / "f.c", tmp_path / "f.s", jobs=1).results
        assert sum(bool(each.judgement.coverage.runs) for each in results) >= 10
        return {each.function for each in results if each.judgement.kind}

    return of


def test_right_code_raises_no_alarm(miscompiled):
    assert miscompiled("cortex-m0") == set()


def test_only_wrong_code_does(miscompiled):
    assert miscompiled("cortex-m4", FAULTS.values()) == FAULTS.keys()
