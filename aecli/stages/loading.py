"""The values that each hit gets from its specimen's load curve, and how a file stores the curve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aecli.records.tables import Array, Table, stacked, table_of_rows, take
from aecli.stages.curves import LOADS, STRAINS, gaps, load_column, value_at
from aecli.stages.load_path import LoadPath, Peak, describe
from aecli.stages.readings import despiked, noise
from aecli.stages.segments import DROP, HOLD

_LONG_PAUSE = 0.05  # of the time up to the peak
_CLEAR = 6  # a change is significant if it is this many times the noise
_LAST_READINGS = 10  # a press that stops at the failure may log this many readings after a pause
_UNLOADED = 0.02  # of the load's range
_READINGS = (*LOADS, "differential_stress_pa", *STRAINS, "volumetric_strain")
# The columns that a hit can get from a curve, beside its stage.
FROM_CURVE = (*_READINGS, "load_share", "time_to_peak_s", "cycle", "load_rising")


@dataclass(frozen=True)
class ClockOffset:
    """What was added to a curve's times to put it on the AE clock, and on what evidence."""

    offset_s: float = np.nan
    source: str = ""  # "given", "same file", "matched curves" or "drops and bursts"
    odds: float = np.nan  # of this offset against chance and other offsets, where they are known
    doubt: str = ""  # why the user should look at it


@dataclass(frozen=True)
class Loading:
    """A specimen's regular curve on the AE clock, which gives the load at any time."""

    curve: Table
    clock: ClockOffset = ClockOffset()
    given: str = "auto"  # the kind of test, if the user has given it
    differential: bool = False  # the load is known not to include the confining pressure
    # Set if the curve was made from the hits' own columns, whose loads then stay exact.
    own_signs: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def load_path(self) -> LoadPath | None:
        """None if the load was saturated."""
        if np.isnan(self.curve[load_column(self.curve)]).any():
            return None
        return describe(self.curve, self.given, self.differential)

    @cached_property
    def peak(self) -> Peak | None:
        """None if it was not recorded: the load was saturated, or the record pauses there."""
        peak = self.load_path.peak if self.load_path else None
        return None if peak is None or self._pauses_at(peak.time_s) else peak

    def _pauses_at(self, peak_s: float) -> bool:
        """Whether a long gap adjoins the peak. Noise may put the peak a few readings away."""
        time_s, load = self.curve["time_s"], self.curve[load_column(self.curve)]
        rows = self._gaps[self._gaps < len(time_s) - _LAST_READINGS]
        start_s, end_s = time_s[rows], time_s[rows + 1]
        long = end_s - start_s > _LONG_PAUSE * (peak_s - time_s[0])
        apart_s = np.maximum(start_s - peak_s, peak_s - end_s)
        edge = np.maximum(load[rows], load[rows + 1])
        as_high = edge >= np.interp(peak_s, time_s, load) - _CLEAR * noise(load)
        beside = as_high & (apart_s <= _LONG_PAUSE * (peak_s - time_s[0]))
        return bool(np.any(long & ((apart_s <= 0) | beside)))

    @cached_property
    def _gaps(self) -> Array:
        return gaps(self.curve)

    @cached_property
    def loaded_s(self) -> tuple[float, float]:
        """When the specimen first and last bears a load."""
        time_s, load = self.curve["time_s"], self.curve[load_column(self.curve)]
        unloaded = load < np.nanmin(load) + _UNLOADED * (np.nanmax(load) - np.nanmin(load))
        loaded = np.flatnonzero(~unloaded)
        start = self.load_path.start if self.load_path else None
        first = 0 if start is None or start.confined else min(start.row, loaded[0])
        return float(time_s[first]), float(time_s[min(loaded[-1] + 1, len(load) - 1)])

    @property
    def kind(self) -> str:
        return self.load_path.kind if self.load_path else ""

    @property
    def description(self) -> str:
        """The test in a line, such as "monotonic, 2 drops, peak at 301.2 s"."""
        if not (load_path := self.load_path):
            return "unknown, as the load is saturated"
        words = [load_path.kind + " in steps" * (load_path.kind == "held" and load_path.in_steps)]
        if load_path.start.confined:
            stated = "confining_pa" in self.curve or load_path.start.ramp_row
            words.append("triaxial" if stated else "from a resting load")
        counts = {
            "cycle": len(load_path.cycles) * (len(load_path.cycles) > 1),
            "hold": len(load_path.segments.of(HOLD)) * (load_path.kind != "cyclic"),
            "drop": len(load_path.segments.of(DROP)),
        }
        words += [f"{n:,} {name}{'s' * (n > 1)}" for name, n in counts.items() if n]
        if np.isnan(load_path.peak.time_s):
            return ", ".join([*words, "ends unbroken"])
        if self.peak:
            digits = 1 if abs(self.peak.time_s) >= 10 else 3
            words.append(f"peak at {self.peak.time_s:,.{digits}f} s")
        return ", ".join(words)

    def moved(self, clock: ClockOffset) -> "Loading":
        """A copy with `clock.offset_s` added to all times."""
        curve = self.curve | {"time_s": self.curve["time_s"] + clock.offset_s}
        return replace(self, curve=curve, clock=clock)

    def with_curve(self, curve: Table) -> "Loading":
        """A copy with another curve of the same times and loads. It reuses the load path."""
        other = replace(self, curve=curve)
        vars(other)["load_path"] = self.load_path
        return other

    def share_at(self, time_s: Array) -> Array:
        """The load as a share of its peak, before the peak or after it."""
        load = value_at(self.curve, load_column(self.curve), time_s, self._gaps)
        return self.peak.share(load) if self.peak else np.full(len(time_s), np.nan)

    def peak_facts(self) -> dict[str, float]:
        """The peak of each kind of load, its time and the number of cycles; none if unknown."""
        if self.load_path is None or self.peak is None:
            return {}
        names = [name for name in (*LOADS[::-1], "differential_stress_pa") if name in self.curve]
        peaks = {f"peak_{name}": float(despiked(self.curve[name]).max()) for name in names}
        if self.peak.zero < 0:  # the gauge was not tared
            for name in set(names).intersection(LOADS):
                peaks[f"peak_{name}"] -= float(despiked(self.curve[name])[0])
        return peaks | {"peak_time_s": self.peak.time_s, "load_cycles": len(self.load_path.cycles)}

    def columns(self, hits: Table) -> Table:
        """The `FROM_CURVE` of hits with a `time_s`. Outside the curve they are NaN."""
        time_s, names = hits["time_s"], [name for name in _READINGS if name in self.curve]
        columns = {name: value_at(self.curve, name, time_s, self._gaps) for name in names}
        own = set(self.own_signs).intersection(LOADS)  # strains count from the contact instead
        columns |= {name: self.own_signs[name] * hits[name] for name in own}
        if self.load_path is None or self.peak is None:
            return columns
        cycles = self.load_path.cycles
        cycle = cycles.index_at(time_s)
        before_peak = (cycle >= 0) & ~(time_s > self.peak.time_s)
        share = self.peak.share(columns[load_column(self.curve)])
        share[time_s < self.curve["time_s"][self.load_path.start.ramp_row]] = 0
        return columns | {
            "load_share": np.where(before_peak, share, np.nan),
            "time_to_peak_s": np.where(before_peak, self.peak.time_s - time_s, np.nan),
            "cycle": np.where(cycle >= 0, cycle + 1, np.nan),
            "load_rising": np.where(cycle >= 0, time_s <= cycles.top_s[cycle], np.nan),
        }


def loading_tables(loadings: Mapping[str, Loading]) -> dict[str, Table]:
    """The side tables `load` and `loading`, in which a file stores its specimens' loadings."""
    curves = stacked("specimen", {name: each.curve for name, each in loadings.items()})
    return {"load": curves, "loading": described(loadings)}


def described(loadings: Mapping[str, Loading]) -> Table:
    """A row for each specimen, with its kind of test and its clock."""
    return table_of_rows(
        {"specimen": name, "loading": each.kind, "description": each.description}
        | {"differential": int(each.differential)}
        | {f"clock_{key}": value for key, value in vars(each.clock).items()}
        for name, each in loadings.items()
    )


def stored_loadings(side_table: Callable[[str], Table]) -> dict[str, Loading]:
    """Each specimen's loading, given a file's or a collection's method `side_table`.

    Files of schemas 1 and 2 have the curve alone, so their clocks are unknown.
    """
    load, table = side_table("load"), side_table("loading")
    loadings = {}
    for name in dict.fromkeys(load["specimen"].tolist() if load else []):
        curve = take(load, load["specimen"] == name)
        del curve["specimen"]
        curve = {key: column for key, column in curve.items() if not np.isnan(column).all()}
        loadings[name] = Loading(curve)
        for row in np.flatnonzero(table["specimen"] == name)[-1:] if table else ():
            own = {key: column[row].item() for key, column in table.items()}
            clock = ClockOffset(*(own[f"clock_{key}"] for key in vars(ClockOffset())))
            kind, differential = own["loading"] or "auto", bool(own["differential"])
            loadings[name] = Loading(curve, clock, kind, differential)
    return loadings
