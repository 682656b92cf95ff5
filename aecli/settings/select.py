"""Settings of `select`."""

from dataclasses import dataclass
from typing import Literal

from aecli.errors import UsageError
from aecli.settings.base import setting
from aecli.settings.learning import FeatureLearningSettings

Method = Literal["sensitivity", "two-step", "pearson", "pca"]
Clusterer = Literal["auto", "k-means", "ward", "gaussian-mixture"]

# By method: the limits that --keep and --tune replace, and its other settings.
_LIMITS = {
    "sensitivity": ("beta_limit",),
    "two-step": ("mean_gap", "e_share"),
    "pearson": ("correlation_limit",),
    "pca": ("components",),
}
_OTHERS = {"two-step": ("r_limit", "clusterer"), "pca": ("standardise",)}


@dataclass(frozen=True, kw_only=True)
class SelectSettings(FeatureLearningSettings):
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
        "Sensitivity: keep a feature whose share beta (0..1) is at least this. By default, "
        "0.35 / the number of features.",
        at_least=0,
        at_most=1,
    )
    mean_gap: float = setting(
        0.09,
        "Two-step: neighbouring classes are alike if their means (0..1) differ by less than this.",
        at_least=0,
        at_most=1,
    )
    r_limit: float | None = setting(
        None,
        "Two-step: drop a feature with more pairs of alike classes than this. By default, "
        "3/4 of (classes - 1).",
        at_least=0,
    )
    e_share: float = setting(
        0.375,
        "Two-step: drop a feature whose error E is this share of guessing's, or more.",
        above=0,
    )
    clusterer: Clusterer = setting(
        "auto", "Two-step: what clusters each feature. auto chooses by the silhouettes."
    )
    correlation_limit: float = setting(
        0.85, "Pearson: drop features until no pair has this |r| or more.", above=0, at_most=1
    )
    components: int = setting(4, "PCA: the number of components to keep.", at_least=1)
    standardise: bool = setting(True, "PCA: scale each feature to unit variance first.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep and self.method in ("pearson", "pca") and not self.compare:
            other = "--components" if self.method == "pca" else "--correlation-limit"
            raise UsageError(f"--keep does not go with --method {self.method}", f"Use {other}")

    def refuse_idle(self) -> None:
        super().refuse_idle()
        for method, limits in _LIMITS.items():
            if method != self.method and not self.compare:
                names = (*limits, *_OTHERS.get(method, ()))
                self.refuse_unused(names, f"with --method {self.method}")
            if self.tune:
                self.refuse_unused(limits, "with --tune, which chooses it")
        if self.keep:
            self.refuse_unused(["beta_limit", "e_share"], "with --keep")
