"""How each specimen was recorded, cut, filtered and measured, and whether that suits a model.

A specimen's set-up is that of most of its hits, so that a few outliers neither hide a difference
nor cause one.
"""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aecli.columns import PRETRIGGER_SAMPLES, RECORD_SAMPLES, RECORDED_THRESHOLD
from aecli.errors import AecliError, listing
from aecli.records.conditions import respelt, split_unquoted
from aecli.records.learning import Model
from aecli.records.meta import Meta, Setup
from aecli.records.tables import Array, Table, numbers
from aecli.store.hits import HitsFile
from aecli.units import volts_to_db

log = logging.getLogger(__name__)

_OUTLIER_SHARE = 0.1  # of a specimen's hits, at either end
_THRESHOLD_SLACK_DB = 0.5  # instruments round a threshold to whole counts
_RATE_SLACK = 1e-3
_ONSET = "aic_onset_s"
_FEWEST_ONSETS = 10
# Each column's name in a message, and the fewest hits that show it to be fixed. If the length of a
# record depends on its hit, a few records can be equally long by chance.
_OF_RECORDS = {
    PRETRIGGER_SAMPLES: ("pre-trigger (samples)", 1),
    RECORD_SAMPLES: ("record length (samples)", 5),
}
FILTER, _NO_FILTER = "filter", "none"

Range = tuple[float, float]


@dataclass(frozen=True)
class SpecimenSetup:
    path: Path
    specimen: str
    setup: Setup
    thresholds_db: dict[int, Range]  # by channel
    fixed_threshold: bool  # true even if its value is unknown; false for other detection methods
    convention: str  # the instrument's
    onsets: Range | None  # in shares of the record, where the source states no pre-trigger


def of_hits(path: Path, specimen: str, meta: Meta, table: Table) -> SpecimenSetup:
    """The set-up of one specimen, from the columns that a features file has."""
    rates = np.unique(_known(numbers(table, "sample_rate_hz")))
    settings = _file_settings(meta, has_waveforms=len(rates) > 0)
    for column, (name, fewest_hits) in _OF_RECORDS.items():
        if (value := _fixed(numbers(table, column), fewest_hits)) is not None:
            settings[name] = value
    if own := meta.pooled_setups.get(specimen):
        filters = joined({*meta.filtering, *conditions_of(Setup((), None, own))})
        settings = {k: v for k, v in (settings | own | {FILTER: filters}).items() if v is not None}
    thresholds = _thresholds_db(table, adaptive=bool(meta.detection and meta.detection.adaptive))
    fixed = meta.detection is None or meta.detection.method == "threshold"
    setup = Setup(tuple(rates.tolist()), _spanning(list(thresholds.values())), settings)
    return SpecimenSetup(path, specimen, setup, thresholds, fixed, meta.convention, _onsets(table))


def _onsets(table: Table) -> Range | None:
    """Where hits begin in records of one length, which shows a pre-trigger that is not stated.

    A later onset leaves less of the hit in the record, and so changes its features.
    """
    length = _fixed(numbers(table, RECORD_SAMPLES), _FEWEST_ONSETS)
    if not length or _fixed(numbers(table, PRETRIGGER_SAMPLES), 1):
        return None
    onsets = _known(numbers(table, _ONSET) * numbers(table, "sample_rate_hz"))
    return _usual_range(onsets / length) if len(onsets) >= _FEWEST_ONSETS else None


def setup_columns(file: HitsFile) -> Table:
    """The columns that `of_hits` needs."""
    wanted = ("threshold_v", RECORDED_THRESHOLD, "sample_rate_hz", _ONSET, *_OF_RECORDS)
    table = file.table(name for name in wanted if name in file.columns and file.has_values(name))
    table |= file.table(["channel"])
    if file.has_waveforms:
        index = file.waveform_index()
        stored = np.where(index["length"] > 0, 1, np.nan)
        table["sample_rate_hz"] = index["sample_rate_hz"] * stored
        if not file.meta.detection:  # detect-hits sets each record's length by its signal
            table[PRETRIGGER_SAMPLES] = index["pretrigger"] * stored
            table[RECORD_SAMPLES] = index["length"] * stored
    return table


def _file_settings(meta: Meta, has_waveforms: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {"hits cut by": "the instrument"}
    if meta.detection:
        settings = {"hits cut by": meta.detection.method} | meta.detection.setup()
    if meta.hdt_s is not None:
        settings["hit definition time (µs)"] = round(meta.hdt_s * 1e6, 1)
    if meta.gain_db is not None:
        settings["gain (dB)"] = round(meta.gain_db, 1)
    if meta.extraction:
        settings["feature convention"] = meta.extraction.get("convention", meta.convention)
    if meta.extraction and has_waveforms:
        settings |= meta.extraction | {"feature rule version": meta.extraction["rule_version"]}
    settings[FILTER] = joined(meta.filtering)
    # These are listed under other names. Thresholds are compared by the hits' own values.
    skipped = ("method", "convention", "threshold_db", "hdt_us", "rule_version")
    return {name: value for name, value in settings.items() if name not in skipped}


def _thresholds_db(table: Table, adaptive: bool) -> dict[int, Range]:
    """Each channel's threshold: the higher of the instrument's and that of detect-hits."""
    volts = numbers(table, RECORDED_THRESHOLD)
    levels = volts_to_db(volts if adaptive else np.fmax(volts, numbers(table, "threshold_v")))
    found = {}
    for channel in np.unique(_known(table["channel"])).tolist():
        if len(own := _known(levels[table["channel"] == channel])):
            low, high = _usual_range(own)
            found[channel] = round(low, 2), round(high, 2)
    return found


def _known(values: Array) -> Array:
    return np.asarray(values[np.isfinite(values)])


def _usual_range(values: Array) -> Range:
    """The lowest and the highest value, without the outliers at either end."""
    outliers = min(math.ceil(_OUTLIER_SHARE * len(values)), (len(values) - 1) // 2)
    low, high = np.sort(values)[[outliers, -1 - outliers]].tolist()
    return low, high


def _fixed(values: Array, fewest_hits: int) -> int | None:
    """The value that all hits but outliers have. None if it varies from hit to hit."""
    if len(values := _known(values)) < fewest_hits:
        return None
    low, high = _usual_range(values)
    return int(low) if low == high else None


def _spanning(ranges: Sequence[Range]) -> Range | None:
    return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None


def merged(setups: Sequence[Setup]) -> Setup:
    """The set-up of several specimens together, with the filter's conditions that all have."""
    shared = set.intersection(*map(conditions_of, setups))
    settings = {name: value for each in reversed(setups) for name, value in each.settings.items()}
    return Setup(
        sample_rates_hz=tuple(sorted({rate for each in setups for rate in each.sample_rates_hz})),
        threshold_db=_spanning([each.threshold_db for each in setups if each.threshold_db]),
        settings=settings | {FILTER: joined(shared)},
    )


def conditions_of(setup: Setup) -> set[str]:
    stored = split_unquoted(setup.settings.get(FILTER, _NO_FILTER), "; ")
    return set(map(respelt, stored)) - {_NO_FILTER}


def joined(conditions: Iterable[str]) -> str:
    return "; ".join(sorted(conditions)) or _NO_FILTER


def only_chooses(condition: str) -> bool:
    """Whether a condition drops channels or stretches of time, and not hits by their values."""
    return _columns(condition) <= {"channel", "time_s", "specimen"}


def lasting_conditions(setup: Setup) -> set[str]:
    """The conditions that apply to a new test too: those that name no specimen, hit or time."""
    own = {"specimen", "hit_id", "event", "time_s"}
    return {condition for condition in conditions_of(setup) if not own & _columns(condition)}


def _columns(condition: str) -> set[str]:
    return {part.partition(" ")[0] for part in split_unquoted(condition, " or ")}


def same_rate(one_hz: float, other_hz: float) -> bool:
    return math.isclose(one_hz, other_hz, rel_tol=_RATE_SLACK)


def within(one_db: Range, other_db: Range) -> bool:
    return max(other_db[0] - one_db[0], one_db[1] - other_db[1]) <= _THRESHOLD_SLACK_DB


def unlike(specimen: SpecimenSetup, expected: Setup) -> list[str]:
    """A phrase for each way in which a specimen differs from `expected`.

    Unknown values are skipped. So are filters that only drop more channels or stretches of time.
    """
    found, words, wanted = specimen.setup, [], dict(expected.settings)
    rates = expected.sample_rates_hz
    if rates and not all(any(same_rate(a, b) for b in rates) for a in found.sample_rates_hz):
        words.append(f"sample rate {_hertz(found)} against {_hertz(expected)}")
    own, usual = found.threshold_db, expected.threshold_db
    if own and usual and not within(own, usual):
        words.append(f"threshold {decibels(own)} against {decibels(usual)}")
    if wanted.get("instrument's convention", specimen.convention) != specimen.convention:
        wanted["feature convention"] = wanted["instrument's convention"]
    own_conditions, lasting = lasting_conditions(found), lasting_conditions(expected)
    extra, wanted[FILTER] = set(filter(only_chooses, own_conditions)) - lasting, joined(lasting)
    for name, value in (found.settings | {FILTER: joined(own_conditions - extra)}).items():
        if wanted.get(name, value) != value:
            words.append(f"{name} {value} against {wanted[name]}")
    return words


def require_like_model(
    specimens: Sequence[SpecimenSetup], model: Model, allow_mismatch: bool
) -> None:
    """Refuse a set-up that the model has not learnt from.

    A model accepts the usual set-up of its training data, and any other set-up that at least two
    of its specimens had. One of its own specimens may also have the same set-up as in training.
    """
    found: dict[str, list[SpecimenSetup]] = {}
    for each in specimens:
        alike = [name for name, own in model.other_conditions.items() if not unlike(each, own)]
        if len(alike) < 2 and each.specimen not in alike:
            found.setdefault("; ".join(unlike(each, model.conditions)), []).append(each)
    for words, odd in ((words, odd) for words, odd in found.items() if words):
        names = list(dict.fromkeys(each.specimen for each in odd))
        finding = f"{who_differs(names)} from the model's training data: {words}"
        if not allow_mismatch:
            remedy = (
                "Process it like that data, train the model again, or give --allow-mismatch to "
                "go on anyway"
            )
            raise AecliError(finding, remedy, odd[0].path)
        log.warning("%s.", finding)


def who_differs(names: Sequence[str]) -> str:
    return f"specimens {listing(names)} differ" if names[1:] else f"specimen {names[0]} differs"


def _hertz(setup: Setup) -> str:
    return " and ".join(f"{rate:,.0f}" for rate in setup.sample_rates_hz[:4]) + " Hz"


def decibels(levels: Range) -> str:
    low, high = levels
    return f"{low:.1f} dB" if high - low < 0.05 else f"{low:.1f} to {high:.1f} dB"
