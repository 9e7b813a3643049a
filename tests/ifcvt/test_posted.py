"""Reports are taken as they are posted and saved."""

import pytest

from tests.support import DIAMOND, FIXTURES

IR = "define i32 @f(i32 %a) {\n  %b = add i32 %a, 1\n  ret i32 %b\n}\n"
WRONG = "f:\n\tsub r0, r0, #1\n\tbx lr\n"


def post(*blocks):
    return "Result:\n\n" + "".join(f"```text\n{each}```\n\nSee above.\n\n" for each in blocks)


@pytest.mark.parametrize(
    "listing", [WRONG, f"me@host:~$ llc f.ll -o -\n{WRONG}me@host:~$ \n", f"$ cat f.s\n{WRONG}"]
)
def test_a_report_with_ir_and_a_listing(check, cli, tmp_path, listing):
    (tmp_path / "post.md").write_text(post(IR, listing))
    (row,) = check("post.md").rows
    assert (row["function"], row["kind"]) == ("f", "wrong-code")
    cli("run", "post.md", "post.md", status=1)
    cli("verify", "post.md", status=0)
    assert "name the compiler" in cli("reduce", "post.md", status=2).stderr


def test_a_report_from_compiler_explorer(check, clang, tmp_path):
    source = "struct S { int a; int get(int); };\nint S::get(int x) { return a + x; }\n"
    listing = "S::get(int):\n  ldr r0, [r0]\n  sub r0, r0, r1\n  bx lr\n"
    (tmp_path / "post.md").write_text(post(source, listing))
    assert [each["kind"] for each in check("post.md").rows] == ["wrong-code"]
    assert "a file of its own" in check("post.md", "--llc", "22").errors


def test_a_source_that_is_not_whole_leaves_the_listing(check, clang, tmp_path):
    (tmp_path / "post.md").write_text(post("void f(T x) { ...; }\n", "f:\n mov r4, r0\n bx lr\n"))
    assert check("post.md").verdicts == ["miscompiled", "skipped"]


def test_mir_in_a_report_is_for_llvm(check, cli, clang, tmp_path):
    (tmp_path / "post.md").write_text(text := post(DIAMOND.read_text(), WRONG))
    assert check("post.md").status == 2
    assert check("post.md", "--llc", "22").verdicts == ["proved"]
    cli("convert", "post.md", "-o", "post.md", status=2)
    assert (tmp_path / "post.md").read_text() == text


@pytest.mark.parametrize("rest", ["\tadd r0, r0, #1\n\tbx lr\n", "```\n\tadd r0, r0, #1\n```\n"])
def test_no_part_of_a_listing_is_dropped(check, tmp_path, rest):
    (tmp_path / "a.s").write_text("f:\n mov r0, r1\n")
    (tmp_path / "post.md").write_text("```\nf:\n\tmov r0, r1\n```\n" + rest)
    assert check("a.s", "post.md").status == 1


def test_a_log_that_powershell_saved(check, tmp_path):
    text = (FIXTURES / "diamond-2017.txt").read_text()
    (tmp_path / "log.txt").write_text(text, "utf-16", newline="\r\n")
    assert check("log.txt").verdicts == ["miscompiled"]


@pytest.mark.parametrize(
    ("listing", "reason"),
    [
        ("0003f290 <f>:\n 3f290: ebffffd4  bl 3f1e8 <g>\n 3f294: e12fff1e  bx lr\n", "returns to"),
        ("a.out`f:\n  0x8000 <+0>: 0xe1a04000  mov r4, r0\n  0x8004 <+4>: bx lr\n", "in r4"),
        ("00000010 <f>:\n 10: mov r1, r0\n... < more > ...\n 44: bx lr\n", "leaves out"),
        ("str r3,[r3,#-12]!\n", "unpredictable"),
        (".def f;\n.scl 2;\n.endef\nf:\n.seh_proc f\n mov r4, r0\n bx lr\n", "in r4"),
    ],
)
def test_excerpts(check, tmp_path, listing, reason):
    (tmp_path / "post.txt").write_text(listing)
    assert reason in check("post.txt", "--signature", "void g(void)").rows[0]["reason"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--json", "--html", "-"], "--json takes standard output"),
        (["--llc", "22", "-Os"], "go after --"),
    ],
)
def test_mistakes_are_refused_before_any_work(cli, words, complaint):
    done = cli("check", DIAMOND, *words, status=2)
    assert (done.stdout, complaint in done.stderr) == ("", True)
