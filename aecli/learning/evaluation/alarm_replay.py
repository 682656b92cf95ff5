"""Replaying an alarm on held-out specimens, to see whether it would have warned in time."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np

from aecli.analysis.alarms import Alarms
from aecli.errors import AecliError, listing, suggestion
from aecli.learning.baselines import CLOCKS, COUNTER
from aecli.learning.evaluation.trials import Trial, stored_baselines
from aecli.learning.models.interface import outputs_of
from aecli.learning.predictor import PredictionStream
from aecli.learning.tasks.task import Row
from aecli.records.conditions import Comparison, Condition
from aecli.records.examples import Examples
from aecli.records.learning import (
    ALARM_PREFIXES,
    CLOCK_AND_COUNT,
    IN_TIME,
    MISSED,
    TOO_EARLY,
    AlarmReplay,
)
from aecli.records.tables import Array, Table, is_text, table_of_rows, take
from aecli.settings.evaluate import EvaluateSettings
from aecli.stages.loading import Loading

log = logging.getLogger(__name__)

_MODEL, _FIXED, _CLOCK_MODEL = ALARM_PREFIXES.values()


def replay(
    trials: Sequence[Trial],
    hits: Examples,
    loadings: Mapping[str, Loading],
    settings: EvaluateSettings,
) -> AlarmReplay:
    """Raise the alarms as `monitor` would, on all `hits` of each scored specimen, labelled or not.

    The alarm is compared with two baselines. The first is raised at a fixed time or event count,
    chosen to be in time for most of the other specimens that have a load curve. The second is the
    same alarm, applied to the predictions of the `clock_and_count` baseline.
    """
    if trials[0].split != "specimen":
        finding = "--alarm needs specimens that the model has not seen, and there are none"
        raise AecliError(finding, "Train with --split specimen, or give --folds K")
    conditions = [Condition.parse(text) for text in settings.alarm]
    windows = {
        name: _window(loading, settings.earliest_share)
        for name, loading in loadings.items()
        if loading.peak and math.isfinite(loading.peak.time_s)
    }
    members = dict(zip(hits.specimens.names, hits.specimens.members(), strict=True))
    trial_of = {name: trial for trial in trials for name in trial.test.specimens.names.tolist()}
    if not windows.keys() & trial_of.keys():
        finding = "--alarm needs the peak of the load, and no scored specimen has one"
        raise AecliError(finding, "Add the load curves with aecli label")
    if without_peak := sorted(trial_of.keys() - windows.keys()):
        log.info(
            "The alarm is not replayed where there is no peak load: %s.", listing(without_peak)
        )
    watched = {name: hits.take(members[name]) for name in windows.keys() & members.keys()}
    fixed_s = _fixed_alarms(watched, windows)
    rows, (key, _) = [], stored_baselines(trials).get(CLOCK_AND_COUNT, ("", None))
    for name in sorted(windows.keys() & trial_of.keys()):
        alarms_s = _first_alarms(trial_of[name], watched[name], key, conditions, settings.hold_s)
        alarms_s |= {_FIXED: fixed_s[name]} if fixed_s else {}
        row = {"specimen": name, "peak_s": windows[name][1]}
        for prefix in (each for each in ALARM_PREFIXES.values() if each in alarms_s):
            outcome = _outcome(alarms_s[prefix], loadings[name], windows[name])
            row |= {prefix + column: value for column, value in outcome.items()}
        rows.append(row)
    alarms = tuple(map(str, conditions))
    return AlarmReplay(alarms, settings.hold_s, settings.earliest_share, table_of_rows(rows))


def _window(loading: Loading, earliest_share: float) -> tuple[float, float]:
    """The period in which an alarm is in time: from `earliest_share` of the load to its peak."""
    time_s, peak_s = loading.curve["time_s"], loading.peak.time_s if loading.peak else math.nan
    reached = time_s[loading.share_at(time_s) >= earliest_share]
    return float(reached.min(initial=peak_s)), peak_s


def _first_alarms(
    trial: Trial, own: Examples, key: str, conditions: list[Condition], hold_s: float
) -> dict[str, float]:
    """The time of the first alarm, for the model and for its clock-and-count baseline `key`."""
    order = np.argsort(own.table["time_s"], kind="stable")

    def first_s(predictions: Table, conditions: list[Condition]) -> float:
        names = {"time_s", *(name for each in conditions for name in each.columns)} - {*predictions}
        table = {name: own.table[name] for name in names} | predictions
        raised = Alarms(conditions, hold_s).push(take(table, order))
        return raised[0].time_s if raised else math.nan

    predictions = PredictionStream(trial.predictor).predict_all(own)
    for comparison in (each for condition in conditions for each in condition.comparisons):
        _require_possible(comparison, predictions, own, trial.model.classes)
    found = {_MODEL: first_s(predictions, conditions)}
    if baseline := trial.model.baselines.get(key):
        counted = trial.task.predictions(outputs_of(baseline, own.table))
        parts = (tuple(c for c in each.comparisons if c.column in counted) for each in conditions)
        if shared := [Condition(part) for part in parts if part]:
            found[_CLOCK_MODEL] = first_s(counted, shared)
    return found


def _fixed_alarms(
    watched: Mapping[str, Examples], windows: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """For each specimen, the time of an alarm that is set to a fixed time or event count.

    The setting is one that would be in time for most of the other specimens. Each of `CLOCKS` is
    tried, and the one whose alarms are most often in time is used.
    """
    tried = []
    for clock in CLOCKS if len(watched) > 1 else ():
        readings = {name: _readings(own, clock, windows[name]) for name, own in watched.items()}
        alarms_s = {}
        for name, own in watched.items():
            reading = _most_shared(np.array([readings[n] for n in readings if n != name]))
            time_s, shown = own.table["time_s"], own.table[clock]
            alarms_s[name] = reading + time_s[0] - shown[0]
            if clock == COUNTER:
                alarms_s[name] = np.fmin.reduce(time_s[shown > reading], initial=np.nan)
        tried.append(alarms_s)

    def in_time(alarms_s: dict[str, float]) -> int:
        return sum(windows[name][0] <= at_s <= windows[name][1] for name, at_s in alarms_s.items())

    return max(tried, key=in_time, default={})


def _readings(hits: Examples, clock: str, moments_s: Sequence[float]) -> Array:
    """The readings of a specimen's clock or counter at `moments_s`, which may be between hits."""
    time_s, readings = hits.table["time_s"], hits.table[clock]
    if clock == COUNTER:  # the alarm comes with the next event, which must not be after the peak
        first, last = (readings[time_s <= each].max(initial=0) for each in moments_s)
        return np.array([first, last - 1])
    return np.asarray(np.array(moments_s) - time_s[0] + readings[0])


def _require_possible(
    condition: Comparison, predictions: Table, own: Examples, classes: tuple[str, ...]
) -> None:
    """Refuse a mistyped alarm, which would otherwise be reported as missed."""
    if condition.column not in predictions and condition.column not in own.table:
        known = suggestion(condition.column, [*predictions, *own.table])
        raise AecliError(f"--alarm names the unknown column '{condition.column}'", known)
    named = condition.column == "predicted" and condition.operator in ("==", "!=", "in")
    for value in condition.values if named and is_text(predictions["predicted"]) else ():
        if not Comparison("class", "==", (value,)).holds({"class": np.array(classes)}).any():
            raise AecliError(f"the model never predicts '{value}'", suggestion(value, classes))


def _most_shared(windows: Array) -> float:
    """The middle of the range where the most windows overlap. On a tie, the longest range wins."""
    starts, ends = windows.T
    inside: Array = (starts <= starts[:, None]) & (starts[:, None] <= ends)  # at each start
    until = np.where(inside, ends, np.inf).min(axis=1)
    best = np.lexsort((until - starts, inside.sum(axis=1)))[-1]
    return float(starts[best] + until[best]) / 2


def _outcome(alarm_s: float, loading: Loading, window: tuple[float, float]) -> Row:
    """An alarm after the peak counts as missed. Its time and its negative lead are still given."""
    earliest_s, peak_s = window
    before_peak = alarm_s <= peak_s
    return {
        "alarm_s": alarm_s,
        "lead_s": peak_s - alarm_s,
        "load_share": loading.share_at(np.array([alarm_s]))[0] if before_peak else math.nan,
        "outcome": MISSED if not before_peak else TOO_EARLY if alarm_s < earliest_s else IN_TIME,
    }
