"""`check --image`, from the command line to the baseline and the record."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import ifcvt
from bench.firmware import linking
from bench.firmware.account import flipped
from emulator.link.image import LinkedImage
from ifcvt.compilers.confinement import refusable_writes
from ifcvt.reports.markdown import markdown_report
from tests.conftest import missing
from tests.ifcvt.cmake import snapshot
from tests.ifcvt.firmware import DATABASE, GCC, LEAST, M4, PICK, SWIFT, build, write
from tests.ifcvt.test_record import ALL, junit_cases, sarif_run

IMAGE = DATABASE, "--image", "it.elf"
UNDER, UPDATE = "--baseline=known.json", "--update-baseline"
SCALE = (
    ".syntax unified\n.thumb\n.global scale\n.type scale, %function\nscale: adds r0, #5\nbx lr\n"
)
START = "int scale(int); int _start(int x) { return scale(x) + 1; }\n"


@pytest.fixture(autouse=True)
def _tools(clang, programs):
    programs(*linking.LINKERS, "arm-none-eabi-gcc")


def link(*words, linker="ld.lld-22"):
    objects = sorted(map(str, Path().glob("*.o")))
    subprocess.run([linker, *words, *objects, "-o", "it.elf"], check=True)


def patch(name, path="it.elf"):
    data = Path(path).read_bytes()
    symbol = LinkedImage(data, path).globals[name]
    at = symbol.output.offset + symbol.address - symbol.output.address
    Path(path).write_bytes(flipped(data, at, 1))


def failures(done):
    rows = (e for e in done.rows if e["verdict"] not in ("proved", "unchanged", "matched", "empty"))
    return [(each["verdict"], each["function"]) for each in rows if not each["accepted"]]


@pytest.mark.slow
def test_a_firmware_with_newlib_and_cxx(check):
    words = ["arm-none-eabi-gcc", "-print-file-name=libstdc++.a"]
    if "/" not in subprocess.check_output(words, text=True):
        missing("libstdc++ for newlib is not installed")
    linking.build(".")
    for linker in linking.LINKERS:
        words = DATABASE, "--image", linking.link(".", linker)
        assert failures(check(*words)) == [("foreign", None)]
        assert check(*words, UNDER, UPDATE).status == 0
    entries = json.loads(Path("known.json").read_text())["findings"]
    assert [each["verdict"] for each in entries] == ["foreign", "foreign"]
    for each in entries:
        assert "_dtoa_r" in each["pieces"]
        assert not re.search(
            r"main|area|shape|start|Handler|angle",
            " ".join(each["pieces"]).replace("RegionStart", ""),
        )

    # An edit moves all of the libraries, and makes no new finding of them.
    more = 'static int seen[9] = {1}; gain = seen[kind]++ + length_of("more") + length_of(line);'
    write({"main.c": Path("main.c").read_text().replace("gain = length_of(line);", more)})
    linking.build(".")
    assert "differs" in dict(failures(check(*words, UNDER)))
    for linker in linking.LINKERS:
        words = DATABASE, "--image", (image := linking.link(".", linker))
        done = check(*words, UNDER, "--record=r.json")
        assert (done.status, "0 new, 1 accepted, 0 stale" in done.errors) == (0, True)
        record = json.loads(Path("r.json").read_text())
        assert record["conclusion"].startswith("Passed with exceptions")
        assert f"{record['bytes']['foreign']:,} foreign" in record["conclusion"]
        assert (
            sum(each["size"] for each in record["image"]["foreign"]) == record["bytes"]["foreign"]
        )
        patch("_dtoa_r", image)
        done = check(*words, UNDER)
        assert (done.status, "changed: _dtoa_r" in done.rows[-1]["reason"]) == (125, True)


@pytest.mark.parametrize("compiler", [M4, GCC + " -mthumb"])
def test_assembly_is_matched_and_no_baseline_accepts_a_difference(check, compiler):
    top_level = (
        '__asm__(".pushsection .text.delay, \\"ax\\"\\n.global delay\\ndelay: nop\\n.popsection");'
    )
    # GCC's dumps do not tell top-level asm from a thunk, so there it is not proved.
    sources = {"a.c": START + top_level, "s.S": SCALE}
    if compiler != M4:
        sources = {"a.c": START, "s.S": SCALE + ".global delay\ndelay: nop\n"}
    build(f"{compiler} -w", sources)
    link("--defsym=__aeabi_unwind_cpp_pr0=0")
    good = Path("it.elf").read_bytes()
    done = check(*IMAGE, "--record=r.json")
    assert (done.status, done.verdicts[-1], done.rows[0]["in_image"]) == (0, "matched", "yes")
    sizes = json.loads(Path("r.json").read_text())["bytes"]
    assert sizes["matched"] >= 4 + 2 and sizes["proved"] in range(6, 13)
    for name in ("scale", "delay", "_start"):
        Path("it.elf").write_bytes(good)
        patch(name)
        done = check(*IMAGE, UNDER, UPDATE)
        assert (done.status, failures(done)) == (125, [("differs", name)])
    assert done.rows[0]["in_image"] == "differs"
    Path("it.elf").write_bytes(good)
    write({"s.S": SCALE.replace("#5", "#6")})
    done = check(*IMAGE, UNDER, UPDATE)
    assert (done.status, "its object is stale" in done.rows[-1]["reason"]) == (125, True)


def test_the_record_leads_with_the_answer(check, cli):
    stamp = '__attribute__((section(".crc"), used)) const volatile int crc = -1;'
    build(
        f"{M4} -ffunction-sections",
        {"a.c": START + LEAST + stamp, "s.S": SCALE, "e.c": "", "f.c": ""},
    )
    link("--gc-sections", "-u", "crc")
    patch("crc")
    assert check(*IMAGE, *ALL).status == 125
    first = "".join(Path("r.json").read_text().splitlines()[:16])
    assert re.search(r'Not passed.*the image differs in crc.*"bytes".*"differs": 4', first)
    assert junit_cases()["crc"] == ["Error"]
    assert [each["ruleId"] for each in sarif_run()["results"]] == ["differs"]
    page = Path("r.html").read_text()
    assert page.index('class="bar"') < page.index("Findings") < page.index("Assumptions")

    said = cli("check", *IMAGE, "--stamped", ".crc", *ALL, status=0).stdout
    assert ("e.c" in said.partition("not in the image")[0], "2 empty" in said) == (False, True)
    record = json.loads(Path("r.json").read_text())
    assert "Passed with exceptions" in record["conclusion"] and "4 stamped" in record["conclusion"]
    assert record["inputs"][0]["in_image"] == {"_start": "yes", "least": "no"}
    assert "`least` (not in the image)" in Path("r.md").read_text()
    assert all("--image it.elf --stamped .crc" in Path(e).read_text() for e in ("r.md", "r.html"))

    reports = [each.partition("=")[2] for each in ALL]
    passed = {each: Path(each).read_text() for each in reports}
    Path("junk.elf").write_text("junk")
    for words in (("--image", "junk.elf"), ("--entry", "9"), ("--flash", "it.elf")):
        write(passed)
        assert check(DATABASE, *words, *ALL).status == 2
        assert not any("Passed" in Path(each).read_text() for each in reports)


def test_the_flashed_file_and_a_part_of_the_build(check):
    build(M4, {"a.c": START, "s.S": SCALE})
    write(
        {"it.ld": "SECTIONS { . = 0x8000000; .text : { *(.text*) } .ARM.exidx : {*(.ARM.*idx)} }"}
    )
    link("-Tit.ld")
    subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", "it.elf", "it.bin"], check=True)
    assert check(*IMAGE, "--flash=it.bin").status == 0
    Path("it.bin").write_bytes(flipped(Path("it.bin").read_bytes(), 0, 0))
    assert failures(check(*IMAGE, "--flash=it.bin")) == [("differs", ".text")]
    assert check(*IMAGE, "--entry=1", "--record=r.json").status == 0
    assert "the rest of it was not checked" in Path("r.json").read_text()


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_an_image_that_is_older_than_its_script(check, programs, generator):
    programs("cmake", "ninja", "make")
    script = "top = 0x20001000; SECTIONS { .text 0x8000 : { *(.text*) } }"
    project = f"""cmake_minimum_required(VERSION 3.20)
    set(CMAKE_SYSTEM_NAME Generic)
    set(CMAKE_C_COMPILER_FORCED 1)
    set(CMAKE_C_COMPILER arm-none-eabi-gcc)
    project(it C)
    add_executable(it.elf a.c)
    target_link_options(it.elf PRIVATE -nostdlib -T{Path.cwd()}/it.ld -Wl,-Map,it.map)"""
    source = "extern char top[]; char *_start(void) { return top; }"
    write({"CMakeLists.txt": project, "it.ld": script, "a.c": source})
    for words in (["-Bb", "-G", generator, "-DCMAKE_EXPORT_COMPILE_COMMANDS=1"], ["--build", "b"]):
        subprocess.run(["cmake", *words], check=True, stdout=subprocess.DEVNULL)
    before, words = snapshot(Path("b")), ("b", "--image", "b/it.elf")
    assert check(*words).status == 0
    write({"it.ld": script.replace("0x20001000", "0x20002000")})
    assert failures(check(*words, UNDER, UPDATE)) == [("differs", ".text")]
    write({"it.ld": "what?"})
    assert "the link, where it cannot be repeated" in check(*words).rows[-1]["reason"]
    assert snapshot(Path("b")) == before


@pytest.mark.parametrize("flags", ["", "-msingle-pic-base -mno-pic-data-is-text-relative"])
def test_a_global_offset_table_that_a_script_puts_among_the_data(check, flags):
    source = "int a = 1, b = 2; static int c; int _start(void) { return a + b + c++; }"
    build(f"{GCC} -fPIC {flags}", {"a.c": source})
    write({"it.ld": "SECTIONS { .text : { *(.text) } .data : { *(.got) *(.got.plt) *(.data) } }"})
    for linker in linking.LINKERS[:1] if flags else linking.LINKERS:  # lld then gives no symbol
        subprocess.run([linker, "-Tit.ld", "a.c.o", "-o", "it.elf"], check=True)
        assert check(*IMAGE).status == 0
    image = LinkedImage(data := Path("it.elf").read_bytes(), "it.elf")
    table = next(each for each in image.outputs if each.name == ".data")
    Path("it.elf").write_bytes(flipped(data, table.offset, 2))
    assert ("differs", "_start") in failures(check(*IMAGE))


def test_a_global_offset_table_that_no_symbol_names(check):
    source = "int a = 1, b = 2; int _start(void) { return a - b; }"
    build(f"{GCC} -fPIC -msingle-pic-base -mno-pic-data-is-text-relative", {"a.c": source})
    link()
    assert check(*IMAGE).status == 0
    image = LinkedImage(data := Path("it.elf").read_bytes(), "it.elf")
    table = next(each for each in image.outputs if each.name == ".got")
    Path("it.elf").write_bytes(flipped(data, table.offset, 2))
    assert ("differs", "_start") in failures(check(*IMAGE))


@pytest.mark.parametrize("linker", linking.LINKERS)
def test_a_mergeable_constant_that_is_an_address(check, linker):
    """As GCC makes for Thumb-1 with -mpure-code."""
    pool = '.section .rodata.cst4, "aM", %progbits, 4\n.align 2\n.LC0: .word scale\n'
    build(M4, {"a.c": START, "s.S": f"{SCALE}.align 2\n.word .LC0\n{pool}"})
    link("--defsym=__aeabi_unwind_cpp_pr0=0", linker=linker)
    assert check(*IMAGE).status == 0


def test_loads_that_the_linker_has_split_for_an_stm32l4(check):
    body = 'asm volatile("" ::: "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "lr");'
    build(GCC, {"a.c": f"void _start(void) {{ {body} }}", "b.c": LEAST})
    link("--fix-stm32l4xx-629360", linker="arm-none-eabi-ld")
    done = check(*IMAGE)
    assert failures(done) == [("foreign", None)]
    assert "--fix-stm32l4xx-629360" in done.rows[-1]["reason"]
    assert check(*IMAGE, UNDER, UPDATE).status == 0
    good = Path("it.elf").read_bytes()
    image = LinkedImage(good, "it.elf")
    start, (veneer,) = image.globals["_start"], image.locals["__stm32l4xx_veneer_0"]
    for address in (start.address, start.address + 6, veneer.address):  # the second is the branch
        at = start.output.offset + address - start.output.address
        Path("it.elf").write_bytes(flipped(good, at, 1))
        assert check(*IMAGE, UNDER).status == 125


def test_a_makefile_shows_the_link_command(check, programs):
    programs("make")
    if not refusable_writes():
        missing("this system has no Landlock")
    build(M4, {"a.c": START, "s.S": SCALE})
    rule = "it.elf: a.c.o s.S.o\n\t{} $^ \\\n --defsym=__aeabi_unwind_cpp_pr0=0 -o $@\n"
    entry = json.loads(Path(DATABASE).read_text())[0]
    rule += f"a.c.o: a.c\n\t{' '.join(entry['arguments'])}\n"
    write({"Makefile": rule.format("ld.lld-22")})
    subprocess.run(["make", "-s"], check=True)
    assert check(*IMAGE).status == 0
    write({"Makefile": rule.format("ld.lld-22 --image-base=0x30000")})
    assert [verdict for verdict, _ in failures(check(*IMAGE))] == ["differs"]
    shutil.copy("it.elf", "full.elf")
    write(
        {
            "Makefile": "it.elf: full.elf\n\tarm-none-eabi-strip -g -o $@ $<\n"
            + rule.format("").replace("it.elf", "full.elf")
        }
    )
    check(*IMAGE, "--record=record.json")
    assert '"linked_again": false' in Path("record.json").read_text()
    write({"Makefile": "$(shell touch stamp)\n" + rule.format("$(GIVEN_TO_MAKE)")})
    assert check(*IMAGE).status == 0 and not Path("stamp").exists()
    write({"Makefile": rule.format("ld.lld-22 --image-base=0x30000").replace("-m4", "-m7")})
    assert check(*IMAGE).status == 0


def test_a_link_command_that_is_given(check):
    build(M4, {"a.c": START, "s.S": SCALE})
    link(defined := "--defsym=__aeabi_unwind_cpp_pr0=0")
    command = f"ld.lld-22 {defined} a.c.o s.S.o -o it.elf"
    assert check(*IMAGE, "--link", command).status == 0
    assert check(*IMAGE, "--link", f"{command} --image-base=0x30000").status == 125


def test_no_baseline_makes_a_pass_of_another_program(check):
    build(M4, {"other.c": "int _start(void) { return 1; }"})
    link()
    build(M4, {"a.c": LEAST})
    done = check(*IMAGE, UNDER, UPDATE)
    assert done.status == 2
    assert done.rows[-1]["reason"] == "none of the functions that were judged is in it"
    assert check(DATABASE, "--image", "a.c.o").status == 2


def test_a_baseline_of_the_first_release_still_matches(check):
    shutil.copy(Path(__file__).with_name("baseline-version-1.json"), "known.json")
    build(SWIFT, {"a.c": LEAST + PICK, "start.S": "bx lr\n"})
    done = check(DATABASE, UNDER)
    assert (done.status, "0 new, 2 accepted, 0 stale" in done.errors) == (0, True)
    link("-e0")
    done = check(*IMAGE, UNDER)
    assert (done.status, "0 new, 1 accepted, 1 stale" in done.errors) == (0, True)


def test_markdown_fits_in_a_step_summary(check):
    summary = ifcvt.check_build(build(M4, {"a.c": LEAST}), jobs=1)
    (result,) = summary.results
    unsure = replace(result.judgement, verdict=ifcvt.Verdict.UNKNOWN, reason="why " * 50)
    summary.results += [replace(result, function=f"f{n}", judgement=unsure) for n in range(6000)]
    report = markdown_report(summary, None)
    assert 900_000 < len(report.encode()) < 1 << 20
    assert all(each in report for each in ("left out for its length", "## Assumptions", "`least`"))


@pytest.mark.parametrize("directive", ['".incbin', '".INC" "BIN'])
def test_an_included_binary_is_found_and_watched(check, directive):
    source = f'__asm__(".section .rodata.b, \\"a\\"\\n" {directive} \\"b.bin\\"\\n.text");\n'
    write({"assets/b.bin": "1"})
    dated = "const char *date = __DATE__;\n"
    database = build(f"{M4} -Iassets", {"a.c": source + dated + LEAST})
    data = re.sub(rb"[A-Z][a-z]{2} [ \d]\d \d{4}", b"Feb  3 2001", Path("a.c.o").read_bytes())
    Path("a.c.o").write_bytes(data)
    assert check(database).status == 0
    write({"b.bin": "2"})
    assert check(database).status == 125


def test_a_linked_folder_and_a_response_file(check):
    write(
        {
            "real/src/a.c": "const char *f(int x) { return x ? S : 0; }",
            "real/build/flags": r"""'-DS="a\\n"'""",
        }
    )
    Path("b").symlink_to("real/build")
    command = f"{M4} @flags -c ../src/a.c -o ../src/a.o"
    subprocess.run(command.split(), cwd="b", check=True)
    write({DATABASE: json.dumps([{"directory": "b", "file": "../src/a.c", "command": command}])})
    assert check(DATABASE).verdicts == ["proved"]
