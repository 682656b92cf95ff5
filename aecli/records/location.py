"""Where the sensors are, what shape the specimen has, and how waves cross it. Lengths are in m."""

import math
from dataclasses import dataclass

import numpy as np

from aecli.records.results import Result
from aecli.records.tables import Array, Table, numbers

PLACE = ("x_m", "y_m", "z_m")

LOCATED = "located"

# An event's status, and what it means. The order is that of `events.space.FitStatus`.
STATUSES = {
    LOCATED: "has a location",
    "too_few_sensors": "too few sensors have a pick",
    "flat_sensors": "its sensors lie in one plane or line, so a mirror image fits as well",
    "poor_fit": "no location fits its picks",
    "outside": "it lies outside the specimen by more than its error",
    "uncertain": "its error is about as large as the array",
}

MECHANISMS = ("tensile", "shear", "compaction")

NORMAL = ("nx", "ny", "nz")  # of a sensor's face
TENSOR = ("m_xx", "m_yy", "m_zz", "m_yz", "m_xz", "m_xy")
SHARES = ("iso_share", "clvd_share", "dc_share")

SOLVED = "solved"
TENSOR_STATUSES = {
    SOLVED: "has a moment tensor",
    "not_located": "it has no location",
    "poor_array": "there are fewer than 7 sensors, or their rays lie on one cone or in two planes",
    "too_few_sensors": "fewer than 7 sensors have a first motion",
    "poor_coverage": "the sensors with a first motion do not determine all of the tensor",
    "poor_fit": "a tensor fits its first motions no better than it could fit noise",
    "uncertain": "the error of its tensor is over 70°",
}

EVENT_LABELS = ("status", "mechanism", "polarity_class")


def class_shares(events: Table) -> dict[str, tuple[float, float]]:
    """For each polarity_class, its share and the share expected if all events were pure shear.

    Both are shares of the located events that have a class. The result is empty if there are none.
    Schema 2 did not store the chance of a wrong class, so there the expected share is NaN.
    """
    classes = events.get("polarity_class", np.empty(0, str))
    chance = events.get("shear_misclass_chance")
    known = np.isin(classes, MECHANISMS) if chance is None else np.isfinite(chance)
    if not (len(classes) and known.any()):
        return {}
    classes, wrong = classes[known], np.nan if chance is None else float(chance[known].mean())
    return {
        name: (float(np.mean(classes == name)), 1 - wrong if name == "shear" else wrong / 2)
        for name in MECHANISMS
    }


def places(table: Table) -> Array:
    """The columns x_m, y_m and z_m as an array of shape (rows, 3)."""
    return np.column_stack([table[name] for name in PLACE]).astype(float)


@dataclass(frozen=True)
class Shape:
    """A box between two corners or, with `is_cylinder`, the upright cylinder that fills it."""

    low_m: tuple[float, float, float]
    high_m: tuple[float, float, float]
    is_cylinder: bool = False

    @classmethod
    def cylinder(cls, diameter_m: float, height_m: float) -> "Shape":
        """It stands on z = 0, with its axis at x = y = 0."""
        radius_m = diameter_m / 2
        return cls((-radius_m, -radius_m, 0.0), (radius_m, radius_m, height_m), True)

    @property
    def radius_m(self) -> float:
        """Infinite for a box."""
        return self.high_m[0] if self.is_cylinder else math.inf

    @property
    def diagonal_m(self) -> float:
        """The longest straight path inside."""
        first = int(self.is_cylinder)
        return math.dist(self.low_m[first:], self.high_m[first:])

    def beyond_m(self, points: Array) -> Array:
        """How far each point lies beyond the nearest face or wall. It is negative inside."""
        faces = np.maximum(np.subtract(self.low_m, points), points - self.high_m).max(axis=1)
        return np.asarray(np.maximum(faces, np.hypot(points[:, 0], points[:, 1]) - self.radius_m))


@dataclass(frozen=True)
class Geometry:
    """One specimen's sensors and shape, and where its sources are sought."""

    sensors: Table  # channel, x_m, y_m, z_m and perhaps `NORMAL`, in the order of the channels
    shape: Shape | None = None
    plane: tuple[float, float, float, float] | None = None  # Ax + By + Cz = D, with D in m

    def sensor_findings(self) -> list[tuple[str, str]]:
        """The name of the check and a message, for each fault that the sensitivities show."""
        sensitivity = numbers(self.sensors, "sensitivity")
        faults = {
            "inverted_channel": (sensitivity < 0, "has inverted polarity. Its signs are reversed"),
            "silent_channel": (sensitivity == 0, "does not respond to the sources. It is left out"),
        }
        return [
            (check, f"Channel {channel} {finding} for the tensors, mechanisms and polarities.")
            for check, (these, finding) in faults.items()
            for channel in self.sensors["channel"][these]
        ]


@dataclass(frozen=True)
class Located:
    """What an events file stores about each specimen, besides the events."""

    geometries: dict[str, Geometry]  # by specimen
    # A row per specimen: pick_error_s, wild_share, velocity_factor and velocity_error_share as the
    # picks show them, window_s if hits were grouped by time, and the numbers of hits_left_out and
    # hits_repicked. wild_share is the share of the picks that are outliers.
    fits: Table


@dataclass(frozen=True)
class Calibration(Result):
    """A wave takes |slowness @ path| + delay to reach a sensor."""

    slowness_s_per_m: Array  # 3 × 3, symmetric
    # A row per sensor, with its channel, x_m, y_m and z_m as given, and its delay_s, residual_s and
    # number of picks. Its verdict is sound, delayed, swapped, misplaced or dead, and its finding
    # gives the reason in words. place_of is the channel at whose place the sensor really is.
    sensors: Table
    models: Table  # model; residual_s and error_m, over sources left out of the fit; used
    # A row per known source, with its event, x_m, y_m and z_m. located_x_m, located_y_m,
    # located_z_m, miss_m and error_m come from locating it with a fit that left it out.
    sources: Table
    pick_error_s: float  # the scatter of the picks of sources that are left out
    radius_factor: float  # error radii are multiplied by this, so that they cover these sources

    def shown(self) -> dict[str, object]:
        names = "velocities_m_s", "pick_error_s", "problems", "sensors", "models", "sources"
        return {name: getattr(self, name) for name in names}

    @property
    def velocities_m_s(self) -> Array:
        """Along the three principal axes, slowest first."""
        return np.asarray(1 / np.linalg.eigvalsh(self.slowness_s_per_m)[::-1])

    @property
    def problems(self) -> list[str]:
        """A sentence on each sensor that is not sound."""
        rows = zip(*(self.sensors[name] for name in ("channel", "verdict", "finding")), strict=True)
        return [
            f"Channel {channel} seems {verdict}: it {finding}."
            for channel, verdict, finding in rows
            if finding
        ]
