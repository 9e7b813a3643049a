"""Loops of MVE intrinsics, whose last round is cut short by a predicate."""

from random import Random

from ifcvt.fuzz.c.scope import VariableScope

HEADER = "#include <arm_mve.h>\n"
_WIDTHS = (32, 32, 16, 8)
_NAMES = ("v", "w", "u")
# `{x}`, `{y}` and `{z}` are vectors, `{s}` is the suffix for their lanes, and `{p}` a predicate.
_BINARY = ("vaddq", "vsubq", "vmulq", "vandq", "veorq", "vornq", "vmaxq", "vhaddq", "vshlq")
_UNARY = ("vmvnq", "vrev64q", "vclsq", "vabsq", "vnegq")
_VALUES = (
    *("{op}_{s}({x}, {y})", "{op}_m_{s}({z}, {x}, {y}, {p})", "{op}_x_{s}({x}, {y}, {p})") * 2,
    *("{unary}_{s}({x})", "{unary}_m_{s}({z}, {x}, {p})", "{unary}_x_{s}({x}, {p})"),
    *("{x}", "vdupq_n_{s}(i0)", "vdupq_n_{s}(0)", "vdupq_m_n_{s}({x}, n, {p})"),
    *("vpselq_{s}({x}, {y}, {p})", "vsetq_lane_{s}(i0, {x}, 3)", "vshrq_n_{s}({x}, 1)"),
    *("vld1q_z_{s}({source}, {p})", "vld1q_z_{s}({source}, tail)", "vld1q_{s}({source})"),
    *("vaddq_n_{s}({x}, i0)", "vmlaq_n_{s}({x}, {y}, i0)", "vidupq_n_u{bits}(i0, 1)"),
    *("vcaddq_rot90_x_{s}({x}, {y}, {p})", "vmullbq_int_{s}({x}, {y})"),
)
_EFFECTS = (
    *("vst1q_p_{s}({to}, {x}, {p});", "vst1q_p_{s}({to}, {x}, tail);") * 2,
    *("vst1q_{s}({to}, {x});", "i0 = vaddvaq_p_{s}(i0, {x}, {p});", "i0 = vaddvaq_{s}(i0, {x});"),
    *(
        "i0 += vgetq_lane_{s}({x}, 3);",
        "i0 = vmaxvq_p_{s}(i0, {x}, {p});",
        "i0 = vminvq_{s}(i0, {x});",
    ),
    *("i0 = vmladavaq_{s}(i0, {x}, {y});", "i0 += ((vector){x})[2];"),
)
_PREDICATES = (
    *["tail"] * 8,
    *("vcmpgtq_m_n_{s}({x}, 0, tail)", "vcmpgtq_n_{s}({x}, 0)", "(mve_pred16_t)~tail", "outer"),
    *("vctp{bits}q(n)", "vctp{bits}q_m(n, vcmpeqq_{s}({x}, {y}))"),
)
_HEADS = (
    *["int n = i0; n > 0; n -= {lanes}"] * 20,
    "int n = i0, rounds = (i0 + {lanes} - 1) / {lanes}; rounds > 0; rounds--, n -= {lanes}",
    "int n = i0, rounds = p0[1]; rounds > 0; rounds--, n -= {lanes}",
    "int n = i0; n > 0; n -= 2 * {lanes}",
)


def _filled(form: str, bits: int, random: Random) -> str:
    """Most code in a loop has the loop's own width of lanes."""
    bits = bits if random.random() < 0.8 else random.choice(_WIDTHS)
    vectors = (f"(int{bits}x{128 // bits}_t){each}" for each in random.choices(_NAMES, k=3))
    fields: dict[str, object] = dict(zip("xyz", vectors, strict=True), s=f"s{bits}", bits=bits)
    fields |= {"source": f"(int{bits}_t *)from", "to": f"(int{bits}_t *)to"}
    fields |= {"op": random.choice(_BINARY), "unary": random.choice(_UNARY)}
    return form.format_map(fields | {"p": random.choice(_PREDICATES).format_map(fields)})


def vector_loop(scope: VariableScope, random: Random) -> str:
    if not scope.switches.has("mve"):
        return f"i0 = {scope.value('int')};"
    bits = random.choice(_WIDTHS)

    def assignments(*counts: int) -> list[str]:
        values = random.choices(_VALUES, k=random.choice(counts))
        return [f"{random.choice(_NAMES)} = (vector)({_filled(e, bits, random)});" for e in values]

    def effects(*counts: int) -> list[str]:
        return [_filled(e, bits, random) for e in random.choices(_EFFECTS, k=random.choice(counts))]

    starts = ("(vector){0}", "(vector)vdupq_n_s32(i0)", "*(vector *)from")
    declared = ", ".join(f"{each} = {random.choice(starts)}" for each in _NAMES)
    load = f"v = (vector)vld1q_z_s{bits}((int{bits}_t *)from, tail);"
    head = random.choice(_HEADS).format(lanes=128 // bits)
    lines = (
        f"{{ char *from = (char *)p0, *to = (char *)global_i; vector {declared}; "
        f"mve_pred16_t outer = *p0; for ({head}) {{ mve_pred16_t tail = vctp{bits}q(n);",
        *(load, *assignments(0, 1, 2, 3), *effects(0, 1, 1, 1, 2), *assignments(0, 0, 1)),
        "from += 16; to += 16;",
        "} int n = 3; mve_pred16_t tail = outer;",
        *effects(0, 1, 1, 2),
        "}",
    )
    return "\n    ".join(lines)
