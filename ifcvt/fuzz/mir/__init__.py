"""Random MIR as register allocation leaves it."""
