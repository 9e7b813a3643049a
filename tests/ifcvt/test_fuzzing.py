import json
import math
import socket
import subprocess
import sys
import time
from importlib.resources import files
from random import Random

import pytest
import yaml

from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from backend.verify.verifier import verify
from bench import known_causes
from ifcvt.fuzz import known
from ifcvt.fuzz.c.shrinking import shrunk
from ifcvt.fuzz.causes import Cause
from ifcvt.fuzz.mistakes import USES_A_DEAD_REGISTER, possible_mistakes
from ifcvt.fuzz.mutations import change_operand
from tests.support import FIXTURES, GALLERY, function, generated, rows


def record(folder):
    (progress,) = json.loads((folder / "campaign.json").read_text())["ways"].values()
    return progress


def test_generated_functions_are_valid():
    for each in [*generated(1000, seed=9), *generated(200, ssa=True)]:
        assert [fault for fault in verify(each) if not fault.tolerated] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    ["tail-miscount", "remove-indirect-branch", "keep-flags", "exit-without-phi", "stale-frontier"],
)
def test_each_fault_in_a_pass_is_found(cli, tmp_path, fault):
    totals = rows(cli("fuzz", "--fault", fault, "--functions", 2000, "--json", status=1))[-1]
    assert totals["functions"] == 2000
    assert totals["findings"] == len(list(tmp_path.glob("findings/*/case.yaml"))) > 0
    inputs = list(tmp_path.glob("findings/*/input.mir"))
    assert f"{len(inputs)} failed" in cli("test", *inputs, "--fault", fault, status=1).stdout
    cli("test", "findings", status=0)


@pytest.mark.slow
def test_a_campaign_goes_on_where_it_stopped(cli, tmp_path):
    for folder, counts in (("twice", (400, 600)), ("once", (1000,))):
        for count in counts:
            cli("fuzz", "--functions", count, "--out", folder, status=0)
    assert record(tmp_path / "twice") == record(tmp_path / "once")


def test_a_record_of_format_1_opens(cli, tmp_path):
    finding = {
        "folder": "old",
        "count": 2,
        "symptom": "wrong-code",
        "shapes": ["diamond"],
        "traits": [],
    }
    way = {"batches": 5, "counts": {"functions": 1000, "converted": 700}, "shapes": {}}
    old = {
        "format": 1,
        "ways": {"ifcvt if-converter; ": way},
        "findings": {"ifcvt if-converter": [finding]},
    }
    (tmp_path / "campaign.json").write_text(json.dumps(old))
    totals = rows(cli("fuzz", "--functions", 200, "--out", ".", "--json"))[-1]
    assert (totals["functions"], totals["findings"]) == (1200, 1)


@pytest.mark.slow
def test_mutating_the_users_own_mir(cli):
    words = "fuzz", "--mutate", FIXTURES / "arm" / "diamonds.mir", "--functions", 400, "--json"
    assert rows(cli(*words, status=0))[-1]["converted"] > 50
    cli(*words, "--fault", "tail-miscount", status=1)


@pytest.mark.slow
def test_llvm_22_has_faults_to_find(cli, llvm):
    assert (
        rows(cli("fuzz", "--llc", llvm("22").llc, "--functions", 6000, "--json", status=1))[-1][
            "findings"
        ]
        >= 4
    )


@pytest.mark.slow
def test_c_reaches_the_swift_fault(cli, llvm, programs, tmp_path):
    programs("clang-22")
    words = "--from-c --stage if-converter --cpu swift --triple thumbv7-linux-gnueabihf".split()
    limits = "--functions", 700, "--reduce-seconds", 0
    cli("fuzz", "--llc", llvm("22").llc, *words, *limits, "--", "-Oz", status=1)
    assert list(tmp_path.glob("findings/known-speculated-*/repro.c"))


@pytest.mark.slow
def test_the_known_causes_are_the_gallerys(llvm):
    listed = files("ifcvt.fuzz").joinpath(known.FILE).read_text()
    assert listed == known_causes.text(llvm("22").llc), "run python -m bench.known_causes"


@pytest.mark.slow
def test_a_known_cause_is_named_after_its_case(cli, llvm, tmp_path):
    words = "--stage", "arm-pseudo", "--cpu", "cortex-m4", "--functions", 400, "--jobs", 1
    cli("fuzz", "--llc", llvm("22").llc, *words, status=1)
    assert (tmp_path / "findings" / "known-cmpxchg-cmp-low-registers").is_dir()


@pytest.mark.parametrize(
    ("after", "mistake"),
    [
        ("STRi12 $r1, killed $r0, 0, AL\nSTRi12 $r1, $r0, 4, AL", USES_A_DEAD_REGISTER),
        ("$r2 = ADDri $r0, 4, AL, $noreg\nSTRi12 $r1, $r2, 0, AL", "overwrites a register"),
        ("$r2 = SUBri $r0, 4, AL, $noreg\nSTMIA $r2, AL, $r1", "overwrites a register"),
        ("STRi12 $r1, $r0, 8, AL", "rewrites code"),
        ("STRi12 $r1, $r0, 0, AL", "deletes code"),
        ("STRi12 $r1, $r0, 4, AL\nSTRi12 $r1, $r0, 0, AL", "moves code"),
    ],
)
def test_a_mistake_is_named_by_what_it_does(after, mistake):
    sides = (
        function(f"liveins: $r0, $r1\n{each}\nBX_RET AL", "tracksRegLiveness: true\n")
        for each in ("STRi12 $r1, $r0, 0, AL\nSTRi12 $r1, $r0, 4, AL", after)
    )
    assert possible_mistakes(*sides)[0] == mistake


def test_wrong_code_covers_the_false_annotation_that_the_same_mistake_leaves():
    wrong, annotated = (
        Cause(symptom, (USES_A_DEAD_REGISTER,), (), "arm-ldst-opt")
        for symptom in ("wrong-code", "bad-liveness: X uses _")
    )
    assert wrong.covers(annotated)
    assert not annotated.covers(wrong)


@pytest.mark.slow
def test_generated_ir_is_valid_and_mostly_runs(cli, llvm):
    words = "--from-ir", "--functions", 1, "--reduce-seconds", 0, "--jobs", 1, "--json"
    totals = rows(cli("fuzz", "--llc", llvm("22").llc, *words))[-1]
    assert totals["functions"] > 40 * totals["batches"]
    assert totals["agreed"] > totals["functions"] / 2


@pytest.mark.slow
def test_a_fault_in_mutated_ir_leaves_a_file_that_shows_it(cli, llvm, tmp_path):
    llc, source = llvm("22").llc, GALLERY / "byval-tail-goes-to-stack" / "repro.ll"
    words = "--from-ir", source, "--functions", 1, "--reduce-seconds", 0, "--jobs", 1
    cli("fuzz", "--llc", llc, *words, "--cpu", "cortex-m4", status=1)
    (case,) = tmp_path.glob("findings/wrong-code-llc-byval*/case.yaml")
    assert "/tmp/" not in case.with_name("report.md").read_text()
    flags = yaml.safe_load(case.read_text())["llc_args"]
    cli("check", case.with_name("repro.ll"), "--llc", llc, "--", *flags, status=1)


@pytest.mark.parametrize("words", [[], ["--llc", "22", "--from-c"]])
def test_ir_is_fuzzed_only_through_a_whole_backend(cli, words):
    assert "give --llc" in cli("fuzz", "--from-ir", *words, status=2).stderr


@pytest.mark.slow
def test_generated_c_shrinks_to_the_statements_that_matter():
    lines = ["int f(int x) {", "int y;", "top:;", "a();", "if (x) {", "b();", "} else {", "c();"]
    lines += ["d();", "}", "while (x) {", "e();", "}", "out:;", "return x;", "}", ""]

    def failing(functions):
        return {name for name, text in functions.items() if "c();" in text and name in text}

    assert shrunk("f", "\n".join(lines), failing, math.inf).split("\n")[1:] == [
        *("int y;", "top:;", "if (x) {", "} else {", "c();", "}", "out:;", "return x;", "}", "")
    ]


@pytest.fixture
def cluster():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
    )
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["distributed.cli.dask_scheduler", "--port", str(port), *local]]
    commands += [
        ["distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", *local]
    ] * 2
    processes = [subprocess.Popen([sys.executable, "-m", *each], **quiet) for each in commands]
    try:
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes
    finally:
        for each in processes:
            each.kill()
            each.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_counts_each_function_once(cli, cluster, tmp_path):
    address, (_, *workers) = cluster
    words = ["fuzz", "--functions", "3000", "--out", tmp_path / "remote", "--scheduler", address]
    child = subprocess.Popen([sys.executable, "-m", "ifcvt", *words])
    while not (tmp_path / "remote" / "campaign.json").exists():
        assert child.poll() is None
        time.sleep(0.02)
    workers[0].kill()
    assert record(tmp_path / "remote")["batches"] < 12
    assert child.wait(120) == 0
    cli("fuzz", "--functions", 3000, "--out", "local", status=0)
    assert record(tmp_path / "remote") == record(tmp_path / "local")
    assert (
        cli("check", FIXTURES / "arm", "--scheduler", address).stdout
        == cli("check", FIXTURES / "arm").stdout
    )


@pytest.mark.slow
def test_a_lost_scheduler_is_an_error(cluster, tmp_path):
    address, (scheduler, *_) = cluster
    words = ["fuzz", "--out", tmp_path, "--scheduler", address]
    child = subprocess.Popen(
        [sys.executable, "-m", "ifcvt", *words], stderr=subprocess.PIPE, text=True
    )
    while not (tmp_path / "campaign.json").exists():
        assert child.poll() is None
        time.sleep(0.02)
    scheduler.kill()
    errors = child.communicate(timeout=60)[1]
    assert (child.returncode, "was lost" in errors, "Traceback" in errors) == (2, True, False), (
        errors
    )


@pytest.mark.parametrize(
    ("line", "is_changed"),
    [
        ("$r0 = ADDri $r1, 1, 14, $noreg, $noreg", True),
        ("$r0 = ANDri $r1, 1, 14, $noreg, $noreg", True),
        ("$r0, $r1 = t2LDRDi8 $r2, 0, 14, $noreg", False),
        ("STRD $r0, $r1, $r2, $noreg, 0, 14, $noreg", False),
    ],
)
def test_a_mutation_changes_any_operands_but_those_of_a_pair(line, is_changed):
    code = Function("f", [Block(0, [parse_instruction(line)])])
    assert change_operand(code, Random(0)) == is_changed
