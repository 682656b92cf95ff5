"""The multi-scale CNN. Between blocks, values are shaped (time, channels, windows)."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli.learning.models.neural.attention import ATTENTIONS, Eca
from aecli.learning.models.neural.dropout import Dropout
from aecli.learning.models.neural.filter_bank import band_count
from aecli.learning.models.neural.fused import BlockShape, fused_block, padding_for
from aecli.settings.models import Activation, Architecture

# Each activation as torch has it, and as the fused block's (slope, depth, leak).
_ACTIVATIONS: dict[Activation, tuple[Callable[[Tensor], Tensor], tuple[float, float, float]]] = {
    "selu": (functional.selu, (1.0507009873554805, 1.7580993408473766, 0.0)),
    "relu": (functional.relu, (1.0, 0.0, 0.0)),
    "elu": (functional.elu, (1.0, 1.0, 0.0)),
    "leaky-relu": (functional.leaky_relu, (1.0, 0.0, 0.01)),
}


class Block(nn.Module):
    """A padded convolution, the activation, attention and a max-pool."""

    def __init__(
        self, widths: tuple[int, int], kernel: int, stride: int, pool: int, layout: Architecture
    ) -> None:
        super().__init__()
        inputs, outputs = widths
        # LeCun's variance, which SELU presumes.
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
        first = Block((band_count(kernel), layout.widths[0]), layout.inner_kernel, 1, 2, layout)
    else:
        pool = 2 * max(layout.branch_strides) // stride  # so that all branches end equally long
        first = Block((1, layout.widths[0]), kernel, stride, pool, layout)
    later = itertools.pairwise(layout.widths)
    return nn.Sequential(first, *(Block(pair, layout.inner_kernel, 1, 2, layout) for pair in later))


class Network(nn.Module):
    """Parallel branches, joined; a bidirectional LSTM; the mean over time; a linear layer.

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
        return torch.cat(
            [each(part).mT for each, part in zip(self.branches, parts, strict=True)], 2
        )

    def pooled(self, middle: Tensor) -> Tensor:
        if self.lstm is not None:
            with torch.autocast(middle.device.type, enabled=False):  # a recurrence needs float32
                middle, _ = self.lstm(middle.float())
        return middle.mean(dim=0)

    def forward(self, x: Tensor, dropout: Dropout | None = None) -> Tensor:
        pooled = self.pooled(self.middle(x))
        outputs: Tensor = self.output(dropout(pooled) if dropout else pooled)
        return outputs
