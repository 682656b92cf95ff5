"""The loop that trains an ensemble of either network.

The networks advance an epoch at a time, side by side, each on one thread and with draws seeded by
its number and the epoch. So the result depends neither on the number of threads nor on where a
run was interrupted, and a checkpoint needs no generator's state.
"""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aecli import progress
from aecli.errors import AecliError
from aecli.models.neural.devices import best_device, mixed_precision, single_threaded
from aecli.models.neural.noise import Noise
from aecli.records.examples import Checkpoints, Fold, Trained
from aecli.records.learning import Fitted
from aecli.records.tables import Array
from aecli.settings.training import TrainingSettings
from aecli.validation.scores import balanced_accuracy

CURVES = ("epoch", "train_loss", "validation_loss", "validation_balanced_accuracy")

_WARM_UP = 0.1  # of all steps
_MOST_VALIDATION_HITS = 20_000  # in each fold
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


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
class Task:
    """What to learn. A network is called with a batch and, in training, a `Noise`."""

    build: Callable[[], nn.Module]
    inputs: Inputs
    y: Array
    config: dict[str, Any]  # stored with the weights
    budget: Budget
    seed: int
    threads: int


class _Member:
    """One network with its optimiser, its training rows and the rows that validate it."""

    def __init__(self, number: int, fold: Fold, task: Task, settings: TrainingSettings) -> None:
        self.number, self.task, self.settings = number, task, settings
        self.rows, held_out = fold
        self.held_out = held_out[:: len(held_out) // _MOST_VALIDATION_HITS + 1]
        self.device = best_device()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._random(0).integers(2**62)))
            self.network = task.build().to(self.device)
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=settings.weight_decay, fused=True
        )
        self.hit_weights = _balancing_weights(task.y[self.rows])

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self.task.seed, self.number, epoch])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _batches(self, rows: Array) -> list[Array]:
        return np.array_split(rows, math.ceil(len(rows) / self.settings.batch_size))

    def train(self, epoch: int, epochs: int, after_step: Callable[[int], None]) -> float:
        """Run `epoch`, counted from 1, and return its mean loss."""
        random = self._random(epoch)
        noise = Noise(random, self.settings.dropout)
        batches = self._batches(random.permutation(len(self.rows)))
        total = torch.zeros((), device=self.device)
        self.network.train()
        for step, batch in enumerate(batches):
            done = (epoch - 1 + (step + 0.5) / len(batches)) / epochs
            self.optimiser.param_groups[0]["lr"] = _learning_rate(self.settings, done)
            rows = self.rows[batch]
            with mixed_precision(self.device):
                logits = self.network(self._tensor(self.task.inputs(rows, random)), noise)
            truth = self._tensor(self.task.y[rows].astype(np.int64))
            losses = functional.cross_entropy(logits.float(), truth, reduction="none")
            loss = (losses * self._tensor(self.hit_weights[batch])).mean()
            self.optimiser.zero_grad()
            torch.autograd.backward(loss)
            self.optimiser.step()
            total += loss.detach()
            after_step(len(batch))
        return float(total) / len(batches)

    def validate(self) -> Array:
        self.network.eval()
        with torch.no_grad(), mixed_precision(self.device):
            batches = (
                self._tensor(self.task.inputs(r, None)) for r in self._batches(self.held_out)
            )
            return torch.cat([self.network(x) for x in batches]).double().cpu().numpy()

    def weights(self) -> dict[str, Array]:
        return {name: _copy(value) for name, value in self.network.state_dict().items()}

    def state(self) -> dict[str, Array]:
        return self.weights() | {
            f"{name}.{key}": _copy(self.optimiser.state[value][key])
            for name, value in self.network.named_parameters()
            for key in _ADAM_STATE
        }

    def restore(self, state: dict[str, Array]) -> None:
        self.network.load_state_dict({k: self._tensor(state[k]) for k in self.network.state_dict()})
        for name, value in self.network.named_parameters():
            self.optimiser.state[value] = {
                key: self._tensor(np.array(state[f"{name}.{key}"])) for key in _ADAM_STATE
            }


def train_ensemble(
    task: Task, folds: list[Fold], settings: TrainingSettings, checkpoints: Checkpoints | None
) -> Trained:
    """Train a network without each fold, and further ones on everything.

    The weights of all are stacked along a first axis, under their parameters' names.
    """
    whole = (np.arange(len(task.y)), np.arange(0))
    folds = [*folds[: settings.fold_networks], *[whole] * settings.whole_networks]
    members = [_Member(number, fold, task, settings) for number, fold in enumerate(folds)]
    validated = [member for member in members if len(member.held_out)]
    truth = np.concatenate([task.y[member.held_out] for member in validated])
    epochs = settings.epochs or task.budget.epochs_for(len(task.y), settings.batch_size)

    history: list[tuple[float, ...]] = []
    best: dict[str, Array] = {}  # the weights and held-out "scores" of the epoch to keep
    if checkpoints and (saved := checkpoints.load()):
        history = list(zip(*(saved.curves[name].tolist() for name in CURVES), strict=True))
        best = _under("best.", saved.arrays)
        for member in members:
            member.restore({k: v[member.number] for k, v in _under("now.", saved.arrays).items()})

    def state() -> Fitted:
        now = _stacked([member.state() for member in members])
        arrays = {f"now.{k}": v for k, v in now.items()} | {f"best.{k}": v for k, v in best.items()}
        return Fitted(arrays, {}, _curves(history))

    hits = sum(len(member.rows) for member in members)
    with progress.task("Training", epochs * hits) as advance, _workers(task.threads) as run:
        advance(len(history) * hits)
        while len(history) < epochs and _stale_epochs(history, settings) != settings.patience:
            epoch = len(history) + 1
            losses = run(
                lambda m, check: m.train(len(history) + 1, epochs, check), members, advance
            )
            scores = np.concatenate(run(lambda m, _: m.validate(), validated, advance))
            if not (np.isfinite(losses).all() and np.isfinite(scores).all()):
                raise AecliError(f"training diverged in epoch {epoch}", "Lower --learning-rate")
            accuracy = balanced_accuracy(truth, scores.argmax(axis=1))
            history.append((epoch, float(np.mean(losses)), _loss(scores, truth), accuracy))
            if _stale_epochs(history, settings) == 0:
                best = _stacked([member.weights() for member in members]) | {"scores": scores}
            advance(0, f"epoch {epoch} of {epochs}, validation {accuracy:.3f}")
            if checkpoints:
                checkpoints.save(state)
    scores = best.pop("scores")
    return Trained(Fitted(best, task.config, _curves(history)), scores, truth)


@contextlib.contextmanager
def _workers(threads: int) -> Iterator[Callable[..., list[Any]]]:
    """Map over members in threads that give up within a step if the caller is interrupted."""
    stop = threading.Event()

    def run(work: Callable[..., Any], members: list[_Member], advance: Any) -> list[Any]:
        def after_step(hits: int) -> None:
            if stop.is_set():
                raise InterruptedError
            advance(hits)

        return list(pool.map(lambda member: work(member, after_step), members))

    with single_threaded(), ThreadPoolExecutor(threads) as pool:
        try:
            yield run
        finally:
            stop.set()


def _learning_rate(settings: TrainingSettings, done: float) -> float:
    """Constant under early stopping; else a linear rise and a cosine fall as `done` goes to 1."""
    if settings.patience:
        return settings.learning_rate
    return settings.learning_rate * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2


def _stale_epochs(history: list[tuple[float, ...]], settings: TrainingSettings) -> int:
    """Epochs since the one to keep: the best under early stopping, else the last."""
    if not (settings.patience and history):
        return 0
    return len(history) - 1 - int(_curves(history)["validation_loss"].argmin())


def _balancing_weights(y: Array) -> Array:
    """A weight per hit, with a mean of 1, that makes each class count the same."""
    weights = 1 / np.bincount(y)[y]
    return np.asarray(weights / weights.mean(), np.float32)


def _loss(scores: Array, truth: Array) -> float:
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(truth)), truth]
    return float(np.mean(losses * _balancing_weights(truth)))


def _curves(history: list[tuple[float, ...]]) -> dict[str, Array]:
    return dict(zip(CURVES, map(np.array, zip(*history, strict=True)), strict=True))


def _copy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


def _stacked(each: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([arrays[name] for arrays in each]) for name in each[0]}


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
