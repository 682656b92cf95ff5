"""The one reader of text tables and spreadsheets, and the sources that are built on it."""
