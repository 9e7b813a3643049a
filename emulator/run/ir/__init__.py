"""Runs a function of IR by evaluating its meanings, and then machine code against what it did."""
