"""Would it have warned? An alarm replayed over held-out specimens, beside the clock alone."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np

from aecli.analysis.alarms import Alarms
from aecli.errors import AecliError, listing, suggestion
from aecli.learning.evaluation.trials import Trial
from aecli.learning.tasks.task import Row
from aecli.records.conditions import Condition
from aecli.records.examples import Examples
from aecli.records.learning import IN_TIME, MISSED, TOO_EARLY, Warnings, table_of
from aecli.records.tables import Array, Table, is_text
from aecli.settings.evaluate import EvaluateSettings
from aecli.stages.loading import Loading

log = logging.getLogger(__name__)


def replay(
    trials: Sequence[Trial],
    hits: Examples,
    loadings: Mapping[str, Loading],
    settings: EvaluateSettings,
) -> Warnings:
    """Raise the alarms as `monitor` would, on all `hits` of each scored specimen, labelled or not.

    The clock rings at one fixed time: the one that would have been in time for most of the other
    specimens with a load curve.
    """
    if trials[0].split != "specimen":
        finding = "--alarm is replayed on specimens that the model has not seen, and there are none"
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
        raise AecliError(finding, "Give aecli label the load curves")
    if unbroken := sorted(trial_of.keys() - windows.keys()):
        log.info("The alarm is not replayed on %s, with no peak load.", listing(unbroken))
    rows = []
    for name in sorted(windows.keys() & trial_of.keys()):
        alarm_s = _first_alarm(
            trial_of[name], hits.take(members[name]), conditions, settings.hold_s
        )
        clock_s = _best_time([window for other, window in windows.items() if other != name])
        row = {"specimen": name, "peak_s": windows[name][1]}
        row |= _judged(alarm_s, loadings[name], windows[name])
        if len(windows) > 1:
            clock = _judged(clock_s, loadings[name], windows[name])
            row |= {f"clock_{column}": value for column, value in clock.items()}
        rows.append(row)
    alarms = tuple(map(str, conditions))
    return Warnings(alarms, settings.hold_s, settings.earliest_share, table_of(rows))


def _window(loading: Loading, earliest_share: float) -> tuple[float, float]:
    """When an alarm is in time: from when the load first reaches that share, to the peak."""
    time_s, peak_s = loading.curve["time_s"], loading.peak.time_s if loading.peak else math.nan
    reached = time_s[loading.share_at(time_s) >= earliest_share]
    return float(reached.min(initial=peak_s)), peak_s


def _first_alarm(trial: Trial, own: Examples, conditions: list[Condition], hold_s: float) -> float:
    table = trial.predictor.predict(own.table, own.waveforms())
    for condition in conditions:
        _require_possible(condition, table, own, trial.model.classes)
    names = dict.fromkeys(["time_s", *(condition.column for condition in conditions)])
    order = np.argsort(own.table["time_s"], kind="stable")
    watched = {name: (table if name in table else own.table)[name][order] for name in names}
    raised = Alarms(conditions, hold_s).push(watched)
    return raised[0].time_s if raised else math.nan


def _require_possible(
    condition: Condition, predictions: Table, own: Examples, classes: tuple[str, ...]
) -> None:
    """A mistyped alarm would pass for one that never came."""
    if condition.column not in predictions and condition.column not in own.table:
        known = suggestion(condition.column, [*predictions, *own.table])
        raise AecliError(f"--alarm names the unknown column '{condition.column}'", known)
    named = condition.column == "predicted" and condition.operator in ("==", "!=", "in")
    for value in condition.values if named and is_text(predictions["predicted"]) else ():
        if not Condition("class", "==", (value,)).holds({"class": np.array(classes)}).any():
            raise AecliError(f"the model never predicts '{value}'", suggestion(value, classes))


def _best_time(windows: list[tuple[float, float]]) -> float:
    """The middle of the stretch that most windows share; the longest such stretch on a tie."""
    if not windows:
        return math.nan
    starts, ends = np.array(windows).T
    inside: Array = (starts <= starts[:, None]) & (starts[:, None] <= ends)  # at each start
    until = np.where(inside, ends, np.inf).min(axis=1)
    best = np.lexsort((until - starts, inside.sum(axis=1)))[-1]
    return float(starts[best] + until[best]) / 2


def _judged(alarm_s: float, loading: Loading, window: tuple[float, float]) -> Row:
    """An alarm after the peak is missed. It keeps its time, and a negative lead."""
    earliest_s, peak_s = window
    before_peak = alarm_s <= peak_s
    return {
        "alarm_s": alarm_s,
        "lead_s": peak_s - alarm_s,
        "load_share": loading.share_at(np.array([alarm_s]))[0] if before_peak else math.nan,
        "outcome": MISSED if not before_peak else TOO_EARLY if alarm_s < earliest_s else IN_TIME,
    }
