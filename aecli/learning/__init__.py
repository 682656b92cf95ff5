"""Learning from labelled hits: splits, selectors, models and their scores."""
