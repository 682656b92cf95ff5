"""Where a network runs, and at what precision."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

log = logging.getLogger(__name__)

Result = TypeVar("Result")

CPU = torch.device("cpu")
# How torch reports a GPU that is busy, full or too old, or that this build cannot drive.
_GPU_FAILURES = (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError)


class Placement:
    """Runs work on the device that `--device` names, and on the CPU once that has failed."""

    def __init__(self, name: str) -> None:
        self.device = CPU
        if name != "cpu" and torch.cuda.is_available():
            self.device = torch.device("cuda" if name == "auto" else name)
        elif name.startswith("cuda"):
            log.warning("PyTorch finds no GPU for --device %s. The CPU is used instead.", name)

    def run(self, work: Callable[[torch.device], Result]) -> Result:
        """`work` may be called twice, so it must put its own tensors on the device that it gets."""
        if self.device != CPU:
            try:
                return work(self.device)
            except _GPU_FAILURES as error:
                cause = str(error).strip().partition("\n")[0].partition(". ")[0]
                log.warning("The GPU failed (%s). The CPU is used instead.", cause)
                self.device = CPU
        try:
            return work(CPU)
        except RuntimeError as error:
            if "DefaultCPUAllocator" in str(error):  # torch has no class for this error
                raise MemoryError from error
            raise


def mixed_precision(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """bfloat16 on a GPU that has it: with float32's range, it needs no loss scaling."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            if torch.cuda.is_bf16_supported(including_emulation=False):
                return torch.autocast("cuda", torch.bfloat16)
    return contextlib.nullcontext()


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
