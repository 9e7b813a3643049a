"""Real links by GNU ld and lld are accounted for, and no change to their bytes is."""

import random
import struct
import subprocess
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from backend.errors import InputError
from bench.firmware.account import flipped, loaded_offsets
from bench.firmware.linking import LINKERS, compile_all
from emulator.link.account import account_for
from emulator.link.flash import Flash
from emulator.link.image import LinkedImage
from emulator.link.ledger import ByteClass, Fate
from emulator.link.maps import LinkMap
from emulator.link.members import Member
from emulator.link.objects import ObjectFile
from tests.support import FIXTURES

GNU, LLD = LINKERS
M4 = "-mcpu=cortex-m4 -Os -ffunction-sections -fdata-sections"
SCRIPT = """
MEMORY { flash : o = 0x8000, l = 1M   far : o = 0x8000000, l = 1M   ram : o = 0x20000000, l = 1M }
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > flash
  .text : { *(.text*) *(.rodata*) } > flash
  .commands : { KEEP(*(.commands)) } > flash
  .ARM.extab : { *(.ARM.extab*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .init_array : { PROVIDE_HIDDEN(first = .); KEEP(*(.init_array*)) } > flash
  .gnu.sgstubs : { *(.gnu.sgstubs*) } > flash
  .far : { *(.far) } > far
  .data : { *(.data*) *(.got*) } > ram AT > flash
  _sidata = LOADADDR(.data);
  .bss : { *(.bss* COMMON) } > ram
}"""
REST = """
int outside(const char *text, int number) { return text[number]; }
int replaced(void) { return 2; }
void __aeabi_dmul(void) {}
void __aeabi_dadd(void) {}
"""
START = "int get(int); int _start(int x) { return get(x) + 1; }"
GET = "int get(int x) { return x * 3; }"
CONSTRUCTOR = "__attribute__((constructor)) static void early(void) { *(volatile int *)64 = 1; }"
VECTORS = '.section .vectors, "a"\n.word 0x20001000, _start\n'
either = pytest.mark.parametrize("linker", LINKERS)


@pytest.fixture(autouse=True)
def _folder(programs, tmp_path, monkeypatch):
    programs("clang-22", *LINKERS)
    monkeypatch.chdir(tmp_path)


def built(sources, flags=M4):
    for name, text in sources.items():
        Path(name).write_text(text)
    compile_all(".", dict.fromkeys(sources, f"clang-22 --target=arm-none-eabi -w {flags}"))
    paths = (Path(name).with_suffix(".o").resolve() for name in sources)
    return [Member(ObjectFile(each.read_bytes(), str(each)), {}) for each in paths]


def linked(members, linker=LLD, script=SCRIPT):
    Path("script.ld").write_text(script)
    words = [*linker.split(), *(each.path for each in members), "-o", "image.elf"]
    words += ["-Tscript.ld"] if script else []
    words += ["--defsym=__aeabi_unwind_cpp_pr0=0"] if "-shared" not in words else []
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Path("image.elf").read_bytes()


def account(members, data, **more):
    return account_for(LinkedImage(data, "image.elf"), members, **more)


def findings(members, data, **more):
    found = account(members, data, **more)
    return (
        [f"differs: {each.name}" for each in found.differences]
        + [f"absent: {each.name}" for each in found.absences]
        + [f"foreign: {each.name}" for each in found.foreign]
    )


def assert_accounted_for(members, data, changes=16):
    """And that changes to it are not, but for those to the headers."""
    assert findings(members, data) == []
    image, chance = LinkedImage(data, "image.elf"), random.Random(0)
    loaded = loaded_offsets(data)
    assert sum(account(members, data).sizes.values()) == len(loaded)
    offsets = [e.offset + at for e in image.outputs for at in range(len(e.data))]
    for at in chance.choices([at for at in offsets if any(data[at - 4 : at + 4])], k=changes):
        assert findings(members, flipped(data, at, bit := chance.randrange(8))), (hex(at), bit)


def patched(data, name, at=0):
    image = LinkedImage(data, "image.elf")
    symbol = image.globals.get(name) or image.locals[name][0]
    return flipped(data, symbol.output.offset + symbol.address - symbol.output.address + at, 1)


@pytest.mark.parametrize(
    ("flags", "linkers"),
    [
        ("-mcpu=cortex-m0plus -Os", [LLD, GNU, f"{LLD} --pic-veneer", f"{GNU} --pic-veneer"]),
        ("-mcpu=cortex-m0plus -Os -mexecute-only", [LLD]),
        (f"{M4} -mexecute-only", [f"{LLD} -O2 --icf=all", GNU]),
        (f"{M4} -fropi -frwpi", [f"{LLD} --pic-veneer --gc-sections -e dispatch", GNU]),
        ("-mcpu=cortex-a7 -O2 -fPIC", [f"{LLD} --discard-all", f"{GNU} --pic-veneer"]),
        ("-mcpu=arm7tdmi -mthumb -Os", [LLD, GNU]),
        ("-mcpu=cortex-r5 -mthumb -mbig-endian -O2", [f"{GNU} -EB --be8", f"{GNU} -EB"]),
    ],
)
def test_veneers_and_every_kind_of_reference(flags, linkers):
    members = built({"a.c": (FIXTURES / "linked.c").read_text(), "b.c": REST}, flags)
    # lld has a static base for each segment, so one must hold all variables.
    script = SCRIPT.replace("*(.got*)", "*(.got*) *(.bss*)")
    for linker in linkers:
        assert_accounted_for(members, linked(members, linker, script))


@either
def test_wrapped_and_weak_and_hidden_symbols(linker):
    weak = "__attribute__((weak)) int hook(int x) { return x + %d; }"
    wrapper = """
    int __real_get(int), hook(int);
    extern int first;
    __attribute__((weak)) void absent(void);
    int __wrap_get(int x) { absent(); return __real_get(x) + hook(first); }"""
    members = built({"a.c": START + weak % 1, "b.c": GET + weak % 2, "c.c": wrapper})
    data = linked(members, f"{linker} --wrap=get")
    assert_accounted_for(members, data)
    fates = account(members, data).fates
    assert [fates[each.path]["hook"] for each in members[:2]] == [Fate.HELD, Fate.REPLACED]
    assert findings(members, patched(data, "hook")) == ["differs: hook"]
    # It cannot be that only the wrapper's own call is redirected.
    mixed = linked(members, f"{linker} --defsym=__real_get=get")
    assert findings(members, mixed) == []
    assert findings(members, mixed.replace(b"__real_get\0", b"__fake_get\0"))


@either
def test_overlays(linker):
    source = """
    __attribute__((section(".o1"))) int a(int x) { return x + 1; }
    __attribute__((section(".o2"))) int b(int x) { return x * x * 7; }
    int _start(int x) { return x; }"""
    script = """SECTIONS { . = 0x8000000; .text : { *(.text*) } /DISCARD/ : { *(.ARM.exidx*) }
    OVERLAY 0x20000000 : AT(0x8001000) { .o1 { *(.o1) } .o2 { *(.o2) } } }"""
    members = built({"a.c": source})
    assert_accounted_for(members, data := linked(members, linker, script))
    assert findings(members, patched(data, "b")) == ["differs: b"]


@pytest.mark.parametrize(("value", "is_lost"), [(0, False), (7, True)])
def test_variables_in_a_section_that_only_gives_addresses(value, is_lost):
    script = """SECTIONS { . = 0x8000000; .text : { *(.text*) } /DISCARD/ : { *(.ARM.exidx*) }
    .bss ADDR(.text) (OVERLAY) : { *(.bss* .data*) } }"""
    members = built({"a.c": f"int n = {value}; int _start(int x) {{ return n += x; }}"})
    assert bool(findings(members, linked(members, GNU, script))) == is_lost


def test_contents_of_a_section_that_only_gives_addresses_are_lost():
    script = """SECTIONS { . = 0x8000000; .text : { *(.text*) } /DISCARD/ : { *(.ARM.exidx*) }
    .table (COPY) : { first = .; LONG(5) } }"""
    members = built({"a.c": "extern int first[]; int _start(int x) { return first[x]; }"})
    assert findings(members, linked(members, GNU, script)) == ["foreign: section .table"]


def test_sections_of_one_name_are_told_apart():
    groups = "".join(
        f'.section .rodata, "aG", %progbits, group{each}, comdat\n.L{each}: .word {each}\n'
        for each in (1, 2)
    )
    first, again, second = (
        built({"a.s": f"{groups}.data\n.word .L{each}\n"})[0].built for each in (1, 1, 2)
    )
    assert (first.difference_from(again), first.difference_from(second)) == (
        "",
        "the section .data",
    )


@either
@pytest.mark.parametrize("branch", ["bne.w", "b.w"])
def test_the_remedy_for_the_cortex_a8(linker, branch):
    source = f".syntax unified\n.thumb\n.space 0xffa\n1: subs.w r0, r0, #1\n{branch} 1b\nbx lr\n"
    members = built({"a.s": f".global _start\n_start:\n{source}"}, "-mcpu=cortex-a8")
    data = linked(members, f"{linker} --fix-cortex-a8")
    assert account(members, data).sizes[ByteClass.LINKERS] >= 4
    assert_accounted_for(members, data)


@either
def test_a_call_through_the_plt(linker):
    flags = "-mcpu=cortex-a7 -mthumb -O2"
    linked(
        built({"lib.c": GET + GET.replace("get", "put")}, f"{flags} -fPIC"), f"{LLD} -shared", ""
    )
    Path("image.elf").rename("lib.so")
    source = "int get(int), put(int); int _start(int x) { return get(x) + (int)put; }"
    members = built({"a.c": source}, flags)
    data = linked(members, f"{linker} lib.so", "")
    found = account(members, data)
    assert (found.differences, found.fates[members[0].path]) == ([], {"_start": Fate.HELD})
    swapped = (
        data.replace(b"get\0", b"tmp\0").replace(b"put\0", b"get\0").replace(b"tmp\0", b"put\0")
    )
    assert findings(members, swapped)[0] == "differs: _start"


@either
def test_exceptions_inline_functions_and_constructors(linker):
    inline = "__attribute__((noinline)) inline int twice(int x) { static int n; return n += x; }\n"
    catching = """void risky(); int use();
    extern "C" int _start() { try { risky(); } catch (int x) { return twice(x); } return use(); }"""
    other = "static int kept = twice(3); int use() { return kept; }"
    names = (
        "_Z5riskyv _ZTIi __cxa_begin_catch __cxa_end_catch __gxx_personality_v0 __cxa_end_cleanup"
    )
    defined = [f"--defsym={name}={0x9001 + 16 * at}" for at, name in enumerate(names.split())]
    members = built({"a.cpp": inline + catching, "b.cpp": inline + other})
    for mode in ("rel", "abs", "got-rel"):
        data = linked(members, " ".join([linker, f"--target2={mode}", *defined]))
        assert_accounted_for(members, data, changes=30)


def test_threads_and_secure_gateways():
    source = """
    __thread int mine = 3, zero;
    void __aeabi_read_tp(void) {}
    __attribute__((cmse_nonsecure_entry)) int _start(int x) { return mine + zero++ + x; }"""
    members = built({"a.c": source}, "-mcpu=cortex-m33 -mfloat-abi=soft -mcmse -Os")
    script = SCRIPT.replace(
        "  .bss :", "  .tdata : { *(.tdata*) } > ram  .tbss : { *(.tbss*) } > ram .bss :"
    )
    assert_accounted_for(members, linked(members, LLD, script), changes=40)


def test_what_we_cannot_follow_is_foreign_and_no_more_than_that():
    source = (
        ".syntax unified\n.thumb\n.global f, g, n\nf: ldr.w r0, n\n.size f, 4\ng: bx lr\n.size g, 2"
    )
    members = built({"a.s": source + '\n.section .text.n, "ax"\n.balign 4\nn: .word 5\n'})
    data = linked(members)
    found = account(members, data)
    assert [(each.size, "THM_PC12" in each.reason) for each in found.foreign] == [(4, True)]
    assert found.differences == []
    assert account(members, patched(data, "f", 2)).foreign != found.foreign
    assert "differs: g" in findings(members, patched(data, "g"))


@either
def test_another_programs_objects_are_listed(linker):
    variant = "int get(int x) { return x * %d; } int same(void) { return 5; }" + CONSTRUCTOR
    members = built(
        {"boot.c": START + "int more;", "b.c": variant % 7, "app.c": START, "a.c": variant % 9}
    )
    for some in (members[:2], members[2:]):
        found = account(members, data := linked(some, linker))
        assert findings(members, data) == []
        assert len(found.unlinked) == 2
        assert some[1].path not in found.unlinked


STALE = {
    "a constructor": ({"new.c": CONSTRUCTOR}, "absent: .init_array"),
    "a command": (
        {"new.c": '__attribute__((section(".commands"), used)) static const int c = 2;'},
        "absent: .commands",
    ),
    "a handler": ({"new.c": "int handler(void) { return 9; }"}, "absent: handler"),
    "a hook": ({"new.c": "int hook(void) { return 9; }"}, "absent: hook"),
    "a handler beside others": (
        {"b.c": GET + "int room[4]; int handler(void) { return 9; }"},
        "differs: handler",
    ),
    "a hook beside others": (
        {"b.c": GET + "int room[4]; int hook(void) { return 9; }"},
        "differs: use",
    ),
    "a larger buffer": ({"b.c": GET + "int room[3];"}, "differs: room"),
    "a first value": ({"b.c": GET + "int room[4] = {1};"}, "differs: room"),
    "no longer constant": ({"c.c": "int limit = 4;"}, "foreign: limit (c.c)"),
    "another number": ({"n.s": ".global size\nsize = 2\n.comm pool, 8"}, "differs: size"),
    "a larger pool": ({"n.s": ".comm pool, 9\n.global n\nn:"}, "differs: pool"),
    "another table": ({"v.s": VECTORS.replace("1000", "2000")}, "differs: .vectors"),
}


def test_an_image_from_before_an_edit():
    first = """
    __attribute__((weak)) int handler(void) { return 0; }
    __attribute__((weak)) int hook(void);
    int use(void) { return hook ? hook() : handler(); }
    __attribute__((section(".commands"), used)) static const int command = 1;"""
    sources = {"a.c": START + first, "b.c": GET + "int room[4];", "v.s": VECTORS}
    sources |= {
        "c.c": "const int limit = 4;",
        "n.s": ".global size, n\nsize = 1\n.comm pool, 8\nn:",
    }
    old = dict(zip(sources, built(sources), strict=True))
    data = linked(list(old.values()))
    assert_accounted_for(list(old.values()), data)
    for what, (edit, expected) in STALE.items():
        members = old | dict(zip(edit, built(edit), strict=True))
        assert findings(list(members.values()), data)[:1] == [expected], what


def test_a_vector_table_that_was_collected():
    members = built({"a.c": START + GET, "v.s": VECTORS})
    data = linked(
        members, f"{LLD} --gc-sections", SCRIPT.replace("KEEP(*(.vectors))", "*(.vectors)")
    )
    assert findings(members, data) == ["absent: .vectors"]


@either
def test_a_symbol_that_the_linker_made_local(linker):
    members = built({"a.c": START, "b.c": GET})
    Path("versions").write_text("{ global: _start; local: *; };")
    data = linked(members, f"{linker} --version-script=versions")
    assert_accounted_for(members, data)
    assert "differs: get" in findings(members, patched(data, "get"))
    other = linked(
        [members[0], *built({"old.c": GET.replace("3", "5")})], f"{LLD} --version-script=versions"
    )
    assert findings(members, other)[0] == "foreign: get (old.c)"


def test_a_symbol_that_the_link_redefines():
    members = built({"a.c": START, "b.c": GET + "int put(int x) { return x - 9; }"})
    found = account(members, linked(members, f"{LLD} --gc-sections --defsym=get=put"))
    assert [each.reason for each in found.foreign] == ["the link has replaced it with put"]


@pytest.mark.parametrize(
    ("segment", "field", "value", "expected"),
    [
        (0, 4, 0, "differs: .text"),
        (0, 2, 0x4000, "differs: .text"),
        (0, 3, 0x4000, "foreign: section .text"),
        (-1, 3, 0x4000, "foreign: symbol _sidata"),
        (-1, 3, 0x8000, "differs: (outside the sections)"),
    ],
)
def test_program_headers(segment, field, value, expected):
    members = built({"a.c": START + GET + "int gain = 5;"})
    data = bytearray(linked(members, f"{LLD} -n"))
    segments = LinkedImage(bytes(data), "image.elf").segments
    at = [at for at, each in enumerate(segments) if each.kind == 1][segment]
    struct.pack_into("<I", data, 52 + 32 * at + 4 * field, value)
    assert expected in findings(members, bytes(data))


def test_headers_that_are_loaded():
    members = built({"a.c": START + GET + "int gain = 5;"})
    assert findings(members, linked(members, f"{GNU} -Ttext-segment=0x10000", "")) == []
    data = linked(members, LLD, "")
    assert findings(members, data) == []
    first_load = 52 + 32
    for at in (7, 16, 25, 36, *range(first_load + 12, first_load + 32, 4)):
        assert findings(members, flipped(data, at, 0)), at
    for at in range(52, 52 + 32 * len(LinkedImage(data, "image.elf").segments), 32):
        for size, bit in product((16, 20), (4, 5)):
            assert findings(members, flipped(data, at + size, bit)), (at, size, bit)
    for linker in LINKERS:
        members = built({"a.c": START + GET + CONSTRUCTOR + "int gain = 5;"})
        data = linked(members, f"{linker} -z relro", "")
        assert findings(members, data) == []
        image = LinkedImage(data, "image.elf")
        for at in range(24, 52 + 32 * len(image.segments) if linker == LLD else 0, 4):
            with suppress(InputError):
                assert findings(members, flipped(data, at, 4), fresh=image), at


@either
def test_a_link_map_says_where_to_look_and_whose_foreign_code_is(linker):
    members = built({"a.c": START, "v.s": VECTORS.replace(".vectors", ".text.table"), "lib.c": GET})
    data = linked(members, f"{linker} -Map=it.map")
    image = LinkedImage(data.replace(b"\0\x10\0\x20", b"\0\x20\0\x20"), "image.elf")
    link_map = LinkMap(Path("it.map").read_text(), "it.map", image)
    found = account_for(image, members[:2], link_map=link_map)
    assert [each.name for each in found.differences] == [".text.table"]
    assert (found.foreign[0].name, found.foreign[0].origin) == ("get", "lib.o")
    with pytest.raises(InputError, match="not a link map of"):
        LinkMap(Path("it.map").read_text(), "it.map", LinkedImage(linked(members[::2]), "other"))


def test_stamps_and_the_flashed_file(programs):
    programs("arm-none-eabi-objcopy")
    stamp = '__attribute__((section(".commands"), used)) const volatile int crc = -1; int gain = 5;'
    members = built({"a.c": START + GET + stamp})
    data = linked(members)

    def flashed(kind, change=lambda data: data, **more):
        subprocess.run(["arm-none-eabi-objcopy", "-O", kind, "image.elf", "out"], check=True)
        return findings(
            members, data, flash=Flash.of(change(Path("out").read_bytes()), "out"), **more
        )

    assert flashed("ihex") == flashed("srec") == flashed("binary", lambda e: e + b"\xff" * 9) == []
    assert flashed("binary", lambda each: b"X" + each[1:]) == ["differs: .text"]
    assert flashed("binary", lambda each: each[:-1]) == ["differs: .data"]
    assert flashed("binary", lambda each: each + b"more")[0].startswith("foreign: (in the flash")
    assert flashed("ihex", lambda each: b":0100000000FF\n" + each)[0].startswith("foreign")
    for damage in (lambda e: e.replace(b"80", b"81", 1), lambda e: b":00000001FF\n" + e):
        with pytest.raises(InputError):
            flashed("ihex", damage)
    stamped = {"stamped": [".commands"]}
    assert flashed("binary", lambda each: each.replace(b"\xff" * 4, b"CRC1"), **stamped) == []
    assert findings(members, patched(data, "crc")) == ["differs: crc"]
    assert account(members, patched(data, "crc"), **stamped).sizes[ByteClass.STAMPED] == 4
    assert findings(members, patched(data, "crc"), **stamped) == []
    for name, cause in ((".text", "only for data"), (".none", "no such section")):
        with pytest.raises(InputError, match=cause):
            account(members, data, stamped=[name])


HANDLERS = """
void one(void) { *(volatile int *)64 = 1; }
void two(void) { *(volatile int *)64 = 2; }
void handler(void) __attribute__((weak, alias("%s")));
void (*const table[])(void) = {handler};"""
ALIAS = 'void tick(void) {} void handler(void) __attribute__((alias("tick")));'
POOL = "__attribute__((weak)) int pool[%d]; int *first_of(void) { return pool; }"
TABLES = '__attribute__((section(".commands"))) const int c = 1;' + (
    '__attribute__((section("%s"))) const int d = 2;'
)
REGISTERED = 'extern "C" int get(int) noexcept; inline int registered = get(1); int %s;'
GUARDS = "int __cxa_guard_acquire(void) { return 1; } void __cxa_guard_release(void) {}"
# Edits that leave every byte of the image explained: the sources, the edit, and the finding.
SUBTLY_STALE = {
    "a weak alias": (
        {"b.c": HANDLERS % "one"},
        {"b.c": HANDLERS % "two"},
        "foreign: handler (b.c)",
    ),
    "an alias that is gone": (
        {"b.c": HANDLERS % "one", "c.c": ALIAS},
        {"c.c": "void tick(void) {}"},
        "foreign: handler (b.c)",
    ),
    "a weak buffer": ({"b.c": POOL % 4}, {"b.c": POOL % 8}, "foreign: pool (b.c)"),
    "a weak number": (
        {"n.s": ".weak size\nsize = 1", "m.s": ".global n\nn: .word size"},
        {"n.s": ".weak size\nsize = 2"},
        "foreign: size (n.o)",
    ),
    "a destructor": (
        {"b.c": CONSTRUCTOR},
        {"b.c": CONSTRUCTOR.replace("constructor", "destructor")},
        "foreign: .fini_array (b.c)",
    ),
    "another table": ({"b.c": TABLES % ".far"}, {"b.c": TABLES % ".commands"}, "differs: c"),
    "another memory": (
        {"b.c": TABLES % ".rodata.d", "c.c": '__attribute__((section(".far"))) const int e = 3;'},
        {"b.c": TABLES % ".far"},
        "foreign: d (b.c)",
    ),
    "an inline variable": ({"b.cpp": "int b;"}, {"b.cpp": REGISTERED % "b"}, "absent: .init_array"),
}


@pytest.mark.parametrize("what", SUBTLY_STALE)
def test_an_edit_that_changes_only_what_goes_where(what):
    sources, edit, expected = SUBTLY_STALE[what]
    sources = {"a.c": START + GET + GUARDS} | sources
    old = dict(zip(sources, built(sources), strict=True))
    images = [linked(list(old.values()), each) for each in LINKERS]
    new = list((old | dict(zip(edit, built(edit), strict=True))).values())
    for linker, data in zip(LINKERS, images, strict=True):
        assert findings(list(old.values()), data) == []
        assert findings(new, data)[:1] == [expected]
        assert findings(new, linked(new, linker)) == []


@either
def test_the_map_shows_a_section_that_was_renamed(linker):
    data = linked(
        built({"a.c": START + '__attribute__((section(".far")))' + GET}), f"{linker} -Map=map"
    )
    link_map = LinkMap(Path("map").read_text(), "map", image := LinkedImage(data, "image.elf"))
    found = account_for(image, built({"a.c": START + GET}), link_map=link_map)
    assert [each.name for each in found.differences] == [".text.get"]


@either
def test_constructors_run_by_priority(linker):
    first = CONSTRUCTOR.replace("constructor", "constructor(101)")
    members = built({"a.c": START + GET + CONSTRUCTOR, "b.c": first})
    assert findings(members, linked(members, linker)) == ["foreign: section .init_array.101"]
    script = SCRIPT.replace(
        "KEEP(*(.init_array*))", "KEEP(*(SORT(.init_array.*))) KEEP(*(.init_array))"
    )
    assert findings(members, linked(members, linker, script)) == []


def test_the_constructor_of_an_inline_variable():
    sources = {"a.c": START + GET + GUARDS, "b.cpp": REGISTERED % "b", "c.cpp": REGISTERED % "c"}
    members = built(sources)
    for linker in (GNU, LLD, f"{GNU} --gc-sections", f"{LLD} --gc-sections"):
        for order in (members, members[::-1]):
            assert_accounted_for(members, linked(order, linker), changes=4)


def test_a_variable_in_a_constant_section_is_still_compared():
    data = linked(built({"a.c": START + GET, "b.c": "const int limit = 4;"}))
    members = built({"a.c": START + GET, "b.c": "int limit = 5;"})
    assert findings(members, data)[0] == "differs: limit"


def with_load_address(data, name, change):
    image = LinkedImage(data, "image.elf")
    address = next(each.address for each in image.outputs if each.name == name)
    at, segment = next(e for e in enumerate(image.segments) if (e[1][0], e[1][2]) == (1, address))
    changed = bytearray(data)
    struct.pack_into("<I", changed, 52 + 32 * at + 12, change(segment.load_address))
    return bytes(changed)


@either
def test_a_load_address_needs_something_that_speaks_for_it(linker):
    far = '__attribute__((section(".far"))) int distant(int x) { return x + 9; } int gain = 5;'
    members = built({"a.c": START + GET + far})
    for script in (SCRIPT, SCRIPT.replace("_sidata = LOADADDR(.data);", "")):
        data = linked(members, linker, script)
        assert findings(members, data) == []
        for name in (".far", ".data"):
            for distance in (4, 0x1000):
                moved = with_load_address(data, name, distance.__add__)
                assert f"foreign: section {name}" in findings(members, moved)
    wrong = SCRIPT.replace("LOADADDR(.data)", "LOADADDR(.ARM.exidx)")
    assert findings(members, linked(members, linker, wrong)) == ["foreign: symbol _sidata"]


def test_records_that_overlap_or_start_elsewhere(programs):
    programs("arm-none-eabi-objcopy")
    members = built({"a.c": START + GET})
    data = linked(members)
    subprocess.run(["arm-none-eabi-objcopy", "-O", "ihex", "image.elf", "out"], check=True)
    *records, _, end = Path("out").read_bytes().splitlines(keepends=True)
    elsewhere = b"".join([*records, b":040000050000900067\n", end])
    found = findings(members, data, flash=Flash.of(elsewhere, "out"))
    assert found == ["foreign: the flash file's start address"]
    assert findings(members, data, flash=Flash.of(b"".join([*records, end]), "out")) == []
    twice = b":0100030000FC\n:0100000001FE\n:0400010001010101F7\n"
    with pytest.raises(InputError, match="overlap"):
        Flash.of(twice + end, "out")
    assert findings(members, flipped(data, 26, 0)) == ["foreign: the entry point"]


@either
def test_what_was_collected_is_told_from_what_was_never_linked(linker):
    weak = "__attribute__((weak)) int hook(void) { return %d; }"
    # The library's routine has no size, and ends as the weak function does.
    library = ".syntax unified\n.thumb\n.global get\n.thumb_func\nget: nop\nmovs r0, #7\nbx lr"
    own, other = built({"a.c": START + weak % 7, "lib.s": library})
    found = account([own], linked([own, other], f"{linker} --gc-sections -e _start"))
    assert found.fates[own.path]["hook"] is Fate.DROPPED
    assert [(each.name, each.size) for each in found.foreign] == [("get", 6)]
    # A replaced function stays in the image, whatever else the database holds.
    more = built({"b.c": GET + "int hook(void) { return 8; }", "spare.c": "int spare;"})
    assert findings([own, *more], linked([own, more[0]], linker)) == []


def test_a_stamp_hides_nothing_but_its_own_contents():
    stamp = '__attribute__((section(".commands"))) const char crc[%d] = {1};'
    members = built({"a.c": START + GET, "b.c": stamp % 4, "lib.c": stamp.replace("crc", "c") % 9})
    script = SCRIPT.replace(".commands :", ".note : { *(.note.gnu.*) } > flash .table :")
    data, stamped = linked(members, f"{GNU} --build-id", script), [".note", ".commands"]
    assert findings(members, data, stamped=stamped) == []
    members += built({"new.s": '.section .init_array, "aw", %init_array\n.word get'})
    assert findings(members, data, stamped=stamped) == ["absent: .init_array"]
    members = [members[0], *built({"b.c": stamp % 13})]
    assert findings(members, data, stamped=stamped) == ["differs: crc"]
