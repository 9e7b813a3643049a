"""The stubs that GNU ld and lld put between a branch and its target, and the entries of the PLT.

Each is told by every one of its bits. Code addresses have their lowest bit set for Thumb.
"""

from typing import NamedTuple

from backend.binary.formats import fields
from backend.binary.formats.fields import BitField
from emulator.link.image import ImageAddress, LinkedImage, OutputSection

_THUMB_LINK, _THUMB_STAYS = 0x4000, 0x1000  # bits of `bl`, of which `blx` lacks the second
_ARM_BL, _ARM_BLX = 0xEB, (0xFA, 0xFB)
_THUMB_B, _ARM_B = 0xF0009000, 0xEA000000
_THUMB_UNIT, _ARM_UNIT = fields.THUMB_BYTE, fields.ARM_HALF  # of which only the size matters here


class _Form(NamedTuple):
    """The digits under each `x`, or `word`, or `movw` and `movt` on r12, make up a number."""

    code: str
    origin: int | None = None  # that the number counts from, if it is relative to the stub
    is_indirect: bool = False  # the number leads to a word, which holds the destination


_ARM_FORMS = (
    _Form("b"),
    _Form("e51ff004 word"),  # ldr pc, =number
    _Form("e59fc000 e12fff1c word"),  # ldr ip, =number; bx ip
    _Form("e59fc000 e08ff00c word", 12),  # ldr ip, =number; add pc, pc, ip
    _Form("e59fc000 e08cf00f word", 12),  # ldr ip, =number; add pc, ip, pc
    _Form("e59fc004 e08fc00c e12fff1c word", 12),  # ldr ip, =number; add ip, pc, ip; bx ip
    _Form("movw movt e12fff1c"),  # bx ip
    _Form("movw movt e08cc00f e12fff1c", 16),  # add ip, ip, pc; bx ip
    _Form("e28fc6xx e28ccaxx e5bcfxxx", 8, True),  # add ip, pc; add ip, ip; ldr pc, [ip]!
    _Form("e28fc20x e28cc6xx e28ccaxx e5bcfxxx", 8, True),
    _Form("e59fc004 e08cc00f e59cf000 word", 12, True),  # ldr ip; add ip, ip, pc; ldr pc, [ip]
)
_THUMB_FORMS = (
    _Form("b"),
    _Form("f85f f000 word"),  # ldr pc, =number
    _Form("movw movt 4760"),  # bx ip
    _Form("movw movt 44fc 4760", 12),  # add ip, pc; bx ip
    # Thumb-1 borrows r0 for a while.
    _Form("b401 4802 4684 bc01 4760 bf00 word"),  # ldr r0, =number; mov ip, r0; bx ip
    _Form("b401 4802 4684 bc01 4760 46c0 word"),
    _Form("b401 4802 46fc 4484 bc01 4760 word", 8),  # ldr r0; mov ip, pc; add ip, r0; bx ip
    _Form("b401 4802 4684 bc01 44e7 46c0 word", 12),  # ldr r0; mov ip, r0; add pc, ip
    _Form("b403 4801 9001 bd01 word"),  # ldr r0, =number; str r0, [sp, #4]; pop {r0, pc}
    _Form("b403 20xx 0200 30xx 0200 30xx 0200 30xx 9001 bd01"),  # the same, a byte at a time
    _Form("movw movt 44fc f8dc f000 e7fc", 12, True),  # add ip, pc; ldr pc, [ip]
)
_TO_ARM = (_Form("4778 e7fd"), _Form("4778 46c0"))  # bx pc, and then one of ARM's forms
_SECURE_GATEWAY = _Form("e97f e97f b")
_HALVES = {
    (True, "movw"): (fields.THUMB_HALF, 0xF2400C00),
    (True, "movt"): (fields.THUMB_HALF, 0xF2C00C00),
    (False, "movw"): (fields.ARM_HALF, 0xE300C000),
    (False, "movt"): (fields.ARM_HALF, 0xE340C000),
}


class Veneer(NamedTuple):
    place: ImageAddress
    size: int
    destination: int
    is_indirect: bool = False


def wide_branch(word: int) -> BitField | None:
    """The field of a 32-bit Thumb instruction, if it is a branch."""
    if word & 0xF8008000 != 0xF0008000:
        return None
    if word & 0x5000:
        return fields.FAR_BRANCH
    return fields.CONDITIONAL_BRANCH if word >> 23 & 7 != 7 else None


def branch_form(word: int, field: BitField) -> int:
    """A branch's bits outside its field, with `blx` as `bl`."""
    if field == fields.FAR_BRANCH and word & _THUMB_LINK:
        return word & ~field.mask | _THUMB_STAYS
    if field == fields.ARM_BRANCH and word >> 24 in _ARM_BLX:
        return _ARM_BL << 24
    return word & ~field.mask


def branch_target(word: int, field: BitField, address: int) -> int:
    is_exchange = branch_form(word, field) != word & ~field.mask
    origin = address + (4 if field.is_thumb else 8)
    if is_exchange:
        origin &= -4
    return (origin + (field.number(word) or 0)) % 2**32 | field.is_thumb ^ is_exchange


def _matched(image: LinkedImage, output: OutputSection, start: int, form: _Form) -> Veneer | None:
    is_thumb, number = bool(start & 1), 0
    begins = at = start & ~1
    for token in form.code.split():
        if token == "word":
            field, bits, mask = fields.WORD, 0, 0
        elif token == "b":
            field, bits = (fields.FAR_BRANCH, _THUMB_B) if is_thumb else (fields.ARM_BRANCH, _ARM_B)
            mask = ~field.mask
        elif (is_thumb, token) in _HALVES:
            field, bits = _HALVES[is_thumb, token]
            mask = ~field.mask
        else:
            field, bits = _THUMB_UNIT if is_thumb else _ARM_UNIT, int(token.replace("x", "0"), 16)
            mask = -1 << 4 * token.count("x")
        word = image.field_at(output, at, field)
        if not output.holds(at, field.size) or word & mask != bits or (token == "word" and at % 4):
            return None
        if token == "b":
            number = branch_target(word, field, at)
        elif token in ("movw", "movt"):
            number |= ((field.number(word) or 0) & 0xFFFF) << (16 if token == "movt" else 0)
        else:
            number = number << 4 * token.count("x") | word & ~mask
        at += field.size
    if form.origin is not None:
        number = (begins + form.origin + number) % 2**32
    return Veneer(ImageAddress(output, begins), at - begins, number, form.is_indirect)


def _first_match(
    image: LinkedImage, output: OutputSection, start: int, forms: tuple[_Form, ...]
) -> Veneer | None:
    return next(filter(None, (_matched(image, output, start, each) for each in forms)), None)


def veneer_at(image: LinkedImage, output: OutputSection, start: int) -> Veneer | None:
    if not start & 1:
        return None if start % 4 else _first_match(image, output, start, _ARM_FORMS)
    if (switch := _first_match(image, output, start, _TO_ARM)) and (
        rest := veneer_at(image, output, start + 3)
    ):
        return rest._replace(place=switch.place, size=switch.size + rest.size)
    return _first_match(image, output, start, _THUMB_FORMS)


def secure_gateway_at(image: LinkedImage, output: OutputSection, start: int) -> Veneer | None:
    return _matched(image, output, start, _SECURE_GATEWAY)


def conditional_veneer_at(
    image: LinkedImage, output: OutputSection, start: int, condition: int, onward: int
) -> Veneer | None:
    """GNU ld's remedy for the Cortex-A8: it goes `onward` if the condition fails."""
    test = _matched(image, output, start, _Form(f"d{condition:x}01 b"))
    taken = _matched(image, output, start + 6, _Form("b"))
    if not test or not taken or test.destination != onward:
        return None
    return Veneer(test.place, test.size + taken.size, taken.destination)
