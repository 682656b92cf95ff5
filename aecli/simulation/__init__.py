"""Simulated studies and devices. Nothing here is measured."""
