import itertools
import pickle
import re
import subprocess
import textwrap

import pytest

from backend.analysis.aliasing import Aliasing
from backend.mir.memory_operands import MemoryOperand, parse_memory_operands
from backend.mir.reader import read_function, split_documents
from backend.mir.target import Target
from tests.support import function, mir

MODULE = """
%pair = type { i8, i32, [4 x i16] }
@g = global [4 x i32] zeroinitializer
@"h i" = external dso_local global i32
@table = private unnamed_addr constant i32 1
@twin = alias i32, ptr @g
declare ptr @get()
declare void @keep(ptr, ptr, ptr, ptr)
declare void @look(ptr captures(none))
define void @f(ptr %p, ptr %q, ptr noalias %only, ptr byval(%pair) %copy, i32 %n, i1 %c, \
i32 range(i32 2, 7) %few, i32 range(i32 7, 2) %many, i8 range(i8 1, 200) %byte) {
entry:
  %a = alloca %pair
  %b = alloca [8 x i32]
  %kept = alloca [4 x i32]
  %word = alloca i32
  call void @keep(ptr %a, ptr %b, ptr %word, ptr %copy)
  call void @look(ptr %kept)
  %new = call noalias ptr @get()
  %got = call ptr @get()
  %field = getelementptr inbounds %pair, ptr %p, i32 0, i32 1
  %last = getelementptr inbounds %pair, ptr %p, i32 0, i32 2, i32 1
  %deep = getelementptr inbounds i8, ptr %got, i32 8
  %wild = getelementptr i8, ptr %got, i32 8
  %same = getelementptr i8, ptr %p, i32 4
  %past = getelementptr inbounds nuw i8, ptr %p, i32 8
  %above = getelementptr inbounds nuw i8, ptr %past, i32 %n
  %around = getelementptr inbounds i8, ptr %past, i32 %n
  %some = getelementptr inbounds i32, ptr %p, i32 %few
  %most = getelementptr inbounds i32, ptr %p, i32 %many
  %signed = sext i8 %byte to i32
  %back = getelementptr inbounds i32, ptr %p, i32 %signed
  %either = select i1 %c, ptr %a, ptr @g
  br label %loop
loop:
  %walk = phi ptr [ %b, %entry ], [ %next, %loop ]
  %i = phi i32 [ 0, %entry ], [ %j, %loop ]
  %next = getelementptr i32, ptr %walk, i32 1
  %row = getelementptr [2 x i32], ptr %q, i32 %i, i32 0
  %row1 = getelementptr [2 x i32], ptr %q, i32 %i, i32 1
  %j = add i32 %i, 1
  br i1 %c, label %loop, label %exit
exit:
  ; accesses
  ret void
}
!0 = !{!"root"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"int", !1, i64 0}
!3 = !{!"float", !1, i64 0}
!4 = !{!"inner", !2, i64 0, !2, i64 4}
!5 = !{!"outer", !3, i64 0, !4, i64 4}
!6 = !{!"another root"}
!7 = !{!"foreign", !6, i64 0}
!10 = !{!1, !1, i64 0}
!11 = !{!2, !2, i64 0}
!12 = !{!3, !3, i64 0}
!13 = !{!4, !2, i64 0}
!14 = !{!4, !2, i64 4}
!15 = !{!5, !2, i64 8}
!16 = !{!5, !3, i64 0}
!17 = !{!7, !7, i64 0}
!20 = distinct !{!20, !"domain"}
!21 = distinct !{!21, !20}
!22 = distinct !{!22, !20}
!23 = !{!21}
!24 = !{!21, !22}
"""
FRAME = """fixedStack:
  - { id: 0, offset: 0, size: 8, isImmutable: true }
  - { id: 1, offset: 4, size: 4 }
stack:
  - { id: 0, size: 16 }
  - { id: 1, size: 4, type: spill-slot }
"""
ALWAYS, IN_A_BLOCK, NEVER = (True, True), (False, True), (False, False)


def aliasing_in(module):
    text = f"--- |{textwrap.indent(module, '  ')}...\n{mir('BX_RET AL', FRAME)}"
    documents = split_documents(text, "f.mir", Target())[1]
    return Aliasing(read_function(pickle.loads(pickle.dumps(documents))[0]))


def accesses(written, read):
    return parse_memory_operands(f"(store (s32) into {written}), (load (s32) from {read})")


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (
            "(load 4 from %ir.p + 8, align 8)",
            {"loads": True, "size": 4, "base": "%ir.p", "offset": 8, "stated_alignment": 8},
        ),
        (
            "(store (<4 x s16>) into %stack.2.x - 4)",
            {"stores": True, "size": 8, "base": "%stack.2", "offset": -4},
        ),
        (
            "(volatile load (p0), align 2)",
            {"loads": True, "size": 4, "is_volatile": True, "stated_alignment": 2},
        ),
        (
            "(load unordered (s1) from got)",
            {"loads": True, "size": 1, "base": "got", "is_invariant": True},
        ),
        ('(load (s8) from %ir."volatile (")', {"loads": True, "size": 1, "base": "%ir.volatile ("}),
        ("(store unknown-size into unknown-address + 4)", {"stores": True}),
        (
            '(load store syncscope("x") seq_cst monotonic 2 on @g)',
            {"loads": True, "stores": True, "size": 2, "is_atomic": True, "base": "@g"},
        ),
        (
            "(dereferenceable invariant load (s64) from `ptr null`, !tbaa !1, !noalias !2)",
            {
                "loads": True,
                "size": 8,
                "is_invariant": True,
                "is_dereferenceable": True,
                "base": "`ptr null`",
            }
            | {"tbaa": "!1", "noalias_scopes": "!2"},
        ),
    ],
)
def test_memory_operands_of_every_release(text, fields):
    assert parse_memory_operands(f"{text}, {text}") == (MemoryOperand(**fields),) * 2


@pytest.mark.parametrize(
    ("written", "read", "expected"),
    [
        ("%ir.p", "%ir.q", NEVER),
        ("%ir.p", "%ir.a", ALWAYS),
        ("%ir.p", "%ir.only", ALWAYS),
        ("%ir.p", "@g", NEVER),
        ("%ir.p", "@table", ALWAYS),
        ("%ir.p", "constant-pool", ALWAYS),
        ("%ir.got", "%ir.a", NEVER),
        ("%ir.got", "%ir.kept", ALWAYS),
        ("%ir.got", "%ir.word", NEVER),
        ("%ir.got + 2", "%ir.word", ALWAYS),
        ("%ir.deep", "%ir.b + 4", ALWAYS),
        ("%ir.deep", "%ir.b + 8", NEVER),
        ("%ir.wild", "%ir.b + 4", NEVER),
        ("%ir.new", "%ir.either", ALWAYS),
        ("%ir.either", "@g", NEVER),
        ("@g", '@"h i"', ALWAYS),
        ("@g", "@twin", NEVER),
        ("@g", "`ptr getelementptr inbounds (i32, ptr @g, i32 1)`", ALWAYS),
        ("@g + 4", "`i8* bitcast (i32* getelementptr (i32, i32* @g, i32 1) to i8*)`", NEVER),
        ("%ir.field", "%ir.last", ALWAYS),
        ("%ir.field", "%ir.same", NEVER),
        ("%ir.field + 3", "%ir.last", NEVER),
        ("%ir.above", "%ir.p + 4", ALWAYS),
        ("%ir.above", "%ir.p + 5", NEVER),
        ("%ir.around", "%ir.p", NEVER),
        ("%ir.some", "%ir.field", ALWAYS),
        ("%ir.some", "%ir.past", NEVER),
        ("%ir.some", "%ir.p + 24", NEVER),
        ("%ir.some", "%ir.p + 28", ALWAYS),
        ("%ir.most", "%ir.p", NEVER),
        ("%ir.back", "%ir.p - 8", NEVER),
        ("%ir.walk", "%ir.a", ALWAYS),
        ("%ir.walk", "%ir.b + 8", NEVER),
        ("%ir.walk", "%ir.next", IN_A_BLOCK),
        ("%ir.row", "%ir.row1", ALWAYS),
        ("%ir.p, !tbaa !11", "%ir.q, !tbaa !12", ALWAYS),
        ("%ir.field, !tbaa !11", "%ir.same, !tbaa !12", NEVER),
        ("%ir.p, !tbaa !11", "%ir.q, !tbaa !99", NEVER),
        ("%ir.p, !alias.scope !23", "%ir.q, !noalias !24", IN_A_BLOCK),
        ("%ir.p, !alias.scope !24", "%ir.q, !noalias !23", NEVER),
        ("%stack.0", "%stack.1", ALWAYS),
        ("%stack.0", "%stack.0 + 2", NEVER),
        ("%stack.0", "%ir.a", NEVER),
        ("%stack.0", "%ir.got", NEVER),
        ("%stack.0", "%ir.p", ALWAYS),
        ("%stack.1", "%ir.got", ALWAYS),
        ("%fixed-stack.1", "%fixed-stack.0", ALWAYS),
        ("%fixed-stack.1", "%fixed-stack.0 + 4", NEVER),
        ("%fixed-stack.1", "%ir.copy", NEVER),
        ("stack", "%ir.got", ALWAYS),
        ("stack", "stack + 4", IN_A_BLOCK),
    ],
)
def test_what_is_apart(written, read, expected):
    aliasing = aliasing_in(MODULE)
    for pair in itertools.permutations(accesses(written, read)):
        assert (aliasing.are_apart(*pair), aliasing.are_apart_in_one_block(*pair)) == expected
        assert aliasing.could_know(*pair) == (pair[0].base != pair[1].base)


def test_llvm_agrees_with_whatever_we_call_apart(programs):
    programs("opt-22")
    values = [*re.findall(r"(%\w+) = (?:alloca|call|gete|select|phi ptr)", MODULE), "%p", "%q"]
    places = [(each, "") for each in (*values, "%only", "%copy", "@g", "@twin")]
    places += [("%got", f", !tbaa !{tag}") for tag in range(10, 18)]
    stores = [f"store i32 {n}, ptr {place}{tag}" for n, (place, tag) in enumerate(places)]
    # The tags must meet on two pointers of which nothing else is known.
    stores += [each.replace("%got", "%p").replace("i32 ", "i32 10") for each in stores[-8:]]
    places += [("%p", tag) for _, tag in places[-8:]]
    command = "opt-22 -passes=aa-eval -evaluate-aa-metadata -print-no-aliases -disable-output"
    source = MODULE.replace("; accesses", "\n".join(stores))
    said = subprocess.run(command.split(), input=source, capture_output=True, text=True, check=True)
    theirs = {frozenset(x) for x in re.findall(r"store i32 (\d+).* store i32 (\d+)", said.stderr)}
    operands = {
        store.split()[2][:-1]: accesses(place.replace("%", "%ir.") + tag, "@g")[0]
        for store, (place, tag) in zip(stores, places, strict=True)
    }
    aliasing = aliasing_in(MODULE)
    pairs = list(map(frozenset, itertools.combinations(operands, 2)))
    ours = {x for x in pairs if aliasing.are_apart_in_one_block(*map(operands.get, x))}
    assert len(ours) > 150
    assert ours <= theirs
    tagged = {x for x in pairs if len({operands[n].base for n in x if operands[n].tbaa}) == 2}
    assert ours & tagged == theirs & tagged


def test_old_modules_have_typed_pointers_and_unnamed_arguments():
    aliasing = aliasing_in("""
%struct.s = type { i16, i16 }
define void @f(%struct.s*, i32, i32* noalias nocapture) {
  %4 = bitcast i32* %2 to i8*
  %5 = getelementptr inbounds %struct.s, %struct.s* %0, i32 0, i32 1
  ret void
}
""")
    assert aliasing.are_apart(*accesses("%ir.4", "%ir.5"))
    assert not aliasing.are_apart(*accesses("%ir.4", "%ir.2"))
    assert not aliasing.are_apart(*accesses("%ir.0", "%ir.5"))


def test_without_a_module_there_are_no_such_facts():
    aliasing = Aliasing(function("BX_RET AL"))
    assert not aliasing.are_apart_in_one_block(*accesses("%ir.a, !tbaa !11", "@g, !tbaa !12"))
    assert not aliasing.could_know(*parse_memory_operands("(store 4), (load 4 from %ir.p)"))


def test_a_function_travels_without_the_rest_of_its_module():
    others = "".join(f"  define void @g{n}() {{\n    ret void\n  }}\n" for n in range(1000))
    text = f"--- |{textwrap.indent(MODULE, '  ')}{others}...\n{mir('BX_RET AL')}"
    assert len(pickle.dumps(split_documents(text, "f.mir", Target())[1])) < 2 * len(MODULE)
