"""The decorator for per-sample loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba, releasing the GIL, and cache the code where a folder is writable."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_function(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # a read-only installation and home
            return cast(Function, numba.njit(**options)(function))

    return compile_function
