"""Following a table of hits."""

import math
from pathlib import Path

from aecli.records.signals import Hits, HitSource
from aecli.settings.acquire import AcquireSettings
from aecli.sources.tables.growing import GrowingTable


class TableFollower:
    has_waveforms, time_s, is_closed = False, math.nan, False

    def __init__(self, path: Path, settings: AcquireSettings) -> None:
        self._table = GrowingTable(path, settings)

    @property
    def source(self) -> HitSource | None:
        meta = self._table.meta
        return HitSource(meta, (), findings=self._table.findings) if meta else None

    def poll(self, last: bool) -> list[Hits]:
        batches = self._table.poll()
        if last:
            self._table.finish()
        return batches
