"""Settings of `evaluate` and `predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from aecli.settings.base import Settings, setting
from aecli.settings.models import require_device
from aecli.settings.monitor import ALARM, AlarmSettings
from aecli.settings.needs import CNN, NETWORK


@dataclass(frozen=True, kw_only=True)
class PredictSettings(Settings):
    """Apply a model to new specimens, and give a verdict on each.

    A raw file goes through the same steps as the model's training data, with the same settings.
    The flags of acquire add what only this file needs, such as --run.

    Each hit gets a class with probabilities, or a number with an interval, and a mark that says
    whether it resembles the training data. aecli export writes these as CSV. For stages, the
    verdict is given over time. It is undecided if the model does not apply to the data, or if no
    class stands out.

    \b
    Example:
      aecli predict svm.h5 new-core.tradb -o predictions.h5
    """

    allow_mismatch: bool = setting(
        False, "Accept data whose set-up differs from that of the model's training data."
    )
    device: str = setting(
        "auto", "Where a network runs: auto, cpu, cuda or cuda:N.", needs=NETWORK, met=("cpu",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_device(self.device)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(AlarmSettings, PredictSettings):
    """Score a model on hits that did not train it.

    Give it the files that the model was trained on, new ones, or both: training hits are
    recognised and left out. Several models are set side by side. With --alarm, it also says
    whether that alarm would have warned of each held-out specimen's peak load.

    \b
    Example:
      aecli evaluate svm.h5 features/*.h5 -o scores.h5 --report report.html
      aecli evaluate svm.h5 cnn.h5 features/*.h5 hits/*.h5 -o scores.h5 --folds 5
      aecli evaluate svm.h5 features/*.h5 -o scores.h5 --folds 5 --alarm 'predicted > 0.8'
    """

    headings: ClassVar = {
        "Replaying an alarm": "alarm hold_s earliest_share",
        "Further studies of the model": "forest importance noise_sweep_db tsne",
    }

    report: Path | None = setting(None, "Also write the report to this HTML file.")
    folds: int | None = setting(
        None,
        "Cross-validate instead: repeat the selection and the training in this many folds of "
        "whole specimens.",
        at_least=2,
        at_most=1000,
    )
    earliest_share: float = setting(
        0.5,
        "An alarm that comes before the load has reached this share of its peak counts as too "
        "early.",
        at_least=0,
        at_most=1,
        needs=ALARM,
    )
    forest: bool = setting(True, "Score a random forest on the same hits, as a baseline.")
    importance: bool = setting(
        True,
        "Measure which features a model relies on, by shuffling each group of correlated features.",
    )
    noise_sweep_db: tuple[float, ...] = setting(
        (0.0, -3.0, -6.0, -9.0),
        "Signal-to-noise ratios, in dB, at which a CNN is also scored, on up to 20,000 hits.",
        may_be_empty=True,
        needs=CNN,
        met=((),),
    )
    tsne: bool = setting(True, "Map a CNN's input, middle layer and pooled output by t-SNE.")
    seed: int = setting(0, "The seed of the folds, the noise and t-SNE.", at_least=0, at_most=2**31)
