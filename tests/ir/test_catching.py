"""A landing pad tells the thrown types apart by numbers that selection chooses."""

import re
import subprocess

from backend.mir.reader import read_function, split_documents
from backend.mir.target import Target
from emulator.from_ir import FromIr
from emulator.verdict import Settings
from ifcvt.inputs.ir import Ir

SOURCE = """
struct A { int x; }; struct B { int y; }; void g();
extern "C" int f() {
  try { g(); } catch (A &a) { return a.x; } catch (B &b) { return b.y + 1; }
  return 0;
}
"""


def is_proved(text):
    document = next(e for e in split_documents(text, "t.mir", Target())[1] if e.name == "f")
    return FromIr(Ir.behind(document, "").read(), Settings()).proof(read_function(document)).passed


def test_each_handler_has_its_own_number(programs):
    programs("clang-22")
    words = "clang-22 --target=armv7a-none-eabi -O1 -x c++ - -S -o - -mllvm".split()
    text = subprocess.check_output([*words, "-stop-after=finalize-isel"], input=SOURCE, text=True)
    wrong, changes = re.subn(r"(CMPri (?:killed )?%\d+), 2,", r"\1, 3,", text)
    assert changes == 1
    assert (is_proved(text), is_proved(wrong)) == (True, False)
