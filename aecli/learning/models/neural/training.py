"""The loop that trains an ensemble of either network.

The networks advance an epoch at a time, side by side, each on one thread and with draws seeded by
its number and the epoch. So the result depends neither on the number of threads nor on where a
run was interrupted, and a checkpoint needs no generator's state.
"""

import threading
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.models.neural.devices import network_threads
from aecli.learning.models.neural.member import Member, Task, balancing_weights
from aecli.learning.scores import balanced_accuracy
from aecli.records.examples import Checkpoints, Fold, Trained
from aecli.records.learning import Fitted
from aecli.records.tables import Array, Table
from aecli.settings.training import TrainingSettings

_CURVES = ("epoch", "train_loss", "validation_loss", "validation_balanced_accuracy")


@dataclass
class _Run:
    members: list[Member]
    patience: int | None
    history: list[tuple[float, ...]] = field(default_factory=list)  # rows of `_CURVES`
    kept: dict[str, Array] = field(default_factory=dict)  # one epoch's weights and its "scores"

    @property
    def truth(self) -> Array:
        return np.concatenate([member.task.y[member.held_out] for member in self.members])

    @property
    def curves(self) -> Table:
        return dict(zip(_CURVES, map(np.array, zip(*self.history, strict=True)), strict=True))

    @property
    def stale_epochs(self) -> int:
        """Epochs since the one to keep: the best under early stopping, else the last."""
        if not (self.patience and self.history):
            return 0
        return len(self.history) - 1 - int(self.curves["validation_loss"].argmin())

    def record(self, train_loss: float, scores: Array) -> None:
        epoch, truth = len(self.history) + 1, self.truth
        if not (np.isfinite(train_loss) and np.isfinite(scores).all()):
            raise AecliError(f"training diverged in epoch {epoch}", "Lower --learning-rate")
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(truth)), truth]
        loss = float(np.mean(losses * balancing_weights(truth)))
        self.history.append((epoch, train_loss, loss, balanced_accuracy(truth, scores.argmax(1))))
        if self.stale_epochs == 0:
            self.kept = _stacked([member.weights() for member in self.members]) | {"scores": scores}

    def state(self) -> Fitted:
        parts = {"now": _stacked([member.state() for member in self.members]), "kept": self.kept}
        arrays = {f"{part}.{k}": v for part, each in parts.items() for k, v in each.items()}
        return Fitted(arrays, {}, self.curves)

    def restore(self, state: Fitted) -> None:
        self.history = list(zip(*(state.curves[name].tolist() for name in _CURVES), strict=True))
        self.kept = _under("kept.", state.arrays)
        for member in self.members:
            member.restore({k: v[member.number] for k, v in _under("now.", state.arrays).items()})


def train_ensemble(
    task: Task, folds: list[Fold], settings: TrainingSettings, checkpoints: Checkpoints | None
) -> Trained:
    """Train a network without each fold, and further ones on everything.

    The weights of all are stacked along a first axis, under their parameters' names.
    """
    whole = (np.arange(len(task.y)), np.arange(0))
    folds = [*folds[: settings.fold_networks], *[whole] * settings.whole_networks]
    epochs = settings.epochs or task.budget.epochs_for(len(task.y), settings.batch_size)
    hits = sum(len(train) for train, _ in folds)
    note, stop = "", threading.Event()

    def after_step(count: int) -> None:
        if stop.is_set():  # so that Ctrl-C need not wait for the epoch
            raise InterruptedError
        advance(count, note)

    def run_epoch(member: Member, epoch: int) -> tuple[float, list[Array]]:
        return member.train(epoch, epochs, after_step), member.validate()

    with network_threads(task.threads) as pool, progress.task("Training", epochs * hits) as advance:
        members = [Member(number, fold, task, settings) for number, fold in enumerate(folds)]
        run = _Run(members, settings.patience)
        if checkpoints and (saved := checkpoints.load()):
            run.restore(saved)
            advance(len(run.history) * hits)
        try:
            while len(run.history) < epochs and run.stale_epochs != settings.patience:
                work = partial(run_epoch, epoch=len(run.history) + 1)
                losses, scores = zip(*pool.map(work, members), strict=True)
                run.record(float(np.mean(losses)), np.concatenate([b for s in scores for b in s]))
                note = f"validation {run.history[-1][-1]:.3f}"
                if checkpoints:
                    checkpoints.save(run.state)
        finally:
            stop.set()
    held_out_scores = run.kept.pop("scores")
    return Trained(Fitted(run.kept, task.config, run.curves), held_out_scores, run.truth)


def _stacked(each: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([arrays[name] for arrays in each]) for name in each[0]}


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
