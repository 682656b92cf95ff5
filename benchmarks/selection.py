"""Two-step `select` on simulated features, against scikit-learn and the study's own time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aecli.records.learning import Selection
from aecli.store.files import StoredFile
from benchmarks.harness import Result, aecli, seconds
from tests.builders import hits_file
from tests.learning.selection import reference
from tests.learning.selection.tables import graded

_STUDY_S = 20.0  # as published, for 500 hits


def _select(scratch: Path, hits: int) -> tuple[float, tuple[str, ...]]:
    """The time of the whole command, and the features that it kept."""
    columns, y = graded(hits)
    table = columns | {"grade": y.astype(str), "specimen": (np.arange(hits) % 12).astype(str)}
    source = hits_file(scratch / "graded.h5", table, kind="features", labels=["grade"])
    output = scratch / "selection.h5"
    flags = ("--target", "grade", "--method", "two-step", "--split", "none", "--no-log-scale")
    time = seconds(lambda: aecli("select", source, "-o", output, *flags))
    with StoredFile(output) as stored:
        return time, stored.record(Selection).choice.selected


def run(scratch: Path, scale: float) -> Iterator[Result]:
    hits = max(round(4_000 * scale), 100) * 5
    ours, kept = _select(scratch, hits)
    theirs: list[str] = []
    peer = seconds(lambda: theirs.extend(reference.two_step(*graded(hits))[0]), repeats=1)
    if list(kept) != theirs:
        raise AssertionError(f"aecli kept {kept}, and scikit-learn {theirs}")
    work = f"two-step select, {hits:,} hits × 6, whole process, same features kept"
    yield Result(work, "the method on scikit-learn, in process", ours, peer, target=50)

    hits = max(round(1_000_000 * scale), 500)
    work = f"two-step select, {hits:,} hits × 6, whole process"
    yield Result(work, "the study's time for 500 hits", _select(scratch, hits)[0], _STUDY_S, 1)
