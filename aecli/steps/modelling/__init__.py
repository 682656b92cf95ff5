"""`select`, `train-*`, `evaluate`, `report`, `predict` and `cluster`, and what they share."""
