"""The verifier, and its rules."""
