"""The settings of `select` and `cluster`, and those that every command with a target has."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from aecli.errors import UsageError
from aecli.settings.base import Settings, setting
from aecli.settings.needs import UNSCALED, Need

SplitMethod = Literal["specimen", "blocks", "random", "none"]
TaskName = Literal["classes", "number"]

_DRAWN = Need(
    "with --test-specimens or --split none",
    lambda given: not given.test_specimens and given.split != "none",
)


@dataclass(frozen=True, kw_only=True)
class LearningSettings(Settings):
    headings: ClassVar = {"The split": "split test_share test_specimens seed allow_mismatch"}

    target: str | None = setting(None, "The label or column to learn.")
    task: TaskName | None = setting(
        None,
        "Whether the target is classes or a number. By default it is a number if it is numeric "
        "and has over 20 values, or a different value for nearly every specimen.",
    )
    split: SplitMethod | None = setting(
        None,
        "What to hold out for scoring: whole specimens (the default), blocks of time, random "
        "hits, or nothing. With --selection, that file's split is used.",
    )
    test_share: float = setting(0.3, "The share to hold out.", above=0, at_most=0.9, needs=_DRAWN)
    test_specimens: tuple[str, ...] | None = setting(
        None, "Hold out exactly these specimens, instead of a random choice."
    )
    seed: int = setting(
        0, "The seed of the split and of all other random choices.", at_least=0, at_most=2**31
    )
    allow_mismatch: bool = setting(
        False,
        "Train even if the classes differ in their set-up, such as the threshold. The model may "
        "then learn the set-up instead of the target.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.test_specimens and self.split not in (None, "specimen"):
            finding = f"--test-specimens does not go with --split {self.split}"
            raise UsageError(finding, "Give only one of them")


@dataclass(frozen=True, kw_only=True)
class FeatureLearningSettings(LearningSettings):
    features: tuple[str, ...] | None = setting(
        None,
        "The columns to use. By default, the AE features, except those that measure the set-up. "
        "The recent_ features are included if the target changes during a test and whole "
        "specimens are held out.",
    )
    log_scale: bool = setting(
        True, "Take logarithms of heavy-tailed features first.", needs=UNSCALED
    )


@dataclass(frozen=True, kw_only=True)
class FeatureModelSettings(FeatureLearningSettings):
    selection: Path | None = setting(
        None,
        "The output of aecli select: use its features, target and split.",
        excludes=("features",),
    )


Method = Literal["sensitivity", "two-step", "pearson", "pca"]
Clusterer = Literal["auto", "k-means", "ward", "gaussian-mixture"]


def _of(method: Method) -> Need:
    return Need(f"without --method {method}", lambda given: given.method == method or given.compare)


_UNTUNED = Need("with --tune, which chooses it", lambda given: not given.tune)
_UNCOUNTED = Need("with --keep", lambda given: not given.keep)


@dataclass(frozen=True, kw_only=True)
class SelectSettings(FeatureLearningSettings):
    """Split the hits, and choose the most informative features.

    Only the training hits are looked at. Give the output to train-svm or train-mlp as
    --selection, and they use its features, target and split.

    \b
    Example:
      aecli select features/*.h5 -o selection.h5 --target stage --compare
    """

    headings: ClassVar = {
        "With --method sensitivity": "beta_limit",
        "With --method two-step": "mean_gap r_limit e_share clusterer",
        "With --method pearson": "correlation_limit",
        "With --method pca": "components standardise",
    }

    method: Method = setting("sensitivity", "How features are chosen.")
    keep: int | None = setting(
        None,
        "Keep this many features, whatever the limits: the best by beta (sensitivity) or by E "
        "(two-step).",
        at_least=1,
        excludes=("tune",),
    )
    tune: bool = setting(
        False, "Choose the method's limits by an SVM's score in folds of the training hits."
    )
    compare: bool = setting(
        False, "Also score all four methods, and no selection, with one SVM on the same folds."
    )
    beta_limit: float | None = setting(
        None,
        "Keep a feature whose share beta, from 0 to 1, is at least this. By default, "
        "0.35 / the number of features.",
        at_least=0,
        at_most=1,
        needs=(_of("sensitivity"), _UNTUNED, _UNCOUNTED),
    )
    mean_gap: float = setting(
        0.09,
        "Neighbouring classes are alike if their means (0..1) differ by less than this.",
        at_least=0,
        at_most=1,
        needs=(_of("two-step"), _UNTUNED),
    )
    r_limit: float | None = setting(
        None,
        "Drop a feature with more pairs of alike classes than this. By default, "
        "3/4 of (classes - 1).",
        at_least=0,
        needs=_of("two-step"),
    )
    e_share: float = setting(
        0.375,
        "Drop a feature whose error E is at least this share of the error of guessing.",
        above=0,
        needs=(_of("two-step"), _UNTUNED, _UNCOUNTED),
    )
    clusterer: Clusterer = setting(
        "auto",
        "The method that clusters each feature. auto takes the one with the best silhouette.",
        needs=_of("two-step"),
    )
    correlation_limit: float = setting(
        0.85,
        "Drop features until no pair has this |r| or more.",
        above=0,
        at_most=1,
        needs=(_of("pearson"), _UNTUNED),
    )
    components: int = setting(
        4, "The number of components to keep.", at_least=1, needs=(_of("pca"), _UNTUNED)
    )
    standardise: bool = setting(
        True, "Scale each feature to unit variance first.", needs=_of("pca")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep and self.method in ("pearson", "pca") and not self.compare:
            other = "--components" if self.method == "pca" else "--correlation-limit"
            raise UsageError(f"--keep does not go with --method {self.method}", f"Use {other}")


_MOST_CLUSTERS = 20
_UNDECIDED = Need(
    "when --clusters is higher", lambda given: (given.clusters or 0) <= given.max_clusters
)


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(Settings):
    """Group hits by their features, with no labels.

    All the hits go into one file, with the label 'cluster'. The command chooses the number of
    clusters, and says whether they are well separated, and whether they stay the same when a
    specimen is left out.

    \b
    Example:
      aecli cluster results/features/*.h5 results/labelled/*.h5 -o clusters.h5
      aecli plot clusters.h5 --kind clusters -o clusters.png
    """

    clusters: int | None = setting(
        None,
        "The number of clusters. By default, the highest at which all of them are well separated.",
        at_least=2,
        at_most=_MOST_CLUSTERS,
    )
    max_clusters: int = setting(
        8,
        "The highest number of clusters to try.",
        at_least=2,
        at_most=_MOST_CLUSTERS,
        needs=_UNDECIDED,
    )
    method: Literal["k-means", "gaussian-mixture"] = setting(
        "k-means", "A mixture is slower, and suits clusters of unequal size or shape."
    )
    features: tuple[str, ...] | None = setting(
        None, "The columns to cluster on. By default, the features of the single hit."
    )
    allow_mismatch: bool = setting(
        False, "Pool specimens that were recorded or processed with different settings."
    )
    seed: int = setting(0, "The seed of all random choices.", at_least=0, at_most=2**32 - 1)
