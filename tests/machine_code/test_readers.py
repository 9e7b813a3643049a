"""Damaged and overgrown files, and constants as GNU as reads them."""

import pytest

from bench.machine_code.readers import damaged, failures, overgrown, samples


def _with_a_wrong_length(code):
    """Of the attributes of the whole file."""
    changed = bytearray(code)
    changed[code.index(b"aeabi\0") + 7] -= 8
    return bytes(changed)


def _with_siblings_that_lead_back(tool, tmp_path):
    (tmp_path / "f.c").write_text("struct s { int a; }; int f(struct s x) { return x.a; }")
    text = tool("arm-none-eabi-gcc", "-g", "-O2", "-S", "-dA", "f.c", "-o", "-").decode()
    lines = [
        ".4byte 0x26" if "DW_AT_sibling" in e and "4byte" in e else e for e in text.split("\n")
    ]
    assert ".4byte 0x26" in lines
    tool("arm-none-eabi-as", "-o", "f.o", text="\n".join(lines))
    return (tmp_path / "f.o").read_bytes()


@pytest.mark.slow
def test_no_file_makes_a_reader_hang_or_crash(gcc, tool, tmp_path):
    sound = samples()
    huge = ".global f\n.type f, %function\nf: bx lr\n.size f, 0x7fffffff\n"
    files = [
        ("attributes", _with_a_wrong_length(sound["f.o"])),
        ("siblings", _with_siblings_that_lead_back(tool, tmp_path)),
        ("size", gcc(huge, "-xassembler", "-nostdlib", "-Wl,-e,f")),
    ]
    assert failures([*files, *overgrown(400), *damaged(sound, 120, seed=0)], seconds=20) == []


def test_a_long_chain_of_names_has_its_value(verdict):
    names = ".equ A0, 1\n" + "".join(f".equ A{n + 1}, A{n} + A{n} - A0\n" for n in range(500))
    assert verdict(names + "f: mov r0, #A500\n bx lr\n", "f: mov r0, #1\n bx lr\n").passed


@pytest.mark.parametrize(
    "body",
    [
        "mov r0, #'\\b' | mov r1, #'\\f' | mov r2, #'\\0' | bx lr",
        ".set u, 1 | .eqv w, u + 1 | .set v, u + 1 | .set u, 5 | mov r0, #w | mov r1, #v | bx lr",
        "ldr r0, 2f | bx lr | 2: .byte 1 | .align 0 | .byte 2, 3, 4, 5",
        'ldr r0, 2f | bx lr | 2: .ascii "\\v123"',
    ],
)
def test_constants_have_the_values_that_gnu_as_gives_them(gcc, verdict, body):
    text = f".syntax unified\nf: {body}\n".replace(" | ", "\n")
    assert verdict(text, gcc(text, "-xassembler", "-c")).passed
