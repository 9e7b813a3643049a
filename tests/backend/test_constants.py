import subprocess

import pytest

from backend.mir.constants import Address, Constant, parse_constant, symbol_name

NUMBERS = [
    "i32 -2",
    "i16 258",
    "i64 81985529216486895",
    "float 1.500000e+00",
    "float 0x3FB99999A0000000",
    "float 0x7FF4000020000000",
    "float 0xFFF0000000000000",
    "double -0.000000e+00",
    "double 0x400921FB54442D18",
    "half 0xH3C01",
    "half 1.5",
    "bfloat 0xR3F80",
    "<2 x i32> <i32 1, i32 0>",
    "<4 x i16> splat (i16 -3)",
    "<3 x i8> <i8 1, i8 undef, i8 3>",
    "<4 x float> zeroinitializer",
    "[2 x double] [double 1.0, double 2.5]",
    "[2 x [2 x i8]] [[2 x i8] [i8 1, i8 2], [2 x i8] zeroinitializer]",
    '[5 x i8] c"a\\22,\\\\\\00"',
    "{ i8, i64, i16 } { i8 1, i64 2, i16 3 }",
    "<{ i8, i32 }> <{ i8 1, i32 2 }>",
    "ptr null",
    "ptr inttoptr (i32 4096 to ptr)",
    "ptr getelementptr ({ i8, [3 x i16] }, ptr null, i32 2, i32 1, i32 2)",
]


@pytest.mark.parametrize(("triple", "order"), [("armv7", "little"), ("armebv7", "big")])
def test_numbers_have_the_bytes_that_llc_emits(llvm, triple, order):
    marker = b"=marker=" * 2
    source = "".join(
        f'@m{n} = global [16 x i8] c"{marker.decode()}", section ".d", align 8\n'
        f'@g{n} = global {text}, section ".d", align 8\n'
        for n, text in enumerate(NUMBERS)
    )
    command = [llvm("22").llc, f"-mtriple={triple}-none-eabi", "-filetype=obj", "-o", "-"]
    image = subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout
    for text, emitted in zip(NUMBERS, image.split(marker)[1:], strict=True):
        pieces, size = parse_constant(text, is_big_endian=order == "big")
        assert b"".join(each.to_bytes(4, order) for each in pieces)[:size] == emitted[:size], text


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("ptr @g", Address("g")),
        ('void (i32, i8*)** @"g"', Address("g")),
        ("%struct.s* @g", Address("g")),
        ("@g", Address("g")),
        ("i8* bitcast (i32* @g to i8*)", Address("g")),
        ("i32 ptrtoint (ptr @g to i32)", Address("g")),
        ("ptr getelementptr inbounds nuw (i8, ptr @g, i32 -8)", Address("g", -8)),
        ("i32* getelementptr ([4 x i32], [4 x i32]* @g, i32 0, i32 3)", Address("g", 12)),
        ("ptr blockaddress(@f, %next)", Address("%ir-block.next")),
        ("foo(GOT_PREL)-(LPC3+4-.)", Address("foo", 0, "GOT_PREL", 3, 4, True)),
        (".str.1-(LPC0+8)", Address(".str.1", 0, "", 0, 8)),
        ("counter(tpoff)", Address("counter", 0, "tpoff")),
        ("%bb.3-(LPC1+4)", Address("%bb.3", 0, "", 1, 4)),
        ("-(LPC2+4)", Address("<unnamed 2>", 0, "", 2, 4)),
        ("memcpy", Address("memcpy")),
    ],
)
def test_addresses(text, address):
    assert parse_constant(text) == Constant((address,), 4)


def test_what_is_not_understood_is_told_apart_by_its_text():
    texts = [
        "i64 ptrtoint (ptr @g to i64)",
        "i32 sub (i32 ptrtoint (ptr @g to i32), i32 1)",
        "ptr getelementptr (%struct.s, ptr @g, i32 0, i32 1)",
        "i32 1 2",
        "<2 x i32> <i32 1>",
        "[999999999999 x i32] zeroinitializer",
        "[1 x " * 2000,
        "float 1e99",
        "1.000000e+00",
    ]
    pieces = [piece for text in texts for piece in parse_constant(text).pieces]
    assert all(isinstance(each, Address) for each in pieces)
    assert len(set(pieces)) == len(pieces)
    assert parse_constant(texts[0]).size == 8


def test_a_symbol_has_one_name():
    spellings = ["@memcpy", "&memcpy", '@"memcpy"', '&"mem\\63py"', "<mcsymbol memcpy>"]
    assert set(map(symbol_name, spellings)) == {("memcpy", 0)}
    assert symbol_name('@"a + 1" - 8') == ("a + 1", -8)
    assert symbol_name('blockaddress(@f, %ir-block."a b") + 2') == ("%ir-block.a b", 2)
