"""The opcode table, a file for each family. Names and operand orders are LLVM's."""
