"""Code that reaches one variable through the address of another."""

import pytest

from backend.binary.provenance import provenance_of
from ifcvt.inputs.machine_code import MachineFile


def listing(body, order="abc", more=""):
    data = (f".global {each} | {each}: .word 0 | .size {each}, 4" for each in order)
    text = f".global f | f: {body} | .ltorg | .data | {' | '.join(data)} | {more}\n"
    return text.replace(" | ", "\n ")


@pytest.mark.parametrize(
    "body",
    [
        "ldr r1, =a | ldr r0, [r1, #4] | bx lr",
        "ldr r1, =a | ldr r0, [r1, #2] | bx lr",
        "ldr r1, =a + 4 | ldr r0, [r1] | bx lr",
        "ldr r1, =a | ldr r0, [r1, r0, lsl #2] | bx lr",
        "ldr r1, =a | ldm r1, {r0, r1} | bx lr",
        "ldr r1, =a | cmp r0, #0 | addne r1, r1, #4 | ldr r0, [r1] | bx lr",
        "ldr r1, =a | 1: str r2, [r1], #4 | subs r0, #1 | bne 1b | bx lr",
        "ldr r1, =a | push {r1} | pop {r2} | ldr r0, [r2, #4] | bx lr",
        "movw r0, #:lower16:a | movt r0, #:upper16:a | add r0, #4 | b g",
        "ldr r0, =a + 4 | bx lr",
    ],
)
def test_what_lies_past_a_symbol_counts(verdict, body):
    assert verdict(listing(body), listing(body)).passed
    assert "what lies around a" in verdict(listing(body), listing(body, "acb")).reason


@pytest.mark.parametrize(
    "body", ["ldr r1, =a | ldrb r0, [r1, #3] | bx lr", "ldr r0, =b | b g", "ldr r0, =c + 1 | bx lr"]
)
def test_what_stays_inside_its_object_may_move(verdict, body):
    assert verdict(listing(body), listing(body, "cba")).passed


def test_one_address_by_two_names(verdict):
    load = "ldr r12, ={} | ldr r0, [r12, #{}] | bx lr".format
    assert verdict(listing(load("b", 0)), listing(load("a", 4))).verdict == "proved"
    assert verdict(listing(load("c", 0)), listing(load("a", 4))).kind == "wrong-code"
    assert verdict(listing(load("b", 0)), listing(load("c", 4), "cba")).verdict == "unknown"
    alias = ".global z | .set z, b"
    assert verdict(*(listing(load(each, 0), more=alias) for each in "bz")).passed


@pytest.mark.parametrize(
    ("stored", "expected"), [("a", "proved"), ("a + 4", "miscompiled"), ("z", "miscompiled")]
)
def test_a_load_passes_a_store_only_to_another_object(verdict, stored, expected):
    head, store, load = f"ldr r1, ={stored} | ldr r2, =b", "str r3, [r1]", "ldr r0, [r2]"
    bodies = f"{head} | {store} | {load} | bx lr", f"{head} | {load} | {store} | bx lr"
    judgement = verdict(*(listing(each, more=".global z | .set z, b") for each in bodies))
    assert judgement.verdict == expected or "overlap" in judgement.reason
    assert judgement.passed == (expected == "proved")


def test_extents_are_of_objects_that_are_shown_to_be_distinct():
    body = " | ".join(f"ldr r0, ={each}" for each in ("a", "y", "z", "elsewhere")) + " | bx lr"
    text = listing(body, more=".global y, z | y: z: .word 0")
    function = MachineFile(text.encode(), "f").functions()["f"].read()
    assert provenance_of(function).extents == {"a": 4}


@pytest.mark.parametrize("way", [["-c"], ["-nostdlib", "-Wl,-e,get"]])
def test_section_anchors(gcc, verdict, way):
    def built(variables, read, *flags):
        source = f"int {variables}; int get(void) {{ return a + {read}; }}"
        return gcc(source, "-g", "-mcpu=cortex-m4", *way, *flags)

    before = built("a, b, c", "b", "-fsection-anchors")
    other = built("a, c, b", "c", "-fsection-anchors")
    old, new = (MachineFile(each, "f").functions()["get"] for each in (before, other))
    assert not old.is_same_as(new)
    assert verdict(before, other).verdict == "unknown"
    by_name = "-fno-section-anchors", "-fno-toplevel-reorder"
    assert verdict(before, built("a, b, c", "b", *by_name)).verdict == "proved"
    assert verdict(before, built("a, b, c", "c", *by_name)).kind == "wrong-code"
