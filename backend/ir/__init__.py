"""LLVM IR: its reader, and what its text says."""
