"""Finding hits in signals. docs/detection.md describes the methods."""
