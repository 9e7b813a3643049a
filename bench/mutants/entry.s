@ Into a function under test, out of it, and from it to the callees of world.c.
    .syntax unified
    .arch armv7-a
    .fpu neon
    .thumb
    .text

    .global _start, from_handler
    .thumb_func
_start:
    mov r0, sp
    ldr sp, =harness_stack
    b.w start

    .thumb_func
from_handler:
    movs r7, #173 @ rt_sigreturn
    svc #0

@ int enter(address): runs it from `registers`, and leaves there what it returns with.
@ The result is 0, or what `leave` is given.
    .global enter, leave
    .thumb_func
enter:
    push {r4-r11, lr}
    vpush {d8-d15}
    ldr r1, =harness_sp
    str sp, [r1]
    ldr r12, =registers
    vldm r12!, {d0-d15}
    ldr sp, [r12, #52]
    str r0, [sp, #-4]!
    movs r0, #0
    vmsr fpscr, r0
    clrex
    ldr r0, [r12, #56]
    msr APSR_nzcvqg, r0
    ldr lr, =returned
    ldm r12, {r0-r12}
    pop {pc}

    .thumb_func
returned:
    ldr r12, =registers
    vstm r12!, {d0-d15}
    stm r12, {r0-r11}
    str sp, [r12, #52]
    movs r0, #0
    .thumb_func
leave:
    ldr r1, =ticks_left
    movs r2, #0
    str r2, [r1]
    ldr r1, =harness_sp
    ldr sp, [r1]
    vpop {d8-d15}
    pop {r4-r11, pc}

    .macro callee number
    .global callee\number
    .thumb_func
callee\number:
    mov r12, #\number
    b.w any_callee
    .endm

    .macro global number
    .global global\number
    .set global\number, 0x10001000 + 128 * \number
    .endm

    .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16
    callee \number
    global \number
    .endr
    .global device
    .set device, 0x30000000

@ The argument registers lie just below the arguments on the stack. `call` replaces them.
any_callee:
    push {r0-r3}
    push {r4, lr}
    vpush {d0-d7}
    mov r0, r12
    mov r1, sp
    bl call
    msr APSR_nzcvq, r0
    mov r12, r0
    vpop {d0-d7}
    pop {r4, lr}
    pop {r0-r3}
    bx lr

    .global system_call
    .thumb_func
system_call:
    mov r12, sp
    push {r4-r7}
    ldm r12, {r4-r5, r7}
    svc #0
    pop {r4-r7}
    bx lr

    .bss
    .balign 8
    .space 0x10000
harness_stack:
harness_sp:
    .space 4
