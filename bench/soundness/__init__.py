"""Hunt for false passes: generate functions, mutate them, and let qemu say which mutants differ.

Nothing here but `judging.py` imports the product, so the two cannot share a mistake.
"""
