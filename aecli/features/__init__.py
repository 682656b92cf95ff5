"""Features of hits. docs/features.md defines them."""
