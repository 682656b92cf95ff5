"""`train-cnn` against the same networks, folds and epochs in plain eager PyTorch.

Ours also cuts and augments its windows within the time taken; the peer gets them ready-made. The
peer runs the fixed filter bank in every step, as a layer, where ours runs it once.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from aecli.learning.models.neural.cnn import fit
from aecli.learning.models.neural.network import Network
from aecli.records.examples import Fold
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.models import CnnSettings
from aecli.threads import thread_count
from benchmarks.harness import Result, seconds
from tests.plain_cnn import PlainCnn
from tests.studies import training_set

WINDOWS = 4096
SAMPLES = 256
CLASSES = 4
FOLDS = 4

DEFAULT = CnnSettings(epochs=6, whole_networks=0, window_samples=SAMPLES, decimation=1)
PUBLISHED = replace(
    DEFAULT, filter_bank=False, strides=(1,), widths=(16, 32, 32), lstm_width=32, epochs=1
)


def plain_training(windows: Array, y: Array, folds: list[Fold], settings: CnnSettings) -> None:
    torch.set_num_threads(thread_count())
    x, truth = torch.from_numpy(windows), torch.from_numpy(y)
    for train, held_out in folds:
        network = PlainCnn(Network(settings, CLASSES), settings)
        optimiser = torch.optim.AdamW(network.parameters())
        for _ in range(settings.epochs or 0):
            for rows in torch.from_numpy(train)[torch.randperm(len(train))].split(128):
                optimiser.zero_grad()
                functional.cross_entropy(network(x[rows]), truth[rows]).backward()
                optimiser.step()
            with torch.no_grad():
                for rows in torch.from_numpy(held_out).split(128):
                    network(x[rows])


def run(scratch: Path, scale: float) -> Iterator[Result]:
    count = max(round(WINDOWS * scale), 512)
    random, rows = np.random.default_rng(0), np.arange(count)
    windows, y = random.standard_normal((count, SAMPLES), np.float32), rows % CLASSES
    waveforms = Waveforms.from_rows(list(windows), 192e3)
    fold_of = rows * FOLDS // count
    folds = [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(FOLDS)]
    data = training_set(None, y, folds, lambda some: iter([waveforms.take(some)]))
    for name, settings in (("default", DEFAULT), ("published", PUBLISHED)):
        thousands = (settings.epochs or 0) * sum(len(train) for train, _ in folds) / 1000
        ours = seconds(partial(fit, data, settings, None), repeats=2)
        peer = seconds(partial(plain_training, windows, y, folds, settings), repeats=2)
        work = f"train-cnn, {name} layers, per 1,000 windows"
        yield Result(work, "plain eager PyTorch", ours / thousands, peer / thousands, target=2)
