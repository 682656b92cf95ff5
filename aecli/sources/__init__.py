"""Devices, vendor files and text tables, read into records."""
