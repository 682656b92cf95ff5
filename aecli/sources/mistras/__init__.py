"""Mistras (Physical Acoustics) .DTA files."""
