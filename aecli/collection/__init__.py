"""Several files opened as one set of hits, ready to use."""
