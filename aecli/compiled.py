"""The decorator for per-sample loops, and the arrays that they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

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


def native(samples: NDArray[Any]) -> NDArray[Any]:
    """`samples` in a type that numba has: this machine's byte order, and no half precision."""
    dtype = samples.dtype.newbyteorder("=")
    return np.ascontiguousarray(samples, np.float32 if dtype == np.float16 else dtype)
