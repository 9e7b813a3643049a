"""Measure the account of an image, on a firmware with start-up assembly, newlib and C++.

    python -m bench.firmware.account flips WORK [--count 1000]
    python -m bench.firmware.account scaling WORK
    python -m bench.firmware.account time DATABASE IMAGE

`flips` changes single bits of the loaded bytes, under a baseline that accepts the libraries.
`scaling` adds functions and data until the image has 16 MB. `time` builds any database again,
and sees how much `--image` adds to a check that the cache answers.
"""

import argparse
import json
import random
import shlex
import time
from collections import Counter
from pathlib import Path

from bench.firmware import linking
from bench.timing import IFCVT, usage_of
from emulator.link.account import account_for
from emulator.link.image import LOAD, LinkedImage
from emulator.link.members import Member
from emulator.link.objects import ObjectFile
from ifcvt.driver.account import findings_of, with_members
from ifcvt.driver.baseline import Baseline
from ifcvt.driver.checking import Check
from ifcvt.driver.options import Options

_THROUGH_THE_COMMAND = 50  # one change in so many
_FUNCTIONS_IN_A_FILE, _FILES_IN_A_MEGABYTE = 1000, 8


class Judged:
    """A build whose verdicts are known, against which any image can be accounted for."""

    def __init__(self, database, cache=None):
        options = Options(jobs=1, cache=cache)
        everything = options.given(str(database))
        units = []
        for unit in Check(everything, options).units(lambda: None):
            unit.results = list(unit.results)
            units.append(unit)
        self._entries = with_members(everything, units, options)
        self.members = [member for _, member in self._entries if member]

    def findings(self, data, baseline=None):
        """Those that the baseline does not accept."""
        account = account_for(LinkedImage(data, "image"), self.members)
        found = list(findings_of(account, "image", self._entries))
        if baseline:
            accepting = Baseline(str(baseline), is_updated=False)
            found = [accepting.applied_to(each) for each in found]
        return [each for each in found if not each.is_accepted]


def loaded_offsets(data):
    segments = [each for each in LinkedImage(data, "image").segments if each.kind == LOAD]
    return [at for each in segments for at in range(each.offset, each.offset + each.stored_size)]


def flipped(data, at, bit):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def _flips(work, count):
    database, cache, chance = linking.build(work), str(work / "cache"), random.Random(0)
    for linker in linking.LINKERS:
        image, baseline = linking.link(work, linker), work / f"{linker}.json"
        words = [*IFCVT, "check", database, "--jobs=1", "--cache", cache, "--baseline", baseline]
        assert usage_of([*words, "--image", image, "--update-baseline"]).status == 0
        judged, data, counts = Judged(database, cache), image.read_bytes(), Counter()
        assert not judged.findings(data, baseline)
        for number, at in enumerate(chance.choices(loaded_offsets(data), k=count // 2)):
            changed = flipped(data, at, bit := chance.randrange(8))
            found = judged.findings(changed, baseline)
            counts[found[0].why if found else f"PASSED: bit {bit} at {at:#x}"] += 1
            if number % _THROUGH_THE_COMMAND == 0:
                (other := work / "changed.elf").write_bytes(changed)
                counts[f"the command gave {usage_of([*words, '--image', other]).status}"] += 1
        print(linker, ", ".join(f"{what}: {times}" for what, times in sorted(counts.items())))


def _filler(number):
    """128 kB of assembly, which is quick to build: functions of 64 bytes, each with a table."""
    lines = [".syntax unified", ".thumb"]
    for index in range(_FUNCTIONS_IN_A_FILE):
        name = f"f{number}_{index}"
        lines += [f'.section .text.{name}, "ax"', f".global {name}", f".type {name}, %function"]
        lines += [f"{name}:", f"ldr r0, =t{name}", f"bl f{number}_{index // 2}", ".rept 12"]
        lines += [f"addw r0, r0, #{index}", ".endr", f"b.w f{number}_0", ".ltorg"]
        lines += [f".size {name}, . - {name}", f'.section .rodata.{name}, "a"', ".balign 4"]
        lines += [f"t{name}:", f".fill 16, 4, {number << 16 | index}", f".size t{name}, 64"]
    return "\n".join(lines) + "\n"


def seconds_to_account(objects, image):
    """With the reading of the files. Also returns how many bytes the image loads."""
    began = time.process_time()
    members = [Member(ObjectFile(each.read_bytes(), str(each)), {}) for each in objects]
    account = account_for(LinkedImage(image.read_bytes(), "image"), members)
    assert not account.differences, account.differences[0]
    return time.process_time() - began, sum(account.sizes.values())


def _scaling(work):
    database = linking.build(work)
    own = [each["arguments"] for each in json.loads(database.read_text())]
    command = f"clang-22 --target=arm-none-eabi {linking.M4}"
    names = [f"filler{number}.s" for number in range(16 * _FILES_IN_A_MEGABYTE)]
    for number, name in enumerate(names):
        (work / name).write_text(_filler(number))
    linking.compile_all(work, dict.fromkeys(names, command))
    objects = [Path(work, each[-1]) for each in own]
    print("bytes, seconds, seconds for each MB")
    for megabytes in (1, 4, 16):
        more = [
            (work / each).with_suffix(".o") for each in names[: megabytes * _FILES_IN_A_MEGABYTE]
        ]
        image = linking.link(work, "ld.lld-22", flags=[each.name for each in more])
        seconds, size = seconds_to_account([*objects, *more], image)
        print(f"{size:,} {seconds:.2f} {seconds / size * 1e6:.2f}", flush=True)


def _time(database, image):
    entries = Options().given(str(database))
    scripts = (f"cd {shlex.quote(e.folder)} && {shlex.join(e.words)}" for e in entries)
    building = sum(usage_of(["sh", "-c", each]).seconds for each in scripts)
    words = [*IFCVT, "check", database, "--jobs=1"]
    without, with_image = (
        min(usage_of([*words, *more]).seconds for _ in range(4))
        for more in ([], ["--image", image])
    )
    added = with_image - without
    print(f"{added / building:.2f} of the build's time ({added:.2f} s against {building:.2f} s)")


def main():
    parser = argparse.ArgumentParser("python -m bench.firmware.account", description=__doc__)
    parser.add_argument("what", choices=("flips", "scaling", "time"))
    parser.add_argument("paths", type=lambda each: Path(each).resolve(), nargs="+")
    parser.add_argument("--count", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.what == "flips":
        _flips(*arguments.paths, arguments.count)
    else:
        (_scaling if arguments.what == "scaling" else _time)(*arguments.paths)


if __name__ == "__main__":
    main()
