"""`pick`: hits in, and hits with their onsets out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aecli import progress
from aecli.errors import AecliError, FileName, concerning
from aecli.events.picking import onsets
from aecli.records.signals import Hits, HitSource
from aecli.settings.location import PickSettings
from aecli.steps.location.event_hits import check_channels
from aecli.store.atomic import check_output
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, write_hits


@dataclass
class Picked:
    hits: int = 0
    onsets: int = 0
    first_motions: int = 0


def pick(hits: FileName, output: FileName, settings: PickSettings = PickSettings()) -> Picked:
    """Give each hit `onset_time_s`, `onset_error_s` and `first_motion_v`, from its waveform.

    They are NaN where the waveform shows no arrival. Waveforms and all other columns are kept.
    """
    check_output(output, [hits])
    result = Picked()

    def batches(stored: HitsFile) -> Iterator[Hits]:
        with progress.task("Picking onsets", len(stored)) as advance:
            for batch in stored.batches():
                assert batch.waveforms is not None
                picked = onsets(batch.table, batch.waveforms)
                inverted = np.isin(batch.table["channel"], settings.inverted_channels)
                picked["first_motion_v"][inverted] *= -1
                result.hits += len(batch)
                result.onsets += int(np.isfinite(picked["onset_time_s"]).sum())
                result.first_motions += int(np.isfinite(picked["first_motion_v"]).sum())
                advance(len(batch))
                yield Hits(batch.table | picked, batch.waveforms)

    with HitsFile(hits, "hits") as stored, concerning(hits):
        if not stored.has_waveforms:
            remedy = "Give it directly to aecli locate, which then takes each time_s as the onset"
            raise AecliError("has no waveforms to pick", remedy)
        check_channels(stored, settings, "inverted_channels")
        source = HitSource(stored.meta, batches(stored), stored.side_tables())
        write_hits(output, "hits", source, extend_history("pick", settings, [hits], stored.history))
    return result
