"""Damaged and overgrown files: a reader may refuse them, but may neither hang nor crash.

python -m bench.machine_code.readers [COUNT] [SEED]
"""

import multiprocessing
import re
import resource
import signal
import struct
import subprocess
import sys
import traceback
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from backend.errors import InputError
from emulator.one_listing import faults_of_listing
from ifcvt.inputs.kinds import binary_kind, text_kind
from ifcvt.inputs.machine_code import MachineFile

SECONDS, BYTES = 5, 1 << 30  # for one file, of which a sound one takes a hundredth

SOURCE = """
struct pair { long long a; float b[2]; struct { char c; } d; };
extern int g(struct pair), shared; static const char table[] = {3, 1, 4}; static int count[9];
int pick(int a, struct pair *p) {
  switch (a) {
  case 0: return g(*p) + 1;  case 1: return shared;  case 2: return "two"[a + shared];
  case 3: return table[shared];  case 4: return count[shared]++;
  }
  return 0;
}
double scale(double x, _Bool b) { return b ? x * 1.25 : x; }
"""
THROWS = "struct R { ~R(); int f(); }; int R::f() { try { R r; r.f(); } catch (int) {} return 1; }"
_EXTREMES = (0, 1, 2, 4, 0x7F, 0x80, 0xFF, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFC, 0xFFFFFFFF)
_WORDS = ("0", "-1", "99999999", "1<<40", ".", "pick", "1b", "(", ")", '"', ":", ";", "@", "pc", "")


def samples():
    """Sound files of each kind, by name."""
    with TemporaryDirectory() as folder:

        def made(*words):
            return subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout

        Path(folder, "f.c").write_text(SOURCE)
        Path(folder, "e.cpp").write_text(THROWS)
        gcc = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-O2", "-fdebug-prefix-map=" + folder + "=."]
        made(*gcc, "-g", "-c", "f.c", "e.cpp")
        made(*gcc, "-S", "f.c")
        made(*gcc, "f.o", "-nostdlib", "-Wl,-e,pick,-N,--unresolved-symbols=ignore-all", "-of.elf")
        made("arm-none-eabi-ar", "rcD", "f.a", "f.o", "e.o")
        found = {each: Path(folder, each).read_bytes() for each in "f.o e.o f.elf f.a f.s".split()}
        return found | {"f.txt": made("arm-none-eabi-objdump", "-dr", "f.o")}


def _damaged_bytes(data, random):
    """Lengths and offsets do most harm, so half of the changes are to whole words."""
    damaged = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 8))):
        at = random.randrange(4, len(data) - 4)
        if random.random() < 0.5:
            struct.pack_into("<I", damaged, at & ~3, random.choice(_EXTREMES))
        else:
            damaged[at] = random.choice((random.randrange(256), (data[at] - 8) % 256, 0, 0xFF))
    return bytes(damaged)


def _damaged_text(data, random):
    lines = data.decode().split("\n")
    for _ in range(random.choice((1, 2, 6))):
        at = random.randrange(len(lines))
        words = re.split(r"(\w+)", lines[at])
        words[random.randrange(len(words))] = random.choice(_WORDS)
        lines[at] = random.choice(("".join(words), "".join(words), "", random.choice(lines)))
    return "\n".join(lines).encode()


def damaged(sound, count, seed):
    for number in range(count):
        random, name = Random(f"{seed} {number}"), list(sound)[number % len(sound)]
        damage = _damaged_bytes if binary_kind(sound[name]) else _damaged_text
        yield f"{number}-{name}", damage(sound[name], random)


def overgrown(size):
    """Listings in which one thing is repeated or nested `size` times, or is huge."""

    def lines(line):
        return "".join(line.format(each, each + 1) + "\n" for each in range(size))

    function = "f: mov r0, #A{}\n bx lr\n".format
    texts = {
        "names that double": function(size) + ".equ A0, x\n" + lines(".equ A{1}, A{0} - A{0}"),
        "deferred names": function(size) + ".eqv A0, 1\n" + lines(".eqv A{1}, A{0} + A{0}"),
        "names defined backwards": function(0) + lines(".equ A{0}, A{1} + A{1}"),
        "a cycle of names": function(0) + ".equ A0, A1 + A1\n.equ A1, A0 + A0\n",
        "brackets": function("0") + ".equ A0, " + "(" * size + "1" + ")" * size,
        "tail calls": "f: push {lr}\n bl g0\n pop {pc}\n" + lines(".global g{0}\ng{0}: b g{1}"),
        "pointers": "f: ldr r0, =v0\n bx lr\n.data\n" + lines("v{0}: .word v{1}"),
        "a huge size": ".global f\nf: bx lr\n.size f, 2147483647\n",
        "space among code": "f: ldr r0, =v\n bx lr\nv: .space 60000000\n",
        "space before code": ".space 60000000\nf: bx lr\n",
        "cuts in a comment": "f: bx lr\n/*\n" + lines("...") + "*/\n",
        "one address": lines("f{0}:") + "bx lr\n",
        "ways out": "f:\n" + lines("cmp r0, #1\n beq .L{0}") + lines(".L{0}: mov r1, r2") + "bx lr",
        "a jump table": "f: ldr pc, [pc, r0, lsl #2]\nnop\n" + lines(".word 1f") + "1: bx lr\n",
    }
    for each in ("(", "a(b)", " ", "<", "a:", "> ", '"', "/*", "a ", "0 ", "#'", "-", "{", ", "):
        for head in ("", "f: ldr r0, ", " 4: e12fff1e bx "):
            texts[f"a line of {each!r} after {head!r}"] = (
                f"f: bx lr\n{head}{(each * size)[:7900]}x\n"
            )
    texts["a long line"] = "f: bx lr\n" + "a(b) " * 100 * size
    texts["a long string"] = 'f: bx lr\n.data\n.ascii "' + "(a: <b> " * 100 * size + '"'
    return [(name + ".s", text.encode()) for name, text in texts.items()]


def _read(name, data):
    """As far as a check of the file against itself does."""
    if not binary_kind(data):
        text_kind(data.decode(), "paste")
    file = MachineFile(data, name)
    for each in list(file.functions().values())[:4]:
        each.is_same_as(each)
        faults_of_listing(each.read())
    file.inventory()


def _out_of_time(*_):
    sys.exit("".join(traceback.format_stack()[-4:-1]))


def _failures(files, seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    signal.signal(signal.SIGVTALRM, _out_of_time)
    found = []
    for name, data in files:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        try:
            _read(name, data)
        except InputError:
            pass
        except SystemExit as error:
            found.append(f"{name}: out of time in\n{error}")
        except Exception:
            found.append(f"{name}: {traceback.format_exc(-3)}")
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return found


def failures(files, seconds=SECONDS):
    """In a process of its own, which alone has the limits."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_failures, (list(files), seconds))


def main(count="3000", seed="0"):
    found = failures([*overgrown(2000), *damaged(samples(), int(count), seed)])
    print(*found, f"{len(found)} failures", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
