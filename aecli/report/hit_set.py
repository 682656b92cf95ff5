"""Moved to narrowing.py."""

from aecli.report.narrowing import wanted_rows

__all__ = ["wanted_rows"]
