"""The id of a hit, by which a model knows what it was trained on, and the order of hits.

Each specimen's hits are in time order. A hit with no time stays after the hit before it.
"""

import re

import numpy as np

from aecli.records.runs import RunFinder
from aecli.records.signals import Hits
from aecli.records.spellings import specimen_key
from aecli.records.tables import Array, Coded, is_text

_PROBES = 32

# The hash is frozen, since stored models name their training hits by it. These are the columns
# that were features in schema 1. A new feature is never added here.
_HASHED = re.compile(
    r"amplitude_db|rise_time_s|duration_s|counts|counts_to_peak|marse_vs|signal_strength_vs"
    r"|absolute_energy_aj|arrival_s|ra_s_per_v|aic_onset_s|peak_amplitude_v|rms_v|energy_v2s"
    r"|(average|initiation|reverberation|weighted_peak|peak)_frequency_hz|zero_crossing_rate_hz"
    r"|skewness|kurtosis|(crest|impulse|shape|clearance)_factor"
    r"|spectral_(centroid_hz|variance_hz2|skewness|kurtosis|rolloff_hz|entropy|flatness)"
    r"|background_db|precursor_db|level_[1-4]_db|partial_power_.*"
    r"|(onset|coda)_(10k_40k|40k_70k|70k_100k|100k_140k|140k_200k|200k_300k|300k_500k|500k_1000k)_db"
)


def hit_ids(hits: Hits, first_row: int) -> Array:
    """A 64-bit hash of each hit's time, channel, instrument values and waveform.

    It leaves out file and specimen names, so that a renamed copy is still recognised. Rows of a
    table may be equal by chance. So if a row has no waveform, and no time or no known feature, its
    other numbers are hashed too. If it has no time, so is its row number.
    """
    ids, featureless = np.zeros(len(hits), np.uint64), np.ones(len(hits), bool)
    for name in sorted(hits.table):
        column, is_feature = hits.table[name], bool(_HASHED.fullmatch(name))
        if (name in ("time_s", "channel") or is_feature) and not is_text(column):
            ids = mix(ids, column)
            featureless &= np.isnan(column) | (not is_feature)
    untimed = np.isnan(hits.table["time_s"])
    anonymous = untimed | featureless
    if (waveforms := hits.waveforms) is not None and len(waveforms.samples):
        lengths = waveforms.lengths
        anonymous &= lengths == 0
        for probe in range(_PROBES):
            where = waveforms.offsets[:-1] + lengths * probe // _PROBES
            ids = mix(
                ids, np.where(lengths > 0, waveforms.samples.take(where, mode="clip"), np.nan)
            )
    if anonymous.any():
        for name in sorted(hits.table):
            if not is_text(column := hits.table[name]):
                ids = mix(ids, np.where(anonymous, column, np.nan))
        ids = mix(ids, np.where(anonymous & untimed, first_row + np.arange(len(ids)), np.nan))
    return ids


def made_unique(ids: Array) -> Array:
    """The ids, with the nth repeat of each hashed again with n. Without repeats, `ids` itself."""
    while has_repeats(ids):
        order = np.argsort(ids, kind="stable")
        in_order, repeat = ids[order], np.empty(len(ids))
        repeat[order] = np.arange(len(ids)) - np.searchsorted(in_order, in_order)
        ids = mix(ids, np.where(repeat > 0, repeat, np.nan))
    return ids


def has_repeats(ids: Array) -> bool:
    in_order = np.sort(ids)
    return bool((in_order[1:] == in_order[:-1]).any())


def mix(ids: Array, values: Array) -> Array:
    """One round of SplitMix64 over the values that are not missing."""
    values = values.astype(float)
    mixed = (ids ^ values.view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.where(np.isnan(values), ids, mixed ^ (mixed >> np.uint64(31)))


class OrderCheck:
    """Whether batches of hits come in time order."""

    def __init__(self) -> None:
        self.holds = True
        self._latest_s: dict[str, float] = {}

    def add(self, specimens: Array, time_s: Array) -> None:
        for key, rows in _rows_by_specimen(Coded.of(specimens)).items():
            times = np.append(self._latest_s.get(key, -np.inf), time_s[rows])
            latest = np.fmax.accumulate(times)
            self.holds &= not (times < latest).any()
            self._latest_s[key] = latest[-1]


def time_order(specimens: Coded, time_s: Array) -> Array:
    """The rows in time order. Each specimen is sorted within its own rows, by a stable sort."""
    order = np.arange(len(time_s))
    for rows in _rows_by_specimen(specimens).values():
        times = np.append(-np.inf, time_s[rows])
        last_timed = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
        order[rows] = rows[np.argsort(times[last_timed[1:]], kind="stable")]
    return order


def first_restart_s(specimens: Coded, channel: Array, time_s: Array) -> float | None:
    """The last time before the clock of some specimen restarts, if it does."""
    for rows in _rows_by_specimen(specimens).values():
        if len(rows := rows[np.isfinite(time_s[rows])]):
            (finder := RunFinder()).add({"channel": channel[rows], "time_s": time_s[rows]})
            if len(finder.runs) > 1 and not finder.unordered:
                return finder.runs[0].end_s
    return None


def _rows_by_specimen(specimens: Coded) -> dict[str, Array]:
    keys = [specimen_key(name) for name in specimens.names.tolist()]
    return specimens.renamed(np.array(keys, str)).rows_by_name()
