"""The classifiers, from arrays to arrays."""
