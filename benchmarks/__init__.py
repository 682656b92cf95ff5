"""Ours beside a peer, on the same input in one run. See docs/performance.md."""
