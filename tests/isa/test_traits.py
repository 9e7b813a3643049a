"""What other code must know of an opcode, it asks of the row."""

import ast

import pytest

from backend.mir.parse_instruction import parse_operation
from tests.support import ROOT

# What is left spells, expands or parses the opcode that it names, or looks for one idiom.
MOST_TESTS_OF_NAMES = 112
OF_IR = ("backend/ir/", "emulator/code/ir/", "emulator/run/ir/", "ifcvt/fuzz/ir/")


def operands_of_test(node):
    match node:
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Match():
            return [node.subject]
        case ast.Call(func=ast.Attribute(attr="startswith" | "endswith", value=text)):
            return [text]
        case ast.Call(func=ast.Attribute(attr="match" | "fullmatch" | "search" | "get")):
            return node.args
    return []


def is_name(node, *, is_of_ir):
    """There, an `opcode` that is not an `op`'s is one of IR."""
    match node:
        case ast.Subscript():
            return is_name(node.value, is_of_ir=is_of_ir)
        case ast.Attribute(attr="opcode" | "name"):
            return ast.unparse(node).endswith(("op.opcode" if is_of_ir else ".opcode", "row.name"))
    return False


def places_that_test_names(root):
    for path in (e for top in ("backend", "emulator", "ifcvt") for e in (root / top).rglob("*.py")):
        text, name = path.read_text(), path.relative_to(root).as_posix()
        is_of_ir = name.startswith(OF_IR)
        for node in ast.walk(ast.parse(text)) if ".opcode" in text or "row.name" in text else ():
            if sum(is_name(each, is_of_ir=is_of_ir) for each in operands_of_test(node)) == 1:
                yield f"{name}:{node.lineno}"


def test_no_more_code_tests_the_name_of_an_opcode():
    places = sorted(places_that_test_names(ROOT))
    assert len(places) <= MOST_TESTS_OF_NAMES, "\n".join(["ask the row instead:", *places])


def operation(line):
    return parse_operation(line.replace("AL", "14, $noreg"))


@pytest.mark.parametrize(
    ("line", "offset", "size"),
    [
        ("$r0 = tLDRspi $sp, 3, AL", 12, 4),
        ("t2STRBi8 $r0, $r1, -5, AL", -5, 1),
        ("$r0 = LDRSH $r1, $noreg, 258, AL", -2, 2),
        ("$r0, $r1 = LDRD $r2, $r3, 0, AL", None, 8),
        ("$d0 = VLDRD %stack.0, 258, AL", -8, 8),
        ("VSTRH $s0, $r0, 3, AL", 6, 2),
        ("$r0 = t2LDREX $r1, 1, AL", 4, 0),
        ("$r0 = t2LEApcrel %const.0, AL", None, 0),
    ],
)
def test_the_extent_of_an_access(line, offset, size):
    op = operation(line)
    assert (op.row.offset(op.values), op.row.access_size) == (offset, size)


@pytest.mark.parametrize(
    ("line", "constant", "sign"),
    [
        ("$r0, $cpsr = tMOVi8 7, AL", 7, 0),
        ("$r0 = MVNi 0, AL, $noreg", 2**32 - 1, 0),
        ("$r0 = t2MOVi32imm -2", 2**32 - 2, 0),
        ("$r0 = MOVi 1, 0, $cpsr, $noreg", None, 0),
        ("$r0 = MOVCCi $r0, 1, AL", None, 0),
        ("$r0 = LEApcrel %const.1, AL", None, 0),
        ("$r0 = t2SUBri12 $r1, 1, AL", None, -1),
        ("$r0 = tADDhirr $r0, $r8, AL", None, 1),
        ("$r0 = tADDrSPi $sp, 1, AL", None, 0),
        ("$r0 = t2ADDrs $r0, $r1, 10, AL, $noreg", None, 0),
    ],
)
def test_constants_and_plain_sums(line, constant, sign):
    op = operation(line)
    assert (op.constant, op.row.sign) == (constant, sign)
