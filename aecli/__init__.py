"""Acoustic emission from the raw signal to a specimen's figures, events and models.

Each command is a function here, and each function's settings a class: see docs/python-api.md.
`__init__.pyi` lists them. They load on first use, so that the command line starts quickly.
"""

from types import FunctionType

import lazy_loader

__version__ = "0.3.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    found = _load(name)
    if isinstance(found, FunctionType):
        from aecli.api import public

        found = globals()[name] = public(found)
    return found
