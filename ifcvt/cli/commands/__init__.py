"""One module for each command. Each has a `main` that returns the exit status."""
