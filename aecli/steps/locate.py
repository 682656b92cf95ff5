"""Hits to events with their places."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aecli.errors import FileName, concerning
from aecli.records.location import EVENT_LABELS, Located, class_shares
from aecli.records.results import Result
from aecli.records.tables import Array, Table, concatenate, row_count
from aecli.settings.location import LocateSettings
from aecli.steps.arrangement import Speed, arrangements
from aecli.steps.event_hits import check_channels, specimen_rows
from aecli.steps.locator import Locator
from aecli.store.atomic import check_output
from aecli.store.events import write_events
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile


@dataclass
class Location(Result):
    statuses: Counter[str] = field(default_factory=Counter)  # the number of events with each
    errors_m: list[Array] = field(default_factory=list)  # of the located events, in batches
    moved_inside: int = 0
    axes: int = 3  # of the search: 1 along a line, 2 on a plane
    # By channel, in located events: the picks, and those of them that were dropped as wild.
    picks: Counter[int] = field(default_factory=Counter)
    wild_picks: Counter[int] = field(default_factory=Counter)
    fits: Table = field(default_factory=dict)  # as `Located.fits`
    mechanisms: Counter[str] = field(default_factory=Counter)
    # By polarity_class: the located events that have it, and as many as pure shear would give it.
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
        self.wild_picks += _counted(picks["channel"][judged & ~picks["used"]])
        self.errors_m.append(events["error_m"][np.isfinite(events["error_m"])])
        self.moved_inside += int(np.count_nonzero(events["moved_m"] > 0))

    def shown(self) -> dict[str, object]:
        names = "events", "statuses", "median_error_m", "mechanisms", "doubtful_channels", "fits"
        return {name: getattr(self, name) for name in names}

    @property
    def doubtful_channels(self) -> list[int]:
        """Those with 10 wild picks or more, if that is most of their picks."""
        wild = self.wild_picks.items()
        return sorted(channel for channel, count in wild if count > max(9, self.picks[channel] / 2))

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
    """Put the hits of the file `hits` together as events, locate them, and write them.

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
                findings = {"specimen": specimen, **locator.findings()}
                row = {name: np.array([value]) for name, value in findings.items()}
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
