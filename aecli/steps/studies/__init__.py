"""The commands that make and plan a study: `simulate`, `init` and `plan`."""
