"""GCC's Register Transfer Language, from its dumps to ordinary functions.

    dumps, gimple, listing -> syntax -> translation -> a function whose steps have RTL's meanings

`translation` hands each insn to `assignments`, `calls`, `jumps`, `atomics` or `inline_asm`, which
write through `emitter`. `meanings` has the term of each code, and `frames` the table of the frame.
`shipped` gives the other side of a proof: the bytes of the object, with what the listing hints at.
"""
