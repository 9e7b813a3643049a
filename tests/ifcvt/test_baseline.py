"""A baseline accepts the findings that it was given, wherever they move, and no others."""

import json
import shutil
from pathlib import Path

import pytest

from tests.ifcvt.firmware import LEAST, PICK, SWIFT, build, write
from tests.ifcvt.test_record import ALL, junit_cases, sarif_run
from tests.support import FIXTURES, mir

UNDER, UPDATE = "--baseline=known.json", "--update-baseline"


def entries():
    return json.loads(Path("known.json").read_text())["findings"]


def pair(after, before="$r0 = MOVi 1, AL, $noreg", name="f.mir"):
    for side, text in (("before", before), ("after", after)):
        write({f"{side}/{name}": mir(f"{text}\nBX_RET AL, implicit $r0")})
    return "before", "after"


@pytest.mark.slow
def test_it_survives_edits_elsewhere_and_a_move(check, clang, monkeypatch):
    logged = PICK.replace("}\n", '  say("there", __LINE__);\n}\n')
    start = "void say(const char *, int);\n"
    database = build(f"{SWIFT} -g", {"a.c": start + logged, "start.S": "bx lr\n"}, "one")
    assert check(database).status == 1
    assert check(database, UNDER, UPDATE).status == 0
    Path("known.json").write_text(Path("known.json").read_text().replace('""', '"bug 7"', 1))
    shutil.rmtree("one")
    edited = start + 'void first(void) { say("here", 0); }\n\n' + logged + LEAST
    database = build(f"{SWIFT} -g", {"src/a.c": edited, "start.S": "bx lr\n"}, "two")
    done = check(database, UNDER, *ALL)
    assert (done.status, "0 new, 2 accepted, 0 stale" in done.errors) == (0, True)
    assert {e["function"]: e["accepted"] for e in done.rows}["pick"] == {"note": "bug 7"}
    assert junit_cases()["pick"] == ["Skipped"]
    assert sarif_run()["results"][0]["suppressions"][0]["justification"] == "bug 7"
    assert all("bug 7" in Path(each).read_text() for each in ("r.md", "r.html", "r.json"))
    assert check(database, UNDER, UPDATE).status == 0
    assert [(e["file"], e["note"]) for e in entries()] == [
        ("two/src/a.c", "bug 7"),
        ("two/start.S", ""),
    ]
    database = build(f"{SWIFT} -g", {"a.c": start + logged + PICK.replace("pick", "more")}, "two")
    assert check(database, UNDER).status == 1


@pytest.mark.parametrize(
    "other",
    [
        "$r0 = MOVi 3, AL, $noreg",
        "$r0 = MVNi 2, AL, $noreg",
        "$r0 = MOVi 2, AL, $noreg\n$r4 = MOVi 2, AL, $noreg",
    ],
)
def test_another_fault_in_the_same_function_is_new(check, other):
    assert check(*pair("$r0 = MOVi 2, AL, $noreg"), UNDER, UPDATE).status == 0
    assert check(*pair("$r0 = MOVi 2, AL, $noreg"), UNDER).status == 0
    done = check(*pair(other), UNDER)
    assert (done.status, "1 new, 0 accepted, 1 stale" in done.errors) == (1, True)


def test_another_load_is_new(check):
    check(*pair("$r0 = LDRi12 $r1, 0, AL"), UNDER, UPDATE)
    assert check(*pair("$r0 = LDRBi12 $r1, 0, AL"), UNDER).status == 1


def test_another_callee_in_machine_code_is_new(check):
    for name, callee in (("a.s", "g"), ("b.s", "h")):
        Path(name).write_text(f"f:\n push {{r4, lr}}\n bl {callee}\n pop {{r4, pc}}\n")
    assert [check("a.s", "b.s", UNDER, *more).status for more in ([UPDATE], [])] == [0, 0]
    for name in ("a.s", "b.s"):
        Path(name).write_text("other:\n bx lr\n" + Path(name).read_text())
    assert check("a.s", "b.s", UNDER).status == 0
    Path("b.s").write_text(Path("b.s").read_text().replace("bl h", "bl i"))
    assert check("a.s", "b.s", UNDER).status != 0


def test_an_entry_accepts_one_finding(check):
    check(*pair("$r0 = MOVi 2, AL, $noreg"), UNDER, UPDATE)
    assert check(*pair("$r0 = MOVi 2, AL, $noreg", name="copy/f.mir"), UNDER).status == 1


def test_stale_entries_are_reported_and_only_those_are_removed(check):
    pair("$r0 = MOVi 2, AL, $noreg", name="g.mir")
    check(*pair("$r0 = MOVi 2, AL, $noreg"), UNDER, UPDATE)
    sides = pair("$r0 = MOVi 1, AL, $noreg")
    done = check(*sides, UNDER, *ALL)
    assert (done.status, "stale in the baseline: before/f.mir: f" in done.errors) == (0, True)
    for name in ("r.md", "r.html", "r.xml", "r.sarif"):
        assert "stale in the baseline" in Path(name).read_text()
    Path("before/g.mir").write_text("")
    assert (check(*sides, UNDER, UPDATE).status, len(entries())) == (2, 2)
    pair("$r0 = MOVi 2, AL, $noreg", name="g.mir")
    assert check(*sides, UNDER, UPDATE).status == 0
    assert [each["file"] for each in entries()] == ["before/g.mir"]


def test_a_check_of_one_function_keeps_the_others(check):
    words = FIXTURES / "arm" / "diamonds.mir", "--fault=tail-miscount", UNDER, UPDATE
    check(*words)
    known = entries()
    assert check(*words, "--function", known[0]["function"]).status == 0
    assert (len(known) > 1, entries()) == (True, known)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"ifcvt-baseline": 1,\n<<<<<<< HEAD', "known.json:2: not a baseline"),
        ("[]", "not a baseline"),
        ('{"ifcvt-baseline": 2}', "its format is 2"),
        ('{"ifcvt-baseline": 1, "findings": [{"file": 1}]}', "finding 1 needs"),
    ],
)
def test_what_is_no_baseline_is_refused_and_kept(check, text, cause):
    sides = pair("$r0 = MOVi 2, AL, $noreg")
    assert "--update-baseline" in check(*sides, UNDER).errors
    Path("known.json").write_text(text)
    done = check(*sides, UNDER, UPDATE)
    assert (done.status, cause in done.errors, Path("known.json").read_text()) == (2, True, text)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.c", "data.c"])
@pytest.mark.parametrize("damage", ["missing", "stale", "altered"])
def test_it_hides_no_wrong_object(check, clang, name, damage):
    sources = {"a.c": PICK + 'char a[] = "text";', "data.c": 'char b[] = "text";'}
    database = build(SWIFT, sources)
    assert check(database, UNDER, UPDATE).status == 0
    known, built = entries(), Path(f"{name}.o")
    if damage == "missing":
        built.unlink()
    elif damage == "stale":
        write({name: sources[name].replace("text", "next")})
    else:
        built.write_bytes(built.read_bytes().replace(b"text\0", b"next\0", 1))
    for words in ([UNDER], [UNDER, UPDATE]):
        assert check(database, *words, "--markdown=r.md").status in (1, 125)
        assert f"its object is {damage}" in Path("r.md").read_text()
    assert entries() == known


def test_a_file_of_data_with_no_object_keeps_its_fingerprint(check, clang):
    sources = {"a.c": "int table[] = {1, 2};", "b.c": "void f(void) {}"}
    check(build(f"{SWIFT} -S", sources), UNDER, UPDATE)
    assert entries()[0]["fingerprint"] == "7ab9dde8eab979242d4adba6c24219ab"
