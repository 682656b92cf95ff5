"""Timing of functions and of whole processes."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Result:
    """`ratio` is peer / ours, so more is better, and `target` is the least that is wanted."""

    work: str
    peer: str
    ours_value: float
    peer_value: float
    target: float
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.peer_value / self.ours_value


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*arguments: object) -> None:
    """Run a new Python process to its end."""
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def aecli(*arguments: object) -> None:
    python("-m", "aecli", *arguments)


def aecli_usage(*arguments: object) -> Usage:
    """The wall time of a command, and its peak resident memory sampled every 5 ms."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "aecli", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, peak / 1e6)
