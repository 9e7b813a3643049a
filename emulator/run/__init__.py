"""unicorn, and the world around a function."""
