import re
import subprocess

import pytest

import ifcvt
from backend.errors import InputError
from backend.mir import header
from backend.mir.frame import FrameObject
from backend.mir.target import Target
from isa.registers import units_of
from tests.support import function, mir

RETURN = "BX_RET AL"
LEAF = f"$r4 = MOVi 1, AL, $noreg\n{RETURN}"
STYLES = [
    """frameInfo:
  stackSize:       16
  maxAlignment:    8
fixedStack:
  - { id: 1, offset: 4, size: 4, alignment: 4, isImmutable: true }
stack:
  - { id: 0, name: 'a, size: 9', type: spill-slot, offset: -4, size: 4, alignment: 4,
      callee-saved-register: '$lr', callee-saved-restored: false }
  - { id: 2, offset: -16, size: 8, local-offset: -8 }
""",
    """frameInfo: {stackSize: 0x10, "maxAlignment": 8}
fixedStack: [{id: 1, offset: 4, size: 4, alignment: 4, isImmutable: true}]
stack:
- id: 0  # the return address
  type: spill-slot
  offset: -4
  size: 4
  alignment: 4
  callee-saved-restored: false
  callee-saved-register: "%lr"
- {id: 2, offset: -16, size: 8, local-offset: -8}
""",
]
# More values are live at once than there are scratch registers.
BUSY_LEAF = (
    "define void @f(i32* %p) {\n"
    + "".join(f"  %v{n} = load volatile i32, i32* %p\n" for n in range(8))
    + "".join(f"  store volatile i32 %v{n}, i32* %p\n" for n in range(8))
    + "  ret void\n}\n"
)


def llc(release, text, *options):
    command = [release.llc, *options, "-o", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("keys", STYLES)
def test_every_style_of_yaml_gives_one_frame(keys):
    frame = function(RETURN, keys).frame
    assert list(frame.objects.values()) == [
        FrameObject("%fixed-stack.1", 4, 4, 4, is_fixed=True, is_immutable=True),
        FrameObject("%stack.0", -4, 4, 4, False, True, saved_register="lr", is_restored=False),
        FrameObject("%stack.2", -16, 8, local_offset=-8),
    ]
    assert (frame.size, frame.alignment, frame.call_frame_size) == (16, 8, None)
    assert (frame.saved_units, frame.restored_units) == (units_of("lr"), 0)
    assert frame.is_laid_out


@pytest.mark.parametrize(
    "keys",
    [
        "stack:\n  - { size: 4 }\n",
        "stack:\n  - { id: 0, size: big }\n",
        "stack:\n  - { id: 0, size: [4] }\n",
        "stack:\n  - { id: 0, callee-saved-register: '$x9' }\n",
        "stack: none\n",
        "frameInfo: [1]\n",
    ],
)
def test_a_malformed_frame_is_bad_input(keys):
    with pytest.raises(InputError, match="stack frame"):
        _ = function(RETURN, keys).frame


@pytest.mark.parametrize(
    ("body", "keys", "awaits"),
    [
        (LEAF, "", False),
        (LEAF, "frameInfo:\n  isCalleeSavedInfoValid: false\n", True),
        (f"STRi12 $r0, %stack.0, 0, AL\n{RETURN}", "stack:\n  - { id: 0, size: 4 }\n", True),
        (f"STRi12 $r0, %stack.0, 0, AL\n{RETURN}", STYLES[0], False),
        (f"ADJCALLSTACKDOWN 0, 0, AL, implicit-def $sp, implicit $sp\n{RETURN}", "", True),
    ],
)
def test_whether_written_code_awaits_its_prologue(body, keys, awaits):
    assert function(body, keys).frame.awaits_prologue == awaits


@pytest.mark.parametrize("keys", ["", "frameInfo:\n  maxCallFrameSize: 0\n"])
@pytest.mark.parametrize("options", [(), ("-simplify-mir",)])
def test_the_default_that_llc_fills_in_is_no_evidence(llvm, keys, options):
    options = ("-mtriple=armv7", "-x=mir", "-run-pass=if-converter", *options)
    printed = llc(llvm("22"), mir(LEAF, keys), *options)
    assert not ifcvt.loads(printed).functions[0].frame.awaits_prologue


@pytest.mark.parametrize("release", ["8", "14", "22"])
@pytest.mark.parametrize("options", [(), ("-simplify-mir",)])
def test_compiled_code_on_both_sides_of_the_prologue(llvm, monkeypatch, release, options):
    monkeypatch.setattr(header, "_load", None)  # what llc prints needs no YAML parser
    early, late = (
        ifcvt.loads(llc(llvm(release), BUSY_LEAF, "-mtriple=armv7", stop, *options)).functions[0]
        for stop in ("-stop-before=prologepilog", "-stop-after=prologepilog")
    )
    assert early.frame.awaits_prologue == (release == "22" or not options)
    assert not early.frame.is_laid_out
    assert late.frame.is_laid_out
    assert not late.frame.awaits_prologue
    assert late.frame.restored_units & units_of("r4")


@pytest.mark.parametrize(
    "triple",
    "thumbv7-apple-ios7.0 thumbv7-unknown-ios thumbv7em-apple-none-macho thumbv7m-apple-darwin "
    "armv5-apple-darwin armv7k-apple-watchos armv7-apple-tvos armv7-apple-macosx armv7-apple-xros "
    "armv7-apple-driverkit armv7-apple-none-eabi armv7-darwin armv7-none-macho armv7-linux-gnueabi "
    "thumbv7-windows-msvc armv7-apple-ios-elf".split(),
)
def test_r9_is_scratch_where_llc_does_not_save_it(llvm, triple):
    source = 'define void @f() {\n call void asm sideeffect "", "~{r9}"()\n ret void\n}'
    assert Target(triple).is_r9_scratch == (
        "r9" not in llc(llvm("22"), source, "-mtriple=" + triple)
    )


def test_thumb2_is_where_llc_has_it(llvm):
    release = llvm("22")
    command = [release.llc, "-mtriple=thumb", "-mcpu=help"]
    listing = subprocess.run(command, input="", capture_output=True, text=True).stderr
    cpus, features = (
        [line.split()[0] for line in part.splitlines() if " - " in line]
        for part in listing.split("Available features")[:2]
    )
    features = [each for each in features if each.startswith(("v", "armv", "mve", "cde", "thumb"))]
    targets = [Target("thumbv7m", cpu) for cpu in cpus if cpu != "generic"]
    targets += [Target("thumbv6m", "cortex-m0", "+" + each) for each in features]
    targets += [Target("thumbv6m", "cortex-m0", "+thumb2,-thumb2")]
    assert len(targets) > 150
    source = "".join(
        f'define i32 @f{n}(i32 %a) "target-cpu"="{each.cpu}" '
        f'"target-features"="{each.features or "+thumb-mode"}" {{\n'
        "  %b = xor i32 %a, 65280\n  ret i32 %b\n}\n"
        for n, each in enumerate(targets)
    )
    bodies = llc(release, source, "-mtriple=thumb-none-eabi").split(".fnstart")[1:]
    wrong = [
        each
        for each, body in zip(targets, bodies, strict=True)
        if each.lacks_thumb2 == bool(re.search("eor.*#65280", body))
    ]
    assert not wrong


def test_check_reports_a_malformed_frame_as_bad_input(cli, tmp_path):
    for name, body in (("a.mir", LEAF), ("b.mir", RETURN)):
        (tmp_path / name).write_text(mir(body, "stack:\n  - { size: 4 }\n"))
    done = cli("check", "a.mir", "b.mir", status=2)
    assert "mir:1: the stack frame is malformed" in done.stdout + done.stderr
