"""Take each refusal out of the kernel in turn, and see that a test then fails.

python -m bench.guards [PART ...]

With arguments, it takes only those that have one in their FILE.py:LINE, such as `selection/`.
A refusal is a statement that names an obstacle, or returns a fault of the frame's layout.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
_COPIED = ("isa", "backend", "emulator", "ifcvt", "bench", "tests", "fixtures", "pyproject.toml")
_TESTS = [
    "tests/emulator/test_guards.py",
    "tests/emulator/test_interrupts.py",
    "tests/emulator/test_unordered_events.py",
    "tests/emulator/test_fooling.py::test_what_differs_does_not_pass",
    "tests/gcc/test_proving_gcc.py::test_a_lost_landing_pad",
]
_TESTS_OF_SELECTION = [
    "tests/ir/test_wrong_selections.py::test_it_is_not_proved_with_a_fault",
    "tests/ir/test_wrong_selections.py::test_no_more_is_assumed_than_the_ir_says",
    "tests/ir/test_wrong_selections.py::test_a_proof_that_runs_out_of_effort_fails",
    "tests/ir/test_from_ir.py::test_selection_claims_nothing_new_for_later_passes_to_believe",
]


def _is_refusal(statement, *, is_of_layout):
    if isinstance(statement, ast.Return) and "Obstacle." in ast.unparse(statement):
        return True
    if not isinstance(statement, ast.Return if is_of_layout else ast.Expr | ast.Assign):
        return False
    if is_of_layout:
        return any(" " in each.value for each in ast.walk(statement) if _is_text(each))
    text = ast.unparse(statement)
    return any(each in text for each in ("Obligation(", "Trouble(", "Failure(", "_equal("))


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _refusals(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    return [e for e in nodes if _is_refusal(e, is_of_layout=path.name == "layout_rules.py")]


def _without(text, statement):
    lines = text.split("\n")
    nothing = "yield from ()" if "yield" in ast.unparse(statement) else "pass"
    lines[statement.lineno - 1 : statement.end_lineno] = [" " * statement.col_offset + nothing]
    return "\n".join(lines)


def _is_noticed(copy, tests):
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", *tests]
    environment = os.environ | {"PYTHONPATH": str(copy)}
    try:
        done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return True
    return done.returncode != 0


def main():
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in _COPIED:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy / name)
        assert not _is_noticed(copy, _TESTS + _TESTS_OF_SELECTION), "the tests fail as they are"
        paths = sorted(copy.glob("emulator/kernel/**/*.py"))
        paths.append(copy / "emulator/code/layout_rules.py")
        count = missed = 0
        for path in paths:
            text = path.read_text()
            tests = _TESTS_OF_SELECTION if path.parent.name == "selection" else _TESTS
            for statement in _refusals(path):
                place = f"{path.relative_to(copy)}:{statement.lineno}"
                if sys.argv[1:] and not any(each in place for each in sys.argv[1:]):
                    continue
                path.write_text(_without(text, statement))
                count += 1
                if not _is_noticed(copy, tests):
                    missed += 1
                    print(f"{place}: no test fails", flush=True)
            path.write_text(text)
    print(f"{count - missed} of {count} refusals have a test that fails without them")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
