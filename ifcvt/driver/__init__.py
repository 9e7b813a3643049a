"""Judging many functions, in other processes."""
