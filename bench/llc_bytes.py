"""The bytes that llc emits for single instructions."""

import re
import subprocess


def _llc(llc, text, is_thumb, *options):
    triple = f"-mtriple={'thumb' if is_thumb else 'arm'}v8.3a-none-eabihf"
    command = [llc, "-x=mir", triple, "-mattr=+fullfp16,+dsp,+crc", *options, "-o", "-"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def llc_bytes(llc, lines, *, is_thumb, expands=False):
    """For each line of MIR. Pseudos need `expands`."""
    blocks = "".join(f"  bb.{number}:\n    {line}\n" for number, line in enumerate(lines))
    text = f"name: f\nbody: |\n{blocks}"
    if expands:
        text = _llc(llc, text, is_thumb, "-run-pass=postrapseudos,arm-pseudo")
    listing = _llc(llc, text, is_thumb, "-start-after=arm-low-overhead-loops", "-show-mc-encoding")
    _, *blocks = re.split(r"(?m)^(?:@ %bb\.\d+|\.LBB0_\d+):", listing)
    assert len(blocks) == len(lines)
    encodings = (",".join(re.findall(r"encoding: \[(.*)\]", block)) for block in blocks)
    return [bytes(int(byte, 16) for byte in each.split(",") if byte) for each in encodings]
