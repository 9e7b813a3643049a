"""Driving real LLVM releases."""
