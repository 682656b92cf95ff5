"""How well pick, calibrate and locate do on the three sets measured on rock, with defaults.

Only rock-block has a known truth. The other two measure agreement with their authors.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import aecli
from benchmarks.plain import location as plain

Figures = dict[str, float]

_BLOCK_MM, _SAW_CUT_MM = (0, 218, 0, 218, 0, 200), (1, 1, 0, 218)
_BLOCK_M_S = 3710


def _misses_mm(events_file: Path, reference: pd.DataFrame) -> pd.DataFrame:
    """Each event's miss and radius. One that is not located misses by infinity."""
    both = aecli.read_table(events_file).merge(reference, on="event")
    apart = both[["x_m", "y_m", "z_m"]].to_numpy() * 1e3 - both[["x_mm", "y_mm", "z_mm"]].to_numpy()
    miss = np.nan_to_num(np.linalg.norm(apart, axis=1), nan=np.inf)
    return pd.DataFrame({"miss": miss, "radius": both["error_m"] * 1e3})


def _held_pct(misses: pd.DataFrame) -> float:
    located = misses.dropna()
    return 100 * (located["miss"] <= located["radius"]).mean()


def rock_block(folder: Path, scratch: Path) -> Figures:
    """Each quarter of the breaks is located with a calibration on the other three."""
    hits, events, calibration = (scratch / f"{name}.h5" for name in ("hits", "events", "cal"))
    aecli.acquire([folder / "picks.csv"], hits)
    sources, sensors = pd.read_csv(folder / "sources.csv"), folder / "sensors.csv"
    misses: dict[str, list[pd.DataFrame]] = {}
    for fold in range(4):
        out = sources.index % 4 == fold
        sources[~out].to_csv(scratch / "known.csv", index=False)
        known = aecli.CalibrateSettings(sensors=sensors, sources=scratch / "known.csv")
        aecli.calibrate(hits, calibration, known)
        for name, plane in (("in the box", None), ("on the plane", _SAW_CUT_MM)):
            settings = aecli.LocateSettings(
                sensors=sensors, calibration=calibration, box_mm=_BLOCK_MM, plane_mm=plane
            )
            aecli.locate(hits, events, settings)
            misses.setdefault(name, []).append(_misses_mm(events, sources[out]))
    settings = aecli.LocateSettings(sensors=sensors, velocity_m_s=_BLOCK_M_S, box_mm=_BLOCK_MM)
    aecli.locate(hits, events, settings)
    misses["uncalibrated"] = [_misses_mm(events, sources)]
    figures = {}
    for name, parts in misses.items():
        figures[f"median error {name}, mm"] = pd.concat(parts)["miss"].median()
        figures[f"median radius {name}, mm"] = pd.concat(parts)["radius"].median()
        figures[f"held by the radius {name}, %"] = _held_pct(pd.concat(parts))
    return figures


def plain_rock_block(folder: Path) -> Figures:
    """The same breaks and folds, located by a plain script with each of three losses."""
    times_s = pd.read_csv(folder / "picks.csv").pivot(index="event", columns="channel")["time_s"]
    picks, axes = (
        times_s.sub(times_s.min(axis=1), axis=0).to_numpy() * 1e6,
        ["x_mm", "y_mm", "z_mm"],
    )
    sensors = pd.read_csv(folder / "sensors.csv", index_col=0).loc[times_s.columns, axes].to_numpy()
    sources = pd.read_csv(folder / "sources.csv", index_col=0).loc[times_s.index, axes].to_numpy()
    folds, mm_per_us, figures = np.arange(len(picks)) % 4, _BLOCK_M_S / 1e3, {}
    for loss in ("linear", "soft_l1", "cauchy"):
        fitted = [
            plain.calibrated(sensors, mm_per_us, picks[folds != k], sources[folds != k], loss)
            for k in range(4)
        ]
        stated = [plain.one_velocity(sensors, mm_per_us)] * 4
        for name, travel in (("in the box", fitted), ("uncalibrated", stated)):
            found = [
                plain.locate(onsets, travel[fold], _BLOCK_MM, loss)
                for onsets, fold in zip(picks, folds, strict=True)
            ]
            misses = np.linalg.norm(found - sources, axis=1)
            figures[f"median error {name}, {loss} loss, mm"] = np.median(misses)
    return figures


def rock_fault(folder: Path, scratch: Path) -> Figures:
    hits, picked, events = (scratch / f"{name}.h5" for name in ("hits", "picked", "events"))
    scale = aecli.AcquireSettings(sample_rate_hz=1e7, volts_per_count=10 / 32768)
    aecli.acquire([folder / "records.npy"], hits, scale)
    aecli.pick(hits, picked)
    onsets = pd.read_csv(folder / "onsets.csv").merge(
        aecli.read_table(picked), on=["event", "channel"], suffixes=("_theirs", "")
    )
    apart_s = abs(onsets["onset_time_s"] - onsets["onset_time_s_theirs"])
    settings = aecli.LocateSettings(
        sensors=folder / "sensors.csv", velocity_m_s=6200, plane_mm=(0, 0, 1, 0)
    )
    aecli.locate(picked, events, settings)
    misses = _misses_mm(events, pd.read_csv(folder / "sources.csv"))
    return {
        "picks within 1 µs, %": 100 * (apart_s.round(12) <= 1e-6).mean(),
        "median distance, mm": misses["miss"].median(),
        "within 10 mm, %": 100 * (misses["miss"] <= 10).mean(),
    }


def granite(folder: Path, scratch: Path) -> Figures:
    """As picked, and with a tenth of the picks made 3 to 15 µs late."""
    hits, events = scratch / "hits.h5", scratch / "events.h5"
    picks, catalogue = (pd.read_csv(folder / f"{name}.csv") for name in ("picks", "catalogue"))
    random = np.random.default_rng(0)
    late_s = (random.random(len(picks)) < 0.1) * random.uniform(3e-6, 15e-6, len(picks))
    settings = aecli.LocateSettings(
        sensors=folder / "sensors.csv", velocities=folder / "velocities.csv", cylinder_mm=(50, 110)
    )
    figures = {}
    for name, added_s in (("as picked", 0), ("with late picks", late_s)):
        picks.assign(time_s=picks["time_s"] + added_s).to_csv(scratch / "picks.csv", index=False)
        aecli.acquire([scratch / "picks.csv"], hits)
        aecli.locate(hits, events, settings)
        misses = _misses_mm(events, catalogue)
        figures[f"median distance {name}, mm"] = misses["miss"].median()
        figures[f"median radius {name}, mm"] = misses["radius"].median()
        figures[f"held by the radius {name}, %"] = _held_pct(misses)
        figures[f"located {name}, %"] = 100 * misses["radius"].notna().mean()
    return figures


SETS = {"rock-block": rock_block, "rock-fault": rock_fault, "granite-triaxial": granite}


def _rows(data: Path) -> Iterator[str]:
    for name, measure in SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            for what, value in measure(data / name, Path(scratch)).items():
                yield f"| {name} | {what} | {value:.3g} |"
    for what, value in plain_rock_block(data / "rock-block").items():
        yield f"| rock-block, plain script | {what} | {value:.3g} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.location", description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    print("| Set | Figure | Value |\n|---|---|---|", *_rows(parser.parse_args().data), sep="\n")
