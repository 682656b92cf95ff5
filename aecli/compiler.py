"""Compiling a kernel with numba, and the cache of its code."""

import contextlib
import hashlib
import inspect
import logging
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime.nrt import rtsys
from numba.core.types import unliteral

log = logging.getLogger(__name__)

FunctionCache: Any = caching.FunctionCache  # it has no annotations
_CONSTANTS = (int, float, complex, str, bytes, tuple, np.generic, np.ndarray)


def dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    compiled = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # a read-only installation and home
        compiled._cache = _Cache(function)  # as `cache=True` does with numba's own class
    return compiled


def callee(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """A kernel that is compiled into another. It needs no entry for Python, and no cache."""
    options = options | {"no_cpython_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    typed = compiled.get_call_template
    # Otherwise numba would compile it anew for each constant that it is called with.
    compiled.get_call_template = lambda given, named: typed(tuple(map(unliteral, given)), named)
    return compiled


class _Notice(event.Listener):
    """Tells the user, once for each process, why the job is slow to start."""

    told = False

    def on_start(self, compiling: Any) -> None:
        if not self.told and compiling.data["dispatcher"].py_func.__module__.startswith("aecli."):
            self.told = True
            log.info("Compiling loops for their first use, which takes some seconds.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that never fails a job, and never gives code that is out of date.

    numba renews a kernel only when the kernel's own file changes, although the kernels that it
    calls and the constants that it reads are compiled into it.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports all that it compiles with, which takes a quarter of a
        # second. Compiled code needs only the runtime, unless it hashes text.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a file that a crash or a quota left empty or cut short
            return self._forget()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # a full disk, or a damaged index that could not be replaced
            self._forget()

    def _forget(self) -> None:
        with contextlib.suppress(OSError):
            self.flush()

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        digest = hashlib.sha256(b"".join(_compiled_in(self._py_func, set()))).hexdigest()
        return super()._index_key(signature, codegen), digest


def _compiled_in(function: Any, seen: set[Any]) -> Iterator[bytes]:
    """The constants that `function` reads, and the files and constants of the kernels it calls."""
    names = sorted(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType)]
    values += [vars(module).get(name) for module in modules for name in names]
    for value in (*values, function.__defaults__, *function.__annotations__.values()):
        if isinstance(value, _CONSTANTS):
            yield pickle.dumps(value)
        elif isinstance(value, type):  # a named tuple's fields are compiled into positions
            yield repr(getattr(value, "_fields", "")).encode()
        elif hasattr(value, "py_func") and value not in seen:
            seen.add(value)
            with contextlib.suppress(OSError):  # installed without its source
                yield Path(inspect.getfile(value.py_func)).read_bytes()
            yield from _compiled_in(value.py_func, seen)


def _names(code: CodeType) -> set[str]:
    """The global names and the attributes in `code`, and in the functions within it."""
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
