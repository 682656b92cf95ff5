"""The layers of the two networks: the multilayer perceptron, and the multi-scale CNN.

Between the CNN's blocks, values are shaped (time, channels, windows). Its attention modules take
(time, windows, channels).
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli.learning.models.neural.fused import BlockShape, fused_block, padding_for
from aecli.learning.models.neural.inputs import band_count
from aecli.settings.models import Activation, Architecture, Attention

_REDUCTION = 4
_CBAM_KERNEL = 7

# Each activation as torch has it, and as the fused block's (slope, depth, leak).
_ACTIVATIONS: dict[Activation, tuple[Callable[[Tensor], Tensor], tuple[float, float, float]]] = {
    "selu": (functional.selu, (1.0507009873554805, 1.7580993408473766, 0.0)),
    "relu": (functional.relu, (1.0, 0.0, 0.0)),
    "elu": (functional.elu, (1.0, 1.0, 0.0)),
    "leaky-relu": (functional.leaky_relu, (1.0, 0.0, 0.01)),
}


@dataclass(frozen=True)
class Dropout:
    """Reproducible dropout. It has its own generator, since all threads share that of torch."""

    random: np.random.Generator
    share: float

    def __call__(self, x: Tensor) -> Tensor:
        """Set each value to 0 with probability p = `share`, and divide the others by 1 − p."""
        if self.share == 0:
            return x
        kept = self.random.random(x.shape, np.float32) >= self.share
        return x * torch.from_numpy(kept * np.float32(1 / (1 - self.share))).to(x.device)


class Perceptron(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))

    def forward(self, x: Tensor, dropout: Dropout | None = None) -> Tensor:
        for index, layer in enumerate(self.layers):
            if index:
                x = dropout(x.relu()) if dropout else x.relu()
            x = layer(x)
        return x


def eca_kernel(channels: int) -> int:
    """The odd number nearest (log₂ C + 1) / 2, the larger on a tie."""
    return 2 * int((math.log2(channels) + 1) / 4) + 1


def _bottleneck(channels: int) -> nn.Module:
    narrow = max(channels // _REDUCTION, 1)
    return nn.Sequential(nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels))


class Eca(nn.Module):
    """Efficient channel attention: one small convolution across the channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        size = eca_kernel(channels)
        self.weight = nn.Parameter(torch.empty(size).uniform_(-(size**-0.5), size**-0.5))
        offsets = torch.arange(channels) - torch.arange(channels)[:, None]
        self.bands: Tensor
        bands = offsets[..., None] == torch.arange(size) - size // 2
        self.register_buffer("bands", bands.float(), persistent=False)

    def mixing(self) -> Tensor:
        """The convolution as a banded matrix."""
        return self.bands @ self.weight

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(x.mean(dim=0) @ self.mixing().T)


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = _bottleneck(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.mix(x.mean(dim=0)))


class Cbam(nn.Module):
    """The convolutional block attention module: a gate per channel, and then one per step."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = _bottleneck(channels)
        self.over_time = nn.Conv1d(2, 1, _CBAM_KERNEL, padding="same", bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.mix(x.mean(dim=0)) + self.mix(x.amax(dim=0)))
        summary = torch.stack([x.mean(dim=2).T, x.amax(dim=2).T], dim=1)
        return x * torch.sigmoid(self.over_time(summary)).permute(2, 0, 1)


class CoordinateAttention(nn.Module):
    """Coordinate attention on an image one row high: a gate per channel, and one per position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // _REDUCTION, 1)
        self.squeeze = nn.Linear(channels, narrow)
        self.overall = nn.Linear(narrow, channels)
        self.local = nn.Linear(narrow, channels)

    def forward(self, x: Tensor) -> Tensor:
        overall = self.overall(functional.hardswish(self.squeeze(x.mean(dim=0))))
        local = self.local(functional.hardswish(self.squeeze(x)))
        return x * torch.sigmoid(overall) * torch.sigmoid(local)


ATTENTIONS: dict[Attention, Callable[[int], nn.Module]] = {
    "eca": Eca,
    "se": SqueezeExcitation,
    "cbam": Cbam,
    "coordinate": CoordinateAttention,
    "none": nn.Identity,
}


class ConvolutionBlock(nn.Module):
    """A padded convolution, the activation, attention and a max-pool."""

    def __init__(
        self, widths: tuple[int, int], kernel: int, stride: int, pool: int, layout: Architecture
    ) -> None:
        super().__init__()
        inputs, outputs = widths
        # LeCun initialisation, with a variance of 1 / fan-in, which SELU assumes.
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel) * (inputs * kernel) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.activation, curve = _ACTIVATIONS[layout.activation]
        self.shape = BlockShape(stride, pool, curve)
        self.attention = ATTENTIONS[layout.attention](outputs)

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.attention, Eca) and x.is_cpu and not torch.is_autocast_enabled("cpu"):
            return fused_block(self.shape, x, self.weight, self.bias, self.attention.mixing())
        stride, pool, _ = self.shape
        x = functional.pad(x.permute(2, 1, 0), padding_for(self.weight.shape[2], stride))
        x = self.activation(functional.conv1d(x, self.weight, self.bias, stride))
        x = self.attention(x.permute(2, 0, 1)).permute(1, 2, 0)
        return functional.max_pool1d(x, pool).permute(2, 1, 0)


def _branch(kernel: int, stride: int, layout: Architecture) -> nn.Module:
    """The blocks of one scale. Its kernel and stride are the filter bank's, if there is one."""
    if layout.filter_bank:
        first = ConvolutionBlock(
            (band_count(kernel), layout.widths[0]), layout.inner_kernel, 1, 2, layout
        )
    else:
        pool = 2 * max(layout.branch_strides) // stride  # so that all branches end equally long
        first = ConvolutionBlock((1, layout.widths[0]), kernel, stride, pool, layout)
    later = itertools.pairwise(layout.widths)
    return nn.Sequential(
        first, *(ConvolutionBlock(pair, layout.inner_kernel, 1, 2, layout) for pair in later)
    )


class Network(nn.Module):
    """The CNN: parallel branches, a bidirectional LSTM, a mean over time and a linear layer.

    It takes (windows, time, channels): the filter bank's bands, or one channel of samples.
    """

    def __init__(self, layout: Architecture, outputs: int) -> None:
        super().__init__()
        self.bands = [band_count(kernel) for kernel in layout.kernels if layout.filter_bank]
        scales = zip(layout.kernels, layout.branch_strides, strict=True)
        self.branches = nn.ModuleList(_branch(kernel, stride, layout) for kernel, stride in scales)
        width = len(layout.kernels) * layout.widths[-1]
        self.lstm = nn.LSTM(width, layout.lstm_width, bidirectional=True) if layout.lstm else None
        self.output = nn.Linear(2 * layout.lstm_width if layout.lstm else width, outputs)

    def middle(self, x: Tensor) -> Tensor:
        """The joined branches, shaped (time, windows, channels)."""
        x = x.permute(1, 2, 0)
        parts = torch.split(x, self.bands, dim=1) if self.bands else [x] * len(self.branches)
        outputs = [branch(part).mT for branch, part in zip(self.branches, parts, strict=True)]
        return torch.cat(outputs, dim=2)

    def pooled(self, middle: Tensor) -> Tensor:
        if self.lstm is not None:
            with torch.autocast(middle.device.type, enabled=False):  # a recurrence needs float32
                middle, _ = self.lstm(middle.float())
        return middle.mean(dim=0)

    def forward(self, x: Tensor, dropout: Dropout | None = None) -> Tensor:
        pooled = self.pooled(self.middle(x))
        outputs: Tensor = self.output(dropout(pooled) if dropout else pooled)
        return outputs
