"""A function as the judge sees it."""
