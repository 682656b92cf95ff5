"""Where a network runs, and at what precision."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from threadpoolctl import threadpool_limits


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a GPU that has it: with float32's range, it needs no loss scaling."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


@contextlib.contextmanager
def network_threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for whole networks. No operation is split, so sums are always taken in one order."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
        with threadpool_limits(1), pool:
            yield pool
    finally:
        torch.set_num_threads(before)
