"""`aecli --help` beside importing typer and rich."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, aecli, python, seconds


def run(scratch: Path, scale: float) -> Iterator[Result]:
    ours = seconds(lambda: aecli("--help"), repeats=15)
    peer = seconds(lambda: python("-c", "import typer, rich.console"), repeats=15)
    yield Result("aecli --help", "importing typer and rich.console", ours, peer, target=0.5)
