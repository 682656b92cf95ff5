"""Attention blocks, on values shaped (time, windows, channels)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli.settings.models import Attention

_REDUCTION = 4
_CBAM_KERNEL = 7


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
    """Channels are weighted by their mean and maximum over time, then times by theirs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = _bottleneck(channels)
        self.over_time = nn.Conv1d(2, 1, _CBAM_KERNEL, padding="same", bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.mix(x.mean(dim=0)) + self.mix(x.amax(dim=0)))
        summary = torch.stack([x.mean(dim=2).T, x.amax(dim=2).T], dim=1)
        return x * torch.sigmoid(self.over_time(summary)).permute(2, 0, 1)


class Coordinate(nn.Module):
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
    "coordinate": Coordinate,
    "none": nn.Identity,
}
