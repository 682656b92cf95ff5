"""A branch's fixed first convolution: the log power in each frequency band, over time."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli.models.neural.fused import band_power, has_fast_path, padding_for

_POWER_FLOOR = 1e-6  # 60 dB below a typical window
_LEAST_SPREAD = 0.1  # of a band's log power, so that a constant band stays finite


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
        if has_fast_path(windows):
            power = band_power(windows.numpy(), self.filters.numpy(), self.stride, self.pool)
            power += _POWER_FLOOR
            return torch.from_numpy(np.log(power, out=power))
        padded = functional.pad(windows, padding_for(self.filters.shape[1], self.stride))
        with torch.autocast(windows.device.type, enabled=False):  # weak bands need float32
            waves = functional.conv1d(padded[:, None], self.filters[:, None], stride=self.stride)
        cosines, sines = functional.avg_pool1d(waves.square(), self.pool).chunk(2, dim=1)
        return (cosines + sines + _POWER_FLOOR).log().permute(2, 1, 0)

    def standardise_on(self, windows: Tensor) -> None:
        """Give each band a mean of 0 and a deviation of 1 on `windows`, however weak it is."""
        over_time_and_windows = self._log_power(windows).transpose(0, 1).flatten(1)
        spread, self.centre = torch.std_mean(over_time_and_windows, 1, correction=0, keepdim=True)
        self.spread = spread.clamp(min=_LEAST_SPREAD)

    def forward(self, windows: Tensor) -> Tensor:
        """From (windows, samples) to (time, bands, windows)."""
        return self._log_power(windows).sub_(self.centre).div_(self.spread)
