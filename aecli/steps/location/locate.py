"""`locate`: hits in, and events with their places out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aecli import progress
from aecli.columns import is_feature, is_history
from aecli.errors import FileName, concerning
from aecli.events import strength
from aecli.events.locating import SURVEY_EVENTS, Neighbours, crossing_time_s, locate_events
from aecli.events.picking import onsets_near
from aecli.events.plausibility import check_shape, checked_survey
from aecli.events.polarity import mechanisms
from aecli.events.space import Arrivals, Fits, FitStatus
from aecli.events.velocity_error import ERROR_EVENTS, velocity_error
from aecli.records.location import EVENT_LABELS, PLACE, STATUSES, Located, class_shares
from aecli.records.results import Result
from aecli.records.tables import Array, Table, concatenate, numbers, row_count, table_of_rows
from aecli.settings.location import LocateSettings
from aecli.stages.loading import FROM_CURVE
from aecli.steps.location.arrangement import SensorArray, Speed, arrangements
from aecli.steps.location.event_hits import (
    EventBatch,
    EventHits,
    check_channels,
    specimen_rows,
    window_s,
    with_waveforms,
)
from aecli.store.atomic import check_output
from aecli.store.events import write_events
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile
from aecli.units import db_to_volts, volts_to_db


@dataclass
class Location(Result):
    statuses: Counter[str] = field(default_factory=Counter)  # the number of events by status
    errors_m: list[Array] = field(default_factory=list)  # of the located events, in batches
    moved_inside: int = 0
    axes: int = 3  # of the search: 1 along a line, 2 on a plane
    # For each channel, the number of its picks in located events, and how many were outliers.
    picks: Counter[int] = field(default_factory=Counter)
    outlier_picks: Counter[int] = field(default_factory=Counter)
    fits: Table = field(default_factory=dict)  # as `Located.fits`
    mechanisms: Counter[str] = field(default_factory=Counter)
    # The number of located events in each polarity_class, and what pure shear would give instead.
    polarity_classes: Counter[str] = field(default_factory=Counter)
    pure_shear_classes: Counter[str] = field(default_factory=Counter)

    def add(self, events: Table, picks: Table) -> None:
        judged = np.isfinite(picks["onset_time_s"] + picks["predicted_time_s"])
        self.statuses += _counted(events["status"])
        self.mechanisms += _counted(events["mechanism"][events["mechanism"] != ""])
        classed = np.count_nonzero(np.isfinite(events["shear_misclass_chance"]))
        for name, (share, by_shear) in class_shares(events).items():
            self.polarity_classes[name] += round(share * classed)
            self.pure_shear_classes[name] += round(by_shear * classed)
        self.picks += _counted(picks["channel"][judged])
        self.outlier_picks += _counted(picks["channel"][judged & ~picks["used"]])
        self.errors_m.append(events["error_m"][np.isfinite(events["error_m"])])
        self.moved_inside += int(np.count_nonzero(events["moved_m"] > 0))

    def shown(self) -> dict[str, object]:
        names = "events", "statuses", "median_error_m", "mechanisms", "doubtful_channels", "fits"
        return {name: getattr(self, name) for name in names}

    @property
    def doubtful_channels(self) -> list[int]:
        """The channels with at least 10 outliers that make up over half of their picks."""
        counts = self.outlier_picks.items()
        return sorted(channel for channel, n in counts if n > max(9, self.picks[channel] / 2))

    @property
    def events(self) -> int:
        return self.statuses.total()

    @property
    def median_error_m(self) -> float:
        errors_m = np.concatenate(self.errors_m)
        return float(np.median(errors_m)) if len(errors_m) else np.nan


def _counted(column: Array) -> Counter[Any]:
    values, counts = np.unique(column, return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))


def locate(
    hits: FileName, output: FileName, settings: LocateSettings = LocateSettings()
) -> Location:
    """Group the hits of the file `hits` into events, locate those, and write them to `output`.

    An event that cannot be located keeps its row, with no place and with the reason as `status`.
    """
    tables = settings.sensors, settings.velocities, settings.calibration, settings.manifest
    check_output(output, [hits, *tables])
    speed, result = Speed(settings), Location()
    with HitsFile(hits, "hits", "features") as file, concerning(hits):
        check_channels(file, settings, "ignore_channels")
        rows = specimen_rows(file)
        arranged = arrangements(list(rows), settings, speed.calibration)
        result.axes = min(len(each.space.directions) for each in arranged.values())

        def batches() -> Iterator[tuple[Table, Table]]:
            for specimen, own in rows.items():
                locator = Locator(file, own, arranged[specimen], speed, settings)
                for events, picks in locator.batches():
                    result.add(events, picks)
                    yield {"specimen": np.full(row_count(events), specimen)} | events, picks
                row = table_of_rows([{"specimen": specimen, **locator.findings()}])
                result.fits = concatenate([result.fits, row]) if result.fits else row

        geometries = {specimen: each.geometry for specimen, each in arranged.items()}
        meta = replace(
            file.meta,
            labels=list(dict.fromkeys([*file.meta.labels, *EVENT_LABELS])),
            simulated=file.meta.simulated or speed.simulated,
        )
        parents = [hits, *filter(None, tables)]
        history = extend_history("locate", settings, parents, file.history, speed.history)
        write_events(
            output,
            batches(),
            lambda: Located(geometries, result.fits),
            meta,
            file.side_tables(),
            history,
        )
    return result


class Locator:
    """Locates one specimen's events. The picks' scatter is first estimated from a sample."""

    def __init__(
        self,
        file: HitsFile,
        rows: Array | None,
        arrangement: SensorArray,
        speed: Speed,
        settings: LocateSettings,
    ) -> None:
        self._file, self._speed = file, speed
        self._space, self._delay_s = arrangement.space, arrangement.delay_s
        self._window_s = window_s(file, settings, arrangement.window_s(speed.slowest_m_s))
        channels = arrangement.geometry.sensors["channel"]
        self._events = EventHits(file, rows, channels, arrangement.ignored, self._window_s)
        self._velocity_factor, self._repicked = 1.0, 0
        self._neighbours = Neighbours(axes := len(self._space.directions))
        sample = self._events.sample(SURVEY_EVENTS, axes + 2)
        speed.check_times(np.fmin.reduceat(sample.hits["time_s"], sample.first))
        self._radius_factor, usual_s = 1.0, None
        if calibration := speed.calibration:
            self._radius_factor, usual_s = calibration.radius_factor, calibration.pick_error_s
        self._scatter, self._velocity_factor = checked_survey(
            self._space, self._arrivals(sample), channels, settings.refine_velocity, usual_s
        )
        check_shape(self._space, self._scatter, self._arrivals(sample))
        if len(self._events.numbers) > SURVEY_EVENTS:
            sample = self._events.sample(ERROR_EVENTS, axes + 1)
        self._velocity_error = velocity_error(
            self._space,
            self._scatter,
            self._arrivals(sample),
            sample.numbers,
            speed.prior,
            self._velocity_factor,
        )
        self._scatter = self._velocity_error.scatter

    def batches(self) -> Iterator[tuple[Table, Table]]:
        """Tables of events, each with the table of their picks."""
        with progress.task("Locating events", len(self._events.numbers)) as advance:
            for batch in self._events.batches():
                yield self._tables(batch)
                advance(len(batch.numbers))

    def findings(self) -> dict[str, float]:
        """The specimen's row of `Located.fits`, once all batches are done."""
        return {
            "pick_error_s": self._scatter.pick_s,
            "wild_share": self._scatter.outlier_share,  # released files have this name
            "velocity_factor": self._velocity_factor,
            "velocity_error_share": self._velocity_error.greatest_share,
            "window_s": self._window_s,
            "hits_left_out": self._events.left_out,
            "hits_repicked": self._repicked,
        }

    def _arrivals(self, batch: EventBatch) -> Arrivals:
        """The picks, with each event's times counted from its `start_s`."""
        hits, start_s = batch.hits, batch.start_s
        return Arrivals(
            batch.offsets,
            hits["sensor"],
            hits["onset_time_s"] - batch.per_hit(start_s) - self._delay_s[hits["sensor"]],
            np.nan_to_num(hits["onset_error_s"]) ** 2,
            self._speed.slowness(start_s) / self._velocity_factor,
        )

    def _rays(self, batch: EventBatch, fits: Fits) -> Array:
        """The path in m from each hit's source to its sensor."""
        return np.asarray(self._space.sensors[batch.hits["sensor"]] - batch.per_hit(fits.place))

    def _fit(self, batch: EventBatch) -> tuple[Fits, Array]:
        """The fits, and when each hit's onset is then expected, on the test's clock."""
        arrivals = self._arrivals(batch)
        errors = self._velocity_error.at(batch.numbers)
        fits = locate_events(self._space, self._scatter, arrivals, self._neighbours, errors)
        expected_s = fits.predicted_s
        if (unpicked := np.isnan(arrivals.time_s)).any():
            event = batch.per_hit(np.arange(len(batch.numbers)))[unpicked]
            rays = self._rays(batch, fits)[unpicked]
            paths = np.einsum("nij,nj->ni", arrivals.slowness[event], rays)
            expected_s[unpicked] = fits.origin_s[event] + np.linalg.norm(paths, axis=1)
        return fits, expected_s + batch.per_hit(batch.start_s) + self._delay_s[arrivals.sensor]

    def _repick(self, batch: EventBatch, fits: Fits, expected_s: Array) -> int:
        """Pick again near the expected time where a pick is missing, vague or an outlier."""
        hits, pick_s = batch.hits, self._scatter.sharp_s
        within_s = 3 * np.hypot(pick_s, np.nan_to_num(fits.predicted_error_s, nan=2 * pick_s))
        crossing_s = crossing_time_s(self._space, self._speed.slowness(hits["time_s"][:1]))
        again = hits["has_waveform"] & (~fits.used | (hits["onset_error_s"] > 2 * pick_s))
        # If the place fits poorly, a new search would only find noise that seems to confirm it.
        again &= batch.per_hit(fits.status != FitStatus.POOR_FIT)
        at = np.flatnonzero(again & np.isfinite(expected_s) & (within_s < crossing_s / 4))
        count = 0
        for table, waveforms in with_waveforms(self._file, hits["row"][at]):
            these, at = at[: len(waveforms)], at[len(waveforms) :]
            found = onsets_near(table, waveforms, expected_s[these], within_s[these])
            error_s = np.where(fits.used[these], hits["onset_error_s"][these], np.inf)
            better = found["onset_error_s"] < error_s
            hits["onset_time_s"][these[better]] = found["onset_time_s"][better]
            hits["onset_error_s"][these[better]] = found["onset_error_s"][better]
            hits["first_motion_v"][these[better]] = np.nan  # too faint for its sign to be sure
            count += int(better.sum())
        return count

    def _amplitudes_v(self, batch: EventBatch) -> Array:
        """Each hit's amplitude_db, or else its waveform's peak, or else its first motion."""
        file, hits = self._file, batch.hits
        volts = np.full(len(hits["row"]), np.nan)
        if "amplitude_db" in file.columns:
            volts = db_to_volts(numbers(file.table(["amplitude_db"], hits["row"]), "amplitude_db"))
        if len(at := np.flatnonzero(np.isnan(volts) & hits["has_waveform"])):
            parts = (waveforms for _, waveforms in with_waveforms(file, hits["row"][at]))
            volts[at] = np.concatenate([*map(strength.peak_amplitudes_v, parts)])
        if "amplitude_db" in file.columns or file.has_waveforms:
            return volts
        return np.asarray(abs(hits["first_motion_v"]))

    def _tables(self, batch: EventBatch) -> tuple[Table, Table]:
        """A batch's events and their picks."""
        hits, first, start_s = batch.hits, batch.first, batch.start_s
        fits, expected_s = self._fit(batch)
        if self._file.has_waveforms and (count := self._repick(batch, fits, expected_s)):
            self._repicked += count
            fits, expected_s = self._fit(batch)
        self._neighbours.remember(batch.offsets, fits)

        def if_located(values: Array) -> Array:
            return np.where(located, values, np.nan)

        located, picked = fits.status == FitStatus.LOCATED, np.isfinite(hits["onset_time_s"])
        used = fits.used & batch.per_hit(located)
        # An event with no place has no outliers, so all its picks count.
        counted = used | (picked & ~batch.per_hit(located))
        volts = self._amplitudes_v(batch)
        rays = np.where(batch.per_hit(located)[:, None], self._rays(batch, fits), np.nan)
        source_v = strength.source_amplitude_v(volts, np.linalg.norm(rays, axis=1), first)
        origin_s = np.where(located, start_s + fits.origin_s, start_s)
        has_clock = np.isfinite(np.fmin.reduceat(hits["time_s"], first))
        earliest = _least(np.where(counted, hits["onset_time_s"], np.inf), batch)
        residual_s = np.where(fits.used, hits["onset_time_s"] - expected_s, np.nan)
        weights = 1 / (self._scatter.pick_s**2 + np.nan_to_num(hits["onset_error_s"]) ** 2)
        hit_id = self._file.table(["hit_id"], hits["row"])["hit_id"]
        events = {
            "event": batch.numbers,
            "time_s": np.where(has_clock, origin_s, np.nan),
            **{name: if_located(fits.place[:, axis]) for axis, name in enumerate(PLACE)},
            "error_m": if_located(fits.error_m * self._radius_factor),
            "scatter_m": if_located(fits.scatter_m * self._radius_factor),
            "residual_s": strength.weighted_rms(residual_s, weights, first),
            "sensors": np.add.reduceat(counted, first, dtype=np.int32),
            "status": np.array(list(STATUSES))[fits.status],
            **mechanisms(np.where(counted, hits["first_motion_v"], np.nan), rays, batch.offsets),
            "amplitude_db": if_located(volts_to_db(source_v)),
            "moved_m": fits.moved_m,
            "hits": np.diff(batch.offsets).astype(np.int32),
            "channel": hits["channel"][earliest],
            "hit_id": hit_id[earliest],
        }
        if not has_clock.all():
            events["time_in_record_s"] = np.where(has_clock, np.nan, origin_s)
        carried = self._carried(batch, earliest, _least(-np.nan_to_num(volts), batch))
        picks = {
            "event": batch.per_hit(batch.numbers),
            "hit_id": hit_id,
            "channel": hits["channel"].astype(np.int32),
            "onset_time_s": hits["onset_time_s"],
            "predicted_time_s": np.where(batch.per_hit(located), expected_s, np.nan),
            "used": used,
            "first_motion_v": hits["first_motion_v"],
        }
        return events | {name: carried[name] for name in carried if name not in events}, picks

    def _carried(self, batch: EventBatch, earliest: Array, strongest: Array) -> Table:
        """The labels and load of each event's first hit, and the features of its strongest."""
        file, rows = self._file, batch.hits["row"]
        state = [name for name in file.columns if name in (*file.meta.labels, *FROM_CURVE)]
        features = [name for name in file.columns if is_feature(name) and not is_history(name)]
        features += ["clipped"] * ("clipped" in file.columns)
        return file.table(state, rows[earliest]) | file.table(features, rows[strongest])


def _least(values: Array, batch: EventBatch) -> Array:
    """The index of each event's hit with the least of `values`, which hold no NaN."""
    is_least = values == batch.per_hit(np.minimum.reduceat(values, batch.first))
    indices = np.where(is_least, np.arange(len(values)), len(values))
    return np.asarray(np.minimum.reduceat(indices, batch.first))
