"""Where a network runs, and at what precision."""

import contextlib
from collections.abc import Iterator

import torch
from threadpoolctl import threadpool_limits


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a GPU that has it: with float32's range, it needs no loss scaling."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Keep each operation on its caller's thread, so that sums are always taken in one order."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)
