"""Splits, selections, models evaluations and predictions.

Wherever a record has `classes`, they are empty if the target is a number.
"""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from aecli.records.meta import Setup, Sketch
from aecli.records.results import Result
from aecli.records.tables import Array, Table, table_of_rows
from aecli.settings.learning import SplitMethod, TaskName

OTHER_FAMILY = "not among"  # the first words of the reason for a feature that no selector saw
CLOCK_AND_COUNT = "clock_and_count"
DOMINATES, DRAGS = "dominates", "drags"  # remarks on a specimen that distorts a pooled score
UNDECIDED = "undecided"
BEYOND_RANGE = "its value seems to lie beyond the range that the model was trained on"
RANGE_MARGIN = 0.1  # an estimate may lie outside the training range by this share of that range
IN_TIME, TOO_EARLY, MISSED = OUTCOMES = ("in time", "far too early", "missed")  # of an alarm
INTERVAL_LEVEL = 0.9  # the share of true values that a prediction interval is meant to hold

# By task: the scores in `Scores`, and how they are written. The first is the headline.
SCORE_NAMES = {
    "classes": {
        "balanced_accuracy": "balanced accuracy",
        "specimen_mean_accuracy": "mean over specimens",
        "accuracy": "accuracy",
        "matthews": "Matthews",
    },
    "number": {
        "mean_absolute_error": "mean absolute error",
        "specimen_mean_error": "mean over specimens",
        "root_mean_square_error": "RMS error",
        "r2": "R²",
        "coverage": "interval coverage",
    },
}
BASELINE_NAMES = {
    "majority": "most common class",
    "constant": "one typical value",
    "forest": "random forest",
    "elapsed_time": "elapsed time alone",
    CLOCK_AND_COUNT: "clock and count",
    "without_history": "without history",
}

# The model's alarm and its baselines, each with the prefix of its columns.
ALARM_PREFIXES = {
    "alarm": "",
    "fixed time or count": "clock_",
    "clock and count": "clock_and_count_",
}


def spelt(score: str, value: float, decimals: int = 2) -> str:
    """A score as text. An error has the target's unit, and so keeps three significant digits."""
    if math.isnan(value):
        return "–"
    if not score.endswith("_error"):
        return f"{value:.{decimals}f}"
    return f"{value:,.0f}" if 1e3 <= value < 1e6 else f"{value:.3g}"


def headline_in(table: Table, prefix: str = "") -> tuple[str, str]:
    """The column of a table that holds a task's headline score, and that score in words."""
    headlines = (next(iter(names.items())) for names in SCORE_NAMES.values())
    return next((prefix + name, words) for name, words in headlines if prefix + name in table)


def task_name(classes: tuple[str, ...]) -> TaskName:
    return "classes" if classes else "number"


@dataclass(frozen=True)
class Split:
    """Which hits may train and which are for scoring, by `hit_id`."""

    method: SplitMethod
    confounded: bool  # some value of the target has only one specimen, so the two are confounded
    train_ids: Array
    test_ids: Array
    train_specimens: tuple[str, ...]
    test_specimens: tuple[str, ...]
    gap_ids: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # on neither side


@dataclass(frozen=True)
class Scaling:
    """Turns columns into model inputs: logarithm, fill, centre, scale, and perhaps project."""

    features: tuple[str, ...]
    log_floor: Array  # per feature: log(max(x, 0) + floor) is taken; NaN for no logarithm
    fill: Array  # replaces a missing value, after the logarithm
    centre: Array
    scale: Array
    components: Array | None = None  # (inputs, features): principal components


@dataclass(frozen=True)
class Choice:
    """A selector's result: which candidate features it kept, and why."""

    selected: tuple[str, ...]  # features or, for PCA, pc1, pc2, …
    figures: Table  # a row per candidate: feature, kept, reason, and the method's own figures
    limits: dict[str, float]  # the limit that was applied to each column of `figures`
    class_means: Array  # (candidates, classes), with each candidate scaled to 0..1
    details: dict[str, Table] = field(default_factory=dict)  # such as silhouettes
    projection: Scaling | None = None  # for PCA: turns the columns into components
    ranges: tuple[str, ...] = ()  # the ranges of a number, which were used as classes

    @property
    def columns(self) -> tuple[str, ...]:
        """The features that a model with this choice reads."""
        return self.projection.features if self.projection else self.selected


@dataclass(frozen=True)
class Selection(Result):
    method: str
    target: str
    classes: tuple[str, ...]
    choice: Choice
    split: Split
    settings: dict[str, Any]  # enough to select again within each fold
    comparison: Table = field(default_factory=dict)  # a row per method, if they were compared

    def shown(self) -> dict[str, object]:
        selected = self.choice.selected
        return {"method": self.method, "target": self.target, f"{len(selected)} kept": selected}


@dataclass(frozen=True)
class Fitted:
    """What a kind of model has learnt, as arrays and JSON."""

    arrays: dict[str, Array]
    config: dict[str, Any]
    curves: Table = field(default_factory=dict)  # a row per epoch, or per setting tried


@dataclass(frozen=True)
class NumberScale:
    """From a model's output to the target's unit, and the widths of its intervals.

    A hit's prediction is centre + spread × output, clipped to the range of the training values.
    """

    centre: float
    spread: float
    lowest: float
    highest: float
    hit_margin: float = 0.0  # half the width of a hit's prediction interval
    bounded: bool = False  # whether intervals are clipped too, as when each test spans the range
    specimen_offset: float = 0.0
    specimen_slope: float = 1.0  # a specimen's estimate is offset + slope × its hits' mean
    specimen_margin: float | None = None  # None with too few specimens to measure it


@dataclass(frozen=True)
class ApparentThreshold:
    """The threshold that the amplitudes of the training specimens showed."""

    column: str
    lowest_db: float
    highest_db: float
    mean_excess_db: float  # the largest of the specimens' mean amplitudes above their threshold


@dataclass(frozen=True)
class RateLimits:
    """The lowest values of the `RateTests` statistics at which a test resembles the training tests.

    Each array of limits has one row for the change of rate and one for the rise. A limit of 0 is
    always met.
    """

    by_count: Array  # the limits for each doubling of the number of events
    edges: Array  # between the classes' indices, or between ranges of a number
    by_value: Array  # the limits for each of those classes or ranges


@dataclass(frozen=True)
class LinearFit:
    """A ridge regression of a number on the standardised columns."""

    weights: Array  # of the columns, and then the intercept
    lowest: float  # a specimen whose mean estimate lies outside these is beyond the training range
    highest: float


@dataclass(frozen=True)
class Reference:
    """What the training hits looked like. Every array has an entry per column.

    A column is standardised as (x − centre) / scale, after its logarithm is taken if it is
    `logged`. The ranges, the covariance and the distance are in those standard units.
    """

    columns: tuple[str, ...]
    logged: Array
    centre: Array
    scale: Array
    hit_range: Array  # (2, columns): where a hit's value may lie
    median_range: Array  # (2, columns): where a specimen's median may lie
    covariance: Array  # (columns, columns)
    most_distance: float  # the Mahalanobis distance that an ordinary hit stays below
    threshold: ApparentThreshold | None = None
    rate_limits: RateLimits | None = None  # where the target changes during a test
    linear_fit: LinearFit | None = None  # where each specimen has one number

    def out_of_range(self, z: Array) -> Array:
        return np.asarray((z < self.hit_range[0]) | (z > self.hit_range[1]))


@dataclass(frozen=True)
class Validation:
    """A model's score in the inner folds of its training hits."""

    score: float  # balanced accuracy, or mean absolute error
    split: SplitMethod  # what those folds held out
    beats_guessing: bool = True  # whether it is significantly better; if not, it gives no verdicts
    suits_new_specimens: bool = True  # false if it may only have learnt its own specimens

    def text(self, classes: tuple[str, ...]) -> str:
        return f"{next(iter(SCORE_NAMES[task_name(classes)].values()))} {self.score:.3g}"


@dataclass(frozen=True)
class Baseline:
    """An uncalibrated model of some features, as used for baselines and in inner folds."""

    kind: str
    scaling: Scaling
    fitted: Fitted


@dataclass(frozen=True)
class Model(Result):
    kind: str  # a key of `aecli.settings.models.MODELS`
    target: str
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]  # training hits
    fitted: Fitted
    over_time: bool  # the target changes during a test, as a stage does
    candidates: tuple[str, ...]  # the features on offer, before any selection
    scaling: Scaling | None  # None for a model that reads waveforms
    selection: Selection | None
    split: Split
    settings: dict[str, Any]  # enough to train again within each fold
    conditions: Setup  # of the training hits, or of most of their specimens
    inverse_temperature: float = 1.0  # probabilities are the softmax of this times the outputs
    number: NumberScale | None = None
    # Each key is the baseline's name, followed by its clock if it has one.
    baselines: dict[str, Baseline] = field(default_factory=dict)
    other_conditions: dict[str, Setup] = field(default_factory=dict)  # of specimens that differ
    mismatch: str = ""  # a difference of set-up that it may have learnt, if that was allowed
    guess: float = 0  # the commonest class's index, or the median, of the training hits
    # Each feature's share of the effect on the outputs; empty if equal.
    reliance: tuple[float, ...] = ()
    # It was trained on count rates with no Nyquist limit, as in 0.1.0.
    unlimited_rates: bool = False
    reference: Reference | None = None  # without one, the model never abstains
    validation: Validation | None = None
    sketch: Sketch | None = None  # recognises a copy of a training specimen

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that the model reads."""
        return self.scaling.features if self.scaling else ()

    def shown(self) -> dict[str, object]:
        own = self.validation
        return {
            "model": f"{self.kind.upper()} for {self.target}",
            "classes": self.classes,
            "inputs": self.features or "waveforms",
            "trained on": self.split.train_specimens,
            "held out": self.split.test_specimens,
            "own score": own and f"{own.text(self.classes)} (inner split: {own.split})",
            "verdicts": "none: it may be guessing" if own and not own.beats_guessing else "",
            "mismatch": self.mismatch,
        }


@dataclass(frozen=True)
class Scores:
    """The scores of classes or those of a number. The other task's are NaN."""

    accuracy: float = math.nan
    balanced_accuracy: float = math.nan
    matthews: float = math.nan
    per_class: Table = field(default_factory=dict)  # class, precision, recall, f1, support
    confusion: Array = field(default_factory=lambda: np.empty((0, 0), int))  # rows: true classes
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95 %, by score
    mean_absolute_error: float = math.nan
    root_mean_square_error: float = math.nan
    r2: float = math.nan
    coverage: float = math.nan  # the share of true values inside their prediction intervals
    # The mean of each specimen's own headline score, however many hits it has.
    specimen_mean_accuracy: float = math.nan
    specimen_mean_error: float = math.nan

    def __getitem__(self, name: str) -> float:
        return float(getattr(self, name))

    def interval(self, name: str) -> tuple[float, float] | None:
        """None if there is none, or if it has no width."""
        low, high = self.intervals.get(name, (math.nan, math.nan))
        return (low, high) if high - low > 1e-9 * abs(high) else None

    def text(self, name: str, decimals: int = 2) -> str:
        """A score, with its interval in brackets if it has one."""
        ends = " to ".join(spelt(name, end) for end in self.interval(name) or ())
        return spelt(name, self[name], decimals) + (f" ({ends})" if ends else "")


@dataclass(frozen=True)
class Lead:
    """By how much a model's headline score is better than a baseline's, on the same hits."""

    value: float
    low: float  # the ends of its interval; NaN with too few specimens
    high: float


@dataclass(frozen=True)
class AlarmReplay:
    """Whether an alarm would have come in time, on specimens that the model has not seen."""

    alarms: tuple[str, ...]
    hold_s: float
    earliest_share: float  # of the peak load: an alarm below it is far too early
    # A row per specimen: specimen, peak_s, and under each prefix of ALARM_PREFIXES that applies,
    # alarm_s, lead_s, load_share and outcome.
    specimens: Table

    @property
    def summary(self) -> Table:
        """A row for the alarm and each baseline: its outcomes, and the medians of timely alarms."""
        rows = []
        for name, prefix in ALARM_PREFIXES.items():
            if (outcome := self.specimens.get(f"{prefix}outcome")) is not None:
                row: dict[str, Any] = {"warning": name}
                row |= {each.replace(" ", "_"): np.sum(outcome == each) for each in OUTCOMES}
                for column in ("lead_s", "load_share"):
                    values = self.specimens[prefix + column][outcome == IN_TIME]
                    row[f"median_{column}"] = np.median(values) if len(values) else math.nan
                rows.append(row)
        return table_of_rows(rows)


@dataclass(frozen=True)
class Evaluation(Result):
    """One model's scores on hits that did not train it."""

    name: str  # the model file's name
    kind: str
    target: str
    classes: tuple[str, ...]
    split: SplitMethod  # what was really held out: "specimen" only if none of them trained
    folds: int  # 0 for the model's own held-out hits
    caveat: str  # in plain words, what this split can and cannot show
    train_specimens: tuple[str, ...]
    scores: Scores  # per hit
    baselines: dict[str, Scores]  # majority or constant, and those of BASELINE_NAMES that apply
    specimens: Table  # specimen, hits, its scores, score_without it, remark, doubt, truth, verdict
    specimen_scores: Scores | None  # of the verdicts; None if the target changes during a test
    hits: Table  # hit_id, specimen, channel, time_s, truth, and the columns of a prediction
    inputs: Table  # a sample of the scored hits: truth, and the model's features
    curves: Table  # the model's learning curves
    choice: Choice | None  # the model's selection
    noise_sweep: Table = field(default_factory=dict)  # snr_db and the scores at each
    embeddings: dict[str, Table] = field(default_factory=dict)  # t-SNE by layer: x, y, truth
    importance: Table = field(default_factory=dict)  # a row per group of correlated inputs
    warnings: AlarmReplay | None = None
    leads: dict[str, Lead] = field(default_factory=dict)  # over each baseline, at 95 %
    mismatch: str = ""  # a difference of set-up that the score may rest on

    @property
    def score_names(self) -> dict[str, str]:
        return SCORE_NAMES[task_name(self.classes)]

    @property
    def headline(self) -> str:
        """The name of the main score."""
        return next(iter(self.score_names))

    def shown(self) -> dict[str, object]:
        name, baselines = self.headline, self.baselines.items()
        return {
            self.name: f"{self.kind.upper()} for {self.target}, split: {self.split}",
            self.score_names[name]: self.scores.text(name),
            **{f"baseline: {BASELINE_NAMES[key]}": each.text(name) for key, each in baselines},
            "mismatch": self.mismatch,
        }


@dataclass(frozen=True)
class Evaluations:
    models: tuple[Evaluation, ...]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.models))


@dataclass(frozen=True)
class Predictions(Result):
    target: str
    classes: tuple[str, ...]
    # hit_id, specimen, channel, time_s, labels, predicted, familiar, applicable, trained_on, and
    # either probability_<class> or predicted_low and predicted_high
    hits: Table
    verdicts: Table  # a row per specimen or, if the target changes, per stretch of its time
    validation: Validation | None = None  # the model's own

    def shown(self) -> dict[str, object]:
        rows = zip(self.verdicts["specimen"], self.verdicts["verdict"], strict=True)
        changes = (f"{specimen} {said}" for (specimen, said), _ in groupby(rows))
        return super().shown() | {"outcome": list(changes)}
