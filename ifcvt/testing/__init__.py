"""Fixtures: `.mir` files whose comments say what a pass must make of them."""
