"""From hits to sources: onsets, events, their places, and the calibration. Arrays in and out."""
