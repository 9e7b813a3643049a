import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ifcvt.cli.main import main
from tests.support import FIXTURES, GALLERY

SWIFT = GALLERY / "speculated-movs-clobbers-flags" / "repro.c"
PAIR = (FIXTURES / "diamond-2017.txt").read_text()
BEFORE = PAIR[: PAIR.index("# *** IR Dump After")]
AFTER = PAIR.removeprefix(BEFORE)
NO_CHANGE = BEFORE + BEFORE.replace("Dump Before", "Dump After")


@pytest.fixture
def log(clang, tmp_path):
    def make(flags, cpu="swift", source=SWIFT):
        command = [
            clang.clang,
            "--target=armv7a-linux-gnueabi",
            "-mthumb",
            f"-mcpu={cpu}",
            "-Oz",
            "-S",
        ]
        command += [word for each in flags.split() for word in ("-mllvm", each)]
        command += [str(source), "-o", "-"]
        printed = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        (tmp_path / "log").write_text(f"$ {shlex.join(command)}\n{printed}")
        return "log"

    return make


@pytest.mark.parametrize(
    "flags",
    [
        "-print-before-all",
        "-print-after-all",
        "-print-before-all -print-after-all",
        "-print-changed",
        "-print-changed=quiet",
    ],
)
def test_a_whole_log(check, log, flags):
    (row,) = check(log(flags)).rows
    assert (row["verdict"], row["pass"]) == ("miscompiled", "if-converter")
    done = check(log(flags, "cortex-a9"))
    changes = {
        e["passes"][0]: e["verdict"] for e in done.rows[0]["steps"] if e["verdict"] != "unchanged"
    }
    assert changes["if-converter"] == "proved"
    assert (done.status, changes["branch-folder"]) == (0, "proved")
    assert check("log", "--stage", "if-converter").status == 0


def test_the_fault_in_a_log_replays_and_reduces(check, log, clang):
    (row,) = check(log("-print-after-all")).rows
    assert main(shlex.split(row["witness"]["command"])[1:]) == 1
    assert main(["reduce", "log", "--llc", clang.llc, "-o", "small.mir"]) == 0
    assert "-mcpu=swift" in Path("small.mir").read_text()


def test_a_quiet_log_shows_that_a_pass_changed_nothing(check, log):
    done = check(
        log("-print-changed=quiet", "cortex-a9", FIXTURES / "firmware.c"), "--stage=if-converter"
    )
    assert (done.status, set(done.verdicts)) == (0, {"proved", "unchanged"})


def test_a_pass_is_not_run_again_on_its_own_output(check, log, clang):
    text = Path(log("-print-changed")).read_text()
    Path("log").write_text(text[text.index("*** IR Dump After Thumb IT") :])
    assert check("log", "--llc", clang.llc).verdicts == ["unknown"]


@pytest.mark.parametrize("style", ["diff", "cdiff-quiet"])
def test_a_diff_is_refused_with_the_remedy(check, log, style):
    done = check(log(f"-print-changed={style}"))
    assert (done.status, "pass -print-changed=quiet" in done.errors) == (2, True)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (NO_CHANGE, 0),
        (NO_CHANGE + PAIR, 1),
        (AFTER + BEFORE, 1),
        (BEFORE, 2),
        (AFTER, 2),
        (BEFORE + BEFORE, 125),
        (NO_CHANGE + BEFORE, 125),
        (AFTER + NO_CHANGE, 125),
        (NO_CHANGE + BEFORE.replace("function f", "function g"), 125),
        (NO_CHANGE[: NO_CHANGE.rindex("bb.2:")], 125),
        (PAIR.replace("If Converter", "Some Other Pass"), 125),
        (NO_CHANGE.replace("If Converter", "Some Other Pass"), 0),
        (
            re.sub(
                r"# \*\*\* IR Dump (\w+).*", r"\1:", NO_CHANGE + NO_CHANGE.replace(" 254,", " 2,")
            ),
            0,
        ),
    ],
    ids=range(13),
)
def test_each_dump_counts(check, text, status):
    Path("log").write_text(text)
    assert check("log").status == status


def test_our_converter_runs_on_one_side_only_when_asked(check):
    Path("log").write_text(BEFORE)
    done = check("log", "--passes", "if-converter")
    assert (done.status, done.rows[0]["compared"]["by"]) == (0, "ifcvt")


def test_logs_from_the_field(check):
    statuses = {
        each.stem: check(each).status for each in Path(__file__).with_name("logs").iterdir()
    }
    assert statuses == {
        "diamond-by-llvm-5": 1,
        "it-pass-miscompiles": 125,
        "only-before": 2,
        "second-pair-miscompiles": 1,
    }
