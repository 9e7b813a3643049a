"""Stronger normal forms, for two sides that compute the same values in different ways.

Each table adds rules to the one before it: `fields`, `truths`, `arithmetic`, `floats`. They cost
more than those of `Terms`, which are enough for a pass that moves instructions and renames them.
"""
