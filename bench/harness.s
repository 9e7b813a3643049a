@ Reads a state from standard input, calls a function in it, and writes the state that results.
@ A state is r0 to r12, one more word, and the data page. Going in, that word is the function's
@ address.
    .syntax unified
    .arch armv7-a
    .arm
    .equ STATE_SIZE, 56 + 4096

    .text
    .global _start
_start:
    mov r0, #0
    ldr r1, =state
    ldr r2, =STATE_SIZE
    mov r7, #3
    svc #0
    ldr sp, =stack_top
    ldr lr, =returned
    ldr r0, =state
    ldm r0, {r0-r12, pc}
returned:
    ldr sp, =state
    stm sp, {r0-r12}
    mov r0, #1
    mov r1, sp
    ldr r2, =STATE_SIZE
    mov r7, #4
    svc #0
    mov r0, #0
    mov r7, #1
    svc #0

    .section .state, "aw", %nobits
    .space 4096 - 56
state:
    .space STATE_SIZE

    .section .stack, "aw", %nobits
    .space 0x10000
stack_top:
    .space 0x1000
