"""Take each refusal out of the kernel in turn, and see that a test then fails.

python -m bench.guards [FILE.py:LINE ...]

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


def _is_refusal(statement, *, is_of_layout):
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


def _is_noticed(copy):
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", *_TESTS]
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
        assert not _is_noticed(copy), "the tests fail as they are"
        paths = [*sorted(copy.glob("emulator/kernel/*.py")), copy / "emulator/code/layout_rules.py"]
        count = missed = 0
        for path in paths:
            text = path.read_text()
            for statement in _refusals(path):
                if sys.argv[1:] and f"{path.name}:{statement.lineno}" not in sys.argv[1:]:
                    continue
                path.write_text(_without(text, statement))
                count += 1
                if not _is_noticed(copy):
                    missed += 1
                    print(f"{path.relative_to(copy)}:{statement.lineno}: no test fails", flush=True)
            path.write_text(text)
    print(f"{count - missed} of {count} refusals have a test that fails without them")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
