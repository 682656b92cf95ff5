"""The decorator for per-sample loops, and the arrays that they take."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba, releasing the GIL, and cache the code where a folder is writable."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_function(function: Function) -> Function:
        if digest := _digest_of_callees(function):
            function.__qualname__ += f"_{digest}"  # which names the cache's file
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # a read-only installation and home
            return cast(Function, numba.njit(**options)(function))

    return compile_function


def _digest_of_callees(function: Callable[..., Any]) -> str:
    """A digest of the other files whose kernels the module of `function` imports, or "".

    numba renews a cached kernel only when the kernel's own file changes, so after an upgrade it
    would go on running the old code of those. Their names hold the digests of their own callees.
    """
    callees = [
        each.py_func
        for each in function.__globals__.values()
        if is_jitted(each) and each.py_func.__module__ != function.__module__
    ]
    names = "".join(each.__qualname__ for each in callees).encode()
    files = dict.fromkeys(Path(inspect.getfile(each)) for each in callees)
    sources = b"".join(file.read_bytes() for file in files if file.is_file())
    return hashlib.sha256(names + sources).hexdigest()[:8] if callees else ""


def native(samples: NDArray[Any]) -> NDArray[Any]:
    """`samples` in a type that numba has: this machine's byte order, and no half precision."""
    dtype = samples.dtype.newbyteorder("=")
    return np.ascontiguousarray(samples, np.float32 if dtype == np.float16 else dtype)
