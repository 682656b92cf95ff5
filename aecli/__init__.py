"""Acoustic emission from raw signal to scored models."""

__version__ = "0.1.0"
