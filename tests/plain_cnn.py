"""The CNN in plain eager PyTorch, shaped (windows, channels, time): the reference for our results
and the peer for our speed. It starts from a copy of one of our networks' weights."""

import torch
from torch import nn
from torch.nn import functional

from aecli.learning.models.neural.inputs import filters

ACTIVATIONS = {"selu": nn.SELU, "relu": nn.ReLU, "elu": nn.ELU, "leaky-relu": nn.LeakyReLU}


def convolution(weight, bias=None, stride=1):
    outputs, inputs, kernel = weight.shape
    spare = kernel - stride
    layer = nn.Conv1d(inputs, outputs, kernel, stride, spare // 2, bias=bias is not None)
    layer.weight = nn.Parameter(weight.detach().clone())
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach().clone())
    return nn.Sequential(nn.ZeroPad1d((0, 1)), layer) if spare % 2 else layer


def linear(ours):
    layer = nn.Linear(ours.in_features, ours.out_features)
    layer.load_state_dict(ours.state_dict())
    return layer


class FilterBank(nn.Module):
    def __init__(self, kernel, stride, pool):
        super().__init__()
        self.filters = convolution(torch.from_numpy(filters(kernel))[:, None], stride=stride)
        self.filters.requires_grad_(False)
        self.pool = nn.AvgPool1d(pool) if pool > 1 else nn.Identity()

    def forward(self, x):
        cosines, sines = self.filters(x).square().chunk(2, dim=1)
        return torch.log(self.pool(cosines + sines) + 1e-6)


class Eca(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.across = convolution(ours.weight[None, None])

    def forward(self, x):
        return x * torch.sigmoid(self.across(x.mean(dim=2)[:, None])).transpose(1, 2)


class SqueezeExcitation(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.mix = nn.Sequential(linear(ours.mix[0]), nn.ReLU(), linear(ours.mix[2]))

    def forward(self, x):
        return x * torch.sigmoid(self.mix(x.mean(dim=2)))[..., None]


class Cbam(SqueezeExcitation):
    def __init__(self, ours):
        super().__init__(ours)
        self.over_time = convolution(ours.over_time.weight)

    def forward(self, x):
        x = x * torch.sigmoid(self.mix(x.mean(dim=2)) + self.mix(x.amax(dim=2)))[..., None]
        return x * torch.sigmoid(self.over_time(torch.stack([x.mean(dim=1), x.amax(dim=1)], 1)))


class Coordinate(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.squeeze, self.overall, self.local = (
            convolution(layer.weight[..., None], layer.bias)
            for layer in (ours.squeeze, ours.overall, ours.local)
        )

    def forward(self, x):
        both = functional.hardswish(self.squeeze(torch.cat([x.mean(2, keepdim=True), x], dim=2)))
        return x * self.overall(both[..., :1]).sigmoid() * self.local(both[..., 1:]).sigmoid()


ATTENTIONS = {
    "eca": Eca,
    "se": SqueezeExcitation,
    "cbam": Cbam,
    "coordinate": Coordinate,
    "none": nn.Identity,
}


class PlainCnn(nn.Module):
    def __init__(self, ours, layout):
        super().__init__()
        self.branches = nn.ModuleList()
        strides = layout.branch_strides
        for branch, kernel, stride in zip(ours.branches, layout.kernels, strides, strict=True):
            layers = [FilterBank(kernel, stride, max(strides) // stride)] * layout.filter_bank
            for block in branch:
                layers += [
                    convolution(block.weight, block.bias, block.shape.stride),
                    ACTIVATIONS[layout.activation](),
                    ATTENTIONS[layout.attention](block.attention),
                    nn.MaxPool1d(block.shape.pool),
                ]
            self.branches.append(nn.Sequential(*layers))
        self.lstm = None
        if layout.lstm:
            sizes = ours.lstm.input_size, ours.lstm.hidden_size
            self.lstm = nn.LSTM(*sizes, batch_first=True, bidirectional=True)
            self.lstm.load_state_dict(ours.lstm.state_dict())
        self.output = linear(ours.output)

    def forward(self, windows):
        x = torch.cat([branch(windows[:, None]) for branch in self.branches], dim=1).transpose(1, 2)
        if self.lstm is not None:
            x, _ = self.lstm(x)
        return self.output(x.mean(dim=1))
