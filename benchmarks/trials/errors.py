"""Errors of location: simulated picks on 4 to 16 sensors, with a velocity that is off or falls.

A trial is wrong if `error_m` holds under 90 % of the located sources in any third of the test, or
if a velocity that is right is changed or refused. It counts as asked if a wrong velocity is
refused, or if a known one leaves `error_m` over twice what would hold 95 %.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import aecli
from benchmarks.trials import arrays
from benchmarks.trials.runner import Outcome, Subject

KINDS = (
    "right",
    "right, with late picks",
    "5 to 20 % low",
    "5 to 15 % high",
    "falls by 10 to 25 %",
    "falls, and is known",
)


def trial(seed: int, folder: Path) -> Outcome:
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    sensors, count = arrays.sensors_m(random), random.integers(450, 1200)
    sources = arrays.sources_m(random, count)
    damage = np.interp(np.arange(count) / count, [random.uniform(0.3, 0.75), 1], [0, 1])
    falls = np.outer(damage * ("falls" in kind), random.uniform((0.1, 0), (0.25, 0.08)))
    velocities = arrays.VELOCITY_M_S * (1 - falls[:, [0, 0, 1]])
    paths = sources[:, None] - sensors
    times_s = np.linalg.norm(paths / velocities[:, None], axis=2)
    times_s += random.normal(0, scatter_s := random.uniform(0.1e-6, 0.5e-6), times_s.shape)
    late = random.random(times_s.shape) < 0.02 * (len(sensors) >= 8)
    times_s += late * random.uniform(3e-6, 15e-6, times_s.shape)
    if "late" in kind:  # a threshold is crossed the later, the weaker the wave is
        excess = random.pareto(1, (count, 1)) + 1
        excess = (
            excess * 0.06 / np.linalg.norm(paths, axis=2) * random.lognormal(0, 0.25, late.shape)
        )
        times_s += np.where(excess > 1, random.uniform(1e-6, 8e-6) / excess, np.nan)
    arrays.acquire_picks(folder, times_s)

    off = {"low": -random.uniform(0.05, 0.2), "high": random.uniform(0.05, 0.15)}
    given: dict[str, object] = {
        "velocity_m_s": arrays.VELOCITY_M_S * (1 + off.get(kind.split()[-1], 0))
    }
    if known := "known" in kind:
        table = pd.DataFrame(velocities[:, 1:], columns=["radial_m_s", "axial_m_s"])
        table.to_csv(folder / "velocities.csv", index_label="time_s")
        given = {"velocities": folder / "velocities.csv"}
    is_right, note = known or "right" in kind, f"{len(sensors)} sensors, {scatter_s * 1e6:.1f} µs"
    try:
        events, factor = arrays.locate(folder, sensors, **given)
    except aecli.AecliError as error:
        return Outcome(kind, "wrong" if is_right else "asked", is_right, f"{note}: {error.finding}")

    events = events.dropna(subset="error_m")
    miss_m = np.linalg.norm(events[["x_m", "y_m", "z_m"]] - sources[events["event"]], axis=1)
    ratio = miss_m / events["error_m"]
    held, excess = (
        (ratio <= 1).groupby(3 * events["event"] // count).mean(),
        1 / ratio.quantile(0.95),
    )
    note += f": holds {held.round(2).tolist()}, {excess:.2f} times the need, factor {factor:.2f}"
    if held.min() < 0.9 or (is_right and factor != 1):
        return Outcome(kind, "wrong", is_right, note)
    return Outcome(kind, "asked" if known and excess > 2 else "right", is_right, note)


SUBJECT = Subject(trial, range(7000, 7240), most_wrong=0.05)
