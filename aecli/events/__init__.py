"""Onset picking, source location, calibration and moment tensors. They work on arrays alone."""
