"""Keeps reading, computing and writing busy at the same time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import concatenate

Item = TypeVar("Item")

_WRITE_ROWS = 2**14
_WRITE_SAMPLES = 2**23


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the one before is in use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as ahead:
        coming = ahead.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = ahead.submit(next, remaining, None)
            yield item


def gathered(batches: Iterable[Hits]) -> Iterator[Hits]:
    """The same hits in larger batches, since each write has a fixed cost per column.

    Either all batches have waveforms, of one type, or none has.
    """
    waiting: list[Hits] = []
    rows = samples = 0
    for hits in batches:
        waiting.append(hits)
        rows += len(hits)
        samples += 0 if hits.waveforms is None else len(hits.waveforms.samples)
        if rows >= _WRITE_ROWS or samples >= _WRITE_SAMPLES:
            yield _joined(waiting)
            waiting, rows, samples = [], 0, 0
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[Hits]) -> Hits:
    table = concatenate([hits.table for hits in batches])
    parts = [hits.waveforms for hits in batches if hits.waveforms is not None]
    if not parts:
        return Hits(table)
    arrays = {name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])}
    arrays["offsets"] = np.append(0, np.cumsum(np.concatenate([part.lengths for part in parts])))
    return Hits(table, Waveforms(**arrays))
