"""Both networks, from examples to scores."""

import errno
import subprocess
import sys
import tempfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from aecli.errors import AecliError
from aecli.learning.models.neural import cnn as cnn_model
from aecli.learning.models.neural import mlp
from aecli.learning.models.neural.mlp import layer_widths
from aecli.learning.models.neural.mlp import mean_outputs as mlp_scores
from aecli.records.signals import Waveforms
from aecli.settings.models import CnnSettings, MlpSettings
from aecli.store.checkpoints import CheckpointFile
from tests.studies import training_set

SMALL_CNN = CnnSettings(
    epochs=4, batch_size=16, widths=(4, 4), lstm_width=4, learning_rate=0.02, whole_networks=0
)
SMALL_MLP = MlpSettings(epochs=4, batch_size=16, dropout=0.2, whole_networks=1)


def halves(count):
    first, second = np.arange(count // 2), np.arange(count // 2, count)
    return [(first, second), (second, first)]


def bursts(count=96, seed=0):
    """Simulated bursts in noise, whose frequency is their class."""
    random, y, time = np.random.default_rng(seed), np.arange(count) % 2, np.arange(256)
    phase = 2 * np.pi * (0.05 + 0.1 * y[:, None]) * time + random.uniform(0, 7, (count, 1))
    rows = np.sin(phase) * np.exp(-time / 150) + random.normal(0, 0.05, phase.shape)
    waveforms = Waveforms.from_rows(list(rows * 1e-4), 1e6)
    return training_set(None, y, [], lambda rows: iter([waveforms.take(rows)])).examples


def fit_mlp(x, y, folds, settings, checkpoints):
    return mlp.fit(training_set(x, y, folds), settings, checkpoints)


def fit_cnn(examples, folds, settings, checkpoints):
    data = training_set(None, examples.y, folds, examples.read_waveforms)
    return cnn_model.fit(data, settings, checkpoints)


def cnn_scores(fitted, waveforms, *noise):
    return cnn_model.load(fitted, "cpu")(waveforms, *noise)


def quadrants(count=400, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 2))
    return x, (x[:, 0] * x[:, 1] > 0).astype(int)


def train(settings, checkpoints=None):
    if isinstance(settings, CnnSettings):
        return fit_cnn(bursts(), halves(96), settings, checkpoints)
    return fit_mlp(*quadrants(96), halves(96), settings, checkpoints)


def assert_same(one, other):
    np.testing.assert_equal(vars(one.fitted), vars(other.fitted))
    np.testing.assert_equal(one.held_out_outputs, other.held_out_outputs)


@pytest.fixture(scope="module")
def cnn():
    return train(replace(SMALL_CNN, epochs=10)).fitted


def test_the_mlp_learns_what_no_line_can_separate():
    fitted = fit_mlp(*quadrants(), halves(400), MlpSettings(), None).fitted
    x, y = quadrants(seed=1)
    assert np.mean(mlp_scores(fitted, x).argmax(axis=1) == y) > 0.9
    assert list(fitted.curves) == [
        *("epoch", "train_loss", "validation_loss", "validation_balanced_accuracy")
    ]


def test_a_network_that_missed_a_sort_of_specimen_has_no_say():
    x = np.random.default_rng(0).uniform(-2, 2, (600, 1))
    x.sort(axis=0)
    y = (np.abs(x[:, 0] + 0.5) < 1).astype(int)  # 0, 1, 0 as x rises
    folds = [(np.arange(350), np.arange(350, 600))]  # never sees the second stretch of 0
    fitted = fit_mlp(x, y, folds, MlpSettings(whole_networks=1), None).fitted
    assert np.mean(mlp_scores(fitted, x).argmax(axis=1) == y) > 0.97
    np.testing.assert_equal(mlp_scores(fitted, x[-1:] * 100), mlp_scores(fitted, x[-1:]))


def test_the_mlp_learns_a_number():
    (x, _), (unseen, _) = quadrants(), quadrants(seed=1)
    data = training_set(x, 50 + 10 * np.abs(x[:, 0]), halves(400))
    fitted = mlp.fit(data, MlpSettings(fold_networks=1, whole_networks=0), None).fitted
    errors = data.task.decide(mlp_scores(fitted, unseen)) - (50 + 10 * np.abs(unseen[:, 0]))
    assert np.abs(errors).mean() < 0.6  # a constant is wrong by 4.8


def test_the_cnn_learns_a_number():
    known, unseen = bursts(), bursts(seed=1)
    data = training_set(None, 20.0 + 10 * known.y, halves(96), known.read_waveforms)
    fitted = cnn_model.fit(data, replace(SMALL_CNN, epochs=20, fold_networks=1), None).fitted
    errors = data.task.decide(cnn_scores(fitted, unseen.waveforms())) - (20 + 10 * unseen.y)
    assert np.abs(errors).mean() < 1  # a constant is wrong by 5


def test_the_published_rule_gives_5_7_7_4():
    assert layer_widths(5, 4, MlpSettings(hidden_width=0)) == [5, 7, 7, 4]


def test_a_rare_class_counts_as_much_as_a_common_one():
    y = (np.arange(2000) % 20 == 0).astype(int)
    x = np.random.default_rng(0).normal(2.0 * y)[:, None]
    fitted = fit_mlp(x, y, halves(2000), MlpSettings(epochs=20), None).fitted
    # Equal weights put the boundary at 1; the classes' shares would put it at 2.5.
    assert mlp_scores(fitted, np.array([[0.6], [1.4]])).argmax(axis=1).tolist() == [0, 1]


def test_scoring_an_mlp_needs_no_torch():
    code = "import sys, aecli.learning.models.neural.mlp; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_cnn_learns_and_noise_spoils_it(cnn):
    unseen = bursts(seed=1)
    clean, noisy, again, other = (
        cnn_scores(cnn, unseen.waveforms(), *noise) for noise in [(), (-30, 1), (-30, 1), (-30, 2)]
    )
    assert np.mean(clean.argmax(axis=1) == unseen.y) > 0.95
    assert np.mean(noisy.argmax(axis=1) == unseen.y) < 0.75
    assert np.array_equal(noisy, again) and not np.array_equal(noisy, other)


def test_training_with_noise_helps_in_noise():
    unseen, losses = bursts(400, seed=1), []
    for train_snr_db in (None, -6):
        fitted = train(
            replace(SMALL_CNN, epochs=10, train_snr_db=train_snr_db, augment=False)
        ).fitted
        scores = torch.from_numpy(cnn_scores(fitted, unseen.waveforms(), -6))
        losses.append(torch.nn.functional.cross_entropy(scores, torch.from_numpy(unseen.y)))
    assert losses[1] < losses[0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_waveforms_that_overflow_are_refused(cnn):
    huge = Waveforms.from_rows([np.sin(np.arange(256))], 1e6, volts_per_count=1e25)
    with pytest.raises(AecliError, match="too far from the model's scale"):
        cnn_scores(cnn, [huge])


def test_layers_have_a_row_per_waveform(cnn):
    shapes = {
        name: rows.shape
        for name, rows in cnn_model.load(cnn, "cpu").layers(bursts(5).waveforms()).items()
    }
    assert shapes == {"input": (5, 16 * (8 + 32 + 64)), "middle": (5, 4 * 3 * 4), "pooled": (5, 8)}


@pytest.mark.parametrize(
    "settings",
    [SMALL_MLP, SMALL_CNN, replace(SMALL_CNN, filter_bank=False)],
    ids=["mlp", "cnn", "no bank"],
)
class TestBothNetworks:
    def test_the_seed_alone_decides_the_model(self, settings, monkeypatch, request):
        first = train(settings)
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        torch.manual_seed(99)
        torch.set_num_threads(3)
        request.addfinalizer(lambda: torch.set_num_threads(1))
        assert_same(first, train(settings))
        other = train(replace(settings, seed=1))
        assert not np.array_equal(first.held_out_outputs, other.held_out_outputs)

    @pytest.mark.parametrize("patience", [None, 3])
    def test_a_resumed_run_gives_the_very_same_model(self, settings, patience, tmp_path):
        settings = replace(settings, patience=patience, whole_networks=1)
        saved = []

        class KilledInSecondEpoch(CheckpointFile):
            def save(self, state):
                saved.append(state().curves["epoch"][-1])
                if saved[-1] == 2:
                    super().save(state)
                    raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            train(settings, KilledInSecondEpoch(tmp_path / "model.h5", "run"))
        resumed = train(settings, KilledInSecondEpoch(tmp_path / "model.h5", "run"))
        assert saved == [1, 2, 3, 4]
        assert_same(resumed, train(settings))

    def test_stored_weights_give_the_held_out_scores(self, settings):
        trained = train(replace(settings, fold_networks=1, whole_networks=0))
        if isinstance(settings, CnnSettings):
            scores = cnn_scores(trained.fitted, bursts().waveforms())
        else:
            scores = mlp_scores(trained.fitted, quadrants(96)[0])
        np.testing.assert_allclose(scores[48:], trained.held_out_outputs, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        *({"epochs": 2}, {"patience": 1}, {"batch_size": 8}, {"learning_rate": 0.001}),
        *({"weight_decay": 1}, {"dropout": 0.5}, {"fold_networks": 2}, {"whole_networks": 1}),
        *({"kernels": (16, 64)}, {"strides": (4,)}, {"filter_bank": False}, {"widths": (4, 5)}),
        *({"inner_kernel": 5}, {"activation": "relu"}, {"attention": "se"}, {"lstm": False}),
        *({"lstm_width": 3}, {"window_samples": 128}, {"decimation": 2}, {"scaling": "asinh"}),
        *({"augment": False}, {"train_snr_db": 0}),
    ],
    ids=str,
)
def test_each_setting_changes_the_model(change):
    settings, waveforms = replace(SMALL_CNN, epochs=1, fold_networks=1), bursts(2).waveforms
    one, other = (train(each).fitted for each in (settings, replace(settings, **change)))
    assert not np.allclose(cnn_scores(one, waveforms()), cnn_scores(other, waveforms()))


def test_early_stopping_keeps_the_best_epoch():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(100, 20)), np.arange(100) % 2
    settings = MlpSettings(epochs=500, patience=5, fold_networks=1, whole_networks=0)
    fitted = fit_mlp(x, y, halves(100), settings, None).fitted
    losses = fitted.curves["validation_loss"]
    assert len(losses) == losses.argmin() + 6
    scores, truth = torch.from_numpy(mlp_scores(fitted, x[50:])), torch.from_numpy(y[50:])
    assert torch.nn.functional.cross_entropy(scores, truth) == pytest.approx(losses.min(), 1e-5)


def test_divergence_is_an_error():
    x, y = quadrants(96)
    with pytest.raises(AecliError, match="diverged"):
        fit_mlp(np.sign(x) * 3e38, y, halves(96), SMALL_MLP, None)


def test_windows_are_not_held_in_memory():
    count, samples = 12_000, 1024  # 49 MB as float32
    rows = np.random.default_rng(0).integers(-99, 99, (100, samples), np.int16)
    batch = Waveforms.from_rows(list(rows), 1e6)
    examples = replace(
        bursts(2),
        y=np.arange(count) % 2,
        rows=np.arange(count),
        read_waveforms=lambda some: (batch for _ in range(len(some) // 100)),
    )
    folds = [(np.arange(0, count, 301), np.arange(1, 50))]
    settings = replace(SMALL_CNN, epochs=1, whole_networks=0)
    train(settings)  # imports and compiles
    tracemalloc.start()
    fitted = fit_cnn(examples, folds, settings, None).fitted
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitted.config["window"]["samples"] == samples
    assert peak < count * samples * 4 / 2


def test_a_full_scratch_disk_names_the_remedy(monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(AecliError, match=r"No space left.*TMPDIR"):
        train(SMALL_CNN)


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("architecture", "activation", "os.system"),
        ("architecture", "widths", [10**9, 4]),
        ("architecture", "widths", [256, 256]),
        ("architecture", "widths", [4] * 10**5),
        ("architecture", "kernels", [16] * 10**5),
        ("architecture", "strides", [0]),
        ("window", "samples", 10**9),
        ("window", "samples", 8),
        ("window", "decimation", 0),
        ("window", "lead", "all"),
        ("window", "reach", -1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_strangers_config_is_checked(cnn, part, key, value):
    config = cnn.config | {part: cnn.config[part] | {key: value}}
    with pytest.raises(AecliError, match="damaged") as caught:
        cnn_scores(replace(cnn, config=config), bursts(2).waveforms())
    assert caught.value.exit_code == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: {},
        lambda arrays: {name: array[:0] for name, array in arrays.items()},
        lambda arrays: arrays | {"output.bias": arrays["output.bias"] * np.nan},
        lambda arrays: arrays | {"output.bias": arrays["output.bias"].astype(str)},
        lambda arrays: arrays | {"output.bias": np.zeros((2, 7), np.float32)},
        lambda arrays: arrays | {"band_levels": arrays["band_levels"] * 0},
    ],
)
def test_a_strangers_weights_are_checked(cnn, change):
    with pytest.raises(AecliError, match="damaged"):
        cnn_scores(replace(cnn, arrays=change(cnn.arrays)), bursts(2).waveforms())
