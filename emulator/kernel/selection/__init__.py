"""What the kernel needs beyond the usual to prove selection's output against LLVM IR.

The argument is that of `product`. The IR is the original, and adds three things to it. It says what
it takes for granted, which becomes a fact of the path. It says what a callee or the caller must
find, and not how that gets there. And a value that is poison matches anything.
"""
