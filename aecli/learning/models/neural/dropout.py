"""Dropout that repeats exactly, however many networks train side by side."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Dropout:
    """Draws come from `random`, never from torch's generator, which all threads share."""

    random: np.random.Generator
    share: float

    def __call__(self, x: Tensor) -> Tensor:
        """Set each value to 0 with probability p = `share`, and divide the others by 1 − p."""
        if self.share == 0:
            return x
        kept = self.random.random(x.shape, np.float32) >= self.share
        return x * torch.from_numpy(kept * np.float32(1 / (1 - self.share))).to(x.device)
