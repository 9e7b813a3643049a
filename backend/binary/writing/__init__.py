"""A converted function, written back into the listing that it came from."""
