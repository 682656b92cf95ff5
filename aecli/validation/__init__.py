"""Splits, folds and scores: what keeps a result honest."""
