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
ldr r0,[r0]
add sp,sp,#16
pop {r4,pc}
