"""The layers of the multilayer perceptron, for training."""

import itertools

from torch import Tensor, nn

from aecli.models.neural.noise import Noise


class Perceptron(nn.Module):
    def __init__(self, widths: list[int], jitter: float) -> None:
        super().__init__()
        self.jitter = jitter
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))

    def forward(self, x: Tensor, noise: Noise | None = None) -> Tensor:
        for index, layer in enumerate(self.layers):
            if index:
                x = x.relu()
            if noise:
                x = noise.dropped(x) if index else noise.jittered(x, self.jitter)
            x = layer(x)
        return x
