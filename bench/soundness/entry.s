@ Into a function under test, out of it, and from it to the callees of harness.c.
    .syntax unified
    .arch armv7-a
    .fpu neon
    .arm
    .text

    .macro function name
    .global \name
    .type \name, %function
\name:
    .endm

@ int enter(address): runs it from `registers`, and leaves there what it returns with.
@ The result is 0, or what `leave` is given.
function enter
    push {r4-r11, lr}
    ldr r1, =harness_sp
    str sp, [r1]
    ldr r12, =registers
    ldr r1, [r12, #56]
    msr APSR_nzcvq, r1
    vldr d8, [r12, #60]
    ldr sp, [r12, #52]
    ldr lr, =returned
    clrex
    str r0, [r12, #48]
    ldm r12, {r0-r11, pc}
returned:
    ldr r12, =registers
    stm r12, {r0-r11}
    str sp, [r12, #52]
    vstr d8, [r12, #60]
    mov r0, #0
function leave
    ldr r1, =harness_sp
    ldr sp, [r1]
    pop {r4-r11, pc}

@ A callee runs on the harness's stack, and sees and changes the caller's registers in `registers`.
    .set number, 0
    .irp name, notify, one, wide, five, six, fill, keep, echo, fail, setjmp, memcpy, fifth
function callee_\name
    ldr r12, =registers
    stm r12, {r0-r11}
    mov r0, #number
    b any_callee
    .set number, number + 1
    .endr
any_callee:
    str lr, [r12, #48]
    str sp, [r12, #52]
    vstr d8, [r12, #60]
    ldr r1, =harness_sp
    ldr r1, [r1]
    bic sp, r1, #7
    bl call
    msr APSR_nzcvq, r0
    mov lr, r0
    ldr r12, =registers
    vldr d8, [r12, #60]
    ldr sp, [r12, #52]
    clrex
    ldm r12, {r0-r11, pc}

function system_call
    mov r12, sp
    push {r4-r7}
    ldm r12, {r4-r5, r7}
    svc #0
    pop {r4-r7}
    bx lr

function from_handler
    mov r7, #173 @ rt_sigreturn
    svc #0

    .bss
    .balign 4
harness_sp:
    .space 4
