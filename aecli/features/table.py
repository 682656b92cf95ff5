"""The features of a batch of hits, from their waveforms and the instrument's own values."""

import numpy as np

from aecli.columns import (
    CLASSIC_FEATURES,
    EVOLUTION_FEATURES,
    INSTRUMENT,
    OPENAE_FEATURES,
    is_feature,
)
from aecli.features.definitions import DERIVED, OF_STORED_PART, OF_WHOLE_HIT, band_names
from aecli.features.measure import Recipe, measure
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table, numbers

FROM_WAVEFORM = "from_waveform"


def feature_table(hits: Hits, recipe: Recipe) -> Table:
    """The hits' other columns, then their features, then the instrument's values of those."""
    given = {name: column for name, column in hits.table.items() if is_feature(name)}
    others = {name: column for name, column in hits.table.items() if name not in given}
    features = {name: numbers(hits.table, name) for name in CLASSIC_FEATURES + OPENAE_FEATURES}
    with np.errstate(all="ignore"):
        if hits.waveforms is None:
            features |= {name: numbers(hits.table, name) for name in given}
            others[FROM_WAVEFORM] = np.zeros(len(hits), bool)
        else:
            stored = hits.waveforms.lengths > 0
            others["sample_rate_hz"] = np.where(stored, hits.waveforms.sample_rate_hz, np.nan)
            others[FROM_WAVEFORM] = _measure_into(features, hits.table, hits.waveforms, recipe)
        for name, formula in DERIVED.items():
            derived = formula(features)
            missing = np.isnan(features[name]) & np.isfinite(derived)
            features[name] = np.where(missing, derived, features[name])
    # A table that was exported from features has the instrument's values already.
    copies = {INSTRUMENT + name: given[name] for name in given if INSTRUMENT + name not in others}
    return others | features | copies


def _measure_into(features: Table, table: Table, waveforms: Waveforms, recipe: Recipe) -> Array:
    """Replace the instrument's `features` where waveforms can, and say which hits were whole."""
    measured = measure(table, waveforms, recipe)
    usable = ~np.isnan(measured.sums.samples)
    untimed = np.isnan(measured.times.first) & ~np.isnan(features["duration_s"])
    whole = usable & ~untimed & ~waveforms.end_before(features["duration_s"])
    for name in DERIVED:
        replaced = usable if name == "weighted_peak_frequency_hz" else whole
        features[name] = np.where(replaced, np.nan, features[name])
    for formulas, rows in ((OF_WHOLE_HIT, whole), (OF_STORED_PART, usable)):
        for name, formula in formulas.items():
            features[name] = np.where(rows, formula(measured), features[name])
    names = [*band_names(recipe.band_edges_hz), *EVOLUTION_FEATURES]
    for name, values in zip(names, [*measured.partial_powers, *measured.evolution], strict=True):
        features[name] = np.where(usable, values, numbers(table, name))
    return np.asarray(whole)
