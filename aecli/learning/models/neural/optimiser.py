"""AdamW, with its state as plain named tensors, and the schedule of its learning rate.

The class torch.optim.AdamW asks the GPU's driver about each step even when it trains on the CPU,
so it cannot take over from a GPU that has failed. The function that it wraps does not ask.
"""

import math

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from aecli.settings.models import TrainingSettings

_WARM_UP = 0.1  # of all steps


class Optimiser:
    def __init__(self, network: nn.Module, settings: TrainingSettings) -> None:
        self._weights: dict[str, Tensor] = dict(network.named_parameters())
        self._settings = settings
        self._means = [torch.zeros_like(weight) for weight in self._weights.values()]
        self._squares = [torch.zeros_like(weight) for weight in self._weights.values()]
        self._steps = [weight.new_zeros(()) for weight in self._weights.values()]

    def step(self, loss: Tensor, done: float) -> None:
        """Take one step down `loss`. `done` is the share of all steps that have been taken."""
        weights = list(self._weights.values())
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, weights)]
        with torch.no_grad():
            adamw(
                weights,
                gradients,
                exp_avgs=self._means,
                exp_avg_sqs=self._squares,
                max_exp_avg_sqs=[],
                state_steps=self._steps,
                lr=self._learning_rate(done),
                weight_decay=self._settings.weight_decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                fused=True,
            )

    def state(self) -> dict[str, Tensor]:
        """The weights and all that Adam remembers of them. Writing to these restores a run."""
        parts = {"step": self._steps, "exp_avg": self._means, "exp_avg_sq": self._squares}
        return self._weights | {
            f"{name}.{part}": tensor
            for part, tensors in parts.items()
            for name, tensor in zip(self._weights, tensors, strict=True)
        }

    def _learning_rate(self, done: float) -> float:
        """Constant under early stopping. Else × min(done / 0.1, 1) × (1 + cos(π done)) / 2."""
        rate = self._settings.learning_rate
        if self._settings.patience:
            return rate
        return rate * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
