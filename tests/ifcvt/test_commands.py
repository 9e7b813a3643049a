import os
import re
import resource
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import yaml

import ifcvt
from bench.scaling import comparisons_in_a_row, diamonds_in_a_row
from ifcvt.cli.main import main
from ifcvt.compilers.portable import standalone_text
from ifcvt.driver import steps
from ifcvt.inputs import files
from tests.support import DIAMOND, FIXTURES, GALLERY, generated, mir, rows

COMMAND = [sys.executable, "-m", "ifcvt"]


def test_the_report_of_a_miscompile_replays(cli):
    report = cli("check", DIAMOND, "--fault", "tail-miscount", status=1).stdout
    assert re.search(r"[>!] ldreq r6", report)
    assert "\x1b" not in report
    replay = shlex.split(re.search("replay: (.*)", report)[1])
    assert "differs" in cli(*replay[1:], status=1).stdout


def test_json_has_the_promised_keys(cli):
    (row,) = rows(cli("check", FIXTURES / "diamond-2017.txt", "--json", status=1))
    assert row.keys() >= {"file", "function", "verdict", "kind", "reason", "witness"}
    assert (row["kind"], row["witness"]["start"]) == ("wrong-code", "entry")


def test_a_seed_repeats_a_check(cli):
    words = "check", DIAMOND, "--fault", "tail-miscount", "--seed", 7, "--json"
    rehashed = os.environ | {"PYTHONHASHSEED": "7"}
    assert cli(*words).stdout == cli(*words, "--jobs", 1, env=rehashed).stdout


@pytest.mark.slow
@pytest.mark.parametrize("folder", sorted(GALLERY.iterdir()), ids=lambda each: each.name)
def test_the_witness_of_each_recorded_fault_replays(cli, folder):
    if (folder / "bad.mir").exists():
        row, *_ = rows(cli("check", folder / "input.mir", folder / "bad.mir", "--json", status=1))
        if row["kind"] == "wrong-code":
            cli(*shlex.split(row["witness"]["command"])[1:], status=1)
    else:
        case = yaml.safe_load((folder / "case.yaml").read_text())
        assert case["kind"] == "crash" or "pass" in case


def test_the_same_fault_is_bad_input_before_and_a_miscompile_after(cli, tmp_path):
    (tmp_path / "right.mir").write_text(mir("BX_RET AL"))
    (tmp_path / "wrong.mir").write_text(mir("B %bb.9"))
    assert "wrong.mir:5: " in cli("check", "wrong.mir", "right.mir", status=2).stderr
    assert "miscompiled" in cli("check", "right.mir", "wrong.mir", status=1).stdout


def test_unknown_is_status_125(cli, tmp_path):
    for name, number in (("a", 1), ("b", 2)):
        (tmp_path / f"{name}.mir").write_text(
            mir(f"$r0 = FUTURE_MOVE {number}\nBX_RET AL, implicit $r0")
        )
    assert "FUTURE_MOVE" in cli("check", "a.mir", "b.mir", status=125).stdout


def test_convert_explains_each_branch(cli):
    done = cli(
        "convert",
        FIXTURES / "arm" / "refusals.mir",
        "--explain",
        "--function",
        "unpredicable",
        status=0,
    )
    assert re.fullmatch(
        r".*refusals.mir:\d+: unpredicable: bb.0: refused: unpredicable: VADDv4i32 .*\n",
        done.stderr,
    )
    assert len(ifcvt.loads(done.stdout).functions) == 12


def test_run_shows_all_of_a_double(cli):
    code = mir("$d0 = VMOVDRR $r0, $r1, AL\nBX_RET AL, implicit $d0")
    shown = cli("run", "-", "--set", "r0=5", "--set", "r1=1", input=code, status=0).stdout
    assert "d0 = 0x100000005" in shown


def test_run_asm_verify_and_analyze(cli):
    shapes = FIXTURES / "thumb" / "shapes.mir", "--function", "diamond"
    traced = cli("run", *shapes, "--set", "r0=5", "--set", "r2=0x1000", "--trace", status=0).stdout
    assert "skipped" in traced
    assert "r0 = 2" in traced
    assert (
        "ite eq"
        in cli("asm", "-", *shapes[1:], input=cli("convert", *shapes).stdout, status=0).stdout
    )
    assert (
        "does not dominate"
        in cli("verify", FIXTURES / "ssa" / "phi-dominance.mir", status=1).stdout
    )
    assert "exit bb.3: return" in cli("analyze", *shapes, status=0).stdout


def test_help_and_version(cli):
    assert "examples:" in cli("--help", status=0).stdout
    assert re.search(
        r"unicorn \d.*keystone-engine \d.*capstone \d", cli("--version", status=0).stdout
    )
    assert "choose from" in cli("convert", DIAMOND, "--passes", "nonsense", status=2).stderr


@pytest.mark.parametrize("source", [DIAMOND, FIXTURES / "diamond-2017.txt"], ids=["mir", "dump"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("STRBi12", "\x1b[1;31mSTRBi12\x1b[0m").encode(),
        lambda text: f"# café\n{text}".encode("latin-1"),
        lambda text: text.replace("\n", "  \n").encode(),
        lambda text: text.removesuffix("...\n").rstrip().encode(),
    ],
    ids=["crlf", "bom", "colour", "accents", "trailing spaces", "no end"],
)
def test_files_as_people_save_them(cli, tmp_path, source, save):
    (tmp_path / "my fïle.mir").write_bytes(save(source.read_text()))
    clean, saved = (rows(cli("check", each, "--json"))[0] for each in (source, "my fïle.mir"))
    assert (saved["verdict"], saved["reason"]) == (clean["verdict"], clean["reason"])


def test_a_file_past_the_limit_is_refused_without_being_read(cli, tmp_path):
    with open(tmp_path / "huge.mir", "wb") as huge:
        huge.truncate(files.LARGEST_FILE + 1)
    done = cli(
        "check",
        "huge.mir",
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2),
    )
    assert "larger than the limit" in done.stderr


def test_a_full_disk_leaves_the_old_output(cli, tmp_path):
    (tmp_path / "out.mir").write_text("old")
    done = cli(
        "convert",
        DIAMOND,
        "-o",
        "out.mir",
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # or Python would cache half a module
    )
    assert "out.mir: cannot be written" in done.stderr
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.mir", "old")]


@pytest.mark.parametrize(
    "write",
    [lambda path: files.write_text(path, "new"), lambda path: files.write_folder(path, {"a": ""})],
)
def test_an_interrupt_at_any_line_leaves_the_whole_output_or_nothing(tmp_path, write):
    outcomes = set()
    for last_line in range(300):
        (folder := tmp_path / str(last_line)).mkdir()
        lines = iter(range(last_line))

        def interrupt(frame, event, _, lines=lines):
            if event == "line" and next(lines, None) is None:
                raise KeyboardInterrupt
            return None if "pathlib" in frame.f_code.co_filename else interrupt

        with suppress(KeyboardInterrupt):
            sys.settrace(interrupt)
            write(folder / "out")
            sys.settrace(None)
        outcomes.add(tuple(os.listdir(folder)))
    assert outcomes == {(), ("out",)}


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "many.mir").write_text(standalone_text(list(generated(1500))))
    child = subprocess.Popen(
        [*COMMAND, "check", tmp_path, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    child.stdout.readline()
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_campaign_leaves_no_process(tmp_path, number):
    child = subprocess.Popen(
        [*COMMAND, "fuzz", "--out", tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    while not (tmp_path / "campaign.json").exists():
        assert child.poll() is None
        time.sleep(0.05)
    child.send_signal(number)
    # The pipes close only when every worker, which inherited them, has gone.
    assert child.communicate(timeout=20)[1] == b""
    assert number is signal.SIGKILL or os.listdir(tmp_path) == ["campaign.json"]


def test_a_function_that_kills_its_worker_costs_only_its_own_verdict(tmp_path, monkeypatch, capsys):
    (tmp_path / "some.mir").write_text(standalone_text(list(generated(5))))
    judge = steps.judge
    monkeypatch.setattr(
        steps,
        "judge",
        lambda before, *rest: os._exit(1) if before.name == "f2" else judge(before, *rest),
    )
    assert main(["check", str(tmp_path)]) == 125
    output = capsys.readouterr().out
    assert "f2: unknown: the process that judged it died" in output
    assert re.search("5 functions: .*, 1 unknown", output)


@pytest.mark.parametrize("command", ["convert", "verify", "analyze", "asm"])
def test_more_jobs_give_the_same_output(cli, tmp_path, command):
    text = standalone_text(list(generated(400)))
    (tmp_path / "many.mir").write_text(text)
    one, two = (cli(command, "many.mir", "--jobs", jobs, status=0).stdout for jobs in (1, 2))
    assert one == two != ""
    (tmp_path / "many.mir").write_text(text + mir("B %bb.9"))
    assert "does not exist" in cli(command, "many.mir", "--jobs", 2, status=2).stderr


def test_a_folder_is_converted_file_by_file(cli, tmp_path):
    cli("convert", FIXTURES / "thumb", "-o", "out", status=0)
    for path in (FIXTURES / "thumb").glob("*.mir"):
        assert (tmp_path / "out" / path.name).read_text() == cli("convert", path).stdout


def test_a_long_row_of_comparisons_is_run_in_full(cli, tmp_path):
    for name, text in zip(("a.mir", "b.mir"), comparisons_in_a_row(3000), strict=True):
        (tmp_path / name).write_text(text)
    assert "2,999 of 2,999 predicated" in cli("check", "a.mir", "b.mir", status=0).stdout


def test_a_long_function(cli, tmp_path):
    (tmp_path / "long.mir").write_text(diamonds_in_a_row(2000))
    assert "4,000 of 4,000 predicated" in cli("check", "long.mir", status=0).stdout


def test_colour_on_a_terminal():
    ours, theirs = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {
        "TERM": "xterm"
    }
    subprocess.run([*COMMAND, "check", DIAMOND], stdout=theirs, env=environment, check=True)
    assert b"\x1b[32mproved" in os.read(ours, 4096)
