"""Machine IR, and the analyses and passes over it."""
