"""Whether two sets of hits were recorded, cut and measured alike."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aecli.errors import AecliError
from aecli.records.learning import Conditions
from aecli.records.signals import Meta
from aecli.records.tables import Array
from aecli.units import volts_to_db

_THRESHOLD_SLACK_DB = 0.5  # instruments round a threshold to whole counts
_RATE_SLACK = 1e-3
_ADAPTIVE = ("floating", "sta-lta")


def conditions_of(meta: Meta, sample_rates_hz: Array, thresholds_v: Array) -> Conditions:
    levels = volts_to_db(thresholds_v)
    levels = levels[np.isfinite(levels)]
    fixed = len(levels) > 0 and not (meta.detection and meta.detection.adaptive)
    detection = meta.detection.setup() if meta.detection else {}
    rates = np.unique(sample_rates_hz[np.isfinite(sample_rates_hz)])
    settings: dict[str, Any] = {"hits cut by": detection.get("method", "the instrument")}
    if meta.extraction:
        settings["feature convention"] = meta.convention
    if meta.hdt_s is not None:
        settings["hit definition time (µs)"] = round(meta.hdt_s * 1e6, 1)
    # The threshold itself is compared as a level, however it was given.
    stated = (detection | (meta.extraction if len(rates) else {})).items()  # of waveforms
    skipped = ("method", "convention", "threshold_db", "threshold_v", "hdt_us")
    settings |= {name: value for name, value in stated if name not in skipped}
    return Conditions(
        sample_rates_hz=tuple(rates.tolist()),
        threshold_db=(float(levels.min()), float(levels.max())) if fixed else None,
        settings=settings,
    )


def merged(all_conditions: Sequence[Conditions]) -> Conditions:
    """The conditions of a pool of files."""
    levels = [level for each in all_conditions for level in each.threshold_db or ()]
    rates = {rate for each in all_conditions for rate in each.sample_rates_hz}
    return Conditions(
        sample_rates_hz=tuple(sorted(rates)),
        threshold_db=(min(levels), max(levels)) if levels else None,
        settings={k: v for each in reversed(all_conditions) for k, v in each.settings.items()},
    )


def differences(found: Conditions, expected: Conditions) -> list[str]:
    """In words, each way in which `found` lies outside `expected`. Unknowns do not differ."""
    words = []
    rates = expected.sample_rates_hz
    if rates and not all(np.isclose(r, rates, _RATE_SLACK).any() for r in found.sample_rates_hz):
        words.append(f"sample rate {_hertz(found)} against {_hertz(expected)}")
    if found.threshold_db and expected.threshold_db:
        (low, high), (lowest, highest) = found.threshold_db, expected.threshold_db
        if low < lowest - _THRESHOLD_SLACK_DB or high > highest + _THRESHOLD_SLACK_DB:
            words.append(f"threshold {_decibels(low, high)} against {_decibels(lowest, highest)}")
    for name, value in found.settings.items():
        if (wanted := expected.settings.get(name, value)) != value:
            words.append(f"{name} {value} against {wanted}")
    return words


def require_alike(by_file: Mapping[Path, Conditions]) -> None:
    """Refuse files whose features a model could tell apart by their settings alone."""
    remedy = "Process all alike, or give --allow-mismatch to pool them anyway"
    distinct: dict[str, tuple[Path, Conditions]] = {}
    for path, each in by_file.items():
        rates = each.sample_rates_hz
        if rates and rates[-1] > rates[0] * (1 + _RATE_SLACK):
            finding = f"mixes sample rates from {rates[0]:,.0f} to {rates[-1]:,.0f} Hz"
            raise AecliError(finding, remedy, path)
        distinct.setdefault(repr(each), (path, each))
    # Every pair, since a file of unknown conditions agrees with any two that differ.
    for (earlier, expected), (path, each) in itertools.combinations(distinct.values(), 2):
        if (found := differences(each, expected)) and differences(expected, each):
            raise AecliError(f"differs from {earlier}: {'; '.join(found)}", remedy, path)


def _hertz(conditions: Conditions) -> str:
    return " and ".join(f"{rate:,.0f}" for rate in conditions.sample_rates_hz[:4]) + " Hz"


def _decibels(low: float, high: float) -> str:
    return f"{low:.1f} dB" if high - low < 0.05 else f"{low:.1f} to {high:.1f} dB"
