"""Splits, selections, models and what comes of applying a model."""

from dataclasses import dataclass, field
from typing import Any, Literal

from aecli.records.tables import Array, Table
from aecli.settings.learning import SplitMethod

ModelKind = Literal["svm", "mlp", "cnn"]


@dataclass(frozen=True)
class Split:
    """Which hits may train, by `hit_id`. All others are for scoring."""

    method: SplitMethod
    confounded: bool  # some class has one specimen, so class and specimen cannot be told apart
    train_ids: Array
    test_ids: Array
    train_specimens: tuple[str, ...]
    test_specimens: tuple[str, ...]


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
    """What a selector made of the candidate features."""

    selected: tuple[str, ...]  # features or, for PCA, pc1, pc2, …
    figures: Table  # a row per candidate: feature, kept, reason, and the method's own figures
    limits: dict[str, float]  # by column of `figures`: the limit that it was held against
    class_means: Array  # (candidates, classes), with each candidate scaled to 0..1
    details: dict[str, Table] = field(default_factory=dict)  # such as silhouettes
    projection: Scaling | None = None  # for PCA: the whole way from columns to components


@dataclass(frozen=True)
class Selection:
    method: str
    target: str
    classes: tuple[str, ...]
    choice: Choice
    split: Split
    settings: dict[str, Any]  # enough to select again within each fold
    comparison: Table = field(default_factory=dict)  # a row per method, if they were compared


@dataclass(frozen=True)
class Fitted:
    """A trained classifier as arrays and JSON."""

    arrays: dict[str, Array]
    config: dict[str, Any]
    curves: Table = field(default_factory=dict)  # a row per epoch, or per setting tried


@dataclass(frozen=True)
class Conditions:
    """How hits were recorded, cut and measured. Features compare only under equal conditions."""

    sample_rates_hz: tuple[float, ...]  # empty if unknown
    threshold_db: tuple[float, float] | None  # lowest and highest; None if unknown or adaptive
    settings: dict[str, Any]  # the convention, and the settings of detection and extraction


@dataclass(frozen=True)
class Model:
    kind: ModelKind
    target: str
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]  # training hits
    fitted: Fitted
    sharpness: float  # probabilities are the softmax of this times the classifier's scores
    over_time: bool  # a specimen passes through the classes, as with stages
    candidates: tuple[str, ...]  # the features on offer, before any selection
    scaling: Scaling | None  # None for a CNN
    selection: Selection | None
    split: Split
    settings: dict[str, Any]  # enough to train again within each fold
    conditions: Conditions  # of the training hits


@dataclass(frozen=True)
class Scores:
    accuracy: float
    balanced_accuracy: float
    matthews: float
    per_class: Table  # class, precision, recall, f1, support
    confusion: Array  # rows are true classes, columns predicted ones
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95 %, by score


@dataclass(frozen=True)
class Evaluation:
    """One model's scores on hits that did not train it."""

    name: str  # the model file's name
    kind: ModelKind
    target: str
    classes: tuple[str, ...]
    split: SplitMethod  # what was really held out: "specimen" only if none of them trained
    folds: int  # 0 for the model's own held-out hits
    caveat: str  # in plain words, what this split can and cannot show
    train_specimens: tuple[str, ...]
    scores: Scores  # per hit
    baselines: dict[str, Scores]  # "majority" and, where it can be fitted, "forest"
    specimens: Table  # specimen, hits, accuracy, balanced_accuracy, truth, verdict
    specimen_scores: Scores | None  # of the verdicts; None if specimens have several classes
    hits: Table  # hit_id, specimen, channel, time_s, truth, predicted, probability_<class>
    inputs: Table  # a sample of the scored hits: truth, and the model's features
    curves: Table  # the model's learning curves
    choice: Choice | None  # the model's selection
    noise_sweep: Table = field(default_factory=dict)  # snr_db and the scores at each
    embeddings: dict[str, Table] = field(default_factory=dict)  # t-SNE by layer: x, y, truth


@dataclass(frozen=True)
class Evaluations:
    models: tuple[Evaluation, ...]


@dataclass(frozen=True)
class Predictions:
    target: str
    classes: tuple[str, ...]
    # hit_id, specimen, channel, time_s, labels, predicted, probability_<class>, trained_on
    hits: Table
    # A row per specimen or, for stages, per stretch of its time:
    # specimen, start_s, end_s, hits, verdict, probability, share
    verdicts: Table
