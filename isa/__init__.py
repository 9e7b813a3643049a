"""What one ARM or Thumb instruction is: registers, conditions, operands and the opcode table."""
