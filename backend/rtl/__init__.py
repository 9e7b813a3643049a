"""GCC's Register Transfer Language, from its dumps to ordinary functions.

    dumps, listing -> syntax -> translation -> a function whose steps have RTL's meanings
                                (meanings, conditions, spellings, inline_asm, frames)

`shipped` gives the other side of a proof: the bytes of the object, with what the listing hints at.
"""
