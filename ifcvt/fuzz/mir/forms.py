"""The instructions of generated code, by the feature that brings them in.

Each line has what the core must be able to do, or the phase that it is for, and then MIR. `;`
parts instructions. `@` is `t2` in Thumb, `AL` is the predicate that always holds, and the
fields are:

    a b c  any core registers       d e f g  distinct ones      l  a distinct low one
    h      a high one               m n      pairs of them
    s t    single registers         x y z    doubles            p q  quads      u v  three doubles
    S X    the quad that holds s, or x
    i      a number below 8         k        any word           if   a condition
"""

_TEXT = {
    "plain": """
        wide    | {a} = @MOVi {i}, AL, $noreg
        wide    | {a} = @ADDri {b}, {i}, AL, $noreg
        wide    | {a} = @SUBrr {b}, {c}, AL, $noreg
        wide    | {a} = @EORrr {a}, {b}, AL, $noreg
        wide    | @STRi12 {a}, {b}, 0, AL :: (store (s32))
        wide    | {a} = @LDRi12 {b}, 4, AL :: (load (s32))
        late    | @STRi12 {a}, {b}, 4, AL :: (store (s32))
        late arm   | {a} = MOVr {b}, AL, $noreg
        late thumb | {a} = tMOVr {b}, AL
        thumb1  | {a}, $cpsr = tMOVi8 {i}, AL
        thumb1  | {a}, $cpsr = tADDi3 {b}, {i}, AL
        thumb1  | {a}, $cpsr = tSUBrr {b}, {c}, AL
        thumb1  | {a}, $cpsr = tEOR {a}, {b}, AL
        thumb1  | tSTRi {a}, {b}, 0, AL :: (store (s32))
    """,
    "arithmetic": """
        wide    | {a} = @ADDrr {a}, {b}, AL, $noreg
        wide    | {a} = @ANDri {a}, 255, AL, $noreg
        wide    | {a} = @ORRrr {b}, {a}, AL, $noreg
        wide    | {a} = @RSBri {b}, 0, AL, $noreg
        wide    | {a} = @MVNr {b}, AL, $noreg
        thumb2  | {a} = t2MUL {b}, {a}, AL
        thumb2  | {a} = t2LSLri {b}, 3, AL, $noreg
        thumb2  | {a} = t2LSRrr {a}, {b}, AL, $noreg
        thumb2  | {a} = t2LDRBi12 {b}, {i}, AL :: (load (s8))
        thumb2  | {d}, {e} = t2LDR_POST {e}, 4, AL :: (load (s32))
        thumb2  | {d} = t2STR_POST {e}, {d}, 4, AL :: (store (s32))
        thumb2  | {a} = t2LDRs {b}, {c}, 0, AL :: (load (s32))
        thumb1  | {a}, $cpsr = tLSLri {b}, 3, AL
        thumb1  | {a} = tLDRBi {b}, {i}, AL :: (load (s8))
        thumb1  | tSTRHi {a}, {b}, {i}, AL :: (store (s16))
        thumb1  | {a} = tLDRr {b}, {c}, AL :: (load (s32))
        thumb1  | {a} = tADDhirr {a}, {h}, AL
    """,
    "flag-setting": """
        wide    | {a} = @SUBri {b}, {i}, AL, def $cpsr
        wide    | {a} = @ADDrr {b}, {c}, AL, def $cpsr
        wide    | {a} = @ADCrr {a}, {b}, AL, $noreg, implicit $cpsr, implicit-def $cpsr; COMPARE
        late    | {a} = @ADCri {a}, 0, AL, def $cpsr, implicit-def $cpsr, implicit $cpsr
        thumb1  | {a}, $cpsr = tADC {a}, {b}, AL, implicit $cpsr
        wide    | @TEQrr {a}, {b}, AL, implicit-def $cpsr
                | COMPARE
    """,
    "copies": """
                | {d} = COPY {e}
                | {d} = COPY {e}; {f} = COPY {d}
                | {d} = COPY {e}; {e} = COPY {d}
        v6      | {h} = COPY {a}
        v6      | {a} = COPY {h}
        wide    | {m} = COPY {n}
        single  | {s} = COPY {t}
        single  | {s} = COPY {a}
        single  | {a} = COPY {s}
        single  | {x} = COPY {y}
        neon    | {p} = COPY {q}
        neon    | {u} = COPY {v}
        neon    | {s} = COPY {t}, implicit {S}, implicit-def {S}
        neon    | {x} = COPY {y}, implicit {X}, implicit-def {X}
    """,
    "selects": """
        wide    | {a} = @MOVCCr {a}, {b}, {if}, $cpsr
        wide    | {a} = @MOVCCi {a}, {i}, {if}, $cpsr
        wide    | {a} = @MVNCCi {a}, {i}, {if}, $cpsr
        movt    | {a} = @MOVCCi32imm {a}, {k}, {if}, $cpsr
        wide    | {a} = @ADDri {b}, {i}, {if}, $cpsr, $noreg, implicit {a}
        thumb2  | {a} = t2MOVCCi16 {a}, 4099, {if}, $cpsr
        thumb2  | {a} = t2MOVCClsl {a}, {b}, 2, {if}, $cpsr
        single  | {s} = VMOVScc {s}, {t}, {if}, $cpsr
        double  | {x} = VMOVDcc {x}, {y}, {if}, $cpsr
    """,
    "constants": """
        movt    | {a} = @MOVi32imm {k}
        movt    | {a} = @MOVi32imm &global
        thumb1 v6m execute-only | {a} = tMOVi32imm {k}, implicit-def $cpsr; COMPARE
        arm pools    | {a} = LDRcp {pool}, 0, AL :: (load (s32) from constant-pool)
        thumb2 pools | {a} = t2LDRpci {pool}, AL :: (load (s32) from constant-pool)
        thumb1 pools | {a} = tLDRpci {pool}, AL :: (load (s32) from constant-pool)
        single pools | {s} = VLDRS {pool}, 0, AL :: (load (s32) from constant-pool)
        single  | {s} = FCONSTS {i}, AL
        double  | {x} = FCONSTD {i}, AL
    """,
    "vfp": """
        single  | {s} = FCONSTS {i}, AL
        single  | {s} = VNEGS {t}, AL
        late    | {s} = VADDS {s}, {t}, AL
        single  | {s} = VMOVSR {a}, AL
        single  | {a} = VMOVRS {s}, AL
        single  | {x} = VMOVDRR {a}, {b}, AL
        single  | {d}, {e} = VMOVRRD {x}, AL
        single  | {s} = VLDRS {a}, {i}, AL :: (load (s32))
        single  | VSTRS {s}, {a}, {i}, AL :: (store (s32))
        single  | VSTRD {x}, {a}, {i}, AL :: (store (s64), align 4)
        neon    | {s} = VLDRS {a}, {i}, AL, implicit {S}, implicit-def {S} :: (load (s32))
        neon    | {x} = VADDv2i32 {y}, {z}, AL
        neon    | {p} = VEORq {p}, {q}, AL
    """,
    "pseudos": """
        neon    | {x} = VBSPd {y}, {z}, {x}, AL
        neon    | {x} = VBSPd {z}, {y}, {z}, AL
        neon    | {p} = VLD1LNq32Pseudo {a}, 0, {p}, 3, AL :: (load (s32))
        neon    | VST1LNq32Pseudo {a}, 0, {p}, 1, AL :: (store (s32))
        single  | {p} = VLDMQIA {a}, AL :: (load (s128), align 4)
        single  | VSTMQIA {p}, {a}, AL :: (store (s128), align 4)
        arm dsp | {m} = LOADDUAL {a}, $noreg, 8 :: (volatile load (s64))
        arm dsp | STOREDUAL {m}, {a}, $noreg, 8 :: (volatile store (s64))
        arm exclusives   | SWAP CMP_SWAP_32 {f}, {f}, {g}; {l} = COPY {d}; COMPARE
        thumb exclusives | SWAP tCMP_SWAP_32 {f}, {g}, {f}; {l} = COPY {d}; COMPARE
    """,
    "pairs": """
        thumb2  | {d}, {e} = t2LDRDi8 {a}, 0, AL :: (load (s64), align 4)
        thumb2  | t2STRDi8 {a}, {b}, {c}, 0, AL :: (store (s64), align 4)
        arm dsp | {d}, {e} = LDRD {a}, $noreg, 4, AL :: (load (s64), align 4)
        arm dsp | {d}, {e} = LDRD {a}, $noreg, 0, AL :: (load (s64), align 4)
        arm dsp | STRD {a}, {b}, {c}, $noreg, 0, AL :: (store (s64), align 4)
        thumb1  | {d} = tLDMIA_UPD {d}, AL, def {e} :: (load (s32))
    """,
    "inline-asm": """
        allocated        | INLINEASM &"", 1, 12, implicit-def early-clobber {h}
        allocated        | INLINEASM &"", 1, 12, implicit-def early-clobber {a}
        allocated single | INLINEASM &"", 1, 12, implicit-def early-clobber {x}
        late             | INLINEASM &"nop", 1
    """,
    "narrow": """
        thumb   | {a}, $cpsr = tMOVi8 {i}, AL
        thumb   | {a}, $cpsr = tADDi8 {a}, {i}, AL
        thumb   | {a}, $cpsr = tSUBi3 {b}, {i}, AL
        thumb   | {a}, $cpsr = tLSLri {a}, {i}, AL
    """,
    "moves-sp": """
        thumb   | $sp = tADDspi $sp, 2, AL
        thumb   | $sp = tSUBspi $sp, 2, AL
        thumb   | {a} = tMOVr $sp, AL
        arm     | $sp = ADDri $sp, 8, AL, $noreg
        arm     | $sp = SUBri $sp, 8, AL, $noreg
        arm     | {a} = MOVr $sp, AL, $noreg
                | @STRi12 {a}, $sp, 0, AL
    """,
    "promises": """
                | {a} = @ADDri {a}, {i}, AL, $noreg
                | {a} = @SUBrr {b}, {c}, AL, $noreg
    """,
    "undef": """
                | @STRi12 undef {a}, {b}, 12, AL
                | @STRi12 {a}, {b}, 12, AL
    """,
    "debug": """
                | DBG_VALUE {a}
    """,
}
ALWAYS = "14, $noreg"
_SWAP = "early-clobber {d}, early-clobber {l} = "

FORMS = {
    feature: [
        (needs.split(), form.strip().replace("SWAP ", _SWAP, 1))
        for needs, _, form in (line.partition("|") for line in text.strip("\n ").split("\n"))
    ]
    for feature, text in _TEXT.items()
}
