.syntax unified
.arch armv7ve
.fpu neon-vfpv4
.arm
.text
.global f
.type f,%function
f:
push {r4,lr}
sub sp,sp,#8
mov r0,sp
bl g
add sp,sp,#8
dmb ish
sub sp,sp,#8
ldr r0,[sp]
add sp,sp,#8
pop {r4,pc}
