"""A block's activation, mean over time and max-pool in one pass over memory, for the CPU.

A channel gate is positive and constant in time, so it can be applied after the pool, to half the
values or fewer. Time is the first axis: every loop here runs along a long contiguous row.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from aecli.compiled import kernel
from aecli.records.tables import Array

_F = np.float32
_FLAGS = {"contract"}  # fused multiply-add, but no reordering, and NaN stays NaN


class Curve(NamedTuple):
    """An activation: `slope` × x above 0, and `depth` × (eˣ − 1) + `leak` × x below."""

    slope: float
    depth: float
    leak: float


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
def _forward(x: Array, curve: Any, pool: int, values: Array, pooled: Array, sums: Array) -> None:
    slope, depth, leak = _F(curve[0]), _F(curve[1]), _F(curve[2])
    for time in range(len(x)):
        given, row = x[time], values[time]
        for i in range(len(row)):
            v = given[i]
            row[i] = slope * v if v > 0 else depth * _expm1(v) + leak * v
        for i in range(len(row)):
            sums[i] += row[i]
        if time // pool < len(pooled):
            highest, first = pooled[time // pool], time % pool == 0
            for i in range(len(row)):
                highest[i] = row[i] if first | (row[i] > highest[i]) else highest[i]


@kernel(fastmath=_FLAGS)
def _backward(
    values: Array,
    curve: Any,
    pool: int,
    pooled: Array,
    by_pooled: Array,
    by_all: Array,
    by_x: Array,
) -> None:
    slope, depth, leak = _F(curve[0]), _F(curve[1]), _F(curve[2])
    rise = _F(depth > 0)
    unclaimed = np.zeros_like(by_all)  # of equal maxima, the first takes the whole gradient
    for time in range(len(values)):
        if time % pool == 0:
            inside = time // pool < len(pooled)
            source = by_pooled[min(time // pool, len(pooled) - 1)]
            for i in range(len(unclaimed)):
                unclaimed[i] = source[i] * _F(inside)
        row, highest, out = values[time], pooled[min(time // pool, len(pooled) - 1)], by_x[time]
        for i in range(len(row)):
            v, left = row[i], unclaimed[i]
            claimed = left * _F(v == highest[i])
            unclaimed[i] = left - claimed
            out[i] = (claimed + by_all[i]) * (slope if v > 0 else rise * v + depth + leak)


def _rows(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy().reshape(len(tensor), -1)


class _ActivateAndPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, curve: Curve, pool: int) -> tuple[Tensor, Tensor]:
        values, sums = x.new_empty(x.shape), x.new_zeros(x.shape[1:])
        pooled = x.new_empty((len(x) // pool, *x.shape[1:]))
        _forward(_rows(x), tuple(curve), pool, _rows(values), _rows(pooled), sums.numpy().ravel())
        context.save_for_backward(values, pooled)
        context.curve, context.pool = tuple(curve), pool
        return pooled, sums / len(x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (values, pooled), (by_pooled, by_means) = context.saved_tensors, gradients
        by_x, by_all = torch.empty_like(values), (by_means / len(values)).numpy().ravel()
        given = _rows(pooled), _rows(by_pooled), by_all
        _backward(_rows(values), context.curve, context.pool, *given, _rows(by_x))
        return by_x, None, None


def activate_and_pool(x: Tensor, curve: Curve, pool: int) -> tuple[Tensor, Tensor]:
    """The activation of float32 `x` (time, …), max-pooled over time, and its mean over time."""
    pooled, means = _ActivateAndPool.apply(x, curve, pool)  # type: ignore[no-untyped-call]
    return pooled, means
