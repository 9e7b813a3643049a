"""Terms: formulas over 32-bit words, in which an instruction's meaning is written.

There is one sort. A truth value is the word 0 or 1, and a wider value is several words.
"""
