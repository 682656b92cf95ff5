"""Simulated picks of sources in the eight-sensor core, with the truth."""

import numpy as np

from aecli.events.space import Arrivals
from aecli.records.location import PLACE, Geometry, Shape
from aecli.simulation.core import SENSORS, VELOCITY_M_S

CORE = Shape.cylinder(0.05, 0.1)


def table(points, key="channel"):
    return {key: np.arange(1, len(points) + 1)} | dict(
        zip(PLACE, np.transpose(points), strict=True)
    )


def geometry(sensors=SENSORS, shape=CORE, plane=None):
    return Geometry(table(np.array(sensors, float)), shape, plane)


def inner_sources(count, seed=0):
    return np.random.default_rng(seed).uniform((-17, -17, 10), (17, 17, 90), (count, 3)) / 1e3


def surface_sources(count, seed=0):
    angle, z = np.random.default_rng(seed).uniform((0, 0.005), (2 * np.pi, 0.095), (count, 2)).T
    return np.column_stack([0.025 * np.cos(angle), 0.025 * np.sin(angle), z])


def travel_s(sources, sensors=SENSORS, velocity=VELOCITY_M_S, scatter_s=0.0, late_share=0.0):
    """Shaped (sources, sensors). `velocity` is one number, or one for each axis."""
    random = np.random.default_rng(1)
    times = np.linalg.norm((np.asarray(sources)[:, None] - sensors) / velocity, axis=2)
    late = (random.random(times.shape) < late_share) * random.uniform(3e-6, 15e-6, times.shape)
    return random.normal(times, scatter_s) + late


def arrivals(times_s, velocity=VELOCITY_M_S):
    events, sensors = times_s.shape
    return Arrivals(
        np.arange(events + 1) * sensors,
        np.tile(np.arange(sensors), events),
        times_s.ravel(),
        np.zeros(times_s.size),
        np.tile(np.eye(3) / velocity, (events, 1, 1)),
    )
