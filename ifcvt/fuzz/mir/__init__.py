"""Random MIR, as it is at any of three places in the backend. `generator.generate` makes it."""
