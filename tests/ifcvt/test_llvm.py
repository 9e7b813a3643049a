import json
import re
import shutil

import pytest
import yaml

import ifcvt
from backend.mir.target import Target
from backend.verify.verifier import verify
from bench import native, whole_program
from bench.scaling import diamonds_in_a_row
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.llc import Llc
from ifcvt.compilers.toolchain import clang_flags, job_of_source
from ifcvt.inputs.commands import passes_of_flags
from tests.support import DIAMOND, FIXTURES, GALLERY, mir, rows

REPRO = GALLERY / "speculated-movs-clobbers-flags" / "repro.c"
THUMB = "--target=armv7a-linux-gnueabi", "-mthumb", "-Oz"
CASES = {
    each.name: yaml.safe_load((each / "case.yaml").read_text())
    for each in sorted(GALLERY.iterdir())
}


@pytest.mark.parametrize(("cpu", "verdict"), [("swift", "miscompiled"), ("cortex-a9", "proved")])
def test_two_lines_of_c(cli, clang, cpu, verdict):
    (row,) = rows(cli("check", REPRO, "--llc", "22", "--json", "--", *THUMB, f"-mcpu={cpu}"))
    assert row["verdict"] == verdict


@pytest.mark.slow
def test_a_whole_project(cli, clang, tmp_path):
    shutil.copy(REPRO, tmp_path / "my bad.c")
    (tmp_path / "good.c").write_text(REPRO.read_text().replace("pick", "fine"))
    entries = [
        {
            "directory": ".",
            "file": "my bad.c",
            "command": f"cc {' '.join(THUMB)} -mcpu=swift -c 'my bad.c' -o a.o -MD",
        },
        {
            "directory": ".",
            "file": "good.c",
            "arguments": ["cc", *THUMB, "-c", "good.c", "-o", "b.o"],
        },
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    results = rows(cli("check", "compile_commands.json", "--llc", "22", "--json", status=1))
    assert {each["function"]: each["verdict"] for each in results} == {
        "pick": "miscompiled",
        "fine": "proved",
    }
    assert len(list(tmp_path.iterdir())) == 3


TRIED = [
    (name, major, status)
    for name, case in CASES.items()
    if "pass" not in case
    for status, key in enumerate(("passes_on", "fails_on"))
    for major in {each.partition(".")[0] for each in case[key]} & {"8", "17", "22"}
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "release", "status"), sorted(TRIED))
def test_the_gallery_says_truly_which_releases_fail(check, llvm, name, release, status):
    flags = CASES[name]["llc_args"]
    words = "--llc", llvm(release).llc, "--accept", "tested"
    if "repro.ll" in CASES[name]["notes"]:
        done = check(
            GALLERY / name / "repro.ll",
            *words,
            "--",
            flags[0],
            *["-O0"] * ("-O0" in CASES[name]["notes"]),
        )
    else:
        target = [each for each in flags if each.startswith(("-m", "-target-abi"))]
        stage = "--stage", *passes_of_flags(" ".join(flags))
        done = check(GALLERY / name / "input.mir", *words, *stage, "--", *target)
    assert done.status == status, done
    assert {each["pass"] for each in done.rows} - {None} <= set(passes_of_flags(" ".join(flags)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if "qemu-arm" in case["notes"]]
)
def test_our_own_finds_go_wrong_under_qemu(programs, name):
    programs(*native.TOOLS)
    assert native.confirm(GALLERY / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "compile" in case])
def test_our_own_finds_go_wrong_as_whole_programs(programs, name):
    programs(*whole_program.TOOLS)
    as_given, *avoiding_it = whole_program.endings(GALLERY / name)
    assert as_given != whole_program.RIGHT
    assert avoiding_it in ([], [whole_program.RIGHT])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "pass" in case])
def test_no_fault_that_is_recorded_as_source_passes(check, clang, programs, name):
    (source,) = (GALLERY / name).glob("repro.*")
    tool, *flags = CASES[name]["compile"].split()
    programs(tool)
    compiler = ("--gcc", tool) if "gcc" in CASES[name] else ("--llc", clang.llc)
    done = check(source, *compiler, "--function", "f", "--", *flags)
    assert done.verdicts in (["miscompiled"], [CASES[name].get("verdict")])


# One case for each pass.
FROM_SOURCE = {
    passes_of_flags(" ".join(case["llc_args"]))[-1]: name
    for name, case in CASES.items()
    if case.get("compile", "").startswith("clang-22") and "pass" not in case
}


@pytest.mark.slow
@pytest.mark.parametrize(("guilty", "name"), FROM_SOURCE.items())
def test_our_own_finds_are_blamed_from_their_source_under_defaults(check, clang, guilty, name):
    (source,) = sorted((GALLERY / name).glob("repro.*"))[:1]
    _, *flags = CASES[name]["compile"].split()
    if source.suffix == ".ll":
        flags = [each for each in CASES[name]["llc_args"] if not each.startswith("-run-pass")]
    else:
        flags.append("-ffreestanding")
    done = check(source, "--llc", clang.llc, "--", *flags)
    assert {each["pass"].partition(",")[0] for each in done.rows if each["kind"]} == {guilty}


def test_bisect(cli, llvm):
    words = [word for name in ("22", "5", "9", "8") for word in ("--llc", llvm(name).llc)]
    table = [
        line.split()[:2]
        for line in cli("bisect", DIAMOND, *words, status=1).stdout.splitlines()[1:]
    ]
    assert [(version.partition(".")[0], verdict) for version, verdict in table] == [
        *(("5", "miscompiled"), ("8", "miscompiled"), ("9", "proved"), ("22", "proved"))
    ]


@pytest.mark.slow
def test_a_buried_diamond_is_reduced_to_a_fixture(cli, llvm, tmp_path):
    diamond = ifcvt.to_mir(
        ifcvt.loads(re.sub(r".*; CHECK.*\n", "", DIAMOND.read_text())).functions[0]
    )
    body = re.sub(r"bb\.(\d)", lambda at: f"bb.{int(at[1]) + 195}", diamond.partition("|\n")[2])
    live = re.search("liveins: .*", body)[0]
    padding = re.sub("liveins: .*", live, diamonds_in_a_row(65).partition("  bb.195:")[0])
    (tmp_path / "big.mir").write_text(padding + body)
    assert len([*ifcvt.load(tmp_path / "big.mir").functions[0].instructions()]) > 300
    old = llvm("8").llc
    cli("reduce", "big.mir", "--llc", old, "-o", "small.mir", status=0)
    assert len([*ifcvt.load(tmp_path / "small.mir").functions[0].instructions()]) <= 10
    assert "wrong-code" in cli("test", "small.mir", "--llc", old, status=1).stdout
    cli("test", "small.mir", status=0)


def test_input_that_llc_rejects_is_not(cli, llvm, tmp_path):
    (tmp_path / "f.mir").write_text(mir("FUTURE_STORE $r0\nBX_RET AL"))
    assert "rejects it" in cli("check", "f.mir", "--llc", llvm("22").llc, status=2).stderr


def test_nor_is_ir_that_it_cannot_select(cli, llvm, tmp_path):
    ir = 'target triple = "armv4t"\ndefine void @f() {\ncall void @llvm.arm.dsb(i32 15)\nret void }'
    (tmp_path / "f.ll").write_text(ir)
    assert "Cannot select" in cli("check", "f.ll", "--llc", llvm("22").llc, status=2).stderr


@pytest.mark.parametrize("stage", ["if-converter", "branch-folder", "thumb2-it"])
def test_firmware_is_proved_at_each_stage(cli, clang, stage):
    words = FIXTURES / "firmware.c", "--llc", "22", "--stage", stage, "--json"
    results = rows(cli("check", *words, "--", "-mthumb", "-Oz"))
    assert sum(each["verdict"] in ("proved", "unchanged") for each in results) == 8


@pytest.mark.slow
@pytest.mark.parametrize("release", ["14", "22"])
@pytest.mark.parametrize("stop", ["-stop-after=finalize-isel", "-stop-after=if-converter"])
@pytest.mark.parametrize(
    ("source", "triple"),
    [("firmware.c", ""), ("unusual.cpp", ""), ("unusual.cpp", "thumbv7-windows-gnu")],
)
def test_our_verifier_accepts_what_llc_makes(llvm, programs, release, stop, source, triple):
    programs(f"clang-{release}")
    llc, path = Llc(llvm(release)), str(FIXTURES / source)
    job = job_of_source(llc.release, path, clang_flags(Target(triple)))
    mir = Compilation.by_llc_after_clang(llc, job, path).backend.run([stop]).output
    functions = ifcvt.loads(mir).functions
    assert [verify(each) for each in functions] == [[]] * 8


def test_llc_is_not_blamed_for_what_it_would_never_be_given(cli, llvm, tmp_path):
    llc = llvm("22").llc
    cli("check", FIXTURES / "thumb" / "thumb1.mir", "--llc", llc, status=0)
    cli("check", FIXTURES / "ssa" / "thumb.mir", "--llc", llc, status=125)
    pool = "constants:\n  - { id: 6, value: i32 77 }\n"
    (tmp_path / "f.mir").write_text(
        mir("$r0 = LDRcp %const.6, 0, AL\nBX_RET AL, implicit $r0", pool)
    )
    cli("check", "f.mir", "--llc", llc, status=0)


def test_nothing_is_fetched_unasked(cli, llvm):
    assert "ifcvt llvm install 3" in cli("check", DIAMOND, "--llc", "3", status=2).stderr
    assert llvm("8").llc in cli("llvm", "list", status=0).stdout


@pytest.mark.slow
@pytest.mark.parametrize("release", ["14", "22"])
@pytest.mark.parametrize(
    "flags",
    [
        "--target=armv7a-linux-gnueabihf -mfpu=neon -fno-omit-frame-pointer",
        "--target=armebv7a-linux-gnueabihf -mthumb -g -fPIC",
        "--target=thumbv6m-none-eabi",
        "--target=thumbv8.1m.main-none-eabihf -mcpu=cortex-m55",
        "--target=armv7s-apple-ios",
    ],
)
def test_kinds_of_code_that_the_corpus_lacks(check, llvm, programs, release, flags):
    programs(f"clang-{release}")
    source = FIXTURES / "unusual.cpp"
    done = check(source, "--llc", llvm(release).llc, "--stage=if-converter", "--", *flags.split())
    assert (done.status, len(done.rows)) == (0, 8)
    assert "v6m" in flags or done.verdicts.count("proved") >= 3
