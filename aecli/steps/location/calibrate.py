"""`calibrate`: hits of sources at known places in, and a calibration out."""

import logging
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName, UsageError, concerning, listing
from aecli.events.calibration import calibrate_array
from aecli.events.space import check_sensors
from aecli.events.travel import match_in_order
from aecli.records.location import Calibration, Geometry, places
from aecli.records.tables import Array, Table, row_count, take
from aecli.settings.location import CalibrateSettings
from aecli.sources.geometry import read_known_sources, read_sensors
from aecli.steps.location.arrangement import geometry_of
from aecli.steps.location.event_hits import (
    EventBatch,
    EventHits,
    check_channels,
    has_own_events,
    specimen_rows,
    window_s,
)
from aecli.store.atomic import check_output
from aecli.store.files import save_record
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_SLOW_M_S = (
    1000  # known sources are far apart in time, so the window can allow for a very slow wave
)
_MOST_PICKS = 20_000
_MOST_EVENTS = 5000  # the sources are matched among this many events at most


def calibrate(
    hits: FileName, output: FileName, settings: CalibrateSettings = CalibrateSettings()
) -> Calibration:
    """Fit the velocity, sensor delays and anisotropy to the sources in `settings.sources`.

    If the hits have a column `event`, events are matched to sources by their number. Otherwise the
    hits are grouped by time, and the events that reached at least half of the sensors are matched
    to the sources in order. Events that match no source are left out.
    """
    if not (settings.sensors and settings.sources):
        remedy = "Give --sensors (channel,x_mm,y_mm,z_mm) and --sources (event,x_mm,y_mm,z_mm)"
        raise UsageError("the positions of both the sensors and the sources are needed", remedy)
    inputs: list[FileName] = [hits, settings.sensors, settings.sources]
    check_output(output, inputs)
    with concerning(settings.sensors):
        geometry = geometry_of(read_sensors(settings.sensors, settings), settings)
        check_sensors(geometry)
    known = read_known_sources(settings.sources, settings)
    picks = row_count(known) * row_count(geometry.sensors)
    remedy = "Keep a few hundred sources, spread over the specimen"
    limits.check(picks, _MOST_PICKS, "pairs of a source and a sensor", remedy, settings.sources)
    with HitsFile(hits, "hits", "features") as file, concerning(hits):
        check_channels(file, settings, "ignore_channels")
        picks_s, known = _picks(file, geometry, known, settings.sources, settings)
        calibration = calibrate_array(picks_s, known, geometry)
        history = extend_history("calibrate", settings, inputs, file.history)
        save_record(output, "calibration", calibration, history, file.meta.simulated)
    return calibration


def _picks(
    file: HitsFile, geometry: Geometry, known: Table, path: Path, settings: CalibrateSettings
) -> tuple[Array, Table]:
    """The onsets, shaped (sources, sensors), and the known sources that two sensors heard."""
    if len(specimens := specimen_rows(file)) > 1:
        remedy = "Keep one of them with aecli filter"
        raise AecliError(f"holds the specimens {listing(specimens)}", remedy)
    channels = geometry.sensors["channel"]
    span_m = float(np.linalg.norm(np.ptp(places(geometry.sensors), axis=0)))
    window = window_s(file, settings, span_m / _SLOW_M_S)
    rows = _rows_of_sources(file, known, path) if has_own_events(file) else None
    events = EventHits(file, rows, channels, settings.ignore_channels, window)
    picks_s = np.full((row_count(known), len(channels)), np.nan)
    if rows is not None:
        indices = np.arange(len(events.numbers))
        source = np.searchsorted(known["event"], events.numbers)
        picks_s[source] = _onsets_s(events.chosen(indices), len(channels))
    else:
        indices = np.flatnonzero(events.sizes() >= max(2, len(channels) / 2))
        if 2 * len(indices) < row_count(known):
            raise AecliError(
                f"has {len(indices)} events that reached half of the sensors, but {path.name} "
                f"lists {row_count(known)} sources",
                "List only the sources that this file recorded, in time order",
            )
        remedy = "Use aecli filter to keep only the strong hits, or the period of the calibration"
        limits.check(len(indices), _MOST_EVENTS, "events", remedy)
        onsets_s = _onsets_s(events.chosen(indices), len(channels))
        source, event = match_in_order(onsets_s, known, places(geometry.sensors))
        picks_s[source] = onsets_s[event]
        if strays := len(indices) - len(event):
            log.info(f"{strays} of {len(indices)} events match no source, and are left out.")
    heard = np.isfinite(picks_s).sum(axis=1) >= 2
    if not heard.all():
        lost = listing(map(str, known["event"][~heard]))
        log.info(f"These sources have no event with two picks or more, and are left out: {lost}.")
    picks_s = picks_s[heard]
    return picks_s - np.fmin.reduce(picks_s, axis=1, keepdims=True), take(known, heard)


def _rows_of_sources(file: HitsFile, known: Table, path: Path) -> Array:
    """The rows of the hits that belong to known sources. Only these need to be picked."""
    event = file.table(["event"])["event"]
    if not len(rows := np.flatnonzero(np.isin(event, known["event"]))):
        numbers = (f"{each:.15g}" for each in np.unique(event[np.isfinite(event)])[:1000])
        remedy = f"Its events are numbered {listing(numbers, most=5)}"
        raise AecliError(f"has none of the events in {path.name}", remedy)
    return rows


def _onsets_s(batch: EventBatch, sensors: int) -> Array:
    """Shaped (events, sensors)."""
    onsets_s = np.full((len(batch.numbers), sensors), np.nan)
    event = batch.per_hit(np.arange(len(onsets_s)))
    onsets_s[event, batch.hits["sensor"]] = batch.hits["onset_time_s"]
    return onsets_s
