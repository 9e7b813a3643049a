"""From a routine of an `Image` to a `Function`."""
