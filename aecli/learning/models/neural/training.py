"""Where a network runs, and at what precision.

AdamW, with its state as plain named tensors, and the schedule of its learning rate.

The class torch.optim.AdamW asks the GPU's driver about each step even when it trains on the CPU,
so it cannot take over from a GPU that has failed. The function that it wraps does not ask.

One network of an ensemble, with its optimiser and its share of the hits.

The loop that trains an ensemble of either network.

The networks advance an epoch at a time, side by side, each on one thread and with draws seeded by
its number and the epoch. So the result depends neither on the number of threads nor on where a
run was interrupted, and a checkpoint needs no generator's state. That holds on one machine's CPU;
a GPU takes its sums in no fixed order.
"""

import contextlib
import logging
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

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
from aecli.learning.tasks.task import Task
from aecli.records.examples import Checkpoints, Fold
from aecli.records.learning import Fitted
from aecli.records.tables import Array, Table
from aecli.settings.models import INNER_FOLDS, TrainingSettings

log = logging.getLogger(__name__)

Result = TypeVar("Result")

CPU = torch.device("cpu")
# How torch reports a GPU that is busy, full or too old, or that this build cannot drive.
_GPU_FAILURES = (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError)


_WARM_UP = 0.1  # of all steps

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
    """bfloat16 on a GPU that has it: with float32's range, it needs no loss scaling."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            if torch.cuda.is_bf16_supported(including_emulation=False):
                return torch.autocast("cuda", torch.bfloat16)
    return contextlib.nullcontext()


@contextlib.contextmanager
def network_threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for whole networks. No operation is split, so sums are always taken in one order."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
        with threadpool_limits(1), pool:
            yield pool
    finally:
        torch.set_num_threads(before)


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
