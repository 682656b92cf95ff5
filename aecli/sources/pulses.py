"""Hits from an instrument's own sensor test, which are no emission of the specimen."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from aecli.records.signals import Hits, HitSource, Source

log = logging.getLogger(__name__)

TEST_PULSE = "test_pulse"  # a column that readers give


def without_test_pulses(source: HitSource, reopen: Callable[[], Source]) -> Iterator[Hits]:
    """The other hits of `source`. If it has no others, it is a sensor test, and is read again."""
    pulses = others = 0
    for hits in source.batches:
        table = dict(hits.table)
        rows = np.flatnonzero(table.pop(TEST_PULSE, np.zeros(len(hits))) != 1)
        pulses, others = pulses + len(hits) - len(rows), others + len(rows)
        if len(rows) == len(hits):
            yield Hits(table, hits.waveforms)
        elif len(rows):
            yield Hits(table, hits.waveforms).take(rows)
    if pulses and others:
        log.info(f"{pulses:,} hits are test pulses, and left out. --test-pulses keeps them.")
    elif pulses and isinstance(again := reopen(), HitSource):
        log.warning(f"All {pulses:,} hits are pulses of a sensor test, not acoustic emission.")
        yield from again.batches
