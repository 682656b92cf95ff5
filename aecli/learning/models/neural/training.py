"""The loop that trains an ensemble of either network, on a GPU or the CPU.

The networks advance an epoch at a time, side by side. Each has one thread, and random draws that
are seeded by its number and the epoch. So the result does not depend on the number of threads
or on where a run was interrupted, and a checkpoint need not save a random generator. This holds on
the CPU of one machine. A GPU adds numbers in no fixed order, so its results vary.
"""

import contextlib
import logging
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.models.interface import Trained, TrainingSet
from aecli.learning.models.neural.network import Dropout
from aecli.records.examples import Checkpoints, Fold
from aecli.records.learning import Fitted
from aecli.records.tables import Array, Table, row_count
from aecli.settings.models import INNER_FOLDS, TrainingSettings

log = logging.getLogger(__name__)

Result = TypeVar("Result")

CPU = torch.device("cpu")
# How torch reports a GPU that is busy, full or too old, or that this build cannot drive.
_GPU_FAILURES = (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError)

_WARM_UP = 0.1  # the share of all steps during which the learning rate rises

_MOST_VALIDATION_HITS = 20_000  # in each fold
_HUBER_KNEE = 0.3  # in standard deviations of the target: larger errors count linearly


class Placement:
    """Runs work on the device that `--device` names, and on the CPU once that has failed."""

    def __init__(self, name: str) -> None:
        self.device = CPU
        if name != "cpu" and torch.cuda.is_available():
            self.device = torch.device("cuda" if name == "auto" else name)
        elif name.startswith("cuda"):
            log.warning("PyTorch finds no GPU for --device %s. The CPU is used instead.", name)

    def run(self, work: Callable[[torch.device], Result]) -> Result:
        """`work` may be called twice, so it must put its own tensors on the device that it gets."""
        if self.device != CPU:
            try:
                return work(self.device)
            except _GPU_FAILURES as error:
                cause = str(error).strip().partition("\n")[0].partition(". ")[0]
                log.warning("The GPU failed (%s). The CPU is used instead.", cause)
                self.device = CPU
        try:
            return work(CPU)
        except RuntimeError as error:
            if "DefaultCPUAllocator" in str(error):  # torch has no class for this error
                raise MemoryError from error
            raise


def mixed_precision(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Use bfloat16 on a GPU that supports it. It has float32's range, so needs no loss scaling."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            if torch.cuda.is_bf16_supported(including_emulation=False):
                return torch.autocast("cuda", torch.bfloat16)
    return contextlib.nullcontext()


@contextlib.contextmanager
def network_threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool with a thread for each network. Operations use one thread, so results repeat."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
        with threadpool_limits(1), pool:
            yield pool
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class TrainingJob:
    """What to train. A network is called with a batch and, in training, a `Dropout`."""

    build: Callable[[], nn.Module]
    # The float32 inputs at some rows. The generator is given only in training, to vary them.
    inputs: Callable[[Array, np.random.Generator | None], Array]
    data: TrainingSet
    config: dict[str, Any]  # stored with the weights
    default_epochs: int
    step_range: tuple[int, int]  # the default epochs are adjusted to keep the steps in this range
    threads: int

    def epochs(self, settings: TrainingSettings) -> int:
        steps = math.ceil(len(self.data.examples) / settings.batch_size)
        wanted = np.clip(self.default_epochs * steps, *self.step_range)
        return settings.epochs or math.ceil(wanted / steps)


class _Learner:
    """One network of the ensemble, with its fold and the state of its AdamW optimiser."""

    def __init__(
        self,
        number: int,
        fold: Fold,
        job: TrainingJob,
        settings: TrainingSettings,
        device: torch.device,
    ) -> None:
        self.number, self.job, self.settings, self.device = number, job, settings, device
        self.rows, held_out = fold
        self.held_out = held_out[:: len(held_out) // _MOST_VALIDATION_HITS + 1]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._random(0).integers(2**62)))
            self.network = job.build().to(device)
        self.weights: dict[str, Tensor] = dict(self.network.named_parameters())
        self._adam = {
            "exp_avg": [torch.zeros_like(weight) for weight in self.weights.values()],
            "exp_avg_sq": [torch.zeros_like(weight) for weight in self.weights.values()],
            "step": [weight.new_zeros(()) for weight in self.weights.values()],
        }
        task, examples = job.data.task, job.data.examples.take(self.rows)
        self._hit_weights = task.weights(examples).astype(np.float32)
        self._truth = task.encode(examples.y)

    @property
    def state(self) -> dict[str, Tensor]:
        """The weights and the optimiser's state. Writing to these tensors restores a run."""
        return self.weights | {
            f"{name}.{part}": tensor
            for part, tensors in self._adam.items()
            for name, tensor in zip(self.weights, tensors, strict=True)
        }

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
            losses = _hit_losses(outputs, self._tensor(self._truth[batch]))
            loss = (losses * self._tensor(self._hit_weights[batch])).mean()
            self._step(loss, done=(epoch - 1 + (step + 0.5) / len(batches)) / epochs)
            total += loss.detach()
            after_step(len(batch))
        return float(total) / len(batches)

    def validate(self) -> list[Array]:
        """The outputs for the held-out hits, by batch."""
        with torch.no_grad(), mixed_precision(self.device):
            batches = self._batches(self.held_out) if len(self.held_out) else []
            inputs = (self._tensor(self.job.inputs(rows, None)) for rows in batches)
            return [self.network(x).double().cpu().numpy() for x in inputs]

    def _step(self, loss: Tensor, done: float) -> None:
        """Take one step of AdamW. `done` is the share of all steps that have been taken.

        The learning rate rises linearly at first and falls along a cosine, unless training stops
        early. The class torch.optim.AdamW is not used because it queries the GPU's driver at each
        step even on the CPU, and so cannot take over from a GPU that has failed.
        """
        rate, weights = self.settings.learning_rate, list(self.weights.values())
        if not self.settings.patience:
            rate = rate * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, weights)]
        with torch.no_grad():
            adamw(
                weights,
                gradients,
                exp_avgs=self._adam["exp_avg"],
                exp_avg_sqs=self._adam["exp_avg_sq"],
                max_exp_avg_sqs=[],
                state_steps=self._adam["step"],
                lr=rate,
                weight_decay=self.settings.weight_decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                fused=True,
            )

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self.number, epoch])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _batches(self, rows: Array) -> list[Array]:
        return np.array_split(rows, math.ceil(len(rows) / self.settings.batch_size))


def _hit_losses(outputs: Tensor, truth: Tensor) -> Tensor:
    """For classes, the cross-entropy −ln softmax(outputs)[truth].

    A number has one output, and Huber's loss of its error e: e² / 2δ within the knee δ, and
    |e| − δ/2 beyond it.
    """
    if outputs.shape[1] > 1:
        return functional.cross_entropy(outputs, truth.long(), reduction="none")
    return functional.smooth_l1_loss(
        outputs[:, 0], truth.to(outputs.dtype), reduction="none", beta=_HUBER_KNEE
    )


class _TrainingRun:
    """The learning curves of an ensemble, and the weights of the epoch to keep."""

    def __init__(self, data: TrainingSet, learners: list[_Learner], patience: int | None) -> None:
        self.data, self.learners, self.patience = data, learners, patience
        self.held_out = np.concatenate([learner.held_out for learner in learners])
        self.curves: Table = {}  # a row per epoch
        self.kept: dict[str, Array] = {}  # one epoch's weights, and its held-out "outputs"

    @property
    def epochs(self) -> int:
        return row_count(self.curves)

    @property
    def stale_epochs(self) -> int:
        """The number of epochs since the best one. It is always 0 without early stopping."""
        if not (self.patience and self.curves):
            return 0
        return self.epochs - 1 - int(self.curves["validation_loss"].argmin())

    def record(self, train_loss: float, outputs: Array) -> float:
        """Note an epoch, and return its held-out score."""
        epoch, task = self.epochs + 1, self.data.task
        if not (np.isfinite(train_loss) and np.isfinite(outputs).all()):
            raise AecliError(f"training diverged in epoch {epoch}", "Lower --learning-rate")
        held_out = self.data.examples.take(self.held_out)
        losses = _hit_losses(*map(torch.from_numpy, (outputs, task.encode(held_out.y))))
        loss = float(np.mean(losses.numpy() * task.weights(held_out)))
        score = task.headline_score(held_out.y, task.decide(outputs))
        row = {"epoch": epoch, "train_loss": train_loss, "validation_loss": loss}
        row[f"validation_{task.headline}"] = score
        self.curves = {k: np.array([*self.curves.get(k, ()), value]) for k, value in row.items()}
        if self.stale_epochs == 0:
            self.kept = _stacked([each.weights for each in self.learners]) | {"outputs": outputs}
        return score

    def checkpoint(self) -> Fitted:
        parts = {"now": _stacked([each.state for each in self.learners]), "kept": self.kept}
        arrays = {f"{part}.{k}": v for part, each in parts.items() for k, v in each.items()}
        return Fitted(arrays, {}, self.curves)

    def restore(self, saved: Fitted) -> None:
        self.curves = saved.curves
        names = [*self.learners[0].weights, "outputs"]
        self.kept = {name: saved.arrays[f"kept.{name}"] for name in names}
        for learner in self.learners:
            for name, tensor in learner.state.items():
                tensor.detach().copy_(torch.tensor(saved.arrays[f"now.{name}"][learner.number]))


def train_ensemble(
    job: TrainingJob, settings: TrainingSettings, checkpoints: Checkpoints | None
) -> Trained:
    """Train one network for each inner fold, and `whole_networks` more on all the hits.

    The weights of all are stacked along a first axis, under their parameters' names. If the GPU
    fails, the CPU goes on from the last checkpoint.
    """
    if len(job.data.folds) < settings.fold_networks < INNER_FOLDS:
        message = "These hits allow only %d inner folds, so only that many fold networks train."
        log.info(message, len(job.data.folds))
    return Placement(settings.device).run(partial(_train, job, settings, checkpoints))


def _train(
    job: TrainingJob,
    settings: TrainingSettings,
    checkpoints: Checkpoints | None,
    device: torch.device,
) -> Trained:
    whole = (np.arange(len(job.data.examples)), np.arange(0))
    folds = [*job.data.folds[: settings.fold_networks], *[whole] * settings.whole_networks]
    epochs = job.epochs(settings)
    hits = sum(len(train) for train, _ in folds)
    note, stop = "", threading.Event()

    def after_step(count: int) -> None:
        if stop.is_set():  # so that Ctrl-C need not wait for the epoch
            raise InterruptedError
        advance(count, note)

    def run_epoch(learner: _Learner, epoch: int) -> tuple[float, list[Array]]:
        return learner.train(epoch, epochs, after_step), learner.validate()

    with network_threads(job.threads) as pool, progress.task("Training", epochs * hits) as advance:
        learners = [_Learner(n, fold, job, settings, device) for n, fold in enumerate(folds)]
        if device != CPU:
            log.info("Training on the GPU. For a model that repeats exactly, give --device cpu.")
        run = _TrainingRun(job.data, learners, settings.patience)
        if checkpoints and (saved := checkpoints.load()):
            run.restore(saved)
            advance(run.epochs * hits)
        try:
            while run.epochs < epochs and run.stale_epochs != settings.patience:
                work = partial(run_epoch, epoch=run.epochs + 1)
                losses, outputs = zip(*pool.map(work, learners), strict=True)
                batches = [batch for each in outputs for batch in each]
                score = run.record(float(np.mean(losses)), np.concatenate(batches))
                note = f"validation {score:.3f}"
                if checkpoints:
                    checkpoints.save(run.checkpoint)
        finally:
            stop.set()
    held_out_outputs = run.kept.pop("outputs")
    return Trained(Fitted(run.kept, job.config, run.curves), held_out_outputs, run.held_out)


def _stacked(each: list[dict[str, Tensor]]) -> dict[str, Array]:
    return {name: np.stack([own[name].numpy(force=True) for own in each]) for name in each[0]}
