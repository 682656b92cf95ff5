"""What rock-AE work plots, as numbers."""
