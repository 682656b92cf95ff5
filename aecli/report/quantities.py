"""Columns as figures and tables show them: in words, and in the units that AE work uses."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from aecli.columns import PARTIAL_POWER
from aecli.records.summary import Summary
from aecli.records.tables import Array, Table, is_text
from aecli.report.style import capitalized, power_of_ten, shown
from aecli.units import split_unit

# By SI unit: the customary one, and how many of it make the SI unit.
_CUSTOMARY = {
    "s": ("µs", 1e6),
    "Hz": ("kHz", 1e-3),
    "Hz²": ("kHz²", 1e-6),
    "V": ("mV", 1e3),
    "V·s": ("nV·s", 1e9),
    "s/V": ("ms/V", 1e3),
    "Pa": ("MPa", 1e-6),
    "N": ("kN", 1e-3),
    "m": ("mm", 1e3),
}
# Times and rates on the scale of the whole test stay in seconds. Those of a waveform do not.
_OF_THE_TEST = re.compile(r"(.*_)?(start|end|gap|span|to_peak)_s|(onset_)?time_s|recent_.*_rate_hz")
_RECENT = re.compile(r"recent_(\d+)_(.+)")
_OCTAVE = re.compile(r"first_(\d+)_octave_(\d+)_db")
_ACRONYMS = re.compile(r"\b(ra|rms|marse|aic|snr|pc\d+)\b")
_BAND = re.compile(rf"(?:{PARTIAL_POWER}|(onset|coda)_)([\d.]+)k_([\d.]+)k")


def customary_unit(column: str) -> tuple[str, float]:
    """The unit in which axes show a column, and the factor from its stored values to that unit."""
    unit = split_unit(column)[1]
    if column.endswith("_mm"):  # as another program wrote it
        return "mm", 1.0
    if column.endswith("strain"):
        return "%", 100.0
    if _OF_THE_TEST.fullmatch(column):
        return "1/s" if unit == "Hz" else unit, 1.0
    return _CUSTOMARY.get(unit, (unit, 1.0))


def quantity(column: str) -> str:
    """A column's name in words: `rise_time_s` gives "Rise time"."""
    if band := _BAND.fullmatch(split_unit(column)[0]):
        return f"{(band[1] or 'power').capitalize()} {band[2]}–{band[3]} kHz"
    if octave := _OCTAVE.fullmatch(column):
        return f"First {octave[1]} samples, octave {octave[2]}"
    if level := re.fullmatch(r"level_(\d)_db", column):
        return f"Level in window {level[1]}"
    if recent := _RECENT.fullmatch(column):
        return f"{quantity(recent[2])}, last {recent[1]} events"
    words = split_unit(column)[0].removesuffix("_mm").replace("_", " ")
    words = _ACRONYMS.sub(lambda found: found[0].upper(), words)
    return shown(words if words in ("x", "y", "z") else capitalized(words))


def axis_label(column: str) -> str:
    """The label for the values of `in_axis_units`: `rise_time_s` gives "Rise time (µs)"."""
    unit = customary_unit(column)[0]
    return f"{quantity(column)} ({unit})" if unit else quantity(column)


def target_label(target: str) -> str:
    """A model's target in words, with the unit that it was learnt in."""
    return SummaryColumn(quantity(target), split_unit(target)[1]).label


def in_axis_units(column: str, values: Array) -> Array:
    """A column's SI values in the unit that `axis_label` names."""
    return np.asarray(values * customary_unit(column)[1])


def noise_level(snr_db: float) -> str:
    return f"{snr_db:g}".replace("-", "−") if snr_db < np.inf else "clean"


@dataclass(frozen=True)
class SummaryColumn:
    """How a column of a summary is named and printed."""

    name: str
    unit: str = ""
    factor: float = 1.0  # from the SI value to that unit
    decimals: int | None = None  # by default, three significant digits
    possible: tuple[float, float] = (0, math.inf)  # the range of its SI values

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def bars(self, groups: Table, kind: str) -> Array:
        """The low and high ends of each group's error bar, cut to the values that are possible."""
        ends = groups["mean"] + np.outer([-1, 1], groups["standard_deviation"])
        if kind == "interval":
            ends = np.array([groups["interval_low"], groups["interval_high"]])
        low, high = self.possible
        return np.asarray(np.clip(ends, np.fmin(low, groups["mean"]), high))

    def text(self, value: float) -> str:
        """An SI value in this unit, for a table."""
        if not math.isfinite(value := value * self.factor):
            return "–"
        exponent = math.floor(math.log10(abs(float(f"{value:.2e}")))) if value else 2
        if self.decimals is not None or -3 <= exponent < 6:
            decimals = max(2 - exponent, 0) if self.decimals is None else self.decimals
            if self.unit == "s" and self.decimals == 1:  # a test may last a second or a day
                decimals = min(max(decimals, 2 - exponent), 6)
            words = f"{round(value, decimals) + 0.0:,.{decimals}f}"
        else:
            words = f"{value / 10.0**exponent:.2f}×{power_of_ten(exponent)}"
        return words.replace("-", "−")

    def error_text(self, error: float, value: float) -> str:
        """An error to print beside `value`. It has as many decimals, or more if it would be 0."""
        if not math.isfinite(error):
            return ""
        if "×" in (beside := self.text(value)):
            return f"± {self.text(error)}"
        decimals = len(beside.partition(".")[2])
        if (error := error * self.factor) > 0:
            decimals = min(max(decimals, -math.floor(math.log10(error))), decimals + 3)
        return f"± {error:,.{decimals}f}"


_share = partial(SummaryColumn, unit="%", factor=100, decimals=1, possible=(0, 1))
_load_share = partial(_share, unit="% of peak", decimals=0)
_SIGNED = (-math.inf, math.inf)
_COUNTS = ("hits", "events", "clipped_hits", "located_events", "load_cycles", "total_counts")
_BAND_SHARE = re.compile(r"band_share_([\d.]+)k_(?:([\d.]+)k|.*)")


_NAMED = {
    "location_error_m": SummaryColumn("Median location error", "mm", 1e3, 1),
    "share_of_hits": _share("Share of hits"),
    "threshold_db": SummaryColumn("Threshold", "dB", decimals=1),
    "b_events": SummaryColumn("Events above Mc", decimals=0),
    "start_s": SummaryColumn("Start", "s", decimals=1),
    "end_s": SummaryColumn("End", "s", decimals=1),
    "hit_rate_hz": SummaryColumn("Hit rate", "1/s"),
    "event_rate_hz": SummaryColumn("Event rate", "1/s"),
    "highest_amplitude_db": SummaryColumn("Highest amplitude", "dB", 1, 1, _SIGNED),
    "b_value": SummaryColumn("b-value", decimals=2),
    "b_error": SummaryColumn("Error of b", decimals=2),
    "b_positive": SummaryColumn("b-positive", decimals=2),
    "events_with_mechanism": SummaryColumn("Events with a mechanism", decimals=0),
    "events_with_tensor": SummaryColumn("Events with a tensor", decimals=0),
    "median_iso_share": SummaryColumn("Median ISO", "%", 100, 0, (-1, 1)),
    "median_clvd_share": SummaryColumn("Median CLVD", "%", 100, 0, (-1, 1)),
    "median_dc_share": SummaryColumn("Median DC", "%", 100, 0, (0, 1)),
    "fault_strike_deg": SummaryColumn("Fault's strike", "°", 1, 1, (0, 360)),
    "fault_dip_deg": SummaryColumn("Fault's dip", "°", 1, 1, (0, 90)),
    "fault_thickness_m": SummaryColumn("Fault's thickness", "mm", 1e3, 1),
    "fault_share": SummaryColumn("Events on the fault", "%", 100, 0, (0, 1)),
    "correlation_dimension": SummaryColumn("Correlation dimension", decimals=2),
    "dimension_from_m": SummaryColumn("Its range, from", "mm", 1e3, 1),
    "dimension_to_m": SummaryColumn("Its range, to", "mm", 1e3, 1),
    "completeness_db": SummaryColumn("Mc", "dB", decimals=1),
    "tensile_share": _share("Tensile hits"),
    "confining_pa": SummaryColumn("Confining pressure", "MPa", 1e-6),
    "poisson_ratio": SummaryColumn("Poisson's ratio", decimals=2),
    "crack_initiation_stress_pa": SummaryColumn("Crack-initiation stress", "MPa", 1e-6),
    "crack_damage_stress_pa": SummaryColumn("Crack-damage stress", "MPa", 1e-6),
    "peak_strain": SummaryColumn("Strain at the peak", "%", 100),
    "peak_time_s": SummaryColumn("Time of the peak", "s", decimals=1),
    "clock_offset_s": SummaryColumn("Clock offset", "s", 1, 2, _SIGNED),
    "modulus_pa": SummaryColumn("Modulus", "GPa", 1e-9),
    "stiffness_n_per_m": SummaryColumn("Stiffness", "kN/mm", 1e-6),
    "start_load_share": _load_share("Start load"),
}


def described(column: str) -> SummaryColumn:
    if column in _NAMED:
        return _NAMED[column]
    if column in _COUNTS:
        return SummaryColumn(quantity(column), decimals=0)
    if column.endswith(("_pa", "_n")):
        return SummaryColumn(quantity(column), *customary_unit(column))
    if band := _BAND_SHARE.fullmatch(column):
        span = f"{band[1]}–{band[2]}" if band[2] else f"≥ {band[1]}"
        return _share(f"Hits at {span} kHz")
    if (stage := column.removesuffix("_start_load_share")) != column:
        return _load_share(f"{shown(stage).capitalize()} starts at")
    if (mechanism := column.removesuffix("_event_share")) != column:
        return _share(f"{mechanism.capitalize()} events")
    if polarity := re.fullmatch(r"(.+)_polarity_share(_if_shear)?", column):
        return _share(f"{polarity[1].capitalize()} by polarity" + ", if shear" * bool(polarity[2]))
    return SummaryColumn(quantity(column), split_unit(column)[1])


def measured(table: Table, labels: Sequence[str] = ()) -> list[str]:
    """The columns of a table, other than its `labels`, that hold a number for some row."""
    return [
        name
        for name, column in table.items()
        if name not in labels and not is_text(column) and np.isfinite(column).any()
    ]


def usual_of_stages(stages: Table) -> list[str]:
    """The quantities that stages are usually compared by. Events are counted where known."""
    number = ["events", "event_rate_hz"] if "events" in stages else ["hits", "hit_rate_hz"]
    return [*number, "total_counts", "total_energy_aj", "b_value", "b_positive", "tensile_share"]


def corrected_p(summary: Summary) -> dict[str, float]:
    """The corrected p of each quantity that was tested."""
    tests = summary.comparisons
    pairs = zip(tests.get("quantity", ()), tests.get("p_corrected", ()), strict=True)
    return {name: float(p) for name, p in pairs if math.isfinite(p)}


def p_text(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
