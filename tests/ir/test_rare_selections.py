"""What few functions have is proved as selected, and is not once a fault has been put into it."""

import re

import pytest

import ifcvt
from backend.mir.inline_asm import class_problem
from backend.mir.parse_instruction import parse_instruction
from emulator.run.inputs import Inputs
from emulator.run.ir.latitude import Latitude
from emulator.run.ir.memory import HEAP
from tests.ir.test_from_ir import CASES, only_result, selected, sides

MODULE = """
target triple = "thumbv7em-unknown-none-eabihf"
@table = constant [2 x ptr] [ptr blockaddress(@goto, %a), ptr blockaddress(@goto, %b)]
@theirs = external thread_local(initialexec) global [2 x i32]
@A = external constant ptr
@B = external constant ptr
declare void @take(ptr)
declare void @two(ptr byval([8 x i32]) align 4, ptr byval([8 x i32]) align 4)
declare i32 @__gxx_personality_v0(...)
define i32 @asm(i32 %x, ptr %p) #0 {
  %r = call i32 asm sideeffect alignstack "a $0 $1 $2 $3", "=&l,h,rI,*m,~{r4}"(
    i32 %x, i32 7, ptr elementtype(i32) %p)
  ret i32 %r
}
define i64 @wide_asm(i64 %x, float %y) #0 {
  %r = call i64 asm "b $0 $1 $2", "=r,r,x"(i64 %x, float %y)
  ret i64 %r
}
define i32 @asm_goto(i32 %x) #0 {
  callbr void asm sideeffect "c $0 $1 $2", "r,!i,!i"(i32 %x) to label %a [label %b, label %c]
a:
  ret i32 %x
b:
  ret i32 7
c:
  ret i32 9
}
define i32 @goto(i32 %i, i32 %x) #0 {
  %at = getelementptr ptr, ptr @table, i32 %i
  %to = load ptr, ptr %at
  indirectbr ptr %to, [label %a, label %b]
a:
  call void @take(ptr null)
  ret i32 %x
b:
  ret i32 5
}
define i8 @swap(ptr %p, i8 %old, i8 %new) #0 {
  %both = cmpxchg ptr %p, i8 %old, i8 %new seq_cst seq_cst
  %r = extractvalue { i8, i1 } %both, 0
  ret i8 %r
}
define void @exchanged(ptr byval([8 x i32]) align 4 %a, ptr byval([8 x i32]) align 4 %b) #0 {
  musttail call void @two(ptr byval([8 x i32]) align 4 %b, ptr byval([8 x i32]) align 4 %a)
  ret void
}
define i32 @thread() #0 {
  %r = load i32, ptr getelementptr (i8, ptr @theirs, i32 4)
  ret i32 %r
}
define i32 @special(i32 %x) #0 {
  %r = call i32 @llvm.read_volatile_register.i32(metadata !0)
  call void @llvm.arm.mcr(i32 7, i32 0, i32 %x, i32 1, i32 2, i32 3)
  ret i32 %r
}
define ptr @caller() #0 {
  %frame = call ptr @llvm.frameaddress(i32 0)
  call void @take(ptr %frame)
  %r = call ptr @llvm.returnaddress(i32 0)
  ret ptr %r
}
define void @halves(ptr %p, i64 %x) #0 {
  store volatile i64 %x, ptr %p, align 4
  ret void
}
define signext i40 @odd(i40 zeroext %x) #0 {
  %r = lshr i40 %x, 1
  %s = sub i40 0, %r
  ret i40 %s
}
define i64 @quotients(i64 %a, i64 %b, i64 %c) #0 {
  %q = udiv i64 %a, %b
  %r = udiv i64 %q, %c
  ret i64 %r
}
define void @masked(ptr %p, ptr %q, <4 x i32> %v) #1 {
  %on = icmp ne <4 x i32> %v, zeroinitializer
  %r = call <4 x i32> @llvm.masked.load(ptr align 4 %p, <4 x i1> %on, <4 x i32> zeroinitializer)
  call void @llvm.masked.store(<4 x i32> %r, ptr align 4 %q, <4 x i1> %on)
  ret void
}
define i32 @frozen(i32 %x) #0 {
  %sum = add nsw i32 %x, 1
  %f = freeze i32 %sum
  %grew = icmp sgt i32 %f, %x
  %r = select i1 %grew, i32 7, i32 9
  ret i32 %r
}
define void @bare() naked #0 {
  call void asm sideeffect "bx lr", ""()
  unreachable
}
define i32 @pads() #0 personality ptr @__gxx_personality_v0 {
  invoke void @take(ptr null) to label %next unwind label %first
next:
  invoke void @take(ptr null) to label %done unwind label %second
done:
  ret i32 0
first:
  %x = landingpad { ptr, i32 } catch ptr @A
  %a = call i32 @llvm.eh.typeid.for(ptr @A)
  ret i32 %a
second:
  %y = landingpad { ptr, i32 } catch ptr @B
  %b = call i32 @llvm.eh.typeid.for(ptr @B)
  ret i32 %b
}
attributes #0 = { "target-cpu"="cortex-m4" }
attributes #1 = { "target-cpu"="cortex-m55" "target-features"="+armv8.1-m.main,+mve" }
!0 = !{!"primask"}
"""
FAULTS = [
    ("asm", r"(\d+) (/\* regdef-ec):tGPR", r"\1 \2:GPR"),
    ("asm", r"(\d+) (/\* regdef-ec)", lambda at: f"{int(at[1]) - 1} {at[2]}"),
    ("asm", r"reguse:hGPR", "reguse:GPR"),
    ("asm", r'", (\d+) /', lambda at: f'", {int(at[1]) & ~2} /'),
    ("asm", r'", (\d+) /', lambda at: f'", {int(at[1]) & ~8} /'),
    ("asm", r"early-clobber \$r4", "early-clobber $r5"),
    ("asm", r"imm \*/, 7", "imm */, 8"),
    ("wide_asm", r"reguse:SPR_8", "reguse:SPR"),
    ("wide_asm", r"(?s)gsub_0(.*?)gsub_1", r"gsub_1\1gsub_0"),
    ("asm_goto", r"(%bb.\d)(, 13 /\* imm \*/, )(%bb.\d)", r"\3\2\1"),
    ("goto", r"(?s)(taken %ir-block\.)(\w)(.*taken %ir-block\.)(\w)", r"\1\4\3\2"),
    ("goto", r"tBRIND (killed )?%\d+", "tBRIND %0"),
    ("swap", r"(CMP_SWAP_8 %\d+), (%\d+), (%\d+)", r"\1, \3, \2"),
    ("swap", "CMP_SWAP_8", "CMP_SWAP_16"),
    ("exchanged", r" +t2STRi12 .*%fixed-stack.*\n(?!(?s:.*)STRi12 .*%fixed-stack)", ""),
    ("exchanged", r"(\$r2 = COPY) %\d+", r"\1 %0"),
    ("thread", "gottpoff", "tpoff"),
    ("special", "t2MRS_M 2064", "t2MRS_M 2065"),
    ("special", "t2MCR 7, 0", "t2MCR 7, 1"),
    ("caller", r"COPY \$lr", "COPY $r12"),
    ("caller", r"COPY \$r7", "COPY $r11"),
    ("halves", r"\(volatile store", "(store"),
    ("odd", "t2SXTB", "t2UXTB"),
    (
        "quotients",
        r"(?s)(ADJCALLSTACKUP[^\n]*\n)(.*ADJCALLSTACKUP[^\n]*\n)(.*)\$r0 = COPY (%\d+)",
        r"\1    %90:rgpr = COPY $r12\n\2    %91:rgpr = COPY $r12\n"
        r"\3%92:rgpr = t2EORrr %90, %91, 14, $noreg, $noreg\n"
        r"    $r0 = t2ADDrr \4, %92, 14, $noreg, $noreg",
    ),
    ("masked", r"(VLDRWU32 .*, 0), 1, (killed )?%\d+", r"\1, 0, $noreg"),
    ("masked", r"(VSTRWU32 .*, 0), 1, (killed )?%\d+", r"\1, 0, $noreg"),
    ("masked", r"(VCMPi32r .*\$zr), 1", r"\1, 0"),
    ("bare", r" +INLINEASM", r"    $r0 = t2MOVi 0, 14, $noreg, $noreg\n\g<0>"),
    ("pads", "t2MOVi 2,", "t2MOVi 1,"),
]


def selections(llvm, name):
    """Only at -O0 does a `cmpxchg` get as far as selection."""
    return selected(llvm("22").llc, MODULE, "-O0" if name == "swap" else "-O2")


@pytest.mark.parametrize("name", dict.fromkeys(name for name, _, _ in FAULTS))
def test_it_is_proved_as_it_is_and_no_run_differs(llvm, name):
    judge, code = sides(selections(llvm, name), name)
    assert judge.proof(code).passed
    assert not judge.search(code, Latitude.NONE, work=300).kind


@pytest.mark.parametrize(("name", "right", "wrong"), FAULTS)
def test_it_is_not_proved_with_a_fault(llvm, name, right, wrong):
    text = selections(llvm, name)
    own = re.search(rf"(?ms)^name: +{name}$.*?^\.\.\.$", text)[0]
    changed, count = re.subn(right, wrong, own, count=1)
    assert count
    judge, code = sides(text.replace(own, changed), name)
    assert not judge.proof(code).passed


@pytest.mark.parametrize(("relation", "is_wrong"), [("sgt", True), ("ne", False)])
def test_frozen_poison_gives_a_witness_only_if_no_value_of_it_would_do(llvm, relation, is_wrong):
    """The code takes it for granted that the comparison holds."""
    text = selected(llvm("22").llc, MODULE.replace("i32 7, i32 9", "i32 7, i32 7"))
    text = text.replace("i32 7, i32 7", "i32 7, i32 9")
    text = text.replace("icmp sgt i32 %f", f"icmp {relation} i32 %f")
    judge, code = sides(text, "frozen")
    assert bool(judge.search(code, Latitude.NONE).kind) == is_wrong


@pytest.mark.parametrize(("register", "is_right"), [("r7", True), ("r8", False)])
def test_asm_gets_a_register_of_its_class(register, is_right):
    asm = parse_instruction(f'INLINEASM &"", 1, 1441801 /* reguse:tGPR */, ${register}')
    assert bool(class_problem(asm.op)) != is_right


@pytest.mark.parametrize(
    ("name", "release", "flags", "culprit"),
    [
        ("atomic-max-not-extended", "22", [], "arm-isel"),
        ("variadic-vector-widened", "22", [], "arm-isel"),
        ("promotion-extends-a-constant", "14", [], "type-promotion"),
        ("promotion-turns-an-index-unsigned", "14", [], "type-promotion"),
        ("big-endian-mask-swapped", "19", [], "arm-isel"),
        ("return-address-overwritten", "19", ["-frame-pointer=all"], "prologepilog"),
    ],
)
def test_a_reported_fault(llvm, cli, name, release, flags, culprit):
    llvm(release)
    done = cli("check", CASES / f"{name}.ll", "--llc", release, "--", *flags, status=1)
    assert f"first pass at fault: {culprit}\n" in done.stdout


RIGHT = {
    "two-address code, which says nothing of SSA form": (
        ("14",),
        "define i1 @f(i8 %x) {\n %s = shl i8 -113, %x\n %c = icmp slt i8 undef, %s\n ret i1 %c\n}",
    ),
    "a half with an undefined neighbour": (
        ("22",),
        "define half @f(half %a) #0 {\n %s = fadd half %a, %a\n ret half %s\n}",
    ),
    "a load from nowhere": (
        ("22",),
        "declare void @g()\ndefine void @f() {\n %v = load i16, ptr undef\n"
        " %c = icmp eq i16 %v, 3\n br i1 %c, label %a, label %b\n"
        "a:\n call void @g()\n ret void\nb:\n ret void\n}",
    ),
    "a convention that saves nothing": (
        ("22",),
        'define ghccc void @f() {\n call void asm sideeffect "", "~{r7}"()\n ret void\n}',
    ),
    "a tail call that pops": (
        ("22",),
        "declare tailcc void @g([6 x i32])\ndefine tailcc void @f() {\n"
        " tail call tailcc void @g([6 x i32] zeroinitializer)\n ret void\n}",
    ),
    "the halves of an address, and a pair by its numbers": (
        ("5",),
        "@g = global i64 0\ndefine void @f(i64 %x) {\n"
        ' call void asm sideeffect "", "r,r"(i64 %x, i64* @g)\n ret void\n}',
    ),
    "a static base, and flags that are not printed": (
        ("5", "-relocation-model=rwpi"),
        "@g = global i32 0\ndefine i32* @f() {\n store i32 1, i32* @g\n ret i32* @g\n}",
    ),
    "a compare-and-swap that truncates its operand": (
        ("5", "-O0"),
        "define i1 @f(i8* %p, i8 %a) {\n %r = cmpxchg i8* %p, i8 %a, i8 1 monotonic monotonic\n"
        " %s = extractvalue {i8, i1} %r, 1\n ret i1 %s\n}",
    ),
    "a half that is passed as a float": (
        ("9",),
        "define half @f(half* %p) #0 {\n %a = load half, half* %p\n ret half %a\n}",
    ),
    "a prologue that probes the stack": (
        ("14", "-mtriple=thumbv7-windows-msvc"),
        "declare void @g(i8*)\ndefine void @f() {\n %a = alloca i8, i32 8000\n"
        " call void @g(i8* %a)\n ret void\n}",
    ),
    "fast math by an option": (
        ("14", "-enable-unsafe-fp-math"),
        "define float @f(float %a) #0 {\n %s = fdiv float %a, 3.0\n ret float %s\n}",
    ),
    "an intrinsic of a later release": (
        ("5",),
        "declare i8 @llvm.abs.i8(i8, i1)\ndefine i8 @f(i8 %a) {\n"
        " %s = call i8 @llvm.abs.i8(i8 %a, i1 0)\n ret i8 %s\n}",
    ),
}


@pytest.mark.parametrize("case", RIGHT)
def test_right_code_is_not_accused(llvm, tmp_path, case):
    (release, *flags), function = RIGHT[case]
    module = f'target triple = "armv7a-unknown-none-eabihf"\n{function}\n'
    (tmp_path / "f.ll").write_text(module + 'attributes #0 = { "target-cpu"="cortex-a7" }\n')
    result = only_result(tmp_path / "f.ll", llc=llvm(release).llc, flags=flags)
    assert not result.judgement.kind


@pytest.mark.parametrize(
    "lines",
    [
        "store ptr %a, ptr %p\n %h = getelementptr i8, ptr %p, i32 1\n"
        " %b = load volatile i8, ptr %h\n %r = zext i8 %b to i32",
        "%less = icmp ult ptr %a, %c\n %r = zext i1 %less to i32",
    ],
)
def test_runs_do_not_count_on_where_a_local_lies(llvm, tmp_path, lines):
    (tmp_path / "f.ll").write_text(
        'target triple = "thumbv7m-none-eabi"\ndefine i32 @f(ptr %p) {\n'
        f" %a = alloca i32\n %c = alloca i32\n {lines}\n ret i32 %r\n}}"
    )
    assert only_result(tmp_path / "f.ll", llc=llvm("22").llc, runs=8).judgement.passed


SPILLING = """
--- |
  target triple = "{triple}-none-eabi"
  define void @f() {{ ret void }}
...
---
name: f
tracksRegLiveness: true
stack: [{stack}]
body: |
  bb.0:
    liveins: $r0
    {word} = t2LDREX $r0, 0, 14, $noreg
    {spill}
    early-clobber {status} = t2STREX {word}, $r0, 0, 14, $noreg
    tBX_RET 14, $noreg
...
"""


@pytest.mark.parametrize(("triple", "is_right"), [("thumbv7a", False), ("thumbv7m", True)])
def test_a_spill_between_exclusive_accesses(triple, is_right):
    slot = "{ id: 0, type: spill-slot, size: 4, alignment: 4 }"
    spill = "t2STRi12 $r1, %stack.0, 0, 14, $noreg :: (store (s32) into %stack.0)"
    before = SPILLING.format(stack="", word="%0:rgpr", status="%1:rgpr", spill="", triple=triple)
    after = SPILLING.format(stack=slot, word="$r1", status="$r2", spill=spill, triple=triple)
    judgement = ifcvt.check(*(ifcvt.loads(each).functions[0] for each in (before, after)))
    assert (judgement.kind is ifcvt.Kind.BROKEN_FRAME) != is_right


KEPT_UNDEFINED = """
target triple = "thumbv7em-unknown-none-eabihf"
declare i32 @next(i32)
define void @f(i32 %n, i32 %mode, ptr %to) {
entry:
  br label %loop
loop:
  %left = phi i32 [ %n, %entry ], [ %fewer, %loop ]
  %kept = phi i32 [ undef, %entry ], [ %chosen, %loop ]
  %new = call i32 @next(i32 %left)
  %takes = icmp eq i32 %new, %mode
  %chosen = select i1 %takes, i32 %new, i32 %kept
  store i32 %chosen, ptr %to
  %fewer = add i32 %left, -1
  %is_done = icmp eq i32 %fewer, 0
  br i1 %is_done, label %end, label %loop
end:
  ret void
}
"""


def test_a_phi_may_enter_its_loop_undefined(llvm, tmp_path):
    (tmp_path / "f.ll").write_text(KEPT_UNDEFINED)
    assert only_result(tmp_path / "f.ll", llc=llvm("22").llc).judgement.passed


SYNCHRONISING = """
define i32 @f(ptr %p, ptr %q) {
  %a = load atomic i32, ptr %p acquire, align 4
  store atomic i16 1, ptr %q release, align 2
  ret i32 %a
}"""


def test_acquire_and_release(llvm):
    text = selected(llvm("22").llc, SYNCHRONISING, "-mtriple=thumbv8m.main-none-eabi")
    for each in (text, text.replace("t2LDA %0,", "t2LDRi12 %0, 0,")):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == (each is text)


@pytest.mark.parametrize("type_", ["float", "double"])
@pytest.mark.parametrize("opcode", ["fadd", "fsub", "fmul", "fdiv"])
def test_arithmetic_may_be_dropped_just_where_llvm_drops_it(llvm, type_, opcode):
    pairs = [e for each in ("0.0", "-0.0", "1.0", "-1.0") for e in (f"%x, {each}", f"{each}, %x")]
    module = 'target triple = "armv7a-unknown-none-eabihf"\n'
    for at, pair in enumerate(pairs):
        module += f"define {type_} @f{at}({type_} %x) {{\n"
        module += f"%r = {opcode} {type_} {pair}\nret {type_} %r\n}}\n"
    module += f"define {type_} @same({type_} %x) {{\nret {type_} %x\n}}\n"
    text = selected(llvm("22").llc, module, "-O2")
    nothing = sides(text, "same")[1]
    for at in range(len(pairs)):
        judge, code = sides(text, f"f{at}")
        assert judge.proof(nothing).passed == (code.opcodes() == nothing.opcodes())


def test_no_witness_points_at_the_room_below_sp_that_a_byval_takes(llvm, tmp_path):
    (tmp_path / "f.ll").write_text("""
target triple = "thumbv8r-unknown-none-eabi"
declare i9 @one(i64)
define void @f(ptr %p, ptr %q, ptr byval([4 x i8]) align 4 %copy, i24 %unused, i32 %limit) {
  %old = atomicrmw udec_wrap ptr %p, i32 %limit acquire
  %wide = sext i32 %old to i65
  %to = getelementptr i8, ptr %q, i32 8
  store i65 %wide, ptr %to, align 8
  %from = getelementptr i8, ptr %q, i32 16
  %loaded = load i128, ptr %from, align 1
  %half = trunc i128 %loaded to i64
  call i9 @one(i64 %half)
  ret void
}
""")
    flags = ["-mcpu=cortex-r52", "-mattr=+neon"]
    result = only_result(tmp_path / "f.ll", llc=llvm("22").llc, flags=flags, runs=100)
    assert result.judgement.passed


@pytest.mark.parametrize("access", ["%v = load i32, ptr %p", "store i32 %x, ptr %p"])
@pytest.mark.parametrize(("alignment", "is_right"), [(4, True), (2, False)])
def test_a_word_access_on_cortex_m0_needs_the_irs_promise(llvm, access, alignment, is_right):
    result = "%v" if "load" in access else "%x"
    module = f"""
target triple = "thumbv6m-unknown-none-eabi"
define i32 @f(ptr %p, i32 %x) {{
  {access}, align 4
  ret i32 {result}
}}
"""
    text = selected(llvm("22").llc, module).replace("align 4\n", f"align {alignment}\n")
    judge, code = sides(re.sub(r" :: \(.*", "", text), "f")
    assert judge.proof(code).passed == is_right


@pytest.mark.parametrize("triple", ["thumbv6m", "thumbv7m", "armv7r", "armv4t", "thumbv4t"])
def test_the_library_is_reached_by_long_calls(llvm, triple):
    module = f"""
target triple = "{triple}-unknown-none-eabi"
declare void @llvm.memcpy.p0.p0.i32(ptr, ptr, i32, i1)
define float @f(ptr %p, ptr %q, i32 %n, float %x) "target-features"="+long-calls,-fpregs" {{
  call void @llvm.memcpy.p0.p0.i32(ptr %p, ptr %q, i32 %n, i1 false)
  %r = fdiv float %x, 3.0
  ret float %r
}}
"""
    text = selected(llvm("22").llc, module)
    faults = ("fdiv\n", "fmul\n"), ("memcpy\n", "memset\n"), ("%const.1", "%const.0")
    for right, wrong in (("", ""), *faults):
        assert right in text
        judge, code = sides(text.replace(right, wrong), "f")
        assert judge.proof(code).passed == (right == wrong)


def test_runs_take_nothing_from_a_part_of_a_constant_that_we_cannot_evaluate(llvm, tmp_path):
    (tmp_path / "f.ll").write_text("""
target triple = "thumbv7m-unknown-none-eabi"
@c = private constant [2 x i32] [i32 7, i32 undef]
declare void @llvm.memcpy.p0.p0.i32(ptr, ptr, i32, i1)
define void @f(ptr %p) {
  call void @llvm.memcpy.p0.p0.i32(ptr align 4 %p, ptr align 4 @c, i32 8, i1 false)
  ret void
}
""")
    assert not only_result(tmp_path / "f.ll", llc=llvm("22").llc, runs=30).judgement.kind


def test_no_event_changes_memory_for_only_one_side(llvm):
    module = """
target triple = "thumbv7m-unknown-none-eabi"
define i8 @f(ptr %device, ptr %p) {
  store volatile i32 1, ptr %device
  %r = load i8, ptr %p
  ret i8 %r
}
"""
    judge, code = sides(selected(llvm("22").llc, module), "f")
    inputs = Inputs(0, {0: HEAP.start, 1: HEAP.start + 64}, changes={(1, HEAP.start + 64): 7})
    assert judge.runs(code, Latitude.NONE).run(inputs).has_agreed


def test_a_long_call_through_an_indexed_load_may_go_anywhere(llvm):
    module = """
target triple = "armv6-unknown-none-eabi"
define float @f(float %x, float %y) "target-features"="+long-calls,-fpregs" {
  %q = fdiv float %x, %y
  %r = fadd float %q, %y
  ret float %r
}
"""
    indexed = r"""%90:gpr = LEApcrel %const.0, 14, $noreg
    %91:gpr = LEApcrel %const.1, 14, $noreg
    %92:gpr = SUBrr %91, %90, 14, $noreg, $noreg
    \1 = LDRrs %const.0, %92, 0,"""
    text = selected(llvm("22").llc, module)
    wrong = re.sub(r"(%\d+:gpr) = LDRi12 %const.0, 0,", indexed, text)
    proofs = (judge.proof(code) for judge, code in (sides(each, "f") for each in (text, wrong)))
    assert [each.passed for each in proofs] == [True, False]


@pytest.mark.parametrize(("register", "number"), [("urw", 2), ("uro", 3), ("prw", 4)])
def test_the_thread_pointer_is_in_the_register_that_was_chosen(llvm, register, number):
    module = f"""
target triple = "armv7a-unknown-none-eabi"
@own = thread_local(localexec) global i32 0
define ptr @f() "target-features"="+read-tp-tpidr{register}" {{
  ret ptr @own
}}
"""
    text = selected(llvm("22").llc, module)
    for other in (2, 3, 4):
        judge, code = sides(text.replace(f"13, 0, {number},", f"13, 0, {other},"), "f")
        assert judge.proof(code).passed == (other == number)


@pytest.mark.parametrize(("triple", "has_thumb"), [("armv4", False), ("armv4t", True)])
def test_a_call_must_be_able_to_reach_thumb_code(llvm, triple, has_thumb):
    module = f"""
target triple = "{triple}-unknown-none-eabi"
define i32 @f(ptr %p) {{
  %r = call i32 %p()
  %s = add i32 %r, 1
  ret i32 %s
}}
"""
    text = selected(llvm("22").llc, module)
    for each, is_right in ((text, True), (text.replace("BX_CALL", "BMOVPCRX_CALL"), not has_thumb)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right
