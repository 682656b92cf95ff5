"""A branch's fixed first convolution: the log power in each frequency band, over time."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

POWER_FLOOR = 1e-6  # 60 dB below a typical window
_LEAST_SPREAD = 0.1  # of a band's log power, so that a constant band stays finite


def padding_for(kernel: int, stride: int) -> tuple[int, int]:
    """The zeros before and after that make a convolution give a step for each whole stride."""
    return (kernel - stride) // 2, (kernel - stride + 1) // 2


class FilterBank(nn.Module):
    """Pairs of tapered cosines and sines: half as many even bands as the kernel has samples."""

    filters: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, kernel: int, stride: int, pool: int) -> None:
        super().__init__()
        self.stride, self.pool, self.bands = stride, pool, (kernel + 1) // 2
        time = np.arange(kernel) + 0.5
        phase = np.pi * time[:, None] * (np.arange(self.bands) + 0.5) / self.bands
        taper = np.sin(np.pi * time / kernel)[:, None]
        filters = np.hstack([np.cos(phase), np.sin(phase)]) * taper / np.linalg.norm(taper)
        self.register_buffer("filters", torch.tensor(filters.T.copy()).float(), persistent=False)
        self.register_buffer("centre", torch.zeros(self.bands, 1))
        self.register_buffer("spread", torch.ones(self.bands, 1))

    def _log_power(self, windows: Tensor) -> Tensor:
        kernel = self.filters.shape[1]
        padded = functional.pad(windows, padding_for(kernel, self.stride)).T.contiguous()
        steps = windows.shape[1] // (self.stride * self.pool)
        patches = padded.unfold(0, kernel, self.stride)[: steps * self.pool].mT
        with torch.autocast(windows.device.type, enabled=False):  # weak bands need float32
            squares = torch.bmm(self.filters.expand(len(patches), -1, -1), patches).square_()
        power = squares.view(steps, 2 * self.pool, self.bands, len(windows)).sum(dim=1)
        return power.div_(self.pool).add_(POWER_FLOOR).log_()

    def standardise_on(self, windows: Tensor) -> None:
        """Give each band a mean of 0 and a deviation of 1 on `windows`, however weak it is."""
        over_time_and_windows = self._log_power(windows).transpose(0, 1).flatten(1)
        spread, self.centre = torch.std_mean(over_time_and_windows, 1, correction=0, keepdim=True)
        self.spread = spread.clamp(min=_LEAST_SPREAD)

    def forward(self, windows: Tensor) -> Tensor:
        """From (windows, samples) to (time, bands, windows)."""
        return self._log_power(windows).sub_(self.centre).div_(self.spread)
