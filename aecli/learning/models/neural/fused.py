"""The CPU's fast path: a convolution block with channel attention (ECA) as one autograd step.

Values are shaped (time, channels, windows). The inputs of the kernel at one time step are then a
contiguous matrix, so a convolution is a stack of matrix products that copies nothing. One pass over
its result adds the bias, activates, averages and pools. ECA's gate is positive and constant in
time, so it can be applied after pooling, to half as many values or fewer.

In the backward pass, `d_x` is the gradient of the loss with respect to x.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from aecli.compiled import kernel
from aecli.records.tables import Array

_F = np.float32
_FLAGS = {"contract"}  # fused multiply-add, but no reordering, and NaN stays NaN


class BlockShape(NamedTuple):
    stride: int
    pool: int
    # The activation as (slope, depth, leak): slope × x above 0, depth × (eˣ − 1) + leak × x below.
    curve: tuple[float, float, float]


@kernel(fastmath=_FLAGS, inline="always")
def _expm1(x: Any) -> Any:
    """eˣ − 1 for x ≤ 0 in arithmetic that vectorises: a series at x / 16, doubled four times."""
    t = (_F(-17) if x < _F(-17) else x) * _F(1 / 16)
    e = _F(1 / 120) + t * (_F(1 / 720) + t * _F(1 / 5040))
    e = t + t * t * (_F(1 / 2) + t * (_F(1 / 6) + t * (_F(1 / 24) + t * e)))
    for _ in range(4):
        e *= e + _F(2)
    return e


@kernel(fastmath=_FLAGS)
def _activate(values: Array, bias: Array, curve: Any, pool: int) -> tuple[Array, Array]:
    """Activate `values` (time, cells) in place. Return them max-pooled, and their sums."""
    slope, depth, leak = _F(curve[0]), _F(curve[1]), _F(curve[2])
    pooled, sums = np.empty((len(values) // pool, len(bias)), _F), np.zeros_like(bias)
    for time in range(len(values)):
        row = values[time]
        for i in range(len(row)):
            v = row[i] + bias[i]
            row[i] = slope * v if v > 0 else depth * _expm1(v) + leak * v
            sums[i] += row[i]
        if time // pool < len(pooled):
            highest, first = pooled[time // pool], time % pool == 0
            for i in range(len(row)):
                highest[i] = row[i] if first | (row[i] > highest[i]) else highest[i]
    return pooled, sums


@kernel(fastmath=_FLAGS)
def _back_through_activation(
    values: Array, curve: Any, pool: int, pooled: Array, d_pooled: Array, d_all: Array, out: Array
) -> Array:
    """Fill `out` with the gradient for the input of `_activate`, and return that for its bias."""
    slope, depth, leak = _F(curve[0]), _F(curve[1]), _F(curve[2])
    rise, d_bias = _F(depth > 0), np.zeros_like(d_all)
    unclaimed = np.zeros_like(d_all)  # of equal maxima, the first takes the whole gradient
    for time in range(len(values)):
        step = min(time // pool, len(pooled) - 1)
        row, highest, source, result = values[time], pooled[step], d_pooled[step], out[time]
        if time == step * pool:
            for i in range(len(row)):
                unclaimed[i] = source[i]
        for i in range(len(row)):
            v, left = row[i], unclaimed[i]
            claimed = left * _F(v == highest[i])
            unclaimed[i] = left - claimed
            result[i] = (claimed + d_all[i]) * (slope if v > 0 else rise * v + depth + leak)
        for i in range(len(row)):
            d_bias[i] += result[i]
    return d_bias


def padding_for(size: int, stride: int) -> tuple[int, int]:
    """How many zeros to put before and after the input, to get one output per whole stride."""
    return (size - stride) // 2, (size - stride + 1) // 2


def _with_margins(shape: tuple[int, ...], before: int, after: int) -> tuple[Array, Array]:
    """An array with zeros before and after in time, and the view of `shape` between them."""
    whole = np.empty((before + shape[0] + after, *shape[1:]), _F)
    whole[:before] = whole[before + shape[0] :] = 0
    return whole, whole[before : before + shape[0]]


def _patches(padded: Array, size: int, stride: int) -> Array:
    """A view of the kernel's inputs at each step: (time, size × channels, windows)."""
    time, channels, windows = padded.shape
    shape = (time - size) // stride + 1, size * channels, windows
    strides = stride * padded[0].nbytes, padded[0, 0].nbytes, padded.itemsize
    return np.ndarray(shape, _F, padded, strides=strides)


def patches_of(x: Array, size: int, stride: int) -> Array:
    """The patches of a padded copy of `x`."""
    padded, inside = _with_margins(x.shape, *padding_for(size, stride))
    inside[:] = x
    return _patches(padded, size, stride)


def _rows(array: Array) -> Array:
    return array.reshape(len(array), -1)


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, block: BlockShape, *tensors: Tensor) -> Tensor:
        x, weight, bias, mixing = (tensor.detach().numpy() for tensor in tensors)
        patches = patches_of(x, weight.shape[2], block.stride)
        values = _rows(weight.transpose(0, 2, 1)) @ patches
        pooled, sums = _activate(_rows(values), bias.repeat(x.shape[2]), block.curve, block.pool)
        means = sums.reshape(values.shape[1:]) / len(values)
        gate = 0.5 + 0.5 * np.tanh(0.5 * (mixing @ means))  # a sigmoid that cannot overflow
        pooled = pooled.reshape(-1, *gate.shape)
        context.kept = block, patches, weight, values, pooled, means, mixing, gate
        return torch.from_numpy(pooled * gate)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        block, patches, weight, values, pooled, means, mixing, gate = context.kept
        outputs, inputs, size = weight.shape
        d_pooled = np.multiply(gradients[0].numpy(), gate, order="C")
        d_mixed = np.einsum("tcw,tcw->cw", d_pooled, pooled) * (1 - gate)
        d_all = (mixing.T @ d_mixed).ravel() / len(values)

        padded, d_values = _with_margins(values.shape, *padding_for(size, 1)[::-1])
        given = _rows(pooled), _rows(d_pooled), d_all, _rows(d_values)
        d_bias = _back_through_activation(_rows(values), block.curve, block.pool, *given)
        d_weight = (d_values @ patches.mT).sum(axis=0).reshape(outputs, size, inputs)
        d_x = None
        # False for a first block, and all later blocks have a stride of 1.
        if context.needs_input_grad[1]:
            mirrored = _rows(weight[..., ::-1].transpose(1, 2, 0))
            d_x = torch.from_numpy(np.ascontiguousarray(mirrored) @ _patches(padded, size, 1))
        others = d_weight.mT.copy(), d_bias.reshape(outputs, -1).sum(axis=1), d_mixed @ means.T
        return None, d_x, *map(torch.from_numpy, others)


def fused_block(
    block: BlockShape, x: Tensor, weight: Tensor, bias: Tensor, mixing: Tensor
) -> Tensor:
    """Convolve float32 `x`, activate, gate by sigmoid(`mixing` @ channel means) and max-pool."""
    result: Tensor = _FusedBlock.apply(block, x, weight, bias, mixing)  # type: ignore[no-untyped-call]
    return result
