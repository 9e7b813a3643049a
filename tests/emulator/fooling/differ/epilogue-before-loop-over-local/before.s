.syntax unified
.arch armv7ve
.fpu neon-vfpv4
.arm
.text
.global f
.type f,%function
f:
push {r4,lr}
sub sp,sp,#16
mov r0,sp
bl g
mov r1,sp

1: ldrb r0,[r1],#1
cmp r0,#32
beq 1b
add sp,sp,#16
pop {r4,pc}
