"""Ties the last form of a function to the bytes that ship: its object, and the linked image."""
