"""The layers of the multilayer perceptron, for training."""

import itertools

from torch import Tensor, nn

from aecli.models.neural.training import Dropout, no_dropout


class Perceptron(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(dropout(x.relu()) if index else x)
        return x
