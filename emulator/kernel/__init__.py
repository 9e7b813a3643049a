"""Proofs. They know nothing of runs."""
