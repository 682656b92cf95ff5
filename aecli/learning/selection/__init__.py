"""Which features a model gets: four methods, their tuning and their comparison."""
