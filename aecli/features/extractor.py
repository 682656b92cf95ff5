"""Computes the features of hits. Files and live sources both use this code."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from aecli.columns import (
    CLASSIC_FEATURES,
    INSTRUMENT,
    OPENAE_FEATURES,
    RECORD_START,
    is_feature,
    is_history,
)
from aecli.detection.waveforms import record_lengths, remove_offsets
from aecli.features.definitions import (
    DERIVED,
    OF_STORED_PART,
    OF_UNTRIGGERED,
    OF_WHOLE_HIT,
    derive,
    of_bands_and_windows,
    with_inputs,
)
from aecli.features.history import HISTORY_INPUTS, RecentActivity
from aecli.features.measure import MAKERS, FeatureRules, HitPicture, measure, picture_hit
from aecli.records.meta import Meta
from aecli.records.signals import Hits, Waveforms, trigger_time_s
from aecli.records.tables import Array, Table, numbers
from aecli.settings.hits import ExtractSettings

FROM_WAVEFORM = "from_waveform"
CUT_SHORT = "cut_short"

# If less than this share of a record follows its last crossing, the hit may continue after it.
_LEAST_QUIET_SHARE = 0.05


class Extractor:
    """Gives the features of one file's or one live source's hits, batch by batch.

    It remembers each specimen's recent activity, so push every hit once, in time order. The
    result does not depend on how the hits are cut into batches. With `names`, only what those
    columns need is measured, and other features may be left out.
    """

    def __init__(
        self,
        meta: Meta,
        settings: ExtractSettings = ExtractSettings(),
        names: Collection[str] | None = None,
    ) -> None:
        rules = self._rules = FeatureRules.of(meta, settings)
        self.settings = replace(
            settings, convention=rules.convention, fft_samples=rules.fft_samples
        )
        version = {"rule_version": MAKERS[rules.convention].version}
        self.meta = replace(meta, extraction=self.settings.as_dict() | version)  # of the features
        # Fixed windows come at regular times, so their history would only measure the time. If the
        # clock restarts, the time between hits is unknown. Neither case gets history features.
        has_past = rules.method != "windows" and meta.restart_s is None
        self._history = None
        if has_past and (names is None or any(map(is_history, names))):
            self._history, names = RecentActivity(), names and {*names, *HISTORY_INPUTS}
        self._names = names

    def push(self, hits: Hits) -> Table:
        """The next hits' own columns, their features, and the instrument's values of those."""
        table = self.measure(hits)
        return table | self._history.push(table) if self._history else table

    def measure(self, hits: Hits) -> Table:
        """As `push` without the `recent_…` features, for any hits in any order."""
        return feature_table(self.without_offsets(hits), self._rules, self._names)

    def picture(self, hit: Hits) -> HitPicture | None:
        """The marks and the spectrum of a batch of one hit, or None without a usable waveform."""
        return picture_hit(self.without_offsets(hit), self._rules)

    def without_offsets(self, hits: Hits) -> Hits:
        """The hits as they are measured: with the DC offset of their waveforms removed."""
        return remove_offsets(hits, self.meta.detection)


def feature_table(hits: Hits, rules: FeatureRules, names: Collection[str] | None = None) -> Table:
    """The hits' other columns, then their features, then the instrument's values of those.

    With `names`, features that are not among them are left out.
    """
    columns = {name: column for name, column in hits.table.items() if not is_history(name)}
    given = {name: column for name, column in columns.items() if is_feature(name)}
    others = {name: column for name, column in columns.items() if name not in given}
    features = {name: numbers(hits.table, name) for name in CLASSIC_FEATURES + OPENAE_FEATURES}
    if (waveforms := hits.waveforms) is None:
        features |= {name: numbers(hits.table, name) for name in given}
        others[FROM_WAVEFORM] = np.zeros(len(hits), bool)
    else:
        with np.errstate(all="ignore"):
            others |= _of_records(hits.table, waveforms)
            others[FROM_WAVEFORM] = _measure_into(features, hits.table, waveforms, rules, names)
            others[CUT_SHORT] = _cut_short(features, hits.table, waveforms, rules.hdt_s)
    features = derive(features, numbers(others, "sample_rate_hz"))
    features = {name: x for name, x in features.items() if names is None or name in names}
    # A table that was exported from features has the instrument's values already.
    copies = {INSTRUMENT + name: given[name] for name in given if INSTRUMENT + name not in others}
    return others | features | copies


def _of_records(table: Table, waveforms: Waveforms) -> Table:
    """How the waveforms were recorded and when each starts, since a features file drops them."""
    rate_hz = np.where(waveforms.lengths > 0, waveforms.sample_rate_hz, np.nan)
    start_s = trigger_time_s(table) - waveforms.pretrigger / rate_hz
    return {"sample_rate_hz": rate_hz, RECORD_START: start_s} | record_lengths(table, waveforms)


def _cut_short(features: Table, table: Table, waveforms: Waveforms, hdt_s: float | None) -> Array:
    """Which hits still cross the threshold as their record ends, and have no stated duration."""
    length_s = waveforms.lengths / waveforms.sample_rate_hz
    quiet_s = length_s - features["arrival_s"] - features["duration_s"]
    open_ended = quiet_s < np.minimum(_LEAST_QUIET_SHARE * length_s, (hdt_s or np.inf) / 2)
    return np.asarray(open_ended & np.isnan(numbers(table, "duration_s")))


def _measure_into(
    features: Table,
    table: Table,
    waveforms: Waveforms,
    rules: FeatureRules,
    names: Collection[str] | None,
) -> Array:
    """Replace the instrument's `features` with measured ones. Return which waveforms were whole."""
    usable = waveforms.usable()
    formulas = OF_WHOLE_HIT | OF_STORED_PART | of_bands_and_windows(rules.settings.band_edges_hz)
    if names is not None or np.isnan(numbers(table, "threshold_v")[usable]).any():
        formulas |= OF_UNTRIGGERED
    if names is not None:
        needed = with_inputs([*names, "arrival_s", "duration_s"])
        formulas = {name: formula for name, formula in formulas.items() if name in needed}
    if "rise_time_s" in formulas:
        formulas["picked_rise_s"] = lambda m: m.picked_rise / m.rate_hz
    measured = measure(table, waveforms, rules, formulas)
    picked_rise_s = measured.pop("picked_rise_s", np.nan)

    untimed = np.isnan(measured["arrival_s"]) & ~np.isnan(features["duration_s"])
    whole = usable & ~untimed & ~waveforms.end_before(features["duration_s"])
    for name in DERIVED:
        replaced = usable if name == "weighted_peak_frequency_hz" else whole
        features[name] = np.where(replaced, np.nan, features[name])
    for name, values in measured.items():
        rows = whole if name in OF_WHOLE_HIT else usable
        features[name] = values if rows.all() else np.where(rows, values, numbers(table, name))
    rise_s = features["rise_time_s"]
    features["rise_time_s"] = np.where(np.isnan(rise_s), picked_rise_s, rise_s)
    return np.asarray(whole)
