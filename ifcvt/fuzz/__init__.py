"""Hunting for miscompiles with generated and mutated functions."""
