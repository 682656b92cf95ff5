"""The layers of the multilayer perceptron, for training."""

import itertools

from torch import Tensor, nn

from aecli.learning.models.neural.dropout import Dropout


class Perceptron(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))

    def forward(self, x: Tensor, dropout: Dropout | None = None) -> Tensor:
        for index, layer in enumerate(self.layers):
            if index:
                x = dropout(x.relu()) if dropout else x.relu()
            x = layer(x)
        return x
