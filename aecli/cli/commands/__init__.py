"""A module per command. Each defines `command` and imports its step only when run."""
