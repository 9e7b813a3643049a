"""LLVM IR as steps over virtual registers, whose meanings are terms."""
