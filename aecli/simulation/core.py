"""A simulated core with eight sensors, whose events gather on a fault. Lengths are in m."""

import numpy as np

from aecli.events.strength import REFERENCE_M
from aecli.records.location import MECHANISMS, PLACE
from aecli.records.tables import Array, Table
from aecli.simulation.presets import Instrument
from aecli.units import db_to_volts

DIAMETER_M, HEIGHT_M = 0.05, 0.1
VELOCITY_M_S = 4500

# Two opposite sensors at each of four heights, each pair at another azimuth.
_AZIMUTHS = np.radians([0, 180, 90, 270, 45, 225, 135, 315])
SENSORS = np.column_stack(
    [
        DIAMETER_M / 2 * np.cos(_AZIMUTHS),
        DIAMETER_M / 2 * np.sin(_AZIMUTHS),
        np.repeat([0.015, 0.04, 0.06, 0.085], 2),
    ]
)

# The fault passes through the centre and dips at 60°, so it is seen edge on along y.
FAULT_NORMAL = np.array([np.sin(np.radians(60)), 0, np.cos(np.radians(60))])
_SLIP = np.array([-FAULT_NORMAL[2], 0, FAULT_NORMAL[0]])
_CENTRE = np.array([0, 0, HEIGHT_M / 2])
_FAULT_WIDTH_M = 0.0015  # a standard deviation

# By stage: the share of events on the fault, and the share of each of the `MECHANISMS`.
_ON_FAULT = {"compaction": 0.0, "elastic": 0.1, "yield": 0.75, "post_peak": 0.97}
_MECHANISM_SHARES = {
    "compaction": (0.1, 0.2, 0.7),
    "elastic": (0.6, 0.3, 0.1),
    "yield": (0.35, 0.55, 0.1),
    "post_peak": (0.05, 0.75, 0.2),
}
_FIRST_MOTION = 0.5  # of the coda's peak
# Cracks open across the core and close along it, at a Poisson's ratio of 0.25.
_TENSORS = {
    "tensile": np.diag([1, 3, 1]),
    "shear": np.outer(FAULT_NORMAL, _SLIP) + np.outer(_SLIP, FAULT_NORMAL),
    "compaction": np.diag([-1, -1, -3]),
}
_LEAST_RADIATION = 0.3  # of the RMS at the sensors: no real source has a silent direction
_DECAYS = 7  # a signal is cut after so many decay times


def draw_sources(rng: np.random.Generator, stages: Array) -> Table:
    """The location and mechanism of an event in each of `stages`."""
    spots = np.array([_draw_location(rng, rng.random() < _ON_FAULT[stage]) for stage in stages])
    mechanisms = [rng.choice(MECHANISMS, p=_MECHANISM_SHARES[stage]) for stage in stages]
    return dict(zip(PLACE, spots.T, strict=True)) | {"mechanism": np.array(mechanisms)}


def _draw_location(rng: np.random.Generator, on_fault: bool) -> Array:
    while True:
        place = _CENTRE + rng.uniform(-0.5, 0.5, 3) * (DIAMETER_M, DIAMETER_M, 0.9 * HEIGHT_M)
        if on_fault:
            place -= rng.normal((place - _CENTRE) @ FAULT_NORMAL, _FAULT_WIDTH_M) * FAULT_NORMAL
        if np.hypot(*place[:2]) < 0.47 * DIAMETER_M and 0 < place[2] < HEIGHT_M:
            return np.asarray(place)


def signals(rng: np.random.Generator, instrument: Instrument, event: Table) -> Array:
    """Each sensor's signal of one event, in volts. It starts at the first sample after the event.

    The first pulse has the radiation pattern of the source's moment tensor, and a scattered coda
    follows it. Both fall as 1/r. The event's amplitude is that at a distance of 10 mm.
    """
    paths = SENSORS - [event[name] for name in PLACE]
    distance_m = np.linalg.norm(paths, axis=1, keepdims=True)
    rate_hz, rise_s, decay_s = instrument.sample_rate_hz, event["rise_s"], event["decay_s"]
    samples = int((distance_m.max() / VELOCITY_M_S + rise_s + _DECAYS * decay_s) * rate_hz)
    time_s = (np.ceil(event["time_s"] * rate_hz) + np.arange(samples)) / rate_hz
    age_s = np.maximum(time_s - event["time_s"] - distance_m / VELOCITY_M_S, 0)
    cycles = age_s * event["frequency_hz"]

    rays = paths / distance_m
    pattern = np.vecdot(rays @ _TENSORS[str(event["mechanism"])], rays)
    pattern *= np.vecdot(rays, SENSORS * [1, 1, 0]) / (DIAMETER_M / 2)  # the cosine of incidence
    pattern /= np.sqrt(np.mean(pattern**2))
    pattern = np.copysign(abs(pattern).clip(_LEAST_RADIATION), pattern)
    pulse = pattern[:, None] * np.sin(2 * np.pi * cycles) * np.exp(-cycles)
    tones = rng.uniform(0.5, 1.5, (6, len(rays), 1)), rng.random((6, len(rays), 1))
    coda = np.sin(2 * np.pi * (tones[0] * cycles + tones[1])).sum(axis=0)
    coda *= np.minimum(age_s / rise_s, 1) ** 2 * np.exp(-np.maximum(age_s - rise_s, 0) / decay_s)
    shape = _FIRST_MOTION * pulse + coda / abs(coda).max(axis=1, keepdims=True)
    peak_v = db_to_volts(event["amplitude_db"]) * REFERENCE_M / distance_m.clip(REFERENCE_M / 2)
    return np.asarray(peak_v * shape / abs(shape).max(axis=1, keepdims=True))
