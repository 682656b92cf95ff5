"""`extract`: from hits to features."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aecli import progress
from aecli.columns import is_feature
from aecli.errors import AecliError, FileName, concerning
from aecli.features.extractor import CUT_SHORT, FROM_WAVEFORM, Extractor
from aecli.records.results import Result
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Table, numbers
from aecli.settings.hits import ExtractSettings
from aecli.settings.needs import WAVEFORMS
from aecli.store.atomic import check_output
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, gathered, read_ahead, write_hits

log = logging.getLogger(__name__)

_NOTES = {
    "short": (
        logging.INFO,
        "{} outlast their waveform or cannot be found in it, and keep the instrument's "
        "amplitude, times, counts and energies",
    ),
    "absent": (logging.INFO, "{} have no waveform, and keep the instrument's values"),
    "untimed": (
        logging.INFO,
        "{} have no threshold or never reach it, so their duration and counts are missing. "
        "To get them, run aecli detect-hits with --threshold-db",
    ),
    "open": (
        logging.WARNING,
        "{} still cross the threshold where their waveform ends, so their duration, counts and "
        "energy are lower bounds. The column 'cut_short' marks them",
    ),
    "broken": (logging.WARNING, "{} have NaN or infinite samples, so their waveforms are not used"),
    "flat": (logging.WARNING, "{} have a constant waveform, and so no spectrum or shape"),
    "clipped": (logging.WARNING, "{} are clipped: their amplitude and energy read too low"),
}


@dataclass(frozen=True)
class Extracted(Result):
    hits: int
    from_waveforms: int  # the others keep the instrument's amplitude, times, counts and energies
    features: tuple[str, ...]  # those with a value for some hit
    convention: str


def extract(
    hits: FileName, output: FileName, settings: ExtractSettings = ExtractSettings()
) -> Extracted:
    """Compute the features of every hit in the file `hits`, and write them to `output`.

    Features come from the waveform where it holds the whole hit, and otherwise from the
    instrument; the column `from_waveform` says which. The instrument's values stay as
    `instrument_<name>`, and all other columns are kept. docs/features.md has the formulas.
    """
    check_output(output, [hits])
    tally = _Tally()
    with HitsFile(hits, "hits", "events") as stored, concerning(hits):
        settings.check({WAVEFORMS: stored.has_waveforms})
        extractor = Extractor(stored.meta, settings)
        batches = gathered(_batches(stored, extractor, tally))
        source = HitSource(extractor.meta, batches, stored.side_tables())
        history = extend_history("extract", extractor.settings, [hits], stored.history)
        count = write_hits(output, "features", source, history)
    tally.tell(count)
    return Extracted(
        count, tally.hits["whole"], tuple(tally.features), str(extractor.settings.convention)
    )


class _Tally:
    """What became of the hits, for the messages at the end."""

    def __init__(self) -> None:
        self.hits: Counter[str] = Counter()
        self.features: dict[str, None] = {}
        self.rates_hz: set[float] = set()

    def add(self, table: Table) -> None:
        for name in filter(is_feature, table):
            if name not in self.features and not np.isnan(table[name]).all():
                self.features[name] = None
        self.hits["clipped"] += int(np.count_nonzero(numbers(table, "clipped") == 1))

    def add_waveforms(self, table: Table) -> None:
        whole, stored = table[FROM_WAVEFORM], ~np.isnan(table["sample_rate_hz"])
        usable = stored & ~np.isnan(table["zero_crossing_rate_hz"])
        kinds = {
            "open": table[CUT_SHORT],
            "whole": whole,
            "short": usable & ~whole,
            "absent": ~stored,
            "untimed": whole & np.isnan(table["duration_s"]),
            "broken": stored & ~usable,
            "flat": usable & np.isnan(table["spectral_entropy"]),
        }
        self.hits.update({kind: int(np.count_nonzero(rows)) for kind, rows in kinds.items()})
        self.rates_hz.update(np.unique(table["sample_rate_hz"][stored]).tolist())

    def tell(self, count: int) -> None:
        for kind, (level, note) in _NOTES.items():
            if self.hits[kind]:
                log.log(level, note.format(f"{self.hits[kind]:,} of {count:,} hits") + ".")
        if len(self.rates_hz) > 1:
            log.warning(
                f"Sample rates run from {min(self.rates_hz):,.0f} to {max(self.rates_hz):,.0f} Hz. "
                "Each hit is measured at its own (column sample_rate_hz), but spectral features "
                "compare only between hits of one rate."
            )


def _batches(stored: HitsFile, extractor: Extractor, tally: _Tally) -> Iterator[Hits]:
    with progress.task("Extracting features", len(stored)) as advance:
        for hits in read_ahead(stored.batches()):
            table = extractor.push(hits)
            tally.add(table)
            if hits.waveforms is not None:
                tally.add_waveforms(table)
            advance(len(hits))
            yield Hits(table)
    if tally.hits["broken"] == len(stored) and not tally.features:
        remedy = "Remove them from the source, and acquire it again"
        raise AecliError("every waveform has NaN or infinite samples", remedy)
