"""Selection's output is proved as it is, and is not once a fault has been put into it."""

import re

import pytest

from emulator.kernel.failures import Obstacle
from emulator.kernel.selection import lemmas
from emulator.run.ir.latitude import Latitude
from emulator.verdict import Settings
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
define i32 @named(ptr %invariant.gep, ptr %q) {
  store i32 9, ptr %q, align 4
  %r = load i32, ptr %invariant.gep, align 4
  ret i32 %r
}
define i32 @tagged(ptr %p, ptr %q) {
  store i32 9, ptr %q, align 4, !tbaa !3
  %r = load i32, ptr %p, align 4
  ret i32 %r
}
define void @fields(i32 %x) {
  store i32 %x, ptr @pair, align 4, !tbaa !3
  store i32 9, ptr getelementptr (i8, ptr @pair, i32 4), align 4, !tbaa !4
  ret void
}
define i32 @local(ptr %p) {
  %a = alloca i32, align 4
  call void @take(ptr %a)
  %r = load i32, ptr %p, align 4
  ret i32 %r
}
define void @whole(ptr %p) {
  store atomic i16 0, ptr %p unordered, align 2
  ret void
}
define ptr @far(ptr %p) {
  %r = getelementptr nuw i8, ptr %p, i32 -2147483648
  ret ptr %r
}
define i32 @guarded(i32 %x) sspreq {
  %a = alloca [20 x i8], align 4
  call void @take(ptr %a)
  ret i32 %x
}
define signext i8 @narrow(i8 %x, i8 %y) {
  %r = add nsw i8 %x, %y
  ret i8 %r
}
define i32 @frozen(i8 %x, i8 %by) {
  %s = shl i8 %x, %by
  %f = freeze i8 %s
  %r = zext i8 %f to i32
  ret i32 %r
}
define i32 @undefined(i1 zeroext %c, i8 %x) {
entry:
  br i1 %c, label %some, label %join
some:
  call void @take(ptr null)
  br label %join
join:
  %v = phi i8 [ undef, %entry ], [ %x, %some ]
  %r = zext i8 %v to i32
  ret i32 %r
}
define void @ordered(ptr %p, ptr %q, i32 %x) {
  store volatile i32 %x, ptr %p, align 4
  store atomic i32 %x, ptr %q release, align 4
  ret void
}
define void @variadic(i32 %x, ...) {
  %list = alloca ptr, align 4
  call void @llvm.va_start(ptr %list)
  call void @take(ptr %list)
  ret void
}
define void @joined(i32 %x, i32 %y, i1 zeroext %c) {
entry:
  %a = trunc i32 %x to i1
  br i1 %c, label %some, label %join
some:
  call void @take(ptr null)
  %b = trunc i32 %y to i1
  br label %join
join:
  %v = phi i1 [ %a, %entry ], [ %b, %some ]
  br i1 %v, label %yes, label %no
yes:
  call void @take(ptr null)
  br label %no
no:
  ret void
}
define i32 @cases(i32 %x) {
  switch i32 %x, label %other [ i32 1, label %a  i32 2, label %b  i32 3, label %c  i32 5, label %d ]
a:
  ret i32 7
b:
  ret i32 9
c:
  ret i32 4
d:
  ret i32 1
other:
  ret i32 %x
}
define <16 x i8> @lanes(ptr %p, ptr %q, <16 x i8> %v) #0 {
  %on = icmp ne <16 x i8> %v, zeroinitializer
  %r = call <16 x i8> @llvm.masked.load(ptr align 4 %p, <16 x i1> %on, <16 x i8> zeroinitializer)
  ret <16 x i8> %r
}
define void @stored_lanes(ptr %p, ptr %q, <16 x i8> %v) #0 {
  %on = icmp ne <16 x i8> %v, zeroinitializer
  call void @llvm.masked.store(<16 x i8> %v, ptr align 4 %p, <16 x i1> %on), !tbaa !3
  ret void
}
define void @device(i32 %x) {
  store volatile i32 %x, ptr inttoptr (i32 -536870912 to ptr), align 4
  ret void
}
define i32 @bit(ptr %p, ptr %q) {
  store i1 true, ptr %q
  %b = load i1, ptr %p
  %r = zext i1 %b to i32
  ret i32 %r
}
define i32 @early(ptr %p, ptr %q, ptr %device) {
  store volatile i32 0, ptr %device, align 4
  %r = load i32, ptr %p, align 4, !invariant.load !{}
  ret i32 %r
}
define void @looping(ptr %p, ptr %device, i32 %n) {
entry:
  store volatile i32 0, ptr %device, align 4
  store i32 5, ptr %p, align 4
  br label %loop
loop:
  %i = phi i32 [ %n, %entry ], [ %next, %loop ]
  %next = lshr i32 %i, 1
  store volatile i32 %next, ptr %device, align 4
  %again = icmp ne i32 %next, 0
  br i1 %again, label %loop, label %done
done:
  ret void
}
define i32 @caught() personality ptr @take {
  invoke void @take(ptr null) to label %done unwind label %pad
done:
  ret i32 0
pad:
  %x = landingpad { ptr, i32 } cleanup
  ret i32 1
}
attributes #0 = { "target-cpu"="cortex-m55" "target-features"="+armv8.1-m.main,+mve" }
@pair = global [2 x i32] zeroinitializer, align 4
!0 = !{!"root"}
!1 = !{!"int", !0, i64 0}
!2 = !{!"float", !0, i64 0}
!3 = !{!1, !1, i64 0}
!4 = !{!2, !2, i64 0}
"""
UNFOUNDED_LOAD = r"    %90:gpr = t2LDRi12 %0, 8, 14, $noreg :: (invariant load (s32))\n\g<0>"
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
    ("named", r"( +t2STRi12.*\n)(.*t2LDRi12.*\n)", r"\2\1"),
    ("tagged", r"from %ir.p", "from constant-pool"),
    ("tagged", r"(?s)(, !tbaa !\d+)(.*) from %ir.p", r"\1\2\1"),
    ("tagged", r"\(load \(s32\) from %ir.p\)", "(load (s32) from %ir.q), (load (s32) from %ir.q)"),
    ("tagged", r"store \(s32\)", "store (s8)"),
    ("tagged", r"from %ir.p", "from stack"),
    ("fields", r"(?s)(!tbaa !\d+)(.*)(!tbaa !\d+)", r"\3\2\1"),
    ("local", r"from %ir.p", "from %stack.0"),
    (
        "local",
        r"\$r0 = COPY (%\d+)\n(?= +tBX)",
        r"\g<0>    t2STRi12 \1, %stack.0, 4, 14, $noreg :: (store (s32))\n",
    ),
    ("receives", "isImmutable: false", "isImmutable: true"),
    (
        "whole",
        r"t2STRHi12 (?:killed )?(%\d+, %\d+), 0(.*) ::.*",
        r"t2STRBi12 \1, 0\2 :: (store (s8))\n    t2STRBi12 \1, 1\2 :: (store (s8))",
    ),
    ("whole", "store unordered", "store"),
    ("guarded", r"1 /\* CC::ne \*/", "0"),
    ("guarded", r" +t2Bcc.*\n", ""),
    ("guarded", r"t2CMPrr killed (%\d+), killed %\d+", r"t2CMPrr \1, \1"),
    ("guarded", "&__stack_chk_fail", "&abort"),
    ("narrow", "t2SXTB", "t2UXTB"),
    ("frozen", r"t2UXTB (?:killed )?(%\d+).*\n(?= +\$r0)", r"COPY \1\n"),
    ("undefined", r"t2UXTB (?:killed )?(%\d+).*", r"COPY \1"),
    ("ordered", r" +t2DMB.*\n", ""),
    ("ordered", r"( +t2DMB.*\n)(.*t2STR.*\n)", r"\2\1"),
    ("ordered", "store monotonic", "store"),
    ("variadic", r" +t2STRi12 .*%fixed-stack.0, 8.*\n", ""),
    ("variadic", r"(t2ADDri %fixed-stack.0), 0", r"\1, 4"),
    ("joined", r"t2LSLri (%\d+), 31", r"t2ADDri \1, 0"),
    ("cases", r"(t2CMPri %\d+), 4", r"\1, 5"),
    ("cases", r"(t2CMPri %\d+), 4", r"\1, 3"),
    ("fields", r"@pair, i32 4\)`", "@pair, i32 0)`"),
    ("device", r"i32 -536870912 to", "i32 -536870908 to"),
    ("array", r" +ADJCALLSTACKDOWN 8.*\n", r"\g<0>\g<0>"),
    ("array", r" +ADJCALLSTACKDOWN 8.*\n", r"    %90:gpr = COPY $sp\n\g<0>    $sp = COPY %90\n"),
    ("early", r" +%\d+:rgpr = t2MOVi 0", UNFOUNDED_LOAD),
    ("looping", r" +%\d+:rgpr = t2MOVi 0", UNFOUNDED_LOAD),
    ("looping", r"t2MOVi 5,", "t2MOVi 6,"),
    ("looping", r" +t2B %bb.2.*\n", r"    t2B %bb.1, 14, $noreg\n"),
    ("local", "csr_aapcs,", "csr_aapcs_thisreturn,"),
    ("caught", r" +EH_LABEL.*\n", ""),
    ("caught", r"successors: (%bb.\d+)\S*, .*", r"successors: \1"),
    ("far", r"-?2147483648", "4"),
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


def test_a_proof_that_runs_out_of_effort_fails(llvm):
    text = selected(llvm("22").llc, MODULE).replace("t2SXTB", "t2UXTB")
    judge, code = sides(text, "narrow")
    judge.settings = Settings(effort=1e-9)
    assert judge.proof(code).obstacle is Obstacle.SOLVER_GAVE_UP


def test_a_function_with_a_stack_protector_is_run(llvm):
    judge, code = sides(selected(llvm("22").llc, MODULE), "guarded")
    found = judge.search(code, Latitude.NONE, work=300)
    assert found.coverage.runs and not found.kind


def test_a_bit_is_loaded_as_a_byte(llvm):
    judge, code = sides(selected(llvm("22").llc, MODULE), "bit")
    assert judge.proof(code).passed


@pytest.mark.parametrize("name", ["lanes", "stored_lanes"])
def test_the_operands_of_masked_accesses_are_checked(llvm, name):
    text = selected(llvm("22").llc, MODULE)
    objections = {
        "%ir.p, align 4": None,
        "%ir.q, align 4": Obstacle.MEMORY_OPERAND,
        "%ir.p, align 16": Obstacle.MISALIGNED,
    }
    for operand, expected in objections.items():
        judge, code = sides(text.replace("%ir.p, align 4", operand), name)
        obstacle = judge.proof(code).obstacle
        assert (obstacle if obstacle in objections.values() else None) == expected


BIT_AND_BYTE = """
define i32 @f(ptr %p, ptr %q) {
  %bit = load i1, ptr %p
  %byte = load i8, ptr %p
  store i1 %bit, ptr %q
  %low = and i8 %byte, 3
  %r = zext i8 %low to i32
  ret i32 %r
}"""
SATURATES = """
define i32 @f(float %x) {
  %r = fptosi float %x to i32
  ret i32 %r
}
declare i32 @llvm.fptosi.sat.i32.f32(float)"""
POWER = """
define float @f(float %x) {
  %r = call nnan float @llvm.powi.f32.i32(float %x, i32 -1)
  ret float %r
}"""


@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        (BIT_AND_BYTE, r"(t2ANDri (?:killed )?%\d+), 3", r"\1, 1"),
        (SATURATES, "fptosi float %x to i32", "call i32 @llvm.fptosi.sat.i32.f32(float %x)"),
        (POWER, "&__aeabi_fdiv", "&__aeabi_fmul"),
    ],
    ids=["bit and byte", "saturates", "power"],
)
def test_no_more_is_assumed_than_the_ir_says(llvm, function, right, wrong):
    text = selected(llvm("22").llc, 'target triple = "thumbv7m-unknown-none-eabi"' + function)
    changed, count = re.subn(right, wrong, text, count=1)
    assert count
    judge, code = sides(changed, "f")
    assert not judge.proof(code).passed


def test_the_library_promises_nothing_of_a_shift_by_too_much(llvm):
    shift = "%r = lshr i64 %x, %n"
    module = f"""target triple = "thumbv6m-unknown-none-eabi"
    define i64 @f(i64 %x, i64 %n) {{
      {shift}
      ret i64 %r
    }}"""
    guarded = "%s = lshr i64 %x, %n\n  %m = and i64 %n, 192\n  %c = icmp eq i64 %m, 0\n"
    guarded += "  %t = select i1 %c, i64 %s, i64 0\n  %d = icmp ult i64 %n, 256\n"
    guarded += "  %r = select i1 %d, i64 %t, i64 poison"
    text = selected(llvm("22").llc, module)
    for each, is_right in ((text, True), (text.replace(shift, guarded), False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


EARLY_LOAD = """
@table = constant [4 x i8] c"abcd"
declare i32 @g()
define i32 @f(i32 %i) {
  %r = call i32 @g()
  %at = getelementptr i8, ptr @table, i32 %i
  %byte = load i8, ptr %at
  %word = zext i8 %byte to i32
  %sum = add i32 %r, %word
  ret i32 %sum
}"""
DEAD_STORE = """
declare void @g(ptr)
define void @f(i32 %x, ptr %p) {
  %a = alloca i32
  %b = alloca i32
  call void @llvm.lifetime.start.p0(ptr %a)
  call void @llvm.lifetime.start.p0(ptr %b)
  call void @g(ptr %a)
  store i32 %x, ptr %a
  call void @llvm.lifetime.end.p0(ptr %a)
  call void @g(ptr %b)
  ret void
}"""


@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        (EARLY_LOAD, "load i8, ptr %at", "load i8, ptr @table"),
        (EARLY_LOAD, "= constant", "= global"),
        (EARLY_LOAD, r"(?s)(%at = .*?\n).*?ret i32 %sum", r"\1 unreachable"),
        (DEAD_STORE, r"end.p0\(ptr %a", "end.p0(ptr %b"),
    ],
    ids=["another address", "not constant", "never loaded", "still alive"],
)
def test_an_access_is_moved_or_dropped_only_if_the_ir_allows(llvm, function, right, wrong):
    text = selected(llvm("22").llc, 'target triple = "thumbv6m-unknown-none-eabi"' + function)
    text = re.sub(r"(?s)(    ADJCALLSTACKDOWN.*?)((    %[^\n]*tLDR[^\n]*\n){2})", r"\2\1", text)
    code = text.partition("body:")[2]
    assert "tSTR" not in code if function is DEAD_STORE else code.index("tLDRB") < code.index("tBL")
    changed, count = re.subn(right, wrong, text, count=1)
    assert count
    for each, is_right in ((text, True), (changed, False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


CROSSING = """
@word = global i32 0
@flag = global i32 0
define i32 @f() {
  store volatile i32 1, ptr @flag
  %r = load i32, ptr @word
  ret i32 %r
}"""


@pytest.mark.parametrize(
    ("old", "new", "is_right"),
    [("", "", True), ("ptr @flag", "ptr @word", False), ("load i32", "load volatile i32", False)],
)
def test_only_a_plain_access_elsewhere_may_cross_a_volatile_one(llvm, old, new, is_right):
    module = 'target triple = "thumbv7m-unknown-none-eabi"' + CROSSING.replace(old, new)
    lines = selected(llvm("22").llc, module).splitlines(keepends=True)
    store, load = (next(e for e in lines if name in e) for name in ("t2STR", "t2LDR"))
    lines.remove(store)
    lines.insert(lines.index(load) + 1, store.replace("killed ", ""))
    judge, code = sides("".join(lines), "f")
    assert judge.proof(code).passed == is_right


def test_a_second_volatile_access_does_not_pass_for_a_plain_one(llvm):
    module = 'target triple = "thumbv7m-unknown-none-eabi"' + CROSSING
    text = selected(llvm("22").llc, module.replace("load i32, ptr @word", "load i32, ptr @flag"))
    changed, count = re.subn(r"\((dereferenceable )?load \(s32\)", "(volatile load (s32)", text)
    assert count
    for each, is_right in ((text, True), (changed, False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


ALIGNED_COPY = """
define void @f(ptr %p, ptr %q) {
  %x = load i64, ptr %p, align 8
  store i64 %x, ptr %q, align 8
  ret void
}"""


@pytest.mark.parametrize("alignment", [8, 4])
def test_halves_of_aligned_words_are_apart(llvm, alignment):
    module = 'target triple = "thumbv6m-unknown-none-eabi"' + ALIGNED_COPY
    text = selected(llvm("22").llc, module.replace("ptr %q, align 8", f"ptr %q, align {alignment}"))
    lines = text.splitlines(keepends=True)
    accesses = [each for each in lines if "tLDR" in each or "tSTR" in each]
    at = lines.index(accesses[0])
    lines[at : at + 4] = sorted(accesses, key=lambda each: ("+ 4" in each, "tSTR" in each))
    judge, code = sides("".join(lines), "f")
    assert judge.proof(code).passed == (alignment == 8)


NARROWED = """
define void @f(ptr %p, ptr %q, ptr %r) {
  store i8 7, ptr %q
  %word = load i32, ptr %p, align 4
  %upper = lshr i32 %word, 16
  %half = trunc i32 %upper to i16
  store i16 %half, ptr %r, align 2
  ret void
}"""


@pytest.mark.parametrize(("architecture", "offset"), [("thumbv7m", 2), ("thumbebv7m", 0)])
def test_a_narrowed_load_is_a_part_of_the_irs(llvm, monkeypatch, architecture, offset):
    text = selected(llvm("22").llc, f'target triple = "{architecture}-none-eabi"' + NARROWED)
    load = re.search(rf"(t2LDRHi12 %\d+), {offset}(.*) ::.*", text)
    judge, code = sides(text.replace(load[0], f"{load[1]}, {2 - offset}{load[2]}"), "f")
    assert not judge.proof(code).passed
    monkeypatch.setattr(lemmas, "ask", None)  # both sides get the same terms
    judge, code = sides(text, "f")
    assert judge.proof(code).passed


TWICE = """target triple = "thumbv7m-none-eabi"
define i32 @f(ptr %p) {
  %one = load atomic i32, ptr %p unordered, align 4
  %two = load atomic i32, ptr %p unordered, align 4
  ret i32 %two
}"""
TORN = """    %1:rgpr = t2LDRHi12 %0, 0, 14, $noreg :: (load (s16))
    %3:rgpr = t2LDRHi12 %0, 2, 14, $noreg :: (load (s16))
    %2:rgpr = t2ORRrs %1, %3, 130, 14, $noreg, $noreg
"""


def test_halves_of_an_atomic_do_not_count_as_the_whole(llvm):
    judge, code = sides(re.sub("(.*t2LDRi12.*\n)+", TORN, selected(llvm("22").llc, TWICE)), "f")
    assert judge.proof(code).obstacle is Obstacle.TORN


PARTLY_INVARIANT = """target triple = "thumbv7m-none-eabi"
define i32 @f(ptr %p) {
  %first = load i8, ptr %p, align 4, !invariant.load !{}
  %next = getelementptr i8, ptr %p, i32 1
  store i8 %first, ptr %next
  %word = load i32, ptr %p, align 4
  ret i32 %word
}"""


def test_an_invariant_byte_says_nothing_of_its_neighbours(llvm):
    text = selected(llvm("22").llc, PARTLY_INVARIANT)
    hoisted = re.sub("(.*t2STRBi12.*\n)(.*t2LDRi12.*\n)", r"\2\1", text)
    for each in (text, hoisted):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == (each is text)
