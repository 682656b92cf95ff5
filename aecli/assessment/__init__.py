"""Putting a model to the test: trials on unseen hits, and their scores beside baselines."""
