"""The loop that trains an ensemble of either network.

The networks advance an epoch at a time, side by side, each on one thread and with draws seeded by
its number and the epoch. So the result depends neither on the number of threads nor on where a
run was interrupted, and a checkpoint needs no generator's state. That holds on one machine's CPU;
a GPU takes its sums in no fixed order.
"""

import logging
import threading
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.models.interface import Trained, TrainingSet
from aecli.learning.models.neural.devices import CPU, Placement, network_threads
from aecli.learning.models.neural.member import Job, Member, hit_losses
from aecli.records.examples import Checkpoints
from aecli.records.learning import Fitted
from aecli.records.tables import Array, Table
from aecli.settings.models import INNER_FOLDS, TrainingSettings

log = logging.getLogger(__name__)


@dataclass
class _Run:
    data: TrainingSet
    members: list[Member]
    patience: int | None
    history: list[tuple[float, ...]] = field(default_factory=list)  # rows of `curves`
    kept: dict[str, Array] = field(default_factory=dict)  # one epoch's weights and its "outputs"

    @property
    def held_out(self) -> Array:
        return np.concatenate([member.held_out for member in self.members])

    @property
    def _columns(self) -> tuple[str, ...]:
        return ("epoch", "train_loss", "validation_loss", f"validation_{self.data.task.headline}")

    @property
    def curves(self) -> Table:
        return dict(zip(self._columns, map(np.array, zip(*self.history, strict=True)), strict=True))

    @property
    def stale_epochs(self) -> int:
        """Epochs since the one to keep: the best under early stopping, else the last."""
        if not (self.patience and self.history):
            return 0
        return len(self.history) - 1 - int(self.curves["validation_loss"].argmin())

    def record(self, train_loss: float, outputs: Array) -> None:
        epoch, task = len(self.history) + 1, self.data.task
        if not (np.isfinite(train_loss) and np.isfinite(outputs).all()):
            raise AecliError(f"training diverged in epoch {epoch}", "Lower --learning-rate")
        held_out = self.data.examples.take(self.held_out)
        losses = hit_losses(task, *map(torch.from_numpy, (outputs, task.encode(held_out.y))))
        loss = float(np.mean(losses.numpy() * task.weights(held_out)))
        score = task.headline_score(held_out.y, task.decide(outputs))
        self.history.append((epoch, train_loss, loss, score))
        if self.stale_epochs == 0:
            self.kept = _stacked([member.weights() for member in self.members]) | {
                "outputs": outputs
            }

    def state(self) -> Fitted:
        parts = {"now": _stacked([member.state() for member in self.members]), "kept": self.kept}
        arrays = {f"{part}.{k}": v for part, each in parts.items() for k, v in each.items()}
        return Fitted(arrays, {}, self.curves)

    def restore(self, state: Fitted) -> None:
        self.history = list(
            zip(*(state.curves[name].tolist() for name in self._columns), strict=True)
        )
        self.kept = _under("kept.", state.arrays)
        for member in self.members:
            member.restore({k: v[member.number] for k, v in _under("now.", state.arrays).items()})


def train_ensemble(
    job: Job, settings: TrainingSettings, checkpoints: Checkpoints | None
) -> Trained:
    """Train a network without each fold, and further ones on everything.

    The weights of all are stacked along a first axis, under their parameters' names. If the GPU
    fails, the CPU goes on from the last checkpoint.
    """
    if len(job.data.folds) < settings.fold_networks < INNER_FOLDS:
        log.info("These hits fill only %d inner folds, and as many networks.", len(job.data.folds))
    return Placement(settings.device).run(partial(_train, job, settings, checkpoints))


def _train(
    job: Job, settings: TrainingSettings, checkpoints: Checkpoints | None, device: torch.device
) -> Trained:
    whole = (np.arange(len(job.data.examples)), np.arange(0))
    folds = [*job.data.folds[: settings.fold_networks], *[whole] * settings.whole_networks]
    epochs = settings.epochs or job.budget.epochs_for(len(whole[0]), settings.batch_size)
    hits = sum(len(train) for train, _ in folds)
    note, stop = "", threading.Event()

    def after_step(count: int) -> None:
        if stop.is_set():  # so that Ctrl-C need not wait for the epoch
            raise InterruptedError
        advance(count, note)

    def run_epoch(member: Member, epoch: int) -> tuple[float, list[Array]]:
        return member.train(epoch, epochs, after_step), member.validate()

    with network_threads(job.threads) as pool, progress.task("Training", epochs * hits) as advance:
        members = [Member(n, fold, job, settings, device) for n, fold in enumerate(folds)]
        if device != CPU:
            log.info("Training on the GPU. For a model that repeats exactly, give --device cpu.")
        run = _Run(job.data, members, settings.patience)
        if checkpoints and (saved := checkpoints.load()):
            run.restore(saved)
            advance(len(run.history) * hits)
        try:
            while len(run.history) < epochs and run.stale_epochs != settings.patience:
                work = partial(run_epoch, epoch=len(run.history) + 1)
                losses, outputs = zip(*pool.map(work, members), strict=True)
                batches = [batch for each in outputs for batch in each]
                run.record(float(np.mean(losses)), np.concatenate(batches))
                note = f"validation {run.history[-1][-1]:.3f}"
                if checkpoints:
                    checkpoints.save(run.state)
        finally:
            stop.set()
    held_out_outputs = run.kept.pop("outputs")
    return Trained(Fitted(run.kept, job.config, run.curves), held_out_outputs, run.held_out)


def _stacked(each: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([arrays[name] for arrays in each]) for name in each[0]}


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
