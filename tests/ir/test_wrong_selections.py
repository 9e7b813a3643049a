"""Selection's output is proved as it is, and is not once a fault has been put into it."""

import re

import pytest

from tests.ir.test_from_ir import selected, sides

MODULE = """
target triple = "thumbv7em-unknown-none-eabi"
declare void @take(ptr)
declare void @large(i32, ptr byval([40 x i32]) align 4)
declare void @six(ptr, i32, i32, i32, i32, i32)
define void @passes(ptr %p) {
  call void @large(i32 1, ptr byval([40 x i32]) align 4 %p)
  ret void
}
define i32 @receives(i32 %x, ptr byval([40 x i32]) align 4 %s) {
  call void @take(ptr %s)
  %r = load i32, ptr %s, align 4
  ret i32 %r
}
define void @array(i32 %n, i32 %x) {
  %a = alloca i32, i32 %n, align 4
  call void @six(ptr %a, i32 1, i32 2, i32 3, i32 %n, i32 %x)
  call void @six(ptr %a, i32 1, i32 2, i32 3, i32 %x, i32 %n)
  ret void
}
define void @stacked(ptr %p, i32 %x) {
  call void @six(ptr %p, i32 1, i32 2, i32 3, i32 %x, i32 %x)
  ret void
}
"""
ALWAYS = "14, $noreg"
FAULTS = [
    ("passes", "t2MOVi32imm 148", "t2MOVi32imm 144"),
    ("passes", "t2MOVi32imm 148", "t2MOVi32imm 152"),
    ("passes", r"(t2SUBri %\d+), 4", r"\1, 0"),
    ("passes", r"(t2ADDri %0), 12", r"\1, 8"),
    ("receives", r"(%fixed-stack.0), 8", r"\1, 4"),
    ("receives", r"%ir.s \+ 8", "%ir.s + 4"),
    ("array", "ADJCALLSTACKDOWN 8", "ADJCALLSTACKDOWN 4"),
    ("array", "ADJCALLSTACKDOWN 8", "ADJCALLSTACKDOWN 0"),
    ("array", r"( +ADJCALLSTACKDOWN 8[^\n]*\n)([^\n]*COPY \$sp\n)", r"\2\1"),
    ("array", r"(?s)(DOWN 8.*?(%\d+):gpr = COPY \$sp.*DOWN 8.*?COPY )\$sp", r"\1\2"),
    ("stacked", r"(?s)(maxCallFrameSize:) 8(.*DOWN) 8", r"\1 4294967295\2 4"),
]


@pytest.mark.parametrize("name", dict.fromkeys(name for name, _, _ in FAULTS))
def test_it_is_proved_as_it_is(llvm, name):
    judge, code = sides(selected(llvm("22").llc, MODULE), name)
    assert judge.proof(code).passed


@pytest.mark.parametrize(("name", "right", "wrong"), FAULTS)
def test_it_is_not_proved_with_a_fault(llvm, name, right, wrong):
    text = selected(llvm("22").llc, MODULE)
    own = re.search(rf"(?ms)^name: +{name}$.*?^\.\.\.$", text)[0]
    changed, count = re.subn(right, wrong, own, count=1)
    assert count
    judge, code = sides(text.replace(own, changed), name)
    assert not judge.proof(code).passed
