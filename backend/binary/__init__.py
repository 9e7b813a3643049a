"""Readers of listings and ELF, which give ordinary functions; and a writer of assembly."""
