"""The multi-scale CNN. Inside, values are shaped (time, windows, channels).

The LSTM wants that order, the CPU's convolutions take it without copying, and pooling runs along
contiguous rows.
"""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli.models.neural.attention import ATTENTIONS, ChannelGate
from aecli.models.neural.fused import Curve, activate_and_pool
from aecli.models.neural.training import Dropout, no_dropout
from aecli.settings.train_cnn import Activation, Architecture

_ACTIVATIONS: dict[Activation, tuple[Callable[[Tensor], Tensor], Curve]] = {
    "selu": (functional.selu, Curve(1.0507009873554805, 1.7580993408473766, 0.0)),
    "relu": (functional.relu, Curve(1.0, 0.0, 0.0)),
    "elu": (functional.elu, Curve(1.0, 1.0, 0.0)),
    "leaky-relu": (functional.leaky_relu, Curve(1.0, 0.0, 0.01)),
}


class Block(nn.Module):
    """A padded convolution, the activation, attention and a max-pool."""

    def __init__(
        self, widths: tuple[int, int], kernel: int, stride: int, pool: int, layout: Architecture
    ) -> None:
        super().__init__()
        inputs, outputs = widths
        self.stride, self.pool = stride, pool
        self.padding = (kernel - stride) // 2, (kernel - stride + 1) // 2
        # LeCun's variance, which SELU presumes.
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel) * (inputs * kernel) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.activation, self.curve = _ACTIVATIONS[layout.activation]
        self.attention = ATTENTIONS[layout.attention](outputs)

    def _convolve(self, x: Tensor) -> Tensor:
        _, inputs, kernel = self.weight.shape
        if inputs == 1:  # one matrix product beats the library's convolution of a single channel
            patches = functional.pad(x[..., 0].T, self.padding).unfold(1, kernel, self.stride)
            patches = patches.transpose(0, 1).contiguous()
            return functional.linear(patches, self.weight[:, 0], self.bias)
        before, after = self.padding
        if after > before:
            x = functional.pad(x, (0, 0, 0, 0, 0, 1))
        image = x[None].permute(0, 3, 1, 2)
        y = functional.conv2d(image, self.weight[..., None], self.bias, padding=(before, 0))
        return y.permute(0, 2, 3, 1).squeeze(0)

    def forward(self, x: Tensor) -> Tensor:
        x = self._convolve(x)
        if isinstance(self.attention, ChannelGate) and x.is_cpu and x.dtype == torch.float32:
            return self.attention.gated(*activate_and_pool(x, self.curve, self.pool))
        x = self.attention(self.activation(x))
        steps = len(x) // self.pool
        return x[: steps * self.pool].reshape(steps, self.pool, *x.shape[1:]).amax(dim=1)


class Network(nn.Module):
    """Parallel branches, joined; a bidirectional LSTM; the mean over time; a linear layer."""

    def __init__(self, layout: Architecture, classes: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList()
        for kernel, stride in zip(layout.kernels, layout.branch_strides, strict=True):
            first_pool = 2 * max(layout.branch_strides) // stride  # so that all end equally long
            blocks = [Block((1, layout.widths[0]), kernel, stride, first_pool, layout)]
            for widths in itertools.pairwise(layout.widths):
                blocks.append(Block(widths, layout.inner_kernel, 1, 2, layout))
            self.branches.append(nn.Sequential(*blocks))
        width = len(layout.kernels) * layout.widths[-1]
        self.lstm = nn.LSTM(width, layout.lstm_width, bidirectional=True) if layout.lstm else None
        self.output = nn.Linear(2 * layout.lstm_width if layout.lstm else width, classes)

    def middle(self, windows: Tensor) -> Tensor:
        """The joined branches, for `windows` shaped (windows, samples)."""
        return torch.cat([branch(windows.T[..., None]) for branch in self.branches], dim=2)

    def pooled(self, middle: Tensor) -> Tensor:
        if self.lstm is not None:
            with torch.autocast(middle.device.type, enabled=False):  # a recurrence needs float32
                middle, _ = self.lstm(middle.float())
        return middle.mean(dim=0)

    def forward(self, windows: Tensor, dropout: Dropout = no_dropout) -> Tensor:
        logits: Tensor = self.output(dropout(self.pooled(self.middle(windows))))
        return logits
