"""If-conversion: a read-only matcher makes plans, and a rewriter carries them out."""
