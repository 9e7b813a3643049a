"""Functions of LLVM IR: generated, mutated and made smaller."""
