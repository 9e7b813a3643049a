"""Each kind of file, read as an `Image`."""
