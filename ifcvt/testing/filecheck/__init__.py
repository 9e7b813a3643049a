"""Check lines, with the meaning that LLVM's FileCheck gives them.

`bench/check_files.py` holds this package to the real one.
"""
