"""Pairs that a judge gets wrong if it believes what it has only not seen refuted.

Each folder has a `why`.
"""

import re
import subprocess
from pathlib import Path

import pytest

import ifcvt
from bench.random_hints import with_random_hints
from emulator.judge import judge
from emulator.verdict import Settings
from tests.support import ROOT, function, mir

PAIRS = Path(__file__).with_name("fooling")


def each_of(*folders):
    found = sorted(each for folder in folders for each in folder.iterdir())
    return pytest.mark.parametrize("folder", found, ids=lambda each: each.name)


def status_of(folder):
    sides = (next(folder.glob(f"{each}.*")) for each in ("before", "after"))
    return ifcvt.check_files(*sides, jobs=1).status


@each_of(PAIRS / "differ")
def test_what_differs_does_not_pass(folder):
    assert status_of(folder) in (1, 125)


@each_of(PAIRS / "same")
def test_what_is_the_same_is_no_alarm(folder):
    assert status_of(folder) in (0, 125)


def sides_of(folder, other):
    return [ifcvt.load(next(folder.glob(f"{e}.*"))).functions[0] for e in ("before", other)]


def passes_with_random_hints(sides, seed):
    with with_random_hints(seed):
        return judge(*sides, Settings(proof_only=True, runs_when_proved=False)).passed


def test_no_hint_gives_a_proof():
    rewrites = sorted((ROOT / "fixtures" / "rewrites").iterdir())
    frames = [e for e in sorted((PAIRS / "differ").iterdir()) if e.name.startswith(("sp", "un"))]
    wrong = [sides_of(each, "wrong") for each in rewrites] + [sides_of(e, "after") for e in frames]
    right = [sides_of(each, "before") for each in rewrites]
    assert not any(passes_with_random_hints(each, seed) for each in wrong for seed in range(4))
    for _, same in right:
        same.blocks[0].instructions[:0] = function("$r12 = COPY $r12").blocks[0].instructions
    assert sum(passes_with_random_hints(each, 0) for each in right) > len(right) / 2


def test_no_choice_for_an_undefined_register_gives_a_proof():
    """`%2` is undefined only on the way into the loop."""

    def loop(entering, head, kept, new):
        return function(f"""
        bb.0:
          {entering}
        bb.1:
          {head}
          STRi12 {kept}, $r0, 0, AL :: (volatile store (s32))
          {new} = LDRi12 $r0, 4, AL :: (volatile load (s32))
          CMPri {new}, 0, AL, implicit-def $cpsr
          Bcc %bb.1, 1, $cpsr
        bb.2:
          BX_RET AL
        """)

    before = loop("%1 = IMPLICIT_DEF", "%2 = PHI %1, %bb.0, %3, %bb.1", "%2", "%3")
    right, wrong = (loop("$r1 = IMPLICIT_DEF", "", "$r1", each) for each in ("$r1", "$r2"))
    assert any(passes_with_random_hints((before, right), seed) for seed in range(10))
    assert not any(passes_with_random_hints((before, wrong), seed) for seed in range(40))


def test_noalias_on_an_argument_says_nothing_of_the_result():
    module = """--- |
  define i32 @f(ptr %b, ptr %c) {
    %a = call ptr inttoptr (i32 4096 to ptr)(ptr noalias %c)
    ret i32 0
  }
...
"""
    store = "STRi12 $r2, $r0, 0, AL :: (store (s32) into %ir.a)"
    load = "$r3 = LDRi12 $r1, 0, AL :: (load (s32) from %ir.b)"
    texts = (mir(f"{a}\n{b}\nBX_RET AL, implicit $r3") for a, b in ((store, load), (load, store)))
    assert not ifcvt.check(*(ifcvt.loads(module + each).functions[0] for each in texts)).passed


def test_a_kept_value_may_not_be_called_undef():
    lines = """liveins: $r0, $r1
        CMPri killed $r0, 0, AL, implicit-def $cpsr
        $r0 = MOVi 7, AL, $noreg
        $r0 = ADDri killed $r1, 3, 1, killed $cpsr, $noreg, implicit {} $r0
        BX_RET AL, implicit $r0"""
    sides = (function(lines.format(e), "tracksRegLiveness: true\n") for e in ("killed", "undef"))
    assert ifcvt.check(*sides).kind == "bad-liveness"


def assembly_pair(folder, *texts):
    paths = [folder / f"{index}.s" for index in range(2)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def test_sp_may_not_differ_at_a_call_with_arguments_on_the_stack(tmp_path):
    text = ".thumb\n.syntax unified\nf: push {r3,lr}\nbl g\npop {r3,pc}\n"
    paths = assembly_pair(tmp_path, text, text.replace("bl g", "sub sp,#8\nbl g\nadd sp,#8"))
    for count, status in ((4, 0), (5, 125)):
        signatures = [f"int g({', '.join(['int'] * count)})", "int f(int, int, int, int)"]
        assert ifcvt.check_files(*paths, signatures=signatures, jobs=1).status == status


def test_a_long_row_of_loads_and_stores_is_proved(tmp_path):
    rows = (
        "".join(f"ldr {r},[r0,#{at}]\nstr {r},[r1,#{at}]\n" for at in range(0, 4000, 4))
        for r in ("r2", "r3")
    )
    paths = assembly_pair(tmp_path, *(f"f:\n{each}bx lr\n" for each in rows))
    assert ifcvt.check_files(*paths, signatures=["() -> r0"], jobs=1).status == 0


@pytest.mark.parametrize("release", ["9", "14", "17"])
def test_a_leaf_with_an_argument_on_the_stack(tmp_path, llvm, release):
    source = tmp_path / "five.ll"
    source.write_text(
        'target triple = "armv7-linux-gnueabihf"\n'
        "define i32 @five(i32 %a, i32 %b, i32 %c, i32 %d, i32 %e) {\n  ret i32 %e\n}\n"
    )
    assert ifcvt.check_files(source, llc=llvm(release).llc, jobs=1).status == 0


def test_early_mir_against_what_it_became(tmp_path, llvm):
    """Neither side says that it awaits its prologue, or where it has put the other's objects."""
    words = [llvm("22").llc.replace("llc", "clang"), "--target=thumbv7em-none-eabi", "-Os", "-w"]
    stops = {"ssa.mir": "finalize-isel", "allocated.mir": "virtregrewriter"}
    made = {name: ["-S", "-mllvm", f"-stop-after={stop}"] for name, stop in stops.items()}
    for name, flags in (made | {"last.o": ["-c"]}).items():
        source = ROOT / "fixtures" / "frames.c"
        subprocess.run([*words, *flags, source, "-o", tmp_path / name], check=True)
    allocated = ifcvt.check_files(tmp_path / "ssa.mir", tmp_path / "allocated.mir", jobs=1)
    assert allocated.status == 0
    assert ifcvt.check_files(tmp_path / "allocated.mir", tmp_path / "last.o", jobs=1).status in (
        0,
        125,
    )
    shipped = ifcvt.check_files(tmp_path / "allocated.mir", tmp_path / "last.o", jobs=1)
    assert shipped.status == 125


def test_only_the_kernel_makes_a_proof():
    sources = (e for name in ("backend", "emulator", "ifcvt") for e in ROOT.glob(f"{name}/**/*.py"))
    makers = {each.parent for each in sources if re.search(r"\bProof\(", each.read_text())}
    assert makers == {ROOT / "emulator" / "kernel"}
    with pytest.raises(AssertionError):
        ifcvt.Judgement(ifcvt.Verdict.PROVED)


@pytest.mark.parametrize(("source", "status"), [("r1", 0), ("r3", 1)])
def test_both_sides_hold_their_outlined_functions(tmp_path, source, status):
    call = "BL &OUTLINED_FUNCTION_0, implicit-def $lr, implicit $sp, implicit-def $r2"
    save, leave = "$sp = STMDB_UPD $sp, AL, $r4, $lr", "$sp = LDMIA_RET $sp, AL, def $r4, def $pc"
    sides = ("ORRrr $r2, $r2", "r1"), ("MOVr $r2", source)
    for index, (move, register) in enumerate(sides):
        caller = mir(f"{save}\n{call}\n$r0 = {move}, AL, $noreg\n{leave}, implicit $r0")
        body = mir(f"$r2 = ADDri ${register}, 1, AL, $noreg\nMOVPCLR AL, implicit $r0")
        (tmp_path / f"{index}.mir").write_text(
            caller + body.replace(": f", ": OUTLINED_FUNCTION_0")
        )
    assert ifcvt.check_files(tmp_path / "0.mir", tmp_path / "1.mir", jobs=1).status == status


def test_flags_that_neither_side_prints_excuse_no_difference():
    lines = "$r0 = LDRLIT_ga_abs target-flags(<unknown>) @g\n$r1 = MOVi {}, AL, $noreg\n"
    sides = (function(lines.format(n) + "BX_RET AL, implicit $r0, implicit $r1") for n in (1, 2))
    assert ifcvt.check(*sides).kind is ifcvt.Kind.WRONG_CODE


def test_a_promise_that_is_broken_late_in_a_run_is_no_crash():
    lines = "$r2 = ADDri $r2, 1, AL, $noreg\n" * 4100 + "$r0 = {} ADDrr $r0, $r1, AL, $noreg\n"
    sides = (function(lines.format(flag) + "BX_RET AL, implicit $r0") for flag in ("", "nuw"))
    assert "has gained 'nuw'" in judge(*sides, Settings(shrinks=False)).reason
