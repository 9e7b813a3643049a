"""Reducing a pair, where no compiler can make one side from the other."""

import shlex

import pytest

import ifcvt
from tests.support import GALLERY, rows

SOURCE = """int g(int), total;
int f(int *p, int n, int limit) {
  int sum = g(n);
  for (int i = 0; i < n; i++) {
    if (p[i] > limit) p[i + 1] = sum + 77;
    sum += g(p[i]);
    if (sum & 4) total++;
  }
  return sum;
}"""
FLAGS = ["-mcpu=cortex-m4", "-mthumb", "-O2"]


@pytest.mark.slow
def test_a_pair_of_listings_keeps_its_fault_and_little_else(cli, gcc, tmp_path):
    gcc(SOURCE, "-S", *FLAGS, "-fno-if-conversion2", output="a.s")
    (tmp_path / "b.s").write_bytes(gcc(SOURCE, "-S", *FLAGS).replace(b"#77", b"#78"))
    cli("reduce", "a.s", "b.s", "-o", "small", "-j1", status=0)
    before, after = ((tmp_path / "small" / each).read_text() for each in ("before.s", "after.s"))
    assert "#77" in before and "#78" in after
    assert max(before.count("\n"), after.count("\n")) < 16
    options = shlex.split(before.partition("\n")[0])[5:]
    cli("check", "small/before.s", "small/after.s", *options, status=1)
    (tmp_path / "mended.s").write_text(after.replace("#78", "#77"))
    cli("check", "small/before.s", "mended.s", *options, status=0)
    assert "must name a folder" in cli("reduce", "a.s", "b.s", "-o", "mended.s", status=2).stderr
    assert "nothing to reduce" in cli("reduce", "a.s", "a.s", status=2).stderr


def test_a_pair_of_mir(cli, tmp_path):
    folder = GALLERY / "diamond-tail-runs-twice"
    reduction = ifcvt.reduce_file(folder / "input.mir", folder / "bad.mir", jobs=1)
    assert len(list(reduction.before.instructions())) < len(list(reduction.original.instructions()))
    for name, text in reduction.files.items():
        (tmp_path / name).write_text(text)
    assert rows(cli("check", *reduction.files, "--json", status=1))[0]["kind"] == "wrong-code"
