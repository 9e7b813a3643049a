import gc
import re
import subprocess
import textwrap
from random import Random

import pytest

import ifcvt
from bench import corpus as corpus_files
from ifcvt.compilers.llc import Llc, target_flags
from ifcvt.compilers.portable import portable, standalone_text
from tests.support import DIAMOND, FIXTURES, function, generated, mir


def significant_lines(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


@pytest.mark.slow
@pytest.mark.parametrize("target", corpus_files.TARGETS)
def test_the_corpus_is_written_back_as_it_was(corpus, target):
    for path in corpus.glob(f"{target}/before/stb_[st]*.mir"):
        assert significant_lines(ifcvt.to_mir(ifcvt.load(path))) == significant_lines(
            path.read_text()
        ), path


@pytest.mark.slow
def test_llc_reads_our_copy_of_its_tests_as_it_reads_them(shared, llvm):
    llc, accepted = Llc(llvm("22")), 0
    for path in (shared / "llvm-tests").glob("*.mir"):
        module = ifcvt.load(path)
        first = module.functions[0]
        flags = [*target_flags(first.target, is_thumb=first.is_thumb), "-run-pass=none"]
        theirs, ours = (llc.run(text, flags) for text in (path.read_text(), ifcvt.to_mir(module)))
        if theirs.status == 0:
            accepted += 1
            assert ours.output.partition("\nname:")[2] == theirs.output.partition("\nname:")[2], (
                path
            )
    assert accepted >= 14


def test_writing_and_reading_changes_nothing():
    for original in [*generated(150), *generated(50, ssa=True)]:
        text = ifcvt.to_mir(original)
        again = ifcvt.loads(text).functions[0]
        assert ifcvt.to_mir(again) == text
        assert ifcvt.check(original, again).verdict == "unchanged"


@pytest.mark.parametrize("release", ["5", "8", "14", "22"])
def test_each_release_reads_our_spelling_and_we_read_its(llvm, release):
    llc = Llc(llvm(release))
    functions = [portable(each) for each in generated(60, triple="thumbv7-linux-gnueabihf")]
    done = llc.run(
        standalone_text(functions, llc.release.major),
        ["-mtriple=thumbv7-linux-gnueabihf", "-run-pass=none"],
    )
    assert done.status == 0, done.errors
    for before, after in zip(functions, ifcvt.loads(done.output).functions, strict=True):
        assert ifcvt.check(before, after).verdict == "unchanged", ifcvt.to_mir(after)


def test_a_function_after_the_end_marker_needs_no_start_marker():
    second = mir("BX_RET AL").replace("---\nname: f", "# another\nname: g")
    assert [each.name for each in ifcvt.loads(mir("TRAP") + second).functions] == ["f", "g"]


@pytest.mark.parametrize("is_enabled", [False, True])
def test_loading_leaves_the_collector_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(ifcvt.InputError):
            ifcvt.loads(mir("B %bb.9"))
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_symbols_of_llvm_5_are_not_registers():
    text = mir("BL $memcpy, csr_aapcs, implicit-def %lr, implicit %r0\nBX_RET 14, _")
    module = ifcvt.loads(text)
    assert ifcvt.run(module.functions[0]).calls == ["&memcpy"]
    assert "BL $memcpy" in ifcvt.to_mir(module)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("int main() {}\n", 1, "not Machine IR"),
        ("---\nname: f\n", 2, "cut off"),
        (mir("$r99 = MOVi 1, AL, $noreg"), 5, "unknown register $r99"),
        (mir("$r0 = MOVi $r1"), 5, "wrong operands for MOVi"),
        (mir("B %bb.7"), 5, "%bb.7, which does not exist"),
        (mir("Bcc %bb.0, 99, $cpsr"), 5, "not a condition code"),
        (mir("TRAP") + "alignment: 2\nname: g\nbody: |\n", 9, "a second body"),
        (mir("$r0 = NEW $r1 $r2 = NEW $r3"), 5, "cannot read the operand"),
        (mir("BX_RET AL\n}"), 6, "no bundle is open"),
        ("name: f\nbody: |\n  TRAP\n  bb.0:\n", 3, "before the first block label"),
        (mir("bb.0:\nbb.0:"), 5, "defined twice"),
        ('--- |\n  target triple = "x86_64-linux"\n...\n' + mir("RET64"), 2, "not 32-bit ARM"),
        (mir("BX_RET AL", "constants: " + "[" * 100_000 + "\n"), 1, " nest"),
        (mir("BX_RET AL", "constants: [&a [1], *a]\n"), 1, "aliases"),
        (mir("BX_RET AL" + ", implicit $r0" * 100_000), 5, "longer than"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_bad_input_is_located(text, line, cause):
    with pytest.raises(ifcvt.InputError) as raised:
        ifcvt.loads(text, file="in.mir")
    assert (raised.value.file, raised.value.line) == ("in.mir", line)
    assert cause in raised.value.cause


@pytest.mark.parametrize(
    "heading", ["name: f\nbody: |\n  bb.0:\n    ", "bb.0:\nTRAP\n"], ids=["mir", "dump"]
)
def test_a_long_run_of_one_token_does_not_hang(cli, tmp_path, heading):
    """In time that grew with the square of the length, each of these would take minutes."""
    runs = [("", "$a ", ""), ("INLINEASM ", "<es:", ""), ("INLINEASM &a", " [a", "")]
    runs += [("TRAP ", "/* ", ";"), ("TRAP ", "mmra !1 ", '"'), ("BL %R0, ", "<ga:", "")]
    runs += [
        ("TRAP ; (\n", "    words\n", ""),
        ("", "liveins: $r0\n    ", ""),
        ("", "; a\n    ", ""),
    ]
    runs += [("bb.1", "11111", ""), ("bb.1", "     ", "("), ("", "IR Dump After ", "")]
    for number, (start, token, end) in enumerate(runs):
        (tmp_path / f"{number}.mir").write_text(f"{heading}{start}{token * 60_000}{end}\n")
    assert cli("check", ".").returncode in (0, 2)


def damaged(text, random):
    pieces = re.split(r"(\W)", text)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(pieces))
        replacement = random.choice(
            [*random.sample(pieces, 3), "", "", "-1", "99999999999", "\n", "é", "{", '"']
        )
        pieces[at : at + random.choice((0, 1, 1, 4))] = [replacement]
    return "".join(pieces)[: random.choice((None, None, None, random.randrange(len(text))))]


def test_damaged_files_get_an_answer_or_a_located_error():
    random, answers = Random(0), 0
    texts = [
        re.sub(r"(?m)^\s*[;#].*\n", "", path.read_text())
        for path in sorted(FIXTURES.rglob("*.txt"))
    ]
    texts += [ifcvt.to_mir(each) for each in (*generated(40), *generated(15, ssa=True))]
    for _ in range(3000):
        text = damaged(random.choice(texts), random)
        try:
            functions = ifcvt.loads(text, file="in.mir").functions
        except ifcvt.InputError as error:
            assert (error.file, bool(error.line)) == ("in.mir", True), text
            continue
        for each in functions:
            ifcvt.loads(ifcvt.to_mir(each))
            assert (
                ifcvt.check(each, ifcvt.convert(each, cost="none").function).kind != "wrong-code"
            ), text
            answers += 1
    assert answers > 300


@pytest.mark.parametrize("name", ["forum.txt", "mail.txt"])
def test_the_posted_dumps(shared, cli, name):
    assert "miscompiled (wrong-code)" in cli("check", shared / "report" / name, status=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("release", "target"), [("5", "a32"), ("8", "t32"), ("22", "t32")])
def test_real_functions_through_each_releases_dumps(corpus, llvm, cli, release, target):
    llc = Llc(llvm(release))
    functions = [
        *map(portable, ifcvt.load(corpus / target / "before" / "stb_truetype.mir").functions)
    ]
    flags = [
        f"-mtriple={'thumb' if target == 't32' else 'arm'}v7-linux-gnueabihf",
        "-print-before-all",
        "-print-after-all",
    ]
    done = llc.run(
        standalone_text(functions, llc.release.major),
        [*flags, "-start-before=if-converter", "-stop-after=if-converter"],
    )
    assert done.status == 0, done.complaint
    output = cli("check", "-", input=done.errors, status=0).stdout
    assert re.search(rf"{len(functions)} functions: \d+ unchanged, \d\d proved\n", output)


def as_mailed(text):
    return "\n".join(
        "> " + part
        for line in text.split("\n")
        for part in textwrap.wrap(line, 60, break_long_words=False, break_on_hyphens=False)
    )


def code_of(text):
    return {
        function.name: [
            (each.op.opcode, each.op.condition, each.op.uses, each.op.blocks, each.is_volatile)
            for each in function.instructions()
            if each.op.row.size
        ]
        for function in ifcvt.loads(text).functions
    }


@pytest.mark.parametrize("release", ["14", "22"])
@pytest.mark.parametrize("flags", ["-marm -mtp=soft -fPIC", "-mthumb -g -ffast-math"])
def test_no_instruction_of_a_dump_is_taken_for_prose(llvm, programs, release, flags):
    programs(f"clang-{release}")
    llc = Llc(llvm(release))
    command = [llc.release.clang, "--target=armv7a-linux-gnueabihf", "-O2", *flags.split()]
    source = FIXTURES / "firmware.c"
    ir = subprocess.check_output([*command, "-S", "-emit-llvm", source, "-o", "-"], text=True)
    done = llc.run(ir, ["-print-after=if-converter", "-stop-after=if-converter"], ".ll")
    assert len(code_of(done.output)) == 8
    assert code_of(done.errors) == code_of(as_mailed(done.errors)) == code_of(done.output)


def test_a_dump_wrapped_right_after_an_unknown_opcode():
    dump = "bb.0:\n$r0 = MOVi 1, 14, $noreg, $noreg\n$r1 = nsw NEW\n$r0, 14, $noreg\nTRAP\n"
    assert [opcode for opcode, *_ in code_of(dump)["f"]] == ["MOVi", "NEW", "TRAP"]


def test_a_dump_that_was_wrapped_and_quoted(cli):
    quoted = as_mailed((FIXTURES / "diamond-2017.txt").read_text())
    done = cli(
        "check",
        "-",
        input=f"Hello, this goes wrong for me:\n\n{quoted}\n\nPS - thanks!\n",
        status=1,
    )
    assert "miscompiled (wrong-code)" in done.stdout


def test_an_opcode_that_we_lack_is_kept_and_never_predicated():
    text = DIAMOND.read_text().replace(
        "    STRBi12 $r6, killed $r7", "    FUTURE_STORE $r6, killed $r7"
    )
    before = ifcvt.loads(text).functions[0]
    after = ifcvt.convert(before, cost="none").function
    assert [
        each.op.condition for each in after.instructions() if each.op.opcode == "FUTURE_STORE"
    ] == [14]
    assert ifcvt.check(before, after).verdict == "proved"
    assert "cannot run" in ifcvt.run(function("FUTURE_STORE $r0\nBX_RET AL")).ending


def test_a_virtual_register_costs_the_same_however_many_there_are():
    text = "\n".join(f"%{n + 1}:gpr = COPY %{n}" for n in range(50))
    assert len({each.op.defs for each in function(text).instructions()}) == 1
