"""One network of an ensemble, with its optimiser and its share of the hits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli.learning.models.interface import TrainingSet
from aecli.learning.models.neural.devices import mixed_precision
from aecli.learning.models.neural.dropout import Dropout
from aecli.learning.models.neural.optimiser import Optimiser
from aecli.learning.tasks.task import Task
from aecli.records.examples import Fold
from aecli.records.tables import Array
from aecli.settings.models import TrainingSettings

_MOST_VALIDATION_HITS = 20_000  # in each fold
_HUBER_KNEE = 0.3  # in standard deviations of the target: larger errors count linearly


class Inputs(Protocol):
    def __call__(self, rows: Array, random: np.random.Generator | None) -> Array:
        """The float32 inputs at `rows`. `random` is given only in training, to vary them."""


@dataclass(frozen=True)
class Budget:
    """How long to train when no number of epochs is given."""

    epochs: int
    fewest_steps: int
    most_steps: int

    def epochs_for(self, hits: int, batch_size: int) -> int:
        steps = math.ceil(hits / batch_size)
        wanted = min(max(self.epochs * steps, self.fewest_steps), self.most_steps)
        return math.ceil(wanted / steps)


@dataclass(frozen=True)
class Job:
    """What to train. A network is called with a batch and, in training, a `Dropout`."""

    build: Callable[[], nn.Module]
    inputs: Inputs
    data: TrainingSet
    config: dict[str, Any]  # stored with the weights
    budget: Budget
    seed: int
    threads: int


class Member:
    def __init__(
        self, number: int, fold: Fold, job: Job, settings: TrainingSettings, device: torch.device
    ) -> None:
        self.number, self.job, self.settings, self.device = number, job, settings, device
        self.rows, held_out = fold
        self.held_out = held_out[:: len(held_out) // _MOST_VALIDATION_HITS + 1]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._random(0).integers(2**62)))
            self.network = job.build().to(device)
        self.optimiser = Optimiser(self.network, settings)
        task, examples = job.data.task, job.data.examples.take(self.rows)
        self.hit_weights = task.weights(examples).astype(np.float32)
        self.truth = task.encode(examples.y)

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self.job.seed, self.number, epoch])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _batches(self, rows: Array) -> list[Array]:
        return np.array_split(rows, math.ceil(len(rows) / self.settings.batch_size))

    def train(self, epoch: int, epochs: int, after_step: Callable[[int], None]) -> float:
        """Run `epoch`, counted from 1, and return its mean loss."""
        random = self._random(epoch)
        dropout = Dropout(random, self.settings.dropout)
        batches = self._batches(random.permutation(len(self.rows)))
        total = torch.zeros((), device=self.device)
        for step, batch in enumerate(batches):
            inputs = self._tensor(self.job.inputs(self.rows[batch], random))
            with mixed_precision(self.device):
                outputs = self.network(inputs, dropout).float()
            losses = hit_losses(self.job.data.task, outputs, self._tensor(self.truth[batch]))
            loss = (losses * self._tensor(self.hit_weights[batch])).mean()
            self.optimiser.step(loss, done=(epoch - 1 + (step + 0.5) / len(batches)) / epochs)
            total += loss.detach()
            after_step(len(batch))
        return float(total) / len(batches)

    def validate(self) -> list[Array]:
        """The outputs for the held-out hits, by batch."""
        with torch.no_grad(), mixed_precision(self.device):
            batches = self._batches(self.held_out) if len(self.held_out) else []
            inputs = (self._tensor(self.job.inputs(rows, None)) for rows in batches)
            return [self.network(x).double().cpu().numpy() for x in inputs]

    def weights(self) -> dict[str, Array]:
        return {name: _copy(value) for name, value in self.network.named_parameters()}

    def state(self) -> dict[str, Array]:
        return {name: _copy(value) for name, value in self.optimiser.state().items()}

    def restore(self, state: dict[str, Array]) -> None:
        for name, value in self.optimiser.state().items():
            value.detach().copy_(torch.tensor(state[name]))


def hit_losses(task: Task, outputs: Tensor, truth: Tensor) -> Tensor:
    """For classes, the cross-entropy −ln softmax(outputs)[truth].

    For a number, Huber's loss of the error e: e² / 2δ within the knee δ, and |e| − δ/2 beyond it.
    """
    if task.name == "classes":
        return functional.cross_entropy(outputs, truth.long(), reduction="none")
    return functional.smooth_l1_loss(
        outputs[:, 0], truth.to(outputs.dtype), reduction="none", beta=_HUBER_KNEE
    )


def _copy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()
