"""The decorator for per-sample loops, and the arrays that they take."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba, releasing the GIL, and cache the code where a folder is writable."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def stand_in(function: Function) -> Function:
        return cast(Function, _Kernel(function, options))

    return stand_in


class _Kernel:
    """Stands for numba's dispatcher, so that a job that calls no kernel never imports numba."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self._options = function, options

    @cached_property
    def _dispatcher(self) -> Any:
        from aecli.compiler import dispatcher

        return dispatcher(self.py_func, self._options)

    @cached_property
    def _callee(self) -> Any:
        from aecli.compiler import callee

        return callee(self.py_func, self._options)

    @property
    def _numba_type_(self) -> Any:
        """The type that numba sees when another kernel calls this one."""
        return self._callee._numba_type_

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._dispatcher(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        """numba asks for these when one kernel calls another."""
        return getattr(self._dispatcher, name)


@kernel(fastmath=True, forceinline=True)
def quick_log(value: float) -> float:
    """ln of a positive number, within 10⁻⁹. A loop that calls `np.log` cannot be vectorised."""
    bits = np.float64(value).view(np.int64)
    twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # what is left lies between √½ and √2
    rest = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    square = ratio * ratio
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9)))
    return float(np.int32(twos) * 0.6931471805599453 + 2 * ratio * series)


def native(samples: NDArray[Any]) -> NDArray[Any]:
    """`samples` in a type that numba has: this machine's byte order, and no half precision."""
    dtype = samples.dtype.newbyteorder("=")
    return np.ascontiguousarray(samples, np.float32 if dtype == np.float16 else dtype)
