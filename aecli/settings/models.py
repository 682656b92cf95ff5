"""The settings of the `train-*` commands."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from aecli.errors import UsageError
from aecli.settings.base import Settings, setting
from aecli.settings.learning import FeatureModelSettings, LearningSettings
from aecli.settings.needs import Need


@dataclass(frozen=True, kw_only=True)
class SvmSettings(FeatureModelSettings):
    """Train a support vector machine on features.

    The kernel is an RBF, classes are weighted equally, and C and gamma are tuned in folds of the
    training specimens. The held-out specimens are left for aecli evaluate.

    \b
    Example:
      aecli train-svm features/*.h5 -o svm.h5 --target moisture --selection selection.h5
      aecli train-svm features/*.h5 -o share.h5 --target load_share --task number
    """

    headings: ClassVar = {"The kernel": "c gamma exact_up_to landmarks"}

    c: tuple[float, ...] = setting(
        (0.3, 1.0, 3.0, 10.0, 100.0),
        "The values of the penalty C to try in the inner folds.",
        above=0,
    )
    gamma: tuple[float, ...] = setting(
        (0.1, 0.3, 1.0, 3.0),
        "The values of gamma to try, as multiples of 1 / the inputs' total variance.",
        above=0,
    )
    exact_up_to: int | None = setting(
        None,
        "With more training hits than this, the kernel is approximated. By default 20,000 for "
        "classes, and 6,000 for a number.",
        at_least=1,
    )
    landmarks: int = setting(
        600,
        "The number of hits on which the kernel is approximated. Each takes up to 0.5 MB of "
        "memory.",
        at_least=2,
        at_most=10_000,
    )


MOST_NETWORKS = 32
INNER_FOLDS = 4  # at most
_FOLDS = Need(
    f"above {INNER_FOLDS}, the most inner folds", lambda given: given.fold_networks <= INNER_FOLDS
)


def require_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise UsageError(f"--device cannot be '{name}'", "Give auto, cpu, cuda or cuda:N")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(LearningSettings):
    headings: ClassVar = {
        "Training": (
            "patience batch_size learning_rate weight_decay dropout fold_networks whole_networks"
        ),
    }

    epochs: int | None = setting(
        None,
        "Passes over the training hits. By default, more for a small set and fewer for a huge one.",
        at_least=1,
        at_most=100_000,
    )
    patience: int | None = setting(
        None,
        "Stop after this many epochs with no better validation loss, and keep the best epoch. "
        "By default all epochs run, at a falling learning rate.",
        at_least=1,
    )
    batch_size: int = setting(128, "Hits in each step.", at_least=1, at_most=65_536)
    learning_rate: float = setting(0.005, "Adam's highest step size.", above=0, at_most=1)
    weight_decay: float = setting(0.05, "Decoupled weight decay.", at_least=0, at_most=10)
    dropout: float = setting(
        0.2, "The share of units dropped in training.", at_least=0, at_most=0.9
    )
    fold_networks: int = setting(
        INNER_FOLDS,
        f"Networks that each leave out one of up to {INNER_FOLDS} inner folds for validation.",
        at_least=1,
        at_most=MOST_NETWORKS // 2,
        needs=_FOLDS,
    )
    whole_networks: int = setting(
        2,
        "Networks that train on all the training hits. An MLP is their mean, and a CNN the mean "
        "of these and the fold networks.",
        at_least=0,
        at_most=MOST_NETWORKS // 2,
    )
    device: str = setting(
        "auto",
        "Where to train: auto (a GPU if there is one), cpu, cuda or cuda:N. If the GPU fails, the "
        "CPU takes over. Only on the CPU does a seed give exactly the same model again.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_device(self.device)


def _with_default(name: str, default: float) -> Any:
    """A setting that both networks have, with the MLP's own default."""
    return field(default=default, metadata=TrainingSettings.__dataclass_fields__[name].metadata)


@dataclass(frozen=True, kw_only=True)
class MlpSettings(TrainingSettings, FeatureModelSettings):
    """Train a multilayer perceptron on features.

    It learns classes, which are weighted equally, or a number. If training is killed, the same
    command resumes it.

    \b
    Example:
      aecli train-mlp features/*.h5 -o mlp.h5 --target stage --selection selection.h5
    """

    headings: ClassVar = {"The layers": "hidden_layers hidden_width"}

    # Strong weight decay takes the place of dropout, which biases a predicted number.
    learning_rate: float = _with_default("learning_rate", 0.02)
    weight_decay: float = _with_default("weight_decay", 0.5)
    dropout: float = _with_default("dropout", 0.0)
    hidden_layers: int = setting(2, "Hidden layers, each with ReLU.", at_least=1, at_most=16)
    hidden_width: int = setting(
        64,
        "Units in each hidden layer. 0 stands for the published rule, √(inputs + classes) + 4.",
        at_least=0,
        at_most=2048,
    )


Activation = Literal["selu", "relu", "elu", "leaky-relu"]
Attention = Literal["eca", "se", "cbam", "coordinate", "none"]
WindowScaling = Literal["linear", "asinh", "min-max"]

MOST_WINDOW_SAMPLES = 2**14
MOST_DECIMATION = 64
_MOST_BRANCHES = 8

_LSTM = Need("with --no-lstm", lambda given: given.lstm)
_LATER_BLOCKS = Need(
    "with --no-filter-bank and one block", lambda given: given.filter_bank or len(given.widths) > 1
)


@dataclass(frozen=True, kw_only=True)
class Architecture(Settings):
    """The layers of the CNN. A model file holds these too, and gets the same checks."""

    headings: ClassVar = {
        "The layers": (
            "kernels strides filter_bank widths inner_kernel activation attention lstm lstm_width"
        ),
    }

    kernels: tuple[int, ...] = setting(
        (16, 64, 128),
        "The first kernel of each branch, in window samples. One value gives one scale.",
        at_least=1,
        at_most=1024,
    )
    strides: tuple[int, ...] | None = setting(
        None,
        "The first stride of each branch, or one for all. By default an eighth of the kernel, "
        "rounded down to a power of two.",
        at_least=1,
        at_most=128,
    )
    filter_bank: bool = setting(
        True,
        "Start each branch with fixed band-pass filters of its kernel's length, and take their log "
        "power. Without it, the first block learns its kernels from the samples.",
    )
    widths: tuple[int, ...] = setting(
        (16, 16, 16), "Channels in each block of a branch.", at_least=1, at_most=256
    )
    inner_kernel: int = setting(
        3, "The kernel's length in the later blocks.", at_least=1, at_most=33, needs=_LATER_BLOCKS
    )
    activation: Activation = setting("selu", "The activation function after each convolution.")
    attention: Attention = setting("eca", "The attention module after each activation.")
    lstm: bool = setting(True, "Pass the joined branches through a bidirectional LSTM.")
    lstm_width: int = setting(
        16, "The LSTM's units in each direction.", at_least=1, at_most=512, needs=_LSTM
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.kernels) > _MOST_BRANCHES:
            finding = f"--kernels has {len(self.kernels)} values"
            raise UsageError(finding, f"Give one for each of 1 to {_MOST_BRANCHES} branches")
        if self.strides is not None and len(self.strides) not in (1, len(self.kernels)):
            finding = f"--strides has {len(self.strides)} values for {len(self.kernels)} --kernels"
            raise UsageError(finding, "Give one for each, or one for all")
        for kernel, stride in zip(self.kernels, self.branch_strides, strict=True):
            if stride > kernel or max(self.branch_strides) % stride:
                remedy = "Give --strides that divide the largest and do not exceed their kernels"
                raise UsageError(f"a stride of {stride} does not suit kernel {kernel}", remedy)
        self.require_fit(MOST_WINDOW_SAMPLES)

    @property
    def branch_strides(self) -> tuple[int, ...]:
        if self.strides is None:
            return tuple(1 << max(kernel.bit_length() - 4, 0) for kernel in self.kernels)
        return tuple(self.strides) * (len(self.kernels) // len(self.strides))

    @property
    def shortest_window(self) -> int:
        """The samples that strides and pooling reduce to one step."""
        return max(self.branch_strides) << len(self.widths)

    def require_fit(self, window_samples: int) -> None:
        if window_samples < self.shortest_window:
            raise UsageError(
                f"the strides and {len(self.widths)} blocks leave nothing of "
                f"a window of {window_samples} samples",
                "Give more --window-samples, smaller --strides or fewer --widths",
            )


@dataclass(frozen=True, kw_only=True)
class CnnSettings(Architecture, TrainingSettings):
    """Train a multi-scale convolutional network on waveforms.

    It learns classes, which are weighted equally, or a number. If training is killed, the same
    command resumes it.

    \b
    Example:
      aecli train-cnn hits/*.h5 -o cnn.h5 --target stage
    """

    headings: ClassVar = {"The windows": "decimation scaling augment train_snr_db"}

    window_samples: int | None = setting(
        None,
        "The window's length after decimation. By default, the length that the waveforms of all "
        "training specimens have, up to 1,024.",
        at_least=2,
        at_most=MOST_WINDOW_SAMPLES,
    )
    decimation: int | None = setting(
        None,
        "Low-pass and keep every Nth sample. By default, enough for the window to span the "
        "waveforms, as far as their bandwidth allows.",
        at_least=1,
        at_most=MOST_DECIMATION,
    )
    scaling: WindowScaling | None = setting(
        None,
        "linear keeps amplitude, asinh compresses it, min-max scales each window to 0..1. By "
        "default linear with the filter bank and asinh without.",
    )
    augment: bool = setting(
        True,
        "Vary each training window's gain, and add noise scaled to the data's noise floor, so "
        "that the model copes with more noise. Turn it off if you study differences of a few dB.",
    )
    train_snr_db: float | None = setting(
        None,
        "Add white noise to the training windows at this signal-to-noise ratio, in dB.",
        at_least=-100,
        at_most=200,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_fit(self.window_samples or MOST_WINDOW_SAMPLES)
