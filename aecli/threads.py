"""How many threads a job may use."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Part = TypeVar("Part")

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def thread_count() -> int:
    """`OMP_NUM_THREADS` if set, else Slurm's allotment, else the CPUs this process may run on."""
    for variable in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        value = os.environ.get(variable, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(work: Callable[[Part], None], parts: Sequence[Part]) -> None:
    """Do the work for each part, in as many threads as the job may use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count()) as pool:
        list((pool.map if len(parts) > 1 else map)(work, parts))


def limit_threads(count: int | None = None) -> None:
    """Size the pools, so that no thread spins while it waits. Call it before importing NumPy.

    When another job is running too, a spinning thread takes the core from the thread that it waits
    for. OpenMP's threads can be told to sleep. Those of BLAS cannot, so BLAS gets only one thread.
    """
    os.environ["OMP_NUM_THREADS"] = str(count or thread_count())
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.update(dict.fromkeys(_BLAS_VARIABLES, "1"))
