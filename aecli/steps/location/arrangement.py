"""Each specimen's sensors, shape and wave speed, from the settings of `locate` or `calibrate`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, UsageError, concerning, listing
from aecli.events.space import Space, search_space
from aecli.events.velocity_error import FOLLOWED, MEASURED, STATED
from aecli.records.location import NORMAL, PLACE, Calibration, Geometry, Shape, places
from aecli.records.spellings import specimen_key
from aecli.records.tables import Array, Table, row_count, take
from aecli.settings.location import FASTEST_M_S, SLOWEST_M_S, GeometrySettings, LocateSettings
from aecli.settings.needs import COLUMNS
from aecli.store.files import StoredFile
from aecli.store.history import History

log = logging.getLogger(__name__)

_SAME_PLACE_M = 1e-4


def geometry_of(sensors: Table, settings: GeometrySettings) -> Geometry:
    remedy = "Check that this is the right file"
    limits.check(row_count(sensors), limits.CHANNELS, "sensors", remedy)
    shape = plane = None
    if settings.cylinder_mm:
        shape = Shape.cylinder(settings.cylinder_mm[0] / 1e3, settings.cylinder_mm[1] / 1e3)
    if settings.box_mm:
        x0, x1, y0, y1, z0, z1 = (edge / 1e3 for edge in settings.box_mm)
        shape = Shape((x0, y0, z0), (x1, y1, z1))
    if settings.plane_mm:
        a, b, c, offset_mm = settings.plane_mm
        plane = a, b, c, offset_mm / 1e3
    kept = ~np.isin(sensors["channel"], settings.ignore_channels)
    known = {name: sensors[name] for name in ("channel", *PLACE, *NORMAL) if name in sensors}
    return Geometry(take(known, kept), shape, plane)


class Speed:
    """How fast waves are at any time: one velocity, a table of them, or a calibration."""

    def __init__(self, settings: LocateSettings) -> None:
        self.calibration: Calibration | None = None
        self.history: History = ()
        self.simulated = False
        self._path = settings.velocities
        self.prior = MEASURED if settings.calibration or settings.velocities else STATED
        if settings.calibration:
            with StoredFile(settings.calibration, "calibration") as stored:
                self.calibration = stored.record(Calibration)
                self.history, self.simulated = stored.history, stored.simulated
            self.slowest_m_s = float(self.calibration.velocities_m_s[0])
            return
        if settings.velocities:
            from aecli.sources.geometry import read_velocities

            table = read_velocities(settings.velocities)
            self._time_s = table["time_s"]
            self._velocities = np.array([table["axial_m_s"], table["radial_m_s"]])
            self.prior = FOLLOWED if len(self._time_s) > 1 else MEASURED
        elif settings.velocity_m_s:
            self._time_s, self._velocities = np.zeros(1), np.full((2, 1), settings.velocity_m_s)
        else:
            remedy = "Give --velocity-m-s, --velocities or --calibration"
            raise UsageError("the velocity of the waves is not known", remedy)
        self.slowest_m_s, fastest = float(self._velocities.min()), self._velocities.max()
        if self.slowest_m_s < SLOWEST_M_S or fastest > FASTEST_M_S:
            finding = f"has velocities from {self.slowest_m_s:,.6g} to {fastest:,.6g} m/s"
            raise AecliError(finding, "Give them in metres per second", self._path)

    def check_times(self, time_s: Array) -> None:
        """Refuse a table of velocities whose times do not overlap those of the events."""
        if self._path is None or len(self._time_s) == 1:
            return
        if np.isnan(time_s).any():
            finding = (
                "its hits have no times, so the rows of --velocities cannot be matched to them"
            )
            raise AecliError(finding, "Give --velocity-m-s, or a table with one row")
        first_s, last_s = self._time_s[[0, -1]]
        beyond = (time_s < first_s) | (time_s > last_s)
        covers = f"covers {first_s:,.6g} to {last_s:,.6g} s"
        if beyond.all():
            finding = f"{covers}, but the events start at {time_s.min():,.6g} s"
            raise AecliError(finding, "Shift its times to the clock of the hits", self._path)
        if beyond.any():
            log.info(f"{self._path} {covers}. Events outside that range use its nearest row.")

    def slowness(self, time_s: Array) -> Array:
        """A matrix for each time, as `Arrivals.slowness`."""
        if self.calibration:
            return np.tile(self.calibration.slowness_s_per_m, (len(time_s), 1, 1))
        time_s = np.nan_to_num(time_s)
        axial, radial = (np.interp(time_s, self._time_s, row) for row in self._velocities)
        return np.asarray(np.eye(3) / np.column_stack([radial, radial, axial])[:, None])


@dataclass(frozen=True)
class SensorArray:
    geometry: Geometry  # of the sensors in use
    space: Space
    delay_s: Array
    ignored: tuple[int, ...]  # channels

    def window_s(self, slowest_m_s: float) -> float:
        """The time that a wave needs to cross the specimen, plus the spread of the delays.

        The path is the specimen's diagonal, limited to between 1.5 and 3 times the array's size.
        """
        shape, aperture_m = self.geometry.shape, self.space.aperture
        path_m = np.clip(shape.diagonal_m if shape else 0, 1.5 * aperture_m, 3 * aperture_m)
        return float(path_m / slowest_m_s + np.ptp(self.delay_s))


def arrangements(
    specimens: list[str], settings: LocateSettings, calibration: Calibration | None
) -> dict[str, SensorArray]:
    paths = dict.fromkeys(specimens, settings.sensors)
    if settings.manifest:
        paths = dict(_from_manifest(settings.manifest, specimens))
    by_path = {path: _arrangement(path, settings, calibration) for path in set(paths.values())}
    return {specimen: by_path[path] for specimen, path in paths.items()}


def _from_manifest(manifest: Path, specimens: list[str]) -> dict[str, Path]:
    from aecli.sources.manifest import read_manifest

    named = {
        specimen_key(row.specimen): row.sensors for row in read_manifest(manifest) if row.sensors
    }
    if lacking := [name for name in specimens if specimen_key(name) not in named]:
        remedy = "Name each specimen's table in the column 'sensors', or give --sensors"
        raise AecliError(f"names no sensors for {listing(lacking)}", remedy, manifest)
    return {name: named[specimen_key(name)] for name in specimens}


def _arrangement(
    path: Path | None, settings: LocateSettings, calibration: Calibration | None
) -> SensorArray:
    if path:
        from aecli.sources.geometry import read_sensors

        sensors = read_sensors(path, settings)
    elif calibration:
        settings.check({COLUMNS: False})
        sensors = calibration.sensors
    else:
        remedy = "Give --sensors, a table with the header channel,x_mm,y_mm,z_mm"
        raise UsageError("the positions of the sensors are not known", remedy)
    with concerning(path or str(settings.calibration)):
        geometry = geometry_of(sensors, settings)
        used, delay_s = geometry.sensors, np.zeros(row_count(geometry.sensors))
        if calibration:
            used, delay_s = _calibrated(used, calibration)
        geometry = replace(geometry, sensors=used)
        ignored = np.setdiff1d([*sensors["channel"], *settings.ignore_channels], used["channel"])
        return SensorArray(geometry, search_space(geometry), delay_s, tuple(ignored.tolist()))


def _calibrated(sensors: Table, calibration: Calibration) -> tuple[Table, Array]:
    """The sensors with the calibration's findings applied, and their delays.

    A finding applies only if the sensor is listed at the same place as in the calibration. A delay
    applies only if the sensor ends up at the place for which that delay was fitted.
    """
    known, positions = calibration.sensors, places(sensors)
    row = np.searchsorted(known["channel"], sensors["channel"]).clip(max=row_count(known) - 1)
    same = known["channel"][row] == sensors["channel"]
    true_positions = places(known)[np.searchsorted(known["channel"], known["place_of"][row])]
    as_given = same & (np.linalg.norm(places(known)[row] - positions, axis=1) < _SAME_PLACE_M)
    positions[as_given] = true_positions[as_given]
    same &= np.linalg.norm(true_positions - positions, axis=1) < _SAME_PLACE_M
    verdicts = np.where(as_given, known["verdict"][row], "sound")
    for rows, note in (
        (verdicts == "swapped", "Channel {}: the calibration found a swap, and it is corrected."),
        (verdicts == "misplaced", "Channel {} is left out: the calibration found it misplaced."),
        (verdicts == "dead", "Channel {} is left out: the calibration found it dead."),
        (~same, "Channel {} is not where it was calibrated, so it gets no delay."),
    ):
        if rows.any():
            log.info(note.format(listing(map(str, sensors["channel"][rows]))))
    kept = ~np.isin(verdicts, ("dead", "misplaced"))
    at_place = np.linalg.norm(positions[:, None] - places(sensors), axis=2).argmin(axis=1)
    moved = sensors | dict(zip(PLACE, positions.T, strict=True))
    moved |= {name: sensors[name][at_place] for name in NORMAL if name in sensors}
    return take(moved, kept), np.where(same, known["delay_s"][row], 0.0)[kept]
