"""The settings of `pick`, `calibrate`, `locate` and `moment-tensors`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from aecli.errors import UsageError
from aecli.settings.base import Settings, flag, setting
from aecli.settings.needs import COLUMNS, UNGROUPED


@dataclass(frozen=True, kw_only=True)
class PickSettings(Settings):
    """Pick the onset and first motion of each waveform.

    It adds onset_time_s (on the test's clock), onset_error_s and first_motion_v. They are empty
    where a waveform shows no arrival. There is nothing to tune: each waveform is compared with its
    own noise. Waveforms and all other columns are kept.

    \b
    Example:
      aecli pick core1.hits.h5 -o core1.picked.h5
    """

    inverted_channels: tuple[int, ...] = setting(
        (),
        "The channels that give a negative voltage when a wave pushes their sensor. The signs of "
        "their first motions are reversed, so that positive is away from the source.",
    )


_PARTS = {
    "cylinder_mm": "DIAMETER,HEIGHT",
    "box_mm": "X0,X1,Y0,Y1,Z0,Z1",
    "plane_mm": "A,B,C,D",
}


@dataclass(frozen=True, kw_only=True)
class GeometrySettings(Settings):
    headings: ClassVar = {
        "The table of sensors": "column unit ignore_channels",
        "Events": "event_window_us",
    }

    sensors: Path | None = setting(None, "A table of the sensors: channel,x_mm,y_mm,z_mm.")
    column: dict[str, str] = setting(
        {},
        "Which header of the sensors' table holds the channel, x, y or z, such as x=North.",
        needs=COLUMNS,
    )
    unit: dict[str, str] = setting(
        {}, "The unit of the sensors' x, y or z, if they state none.", needs=COLUMNS
    )
    cylinder_mm: tuple[float, ...] | None = setting(
        None,
        "The specimen as DIAMETER,HEIGHT. It stands on z = 0, with its axis at x = y = 0.",
        above=0,
        at_most=1e9,
        excludes=("box_mm",),
    )
    box_mm: tuple[float, ...] | None = setting(
        None, "The specimen as X0,X1,Y0,Y1,Z0,Z1.", at_least=-1e12, at_most=1e12
    )
    plane_mm: tuple[float, ...] | None = setting(
        None,
        "Locate sources only on the plane Ax + By + Cz = D, given as A,B,C,D.",
        at_least=-1e12,
        at_most=1e12,
    )
    ignore_channels: tuple[int, ...] = setting(
        (), "Channels to leave out, such as guard sensors, which need no position."
    )
    event_window_us: float | None = setting(
        None,
        "Where hits have no event numbers, those within this many µs are one event. By default it "
        "is about the time that a wave takes to cross the array.",
        above=0,
        needs=UNGROUPED,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, parts in _PARTS.items():
            if (given := getattr(self, name)) and len(given) != parts.count(",") + 1:
                raise UsageError(f"{flag(name)} has {len(given)} numbers", f"Give {parts}")
        if (box := self.box_mm) and any(box[at] >= box[at + 1] for at in (0, 2, 4)):
            raise UsageError("--box-mm has no volume", "Give each axis' lower end before its upper")
        if self.plane_mm and not any(self.plane_mm[:3]):
            raise UsageError("--plane-mm describes no plane", "Make one of A, B and C other than 0")

    @property
    def level_m(self) -> float | None:
        """The z of `plane_mm`, if that plane is level."""
        a, b, c, offset_mm = self.plane_mm or (1, 0, 0, 0)
        return None if a or b else offset_mm / c / 1e3


@dataclass(frozen=True, kw_only=True)
class CalibrateSettings(GeometrySettings):
    """Find the velocity, sensor delays and anisotropy from pencil breaks at known positions.

    Each part is kept only if it helps on breaks that are left out of the fit. Sensors that seem
    dead, swapped or misplaced are named, and locate --calibration allows for them. For the
    cross-validated error, the breaks are located within the given shape or plane.

    \b
    Example:
      aecli calibrate breaks.h5 -o calibration.h5 --sensors sensors.csv --sources breaks.csv
    """

    sources: Path | None = setting(
        None, "A table of the sources at known positions: event,x_mm,y_mm,z_mm."
    )


SLOWEST_M_S, FASTEST_M_S = 50, 20_000  # of elastic waves, from loose soil to diamond


@dataclass(frozen=True, kw_only=True)
class LocateSettings(GeometrySettings):
    """Group hits into events, and find where each one happened.

    Sources are sought in the volume, on --plane-mm, or along the line if the sensors lie on one.
    Waveforms are picked if they have no onsets yet, and hits without waveforms use their time_s.
    An event that cannot be located keeps its row, with the reason in the column status.

    If you run label first, the events get a stage and a load.

    \b
    Example:
      aecli locate hits.h5 -o events.h5 --sensors s.csv --velocity-m-s 4500 --cylinder-mm 50,100
      aecli export events.h5 -o events.vtp    # for ParaView
    """

    headings: ClassVar = {"The table of sensors": "manifest"}

    velocity_m_s: float | None = setting(
        None,
        "The velocity of the first arrival, usually the P wave, in m/s.",
        at_least=SLOWEST_M_S,
        at_most=FASTEST_M_S,
        excludes=("velocities", "calibration"),
    )
    velocities: Path | None = setting(
        None,
        "A table of velocities along and across the z axis: time_s,axial_m_s,radial_m_s.",
        excludes=("calibration",),
    )
    calibration: Path | None = setting(None, "The output of calibrate.")
    manifest: Path | None = setting(
        None,
        "A manifest whose column sensors names each specimen's table of sensors.",
        excludes=("sensors",),
    )
    refine_velocity: bool = setting(
        True,
        "Change the velocity by up to 12 % if the picks then fit much better, and stop if a "
        "larger change is needed. If off, your velocity is kept unless it is wrong by a factor of "
        "2, and error_m includes its error.",
    )


@dataclass(frozen=True, kw_only=True)
class TensorSettings(Settings):
    """Fit each event's moment tensor to its first motions, and say how it cracked.

    Events get the tensor, its shares, axes and planes, their errors, and the mechanism that
    follows. This needs first motions at 7 sensors or more, all round the source. An event that
    cannot constrain a tensor keeps its row, with the reason in the column tensor_status.

    Each sensor's sensitivity is found from the events. It is used only if first motions that are
    left out of the fit are then predicted better.

    \b
    Example:
      aecli moment-tensors events.h5 -o tensors.h5
      aecli plot tensors.h5 --kind hudson -o hudson.pdf
      aecli export tensors.h5 --table sensors -o sensors.csv
    """

    coupling: bool = setting(
        True,
        "Find each sensor's sensitivity from the events. If off, all sensors count as alike, and "
        "each tensor is the plain least-squares fit of its own first motions.",
    )
    incidence: bool = setting(
        True, "Allow for the angle between a ray and the normal of its sensor, by its cosine."
    )
    prior: bool = setting(
        True,
        "Damp the components that an event's first motions constrain poorly. The prior is the "
        "spread of the specimen's tensors. --no-coupling turns this off too.",
    )
