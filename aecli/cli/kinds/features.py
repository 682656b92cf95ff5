from aecli.cli.kinds.hits import show

__all__ = ["show"]
