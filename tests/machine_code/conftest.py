import subprocess

import pytest

from emulator.judge import judge
from ifcvt.driver.machine_code import informed
from ifcvt.inputs.machine_code import MachineFile


@pytest.fixture
def verdict():
    """Of two listings or objects: the judgement on their first function, or on `name`."""

    def of(before, after, *signatures, name=None):
        files = (
            MachineFile(
                each.encode() if isinstance(each, str) else each, "f", signatures=signatures
            )
            for each in (before, after)
        )
        first, second = (
            found[name] if name else next(iter(found.values()))
            for found in (each.functions() for each in files)
        )
        original = informed(first, second).read()
        return judge(original, second.read(original))

    return of


@pytest.fixture
def tool(programs, tmp_path):
    """Runs a program in the test's folder, and gives what it prints."""

    def run(*words, text=None):
        programs(words[0])
        done = subprocess.run(
            words, cwd=tmp_path, input=text and text.encode(), capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    return run


@pytest.fixture
def gcc(tool, tmp_path):
    """C, or with `-xassembler` assembly, as what these flags make of it."""

    def compiled(source, *flags, output="out"):
        tool("arm-none-eabi-gcc", "-xc", "-w", "-O2", *flags, "-", "-o", output, text=source)
        return (tmp_path / output).read_bytes()

    return compiled


@pytest.fixture
def compiled(tool, tmp_path):
    """C, or whatever the command's `-x` says, as the object that this command makes of it."""

    def of(command, source, *flags):
        compiler, *words = command.split()
        tool(compiler, "-xc", "-w", "-c", *words, *flags, "-", "-o", "out", text=source)
        return (tmp_path / "out").read_bytes()

    return of
