"""Expressions that instruction selection looks for, in the syntax of Python.

`x`, `y` and `z` are any values, `p` is a truth, `c` and `d` are constants, and `n` is a variable
amount for a shift. `k` and `j` are constant amounts, `bit` is 2 to the `k`, `mask` is one less, and
`top` is the width less one. `wide` computes in a wider type, on extended values, of which `bits` is
the narrow width and `most` the largest that is signed. `any` takes one of its operands. A name that
ends with `_` is a word of Python's.
"""

import ast


def _parsed(text: str) -> list[ast.expr]:
    return [ast.parse(each.strip(), mode="eval").body for each in text.strip().split("\n")]


OF_INTEGERS = _parsed("""
    smin(smax(x, any(~mask, 0, -mask, c)), any(mask, mask, d))
    smax(smin(x, mask), any(~mask, 0, c))
    umin(any(x, smax(x, 0)), mask)
    select(slt(x, ~mask), ~mask, select(sgt(x, mask), mask, any(x, x, y)))
    select(cmp(x, c), any(c, x, 0, -1), select(cmp(x, d), any(d, x), any(x, d)))
    select(cmp(x, any(y, c, 0, -1)), any(x, y, c, 0, -1), any(x, y, c, d, 0, 1))
    select(cmp(x, y), sub(x, y), any(0, sub(y, x)))
    select(cmp(x, any(0, -1, 1)), any(x, sub(0, x), xor(x, -1)), any(x, sub(0, x), add(x, 1)))
    select(p, any(c, 0, op(x, y), op(x, c)), any(x, ~c, -c, d))
    select(cmp(and_(x, any(bit, mask, c)), any(0, bit, d)), or_(y, any(bit, c)), y)
    select(cmp(op(x, any(y, c)), any(0, -1, d, x)), any(z, c, op(x, y)), any(0, d, y))
    select(logic(cmp(x, any(y, c)), cmp(any(x, z), any(y, d))), z, any(c, y))
    op(x, any(zext(p), sext(p), select(p, any(0, -1, c), any(y, 0, 1))))
    op(zext(cmp(x, any(y, c, 0))), any(sext(cmp(x, y)), z, k))
    or_(and_(x, c), and_(any(y, shl(y, k), lshr(y, k)), any(~c, d)))
    or_(and_(x, ~shifted), and_(any(shl(y, j), y, c, shift(y, k)), shifted))
    or_(and_(or_(and_(x, ~shifted), and_(shl(y, j), shifted)), ~mask), and_(shift(y, k), mask))
    or_(and_(x, any(65535, -65536)), any(shl(y, any(16, k)), shift(y, 16), shift(y, k)))
    and_(shift(x, k), any(mask, shifted, ~mask, c))
    shift(any(and_(x, any(shifted, c)), shift(x, j), op(x, c)), k)
    or_(shl(x, any(k, n)), lshr(any(x, y), sub(add(top, 1), any(k, n))))
    or_(and_(shl(x, 8), any(-16711936, 65280, c)), and_(lshr(x, 8), any(16711935, 255, d)))
    op(x, shift(y, any(k, n)))
    op(mul(x, any(y, c)), any(z, mul(z, y), mul(z, c)))
    mul(ashr(any(x, shl(x, 16)), 16), ashr(any(y, shl(y, 16)), any(16, k)))
    add(add(x, y), zext(cmp(add(x, y), any(x, y, c))))
    sub(sub(x, y), any(zext(cmp(x, y)), zext(p)))
    sub(xor(x, ashr(x, top)), ashr(x, any(top, k)))
    and_(x, any(sub(0, x), add(x, -1), xor(y, -1), sub(shl(1, n), 1), lshr(-1, n)))
    zext(cmp(divide(x, c), any(0, 0, d)))
    divide(x, any(c, bit, -bit, or_(y, 1)))
    op(divide(x, y), divide(x, y))
    wide(shift(any(mul(x, y), mul(x, c), add(mul(x, y), any(z, bit, shl(z, bits)))), any(bits, k)))
    wide(shift(any(add(x, y), add(add(x, y), 1), sub(x, y), add(x, bit)), any(1, 1, k)))
    wide(smin(smax(any(op(x, y), ashr(mul(x, y), sub(bits, 1))), any(~most, 0)), any(most, mask)))
    wide(umin(any(op(x, y), shift(x, k)), add(add(most, most), 1)))
    wide(any(abs(sub(x, y)), add(mul(x, y), add(z, any(x, c))), lshr(op(x, y), bits)))
    wide(select(cmp(op(x, any(y, c)), any(z, d, most)), x, y))
""")
OF_FLOATS = _parsed("""
    select(fcmp(x, any(y, c)), any(x, y, c), any(x, y, c, d))
    select(logic(fcmp(x, any(y, c)), fcmp(any(x, y), any(z, d))), x, z)
    any(fadd, fsub)(any(x, fneg(x), c), any(fmul(y, z), fneg(fmul(y, z)), fmul(fneg(y), c)))
    any(fneg, fabs)(any(fmul(x, y), fsub(x, y), fma(x, fneg(y), z), select(p, x, c)))
    fma(any(x, fneg(x)), any(y, c), any(z, fneg(z), d))
    copysign(any(x, c, fabs(x)), any(y, fneg(y)))
    any(fmul, fdiv)(x, c)
""")
