"""Shrinking a failure to a fixture."""
