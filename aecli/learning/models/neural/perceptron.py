"""The layers of the multilayer perceptron, for training."""

import itertools

from torch import Tensor, nn

from aecli.learning.models.neural.noise import Noise


class Perceptron(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))

    def forward(self, x: Tensor, noise: Noise | None = None) -> Tensor:
        for index, layer in enumerate(self.layers):
            if index:
                x = noise.dropped(x.relu()) if noise else x.relu()
            x = layer(x)
        return x
