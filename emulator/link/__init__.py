"""Checks the final MIR against the bytes that ship: the objects, and the linked image."""
