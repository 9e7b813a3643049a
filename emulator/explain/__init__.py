"""Directed and random runs, and witnesses."""
