@ A Cortex-M's vector table and reset handler.
  .syntax unified
  .thumb

  .section .isr_vector, "a"
  .word _estack, Reset_Handler, NMI_Handler, HardFault_Handler
  .fill 11, 4, 0
  .word SysTick_Handler

  .section .text.Reset_Handler, "ax"
  .weak Reset_Handler
  .type Reset_Handler, %function
Reset_Handler:
  ldr r0, =_sdata
  ldr r1, =_edata
  ldr r2, =_sidata
1:cmp r0, r1
  bhs 2f
  ldmia r2!, {r3}
  stmia r0!, {r3}
  b 1b
2:bl __libc_init_array
  bl main
  b .
  .size Reset_Handler, . - Reset_Handler

  .section .text.Default_Handler, "ax"
  .type Default_Handler, %function
Default_Handler:
  b .
  .size Default_Handler, . - Default_Handler

  .irp handler, NMI_Handler, HardFault_Handler, SysTick_Handler
  .weak \handler
  .thumb_set \handler, Default_Handler
  .endr
