"""GPUs that cannot be used. All are mocked, so these tests need none and use none."""

import itertools

import numpy as np
import pytest
import torch

from aecli.learning.models.neural.network import Dropout, Network
from aecli.learning.models.neural.training import CPU, Placement
from aecli.records.learning import Model, Predictions
from aecli.store.files import StoredFile
from tests.studies import feature_files, tone_files

FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")
BUSY = RuntimeError("CUDA error: all CUDA-capable devices are busy or unavailable\nDetails")


@pytest.fixture
def train(aecli, tmp_path):
    """Train a small network on simulated files. Return its messages and its weights."""
    given = {"mlp": (feature_files(tmp_path / "f"), "rock"), "cnn": (tone_files(tmp_path), "pitch")}

    def call(kind, *flags):
        (files, target), path = given[kind], tmp_path / f"{kind}.h5"
        small = "--target", target, "--epochs", 3, "--fold-networks", 1, "--whole-networks", 0
        told = aecli(f"train-{kind}", *files, "-o", path, *small, *flags).err
        with StoredFile(path, "model") as stored:
            return " ".join(told.split()), stored.record(Model).fitted.arrays

    call.hits = given["cnn"][0]
    return call


def unusable_gpu(monkeypatch, error):
    """torch sees a GPU, but no network can be moved to it."""
    to = torch.nn.Module.to

    def refusing(network, device):
        if device.type == "cuda":
            raise error
        return to(network, device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.nn.Module, "to", refusing)


def gpu_that_fills_up(monkeypatch, owner, method, call_number):
    """The device cpu:0 stands in for a GPU that works until some call of `owner.method`."""
    original, calls = getattr(owner, method), itertools.count(1)

    def failing(*arguments):
        if next(calls) == call_number:
            raise FULL
        return original(*arguments)

    monkeypatch.setattr(Placement, "__init__", lambda self, name: None)
    monkeypatch.setattr(Placement, "device", torch.device("cpu:0"), raising=False)
    monkeypatch.setattr(owner, method, failing)


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
@pytest.mark.parametrize("error", [FULL, BUSY, torch.cuda.DeferredCudaCallError("too old")])
def test_the_cpu_trains_when_the_gpu_is_unusable(train, monkeypatch, kind, error):
    unusable_gpu(monkeypatch, error)
    quiet, on_cpu = train(kind, "--device", "cpu")
    told, fallen_back = train(kind)
    assert "GPU" not in quiet and "The CPU is used instead" in told and "Details" not in told
    np.testing.assert_equal(fallen_back, on_cpu)


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_the_cpu_goes_on_when_the_gpu_fills_up_in_training(train, monkeypatch, kind):
    _, on_cpu = train(kind, "--device", "cpu")
    gpu_that_fills_up(monkeypatch, Dropout, "__call__", {"mlp": 6, "cnn": 3}[kind])
    told, fallen_back = train(kind)
    assert "repeats exactly, give --device cpu" in told
    assert "The GPU failed (CUDA out of memory)" in told and "Resuming" in told
    np.testing.assert_equal(fallen_back, on_cpu)


@pytest.mark.parametrize("midway", [False, True])
def test_the_cpu_predicts_and_evaluates_when_the_gpu_fails(
    aecli, train, monkeypatch, tmp_path, midway
):
    def predicted(*flags):
        told = aecli("predict", model, *train.hits, "-o", output, *flags).err
        with StoredFile(output, "predictions") as stored:
            return told.count("The GPU failed"), stored.record(Predictions).hits

    def break_gpu():
        if midway:
            gpu_that_fills_up(monkeypatch, Network, "forward", 2)
        else:
            unusable_gpu(monkeypatch, BUSY)

    model, output = tmp_path / "cnn.h5", tmp_path / "out.h5"
    train("cnn", "--device", "cpu")
    _, on_cpu = predicted("--device", "cpu")
    break_gpu()
    np.testing.assert_equal(predicted(), (1, on_cpu))
    break_gpu()
    scores = "-o", tmp_path / "scores.h5", "--no-tsne", "--no-forest"
    assert "The GPU failed" in aecli("evaluate", model, *train.hits, *scores).err


def test_asking_for_an_absent_gpu_gives_the_cpu_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Placement("auto").device == CPU and not caplog.text
    assert Placement("cuda:1").device == CPU and "finds no GPU" in caplog.text


def test_an_unknown_device_is_refused(aecli, tmp_path):
    told = aecli("train-mlp", "in.h5", "-o", tmp_path / "m.h5", "--device", "tpu", code=2).err
    assert "cuda:N" in told


def test_the_cpus_own_lack_of_memory_is_a_memory_error():
    with pytest.raises(MemoryError):
        Placement("cpu").run(lambda device: torch.empty(2**60, dtype=torch.uint8))
