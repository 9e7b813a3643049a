"""Change single bits of the code in objects, and see what notices."""

import contextlib
import io
import json
import random
from collections import Counter
from pathlib import Path

from elftools.elf.elffile import ELFFile

from emulator.link.objects import ObjectFile
from emulator.link.walk import compare_with_object
from ifcvt.cli.main import main
from ifcvt.driver.options import Options
from ifcvt.driver.subjects import opened
from ifcvt.inputs.model import Subject
from ifcvt.inputs.unread import read

_ONE_IN = 25  # goes through the whole command, which compiles the file each time
_FILES_OF_A_BUILD = 3


def _status(build, command, name, flipped):
    path = Path(command.folder, command.words[command.words.index("-o") + 1])
    good = path.read_bytes()
    path.write_bytes(flipped)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            words = [str(build), "--entry", str(command.number), "--function", name, "--json"]
            status = main(["check", *words])
    finally:
        path.write_bytes(good)
    return status, json.loads(printed.getvalue().splitlines()[0])["reason"].split(",")[0]


def _functions(builds, chance):
    options = Options()
    for build in builds:
        for command in chance.sample(options.given(str(build)), _FILES_OF_A_BUILD):
            parts = opened(options, command).parts
            yield from ((build, command, each) for each in parts if isinstance(each, Subject))


def flip_bits(builds, count):
    chance, counts = random.Random(0), Counter()
    for number, (build, command, subject) in enumerate(
        chance.choices(list(_functions(builds, chance)), k=count)
    ):
        data = subject.built.data
        good = ObjectFile(data, "good")
        entry = good.named[subject.function]
        section = ELFFile(io.BytesIO(data)).get_section(entry.section)
        at = section["sh_offset"] + entry.address + chance.randrange(entry.size)
        flipped = data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
        bad = ObjectFile(flipped, "bad")
        counts["differ from what the compiler makes"] += bool(bad.difference_from(good))
        found = compare_with_object(read(subject.steps[0].after), bad, subject.built.private)
        is_trusting = bool(found.unchecked)
        counts[
            "the walk alone: "
            + ("noticed" if found.mismatch else f"missed, trusting={is_trusting}")
        ] += 1
        if number % _ONE_IN == 0:
            counts[f"the command: {_status(build, command, subject.function, flipped)}"] += 1
    for what, how_many in sorted(counts.items()):
        print(f"{how_many:5} {what}")
