"""How many threads a job may use."""

import os

_POOL_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


def thread_count() -> int:
    """`OMP_NUM_THREADS` if set, else Slurm's allotment, else the CPUs this process may run on."""
    for variable in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        value = os.environ.get(variable, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def limit_threads(count: int | None = None) -> None:
    """Size the pools of BLAS, numba and torch. Call it before importing them."""
    os.environ.update(dict.fromkeys(_POOL_VARIABLES, str(count or thread_count())))
