"""The simpler models that are trained beside a model, to show what its inputs add.

They are stored with it, since a model is often scored without its training hits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from aecli.columns import is_history
from aecli.learning.applicability import RateTests
from aecli.learning.familiarity import RATE_COLUMNS
from aecli.learning.inputs import fit_scaling, varies
from aecli.learning.models.interface import TrainingSet, fit_on
from aecli.learning.splits import first_of_events, inner_folds
from aecli.records.examples import Columns, Examples
from aecli.records.learning import CLOCK_AND_COUNT, Baseline
from aecli.records.tables import Table
from aecli.settings.learning import FeatureLearningSettings, LearningSettings, SplitMethod
from aecli.settings.models import SvmSettings
from aecli.stages.loading import Loading

*_TIMES, COUNTER = CLOCKS = ("since_loading_s", "since_first_hit_s", "time_s", "events_so_far")

_UNLOADED, _LOADED = 0.02, 0.5  # shares of the peak load
_SMALL_HITS = 1000
_SMALL_SVM = SvmSettings(c=(1.0,), gamma=(0.3, 3.0), exact_up_to=_SMALL_HITS, landmarks=40)


def clocks(hits: Examples, loadings: Mapping[str, Loading]) -> Table:
    """The `CLOCKS` and `RATE_COLUMNS`. `hits` must include the unlabelled hits of each specimen.

    Where no load curve says when the loading began, the time of the first hit is used.
    """
    time_s, opens_event = hits.table["time_s"], first_of_events(hits) == np.arange(len(hits))
    since_loading_s, since_first_s, events, intervals, change, rise = np.empty((6, len(hits)))
    for name, own in hits.members_by_time().items():
        first_s = time_s[own[0]]
        began_s = _loading_began_s(loadings[name]) if name in loadings else np.nan
        since_loading_s[own] = time_s[own] - (first_s if np.isnan(began_s) else began_s)
        since_first_s[own], events[own] = time_s[own] - first_s, np.cumsum(opens_event[own])
        intervals[own], (change[own], rise[own]) = RateTests().push(time_s[own])
    columns = (since_loading_s, since_first_s, time_s, events, intervals, change, rise)
    return dict(zip(CLOCKS + RATE_COLUMNS, columns, strict=True))


def _loading_began_s(loading: Loading) -> float:
    """The last time at which the load was near zero before it rose. NaN if it has no peak."""
    time_s = loading.curve["time_s"]
    share = loading.share_at(time_s)
    if not (loaded := share >= _LOADED).any():
        return np.nan
    resting = np.flatnonzero(share[: loaded.argmax()] <= _UNLOADED)
    return float(time_s[resting.max(initial=0)])


def fit_baselines(
    kind: str,
    settings: LearningSettings,
    data: TrainingSet,
    method: SplitMethod,
    features: Sequence[str],
    candidates: Sequence[str],
) -> dict[str, Baseline]:
    """The baselines of a model that reads `features`. `candidates` are the single-hit features.

    The baseline on elapsed time is a small SVM. The others are of the same kind as the model, or
    SVMs if the model reads waveforms.
    """
    hits, seed, found = data.examples, settings.seed, {}
    data = replace(data, parent_hits=len(hits))
    if not isinstance(settings, FeatureLearningSettings):
        kind, settings = "svm", SvmSettings(seed=seed)
    table = hits.table
    if hits.over_time and varies(table["time_s"]):
        some = replace(hits.sample(_SMALL_HITS, seed), gap_hits=0)
        small = replace(data, examples=some, folds=inner_folds(some, method, seed))
        scaling = fit_scaling(some.table, ["time_s"], log_scale=True)
        found["elapsed_time"] = fit_on("svm", _SMALL_SVM, small, scaling)
    for names in _clocks_with_count(table) if hits.over_time else ():
        scaling = fit_scaling(table, names, log_scale=True, always=True)
        found[f"{CLOCK_AND_COUNT} by {names[0]}"] = fit_on(kind, settings, data, scaling)
    own = [name for name in candidates if varies(table[name])]
    if own and any(map(is_history, features)):
        scaling = fit_scaling(table, own, settings.log_scale)
        found["without_history"] = fit_on(kind, settings, data, scaling)
    return found


def _clocks_with_count(table: Columns) -> list[list[str]]:
    """The inputs of each `clock_and_count` baseline: one distinct clock, and the event count.

    A clock may be meaningless, as when the recording began at an arbitrary time. In a model with
    all the clocks, it would hide the useful ones. A dozen specimens are too few to choose a clock
    in training, so each clock gets its own model, and the evaluation takes the best.
    """
    times: list[str] = []
    for name in _TIMES:
        if varies(table[name]) and not any(np.array_equal(table[name], table[n]) for n in times):
            times.append(name)
    return [[name, COUNTER] for name in times] or [[COUNTER]]
