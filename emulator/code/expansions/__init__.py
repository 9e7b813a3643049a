"""Instructions that stand for other steps."""

# A branch to block `WITHIN - n` goes to step `n` of the expansion that it is part of.
WITHIN = -1000
ALWAYS = "14, $noreg"
