"""The random changes that keep a network in training from leaning on any one value."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Noise:
    """Draws come from `random`, never from torch's generator, which all threads share."""

    random: np.random.Generator
    dropout: float

    def dropped(self, x: Tensor) -> Tensor:
        kept = self.random.random(x.shape, np.float32) >= self.dropout
        return x * torch.from_numpy(kept * np.float32(1 / (1 - self.dropout))).to(x.device)

    def jittered(self, x: Tensor, spread: float) -> Tensor:
        """Add to `x` (windows, time, channels) a normal offset for each window and channel."""
        offsets = self.random.standard_normal((len(x), 1, x.shape[2]), np.float32)
        return x.add(torch.from_numpy(offsets).to(x.device), alpha=spread)
