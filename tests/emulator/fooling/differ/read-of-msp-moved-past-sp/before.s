.syntax unified
.cpu cortex-m4
.thumb
.fpu vfpv4-d16
.text
.global f
.type f, %function
f:
	push {r7, lr}
	sub sp, sp, #8
	mov r7, r2
	str r1, [sp, #4]
	push {r1, r3}
	bl five
	mov r1, #0
	mov r2, #6
	mov r3, r0
	add sp, sp, #8
	mrs r3, msp
	add r3, r3, #4
	ldr r0, [r3, #0]
	mov r3, r0
	eor r0, r0, r1
	add r0, r0, r2
	add sp, sp, #8
	pop {r7, pc}
	.ltorg
