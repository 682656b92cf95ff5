"""Whether specimens were recorded, cut, filtered and measured alike.

A model would learn a difference of set-up as readily as one of rock. Set-ups are compared specimen
by specimen and by what most of its hits have, so that a few stray rows neither hide a difference
nor make one.
"""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from aecli.collection.members import Member
from aecli.columns import PRETRIGGER_SAMPLES, RECORD_SAMPLES, RECORDED_THRESHOLD
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.setup import Setup
from aecli.records.tables import Array, Coded, Table, numbers, take
from aecli.store.hits import HitsFile
from aecli.units import volts_to_db

log = logging.getLogger(__name__)

_STRAY_SHARE = 0.1  # of a specimen's hits, at either end
_THRESHOLD_SLACK_DB = 0.5  # instruments round a threshold to whole counts
_RATE_SLACK = 1e-3
_ONSET = "aic_onset_s"
_ONSET_SLACK = 0.1  # of the record: a slow rise moves an onset too
_FEWEST_ONSETS = 10
# Each column's name in a message, and the fewest hits that show it to be fixed: where the length
# of a record follows its hit, a few can be equally long by chance.
_OF_RECORDS = {
    PRETRIGGER_SAMPLES: ("pre-trigger (samples)", 1),
    RECORD_SAMPLES: ("record length (samples)", 5),
}
# What schema 1 did not record, but was always so.
_OF_SCHEMA_1 = {"filter": "none", "feature rule version": 1}

Range = tuple[float, float]


@dataclass(frozen=True)
class SpecimenSetup:
    path: Path
    specimen: str
    setup: Setup
    thresholds_db: dict[int, Range]  # by channel
    instrument_convention: str
    onsets: Range | None  # in shares of the record, where the source states no pre-trigger


def of_specimens(member: Member, specimens: Coded) -> Iterator[SpecimenSetup]:
    """The set-up of each specimen in a file."""
    with member.open() as file:
        meta, table = file.meta, _setup_columns(file)
    for specimen, rows in specimens.rows_by_name().items():
        yield of_hits(member.path, specimen, meta, take(table, rows))


def of_hits(path: Path, specimen: str, meta: Meta, table: Table) -> SpecimenSetup:
    """The set-up of one specimen, from the columns that a features file has."""
    rates = np.unique(_known(numbers(table, "sample_rate_hz")))
    settings = _file_settings(meta, has_waveforms=len(rates) > 0)
    for column, (name, fewest_hits) in _OF_RECORDS.items():
        if (value := _fixed(numbers(table, column), fewest_hits)) is not None:
            settings[name] = value
    thresholds = _thresholds_db(table, adaptive=bool(meta.detection and meta.detection.adaptive))
    setup = Setup(tuple(rates.tolist()), _spanning(list(thresholds.values())), settings)
    return SpecimenSetup(path, specimen, setup, thresholds, meta.convention, _onsets(table))


def _onsets(table: Table) -> Range | None:
    """Where hits begin in records of one length. It shows a pre-trigger that is not stated.

    The rest of the record is all that there is of a hit, so it shapes the features.
    """
    length = _fixed(numbers(table, RECORD_SAMPLES), _FEWEST_ONSETS)
    if not length or _fixed(numbers(table, PRETRIGGER_SAMPLES), 1):
        return None
    onsets = _known(numbers(table, _ONSET) * numbers(table, "sample_rate_hz"))
    return _usual_range(onsets / length) if len(onsets) >= _FEWEST_ONSETS else None


def _setup_columns(file: HitsFile) -> Table:
    wanted = ("threshold_v", RECORDED_THRESHOLD, "sample_rate_hz", _ONSET, *_OF_RECORDS)
    table = file.table(name for name in wanted if name in file.columns and file.has_values(name))
    table |= file.table(["channel"])
    if file.has_waveforms:
        index = file.waveform_index()
        stored = np.where(index["length"] > 0, 1, np.nan)
        table["sample_rate_hz"] = index["sample_rate_hz"] * stored
        if not file.meta.detection:  # the length of what detect-hits cuts follows the signal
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
    settings["filter"] = "; ".join(meta.filtering) or "none"
    # These are there under other names. The threshold is compared as each hit has it.
    skipped = ("method", "convention", "threshold_db", "hdt_us", "rule_version")
    return {name: value for name, value in settings.items() if name not in skipped}


def _thresholds_db(table: Table, adaptive: bool) -> dict[int, Range]:
    """By channel. Searching an instrument's records anew finds no hit below its own threshold."""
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
    """The lowest and the highest value, once the strays at either end are set aside."""
    strays = min(math.ceil(_STRAY_SHARE * len(values)), (len(values) - 1) // 2)
    low, high = np.sort(values)[[strays, -1 - strays]].tolist()
    return low, high


def _fixed(values: Array, fewest_hits: int) -> int | None:
    """The value that all hits but strays have. None if it varies from hit to hit."""
    if len(values := _known(values)) < fewest_hits:
        return None
    low, high = _usual_range(values)
    return int(low) if low == high else None


def _spanning(ranges: Sequence[Range]) -> Range | None:
    return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None


def merged(setups: Sequence[Setup]) -> Setup:
    """The set-up of several specimens together."""
    return Setup(
        sample_rates_hz=tuple(sorted({rate for each in setups for rate in each.sample_rates_hz})),
        threshold_db=_spanning([each.threshold_db for each in setups if each.threshold_db]),
        settings={k: v for each in reversed(setups) for k, v in each.settings.items()},
    )


def differences(found: Setup, expected: Setup) -> list[str]:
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


def require_alike(specimens: Sequence[SpecimenSetup]) -> None:
    remedy = "Record and process all alike, or give --allow-mismatch to pool them anyway"
    distinct: dict[str, SpecimenSetup] = {}
    for each in specimens:
        rates = each.setup.sample_rates_hz
        if rates and rates[-1] > rates[0] * (1 + _RATE_SLACK):
            mixed = f"mixes sample rates from {rates[0]:,.0f} to {rates[-1]:,.0f} Hz"
            raise AecliError(f"specimen {each.specimen} {mixed}", remedy, each.path)
        distinct.setdefault(repr((each.setup, each.thresholds_db)), each)
    # Every pair, since a specimen of unknown set-up agrees with any two that differ.
    for earlier, each in itertools.combinations(distinct.values(), 2):
        if found := _mutual_differences(each, earlier):
            other = earlier.specimen + (f" of {earlier.path}" if earlier.path != each.path else "")
            finding = f"specimen {each.specimen} differs from {other}: {'; '.join(found)}"
            raise AecliError(finding, remedy, each.path)
    if timed := [(each.onsets, each) for each in specimens if each.onsets]:
        (_, until), early = min(timed, key=lambda pair: pair[0][1])
        (since, _), late = max(timed, key=lambda pair: pair[0][0])
        if since - until > _ONSET_SLACK:
            finding = (
                f"specimen {late.specimen} has another pre-trigger than {early.specimen}: its hits "
                f"begin {100 * since:.0f} % into their records, against {100 * until:.0f} %"
            )
            raise AecliError(finding, remedy, late.path)


def _mutual_differences(one: SpecimenSetup, other: SpecimenSetup) -> list[str]:
    """A specimen may lack some of another's channels, but those that both have must agree."""
    if (found := differences(one.setup, other.setup)) and differences(other.setup, one.setup):
        return found
    for channel in sorted(one.thresholds_db.keys() & other.thresholds_db.keys()):
        own, others = one.thresholds_db[channel], other.thresholds_db[channel]
        if not np.allclose(own, others, rtol=0, atol=_THRESHOLD_SLACK_DB):
            return [
                f"threshold {_decibels(*own)} against {_decibels(*others)} on channel {channel}"
            ]
    return []


def require_like_model(
    specimens: Sequence[SpecimenSetup], expected: Setup, allow_mismatch: bool
) -> None:
    told = set()
    for each in specimens:
        found = "; ".join(differences(each.setup, _in_todays_terms(expected, each)))
        if not found or (each.path, found) in told:
            continue
        finding = f"specimen {each.specimen} differs from the model's training data: {found}"
        if not allow_mismatch:
            remedy = (
                "Process it like that data, train the model again, or give --allow-mismatch to "
                "go on anyway"
            )
            raise AecliError(finding, remedy, each.path)
        log.warning("%s: %s.", each.path, finding)
        told.add((each.path, found))


def _in_todays_terms(expected: Setup, found: SpecimenSetup) -> Setup:
    """A model's set-up. Schema 1 noted the instrument's convention, whichever `extract` used."""
    if "filter" in expected.settings:
        return expected
    settings = _OF_SCHEMA_1 | expected.settings
    if settings.get("feature convention") == found.instrument_convention:
        del settings["feature convention"]
    return replace(expected, settings=settings)


def _hertz(setup: Setup) -> str:
    return " and ".join(f"{rate:,.0f}" for rate in setup.sample_rates_hz[:4]) + " Hz"


def _decibels(low: float, high: float) -> str:
    return f"{low:.1f} dB" if high - low < 0.05 else f"{low:.1f} to {high:.1f} dB"
