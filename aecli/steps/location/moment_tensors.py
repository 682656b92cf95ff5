"""`moment-tensors`: located events in, and events with their tensors out."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from aecli import progress
from aecli.errors import AecliError, FileName, concerning
from aecli.events.polarity import mechanisms
from aecli.events.sensitivity import Coupling, coupling_of
from aecli.events.source_types import vectors
from aecli.events.tensors import FEWEST_MOTIONS, Inversion, Motions, ceiling_v, normals_of
from aecli.records.location import PLACE, SOLVED, TENSOR_STATUSES, Geometry, Located, places
from aecli.records.results import Result
from aecli.records.tables import Array, Table, concatenate, row_count, stacked, table_of_rows, take
from aecli.settings.location import TensorSettings
from aecli.store.atomic import check_output
from aecli.store.events import EventsFile, write_events
from aecli.store.history import extend_history

log = logging.getLogger(__name__)

_SAMPLE_EVENTS = 2000
_LARGEST = 1000  # clipping is sought among this many first motions of each batch
_MANY_SIGNS = 100  # if this many first motions all have one sign, their signs may be missing
_BATCH_EVENTS = 4096  # their kernels stay in the processor's cache
# With these statuses no tensor could be tried, so the signs give the mechanism. Where a tensor was
# tried and failed, the first motions are noisy, and noisy signs would look like shear.
_LEFT_TO_SIGNS = ("poor_array", "too_few_sensors", "poor_coverage")


@dataclass
class Tensors(Result):
    statuses: Counter[str] = field(default_factory=Counter)  # the number of events with each
    mechanisms: Counter[str] = field(default_factory=Counter)  # of the events with a tensor
    median_misfit: float = np.nan
    median_error_deg: float = np.nan
    sensors: Table = field(default_factory=dict)  # specimen, channel, sensitivity and its error
    fits: Table = field(default_factory=dict)  # specimen, and `Coupling.findings`


def moment_tensors(
    events: FileName, output: FileName, settings: TensorSettings = TensorSettings()
) -> Tensors:
    """Fit a moment tensor to the first motions of each event in `events`, and write them all.

    An event that cannot constrain one keeps its row, with the reason as `tensor_status`.
    """
    check_output(output, [events])
    result, solved = Tensors(), list[Array]()
    with EventsFile(events) as file, concerning(events):
        if "first_motion_v" not in file.picks(0):
            finding = "was written by an older release, which did not store first motions"
            raise AecliError(finding, "Run aecli locate again")
        specimens = {
            name: _Specimen(file, name, rows, settings)
            for name, rows in file.coded("specimen").rows_by_name().items()
        }

        def batches() -> Iterator[tuple[Table, Table]]:
            with progress.task("Fitting tensors", len(file)) as advance:
                for table, picks in (b for each in specimens.values() for b in each.batches()):
                    has_tensor = table["tensor_status"] == SOLVED
                    result.statuses.update(table["tensor_status"].tolist())
                    result.mechanisms.update(filter(None, table["mechanism"][has_tensor].tolist()))
                    pairs = np.column_stack([table["tensor_misfit"], table["tensor_error_deg"]])
                    solved.append(pairs[has_tensor])
                    advance(len(has_tensor))
                    yield table, picks

        found = {name: each.sensors for name, each in specimens.items()}
        result.sensors = stacked("specimen", found)
        result.fits = table_of_rows(
            {"specimen": name} | each.coupling.findings() for name, each in specimens.items()
        )
        old = file.located
        located = Located(
            {name: each.geometry for name, each in specimens.items()},
            take(old.fits, np.array([*map(list(old.geometries).index, specimens)])) | result.fits,
        )
        history = extend_history("moment-tensors", settings, [events], file.history)
        write_events(output, batches(), lambda: located, file.meta, file.side_tables(), history)
    if result.statuses[SOLVED]:
        result.median_misfit, result.median_error_deg = np.median(np.vstack(solved), 0).tolist()
    return result


def _cells(events: Table, picks: Table, geometry: Geometry) -> tuple[Array, Array]:
    """Each pick's row and column among the `Motions`."""
    rows = np.repeat(np.arange(row_count(events)), events["hits"])
    return rows, np.searchsorted(geometry.sensors["channel"], picks["channel"])


def _motions(events: Table, picks: Table, geometry: Geometry, normals: Array | None) -> Motions:
    """The first motions of the picks that located these events."""
    volts = np.zeros((row_count(events), row_count(geometry.sensors)))
    usable = picks["used"] & np.isfinite(picks["first_motion_v"])
    volts[_cells(events, picks, geometry)] = np.where(usable, picks["first_motion_v"], 0)
    return Motions(volts, places(events), events["error_m"], places(geometry.sensors), normals)


class _Specimen:
    """One specimen's events, and its sensors' sensitivities as estimated from a sample."""

    def __init__(self, file: EventsFile, name: str, rows: Array, settings: TensorSettings) -> None:
        self._file, self._name, self._rows = file, name, rows
        self.geometry = file.located.geometries[name]
        self._normals = normals_of(self.geometry) if settings.incidence else None
        self._ceiling_v = ceiling_v(*self._largest_motions())
        sample = self._sample().below(self._ceiling_v)
        self._usable = not sample.is_poor_array and bool(sample.enough.any())
        self.coupling = Coupling.alike(len(sample.sensors_m))
        if settings.coupling and self._usable:
            self.coupling = coupling_of(sample)
        sensitivity, covariance = self.coupling.sensitivity, self.coupling.covariance
        prior = settings.prior and settings.coupling
        self._inversion = Inversion(sample, sensitivity, covariance, prior)
        self.sensors = {
            "channel": self.geometry.sensors["channel"],
            "sensitivity": sensitivity,
            "sensitivity_error": self.coupling.errors,
        }
        self.geometry = replace(self.geometry, sensors=self.geometry.sensors | self.sensors)
        self._report(settings, sample)

    def _largest_motions(self) -> tuple[Array, Array]:
        """The largest first motions and their channels. A sample could miss the clipped ones."""
        parts = []
        for batch in self._file.batches(["first_pick", "hits"], rows=self._rows):
            picks = self._file.picks_of(batch.table, ["channel", "first_motion_v", "used"])
            sizes_v = np.nan_to_num(abs(picks["first_motion_v"])) * picks["used"]
            largest = np.argpartition(-sizes_v, min(_LARGEST, len(sizes_v) - 1))[:_LARGEST]
            parts.append(take(picks | {"size_v": sizes_v}, largest))
        picks = concatenate(parts)
        return picks["size_v"], picks["channel"]

    def _sample(self) -> Motions:
        table = self._file.table(["sensors", "x_m"], self._rows)
        picked = np.where(np.isfinite(table["x_m"]), table["sensors"], 0)
        rows = self._rows[picked >= min(FEWEST_MOTIONS, picked.max())]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_EVENTS)).astype(int)]
        events = self._file.table([*PLACE, "error_m", "first_pick", "hits"], rows)
        motions = _motions(events, self._file.picks_of(events), self.geometry, self._normals)
        return motions.take(np.isfinite(events["x_m"]))

    def _report(self, settings: TensorSettings, sample: Motions) -> None:
        name = self._name
        if np.isfinite(self._ceiling_v):
            log.info(
                f"First motions of {name} above {self._ceiling_v:.3g} V are left out. They all "
                "have the same size, so they are clipped, or they hold only a sign."
            )
        if sample.is_poor_array:
            log.warning(f"{name} gets no moment tensors: {TENSOR_STATUSES['poor_array']}.")
        elif not self._usable:
            log.warning(
                f"{name} has no located event with {FEWEST_MOTIONS} first motions, so it gets no "
                "tensor. First motions come from waveforms, or from a column first_motion_v in a "
                "table of picks."
            )
        elif settings.incidence and self._normals is None:
            log.info(
                f"The angle of incidence is ignored for {name}, because the directions that its "
                "sensors face are not known. Give aecli locate the specimen's shape, or a table of "
                "sensors with the columns nx, ny and nz."
            )
        signs = np.sign(sample.volts[sample.volts != 0])
        if self._usable and len(signs) >= _MANY_SIGNS and (signs == signs[0]).all():
            log.warning(
                f"The first motions of {name} all have one sign. If first_motion_v holds sizes "
                "without their signs, the tensors and mechanisms are meaningless."
            )
        for _, finding in self.geometry.sensor_findings():
            log.warning(f"{name}: {finding}")

    def _rewired(self, events: Table, picks: Table) -> Table:
        """The mechanisms from the signs, with inverted sensors reversed and silent ones dropped."""
        rows, columns = _cells(events, picks, self.geometry)
        rays = places(self.geometry.sensors)[columns] - places(events)[rows]
        counted = picks["used"] | np.isnan(rays[:, 0])
        volts = picks["first_motion_v"] * counted * self.coupling.sensitivity[columns]
        return mechanisms(volts, rays, np.append(0, np.cumsum(events["hits"])))

    def batches(self) -> Iterator[tuple[Table, Table]]:
        for batch in self._file.batches(rows=self._rows):
            events, picks = batch.table, self._file.picks_of(batch.table)
            motions = _motions(events, picks, self.geometry, self._normals).below(self._ceiling_v)
            parts = [
                self._inversion.columns(motions.take(slice(first, first + _BATCH_EVENTS)))
                for first in range(0, len(batch), _BATCH_EVENTS)
            ]
            columns = concatenate(parts)
            # Recompute the mechanisms from the signs if a sensor is faulty, or if an earlier run
            # replaced them with those of its tensors.
            if self.geometry.sensor_findings() or "tensor_status" in events:
                events = events | self._rewired(events, picks)
            by_signs = np.isin(columns["tensor_status"], _LEFT_TO_SIGNS)
            columns["mechanism"] = np.where(by_signs, events["mechanism"], columns["mechanism"])
            everywhere = replace(motions, volts=np.ones(motions.volts.shape))
            predicted = everywhere.radiated(vectors(columns)) * self.coupling.sensitivity
            at = _cells(events, picks, self.geometry)
            yield events | columns, picks | {"predicted_motion_v": predicted[at]}
