"""Vallen .pridb (hits and load inputs) and .tradb (waveforms) files."""
