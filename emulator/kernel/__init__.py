"""The only code that makes a `Proof`. It knows nothing of runs, and believes no hint."""
