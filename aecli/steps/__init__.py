"""A module per command, file to file. These functions are the Python API."""
