"""A model scored on hits that did not train it, beside its baselines."""
